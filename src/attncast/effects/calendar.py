"""What a date says about its step: working days, holidays, events, festivals and recurring days."""

from functools import cached_property, lru_cache

import numpy as np

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY
from attncast.config.settings import Settings
from attncast.data.events import list_events
from attncast.data.holidays import get_festival_days, get_holiday_names, load_years
from attncast.effects.terms import DayBasis

DAYS_PER_YEAR = 365.2425
MARGIN_DAYS = 100  # around the range, so that a lag or a quarter's sum needs no day outside it
ANNUAL_BANDS = ((1, 2), (3, 6), (7, 13), (14, 26))  # harmonics that share a prior
FESTIVAL_OFFSETS = {  # the days around each festival that it may affect
    "easter": (-56, 63),  # from Carnival to Corpus Christi
    "chinese_new_year": (-21, 28),
    "eid_al_fitr": (-35, 14),  # from before Ramadan
    "eid_al_adha": (-7, 14),
    "diwali": (-7, 7),
    "dragon_boat": (-1, 1),
    "mid_autumn": (-1, 1),
    "new_year": (-21, 14),
}
MAX_DAYS_TO_MONTH_END = 2
CURVE_KINDS = ("annual", "festival_curve")  # which depend on no setting
CACHE_BLOCK_DAYS = 1024  # to which a cached range is rounded out, so that successive fits share it


class DayCalendar:
    """The calendar of consecutive days, counted from 1970, that cover `first_day` to `last_day`."""

    def __init__(self, calendar: Calendar, settings: Settings, first_day: int, last_day: int) -> None:
        self.calendar, self.country, self.events = calendar, settings.holidays, list_events(settings)
        self.first_day, self.last_day = first_day - MARGIN_DAYS, last_day + MARGIN_DAYS
        self.days = np.arange(self.first_day, self.last_day + 1)
        self.weekdays = (self.days + 3) % 7
        self.step_days = max(round(calendar.duration / DAY), 1)

    def compute_basis(self, basis: DayBasis) -> np.ndarray:
        """(days, columns): for a step that is labelled with each day, the mean over the days that it covers."""
        first, stop = self.step_bounds
        if basis.kind == "month_length":
            return np.log(np.maximum(stop - first, 1) / self.step_days)[:, None]
        columns = np.roll(self._compute_daily_columns(basis).reshape(len(self.days), -1), basis.lag, 0).astype(float)
        if self.step_days == 1:
            return columns
        sums = np.cumsum(np.pad(columns, ((1, 0), (0, 0))), 0)
        return (sums[stop] - sums[first]) / np.maximum(stop - first, 1)[:, None]

    def _compute_daily_columns(self, basis: DayBasis) -> np.ndarray:
        match basis.kind:
            case "annual":
                low, high = ANNUAL_BANDS[basis.index]
                harmonics = np.arange(low, high + 1)
                angles = 2 * np.pi / DAYS_PER_YEAR * self.days[:, None] * harmonics
                return np.hstack([np.sin(angles), np.cos(angles)]) * np.tile(low / harmonics, 2)
            case "festival_curve":  # triangles that are `index` days apart
                low, high = FESTIVAL_OFFSETS[basis.names[0]]
                centers = basis.index * np.arange(low // basis.index + 1, -(-high // basis.index))
                distances = np.abs(self._compute_festival_offsets(basis.names[0])[:, None] - centers)
                return np.maximum(1 - distances / basis.index, 0)
            case "event":
                return self._mark_event(basis.names[0])
            case "holiday_names":
                return self.holiday_names[:, None] == np.array(basis.names)
            case "holiday" if abs(basis.lag) == 1:  # the days next to a holiday that are not holidays themselves
                return self.is_holiday & ~np.roll(self.is_holiday, -basis.lag)
            case "holiday":
                return self.is_holiday
            case "bridge_day":
                return ~self.is_day_off & np.roll(self.is_day_off, 1) & np.roll(self.is_day_off, -1)
            case "make_up_day":
                return self._mark_country_days("make_up_days")
            case "working_day":
                return ~self.is_day_off
        return self.recurring_labels[basis.kind] == basis.index

    @cached_property
    def step_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """For each day, the range of indices into `days` that a step with that label covers."""
        if self.calendar.kind == "month" and len(self.calendar.days) == 1:
            months = self._months - self.calendar.closing * (self.calendar.step - 1)
            bounds = [_get_first_days(months + count) for count in (0, self.calendar.step)]
        else:
            first = self.days - self.calendar.closing * (self.step_days - 1)
            bounds = [first, first + self.step_days]
        first, stop = (np.clip(bound - self.first_day, 0, len(self.days)) for bound in bounds)
        return first, stop

    @cached_property
    def holiday_names(self) -> np.ndarray:
        """Each day's holiday, or ""."""
        names = get_holiday_names(self.country, self.first_day, self.last_day) if self.country else {}
        return np.array([names.get(day, "") for day in self.days.tolist()] if names else np.full(len(self.days), ""))

    @cached_property
    def is_holiday(self) -> np.ndarray:
        return self.holiday_names != ""

    @cached_property
    def is_day_off(self) -> np.ndarray:
        return (self.is_weekend & ~self._mark_country_days("make_up_days")) | self.is_holiday

    @cached_property
    def is_weekend(self) -> np.ndarray:
        return self._mark_country_days("weekend_days") if self.country else self.weekdays >= 5

    @cached_property
    def recurring_labels(self) -> dict[str, np.ndarray]:
        """By rule, a label for each day that it shares with the days that repeat it, or -1."""
        month = self._months % 12
        day = self.days - _get_first_days(self._months)
        days_to_end = _get_first_days(self._months + 1) - 1 - self.days
        nth_weekday = (month * 5 + day // 7) * 7 + self.weekdays
        labels = {
            "date": month * 31 + day,
            "day_of_month": day,
            "month_end": np.where(days_to_end <= MAX_DAYS_TO_MONTH_END, days_to_end, -1),
            "nth_weekday": nth_weekday,  # the fourth Thursday of November
            "after_nth_weekday": np.roll(nth_weekday, 1),
            "last_weekday": np.where(days_to_end < 7, month * 7 + self.weekdays, -1),
        }
        for festival, (low, high) in FESTIVAL_OFFSETS.items():
            if festival != "new_year":  # whose days are dates
                offsets = self._compute_festival_offsets(festival)
                labels[festival] = np.where(offsets <= high, offsets - low, -1)
        return labels

    @cached_property
    def _months(self) -> np.ndarray:
        return self.days.astype("datetime64[D]").astype("datetime64[M]").astype(int)

    def _compute_festival_offsets(self, festival: str) -> np.ndarray:
        """Days since the festival, negative from its first offset on; large in years that the library lacks."""
        anchors = np.append(-(10**7), get_festival_days(festival, self.first_day, self.last_day)).astype(int)
        return self.days - anchors[np.searchsorted(anchors, self.days - FESTIVAL_OFFSETS[festival][0], "right") - 1]

    def _mark_country_days(self, field: str) -> np.ndarray:
        years = load_years(self.country, self.first_day, self.last_day) if self.country else []
        return np.isin(self.days, np.array([day for year in years for day in getattr(year, field)], int), kind="table")

    def _mark_event(self, name: str) -> np.ndarray:
        starts, ends = np.sort(self.events[name], 0).T
        return np.searchsorted(starts, self.days, "right") > np.searchsorted(ends, self.days)


def compute_curve(calendar: Calendar, basis: DayBasis, days: np.ndarray) -> np.ndarray:
    """(columns, *days.shape) for a `basis` of CURVE_KINDS, from a cache."""
    first_block, last_block = int(days.min()) // CACHE_BLOCK_DAYS, int(days.max()) // CACHE_BLOCK_DAYS
    first_day, last_day = first_block * CACHE_BLOCK_DAYS, (last_block + 1) * CACHE_BLOCK_DAYS
    return _tabulate_curve(calendar, basis, first_day, last_day)[:, days - first_day + MARGIN_DAYS]


@lru_cache(maxsize=64)
def _tabulate_curve(calendar: Calendar, basis: DayBasis, first_day: int, last_day: int) -> np.ndarray:
    return DayCalendar(calendar, Settings(), first_day, last_day).compute_basis(basis).T.astype(np.float32)


def _get_first_days(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(int)
