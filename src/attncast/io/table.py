"""The columns of a source, before they are parsed into a tidy table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attncast.calendar import Calendar
from attncast.calendar.timestamps import Offsets
from attncast.config.read_options import ColumnSelector, ReadOptions

OFFSETS_ATTRIBUTE = "utc_offsets"  # the `DataFrame.attrs` key that records when the UTC offset changed
TARGET_ATTRIBUTE = "source_target"  # the `DataFrame.attrs` key that records the source column of y


@dataclass
class RawTable:
    columns: dict[str, pd.Series]  # each indexed by `row_numbers`
    row_numbers: pd.Index  # in the source, from 1
    options: ReadOptions
    from_file: bool = False  # every cell is a string, whatever type it represents
    separator: str = ""
    offsets: Offsets = ()
    source_target: ColumnSelector | None = None  # the column that `read` renamed to y
    notes: list[str] = field(default_factory=list)
    calendar: Calendar | None = None  # of a saved model
    inferred_options: dict[str, Any] = field(default_factory=dict)  # a few newer rows are too few to infer these

    @property
    def has_saved_model(self) -> bool:
        """If so, `options` may come from an earlier file in another format."""
        return self.calendar is not None

    def select_rows(self, indices: np.ndarray) -> None:
        self.columns = {name: column.iloc[indices] for name, column in self.columns.items()}
        self.row_numbers = self.row_numbers[indices]

    def override_options(self, **changes: Any) -> None:
        self.options = self.options.model_copy(update=changes)


def is_text(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "OU")


def to_arrow_text(column: pd.Series) -> pa.Array:
    """`column` as Arrow strings, with "" for nulls."""
    text = pa.array(column.astype("string[pyarrow]"))
    return pa.chunked_array(text if isinstance(text, pa.ChunkedArray) else [text]).combine_chunks().fill_null("")


def to_text_column(text: pa.Array, row_numbers: pd.Index) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(text.cast(pa.large_string())), index=row_numbers)


def find_last_filled(column: pd.Series) -> np.ndarray:
    """Forward-fill indices, since a spreadsheet often shows a date, a year or a label only once."""
    return np.maximum.accumulate(np.where(is_blank(column), 0, np.arange(len(column))))


def is_blank(column: pd.Series) -> np.ndarray:
    return np.asarray(pc.equal(to_arrow_text(column), ""))


def match_cells(column: pd.Series, pattern: str) -> np.ndarray:
    """Whether each cell as a whole matches the RE2 `pattern`."""
    return np.array(pc.match_substring_regex(to_arrow_text(column), f"^(?:{pattern})$"))


def sample_cells(column: pd.Series, size: int = 200) -> list[str]:
    """About `size` evenly spaced non-null cells, as strings."""
    return [str(cell).strip() for cell in column.iloc[:: max(1, len(column) // size)].dropna().tolist()]
