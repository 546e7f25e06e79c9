"""Public holidays, working days and moving festivals from the holidays library, by days since 1970."""

import re
import warnings
from collections.abc import Iterable
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np
from dateutil.easter import easter

from attncast.errors import DataError

EPOCH = date(1970, 1, 1)
NAME_SUFFIX = re.compile(r" \((?:observed|estimated)[^)]*\)")
SUBSTITUTE_PREFIX = "Day off"  # the library's name for a day off in exchange for a working weekend day


class HolidayYear(NamedTuple):
    names: dict[int, str]
    weekend_days: list[int]
    make_up_days: list[int]  # weekend days that are worked in exchange for a day off
    is_complete: bool  # False outside the years for which the library has this country's dates


def get_holiday_names(country: str, first_day: int, last_day: int) -> dict[int, str]:
    """The holidays of the years around `first_day` to `last_day`. A holiday has one name in every year."""
    return {day: name for year in load_years(country, first_day, last_day) for day, name in year.names.items()}


def load_years(country: str, first_day: int, last_day: int) -> list[HolidayYear]:
    return [load_year(country, year) for year in _list_years(first_day, last_day)]


@cache
def load_year(country: str, year: int) -> HolidayYear:
    import holidays  # slow to import, and seldom needed

    code, _, region = country.strip().upper().partition("-")
    try:
        regions = {name.upper(): name for name in holidays.country_holidays(code).subdivisions}
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = holidays.country_holidays(code, regions.get(region, region) or None, year, False, language="en_US")
    except NotImplementedError:
        raise DataError(
            t"holidays={country!r} is not a known country or region. Give an ISO code, such as US, CN or DE-BY."
        ) from None
    names = {_to_day(day): NAME_SUFFIX.sub("", name).split("; ")[0] for day, name in found.items()}
    regular = np.array([day for day, name in names.items() if not name.startswith(SUBSTITUTE_PREFIX)])
    names = {day: names[int(regular[np.abs(regular - day).argmin()])] for day in names}
    make_up_days = [_to_day(day) for day in found.weekend_workdays if day.year == year]
    days = range(_to_day(date(year, 1, 1)), _to_day(date(year, 12, 31)) + 1)
    weekend_days = [day for day in days if (day + 3) % 7 in found.weekend]
    return HolidayYear(names, weekend_days, make_up_days, not caught and found.start_year <= year <= found.end_year)


def get_holiday_days(country: str, first_day: int, last_day: int) -> list[int]:
    """The days of `get_holiday_names`, quick enough to compare many countries. `country` is in the library's case."""
    return [day for year in _list_years(first_day, last_day)[1:-1] for day in _load_days(country, year)]


@cache
def _load_days(country: str, year: int) -> list[int]:
    import holidays

    code, _, region = country.partition("-")
    with warnings.catch_warnings(action="ignore"):  # about a year for which the library lacks some dates
        return list(map(_to_day, holidays.country_holidays(code, region or None, year, False)))


def get_festival_days(festival: str, first_day: int, last_day: int) -> np.ndarray:
    """The days of a moving festival, in order, in the years around `first_day` to `last_day`."""
    return np.unique([day for year in _list_years(first_day, last_day) for day in _load_festivals(year)[festival]])


@cache
def _load_festivals(year: int) -> dict[str, list[int]]:
    from holidays import calendars

    def to_days(pairs: Iterable[tuple[date | None, bool]]) -> list[int]:
        return [_to_day(day) for day, _ in pairs if day]

    chinese, islamic = calendars._ChineseLunisolar(), calendars._IslamicLunar()
    return {
        "new_year": [_to_day(date(year, 1, 1))],
        "easter": [_to_day(easter(year))],
        "chinese_new_year": to_days([chinese.lunar_new_year_date(year)]),
        "dragon_boat": to_days([chinese.dragon_boat_date(year)]),
        "mid_autumn": to_days([chinese.mid_autumn_date(year)]),
        "eid_al_fitr": to_days(islamic.eid_al_fitr_dates(year)),
        "eid_al_adha": to_days(islamic.eid_al_adha_dates(year)),
        "diwali": to_days([calendars._HinduLunisolar().diwali_date(year)]),
    }


def _list_years(first_day: int, last_day: int) -> range:
    return range(max(int(1970 + first_day / 365.2425) - 1, 1), min(int(1970 + last_day / 365.2425) + 2, date.max.year))


def _to_day(day: date) -> int:
    return (day - EPOCH).days
