"""Writes CSV that a spreadsheet opens as text, and reverses its escaping."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# A formula can start a cell, or follow a character at which a spreadsheet in another locale splits the line.
# Leading apostrophes are part of the pattern so that escaping is reversible. Valid in both `re` and RE2.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = "('*[ \"\xa0\u3000]*[-=+@＝＋－＠])"
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def format_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """Format `frame` with full precision and ISO timestamps. Text that starts like a formula gets an apostrophe."""
    escaped = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            column = frame.iloc[:, index].astype(object)
            escaped.isetitem(index, column.map({cell: _escape_formulas(cell) for cell in column.dropna().unique()}))
    # With this line terminator the writer also quotes a lone carriage return, which would start a new row.
    header = [_escape_formulas(str(name)) for name in frame]
    text = escaped.to_csv(sep=separator, index=False, header=header, lineterminator="\r\n")
    return str(text).replace("\r\n", "\n")


def encode_csv(frame: pd.DataFrame, separator: str = ",") -> bytes:
    """Format `frame` for a file. Excel reads UTF-8 only after a byte-order mark, which ASCII does not need."""
    text = format_csv(frame, separator)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.match_substring(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"{_CELL_START}'{_FORMULA}", r"\1\2")


def _escape_formulas(value: Any) -> Any:
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return re.sub(_CELL_START + _FORMULA, r"\1'\2", value)
