"""Formats a calendar as a description or as a pandas frequency alias."""

from string.templatelib import Template
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from attncast.calendar.timestamps import DAY, HOUR, MINUTE, MONTHS, SECOND, WEEK, WEEKDAYS, format_time_of_day
from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.calendar.grid import Calendar


class Unit(NamedTuple):
    size: int
    name: str
    alias: str
    adjective: Template
    plural: Template


_UNITS = {
    "clock": (
        Unit(WEEK, "week", "W", t"weekly", t"weeks"),
        Unit(DAY, "day", "D", t"daily", t"days"),
        Unit(HOUR, "hour", "h", t"hourly", t"hours"),
        Unit(MINUTE, "minute", "min", t"every minute", t"minutes"),
        Unit(SECOND, "second", "s", t"every second", t"seconds"),
        Unit(1000, "millisecond", "ms", t"every millisecond", t"milliseconds"),
        Unit(1, "microsecond", "us", t"every microsecond", t"microseconds"),
    ),
    "month": (
        Unit(12, "year", "Y", t"yearly", t"years"),
        Unit(3, "quarter", "Q", t"quarterly", t"quarters"),
        Unit(1, "month", "M", t"monthly", t"months"),
    ),
    "count": (Unit(1, "step", "", t"undated rows", t"steps"),),
}
_BUSINESS_DAYS = [0, 1, 2, 3, 4]


def get_largest_unit(calendar: Calendar) -> tuple[int, Unit]:
    """Express `calendar.step` as a count of the largest unit that divides it."""
    unit = next(unit for unit in _UNITS[calendar.kind] if calendar.step % unit.size == 0)
    return calendar.step // unit.size, unit


def format_alias(calendar: Calendar) -> str:
    count, unit = get_largest_unit(calendar)
    alias = unit.alias
    if unit.name == "week":
        alias += "-" + WEEKDAYS[calendar.phase // DAY % 7][:3].upper()
    elif unit.name == "day" and calendar.opening:
        alias = "B" if _get_open_days(calendar) == _BUSINESS_DAYS else "C"
    elif calendar.kind == "month":
        prefix = "S" if len(calendar.days) == 2 else "B" if calendar.roll else ""
        alias = prefix + alias + ("E" if calendar.days[-1] == 31 else "S")
        alias += "" if unit.name == "month" else "-" + MONTHS[calendar.phase % 12]
    return alias if count == 1 else f"{count}{alias}"


def describe_calendar(calendar: Calendar) -> str:
    count, unit = get_largest_unit(calendar)
    units = translate(unit.plural)
    text = translate(unit.adjective if count == 1 else t"every {count} {units}")
    if not calendar.is_dated:
        return text if count == 1 else translate(t"undated rows, numbered in steps of {count}")
    if calendar.kind == "month":
        text = _append_month_anchor(text, calendar)
    elif unit.name == "week":
        days = translate(WEEKDAYS[calendar.phase // DAY % 7])
        text = translate(t"{text} on {days}")
    elif calendar.opening:
        text = _format_open_days(calendar) if unit.name == "day" else _append_business_hours(text, calendar)
    ticks = calendar.time if calendar.kind == "month" else calendar.phase % DAY
    if ticks and (calendar.duration % DAY == 0 or calendar.kind == "month"):
        time = format_time_of_day(ticks) + (" UTC" if calendar.follows_utc else "")
        text = translate(t"{text} at {time}")
    return text


def _get_open_days(calendar: Calendar) -> list[int]:
    return np.unique(calendar.open_slots * calendar.step // DAY).tolist()


def _format_open_days(calendar: Calendar) -> str:
    if (days := _get_open_days(calendar)) == _BUSINESS_DAYS:
        return translate("weekdays")
    return ", ".join(translate(t"{weekday}s") for weekday in (translate(WEEKDAYS[day]) for day in days))


def _append_business_hours(step_text: str, calendar: Calendar) -> str:
    times = np.unique((calendar.open_slots * calendar.step + calendar.phase) % DAY)
    text, count = step_text, len(times)
    if count < DAY // calendar.step:
        runs = np.split(times, np.flatnonzero(np.diff(times) > calendar.step) + 1)
        ranges = ["-".join(dict.fromkeys(map(format_time_of_day, run[[0, -1]]))) for run in runs]
        text += ", " + (translate(" and ").join(ranges) if len(runs) <= 4 else translate(t"{count} times a day"))
    if len(_get_open_days(calendar)) < 7:
        days = _format_open_days(calendar)
        return translate(t"{text} on {days}")
    return translate(t"{text}, for part of the week") if text == step_text else text


def _append_month_anchor(step_text: str, calendar: Calendar) -> str:
    text = step_text
    if len(calendar.weekdays) == 1:
        ordinal = translate("last") if calendar.days[0] == 31 else _format_ordinal(calendar.days[0] // 7 + 1)
        weekday = translate(WEEKDAYS[calendar.weekdays[0]])
        text = translate(t"{text} on the {ordinal} {weekday}")
    elif calendar.days != (1,) or calendar.roll:
        days = translate(" and ").join(translate("last day") if d == 31 else _format_ordinal(d) for d in calendar.days)
        text = translate(t"{text} on the {days}")
        if calendar.roll:
            is_forward = calendar.roll == "forward"
            text = translate(t"{text}, or the weekday after" if is_forward else t"{text}, or the weekday before")
    if calendar.step > 1 and (calendar.phase or text != step_text):
        month = translate(MONTHS[calendar.phase % 12].title())
        text = translate(t"{text}, from {month}")
    return text


def _format_ordinal(number: int) -> str:
    ordinals = {1: t"{number}st", 2: t"{number}nd", 3: t"{number}rd"}
    return translate(ordinals.get(0 if number in (11, 12, 13) else number % 10, t"{number}th"))
