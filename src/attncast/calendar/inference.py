"""Infers the calendar of a column of timestamps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import timestamps as ts
from attncast.calendar.business_hours import add_business_hours
from attncast.calendar.frequency import parse_frequency
from attncast.calendar.grid import Calendar
from attncast.calendar.timestamps import DAY, HOUR, MINUTE, MONDAY, MONTH, SECOND, WEEK
from attncast.errors import DataError

MIN_GRID_FRACTION = 0.9  # of the rows must lie on a regular grid
MIN_STEADY_FRACTION = 0.75  # of the gaps must be near a multiple of a jittered grid's step
MIN_MONTHLY_GAP = 20 * DAY
MAX_SAMPLE_SIZE = 200_000
_ROUND_STEPS = np.array(
    [size * 10**power for power in range(6) for size in (1, 2, 5)]
    + [size * unit for unit in (SECOND, MINUTE) for size in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY, 2 * DAY, 3 * DAY, WEEK, 2 * WEEK]
)


@dataclass(frozen=True)
class _TickSample:
    ticks: np.ndarray  # distinct and sorted
    gaps: np.ndarray  # differences between consecutive ticks within a series

    @classmethod
    def from_ticks(cls, ticks: np.ndarray, series: np.ndarray | None) -> _TickSample:
        gaps = np.diff(ticks)
        if series is None and (gaps > 0).all():
            return cls(ticks, _subsample_values(gaps))
        distinct = np.sort(pd.unique(ticks))
        if series is not None:
            gaps = gaps[(series[1:] == series[:-1]) & (gaps > 0)]
        return cls(distinct, _subsample_values(gaps if series is not None and len(gaps) else np.diff(distinct)))

    @property
    def median_gap(self) -> int:
        """The lower median, which is always an observed gap."""
        middle = (len(self.gaps) - 1) // 2
        return int(np.partition(self.gaps, middle)[middle])


def infer_calendar(
    timestamps: Any, freq: str | None = None, *, series: np.ndarray | None = None, offsets: ts.Offsets = ()
) -> Calendar:
    """Infer the calendar of `timestamps`. With `series` codes, rows must be sorted by series and then time."""
    index = pd.Index(timestamps)
    if pd.api.types.is_integer_dtype(index):
        if freq:
            raise DataError(t"--freq {freq} needs dates, and these rows have none. Name their column with --time.")
        counts = index.to_numpy(np.int64)
        step = int(np.gcd.reduce(counts - counts[0])) or 1
        return Calendar(step=step, phase=int(counts[0] % step))
    index = ts.to_datetime_index(index)
    zone_fields: dict[str, Any] = {"zone": ts.get_timezone_name(index.tz), "offsets": offsets}
    sample = _TickSample.from_ticks(ts.to_local_ticks(index, None, offsets), series)
    calendar = _fit_regular_grid(sample)
    if index.tz is not None and not freq and (calendar is None or _compute_grid_fraction(calendar, sample.ticks) < 1):
        utc_sample = _TickSample.from_ticks(index.asi8, series)
        utc_calendar = _fit_regular_grid(utc_sample)
        is_exact = utc_calendar and _compute_grid_fraction(utc_calendar, utc_sample.ticks) == 1
        if utc_calendar and is_exact and (calendar is None or utc_calendar.duration >= calendar.duration):
            return utc_calendar.model_copy(update={**zone_fields, "follows_utc": True})
    if freq:
        calendar = _apply_frequency(freq, calendar, sample)
    return (calendar or _fit_jittered_grid(sample) or _fit_irregular_grid(sample)).model_copy(update=zone_fields)


def _subsample_values(values: np.ndarray) -> np.ndarray:
    """Draw a seeded random sample, since a fixed stride could alias with a cycle."""
    return values if len(values) <= MAX_SAMPLE_SIZE else np.random.default_rng(0).choice(values, MAX_SAMPLE_SIZE)


def _compute_mode(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _compute_grid_fraction(calendar: Calendar, ticks: np.ndarray) -> float:
    ticks = _subsample_values(ticks)
    return float(np.mean(calendar.to_grid_ticks(calendar.floor_ticks(ticks)) == ticks))


def _fit_clock_grid(step: int, ticks: np.ndarray) -> Calendar:
    return Calendar(kind="clock", step=step, phase=_compute_mode((_subsample_values(ticks) - MONDAY) % step))


def _fit_regular_grid(sample: _TickSample) -> Calendar | None:
    """Return the grid on which the most ticks lie exactly, if MIN_GRID_FRACTION of them do."""
    if len(sample.ticks) == 1:
        return _fit_clock_grid(DAY, sample.ticks)
    candidates = list(_generate_month_grids(sample)) if sample.median_gap >= 9 * DAY else []
    if 20 * (step := _compute_mode(sample.gaps)) >= sample.median_gap:
        candidates.append(_fit_clock_grid(step, sample.ticks))
    fractions = [_compute_grid_fraction(calendar, sample.ticks) for calendar in candidates]
    if max(fractions, default=0) < MIN_GRID_FRACTION:
        return _fit_partial_grid(sample)
    best = candidates[int(np.argmax(fractions))]
    if best.duration == DAY and max(fractions) < (1 if best.phase else 0.98):
        return None  # the time of a daily row varies, so it is not an anchor
    return add_business_hours(best, sample.ticks)


def _infer_month_fields(sample: _TickSample) -> dict[str, Any]:
    step = max(1, _compute_mode(np.rint(sample.gaps / MONTH)))
    months = ts.ticks_to_months(sample.ticks)
    if np.mean(months % step == _compute_mode(months % step)) < MIN_GRID_FRACTION:
        step = int(np.gcd.reduce(np.maximum(1, np.rint(sample.gaps / MONTH).astype(int))))
    return {"kind": "month", "step": step, "phase": _compute_mode(months % step)}


def _generate_month_grids(sample: _TickSample) -> Iterator[Calendar]:
    ticks = _subsample_values(sample.ticks)
    months = ts.ticks_to_months(ticks)
    days = (ticks - ts.months_to_ticks(months)) // DAY + 1
    fields: dict[str, Any] = {**_infer_month_fields(sample), "time": _compute_mode(ticks % DAY)}
    if sample.median_gap < MIN_MONTHLY_GAP:
        is_month_end = ticks + DAY >= ts.months_to_ticks(months + 1)
        distinct_days, counts = np.unique(np.where(is_month_end, 31, days), return_counts=True)
        anchors = distinct_days[counts > counts.max() / 2]
        if len(anchors) == round(MONTH / sample.median_gap) and counts.max() > 1:
            yield Calendar(days=anchors.tolist(), **fields)
        return
    day = _compute_mode(days)
    yield Calendar(days=(31,), **fields)
    yield Calendar(days=(day,), **fields)
    yield Calendar(days=(31,), roll="backward", **fields)
    yield Calendar(days=(1,), roll="forward", **fields)
    yield Calendar(days=(day,), roll="forward", **fields)
    yield Calendar(days=(day,), roll="backward", **fields)
    if len(np.unique(sample.gaps)) > 1:  # a constant gap means every four weeks
        weekdays = (_compute_mode((ticks - MONDAY) // DAY % 7),)
        yield Calendar(days=((day - 1) // 7 * 7 + 1,), roll="forward", weekdays=weekdays, **fields)
        yield Calendar(days=(31,), roll="backward", weekdays=weekdays, **fields)


def _fit_partial_grid(sample: _TickSample) -> Calendar | None:
    """Fit rows that use part of a finer grid, such as Monday, Wednesday and Friday, or 08:00, 12:00 and 18:00."""
    calendar = _fit_clock_grid(int(np.gcd.reduce(sample.gaps)), sample.ticks)
    if _compute_grid_fraction(calendar, sample.ticks) < 1 or _fit_jittered_grid(sample):
        return None
    calendar = add_business_hours(calendar, sample.ticks)
    first, last = calendar.floor_ticks(sample.ticks[[0, -1]])
    return calendar if 4 * len(sample.ticks) > last - first else None


def _round_step(gap: float) -> int:
    return int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gap)).argmin()])


def _fit_jittered_grid(sample: _TickSample) -> Calendar | None:
    """Fit one row per step at a varying offset, as from clock drift or manual measurements."""
    ticks = _subsample_values(sample.ticks)
    if sample.median_gap >= MIN_MONTHLY_GAP:
        calendar = Calendar(spacing="resampled", **_infer_month_fields(sample))
        return calendar if np.mean(np.abs(sample.gaps / calendar.duration - 1) < 0.5) >= MIN_STEADY_FRACTION else None
    step = _round_step(sample.median_gap)
    if np.mean(np.abs(sample.gaps / step - np.rint(sample.gaps / step).clip(1)) < 0.25) < MIN_STEADY_FRACTION:
        return None
    # Offsets wrap around the step, so their centre is the circular mean.
    angle = np.angle(np.exp(2j * math.pi * ((ticks - MONDAY) % step / step)).mean())
    resolution = DAY if step > DAY else HOUR if step == DAY else max(1, step // 2)
    phase = round(angle / (2 * math.pi) * step / resolution) * resolution % step
    calendar = Calendar(kind="clock", step=step, phase=phase)
    is_near = np.abs(ticks - calendar.to_grid_ticks(calendar.bin_ticks(ticks))) <= calendar.tolerance
    if is_near.mean() < (1 if step == DAY else MIN_GRID_FRACTION):
        if step > DAY:
            return None
        calendar = Calendar(kind="clock", step=step, spacing="resampled")
    return add_business_hours(calendar, sample.ticks)


def _fit_irregular_grid(sample: _TickSample) -> Calendar:
    """Choose a round step that contains about one row."""
    gap = max(sample.median_gap, float(np.minimum(sample.gaps, np.quantile(sample.gaps, 0.9)).mean()))
    if gap >= MIN_MONTHLY_GAP:
        months = min((1, 2, 3, 6, 12, 24, 60, 120), key=lambda count: abs(math.log(count * MONTH / gap)))
        return Calendar(kind="month", step=months, spacing="irregular")
    return add_business_hours(Calendar(kind="clock", step=_round_step(gap), spacing="irregular"), sample.ticks)


def _apply_frequency(freq: str, inferred: Calendar | None, sample: _TickSample) -> Calendar:
    """Return the calendar for `freq`. Rows that have its step keep their anchor, unless `freq` specifies one."""
    calendar, is_anchored = parse_frequency(freq)
    if is_anchored:
        return calendar
    if inferred and inferred.duration == calendar.duration:
        return inferred.model_copy(update={"opening": ()})
    is_coarser = len(sample.gaps) and calendar.duration > sample.median_gap
    return add_business_hours(calendar, sample.ticks) if is_coarser else calendar
