"""The fast path for large, clean CSV files, which Arrow parses directly into timestamps and numbers."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from attncast.config.read_options import ReadOptions
from attncast.errors import DataError
from attncast.io.delimited import LAST_GROUP_PATTERN, decode_text, read_delimited
from attncast.io.layout import clean_cells
from attncast.io.names import find_columns, is_id_name
from attncast.io.numbers import is_numeric_column
from attncast.io.table import RawTable, match_cells, to_text_column

MIN_BYTES = 2_000_000
SAMPLE_BYTES = 50_000
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T][\d:.]+)?"
_TIMESTAMP, _LABELS = pa.timestamp("us"), pa.dictionary(pa.int32(), pa.string())
_PLAIN_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NA|"


def read_clean_csv(data: bytes, options: ReadOptions) -> RawTable | None:
    """Return the table if `data` starts with a header above ISO dates, and all lines have the same types.

    The result must equal that of `read_delimited` once parsed, so a column whose spelling may matter stays text.
    """
    if len(data) < MIN_BYTES or options.encoding or options.decimal == ",":
        return None
    try:
        head = read_delimited(decode_text(data[: data.rfind(b"\n", 0, SAMPLE_BYTES)], None), options)
        dates = [name for name, column in head.columns.items() if match_cells(column, _ISO_DATE).all()]
        if head.notes or head.row_numbers[0] != 2 or head.separator != "," or not dates:
            return None
        has_unique_dates = head.columns[dates[0]].is_unique
        parsed = _parse_csv(data, head, dates, _find_measurements(head, dates, has_unique_dates))
        # Dates that repeat only later imply an id column, which may be one of those parsed as numbers.
        if has_unique_dates and len(head.columns) > 2 and not _is_increasing(parsed[dates[0]]):
            measurements = _find_measurements(head, dates, has_unique_dates=False)
            if len(measurements) < parsed.schema.types.count(pa.float64()):
                parsed = _parse_csv(data, head, dates, measurements)
    except DataError, pa.ArrowInvalid:
        return None
    has_text = not {*parsed.schema.types} <= {pa.float64(), _TIMESTAMP}
    if (has_text and data.find(b'"', data.find(b"\n")) >= 0) or _may_have_split_numbers(head, parsed):
        return None
    row_numbers = pd.RangeIndex(2, parsed.num_rows + 2)
    columns = {name: _convert_column(parsed[name], row_numbers, has_text and b"'" in data) for name in head.columns}
    del parsed
    pa.default_memory_pool().release_unused()  # Arrow's allocator would keep the table's memory from NumPy
    return RawTable(columns, row_numbers, options, from_file=True, separator=",")


def _convert_column(column: pa.ChunkedArray, row_numbers: pd.Index, may_be_escaped: bool) -> pd.Series:
    if column.type == pa.large_string():
        return to_text_column(clean_cells(column, may_be_escaped), row_numbers)
    if column.type == _LABELS:
        encoded = column.combine_chunks()
        codes, labels = pd.factorize(clean_cells(encoded.dictionary).to_pandas())
        return pd.Series(pd.Categorical.from_codes(codes[np.asarray(encoded.indices)], labels), row_numbers, copy=False)
    return pd.Series(np.concatenate([chunk.to_numpy(False) for chunk in column.chunks]), row_numbers, copy=False)


def _is_increasing(column: pa.ChunkedArray) -> bool:
    values = column.to_numpy()
    return bool(np.all(values[1:] > values[:-1]))


def _find_ids(head: RawTable) -> list[str]:
    return find_columns(head.options.id or (["unique_id"] if "unique_id" in head.columns else []), head.columns)


def _find_measurements(head: RawTable, dates: list[str], has_unique_dates: bool) -> list[str]:
    """Return the numeric columns that cannot be ids, since 1.1 and 1.10 are one number but two ids."""
    ids, targets = _find_ids(head), find_columns(head.options.target or [], head.columns)
    numeric = [name for name, column in head.columns.items() if name not in dates and is_numeric_column(column)]
    numeric = [name for name in numeric if name not in ids and not is_id_name(name)]
    if not (has_unique_dates or ids or len(numeric) == 1):
        numeric = [name for name in numeric if name in (targets or ["y"])]
    elif len(numeric) > 1:  # integers may be hours or other parts of the time
        numeric = [n for n in numeric if n in (*targets, "y") or not match_cells(head.columns[n], r"[^.]*").all()]
    plain = [name for name in numeric if match_cells(head.columns[name], _PLAIN_NUMBER).all()]
    return [name for name in plain if not _may_group_thousands(head.columns[name])]


def _may_group_thousands(column: pd.Series) -> bool:
    """Whether `column` has 987 beside 1.023, where the point may not be a decimal mark."""
    has_both = not match_cells(column, r"[^.]*").all() and not match_cells(column, r".*\..*|NA|").all()
    return has_both and match_cells(column, r"-?\d{1,3}(\.\d{3})?|NA|").all()


def _parse_csv(data: bytes, head: RawTable, dates: list[str], measurements: list[str]) -> pa.Table:
    """Parse `data`. Of several date columns, all stay text, since only one becomes the time."""
    types = {name: pa.float64() if name in measurements else pa.large_string() for name in head.columns}
    types |= dict.fromkeys(_find_ids(head), _LABELS)
    if len(dates) == 1:
        types[dates[0]] = _TIMESTAMP
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=1),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=["", "NA"]),
    )


def _may_have_split_numbers(head: RawTable, parsed: pa.Table) -> bool:
    """Check for the last digits of an unquoted 1,050 in a text column, which `read_delimited` reports."""
    return any(
        pc.any(pc.match_substring_regex(parsed[right].cast(pa.large_string()), f"^{LAST_GROUP_PATTERN}$")).as_py()
        for left, right in itertools.pairwise(head.columns)
        if parsed[right].type in (pa.large_string(), _LABELS)
        and is_numeric_column(head.columns[left])
        and not is_numeric_column(head.columns[right])
    )
