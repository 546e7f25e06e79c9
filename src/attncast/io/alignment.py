"""Checks that the rows' timestamps fit a calendar, and repairs a date that stands for the times of its day."""

from dataclasses import replace

import numpy as np

from attncast.calendar import Calendar, infer_calendar
from attncast.calendar.timestamps import DAY, YEAR, format_timestamp, ticks_to_months
from attncast.errors import DataError
from attncast.io.names import is_id_name, is_time_name
from attncast.io.numbers import is_numeric_column
from attncast.io.rows import RowIndex
from attncast.io.table import RawTable
from attncast.translation import translate


def expand_repeated_dates(table: RawTable, index: RowIndex) -> RowIndex:
    """Read a date that is repeated 24, 48 or 96 times as the times of that day."""
    ticks = index.ticks
    steps_per_day = DAY // table.calendar.duration if table.calendar else 0
    min_rows, min_repeats = (2, 2) if steps_per_day > 1 else (48, 24)
    if not index.is_dated or len(ticks) < min_rows or ticks[0] != ticks[min_repeats - 1]:
        return index
    sizes = index.repeat_counts
    size = steps_per_day if steps_per_day > 1 else sizes[0]
    if (ticks % DAY).any() or size not in (24, 48, 96) or (sizes[:-1] != size).any() or sizes[-1] > size:
        return index
    for name, column in table.columns.items():  # one row per item or order, not per hour
        is_label = is_id_name(name) or not (is_time_name(name) or is_numeric_column(column))
        if is_label and column.iloc[:size].nunique() == size:
            return index
    if (row_count := len(ticks)) < size:
        raise DataError(t"These {row_count} rows have a date but no time of day. Add it, or give all {size} rows.")
    table.notes.append(translate(t"Each date has {size} rows, read as the times of that day from 00:00."))
    times = np.arange(len(ticks)) % size * (DAY // size)
    return replace(index, timestamps=index.timestamps + times.astype("m8[us]"))


def validate_date_range(table: RawTable, index: RowIndex) -> None:
    """Reject a few rows that lie years from all the others: they are typos."""
    ticks = index.ticks
    if not index.is_dated or len(ticks) < 6 or np.ptp(ticks) < 5 * YEAR:
        return
    trim = max(1, min(10, len(ticks) // 50))
    low, high = map(int, (ticks if index.ids is None else np.partition(ticks, [trim, -trim - 1]))[[trim, -trim - 1]])
    margin = 5 * max(YEAR, high - low)
    if (outliers := (ticks < low - margin) | (ticks > high + margin)).any():
        row, date = table.row_numbers[outliers][0], format_timestamp(index.timestamps[outliers][0])
        raise DataError(t"Row {row:,} is dated {date}, far from all the others. Correct or remove it.")


def validate_shared_calendar(index: RowIndex, calendar: Calendar) -> None:
    """Reject series that are each regular, but have different steps or anchors."""
    if index.ids is None or not calendar.is_dated:
        return
    if index.locate_rows(calendar).is_exact and (index.compute_steps(calendar) == 1).any():
        return
    bounds, examples = index.bounds, {}
    for series in np.flatnonzero(np.diff(bounds) >= 6)[:: max(1, len(bounds) // 50)]:
        timestamps = index.timestamps[bounds[series] : bounds[series + 1]]
        own = infer_calendar(timestamps)
        if own.spacing == "regular" and np.mean(np.diff(own.to_positions(timestamps)) == 1) > 0.9:
            examples[own.duration, own.phase, own.days[0]] = (index.ids[series], own.describe())
    if len(examples) > 1:
        (first_id, first_calendar), (second_id, second_calendar), *_ = examples.values()
        raise DataError(
            t"The series keep different calendars: '{first_id}' is {first_calendar}, and '{second_id}' is "
            t"{second_calendar}. Put them on one with --freq, such as W-SUN or MS, or forecast them separately."
        )


def validate_saved_calendar(index: RowIndex, calendar: Calendar, may_skip_steps: bool) -> None:
    """Reject newer rows that are off a saved model's `calendar`, or on a coarser step."""
    steps, off_grid = index.compute_steps(calendar), _find_off_grid_rows(index, calendar)
    is_coarser = len(steps) >= (12 if may_skip_steps else 4) and steps.min() > 1 and np.ptp(steps) <= 0.15 * steps.min()
    if np.count_nonzero(off_grid) > 0.1 * len(off_grid) or is_coarser:
        expected, date = calendar.describe(), format_timestamp(index.timestamps[int(off_grid.argmax())])
        if len(steps) < 2:
            raise DataError(
                t"The model's rows are {expected}, but these are not (see {date}). "
                t"Give rows on the model's calendar, or train again."
            )
        actual = infer_calendar(index.timestamps, series=index.series).describe()
        raise DataError(
            t"The model's rows are {expected}, but these are {actual} (see {date}). "
            t"Give rows on the model's calendar, or train again."
        )


def _find_off_grid_rows(index: RowIndex, calendar: Calendar) -> np.ndarray:
    """Mask of the rows beyond `calendar.tolerance`, or on another weekday, month or finer step."""
    ticks, positions, is_exact = index.locate_rows(calendar)
    if is_exact or calendar.spacing != "regular":
        return np.zeros(len(ticks), bool)
    shifts = ticks - calendar.to_grid_ticks(positions)
    off_grid = np.abs(shifts) > calendar.tolerance
    if np.ptp(positions):  # a holiday may shift a single row
        off_grid |= (np.abs(shifts) >= DAY).all()
    if calendar.kind == "month":
        off_grid |= ticks_to_months(ticks) != ticks_to_months(ticks - shifts)
    off_grid[1:] |= (np.diff(positions) == 0) & (np.diff(ticks) != 0) & index.same_series
    return np.asarray(off_grid)
