"""The panel: any number of series on one calendar, concatenated in one array."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.data.covariates import Covariate
from attncast.io.rows import SourceRows
from attncast.io.schema import STOCK_OUT, TableSchema
from attncast.translation import translate

MAX_POSITION = np.iinfo(np.int64).max


class Origins(NamedTuple):
    """Forecast origins: the index of a series, and the row in it of the first step ahead."""

    series: np.ndarray
    rows: np.ndarray

    def take(self, selection: np.ndarray | slice) -> Origins:
        return Origins(self.series[selection], self.rows[selection])

    @property
    def size(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Panel:
    """Series on the calendar's grid. Absent rows and missing values are NaN.

    A row counts from the start of its series, a position along the grid, and a flat index along `values`.
    """

    calendar: Calendar
    ids: pd.Index | None  # None for a table with no id column
    starts: np.ndarray  # (series,) position of each first row
    bounds: np.ndarray  # (series + 1,) flat index of each first row, then the row count
    lengths: np.ndarray  # (series,) rows whose target is visible; later rows only carry covariates
    values: np.ndarray  # (rows,)
    covariates: np.ndarray  # (rows, covariates)
    first_negative: np.ndarray  # (series,) position of the first negative value, or MAX_POSITION
    latest: pd.Timestamp | None = None  # the last zoned timestamp with a value: a repeated hour has one position
    schema: TableSchema = field(default_factory=TableSchema)  # what the source's rows mean
    stock_outs: Origins | None = None  # steps whose value was removed; they erase a saved value, unlike a blank

    @property
    def is_percent(self) -> bool:
        return self.schema.unit == "%"

    @property
    def series_count(self) -> int:
        return len(self.starts)

    def get_values(self, series_index: int) -> np.ndarray:
        """The visible values of one series."""
        return self.values[self.bounds[series_index] :][: self.lengths[series_index]]

    def mask_from(self, lengths: np.ndarray) -> Self:
        """A view in which each series' targets are masked from row `lengths` on."""
        return replace(self, lengths=np.clip(lengths, 0, self.lengths))

    def mask_values(self, flat_indices: np.ndarray, fill: np.ndarray | float = np.nan) -> Self:
        """A copy with `fill` in place of the values at `flat_indices`."""
        values = self.values.copy()
        values[flat_indices] = fill
        return replace(self, values=values)

    def get_end_origins(self) -> Origins:
        """The origin after each series' last visible row."""
        return Origins(np.arange(self.series_count), self.lengths)

    def to_origins(self, flat_indices: np.ndarray) -> Origins:
        series = np.searchsorted(self.bounds, flat_indices, side="right") - 1
        return Origins(series, flat_indices - self.bounds[series])

    def to_positions(self, origins: Origins) -> np.ndarray:
        return self.starts[origins.series] + origins.rows

    def get_flat_indices(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The flat indices of rows `first` up to `stop` of every series."""
        return concatenate_ranges(self.bounds[:-1] + first, np.maximum(stop - first, 0))

    def get_visible_indices(self) -> np.ndarray:
        return concatenate_ranges(self.bounds[:-1], self.lengths)

    def slice_rows(self, first: np.ndarray, stop: np.ndarray) -> Self:
        """A copy that holds only rows `first` up to `stop` of every series."""
        stop = np.clip(stop, 0, np.diff(self.bounds))
        first = np.clip(first, 0, stop)
        sliced = self._copy_rows(self.bounds[:-1] + first, stop - first)
        return replace(sliced, starts=self.starts + first, lengths=np.clip(self.lengths - first, 0, stop - first))

    def select_series(self, indices: np.ndarray) -> Self:
        return replace(
            self._copy_rows(self.bounds[indices], np.diff(self.bounds)[indices]),
            ids=None if self.ids is None else self.ids[indices],
            starts=self.starts[indices],
            lengths=self.lengths[indices],
            first_negative=self.first_negative[indices],
        )

    def _copy_rows(self, first_indices: np.ndarray, sizes: np.ndarray) -> Self:
        indices, bounds = concatenate_ranges(first_indices, sizes), np.append(0, np.cumsum(sizes))
        return replace(
            self, bounds=bounds, values=self.values[indices], covariates=self.covariates[indices], stock_outs=None
        )

    def keep_last_rows(self, row_count: int) -> Self:
        """The last `row_count` visible rows of every series, and the covariates after them."""
        return self.slice_rows(self.lengths - row_count, np.diff(self.bounds))

    def pad_rows(self, min_sizes: np.ndarray) -> Self:
        """A copy in which every series is padded with NaN to at least `min_sizes` rows."""
        sizes = np.diff(self.bounds)
        bounds = np.append(0, np.cumsum(np.maximum(sizes, min_sizes)))
        values, covariates = np.full(bounds[-1], np.nan), np.full((bounds[-1], self.covariates.shape[1]), np.nan)
        indices = concatenate_ranges(bounds[:-1], sizes)
        values[indices], covariates[indices] = self.values, self.covariates
        return replace(self, bounds=bounds, values=values, covariates=covariates)

    def describe_series(self, series_index: int) -> str:
        if self.ids is None:
            return translate("the series")
        name = str(self.ids[series_index])
        return translate(t"series {name!r}")

    def find_last_observed(self, origins: Origins) -> np.ndarray:
        """For each origin, the row after the last observed value before it; 0 if there is none."""
        first, (run_starts, run_stops) = self.bounds[origins.series], self._observed_runs
        stop = first + np.clip(origins.rows, 0, self.lengths[origins.series])
        return np.maximum(np.minimum(run_stops[np.searchsorted(run_starts, stop) - 1], stop) - first, 0)

    def mask_trailing_gaps(self) -> Self:
        """A view in which each series is visible up to its last value, or its last stock-out."""
        lengths = self.find_last_observed(self.get_end_origins())
        if self.stock_outs is not None:
            np.maximum.at(lengths, self.stock_outs.series, self.stock_outs.rows + 1)
        return replace(self, lengths=lengths)

    @cached_property
    def _observed_runs(self) -> np.ndarray:
        """(2, runs) the flat indices at which each run of values starts and stops. The first precedes the array."""
        edges = np.flatnonzero(np.diff(np.isnan(self.values), prepend=True, append=True))
        return np.append((-1, 0), edges).reshape(-1, 2).T.copy()

    @cached_property
    def filled_covariates(self) -> np.ndarray:
        """The covariates, forward-filled within each series."""
        if not np.isnan(self.covariates).any():
            return self.covariates
        series = np.repeat(np.arange(self.series_count), np.diff(self.bounds))
        return pd.DataFrame(self.covariates).groupby(series).ffill().to_numpy()

    def match_series(self, other: Panel) -> np.ndarray:
        """Each series' index in `other`, or -1."""
        return match_ids(self.ids, other.ids)


def match_ids(ids: pd.Index | None, reference: pd.Index | None) -> np.ndarray:
    """The index of each of `ids` in `reference`, compared as text, or -1. None is one series with no id."""
    if ids is None or reference is None:
        count, reference_count = (1 if index is None else len(index) for index in (ids, reference))
        return np.full(count, 0 if count == reference_count == 1 else -1)
    return np.arange(len(ids)) if ids.equals(reference) else reference.astype(str).get_indexer(ids.astype(str))


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(start, start + size)` for each pair, in one array."""
    indices = np.arange(sizes.sum())
    indices += np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return indices


def build_panel(
    table: pd.DataFrame | SourceRows,
    calendar: Calendar,
    covariates: tuple[Covariate, ...] = (),
    schema: TableSchema | None = None,
) -> Panel:
    """Align a table of [unique_id], ds, y and covariates to the calendar's grid."""
    rows = SourceRows.from_frame(table) if isinstance(table, pd.DataFrame) else table
    (index, frame), values, positions = rows, rows.values, rows.index.locate_rows(calendar).positions
    starts, lasts = (function.reduceat(positions, index.bounds[:-1]) for function in (np.minimum, np.maximum))
    bounds = np.append(0, np.cumsum(sizes := lasts + 1 - starts))
    indices = np.repeat(bounds[:-1] - starts, np.diff(index.bounds))
    indices += positions

    grid_values, columns = np.full(bounds[-1], np.nan), np.full((bounds[-1], len(covariates)), np.nan)
    has_repeats = (indices[1:] <= indices[:-1]).any()  # the hour that a clock change repeats has one position
    grid_values[indices] = pd.Series(values).groupby(indices).transform("mean") if has_repeats else values
    for column, covariate in enumerate(covariates):
        columns[indices, column] = covariate.encode_column(frame)

    first_negative, is_negative = np.full(len(starts), MAX_POSITION), values < 0
    np.minimum.at(first_negative, index.series[is_negative], positions[is_negative])
    is_removed = frame[STOCK_OUT].to_numpy() > 0 if STOCK_OUT in frame else np.zeros(len(frame), bool)
    stock_outs = Origins(series := index.series[is_removed], positions[is_removed] - starts[series])
    latest = None
    if getattr(index.timestamps, "tz", None) and (is_past := is_removed | ~np.isnan(values)).any():
        latest = index.timestamps[is_past].max()
    arrays = starts, bounds, sizes, grid_values, columns, first_negative
    return Panel(calendar, index.ids, *arrays, latest, schema or TableSchema(), stock_outs).mask_trailing_gaps()
