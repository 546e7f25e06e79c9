"""Converts data frames, arrays and JSON to named columns."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from attncast.config.read_options import ReadOptions
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.cells import infer_column_type
from attncast.io.names import deduplicate_names, is_id_name, is_time_name, normalize_name
from attncast.io.numbers import is_numeric_column
from attncast.io.table import OFFSETS_ATTRIBUTE, TARGET_ATTRIBUTE, RawTable
from attncast.translation import translate


def to_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame("y" if source.name is None else source.name)
    if isinstance(source, pa.ChunkedArray | pa.Array):
        return source.to_pandas().to_frame("y")
    try:
        if isinstance(source, np.ndarray | list | tuple | range | dict):
            frame = pd.DataFrame(source)
            return frame.set_axis(["y"], axis=1) if list(frame) == [0] else frame
        import narwhals

        native = narwhals.from_native(source, allow_series=True)
        return to_frame((native.collect() if isinstance(native, narwhals.LazyFrame) else native).to_pandas())
    except (TypeError, ValueError) as error:
        type_name = type(source).__name__
        raise DataError(t"This {type_name} cannot be read ({error}). Give a path, a table or an array.") from error


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> RawTable:
    offsets = tuple(map(tuple, frame.attrs.get(OFFSETS_ATTRIBUTE, ())))
    items = [(name, column.array) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name not in frame and (name is not None or values.dtype.kind in "MO") and "ds" not in frame:
            items.insert(0, ("date" if name is None else name, values.array))
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in items]
    rows = pd.RangeIndex(1, len(frame) + 1)
    columns = [
        pd.Series(values.to_timestamp() if isinstance(values, pd.arrays.PeriodArray) else values, rows, copy=False)
        for _, values in items
    ]
    table = RawTable(dict(zip(deduplicate_names(names), columns, strict=True)), rows, options, offsets=offsets)
    table.source_target = frame.attrs.get(TARGET_ATTRIBUTE) if "y" in table.columns else None
    _flatten_nested_columns(table)
    return table


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{|\[\s*([\[{"]|[-\d.e]+\s*,))', text))


def parse_json(text: str) -> pd.DataFrame:
    """Parse JSON Lines, or the largest table anywhere in a JSON document."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and lines[0].rstrip().endswith("}") and lines[0].lstrip().startswith("{"):
        text = f"[{','.join(lines)}]"
    return _find_json_table(json.loads(text))


def _find_json_table(node: Any) -> pd.DataFrame:
    if isinstance(node, list) and {dict, list} <= set(map(type, node[:2])):  # metadata beside the records
        return max(map(_find_json_table, node), key=lambda table: table.size)
    if isinstance(node, list):
        return to_frame(node).rename(columns=lambda name: f"column {name + 1}" if isinstance(name, int) else name)
    if not isinstance(node, dict) or not node:
        return pd.DataFrame()
    if _holds_dates(list(node)):
        frame = to_frame(list(node.values()))
        return frame.set_axis(list(node))
    if isinstance(node.get("data"), list) and _get_nested_type(pd.Series(node["data"][:1])) is list:
        frame = pd.DataFrame(node["data"], columns=node.get("columns"))  # pandas writes this for orient="split"
        return frame.set_axis(node["index"]) if _holds_dates(node.get("index", [])) else frame
    if all(key.isdecimal() for key in node):  # pandas keys cells and rows by their index, or by epoch milliseconds
        frame = to_frame(list(node.values()))
        return frame.set_axis(pd.to_datetime(list(map(int, node)), unit="ms")) if len(min(node)) > 11 else frame
    tables = {key: _find_json_table(value) for key, value in node.items()}
    largest = max(tables.values(), key=lambda table: table.size)
    if largest.shape[1] != 1:
        return largest
    columns = {key: table.iloc[:, 0] for key, table in tables.items() if table.shape[1] == 1}
    return pd.DataFrame({k: c for k, c in columns.items() if len(c) == len(largest) or _holds_dates(c.index)})


def _holds_dates(cells: Any) -> bool:
    return infer_column_type(map(str, cells[:20])) == "date"


def _get_nested_type(column: pd.Series) -> type | None:
    """Return `list` or `dict` if `column` holds such cells."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        return None
    cell = next((cell for cell in column if np.ndim(cell) or pd.notna(cell)), None)
    return dict if isinstance(cell, dict) else list if isinstance(cell, list | tuple | np.ndarray) else None


def _flatten_nested_columns(table: RawTable) -> None:
    """Expand records to columns, and lists that hold the series to rows. Other lists, such as tags, are dropped."""
    for name, column in list(table.columns.items()):
        if _get_nested_type(column) is dict:
            fields = pd.json_normalize([cell if isinstance(cell, dict) else {} for cell in table.columns.pop(name)])
            for field, values in fields.set_axis(column.index).items():
                table.columns[f"{name}.{field}" if field in table.columns else str(field)] = values
    lists = {name: column for name, column in table.columns.items() if _get_nested_type(column) is list}
    if not lists:
        return
    if not table.row_numbers.is_unique:  # after an outer list became rows
        table.row_numbers = pd.RangeIndex(1, len(table.row_numbers) + 1)
        table.columns = {name: column.set_axis(table.row_numbers) for name, column in table.columns.items()}
        lists = {name: table.columns[name] for name in lists}
    table.columns = {name: column for name, column in table.columns.items() if name not in lists}
    elements = {name: column.explode().infer_objects() for name, column in lists.items()}
    for name, column in elements.items():
        if _get_nested_type(column) is list and all(np.shape(cell) == (2,) for cell in column):
            elements[name] = column.map(lambda pair: dict(zip(("time", "value"), pair, strict=True)))
    key = _find_series_list(table, elements)
    kept = [name for name in lists if key and elements[name].index.equals(elements[key].index)]
    if dropped := format_list([name for name in lists if name not in kept]):
        table.notes.append(translate(t"Skipped {dropped}, whose cells are lists."))
    if key:
        has_dates = _holds_dates(elements[key].iloc[:20].tolist()) or _get_nested_type(elements[key]) is dict
        _explode_rows(table, {name: elements[name] for name in kept}, has_dates)
        _flatten_nested_columns(table)


def _find_series_list(table: RawTable, elements: dict[str, pd.Series]) -> str | None:
    """Return the list column that holds dates or the target, if there is one."""
    target = normalize_name(table.options.target)
    has_values = any(
        normalize_name(name) == target or (is_numeric_column(column) and not (is_id_name(name) or is_time_name(name)))
        for name, column in table.columns.items()
    )
    keys = [name for name in elements if normalize_name(name) == target]
    if not has_values or keys:
        dated = [name for name, column in elements.items() if _holds_dates(column.iloc[:20].tolist())]
        nested = [name for name, column in elements.items() if _get_nested_type(column)]
        keys = dated + keys + nested + [name for name, column in elements.items() if is_numeric_column(column)]
    return next(iter(keys), None)


def _explode_rows(table: RawTable, elements: dict[str, pd.Series], has_dates: bool) -> None:
    """Repeat each row for its `elements`. A `start` column, as in GluonTS, dates only the first of them."""
    row_numbers = next(iter(elements.values())).index
    scalars = {name: column.loc[row_numbers] for name, column in table.columns.items()}
    if "start" in scalars and not has_dates:
        if table.options.freq is None:
            raise DataError("Each row has a 'start' and a list of values, but no step. Give it with --freq.")
        lengths = row_numbers.value_counts(sort=False)
        starts = table.columns["start"].loc[lengths.index].tolist()
        ranges = [pd.date_range(s, periods=n, freq=table.options.freq) for s, n in zip(starts, lengths, strict=True)]
        scalars["start"] = pd.Series(ranges[0].append(ranges[1:]), row_numbers)
    table.columns, table.row_numbers = scalars | elements, row_numbers
