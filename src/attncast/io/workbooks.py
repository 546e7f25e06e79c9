"""Reads the data sheets of an xlsx, xls or ods workbook."""

import contextlib
import copy
import datetime
import io
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.cells import infer_cell_type
from attncast.io.concatenation import (
    MIN_RELATIVE_SIZE,
    concatenate_tables,
    has_compatible_columns,
    has_target,
    read_grid,
)
from attncast.io.date_text import parse_month_name
from attncast.io.layout import build_grid
from attncast.io.names import (
    find_column,
    find_columns,
    is_amount_name,
    is_time_name,
    match_date_part,
    normalize_name,
    split_words,
)
from attncast.io.numbers import is_numeric_column
from attncast.io.table import RawTable, is_text
from attncast.io.time_columns import extract_timestamps
from attncast.io.wide import melt_wide_table
from attncast.io.xlsx import UNCALCULATED, rewrite_worksheets
from attncast.translation import translate

type Rows = list[list[Any]]
MAX_OVERLAP = 0.1  # the fraction of a sheet's timestamps that the sheets it continues may also have
MIN_DATE_COUNT = 12  # for a sheet to be a time series, whatever the size of the undated sheets
_COVER_NAMES = r"(?i)summary|structure|overview|read ?me|contents|metadata|说明|目录"
_EXCEL_EPOCH = datetime.datetime(1899, 12, 31)


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    sheets, sheet_count = _load_sheets(data, options)
    tables, errors = {}, {}
    for name, rows in sheets.items():
        try:
            tables[name] = read_grid(build_grid(rows), options)
        except DataError as error:
            formula = next((row.index(UNCALCULATED) for row in rows if UNCALCULATED in row), None)
            errors[name] = error if formula is None else _build_formula_error(str(formula + 1))
    # A cover page may fail to read, but a sheet with more numbers than the others have cells may not.
    sizes = {name: sum(infer_cell_type(c) == "number" for row in sheets[name] for c in row) for name in errors}
    cell_counts = [len(table.row_numbers) * len(table.columns) for table in tables.values()]
    if errors and max(sizes.values()) > max(cell_counts, default=-1):
        raise errors[max(sizes, key=sizes.__getitem__)]
    table, names, others = _select_sheets(tables)
    _validate_formulas(table)
    if sheet_count > 1 and options.sheet is None:
        selected, other_sheets = format_list(names), format_list(others)
        if others:
            table.notes.insert(0, translate(t"There is also data in {other_sheets}: choose with --sheet."))
        table.notes.insert(0, translate(t"Read the sheets {selected}." if names[1:] else t"Read the sheet {selected}."))
    return table


def _load_sheets(data: bytes, options: ReadOptions) -> tuple[dict[str, Rows], int]:
    """Return the text cells of the selected sheet, or else of the visible ones, and the number of sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    is_ods = b"opendocument" in data[:200]
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(rewrite_worksheets(data) if data[:2] == b"PK" else data))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None:
            names = [find_column(options.sheet, workbook.sheet_names, noun="sheet")]
        sheets = {}
        for name in names or workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            rows = sheet.to_python(skip_empty_area=False)
            _fill_merged_labels(rows, [] if is_ods else sheet.merged_cell_ranges, options)
            columns = [_format_column(column, options) for column in zip(*rows, strict=True)]
            sheets[name] = [list(row) for row in zip(*columns, strict=True)]
    except CalamineError as error:
        raise DataError(t"The workbook cannot be read: {error}. Save it again as .xlsx or CSV.") from error
    return sheets, len(workbook.sheet_names)


def _fill_merged_labels(rows: Rows, ranges: list[Any], options: ReadOptions) -> None:
    """Copy a merged id or date down its rows. A merged amount stays in one row, or it would be counted again."""
    key_names = {normalize_name(name) for option in (options.id, options.time) for name in np.ravel(option or [])}
    for (top, column), (bottom, _) in ranges:
        if top >= len(rows) or column >= len(rows[top]):
            continue
        value = rows[top][column]
        names = (row[column] for row in rows[: min(top, 20)] if isinstance(row[column], str))
        is_amount = any(normalize_name(name) not in key_names and is_amount_name(name) for name in names)
        if not isinstance(value, int | float) or not (is_amount or value % 1 or column == len(rows[top]) - 1):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = value


def _format_column(cells: tuple[Any, ...], options: ReadOptions) -> list[str]:
    """Format typed cells as unambiguous text, with the decimal mark that applies to the column's text cells."""
    texts = (cell for cell in cells if isinstance(cell, str) and "," in cell)
    has_decimal_comma = any(re.fullmatch(r"-?[\d.]*\d,(\d\d?|\d{4,})", text) for text in texts)
    decimal = options.decimal or ("," if has_decimal_comma else ".")
    has_times = any(isinstance(cell, datetime.time) for cell in cells)
    return [_format_number(c, decimal) if isinstance(c, float) else _format_cell(c, has_times) for c in cells]


def _format_number(value: float, decimal: str) -> str:
    text = str(value).removesuffix(".0")
    is_ambiguous = text[-4:-3] == "." and 1 <= abs(value) < 1000  # 1.101 could be read as 1101
    return (text + "0" * is_ambiguous).replace(".", decimal)


def _format_cell(cell: Any, is_time_column: bool) -> str:
    if isinstance(cell, datetime.date) and is_time_column and cell.year <= 1900:  # 24:00 is stored as day 1
        cell = pd.Timestamp(cell).to_pydatetime() - _EXCEL_EPOCH
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 2), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:05.2f}".removesuffix(".00")
    if isinstance(cell, datetime.datetime):  # a filled-down formula accumulates errors of a few milliseconds
        rounded = (cell + datetime.timedelta(milliseconds=4)).replace(microsecond=0)
        return str(rounded if abs((rounded - cell).total_seconds()) <= 0.004 else cell)
    return str(cell)


class _Sheet(NamedTuple):
    table: RawTable  # with one row per timestamp, if the sheet has dates as headings
    timestamps: pd.DatetimeIndex | None
    size: int  # the cells of its other numeric columns


def _select_sheets(tables: dict[str, RawTable]) -> tuple[RawTable, list[str], list[str]]:
    """Join the first data sheet with those that continue it in time. Also return their names, and the others'."""
    if len(tables) == 1:
        return next(iter(tables.values())), list(tables), []
    sheets = {name: _inspect_sheet(table) for name, table in tables.items()}
    for name, table in tables.items():
        if sheets[name].timestamps is None and (parts := _parse_sheet_name(name)):
            own_parts = set(map(match_date_part, table.columns))
            columns = {part: pd.Series(parts[part], table.row_numbers) for part in parts if part not in own_parts}
            dated = copy.replace(table, columns=columns | table.columns)
            if (sheet := _inspect_sheet(dated)).timestamps is not None and sheet.timestamps.nunique() > 1:
                tables[name], sheets[name] = dated, sheet
    candidates = [name for name in tables if has_target(tables[name])] or list(tables)
    dates = {name: index for name in candidates if (index := sheets[name].timestamps) is not None}
    series = [name for name in dates if dates[name].nunique() >= MIN_DATE_COUNT and sheets[name].size]
    largest = max(sheets[name].size for name in series or candidates)  # a lookup table may be far larger
    candidates = [name for name in candidates if sheets[name].size >= MIN_RELATIVE_SIZE * largest]
    first = min(candidates, key=lambda name: (name not in dates, bool(re.search(_COVER_NAMES, name))))
    selected, covered = {first}, dates.get(first)
    for name in sorted(dates, key=lambda name: sheets[name].size, reverse=True):
        is_compatible = has_compatible_columns(sheets[first].table, sheets[name].table)
        if covered is not None and is_compatible and dates[name].isin(covered).mean() <= MAX_OVERLAP:
            selected, covered = selected | {name}, covered.append(dates[name])
    names = [name for name in tables if name in selected]
    table = concatenate_tables([sheets[name].table for name in names]) if names[1:] else tables[first]
    return table, names, [name for name in candidates if name not in selected]


def _parse_sheet_name(name: str) -> dict[str, str]:
    """The year in a name such as "Sales 2023", which dates the sheet's months, and any month, which dates its days."""
    if not (year := re.search(r"(?<!\d)((?:19|20)\d\d)(?:[-_.年 ]?(0[1-9]|1[0-2]|[1-9])(?!\d)月?$)?(?!\d)", name)):
        return {}
    month = next(filter(None, map(parse_month_name, split_words(name))), year[2])
    return {"year": year[1]} | ({"month": str(month)} if month else {})


def _inspect_sheet(table: RawTable) -> _Sheet:
    table, timestamps = copy.replace(table, columns=dict(table.columns), notes=list(table.notes)), None
    trial = table
    with contextlib.suppress(DataError):
        melt_wide_table(table)
        timestamps, _ = extract_timestamps(trial := copy.replace(table, columns=dict(table.columns), notes=[]), [])
    columns = [column for column in trial.columns.values() if is_numeric_column(column) or _has_formulas(column)]
    return _Sheet(table, timestamps if isinstance(timestamps, pd.DatetimeIndex) else None, sum(map(len, columns)))


def _has_formulas(column: pd.Series) -> bool:
    return is_text(column) and bool((column == UNCALCULATED).any())


def _validate_formulas(table: RawTable) -> None:
    """Raise an error if a column that may be the target or the time has formulas without values."""
    target = table.options.target
    targets = find_columns(target, table.columns) if target and has_target(table) else table.columns
    for name, column in table.columns.items():
        if (name in targets or is_time_name(name)) and _has_formulas(column):
            raise _build_formula_error(name)


def _build_formula_error(name: str) -> DataError:
    return DataError(
        t"The column {name!r} holds formulas that were never calculated. Open the workbook in Excel or "
        t"LibreOffice, and save it again."
    )
