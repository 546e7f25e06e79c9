"""A result table as the bytes of a file, in the format that the file's suffix names."""

import io
import mimetypes
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from attncast.errors import DataError
from attncast.io.csv_writer import encode_csv
from attncast.translation import translate

if TYPE_CHECKING:
    from xlsxwriter import Workbook

BINARY_SUFFIXES = (".parquet", ".feather", ".arrow", ".xlsx")
TEXT_SUFFIXES = (".csv", ".txt", ".tsv", ".json", ".jsonl")
MAX_SHEET_ROWS = 1_048_575
MAX_COLUMN_WIDTH = 40
FIRST_EXCEL_YEAR = 1900


def validate_table_suffix(path: Path) -> None:
    """A suffix that names no format gets CSV. One that names another format is refused."""
    suffix, supported = path.suffix.lower(), ", ".join(TEXT_SUFFIXES + BINARY_SUFFIXES)
    names_format = any(mimetypes.MimeTypes().guess_file_type(path)) or suffix in (".safetensors", ".onnx", ".mat")
    if names_format and suffix not in TEXT_SUFFIXES + BINARY_SUFFIXES:
        raise DataError(t"A table cannot be written as {path.name}. End the name with one of {supported}.")


def encode_table(table: pd.DataFrame, path: Path) -> bytes:
    """The contents of a file named `path` that holds `table`, without its index."""
    validate_table_suffix(path)
    match path.suffix.lower():
        case ".xlsx":
            return encode_workbook({path.stem: table})
        case ".parquet" | ".feather" | ".arrow" as suffix:
            return _encode_arrow(table, suffix)
        case ".json" | ".jsonl" as suffix:
            return _encode_json(table, lines=suffix == ".jsonl")
        case ".tsv":
            return encode_csv(table, "\t")
    return encode_csv(table)


def encode_workbook(sheets: Mapping[str, pd.DataFrame], chart_table: pd.DataFrame | None = None) -> bytes:
    """One sheet for each table, with its header in row 1. Dates are real dates, and text is never a formula.

    Args:
        sheets: The tables, by sheet name.
        chart_table: For a last sheet with a line chart: the x values, then one column for each line.
    """
    from xlsxwriter import Workbook

    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True}
    with Workbook(buffer, options) as workbook:
        workbook.set_properties({"author": "attncast"})
        for name, table in sheets.items():
            _add_sheet(workbook, name, table)
        if chart_table is not None:
            _add_chart(workbook, chart_table)
    return buffer.getvalue()


def _encode_arrow(table: pd.DataFrame, suffix: str) -> bytes:
    import pyarrow as pa
    from pyarrow import feather, parquet

    buffer = io.BytesIO()
    arrow_table = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    (parquet.write_table if suffix == ".parquet" else feather.write_feather)(arrow_table, buffer)
    return buffer.getvalue()


def _encode_json(table: pd.DataFrame, lines: bool) -> bytes:
    """pandas' own writer rounds to 15 decimals, and moves local times to UTC."""
    from pydantic_core import to_json

    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return b"".join(to_json(record) + b"\n" for record in records) if lines else to_json(records)


def _add_sheet(workbook: Workbook, name: str, table: pd.DataFrame) -> Any:
    if len(table) > MAX_SHEET_ROWS:
        raise DataError(t"A sheet holds {MAX_SHEET_ROWS:,} rows, and this table has more. Write .csv or .parquet.")
    sheet = workbook.add_worksheet("".join(char for char in name if char not in "[]:*?/\\'")[:31] or None)
    header_format = workbook.add_format({"bold": True, "bottom": 1})
    sheet.freeze_panes(1, 0)
    for index, (header, column) in enumerate(table.items()):
        cell_format, width = None, 12
        if column.dtype.kind == "M" and column.min().year < FIRST_EXCEL_YEAR:
            column = column.astype(str)
        elif column.dtype.kind == "M":
            has_time = (column != column.dt.normalize()).any()
            date_format = "yyyy-mm-dd hh:mm:ss" if has_time else "yyyy-mm-dd"
            cell_format, width = workbook.add_format({"num_format": date_format}), len(date_format)
        if column.dtype.kind in "OU":
            width = max(map(len, map(str, column.unique())), default=0)
        sheet.set_column(index, index, min(max(width, len(str(header))) + 2, MAX_COLUMN_WIDTH))
        sheet.write_string(0, index, str(header), header_format)
        for row, cell in enumerate(column.astype(object).where(column.notna(), None), 1):
            # `write` would take text such as {=1+1} for an array formula.
            write_cell = sheet.write_string if isinstance(cell, str) and cell else sheet.write
            write_cell(row, index, cell, cell_format)
    return sheet


def _add_chart(workbook: Workbook, table: pd.DataFrame) -> None:
    """Columns 2 and 3 are drawn as the history and the forecast, and any others as dashed bounds."""
    sheet, chart = _add_sheet(workbook, translate("Chart"), table), workbook.add_chart({"type": "line"})
    lines = [{"color": "#444444", "width": 1.25}, {"color": "#1F66B2", "width": 2.25}]
    for index in range(1, table.shape[1]):
        line = lines[index - 1] if index <= len(lines) else {"color": "#7FAAD6", "width": 1, "dash_type": "dash"}
        categories, values = ([sheet.name, 1, column, len(table), column] for column in (0, index))
        chart.add_series({"name": [sheet.name, 0, index], "categories": categories, "values": values, "line": line})
    chart.set_title({"name": table.attrs["title"]} if "title" in table.attrs else {"none": True})
    chart.set_x_axis({"text_axis": True, "interval_unit": max(len(table) // 8, 1), "label_position": "low"})
    chart.set_y_axis({"major_gridlines": {"visible": True, "line": {"color": "#E5E5E5"}}})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 900, "height": 420})
    sheet.insert_chart(1, table.shape[1] + 1, chart)
