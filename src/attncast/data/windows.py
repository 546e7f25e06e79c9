"""Cuts windows from a panel on demand. No target at or after an origin enters its history."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from attncast.calendar import Calendar
from attncast.data.covariates import Covariate
from attncast.data.holidays import get_holiday_names
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan


class Windows(NamedTuple):
    """The model's inputs, in float64 and in the data's units. NaN is a missing value."""

    history: np.ndarray  # (windows, context)
    clock: np.ndarray  # (windows, context + output_length) local days since 1970, or row indices if undated
    future: np.ndarray  # (windows, lookback + output_length, columns), plus a holiday flag if a country is set
    past: np.ndarray  # (windows, lookback, columns)
    static: np.ndarray  # (windows, columns)
    scale: np.ndarray  # (windows, 2) the series' fitted centre and unit; unused with scaling="window"
    skipped: np.ndarray  # (windows,) missing steps dropped from the end of the history
    floor: np.ndarray  # (windows,) 0 for a series that was never negative, otherwise -inf


def compute_clock(calendar: Calendar, positions: np.ndarray) -> np.ndarray:
    if not calendar.is_dated:
        return positions.astype(float)
    return calendar.to_local_times(positions).astype("datetime64[ms]").astype(np.int64) / 86_400_000


def cut_windows(
    panel: Panel,
    origins: Origins,
    plan: Plan,
    covariates: tuple[Covariate, ...],
    country: str | None,
    scales: np.ndarray,
    min_length: int = 0,
) -> Windows:
    """`history`, `clock`, `future` and `past` reach at least `min_length` steps back. `scales` has a row per series."""
    context, lookback = max(plan.context, min_length), max(plan.lookback, min_length)
    # Inside a long gap, the history shifts back to the last observed values by whole seasons, which keeps its phase.
    gap_lengths, positions = origins.rows - panel.find_last_observed(origins), panel.to_positions(origins)
    cycle = max((period for period in plan.periods if 2 * period <= plan.context), default=1)
    skipped = gap_lengths // cycle * cycle
    clock = _cut_clock(panel.calendar, positions - context, context + plan.output_length)
    roles = np.array([covariate.role for covariate in covariates], dtype=str)
    future = _cut_columns(panel, roles == "future", origins, lookback, plan.output_length)
    if country:
        days = np.floor(clock[:, context - lookback :]).astype(int)
        holiday = np.isin(days, np.fromiter(get_holiday_names(country, days.min(), days.max()), int), kind="table")
        future = np.concatenate([future, holiday[:, :, None]], axis=2)
    last_observed = panel.bounds[origins.series] + np.maximum(origins.rows - gap_lengths - 1, 0)
    return Windows(
        history=cut_values(panel, Origins(origins.series, origins.rows - skipped - context), context),
        clock=clock,
        future=future,
        past=_cut_columns(panel, roles == "past", origins, lookback),
        static=panel.filled_covariates[last_observed][:, roles == "static"],
        scale=scales[origins.series],
        floor=np.where(panel.first_negative[origins.series] < positions, -np.inf, 0.0),
        skipped=skipped.astype(float),
    )


def cut_values(panel: Panel, first: Origins, length: int) -> np.ndarray:
    """The visible values in `length` rows from each of `first`."""
    return _cut_rows(panel.values, panel.bounds, panel.lengths, first, length)


def _cut_columns(panel: Panel, mask: np.ndarray, origins: Origins, before: int, after: int = 0) -> np.ndarray:
    """The covariates in `mask`, which are adjacent columns, from `before` rows before each origin."""
    if not mask.any():
        return np.empty((origins.size, before + after, 0))
    columns = panel.filled_covariates[:, mask.argmax() : mask.argmax() + mask.sum()]
    first = Origins(origins.series, origins.rows - before)
    return _cut_rows(columns, panel.bounds, np.diff(panel.bounds), first, before + after)


def _cut_rows(array: np.ndarray, bounds: np.ndarray, sizes: np.ndarray, first: Origins, length: int) -> np.ndarray:
    in_range = (first.rows >= 0) & (first.rows + length <= sizes[first.series])
    if in_range.any():
        views = np.moveaxis(sliding_window_view(array, length, axis=0), -1, 1)
        windows = views[np.where(in_range, bounds[first.series] + first.rows, 0)]
    else:
        windows = np.empty((first.size, length, *array.shape[1:]))
    if not in_range.all():
        partial = first.take(~in_range)
        rows = partial.rows[:, None] + np.arange(length)
        padded = array[(bounds[partial.series, None] + rows).clip(0, len(array) - 1)]
        padded[(rows < 0) | (rows >= sizes[partial.series, None])] = np.nan
        windows[~in_range] = padded
    return windows


def _cut_clock(calendar: Calendar, first: np.ndarray, length: int) -> np.ndarray:
    """Overlapping windows share one computed range of the clock; scattered ones are computed separately."""
    earliest, extent = first.min(), np.ptp(first) + length
    if extent > len(first) * length:
        return compute_clock(calendar, (first[:, None] + np.arange(length)).ravel()).reshape(-1, length)
    return sliding_window_view(compute_clock(calendar, earliest + np.arange(extent)), length)[first - earliest]
