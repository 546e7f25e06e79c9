"""Converts the columns that hold each row's time to timestamps."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attncast.calendar.frequency import parse_frequency
from attncast.calendar.timestamps import DAY, HOUR, MINUTE, SECOND, to_datetime_index
from attncast.errors import DataError
from attncast.formatting import format_count, format_list
from attncast.io import dates
from attncast.io.cells import SUBTOTAL_PATTERN, normalize_cell
from attncast.io.date_text import parse_month_name
from attncast.io.dates import NAT, ParsedTimes
from attncast.io.names import find_columns, match_date_part
from attncast.io.numbers import is_numeric_column, parse_numbers
from attncast.io.numeric_dates import convert_numeric_dates, find_date_rewrite, infer_numeric_format
from attncast.io.redundancy import drop_summary_rows
from attncast.io.table import (
    RawTable,
    find_last_filled,
    is_blank,
    is_text,
    match_cells,
    sample_cells,
    to_arrow_text,
    to_text_column,
)
from attncast.io.time_detection import (
    MAX_UNDATED_FRACTION,
    PM_PATTERN,
    count_daily_slots,
    find_date_parts,
    find_time_columns,
    holds_meridiems,
    infer_type,
    is_split_year,
)
from attncast.io.zones import to_zoned_timestamps
from attncast.translation import translate

ROMAN_QUARTERS = ("i", "ii", "iii", "iv")


def extract_timestamps(table: RawTable, reserved: list[str]) -> tuple[pd.Index | None, list[str]]:
    """Remove the time columns from `table`, and return their timestamps and names. `reserved` are not candidates."""
    time = table.options.time
    if time == "none" and "none" not in table.columns:
        return None, []
    candidates = [name for name in table.columns if name not in reserved]
    names = find_time_columns(table, candidates) if time is None else find_columns(time, table.columns)
    if not names:
        _validate_row_order(table, candidates)
        return None, []
    name, column = names[0], table.columns[names[0]]
    if rewrite := find_date_rewrite(column, name, table.calendar):
        text = pc.replace_substring_regex(_format_digits(column), *rewrite)
        table.columns[name] = column = to_text_column(text, table.row_numbers)
    if len(names) == 1 and column.dtype.kind == "M":
        timestamps = to_datetime_index(column)
    elif len(names) == 1 and column.dtype.kind == "m":
        raise DataError(t"{name!r} holds durations, not dates. Add a start date, or count rows with --time none.")
    elif len(names) == 1 and is_numeric_column(column) and infer_numeric_format(column, name, table.calendar) is None:
        timestamps = _parse_counter(table, name)
    else:
        parts = find_date_parts(table, names) if names[1:] else {}
        times = (
            _parse_date_parts(table, names, parts)
            if "year" in parts and len(parts) > 1
            else _parse_date_column(table, names)
        )
        timestamps = to_zoned_timestamps(times, table)
    if timestamps.hasnans:
        timestamps = _drop_undated_rows(table, names, timestamps)
    for name in names:
        del table.columns[name]
    return timestamps, names


def _validate_row_order(table: RawTable, names: list[str]) -> None:
    """Reject rows that would be counted backwards in time, because their dates have an unknown spelling."""
    for name in names:
        if is_text(column := table.columns[name]) and not is_numeric_column(column):
            cells = sample_cells(column)
            years = [int(match[0]) for cell in cells if (match := re.search(r"(?<!\d)(19|20)\d\d(?!\d)", cell))]
            if len(years) == len(cells) > 0 and years == sorted(years, reverse=True) and years[0] > years[-1]:
                example = cells[0]
                raise DataError(
                    t"{name!r} seems to run from newest to oldest, but {example!r} cannot be read as a date. "
                    t"Write the dates like 2024-01-31, or put the oldest row first."
                )


def _format_digits(column: pd.Series) -> pa.Array:
    """Format `column` as text, in which a whole number has no decimals."""
    return to_arrow_text(column.convert_dtypes() if column.dtype.kind == "f" else column)


def _parse_date_column(table: RawTable, names: list[str]) -> ParsedTimes:
    """Parse the first of `names` as dates, and add the others as the time of day."""
    name, column = names[0], table.columns[names[0]]
    date_format = infer_numeric_format(column, name, table.calendar) if is_numeric_column(column) else None
    if column.dtype.kind == "M":
        times = ParsedTimes(to_datetime_index(column).tz_localize(None).asi8)
    elif date_format and date_format != "compact":
        table.notes.append(translate(t"Read the numbers in {name!r} as dates ({date_format})."))
        ticks = convert_numeric_dates(parse_numbers(table, name), date_format)
        times = ParsedTimes(ticks, np.zeros_like(ticks) if date_format == "epoch" and table.options.timezone else None)
    else:
        text = _format_digits(column)
        times = dates.parse_dates(text, name, table.options.day_first)
        if table.has_saved_model and ((times.local_ticks == NAT) & ~is_blank(column)).any():
            times = dates.parse_dates(text, name, None)
        if times.day_first is not None:
            table.inferred_options["day_first"] = times.day_first
    ticks, offsets = times.local_ticks, times.offsets
    if names[1:] or (NAT in ticks and _is_ledger(table, name, ticks)):
        ticks = ticks[find_last_filled(column)]
    if times.is_summary is not None and times.is_summary.any():
        drop_summary_rows(table, times.is_summary)
        ticks, offsets = ticks[~times.is_summary], None if offsets is None else offsets[~times.is_summary]
    return ParsedTimes(_add_time_of_day(table, ticks, names[1:]) if names[1:] else ticks, offsets)


def _is_ledger(table: RawTable, name: str, ticks: np.ndarray) -> bool:
    """Whether each date is written once, in order, above further rows that have a label and so are no subtotals."""
    is_undated, steps = is_blank(table.columns[name]), np.sign(np.diff(ticks[ticks != NAT]))
    if is_undated.mean() <= MAX_UNDATED_FRACTION or is_undated[0] or abs(steps.sum()) < len(steps):
        return False
    labels = (column[is_undated] for column in table.columns.values() if infer_type(column) == "text")
    return any(not match_cells(cells, f"|{SUBTOTAL_PATTERN}").any() for cells in labels)


def _parse_integers(table: RawTable, name: str) -> np.ndarray:
    """Parse a date part, with -1 for a missing value."""
    if is_numeric_column(table.columns[name]):
        return np.nan_to_num(parse_numbers(table, name), nan=-1).clip(-1, 99_999).astype(np.int64)
    codes, cells = pd.factorize(table.columns[name].astype(str), use_na_sentinel=False)
    return np.asarray(np.array([_parse_part_cell(normalize_cell(str(cell))) for cell in cells])[codes])


def _parse_part_cell(cell: str) -> int:
    if digits := re.search(r"\d{1,5}", cell):
        return int(digits[0])
    return ROMAN_QUARTERS.index(cell) + 1 if cell in ROMAN_QUARTERS else parse_month_name(cell) or -1


def _parse_date_parts(table: RawTable, names: list[str], part_names: dict[str, str]) -> ParsedTimes:
    time_names = [name for name in names if match_date_part(name) in ("hour", "minute", "second")]
    time_names += [name for name in names if holds_meridiems(table.columns[name])]
    parts = {part: _parse_integers(table, name) for part, name in part_names.items() if name not in time_names}
    year_column = table.columns[part_names["year"]]
    year = dates.expand_years(parts["year"][find_last_filled(year_column)])
    if "month" in parts and not is_numeric_column(table.columns[part_names["month"]]):
        year = dates.to_calendar_years(year, parts["month"], is_split_year(sample_cells(year_column)))
    days = dates.build_dates(year, parts.get("month", parts.get("quarter", 1) * 3 - 2), parts.get("day", 1))
    if "week" in parts and "day" not in parts:
        days = dates.build_week_dates(dates.to_week_years(year, parts["week"]), parts["week"])
    elif "day of year" in parts and "month" not in parts:
        days = dates.add_ticks(days, (parts["day of year"] - 1) * DAY)
    return ParsedTimes(_add_time_of_day(table, days, time_names))


def _add_time_of_day(table: RawTable, days: np.ndarray, names: list[str]) -> np.ndarray:
    ticks = np.zeros_like(days)
    for name in sorted(names, key=lambda name: holds_meridiems(table.columns[name])):
        if holds_meridiems(table.columns[name]):
            is_pm = match_cells(table.columns[name], rf"(?i)\s*({PM_PATTERN})\s*")
            time = np.where(ticks < 13 * HOUR, 12 * HOUR * (is_pm * 1 - (ticks >= 12 * HOUR)), 0)
        elif infer_type(table.columns[name]) == "number":
            time = _parse_time_numbers(table, name)
        else:
            time = dates.parse_times_of_day(to_arrow_text(table.columns[name]))
        ticks = dates.add_ticks(ticks, time)
    return dates.add_ticks(days, wrap_day_end(table, ticks))


def wrap_day_end(table: RawTable, times: np.ndarray) -> np.ndarray:
    """Keep the interval that ends at 24:00 within its own date, where `times` of day are combined to days or more."""
    freq = table.options.freq
    calendar = table.calendar or (parse_frequency(freq)[0] if freq else None)
    if calendar is None or calendar.duration < DAY or table.options.aggregate == "last" or 0 in times:
        return times
    return np.where(times >= DAY, times - DAY, times)


def _parse_time_numbers(table: RawTable, name: str) -> np.ndarray:
    """Parse hours, minutes, seconds or the numbered periods of a day as ticks."""
    counts, part = np.nan_to_num(parse_numbers(table, name), nan=-1).clip(-1, 99_999), match_date_part(name)
    unit, fraction = {"minute": MINUTE, "second": SECOND}.get(part or "", HOUR), (counts % 1).max().round(2)
    if part == "slot" and (slot_count := count_daily_slots(counts)):
        counts, unit = counts - (0 not in counts), DAY // slot_count
    elif part == "slot" and table.has_saved_model:
        raise DataError(t"{name!r} numbers the periods of a day. Give the rows of at least one whole day.")
    elif unit == HOUR and fraction and counts.max() <= 1:  # a spreadsheet's times are fractions of a day
        unit = DAY
    elif unit == HOUR and (counts.max() >= 100 or fraction in (0.3, 0.45)):  # 930 and 9.30 are 09:30
        hours, minutes = np.divmod(np.rint(counts * 100) if fraction else counts, 100)
        counts, unit = hours * 60 + minutes, MINUTE
    resolution = 1000 if unit == SECOND else SECOND
    ticks = np.rint(counts * unit / resolution).astype(np.int64) * resolution
    return np.where((ticks < 0) | (ticks > DAY + HOUR), NAT, ticks)


def _parse_counter(table: RawTable, name: str) -> pd.Index:
    if table.columns[name].dtype == np.int64:
        return pd.Index(table.columns[name])
    values = parse_numbers(table, name)
    if (values[np.isfinite(values)] % 1).any():
        distinct = np.unique(values[np.isfinite(values)])
        step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
        table.notes.append(translate(t"{name!r} holds no dates, so rows are numbered from 0 in steps of {step:g}."))
        values = np.rint((values - distinct[0]) / step)
    return pd.Index(values.astype(np.int64) if np.isfinite(values).all() else values)


def _drop_undated_rows(table: RawTable, names: list[str], timestamps: pd.Index) -> pd.Index:
    """Drop totals, and a few rows that have no date. A date that is present but invalid is an error."""
    is_dated = timestamps.notna()
    is_total = ~is_dated & np.any([match_cells(table.columns[name], SUBTOTAL_PATTERN) for name in names], axis=0)
    is_undated = ~is_dated & ~(is_total & is_dated.any())
    if is_undated.any():
        cells = table.columns[names[0]].reset_index(drop=True)[is_undated].dropna().astype(str)
        invalid = cells[cells.str.contains(r"\d") & (cells.str.count(r"[^\W\d]") < 10)]
        index = invalid.index[0] if len(invalid) else is_undated.argmax()
        rows, row_number = format_count(int(is_undated.sum()), "row"), table.row_numbers[index]
        if len(invalid) or is_undated.mean() > MAX_UNDATED_FRACTION:
            columns = format_list(names)
            example = " ".join(str(table.columns[name].iloc[index]) for name in names)[:80]
            raise DataError(
                t"{rows} of {columns} cannot be read as dates, first row {row_number:,}: {example!r}. "
                t"Write all the dates in one format, or check --time and --day-first."
            )
        table.notes.append(translate(t"Dropped {rows} with no date, first row {row_number:,}."))
    table.select_rows(np.flatnonzero(~is_undated))
    drop_summary_rows(table, is_total[~is_undated])
    return timestamps[is_dated] if timestamps.dtype.kind == "M" else timestamps[is_dated].astype(np.int64)
