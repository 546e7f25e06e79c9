"""The result of reading a source: its rows, their calendar, and what was inferred about them."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import Offsets
from attncast.config.read_options import ReadOptions
from attncast.io.rows import RowIndex, SourceRows, Span
from attncast.io.schema import STOCK_OUT, TableSchema


@dataclass(frozen=True)
class ParsedTable:
    """`target`, `time` and `id` name the source columns, joined by commas."""

    rows: SourceRows
    calendar: Calendar
    schema: TableSchema
    time: str | None
    id: str | None
    options: ReadOptions  # the given options, plus the inferred ones that newer rows need
    notes: list[str]
    span: Span | None  # over all series of the source
    offsets: Offsets  # the source's UTC offsets
    is_aligned: bool = False  # whether there is one row per step, in place of the source's own rows
    duplicate_count: int = 0  # rows merged into another of the same step

    @property
    def frame(self) -> pd.DataFrame:
        """A new table of [unique_id], ds, y and the other columns."""
        return self.rows.to_frame()

    @property
    def target(self) -> str | None:
        return self.schema.target

    @property
    def has_time(self) -> bool:
        return self.rows.index.is_dated or self.time is not None

    def drop_covariates(self) -> Self:
        return replace(self, rows=self.rows._replace(frame=self.rows.frame[["y"]]))

    def mask_after(self, cutoff: Any) -> Self:
        """A copy with no value of y, and no stock-out, after the timestamp `cutoff`."""
        index, frame = self.rows
        masked = {name: frame[name].where(index.timestamps <= cutoff) for name in ("y", STOCK_OUT) if name in frame}
        return replace(self, rows=SourceRows(index, frame.assign(**masked)))

    def split_series(self) -> dict[str, Self]:
        """One table for each series, by its id as text, without the notes. It is empty if there are no ids."""
        (index, frame), tables = self.rows, {}
        for label, (first, stop) in zip(
            () if index.ids is None else index.ids, itertools.pairwise(index.bounds), strict=False
        ):
            own_index = RowIndex(np.zeros(stop - first, int), pd.Index([label]), index.timestamps[first:stop])
            rows, schema = SourceRows(own_index, frame.iloc[first:stop]), self.schema.select_series([label])
            tables[str(label)] = replace(self, rows=rows, schema=schema, notes=[])
        return tables
