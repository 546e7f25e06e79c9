"""Dates written as numbers: 20240131, 202405 as a week, epoch times, years, Excel serials and MATLAB datenums."""

import re

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY, SECOND, WEEK, months_to_ticks
from attncast.io.dates import NAT, build_dates
from attncast.io.names import is_counter_name, is_date_name, is_time_name, match_date_part, split_words
from attncast.io.table import sample_cells

SAMPLE_ROWS = 1000
_YEAR, _MONTH, _DAY, _WEEK = r"(?:19|20)\d\d", "0[1-9]|1[0-2]", r"0[1-9]|[12]\d|3[01]", r"[0-4]\d|5[0-3]"
# Patterns and replacements, valid in both `re` and RE2, that spell out digits for `parse_dates`.
_WEEK_REWRITES = (
    (rf"^({_YEAR})(?:[-/_ ](\d)|[-/_ ]?({_WEEK}))$", r"\1-W\2\3"),
    (rf"^(?:(\d)|({_WEEK}))[-/. ]({_YEAR})$", r"\3-W\1\2"),
)
_DATE_REWRITES = (
    (rf"^(\d|{_MONTH})\.({_YEAR})$", r"\2-\1"),
    (rf"^(\d|{_DAY})({_DAY})({_YEAR})$", r"\1/\2/\3"),
    (rf"^(\d\d?)({_DAY})(\d\d)$", r"\1/\2/\3"),
)
_COMPACT_DATE = r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d([0-2]\d([0-5]\d){0,2})?)?"
_UNIX_EPOCH_DAY = {"serial": 25_569, "datenum": 719_529}  # in Excel and in MATLAB


def sample_numbers(column: pd.Series) -> np.ndarray:
    """Return the finite numbers among the first SAMPLE_ROWS cells of `column`."""
    head = column.iloc[:SAMPLE_ROWS]
    if isinstance(head.dtype, pd.StringDtype):
        head = head.str.replace(r",(\d\d?|\d{4,})$", r".\1", regex=True)
    values = pd.to_numeric(head, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.asarray(values[np.isfinite(values)])


def has_constant_step(values: np.ndarray) -> bool:
    """Check whether most gaps between the distinct `values` are near their median, as those between months are."""
    gaps = np.diff(np.unique(values))
    return not len(gaps) or bool(np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.25) >= 0.6)


def find_date_rewrite(column: pd.Series, name: str, calendar: Calendar | None) -> tuple[str, str] | None:
    """Return the rewrite for cells such as 202305 or 310125, which only `name` or a saved `calendar` marks as dates.

    Without a week's name or calendar, they are weeks if they have more values than months do.
    """
    has_week_name = bool(re.search("week|wk|ww|kw$|woche|semaine|semana|周", name.lower()))
    if not (has_week_name or is_time_name(name)) or column.dtype.kind == "M" or (calendar and not calendar.is_dated):
        return None
    cells = {cell.removesuffix(".0") for cell in sample_cells(column.iloc[:SAMPLE_ROWS], SAMPLE_ROWS) if cell}
    has_date_name = is_date_name(name) and match_date_part(name) != "hour"  # 120130 may be a time of day
    matching = [item for item in _WEEK_REWRITES + _DATE_REWRITES if cells and all(re.match(item[0], c) for c in cells)]
    for rewrite in matching:
        if rewrite in _WEEK_REWRITES:
            years, weeks = map(set, zip(*(re.sub(*rewrite, cell).split("-W") for cell in cells), strict=True))
            if has_week_name or (calendar and calendar.duration == WEEK) or len(weeks) > max(13, 2 * len(years)):
                return rewrite
        elif has_date_name or (rewrite is _DATE_REWRITES[0] and match_date_part(name) in ("month", "slot")):
            return None if infer_numeric_format(column, name, calendar) else rewrite
    return None


def infer_numeric_format(column: pd.Series, name: str, calendar: Calendar | None) -> str | None:
    """Infer how numbers encode dates. Unless `name` denotes time, they must also have a constant step."""
    values = sample_numbers(column) if column.dtype.kind != "M" else np.array([])
    if not len(values) or not (calendar.is_dated if calendar else name != "ds" or values.max() >= 1e7):
        return None  # a saved `calendar` shows whether the numbers are dates, and a small ds is a counter
    low, high, steps, has_time_name = values.min(), values.max(), np.diff(values), is_time_name(name)
    is_regular = len(steps) > 4 and steps[0] != 0 and np.mean(np.isclose(steps, np.median(steps), rtol=1e-4)) > 0.6
    is_first_column = name == "column 1" or name.endswith(" 1")  # of a file without a header, or of a matrix
    if not has_time_name and not (is_regular and low > 1500 and (is_first_column or not re.search(r"\d", name))):
        return None
    if (values % 1 == 0).all() and np.mean([bool(re.fullmatch(_COMPACT_DATE, f"{v:.0f}")) for v in values]) > 0.9:
        return "compact"
    if high >= 1e8 and (has_time_name or (low > 6e8 and np.median(steps) % 60 == 0)):
        return "epoch"
    part = match_date_part(name)
    if low >= 1 and high < 2200 and (part == "year" or (low > 1500 and (has_time_name or is_first_column))):
        return "years" if low > 99 else None
    has_calendar_name = part in ("year", "quarter", "month", "week", "day", "slot") and has_constant_step(values)
    if 10_000 < low <= high < 80_000 and (is_date_name(name) or has_calendar_name):
        return "serial"
    is_time_word = is_counter_name(name) or (has_time_name and len(split_words(name)) == 1)
    if 6.9e5 < low <= high < 7.7e5 and (is_date_name(name) or is_first_column or is_time_word):
        return "datenum"
    return None


def convert_numeric_dates(values: np.ndarray, date_format: str) -> np.ndarray:
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, np.nanmedian(values))
    if date_format == "epoch":
        ticks = np.rint(values * 1000.0 ** (2 - max(0, int(np.log10(np.abs(values).max()) - 8) // 3)))
    elif date_format == "years":
        years, fraction = np.divmod(values, 1)
        if np.isin((fraction * 100).round(6), range(1, 13)).all():  # 2020.01 to 2020.12
            values = years + (fraction * 100 - 1) / 12
        if len(values) == 1 or np.median(np.abs(np.diff(values))) > 0.07:  # a month is 0.083 years
            ticks = months_to_ticks(np.floor((values - 1970) * 12 + 0.1).astype(np.int64))
        else:
            ticks = build_dates(years.astype(np.int64)) + np.floor(fraction * 365.25 + 0.01) * DAY
    else:
        ticks = np.rint((values - _UNIX_EPOCH_DAY[date_format]) * 86_400) * SECOND
    return np.where(is_finite, ticks.astype(np.int64), NAT)
