"""Decodes a text file and splits it into cells."""

import contextlib
import csv
import io
import itertools
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError, DataError
from attncast.io.cells import infer_cell_type
from attncast.io.concatenation import read_grid
from attncast.io.layout import build_grid, find_comments, to_mask
from attncast.io.numbers import is_numeric_column
from attncast.io.table import RawTable, match_cells

SAMPLE_LENGTH = 200_000  # characters from which the dialect is inferred
MIN_CHINESE_CONFIDENCE = 0.0035  # most byte pairs are valid GBK, but chardet scores real words above this
# A short GBK word can be valid UTF-8, but then tends to have a modifier, an obsolete letter or a mark with no base.
_UNLIKELY_CHARACTER = r"[\u02b0-\u02ff\u0500-\u052f\u0591-\u05c7]|(^| )[\u0300-\u036f]"
# With more candidates, the detector misreads some single words in these.
_DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_COMMON_ENCODINGS = ["utf-8", "gbk", "cp1252", "big5", "shift_jis", "cp949", "cp1250", "cp1251"]
LAST_GROUP_PATTERN = r"\d{3}(\.\d+)?"  # the end of an unquoted 1,050
_NOTE_NAMES = r"(?i)note|comment|remark|memo|descr|备注|说明"
_TOKEN = r'"[^"]*"|\S+'
_TOKEN_WITH_TIME = r'"[^"]*"|\S+(?: \d\d?:\d\d\S*)?'


def decode_text(data: bytes, encoding: str | None) -> str:
    if not data:
        raise DataError("The file is empty.")
    try:
        text = data.decode(encoding or _detect_encoding(data))
    except (UnicodeError, LookupError) as error:
        message = t"The file is not text in the expected encoding ({error}). Name it with --encoding."
        raise AmbiguityError(message, "encoding", _COMMON_ENCODINGS) from None
    # Joined exports have a byte-order mark each, and fixed-width exports pad their text with nulls.
    return text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")


def read_delimited(text: str, options: ReadOptions) -> RawTable:
    if re.match(r"(?i)\s*<(\?xml|!doctype|html|head|meta|style|table)", text):
        raise DataError("The file is HTML or XML. Open it in a spreadsheet program, and save it as .xlsx or CSV.")
    grid, separator = _split_fields(text, options)
    table = read_grid(grid, options)
    table.separator = separator
    if separator == "," and not options.separator:
        _validate_thousands_separators(table, grid)
    return table


def _detect_encoding(data: bytes) -> str:
    """Run the detector on the distinct non-ASCII words, since the digits of a table would dilute its statistics."""
    head = data[:SAMPLE_LENGTH]
    is_utf_16 = head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or 5 * head.count(0) > len(head)  # a null per digit
    if not is_utf_16 and 50 * len(re.findall(rb"[\x01-\x08\x0e-\x19]", head[:4096])) > len(head[:4096]):
        raise DataError("The file is not text, a workbook, Parquet or another format that holds a table.")
    if data.isascii() and not is_utf_16:
        return "ascii"
    import chardet

    sample = head if is_utf_16 else _extract_non_ascii_words(data)
    result = chardet.detect(sample, include_encodings=_DETECTED_ENCODINGS)
    encoding = result["encoding"] or "utf-8"
    text = sample.decode(encoding, "ignore")
    is_unsure = result["confidence"] < MIN_CHINESE_CONFIDENCE and re.search("[一-鿿]", text)
    if is_unsure or (re.search(_UNLIKELY_CHARACTER, text) and not re.search("[a-z]", text)):
        message = t"The file's encoding is unclear. Name it with --encoding, such as gbk, cp1252 or utf-8."
        raise AmbiguityError(message, "encoding", _COMMON_ENCODINGS)
    return encoding


def _extract_non_ascii_words(data: bytes) -> bytes:
    start = max(0, next(re.finditer(rb"[\x80-\xff]", data)).start() - 100)
    words = re.findall(rb"(?:[\x81-\xfe]\d[\x81-\xfe]\d|[\x40-\xff])+", data[start : start + SAMPLE_LENGTH])
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def _split_fields(text: str, options: ReadOptions) -> tuple[pa.Table, str]:
    """Return the grid of cells, with nulls where a row ends early, and the separator."""
    lines = [line for line in text[:SAMPLE_LENGTH].splitlines()[:2000] if line.strip()]
    is_comment = find_comments(*(np.array([line.startswith(p) for line in lines], bool) for p in ("#", "# ")))
    lines = list(itertools.compress(lines, ~is_comment))
    separator = _detect_separator(lines, options)
    if not separator:
        return build_grid([[line.strip().strip('"')] for line in text.splitlines()]), ""
    if separator == " ":
        return build_grid(_split_on_whitespace(text, lines)), separator
    try:
        return _split_on_separator(text, separator), separator
    except csv.Error as error:
        raise DataError(t"The file cannot be split into fields ({error}). Look for an unclosed quote.") from None


def _detect_separator(lines: list[str], options: ReadOptions) -> str:
    if options.separator:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.separator, options.separator)
        if len(separator.encode()) > 1:
            raise DataError(t"--separator takes one character, 'tab' or 'space', not {separator!r}.")
        return separator
    body = [line[:2000] for line in lines[len(lines) // 3 :][:20]]  # the middle has no titles or footers
    candidates = [char for char in "\t;|," if 2 * sum(char in line for line in body) >= len(body)]
    number_count = sum(infer_cell_type(line.strip('"')) in ("number", "missing") for line in body)
    if len(lines) > 1 and 2 * number_count > len(body):
        return _detect_separator_in_numbers(lines, body, options)
    if len(candidates) < 2:
        return candidates[0] if candidates else " "
    # Commas also occur in numbers and dates, so another character with a constant count takes precedence,
    # unless the header lacks it.
    head = itertools.takewhile(lambda line: candidates[0] not in line, lines)
    is_constant = len({line.count(candidates[0]) for line in body}) == 1
    if is_constant and not any(line.count(",") == body[0].count(",") > 0 for line in head):
        return candidates[0]
    return max(candidates, key=lambda separator: _count_value_characters(body, separator))


def _count_value_characters(lines: list[str], separator: str) -> int:
    """Return how much of `lines` is dates, times and numbers when split at `separator`."""
    cells = [cell for line in lines for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return sum(len(cell) for cell in cells if infer_cell_type(cell) in ("date", "time", "number"))


def _detect_separator_in_numbers(lines: list[str], body: list[str], options: ReadOptions) -> str:
    """Decide whether a line such as 1,5 is one number or two, from the header or an increasing first field."""
    separator = next((char for char in ", " if any(char in line.strip() for line in body if line[0] != '"')), "")
    header = [line for line in lines[: max(1, len(lines) // 3)] if infer_cell_type(line) == "text"]
    if not separator or (header and separator not in header[-1]):
        return ""
    steps = [int(field) for line in body if (field := line.strip().partition(separator)[0]).isdigit()]
    is_counter = len(steps) == len(body) and steps == sorted(set(steps))
    if separator == " ":
        return separator if is_counter else ""
    if options.decimal == "," and not header:
        return ""
    if header or is_counter or not all(re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in body):
        return separator
    line = body[0]
    message = t"{line!r} could be one number or two. Give --decimal , for one, or --separator , for two."
    raise AmbiguityError(message, "separator", [",", ";"])


def _split_on_separator(text: str, separator: str) -> pa.Table:
    """Split a rectangular table with Arrow, and ragged rows or padded quotes with the slower `csv` module."""
    head = text[:SAMPLE_LENGTH]
    if re.search(r"[\r\n]\S", head) and ' "' not in head and "\r\r" not in head:
        width = len(next(csv.reader(io.StringIO(head, newline=""), delimiter=separator), []))
        names = [str(index) for index in range(max(width, 1))]
        with contextlib.suppress(pa.ArrowInvalid):
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            if cells.num_rows + 20 > text.count("\n"):  # otherwise an unclosed quote may have consumed rows
                return cells
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = list(reader)
    if reader.line_num > len(rows):
        for row_number, row in enumerate(rows, 1):
            if any(cell.count(separator) >= cell.count("\n") > 1 for cell in row):
                raise DataError(t"Row {row_number:,} opens a quote that extends over later rows. Close the quote.")
    return build_grid(rows)


def _split_on_whitespace(text: str, lines: list[str]) -> list[list[str]]:
    """Keep a date and its time of day in one field, unless the header names both."""
    token_count = len(re.findall(_TOKEN, lines[len(lines) // 2])) if lines else 0
    all_named = any(len(line.split()) == token_count for line in lines[:20] if not line.lstrip()[0].isdigit())
    token = re.compile(_TOKEN if all_named else _TOKEN_WITH_TIME)
    return [[cell.strip('"') for cell in token.findall(line.replace("# ", "#"))] for line in text.splitlines()]


def _validate_thousands_separators(table: RawTable, grid: pa.Table) -> None:
    """Raise an error if an unquoted number, such as 1,050, was split over two columns."""
    field_counts = np.sum([to_mask(pc.is_valid(column)) for column in grid.columns], axis=0)[table.row_numbers - 1]
    for (name, left), (right_name, right) in itertools.pairwise(table.columns.items()):
        if not is_numeric_column(left):
            continue
        is_split = match_cells(right, LAST_GROUP_PATTERN) & match_cells(left, r"\D{0,3}[1-9]\d{0,2}")
        is_note = bool(re.search(_NOTE_NAMES, right_name))
        if is_split.all():
            is_split &= is_note
        elif is_split.any():
            is_longer = field_counts > np.median(field_counts[~is_split])
            others = left[~is_split]
            is_split &= is_longer | (not is_numeric_column(right[~is_split]))
            has_leading_zero = (is_split & (is_longer | is_note) & match_cells(right, "0.*")).any()
            is_split &= has_leading_zero or _is_thousand_times_smaller(left[is_split], others)
        if is_split.any():
            index = int(is_split.argmax())
            row_number, number = table.row_numbers[index], f"{left.iloc[index]},{right.iloc[index]}"
            raise DataError(
                t"In row {row_number:,}, {number} seems to be one number of {name!r}, split at its comma. "
                t"Put such numbers in quotes, or give --separator , if they are two fields."
            )


def _is_thousand_times_smaller(cells: pd.Series, others: pd.Series) -> bool:
    """Check whether `cells` are nearer to `others`, on a log scale, as thousands than as units."""
    size, other_size = (
        pd.to_numeric(column.iloc[:1000].str.replace(r"[^\d.]", "", regex=True), errors="coerce").astype(float).median()
        for column in (cells, others)
    )
    return bool(other_size > size * 1000**0.5)
