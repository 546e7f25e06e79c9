"""Where the test part starts, where its forecasts start, and which rows each fold's model is trained on."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from attncast.calendar import Calendar
from attncast.config.settings import Settings
from attncast.data.dataset import Dataset
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan, choose_plan, choose_plan_and_split
from attncast.data.splits import MIN_TRAINING_ROWS, select_rolling_origins
from attncast.errors import DataError

SERIES_ORIGINS = 100  # for one series; a panel shares ten times as many
DEFAULT_VALUES = 100_000  # in the forecasts of those origins, unless one origin for each series is more
MAX_COVERING_ORIGINS = 4000  # up to this many are used if that scores every test row
MAX_VALUES = 20_000_000
EARLY_SERIES_FRACTION = 0.25  # of a panel's series, whose own test part may start before the common date
MIN_TRAINING_FRACTION = 0.6  # of the training rows, that a common date must keep
MIN_REFITTED_FRACTION = 0.2  # the same, if later folds get their own models


class Partition(NamedTuple):
    """The division of a panel into training and test rows."""

    plan: Plan  # chosen from the training rows
    training_stops: np.ndarray  # (series,) may lie outside a series' rows, if it is one date for all series
    test_starts: np.ndarray  # (series,) never before `training_stops`


class FoldSplit(NamedTuple):
    """The training rows of one model, and the origins that it forecasts from."""

    start: np.ndarray  # (series,)
    stop: np.ndarray  # (series,)
    origin_mask: np.ndarray  # (origins,)


def partition_dataset(
    dataset: Dataset, settings: Settings, first_position: int | None = None, refits: bool = False
) -> Partition:
    """Start the test part at `first_position`, or else at `settings.test_start`, or else by `settings.split`."""
    panel = dataset.panel
    if first_position is None and settings.test_start is not None:
        first_position = _find_test_position(panel.calendar, settings.test_start)
    if first_position is None:
        return align_partition(dataset, settings, *choose_plan_and_split(panel, settings), refits)
    stops = first_position - settings.gap - panel.starts
    if np.clip(stops, 0, panel.lengths).max() < MIN_TRAINING_ROWS or (stops >= panel.lengths).all():
        positions = np.array([first_position, panel.starts.min(), (panel.starts + panel.lengths).max() - 1])
        start, first, last = panel.calendar.to_timestamps(positions).astype(str)
        raise DataError(
            t"The test part would start at {start}, but the data runs from {first} to {last}. "
            t"`test_start` or the first of `cutoffs` must leave at least {MIN_TRAINING_ROWS} rows before it, "
            t"and one after."
        )
    test_starts = np.minimum(np.maximum(stops, MIN_TRAINING_ROWS), panel.lengths)
    return Partition(choose_plan(panel.mask_from(stops), settings), stops, test_starts)


def align_partition(
    dataset: Dataset, settings: Settings, plan: Plan, own_starts: np.ndarray, refits: bool = False
) -> Partition:
    """End the training rows of all series on one date, since a shared model carries one's future to another.

    The date is an early one among those of `own_starts`, so that most series keep their whole test part. A column
    of step numbers counts as dates; rows with no time column share no clock, so each series keeps its own start.
    """
    panel = dataset.panel
    dates = np.sort((panel.starts + own_starts)[own_starts < panel.lengths])
    if not dataset.parsed.has_time or not len(dates):
        return Partition(plan, own_starts, own_starts)

    def count_training_rows(date: int) -> int:
        return int(np.clip(date - panel.starts, 0, own_starts).sum())

    min_count = (MIN_REFITTED_FRACTION if refits else MIN_TRAINING_FRACTION) * own_starts.sum()
    earliest = bisect_left(dates, min_count, key=count_training_rows)
    stops = dates[np.clip(earliest, int(EARLY_SERIES_FRACTION * (len(dates) - 1)), len(dates) - 1)] - panel.starts
    if (np.clip(stops, 0, panel.lengths) != own_starts).any():
        plan = choose_plan(panel.mask_from(stops), settings)
    return Partition(plan, stops, np.clip(stops, own_starts, panel.lengths))


def parse_cutoffs(calendar: Calendar, cutoffs: Iterable[Any]) -> np.ndarray:
    """The sorted positions of the first step after each cutoff."""
    return np.unique([calendar.to_positions([calendar.parse_timestamp(cutoff)])[0] + 1 for cutoff in cutoffs])


def select_origins(panel: Panel, first_rows: np.ndarray, plan: Plan, every: int | None = None) -> Origins:
    """Origins from `first_rows` on: `every` steps apart, or else evenly spread, over every row if that is cheap."""
    length, count = plan.output_length, panel.series_count
    extents = np.maximum(panel.lengths - length - first_rows, 0)
    if every:
        _validate_value_count(int((extents // every + 1).sum()) * length)
        return select_rolling_origins(panel, first_rows + extents % every, length, extents // every + 1)
    default = max(min(SERIES_ORIGINS, 10 * SERIES_ORIGINS // count, DEFAULT_VALUES // (count * length)), 1)
    # One more than a cover needs, so that the origins do not all fall on one phase of the season.
    covering = np.minimum(-(-extents // plan.horizon) + 2, extents + 1) * (first_rows < panel.lengths)
    counts = np.maximum(covering, default) if covering.sum() <= MAX_COVERING_ORIGINS else default
    return select_rolling_origins(panel, first_rows, length, counts)


def place_origins(panel: Panel, positions: np.ndarray, plan: Plan) -> Origins:
    """An origin at each of `positions`, in each series that has values before and after it."""
    _validate_value_count(panel.series_count * len(positions) * plan.output_length)
    rows = positions - panel.starts[:, None]
    series, columns = np.nonzero(rows + plan.gap < panel.lengths[:, None])
    origins = Origins(series, rows[series, columns])
    return origins.take(panel.find_last_observed(origins) > 0)


def assign_folds(
    panel: Panel, partition: Partition, origins: Origins, gap: int, fold_count: int | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each origin's fold index, and each fold's training stops. Empty folds are dropped.

    The folds are equally long periods. With no `fold_count`, each distinct offset of the origins is a fold.
    """
    stops = partition.training_stops
    offsets = origins.rows - (stops + gap)[origins.series]
    if fold_count is None:
        fold_offsets, fold_indices = np.unique(offsets, return_inverse=True)
        return fold_indices, [stops + offset for offset in fold_offsets]
    lengths = np.ones(panel.series_count, int)
    np.maximum.at(lengths, origins.series, offsets + 1)
    if has_common_date := not np.ptp(panel.starts + stops):
        lengths[:] = lengths.max()
    folds, fold_indices = np.unique(offsets * fold_count // lengths[origins.series], return_inverse=True)
    if has_common_date:
        return fold_indices, [stops + (index and offsets[fold_indices == index].min()) for index in range(len(folds))]
    return fold_indices, [stops + -(-fold * lengths // fold_count) for fold in folds]


def _find_test_position(calendar: Calendar, test_start: Any) -> int:
    """The position of the first step at or after `test_start`."""
    timestamp = calendar.parse_timestamp(test_start)
    position = calendar.to_positions([timestamp])
    return int(position[0] + (calendar.to_timestamps(position)[0] < timestamp))


def _validate_value_count(value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise DataError(
            t"These origins need {value_count:,} forecast values; the limit is {MAX_VALUES:,}. "
            t"Raise `every`, or give fewer `cutoffs`."
        )
