"""Conversions between timestamps and ticks: integer microseconds since 1970, in UTC or in local time."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

from attncast.errors import DataError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY + 6 * HOUR
MONTH = YEAR // 12
MONDAY = 4 * DAY  # 5 January 1970
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

# UTC offsets do not identify a time zone, so their transitions are stored as (start tick in UTC, offset).
type Offsets = tuple[tuple[int, int], ...]


def to_datetime_index(timestamps: Any) -> pd.DatetimeIndex:
    index = timestamps if isinstance(timestamps, pd.DatetimeIndex) else pd.DatetimeIndex(timestamps)
    return index if index.unit == "us" else index.as_unit("us")


def from_ticks(ticks: np.ndarray, zone: str | None = None) -> pd.DatetimeIndex:
    """Convert `ticks` to timestamps. With a `zone`, the ticks are in UTC."""
    index = pd.DatetimeIndex(ticks.view("M8[us]"))
    return index if zone is None else index.tz_localize("UTC").tz_convert(parse_timezone(zone))


def parse_timezone(name: str) -> datetime.tzinfo:
    if name.upper() in ("UTC", "Z"):
        return datetime.UTC
    if match := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return datetime.timezone(offset if match[1] == "+" else -offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise DataError(t"--timezone {name!r} is not a time zone. Use a name like Europe/Berlin, or +08:00.") from None


def get_timezone_name(zone: datetime.tzinfo | None) -> str | None:
    """Return the name that `parse_timezone` accepts, for a `zone` from zoneinfo, pytz or dateutil."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]


def to_local_ticks(index: pd.DatetimeIndex, zone: str | None, offsets: Offsets = ()) -> np.ndarray:
    """Convert `index` to ticks in local time. Naive timestamps are already local."""
    if index.tz is None:
        return index.asi8
    if offsets:
        starts, sizes = np.array(offsets).T
        return index.asi8 + sizes[np.searchsorted(starts[1:], index.asi8, side="right")]
    return (index if zone is None else index.tz_convert(parse_timezone(zone))).tz_localize(None).asi8


def localize_ticks(
    local_ticks: np.ndarray, zone: str | None, offsets: Offsets = (), first_occurrence: bool | np.ndarray = True
) -> pd.DatetimeIndex:
    """Convert `local_ticks` to timestamps. `first_occurrence` resolves ambiguous times; nonexistent ones shift."""
    if zone is None:
        return from_ticks(local_ticks)
    if offsets:
        starts, sizes = np.array(offsets).T
        early = np.searchsorted(starts[1:] + sizes[:-1], local_ticks, side="right")
        late = np.searchsorted(starts[1:] + sizes[1:], local_ticks, side="right")
        return from_ticks(local_ticks - sizes[np.where(first_occurrence, np.minimum(early, late), late)], zone)
    ambiguous = np.broadcast_to(first_occurrence, local_ticks.shape).copy()
    return from_ticks(local_ticks).tz_localize(parse_timezone(zone), ambiguous=ambiguous, nonexistent="shift_forward")


def ticks_to_months(ticks: np.ndarray) -> np.ndarray:
    """Return the number of months since January 1970."""
    return ticks.view("M8[us]").astype("M8[M]").view(np.int64)


def months_to_ticks(months: np.ndarray) -> np.ndarray:
    return months.astype("M8[M]").astype("M8[us]").view(np.int64)


def format_time_of_day(ticks: int) -> str:
    return f"{ticks % DAY // HOUR:02}:{ticks % HOUR // MINUTE:02}"


def format_timestamp(timestamp: Any) -> str:
    """Format `timestamp` for a message, omitting a time of midnight."""
    return str(timestamp).removesuffix(" 00:00:00")
