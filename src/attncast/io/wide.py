"""Melts wide tables, whose column names are times of day, weekdays, days, months or dates."""

import copy
import re

import numpy as np
import pandas as pd

from attncast.calendar.timestamps import DAY, MONTHS, WEEK, from_ticks, months_to_ticks, ticks_to_months
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.cells import infer_cell_type, normalize_cell
from attncast.io.concatenation import has_target
from attncast.io.date_text import parse_month_name
from attncast.io.dates import NAT, build_dates, to_calendar_years
from attncast.io.headings import (
    Headings,
    parse_date_headings,
    parse_day_headings,
    parse_month_headings,
    parse_time_headings,
    parse_weekday_headings,
)
from attncast.io.names import find_columns, is_id_name, match_date_part
from attncast.io.numbers import is_numeric_column
from attncast.io.redundancy import drop_summary_rows
from attncast.io.table import RawTable, is_text, match_cells, sample_cells
from attncast.io.time_columns import extract_timestamps, wrap_day_end
from attncast.io.time_detection import infer_type, is_split_year
from attncast.translation import translate


def melt_wide_table(table: RawTable) -> bool:
    """Reshape `table` to one row per timestamp if its column names are times. Return whether they are."""
    _split_outline(table)
    if len(table.columns) < (2 if table.has_saved_model else 3) or "y" in table.columns or has_target(table):
        return False
    _name_unlabelled_months(table)
    first_name = next(iter(table.columns))
    steps, ticks = _resolve_relative_headings(table) or _resolve_date_headings(table)
    if not steps:
        return False
    cells = [table.columns.pop(name) for name in steps]
    # Other numeric columns are row totals, which would leak the target.
    labels = {
        name: column
        for name, column in table.columns.items()
        if not is_numeric_column(column) or re.search("id|code|编号", name.lower()) or table.options.id
    }
    labels = labels or {name: column for name, column in table.columns.items() if name == first_name}
    selected, target = _select_target_rows(table, labels, len(ticks))
    rows, columns = np.nonzero(ticks[selected] != NAT)
    rows = selected[rows]
    values = pd.concat(cells).iloc[rows + columns * len(ticks)]
    table.columns = {name: column.iloc[rows] for name, column in labels.items()}
    table.columns |= {"ds": pd.Series(from_ticks(ticks[rows, columns]), values.index), target or "y": values}
    table.row_numbers = values.index
    table.override_options(time=None, target=target)
    count, first, last = len(steps), next(iter(steps)), next(reversed(steps))
    table.notes.append(translate(t"Read the {count} columns from {first!r} to {last!r} as steps in time."))
    return True


def _resolve_relative_headings(table: RawTable) -> tuple[Headings, np.ndarray] | None:
    """Return the headings that divide each row's day, week, month or year, and the ticks by row and heading."""
    for parse_headings, add_offsets in (
        (parse_time_headings, _add_times),
        (parse_month_headings, _add_months),
        (parse_day_headings, _add_days),
        (parse_weekday_headings, _add_weekdays),
    ):
        if steps := parse_headings(list(table.columns)):
            starts, names = extract_timestamps(trial := copy.replace(table, columns=dict(table.columns)), list(steps))
            if starts is None or starts.dtype.kind != "M":
                return None
            ticks = add_offsets(table, names[0], starts.tz_localize(None), np.array([*steps.values()]))
            if ticks is not None:
                table.columns, table.row_numbers = trial.columns, trial.row_numbers
                return steps, ticks
    return None


def _add_times(table: RawTable, name: str, starts: pd.DatetimeIndex, times: np.ndarray) -> np.ndarray | None:
    return np.asarray(starts.asi8[:, None] + wrap_day_end(table, times))


def _add_months(table: RawTable, name: str, starts: pd.DatetimeIndex, months: np.ndarray) -> np.ndarray | None:
    if not starts.is_year_start.all():
        return None
    return _build_month_ticks(starts.asi8, months, is_split_year(sample_cells(table.columns[name])))


def _add_days(table: RawTable, name: str, starts: pd.DatetimeIndex, days: np.ndarray) -> np.ndarray | None:
    years, months = (np.asarray(part, np.int64)[:, None] for part in (starts.year, starts.month))
    return build_dates(years, months, days) if starts.is_month_start.all() else None


def _add_weekdays(table: RawTable, name: str, starts: pd.DatetimeIndex, weekdays: np.ndarray) -> np.ndarray | None:
    """Each row's date lies within its week, which starts on the first of `weekdays`."""
    offsets = (weekdays - weekdays[0]) % 7 - (starts[0].weekday() - weekdays[0]) % 7
    return None if (np.diff(starts.asi8) % WEEK).any() else starts.asi8[:, None] + offsets * DAY


def _build_month_ticks(year_ticks: np.ndarray, months: np.ndarray, is_split: bool) -> np.ndarray:
    """Return ticks by year and month. `months` count from 0 and are in the order of the year, which may be fiscal."""
    shifts = to_calendar_years(np.ones(len(months), int), months + 1, is_split and months[0] > 0) - 1
    return months_to_ticks(ticks_to_months(year_ticks)[:, None] + months + 12 * shifts)


def _resolve_date_headings(table: RawTable) -> tuple[Headings, np.ndarray]:
    """Return the headings that are dates, and the ticks by row and heading. A column may add a month or a time."""
    steps, summaries = parse_date_headings(list(table.columns), table.options.day_first)
    starts, row_count = np.array([*steps.values()], np.int64), len(table.row_numbers)
    others = {name: column for name, column in table.columns.items() if name not in steps and name not in summaries}
    ticks, min_count = np.tile(starts, (row_count, 1)), max(3, len(others))
    for name, column in others.items() if steps else ():
        codes, labels = pd.factorize(column.astype(str), use_na_sentinel=False)
        if len(labels) > 288 or is_id_name(name) or (is_numeric_column(column) and not match_date_part(name)):
            continue
        cells = list(map(str, labels))
        if len(months := parse_month_headings(cells)) == len(cells) and not (ticks_to_months(starts) % 12).any():
            ticks = _build_month_ticks(starts, np.array([*months.values()]), is_split_year(steps)).T[codes]
        elif len(times := parse_time_headings(cells)) == len(cells):
            ticks = ticks + wrap_day_end(table, np.array([*times.values()]))[codes, None]
        else:
            continue
        del others[name]
        min_count = 2
        break
    if not steps or (len(steps) < min_count and not table.has_saved_model):
        return {}, ticks
    if infer_cell_type(next(iter(steps))) == "text" and "date" in map(infer_type, others.values()):
        return {}, ticks  # "Sales 2023" and "Sales 2024" beside a date column are two quantities
    table.columns = {name: column for name, column in table.columns.items() if name in steps or name in others}
    return steps, ticks


def _select_target_rows(table: RawTable, labels: dict[str, pd.Series], row_count: int) -> tuple[np.ndarray, str | None]:
    """Return the indices of the rows whose label is the target, and that label if it is only one."""
    target = table.options.target
    if target is None or target == "y" or (table.has_saved_model and not labels):
        return np.arange(row_count), None
    cells = {name: column.astype(str) for name, column in labels.items()}
    choices = dict.fromkeys(cell for column in cells.values() for cell in column.unique())
    try:
        matches = find_columns(target, choices)
    except DataError:
        rows = format_list(choices, "or", limit=30)
        raise DataError(
            t"--target {target!r} matches no single row, and the columns are steps in time. Choose a row from {rows}."
            if choices
            else t"--target {target!r} matches no column, since the columns are steps in time. Omit --target."
        ) from None
    is_selected = np.any([column.isin(matches) for column in cells.values()], axis=0)
    return np.flatnonzero(is_selected), matches[0] if len(matches) == 1 else None


def _split_outline(table: RawTable) -> None:
    """Add a column of years where the first column lists each year above its months, as a pivot table does."""
    column, year_pattern = next(iter(table.columns.values())), r"(19|20)\d\d"
    if not is_text(column) or "year" in table.columns or not re.fullmatch(year_pattern, str(column.iloc[0])):
        return
    is_month = column.isin([cell for cell in column.unique()[:1000] if parse_month_name(normalize_cell(str(cell)))])
    if is_month.mean() >= 0.5:
        table.columns["year"] = column.where(match_cells(column, year_pattern)).ffill()
        drop_summary_rows(table, ~is_month.to_numpy())


def _name_unlabelled_months(table: RawTable) -> None:
    """Name the columns of a file without a header whose lines are a year, 12 values and perhaps their total."""
    names = list(table.columns)
    if len(names) not in (13, 14) or names != [f"column {position}" for position in range(1, len(names) + 1)]:
        return
    years = pd.to_numeric(table.columns[names[0]], errors="coerce").to_numpy(float, na_value=np.nan)
    # Climate archives put the first and last year on the first line, and the missing-value code on the last.
    is_year = (years > 1500) & (years < 2200) & (years != np.append(years[1:], 0))
    if is_year.sum() < max(2, len(years) - 3) or (np.abs(np.diff(years[is_year])) != 1).any():
        return
    table.select_rows(np.flatnonzero(is_year))
    table.columns = dict(zip(["year", *map(str.title, MONTHS)], table.columns.values(), strict=False))
    for name in reversed(list(table.columns)[1:]):  # one padding value is too few to be detected as a code
        if table.options.keep_codes or not re.fullmatch(
            r"-9{2,}(\.(9+0*|0+))?|9{2,}\.99+", str(table.columns[name].iloc[-1])
        ):
            break
        table.columns[name] = table.columns[name].where(np.arange(is_year.sum()) < is_year.sum() - 1)
