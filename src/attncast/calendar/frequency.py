"""Parses the value of --freq into a calendar."""

import re

from attncast.calendar.grid import Calendar
from attncast.calendar.timestamps import DAY, HOUR, MINUTE, MONTHS, SECOND, WEEK, WEEKDAYS, YEAR
from attncast.errors import DataError

_CLOCK_UNITS = {
    "us": 1,
    "milliseconds?": 1000,
    "s|secs?|seconds?": SECOND,
    "t|mins?|minutes?|minutely": MINUTE,
    "h|hrs?|hours?|hourly": HOUR,
    "d|days?|daily": DAY,
    "w|weeks?|weekly": WEEK,
}
_MONTH_UNITS = {"mo|months?|monthly": "m", "quarters?|quarterly": "q", "a|years?|yearly|annual(ly)?": "y"}
_MONTHS_PER_UNIT = {"m": 1, "q": 3, "y": 12, "a": 12}


def parse_frequency(freq: str) -> tuple[Calendar, bool]:
    """Return the calendar for `freq`, and whether `freq` also specifies its anchor."""
    match = re.fullmatch(r"([1-9]\d{0,8})?\s*([A-Za-z]+)(?:-([A-Za-z]{3}))?", freq.strip())
    parsed = match and _parse_unit(int(match[1] or 1), match[2], (match[3] or "").upper())
    if not parsed or parsed[0].duration > 100 * YEAR:
        raise DataError(
            t"--freq {freq!r} is not a frequency. Use a step such as 30s, 15min, h, D, B (weekdays), W, "
            t"W-MON, MS (month start), ME (month end), QS or YS."
        )
    return parsed[0].model_copy(update={"spacing": "resampled"}), parsed[1]


def _parse_unit(count: int, unit: str, anchor: str) -> tuple[Calendar, bool] | None:
    if unit == "m":  # ambiguous: minutes or months
        return None
    unit = "millisecond" if unit == "ms" else unit.lower()
    if re.fullmatch("b|weekdays?|business", unit) and count == 1:
        return Calendar(kind="clock", step=DAY, opening=((0, 5),)), True
    size = next((size for pattern, size in _CLOCK_UNITS.items() if re.fullmatch(pattern, unit)), None)
    weekdays = [name[:3].upper() for name in WEEKDAYS]
    if size == WEEK and anchor in ("", *weekdays):
        phase = weekdays.index(anchor or "SUN") * DAY
        return Calendar(kind="clock", step=count * WEEK, phase=phase, closing=True), bool(anchor)
    if size:
        return None if anchor else (Calendar(kind="clock", step=count * size), False)
    unit = next((code for pattern, code in _MONTH_UNITS.items() if re.fullmatch(pattern, unit)), unit)
    return _parse_month_unit(count, unit, anchor)


def _parse_month_unit(count: int, unit: str, anchor: str) -> tuple[Calendar, bool] | None:
    match = re.fullmatch("([bs]?)([mqya])([se]?)", unit)
    if not match or anchor not in ("", *MONTHS):
        return None
    step, closing = count * _MONTHS_PER_UNIT[match[2]], match[3] == "e"
    calendar = Calendar(
        kind="month",
        step=step,
        phase=MONTHS.index(anchor or ("DEC" if closing else "JAN")) % step,
        days=((15, 31) if closing else (1, 15)) if match[1] == "s" else (31,) if closing else (1,),
        roll=("backward" if closing else "forward") if match[1] == "b" else None,
        closing=closing,
    )
    return calendar, bool(match[1] or match[3] or anchor)
