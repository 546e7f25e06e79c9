"""Parses a text column of dates, with one order of day, month and year for the whole column."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from attncast.calendar.timestamps import DAY, HOUR, MINUTE, SECOND, WEEK, months_to_ticks, ticks_to_months
from attncast.errors import AmbiguityError, DataError
from attncast.io import date_text
from attncast.io.cells import RANGE_END_PATTERN

type Fields = dict[str, pa.Array]
NAT = np.iinfo(np.int64).min
MIN_RELATIVE_SCORE = 0.8  # a field order that scores less than this fraction of the best is rejected
_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2,
    "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "pst": -8, "pdt": -7,
}  # fmt: skip


class ParsedTimes(NamedTuple):
    local_ticks: np.ndarray  # NAT where there is no date
    offsets: np.ndarray | None = None  # from UTC, if the text has them
    day_first: bool | None = None  # None if the order makes no difference
    is_summary: np.ndarray | None = None  # marks periods longer than most, such as a quarter's total among months


def parse_dates(text: pa.Array, name: str, day_first: bool | None) -> ParsedTimes:
    with contextlib.suppress(pa.ArrowInvalid):
        return ParsedTimes(np.asarray(text.cast(pa.timestamp("us"))).view(np.int64))
    encoded = text.dictionary_encode()
    cells = _normalize_cells(encoded.dictionary)
    fields = _extract_fields(date_text.rewrite_dates(cells), date_text.DATE_PATTERN)
    days, day_first = _parse_days(fields, name, day_first, encoded.dictionary)
    ticks = add_ticks(days, _parse_time_fields(fields))
    offsets, indices = _parse_offsets(fields, name, ticks != NAT), np.asarray(encoded.indices)
    is_summary = _find_summaries(cells, fields, ticks)
    return ParsedTimes(ticks[indices], None if offsets is None else offsets[indices], day_first, is_summary[indices])


def _find_summaries(cells: pa.Array, fields: Fields, ticks: np.ndarray) -> np.ndarray:
    """Mask the `cells` that name a longer period than most, if periods of that length overlap the usual ones."""
    ranks = np.select(
        [np.asarray(pc.match_substring_regex(cells, date_text.RANGE_PATTERN)), np.asarray(pc.equal(fields["c"], ""))],
        [1, _map_cells(fields["separator"], lambda separator: date_text.MONTHS_PER_PERIOD.get(separator, 2))],
    )
    usual_rank = np.bincount(ranks[ticks != NAT], minlength=1).argmax()
    is_longer = (ticks != NAT) & (ranks > usual_rank)
    overlaps = np.isin(ticks[is_longer] // DAY, ticks[ranks == usual_rank] // DAY)
    return is_longer & np.isin(ranks, ranks[is_longer][overlaps])


def parse_times_of_day(text: pa.Array) -> np.ndarray:
    """Return ticks since midnight. A range such as 00:00-00:15 is represented by its start."""
    encoded = _normalize_cells(text).dictionary_encode()
    cells = pa.array(map(date_text.translate_date_words, encoded.dictionary.to_pylist()), pa.string())
    fields = _extract_fields(cells, rf"^{date_text.TIME_PATTERN}(?:{RANGE_END_PATTERN})? ?$")
    ticks = np.where(np.asarray(pc.equal(fields["hour"], "")), NAT, _parse_time_fields(fields))
    return np.asarray(ticks[np.asarray(encoded.indices)])


def add_ticks(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Add two arrays of ticks, propagating NAT."""
    return np.where((left == NAT) | (right == NAT), NAT, left + right)


def build_dates(year: np.ndarray, month: np.ndarray | int = 1, day: np.ndarray | int = 1) -> np.ndarray:
    """Return the ticks at midnight, or NAT for an invalid date."""
    months = (year - 1970) * 12 + month - 1
    ticks = months_to_ticks(months) + (day - 1) * DAY
    is_valid = (year > 0) & (year < 10_000) & (month >= 1) & (month <= 12) & (ticks_to_months(ticks) == months)
    return np.where(is_valid, ticks, NAT)


def build_week_dates(year: np.ndarray, week: np.ndarray, weekday: np.ndarray | int = 1) -> np.ndarray:
    """Return the ticks of ISO week dates, where `weekday` 1 is Monday."""
    january_4 = build_dates(year, 1, 4)  # always in week 1
    days = (week - 1) * 7 + weekday - 1 - (january_4 // DAY + 3) % 7
    return add_ticks(january_4, np.where((week >= 0) & (week <= 53), days * DAY, NAT))


def to_calendar_years(years: np.ndarray, months: np.ndarray, is_split: bool) -> np.ndarray:
    """Return the calendar year of each row. The order of the `months` shows whether `years` are fiscal.

    `is_split` says that the years were written like 2019/20. Only then is the calendar year of each month known.
    """
    is_valid = (years > 0) & (months > 0)
    indices, valid_months = (years * 12 + months)[is_valid], months[is_valid]
    changes = [np.abs(np.diff(indices + 12 * (valid_months < first_month))) for first_month in range(1, 13)]
    scores = [np.count_nonzero(change == 1) for change in changes]
    best = int(np.argmax(scores))
    is_fiscal = best > 0 and scores[best] > max(1, MIN_RELATIVE_SCORE * np.count_nonzero(changes[best]))
    if is_fiscal != is_split:
        raise DataError(
            "The months do not show when the fiscal year starts. List them in order, across a new calendar year."
            if is_split
            else "The months run past December within one year, so the years are fiscal. Write each like 2023/24."
        )
    return np.asarray(years + is_fiscal * (months <= best))


def to_week_years(years: np.ndarray, weeks: np.ndarray) -> np.ndarray:
    """Return ISO years for `years` that are calendar years, in which sorted rows may have week 1 after week 52."""
    is_start = np.diff(years * 100 + weeks, prepend=0) != 0
    shifted = years + (weeks == 1) - (weeks > 51)
    own, moved = (build_week_dates(values[is_start], weeks[is_start]) for values in (years, shifted))
    follows, precedes = np.abs(moved[1:] - own[:-1]) == WEEK, np.abs(moved[:-1] - own[1:]) == WEEK
    is_moved = np.append(len(own) > 2, follows) & np.append(precedes, True)
    return np.where(is_moved[np.cumsum(is_start) - 1], shifted, years)


def expand_years(years: np.ndarray) -> np.ndarray:
    """Give two-digit `years` the centuries that minimize their range and end at most ten years from now."""
    is_short = (years >= 0) & (years < 100)
    if not is_short.any():
        return years
    distinct = np.unique(years[is_short])
    last = distinct[np.diff(distinct, append=distinct[0] + 100).argmax()]
    limit = datetime.date.today().year + 10
    return np.where(is_short, limit - (limit - last) % 100 - (last - years) % 100, years)


def _normalize_cells(text: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")))


def _extract_fields(text: pa.Array, pattern: str) -> Fields:
    groups = pc.extract_regex(text, pattern)
    return {field.name: cells.fill_null("") for field, cells in zip(groups.type, groups.flatten(), strict=True)}


def _map_cells(text: pa.Array, convert: Callable[[str], int]) -> np.ndarray:
    """Apply `convert` once to each distinct cell."""
    encoded = text.dictionary_encode()
    return np.array([convert(cell) for cell in encoded.dictionary.to_pylist()], np.int64)[np.asarray(encoded.indices)]


def _parse_time_fields(fields: Fields) -> np.ndarray:
    hour, minute = (_map_cells(fields[key], lambda cell: int(cell or 0)) for key in ("hour", "minute"))
    second = _map_cells(fields["second"], lambda cell: round(float(cell.replace(",", ".") or 0) * SECOND))
    meridiem = _map_cells(fields["meridiem"], lambda cell: {"a": 0, "p": 12, "": -1}[cell[:1]])
    ticks = np.where(meridiem < 0, hour, hour % 12 + meridiem) * HOUR + minute * MINUTE + second
    return np.where((ticks <= DAY) & (minute < 60), ticks, NAT)


def _parse_offset(cell: str) -> int:
    match = re.fullmatch(r"([-+])(\d\d?):?(\d\d)?", cell)
    if not match or int(match[2]) > 14:
        return NAT
    return int(f"{match[1]}1") * (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE)


def _parse_offsets(fields: Fields, name: str, has_date: np.ndarray) -> np.ndarray | None:
    numeric = _map_cells(fields["offset"], _parse_offset)
    named = _map_cells(fields["zone"], lambda cell: _ZONE_HOURS[cell] * HOUR if cell in _ZONE_HOURS else NAT)
    offsets = np.where(numeric == NAT, named, numeric)
    if (offsets[has_date] == NAT).all():
        return None
    if (offsets[has_date] == NAT).any():
        raise DataError(t"Some dates in {name!r} have a time zone and some have none. Write them all in one format.")
    return offsets


def _parse_days(fields: Fields, name: str, day_first: bool | None, cells: pa.Array) -> tuple[np.ndarray, bool | None]:
    """Try each order of day, month and year, and return the one that fits the whole column."""
    a, b, c = (_map_cells(fields[key], _parse_date_field) for key in "abc")
    a_is_name, b_is_name = (_map_cells(fields[key], str.isalpha) > 0 for key in "ab")
    a_is_year, has_no_day = _map_cells(fields["a"], lambda s: s.isdecimal() and len(s) == 4) > 0, c < 0
    period_months = _map_cells(fields["separator"], lambda separator: date_text.MONTHS_PER_PERIOD.get(separator, 0))
    a_is_year, b = a_is_year | (period_months > 0), np.where(period_months, (b - 1) * period_months + 1, b)

    def build_candidate(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
        month_first = ~a_is_year & ~b_is_name
        year = np.where(has_no_day, np.where(month_first, b, a), np.where(a_is_year, a, year))
        month = np.where(has_no_day, np.where(month_first, a, b), np.where(a_is_year | b_is_name, b, month))
        day = np.where(has_no_day, 1, np.where(a_is_year, c, day))
        return build_dates(expand_years(year), np.where(a_is_name, a, month), day)

    if (is_week := _map_cells(fields["separator"], lambda separator: separator.endswith("w")) > 0).any():
        return np.where(is_week, build_week_dates(a, b, np.maximum(c, 1)), NAT), None
    if has_no_day.all() and a_is_year.all() and ((b - a) % 100 == 1).all() and (np.ptp(a) or b[0] > 12):
        return build_dates(expand_years(a)), None  # fiscal years, such as 2019/20
    if has_no_day.all() and (a_is_name | b_is_name).all() and not a_is_year.any():
        _validate_has_year(np.where(a_is_name, a, b), np.where(a_is_name, b, a), name, cells)
    candidates: dict[bool | None, np.ndarray] = {  # by `day_first`, which is None for year first
        True: build_candidate(c, b, np.where(a_is_name, b, a)),
        False: build_candidate(c, a, np.where(b_is_name, a, b)),
    }
    if c.max() < 100 and not a_is_name.any():
        candidates[None] = build_candidate(a, b, c)
    return _select_order(candidates, day_first, name, cells)


def _parse_date_field(field: str) -> int:
    return int(field) if field.isdecimal() else date_text.parse_month_name(field) or -1


def _select_order(
    candidates: dict[bool | None, np.ndarray], day_first: bool | None, name: str, cells: pa.Array
) -> tuple[np.ndarray, bool | None]:
    """Return the dates of the best order, and the `day_first` that selects it again for newer rows."""
    valid_counts = {order: int((days != NAT).sum()) for order, days in candidates.items()}
    implies_year_first = valid_counts.get(None, 0) > valid_counts[False]  # so --no-day-first also covers 25/03/31
    if day_first is not None:
        return candidates[None if implies_year_first and not day_first else day_first], day_first
    best = [order for order in candidates if valid_counts[order] == max(valid_counts.values())]
    for compute_score in (compute_regularity, _is_gapless, _is_monotonic):
        if any((candidates[order] != candidates[best[0]]).any() for order in best):
            scores = {order: compute_score(candidates[order][candidates[order] != NAT]) for order in best}
            best = [order for order in best if scores[order] >= MIN_RELATIVE_SCORE * max(scores.values())]
    differs = candidates[best[0]] != candidates[best[-1] if len(best) < 3 else False]
    example = cells[int(differs.argmax())].as_py()
    # By convention, dates with dots or month names start with the day.
    if best[0] and differs.any() and not re.search(r"^\d+\.|^\d+\W*[^\W\d]", example):
        message = (
            t"The dates in {name!r}, such as {example!r}, read both day first and month first. "
            t"Give --day-first or --no-day-first."
            if False in best
            else t"The dates in {name!r}, such as {example!r}, read both day first and year first. "
            t"Give --day-first or --no-day-first."
        )
        raise AmbiguityError(message, "day_first", [True, False])
    if best[0] is None:
        return candidates[None], False if implies_year_first else None
    if (candidates[True] == candidates[False]).all():
        return candidates[best[0]], None
    _validate_single_order(candidates[best[0]], candidates[not best[0]], name, cells)
    return candidates[best[0]], best[0]


def _validate_has_year(months: np.ndarray, numbers: np.ndarray, name: str, cells: pa.Array) -> None:
    """In 05-Jan, 06-Jan and so on into February, `numbers` are days and not years."""
    if len(months) > 2 and numbers.max() <= 31 and 0 < np.mean(np.diff(months) != 0) < 0.5:
        example = cells[0].as_py()
        raise DataError(
            t"The dates in {name!r}, such as {example!r}, seem to have no year. "
            t"Write each year in four digits, or count the rows with --time none."
        )


def _validate_single_order(days: np.ndarray, swapped: np.ndarray, name: str, cells: pa.Array) -> None:
    """A spreadsheet in another locale swaps day and month wherever it can, which only the row order reveals."""
    has_date = days != NAT
    mixed = np.where(swapped == NAT, days, swapped)
    if (swapped[has_date] == NAT).any() and _is_monotonic(mixed[has_date]) and not _is_monotonic(days[has_date]):
        example = cells[int((mixed != days).argmax())].as_py()
        raise DataError(
            t"The dates in {name!r} are in order only if some, such as {example!r}, "
            t"have day and month swapped. Write them all in one format, or give --day-first or --no-day-first."
        )


def _is_monotonic(days: np.ndarray) -> bool:
    steps = np.diff(days)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_gapless(days: np.ndarray) -> bool:
    gaps = np.diff(np.unique(days))
    return not len(gaps) or bool(gaps.max() < 1.5 * gaps.min())


def compute_regularity(days: np.ndarray) -> float:
    """Return the fraction of its own grid that `days` fills, halved for a yearly grid, which is the least likely."""
    gaps = np.diff(np.unique(days)) / DAY
    if not len(gaps):
        return 1.0
    step = np.sort(gaps)[(len(gaps) - 1) // 2]
    return float(np.minimum(gaps / step, 1).sum() * step / gaps.sum()) * (0.5 if step > 360 else 1)
