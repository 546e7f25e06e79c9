"""Assigning a forecast's steps, and the actuals just before them, to calendar periods."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.frequency import parse_frequency
from attncast.data.panel import Origins
from attncast.data.windows import cut_values
from attncast.errors import DataError
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_timestamps
from attncast.planning.groups import Groups


class Periods(NamedTuple):
    """The rows of a table of totals: one for each group and period that the horizon reaches."""

    steps: np.ndarray  # (origins, steps) the grid step of each timestamp, which a clock change can repeat or skip
    step_rows: np.ndarray  # (groups, steps) the row that each step counts in, or -1
    groups: np.ndarray  # (rows,)
    labels: pd.Index  # (rows,) the period's timestamp
    is_unfinished: np.ndarray  # (rows,) whether the horizon ends within the period
    actuals: list[tuple[np.ndarray, np.ndarray]]  # indices of origins, and their values so far in their first period


def parse_period(period: str) -> Calendar:
    try:
        return parse_frequency(str(period))[0]
    except DataError:
        raise DataError(t"period={period!r} is not a frequency. Use one such as h, D, W, MS, QS or YS.") from None


def build_period_calendar(period: str, calendar: Calendar) -> Calendar:
    """The calendar of `period` in the time zone of the data's `calendar`."""
    if not calendar.is_dated:
        raise DataError(t"period={period!r} needs dates, and the rows have none. Omit it to total the whole horizon.")
    periods = parse_period(period).model_copy(update={"zone": calendar.zone, "offsets": calendar.offsets})
    if periods.duration < calendar.duration:
        frequency = calendar.describe()
        raise DataError(t"period={period!r} is shorter than one step of the data, which is {frequency}.")
    return periods


def assign_periods(groups: Groups, period: str | None, gap: int, step_count: int) -> Periods:
    """With no `period`, the horizon is one period. Otherwise the `gap` steps before it count where they fall."""
    # One more step shows whether the last period continues.
    timestamps, steps = build_forecast_timestamps(groups.forecast_input, 0, step_count + 1)
    indices = np.arange(steps.size).reshape(steps.shape)
    if period is None:
        positions, labels, actuals = np.digitize(indices - indices[:, :1], [gap, step_count]), timestamps, []
    else:
        calendar = build_period_calendar(period, groups.forecast_input.panel.calendar)
        positions = calendar.bin_ticks(calendar.to_ticks(timestamps))[indices]
        labels = calendar.to_timestamps(positions.ravel())
        actuals = _cut_actuals(groups.forecast_input, calendar, timestamps[indices[:, 0]], positions[:, gap])
    positions, indices = positions[groups.first_origins], indices[groups.first_origins]
    is_counted = positions[:, :-1] >= positions[:, gap, None]
    is_first_step = is_counted & (np.diff(positions[:, :-1], prepend=positions[:, :1] - 1) > 0)
    row_groups, first_steps = np.nonzero(is_first_step)
    return Periods(
        steps=steps[:, :-1],
        step_rows=np.where(is_counted, is_first_step.cumsum().reshape(is_counted.shape) - 1, -1),
        groups=row_groups,
        labels=labels[indices[row_groups, first_steps]],
        is_unfinished=positions[row_groups, first_steps] == positions[row_groups, -1],
        actuals=actuals,
    )


def _cut_actuals(
    forecast_input: ForecastInput, periods: Calendar, first_timestamps: pd.Index, first_periods: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The origins that share a first timestamp, and their values before it in their first period."""
    panel, origins, calendar = forecast_input.panel, forecast_input.origins, forecast_input.panel.calendar
    positions, actuals = panel.to_positions(origins), []
    # More steps than any period has, or than any series.
    lookback = min(periods.duration * 9 // (8 * calendar.duration) + 3, int(origins.rows.max()) + 2)
    for indices in pd.RangeIndex(origins.size).to_series().groupby(first_timestamps).indices.values():
        index = indices[0]
        start = positions[index] - lookback
        timestamps = calendar.get_next_timestamps(calendar.to_timestamps([start - 1])[0], 2 * lookback)
        in_period = periods.bin_ticks(periods.to_ticks(timestamps)) == first_periods[index]
        offsets = calendar.to_positions(timestamps[in_period & (timestamps < first_timestamps[index])]) - start
        if len(offsets):
            first_rows = Origins(origins.series[indices], origins.rows[indices] - lookback + offsets.min())
            actuals.append(
                (indices, cut_values(panel, first_rows, int(np.ptp(offsets)) + 1)[:, offsets - offsets.min()])
            )
    return actuals
