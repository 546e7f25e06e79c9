"""Detects the days and hours at which a series never has rows, such as weekends and nights."""

import numpy as np

from attncast.calendar.grid import Calendar
from attncast.calendar.timestamps import DAY, MONDAY, SECOND, WEEK

MIN_OPEN_FRACTION = 0.02  # a slot with fewer rows, relative to the busiest slot, is closed
SIGNIFICANCE = 0.02  # the accepted probability of classifying random gaps as a closure


def add_business_hours(calendar: Calendar, ticks: np.ndarray) -> Calendar:
    """Restrict `calendar` to the slots of the week that contain the sorted `ticks`."""
    if calendar.kind != "clock" or DAY % calendar.step or calendar.step < SECOND:
        return calendar
    if np.diff(ticks).max(initial=0) <= calendar.step:
        return calendar
    steps = _drop_duplicates(calendar.bin_ticks(ticks))
    if steps[-1] - steps[0] < len(steps):
        return calendar
    steps_per_day = DAY // calendar.step
    days = _drop_duplicates((calendar.to_grid_ticks(steps) - MONDAY) // DAY)
    is_open = np.outer(_find_open_days(days), _find_open_slots(steps, np.ones(steps_per_day, dtype=bool))).ravel()
    if steps_per_day > 1 and ticks[-1] - ticks[0] >= 4 * WEEK:
        is_open = _find_open_slots(steps, is_open)  # short Saturdays, or markets that open on Sunday night
    if is_open.all():
        return calendar
    edges = np.flatnonzero(np.diff(is_open, prepend=False, append=False)).reshape(-1, 2)
    return calendar.model_copy(update={"opening": tuple(map(tuple, edges.tolist()))})


def _drop_duplicates(sorted_values: np.ndarray) -> np.ndarray:
    return sorted_values[np.diff(sorted_values, prepend=sorted_values[0] - 1) > 0]


def _find_open_days(days: np.ndarray) -> np.ndarray:
    is_weekday = np.arange(7) < 5
    # Weekday-only data is so common that one absent weekend is sufficient evidence.
    if (days % 7 < 5).all() and days[-1] // 7 > days[0] // 7 and len(days) >= 0.6 * (days[-1] - days[0]):
        return _find_open_slots(days, is_weekday) if days[-1] - days[0] >= 28 else is_weekday
    return _find_open_slots(days, np.ones(7, dtype=bool))


def _find_open_slots(steps: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the `allowed` slots that have rows, or all of them if random gaps explain the empty ones."""
    cycle, slot = np.divmod(steps, len(allowed))
    counts = np.bincount(slot, minlength=len(allowed))
    recent_counts = np.bincount(slot[cycle > cycle[-1] - 4], minlength=len(allowed))
    used = allowed & ((counts > MIN_OPEN_FRACTION * counts.max()) | (recent_counts >= 2))
    used[slot[-1]] = True
    cycle_count = len(_drop_duplicates(cycle))
    trial_count = min(cycle_count, (steps[-1] - steps[0] + 1) // len(allowed))
    expected_count = cycle_count * used.sum() - used[: slot[0]].sum() - used[slot[-1] + 1 :].sum()
    miss_rate = (expected_count - counts[used].sum() + 1) / (expected_count + 2)
    return used if trial_count >= 2 and allowed.sum() * miss_rate**trial_count < SIGNIFICANCE else allowed
