"""Rows sorted by series and then time, and their location on a calendar."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from attncast.calendar import Calendar

type Span = list[Any]  # the first and last timestamp with a value


class GridLocation(NamedTuple):
    ticks: np.ndarray  # of each row, in the calendar's local time
    positions: np.ndarray  # of the step that contains each row
    is_exact: bool  # whether every row has the timestamp of its step


@dataclass(frozen=True)
class RowIndex:
    """The series and the timestamp of each row."""

    series: np.ndarray  # indices into `ids`
    ids: pd.Index | None
    timestamps: pd.Index

    def select_rows(self, indices: np.ndarray | slice) -> Self:
        return replace(self, series=self.series[indices], timestamps=self.timestamps[indices])

    def compute_order(self) -> np.ndarray | None:
        """The stable permutation that sorts the rows by series and then time, or None if they are sorted."""
        ticks, series = self.ticks, self.series
        if (series[1:] >= series[:-1]).all() and not ((ticks[1:] < ticks[:-1]) & self.same_series).any():
            return None
        return np.lexsort((ticks, series))

    def locate_rows(self, calendar: Calendar) -> GridLocation:
        """Cached by `calendar`, since every stage from validation to the panel needs it."""
        if (location := self._locations.get(calendar)) is None:
            ticks = calendar.to_ticks(self.timestamps)
            positions = calendar.bin_ticks(ticks)
            is_exact = np.array_equal(ticks, calendar.to_grid_ticks(positions))
            location = self._locations[calendar] = GridLocation(ticks, positions, is_exact)
        return location

    def compute_steps(self, calendar: Calendar) -> np.ndarray:
        """For each pair of adjacent rows of one series, the number of steps between them."""
        return np.diff(self.locate_rows(calendar).positions)[self.same_series]

    @property
    def ticks(self) -> np.ndarray:
        return np.asarray(self.timestamps.asi8 if self.is_dated else self.timestamps)

    @property
    def is_dated(self) -> bool:
        return bool(self.timestamps.dtype.kind == "M")

    @property
    def keys(self) -> list[str]:
        """Each series' id as text, or "" for the one series of a table with no id."""
        return [""] if self.ids is None else self.ids.astype(str).tolist()

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each series, then the row count."""
        return np.searchsorted(self.series, np.arange(2 if self.ids is None else len(self.ids) + 1))

    @cached_property
    def same_series(self) -> np.ndarray:
        """For each pair of adjacent rows, whether they belong to one series."""
        return np.asarray(self.series[1:] == self.series[:-1])

    @cached_property
    def first_occurrences(self) -> np.ndarray:
        """For each row, whether it is the first with its series and timestamp."""
        return np.append(True, (self.ticks[1:] != self.ticks[:-1]) | ~self.same_series)

    @property
    def repeat_counts(self) -> np.ndarray:
        """The number of rows of each distinct series and timestamp."""
        return np.diff(np.flatnonzero(self.first_occurrences), append=len(self.series))

    @cached_property
    def _locations(self) -> dict[Calendar, GridLocation]:
        return {}


class SourceRows(NamedTuple):
    index: RowIndex  # type: ignore[assignment]
    frame: pd.DataFrame  # y and the other columns, indexed by source row number

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> SourceRows:
        """From [unique_id], ds and the other columns. The series keep the order in which they first appear."""
        series, ids = pd.factorize(frame["unique_id"]) if "unique_id" in frame else (np.zeros(len(frame), int), None)
        rows = cls(
            RowIndex(series, ids, pd.Index(frame["ds"])), frame.drop(columns=["unique_id", "ds"], errors="ignore")
        )
        return rows if (order := rows.index.compute_order()) is None else rows.select_rows(order)

    def to_frame(self) -> pd.DataFrame:
        """[unique_id], ds, y and the other columns."""
        ids = {} if self.index.ids is None else {"unique_id": self.index.ids.take(self.index.series)}
        others = {name: column.array for name, column in self.frame.items()}
        return pd.DataFrame({**ids, "ds": self.index.timestamps.array.copy(), **others}, copy=False)

    @property
    def values(self) -> np.ndarray:
        """The column y."""
        return np.asarray(self.frame["y"].to_numpy(float))

    def replace_values(self, values: np.ndarray) -> SourceRows:
        return self._replace(frame=self.frame.assign(y=values))

    def select_rows(self, indices: np.ndarray | slice) -> SourceRows:
        return SourceRows(self.index.select_rows(indices), self.frame.iloc[indices])

    def drop_empty_series(self) -> SourceRows:
        """The same rows, without the ids that have none."""
        index, has_rows = self.index, np.diff(self.index.bounds) > 0
        if index.ids is None or has_rows.all():
            return self
        return self._replace(
            index=RowIndex((np.cumsum(has_rows) - 1)[index.series], index.ids[has_rows], index.timestamps)
        )
