"""The calendar: one integer grid in local time, shared by all the series of a table."""

import functools
import numbers
import re
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from attncast.calendar import timestamps as ts
from attncast.calendar.formatting import describe_calendar, format_alias, get_largest_unit
from attncast.calendar.timestamps import DAY, HOUR, MONDAY, MONTH, WEEK, YEAR
from attncast.errors import DataError

type Ranges = tuple[tuple[int, int], ...]


class Calendar(BaseModel):
    """Maps timestamps to positions and back. Consecutive steps have consecutive positions."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # The unit of `step` and `phase`: rows, microseconds or months.
    kind: Literal["count", "clock", "month"] = "count"
    step: int = Field(1, gt=0)
    # The offset of the grid from 0, from Monday 00:00 or from January.
    phase: int = 0
    # Clock grids: the [start, stop) ranges of steps in a week that have rows. Empty when all do.
    opening: Ranges = ()
    # Month grids: the days that have rows (31 is the last), their time of day, and the direction in
    # which a day rolls when it is not in `weekdays` (Monday is 0).
    days: tuple[int, ...] = (1,)
    time: int = 0
    roll: Literal["forward", "backward"] | None = None
    weekdays: tuple[int, ...] = (0, 1, 2, 3, 4)
    zone: str | None = None
    offsets: ts.Offsets = ()
    # Whether the rows ignore daylight saving time in `zone`, as 6-hourly rows recorded in UTC do.
    follows_utc: bool = False
    # "regular" rows lie on the grid. The others are binned into the step that contains them.
    spacing: Literal["regular", "resampled", "irregular"] = "regular"
    # Whether a timestamp labels the last day of its step, as a month end does, instead of the first.
    closing: bool = False

    @property
    def is_dated(self) -> bool:
        return self.kind != "count"

    @property
    def freq(self) -> str | None:
        """The nearest pandas alias, or None for undated rows."""
        return format_alias(self) if self.is_dated else None

    @property
    def unit(self) -> str:
        """The English noun for one step."""
        count, unit = get_largest_unit(self)
        return unit.name if count == 1 and len(self.days) == 1 else "step"

    @property
    def duration(self) -> int:
        """The mean length of a step, in ticks."""
        return self.step * MONTH // len(self.days) if self.kind == "month" else self.step

    @property
    def tolerance(self) -> int:
        """The maximum distance of a regular row from the grid: clock drift, or a weekly row moved by a holiday."""
        return self.duration // 6 if self.is_dated else 0

    @property
    def open_slots(self) -> np.ndarray:
        """The indices of the steps in a week that `opening` covers."""
        return _expand_ranges(self.opening)

    @property
    def _origin(self) -> int:
        return self.phase + (MONDAY if self.is_dated else 0)

    def describe(self) -> str:
        return describe_calendar(self)

    @property
    def supports_holidays(self) -> bool:
        return self.get_cycle_lengths().get("year", 0) >= 2

    def get_cycle_lengths(self) -> dict[str, float]:
        """Return the length in steps of each calendar cycle that is longer than one step."""
        if not self.is_dated:
            return {}
        periods = {"hour": HOUR, "day": DAY, "week": WEEK, "year": YEAR}
        lengths = {name: period / self.duration for name, period in periods.items()}
        if self.opening:
            week = len(self.open_slots)
            hour, day = (int(np.bincount(self.open_slots * self.step // size).max()) for size in (HOUR, DAY))
            lengths = {"hour": hour, "day": day, "week": week, "year": week * YEAR / WEEK}
        names = {float(length): name for name, length in reversed(lengths.items()) if length > 1}
        return {name: length for length, name in sorted(names.items())}

    def to_positions(self, timestamps: Any) -> np.ndarray:
        """Return the position at or before each timestamp."""
        return self.floor_ticks(self.to_ticks(timestamps))

    def to_timestamps(self, positions: Any) -> pd.Index:
        """Return each position's timestamp. A nonexistent time shifts forward; an ambiguous one is the earlier."""
        return self._localize_ticks(self.to_grid_ticks(positions))

    def to_local_times(self, positions: Any) -> np.ndarray:
        """Return the naive local time of each position, in the shape of `positions`."""
        ticks = self.to_grid_ticks(positions)
        if self.follows_utc:
            ticks = ts.to_local_ticks(ts.from_ticks(ticks.ravel(), "UTC"), self.zone, self.offsets).reshape(ticks.shape)
        return ticks.view("M8[us]")

    def get_next_timestamps(self, timestamp: Any, count: int) -> pd.Index:
        """Return `count` timestamps after `timestamp`. A nonexistent hour is omitted; an ambiguous one occurs twice."""
        timestamp = self.parse_timestamp(timestamp)
        start = int(self.to_positions([timestamp])[0])
        if self.zone is None or self.follows_utc or self.duration > HOUR:
            return self.to_timestamps(np.arange(start + 1, start + 1 + count))
        margin = min(2 * HOUR // self.step, 7200)
        ticks = self.to_grid_ticks(np.arange(start - margin, start + 1 + margin + count + count // 1000))
        candidates = self._localize_ticks(ticks).append(self._localize_ticks(ticks, first_occurrence=False))
        valid = candidates[(self.to_ticks(candidates) == np.tile(ticks, 2)) & (candidates > timestamp)]
        return valid.unique().sort_values()[:count]

    def parse_timestamp(self, value: Any) -> Any:
        """Convert a user's `value` to this calendar's timestamp type and time zone."""
        if not self.is_dated:
            try:
                return int(value)
            except TypeError, ValueError:
                raise DataError(t"The rows have no dates, so give a row number, not {value!r}.") from None
        if re.match(r"\s*\d\d?[-/.]\d\d?[-/.]", str(value)):
            raise DataError(t"{value!r} does not show which part is the day. Write the year first, like 2024-03-31.")
        try:
            parsed = pd.Timestamp(str(value) if isinstance(value, numbers.Real | str) else value)
        except TypeError, ValueError:
            parsed = pd.NaT
        if parsed is pd.NaT:
            raise DataError(t"{value!r} is not a date. Write it like 2024-03-31 or '2024-03-31 08:00'.")
        if parsed.tz is None:
            return ts.localize_ticks(ts.to_datetime_index([parsed]).asi8, self.zone, self.offsets)[0]
        if self.zone is None:
            raise DataError(t"{value} has a time zone but the data has none. Omit it, or set --timezone.")
        return parsed.tz_convert(ts.parse_timezone(self.zone))

    def to_ticks(self, timestamps: Any) -> np.ndarray:
        """Convert `timestamps` to ticks in local time, or in UTC if `follows_utc`."""
        if not self.is_dated:
            return np.asarray(timestamps, dtype=np.int64)
        index = ts.to_datetime_index(timestamps)
        if not self.follows_utc:
            return ts.to_local_ticks(index, self.zone, self.offsets)
        return (index if index.tz else ts.localize_ticks(index.asi8, self.zone, self.offsets)).asi8

    def to_grid_ticks(self, positions: Any) -> np.ndarray:
        """Return the tick of each position."""
        positions = np.asarray(positions, dtype=np.int64)
        if self.kind == "month":
            return self._to_month_ticks(positions)
        if self.opening:
            weeks, rank = np.divmod(positions, len(self.open_slots))
            positions = weeks * (WEEK // self.step) + self.open_slots[rank]
        return np.asarray(positions * self.step + self._origin)

    def floor_ticks(self, ticks: np.ndarray) -> np.ndarray:
        """Return the position at or before each tick."""
        if self.kind == "month":
            return self._floor_month_ticks(ticks)
        steps = (ticks - self._origin) // self.step
        if not self.opening:
            return steps
        weeks, slot = np.divmod(steps, WEEK // self.step)
        return weeks * len(self.open_slots) + np.searchsorted(self.open_slots, slot, side="right") - 1

    def bin_ticks(self, ticks: np.ndarray) -> np.ndarray:
        """Return the position of the step that contains each tick, which may be off the grid."""
        if self.spacing == "regular":
            return self.floor_ticks(ticks + self.tolerance)
        if self.kind == "month" and len(self.days) == 1:
            months = ts.ticks_to_months(ticks) - self.phase
            return -(-months // self.step) if self.closing else months // self.step
        return self.floor_ticks(ticks // DAY * DAY - 1) + 1 if self.closing else self.floor_ticks(ticks)

    def _localize_ticks(self, ticks: np.ndarray, first_occurrence: bool = True) -> pd.Index:
        if not self.is_dated:
            return pd.Index(ticks)
        if self.follows_utc:
            return ts.from_ticks(ticks, self.zone)
        return ts.localize_ticks(ticks, self.zone, self.offsets, first_occurrence)

    def _to_month_ticks(self, positions: np.ndarray) -> np.ndarray:
        steps, rank = np.divmod(np.atleast_1d(positions), len(self.days))
        months = steps * self.step + self.phase
        ticks = ts.months_to_ticks(months) + (np.array(self.days)[rank] - 1) * DAY
        ticks = np.minimum(ticks, ts.months_to_ticks(months + 1) - DAY)
        if self.roll:
            weekmask = [day in self.weekdays for day in range(7)]
            ticks = np.busday_offset((ticks // DAY).view("M8[D]"), 0, self.roll, weekmask).view(np.int64) * DAY
        return (ticks + self.time).reshape(positions.shape)

    def _floor_month_ticks(self, ticks: np.ndarray) -> np.ndarray:
        if not ticks.size:
            return ticks
        first, last = (ts.ticks_to_months(np.array([ticks.min(), ticks.max()])) - self.phase) // self.step
        positions = np.arange((first - 2) * len(self.days), (last + 2) * len(self.days))
        return positions[0] + np.searchsorted(self._to_month_ticks(positions), ticks, side="right") - 1


@functools.lru_cache(maxsize=16)
def _expand_ranges(ranges: Ranges) -> np.ndarray:
    return np.concatenate([np.arange(start, stop) for start, stop in ranges])
