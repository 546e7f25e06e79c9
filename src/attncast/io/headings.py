"""Parses the column names of a wide table as times of day, weekdays, days of the month, months or dates."""

import re

import numpy as np
import pyarrow as pa

from attncast.calendar.timestamps import DAY, HOUR
from attncast.io.cells import infer_cell_type, normalize_cell
from attncast.io.date_text import FOOTNOTE_PATTERN, parse_month_name, parse_weekday_name
from attncast.io.dates import NAT, parse_dates, parse_times_of_day
from attncast.translation import translate

type Headings = dict[str, int]  # empty if the names are of another kind
_YEAR_NAME = r"(?i)^(?:[fc]?y|yr|x)? ?((?:1[89]|20)\d\d)(?:年|年度| \[yr\d+\])?$"


def parse_time_headings(names: list[str]) -> Headings:
    """Parse names such as 00:15, T0015, or 1 to 24, 48 or 96 after a prefix, as ticks since midnight."""
    texts = {name: re.sub(r"^\D{0,2}([0-2]\d)([0-5]\d)$", r"\1:\2", normalize_cell(name)) for name in names}
    times = {name: text for name, text in texts.items() if infer_cell_type(text) == "time"}
    if len(times) >= 4 and NAT not in (ticks := parse_times_of_day(pa.array(times.values(), pa.string()))):
        ticks[-1] = ticks[-1] or DAY
        if (np.diff(ticks) > 0).all() and ticks[-1] - ticks[0] >= 4 * HOUR and not (ticks % (HOUR // 12)).any():
            return dict(zip(times, ticks.tolist(), strict=True))
    slots = _match_numbers(names, r"(?:h|he|hh|hr|hour|t|p|period|时刻|点)?[ _]?(\d{1,3})(?:h|点)?")
    count = len(slots)
    if count in (24, 48, 96, 288) and list(slots.values()) in (list(range(count)), list(range(1, count + 1))):
        return {name: index * DAY // count for index, name in enumerate(slots)}
    return {}


def parse_weekday_headings(names: list[str]) -> Headings:
    """Parse the names of five to seven consecutive weekdays, with 0 for Monday."""
    weekdays = {name: day - 1 for name in names if (day := parse_weekday_name(normalize_cell(name)))}
    return weekdays if 5 <= len(weekdays) <= 7 and (np.diff([*weekdays.values()]) % 7 == 1).all() else {}


def parse_day_headings(names: list[str]) -> Headings:
    """Parse the days 1 to 31 of a month."""
    days = _match_numbers(names, r"(?:d|day)?[ _]?(\d\d?)[日号]?")
    return days if list(days.values()) == list(range(1, 32)) else {}


def parse_month_headings(names: list[str]) -> Headings:
    """Parse a year's 12 months or 4 quarters, as months since January. A fiscal year starts with another month."""
    months = {}
    for name in names:
        if match := re.fullmatch(r"m?(0?[1-9]|1[0-2])月?|q([1-4])", cell := normalize_cell(name)):
            months[name] = int(match[1]) - 1 if match[1] else 3 * int(match[2]) - 3
        elif month := parse_month_name(cell):
            months[name] = month - 1
    values = list(months.values())
    return months if values == [0, 3, 6, 9] or (len(values) == 12 and (np.diff(values) % 12 == 1).all()) else {}


def parse_date_headings(names: list[str], day_first: bool | None) -> tuple[Headings, list[str]]:
    """Parse dates or years, such as FY2020 or "Sales 2020", as ticks. Also return the names of longer periods."""
    texts = {name: re.sub(FOOTNOTE_PATTERN, r"\1", name) for name in names}
    prefixes = {match[1] for text in texts.values() if (match := re.fullmatch(r"(\D+[ _])(19|20)\d\d", text))}
    if len(prefixes) == 1 and infer_cell_type(f"{(prefix := prefixes.pop())}2020") == "text":
        texts = {name: text.removeprefix(prefix) for name, text in texts.items()}
    texts = {name: re.sub(_YEAR_NAME, r"\1", text) for name, text in texts.items()}
    dates = [name for name, text in texts.items() if re.fullmatch(_YEAR_NAME, text) or infer_cell_type(text) == "date"]
    if not dates:
        return {}, []
    times = parse_dates(pa.array([texts[name] for name in dates]), translate("the header"), day_first)
    if NAT in times.local_ticks:
        return {}, []
    summaries = [] if times.is_summary is None else np.array(dates)[times.is_summary].tolist()
    ticks = zip(dates, times.local_ticks.tolist(), strict=True)
    return {name: tick for name, tick in ticks if name not in summaries}, summaries


def _match_numbers(names: list[str], pattern: str) -> Headings:
    return {name: int(match[1]) for name in names if (match := re.fullmatch(pattern, normalize_cell(name)))}
