"""Finds the columns that hold each row's time."""

import contextlib
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from attncast.calendar.timestamps import DAY, to_datetime_index
from attncast.errors import DataError
from attncast.io.cells import TOTAL_PATTERN, CellType, infer_column_type, normalize_cell
from attncast.io.date_text import parse_month_name
from attncast.io.dates import NAT, compute_regularity, parse_dates
from attncast.io.names import (
    DATE_PARTS,
    is_counter_name,
    is_date_name,
    is_id_name,
    is_time_name,
    match_date_part,
    split_words,
)
from attncast.io.numbers import is_numeric_column
from attncast.io.numeric_dates import (
    SAMPLE_ROWS,
    find_date_rewrite,
    has_constant_step,
    infer_numeric_format,
    sample_numbers,
)
from attncast.io.table import RawTable, is_blank, is_text, sample_cells, to_arrow_text

PM_PATTERN = r"p\.?m\.?|下午|午後"
_MERIDIEM_PATTERN = rf"a\.?m\.?|上午|午前|{PM_PATTERN}"
# Words in the name of a column that records when a row was written, and not when it applies.
_AUDIT_WORDS = r"(up)?load(ed)?|updated?|modified|ingest.*|insert.*|import.*|export.*|extract.*|sync.*|refresh.*|etl"
_AUDIT_SUBSTRINGS = "更新|修改|导入|导出|入库|同步"
_SPLIT_YEAR_PATTERN = r"(?:fy ?)?((?:19|20)\d\d)[-/–](?:19|20)?(\d\d)"  # a fiscal year, such as 2019/20
MIN_REGULARITY = 0.1  # the fraction of its grid that a date column fills; business hours fill about 0.25
MAX_UNDATED_FRACTION = 0.2  # of the rows, for those with a blank date to be accidents
COMPARISON_ROWS = 20_000  # on which several date columns are compared


def _infer_date_part(table: RawTable, name: str) -> str | None:
    """The item of DATE_PARTS that the column `name` holds, by its name or else by its cells."""
    part, column = match_date_part(name), table.columns[name]
    if part not in (None, "slot") or is_id_name(name) or not (part or is_text(column)):
        return part
    distinct = [normalize_cell(str(cell)) for cell in column.iloc[:SAMPLE_ROWS].dropna().unique()[:20]]
    cells = {cell for cell in distinct if cell and not re.match(TOTAL_PATTERN, cell)}
    if len(cells) < (1 if part or table.has_saved_model else 3):  # May and June alone may be names
        return part
    if all(parse_month_name(cell) or (part and re.fullmatch(r"m\d\d?", cell)) for cell in cells):
        return "month"
    if all(re.fullmatch(r"q0?[1-4]", cell) for cell in cells):
        return "quarter"
    if table.calendar and table.calendar.kind == "month":
        period_count = 12 // table.calendar.step
    else:
        period_count = len(cells) if cells == set(map(str, range(1, len(cells) + 1))) else 0
    return part and {12: "month", 4: "quarter"}.get(period_count, part)


def find_date_parts(table: RawTable, names: list[str]) -> dict[str, str]:
    """Map each date part to the first of `names` that holds it. Years beside months may have any name."""
    parts = {
        part: name
        for name in reversed(names)
        if (part := _infer_date_part(table, name)) and infer_type(table.columns[name]) != "date"
    }
    if "year" not in parts and parts.keys() & {"month", "quarter"}:
        for name in [name for name in names if _holds_years(table.columns[name], name)][:1]:
            parts["year"] = name
    return parts


def _holds_years(column: pd.Series, name: str) -> bool:
    cells = {normalize_cell(cell) for cell in sample_cells(column) if cell}
    if not cells or not (is_time_name(name) or re.fullmatch(r"column \d+|fy", name.lower())):
        return False
    return is_split_year(cells) or all(re.fullmatch(r"(fy ?)?(19|20)\d\d年?|fy ?\d\d", cell) for cell in cells)


def is_split_year(cells: Iterable[str]) -> bool:
    """Whether all the nonblank `cells` are like 2019/20."""
    matches = [re.fullmatch(_SPLIT_YEAR_PATTERN, normalize_cell(cell)) for cell in cells if cell]
    return bool(matches) and all(match and (int(match[2]) - int(match[1])) % 100 == 1 for match in matches)


def infer_type(column: pd.Series) -> CellType:
    if not is_text(column):
        return "date" if column.dtype.kind == "M" else "number"
    cells = sample_cells(column, 30)
    is_dotted_time = cells and all(re.fullmatch(r"[0-2]?\d\.[0-5]\d\.[0-5]\d", cell) for cell in cells)
    return "time" if is_dotted_time and cells[0].endswith("00") else infer_column_type(cells)


def holds_meridiems(column: pd.Series) -> bool:
    cells = sample_cells(column, 30) if is_text(column) else []
    return bool(cells) and all(re.fullmatch(_MERIDIEM_PATTERN, normalize_cell(cell)) for cell in cells)


def count_daily_slots(slots: np.ndarray) -> int:
    """Return the number of periods in a day, or 0 if `slots` do not number the periods of a day."""
    return next((count for count in (24, 48, 96, 144, 288) if abs(slots.max(initial=0) - count) <= 2), 0)


def find_time_columns(table: RawTable, candidates: list[str]) -> list[str]:
    """Return a date column with its time of day, or the parts of a date, or a counter."""
    if "ds" in candidates:
        return ["ds"]
    columns = table.columns
    if len(candidates) == len(columns) == 1 and is_numeric_column(columns[candidates[0]]):
        return []  # the only numeric column is the target, even if it resembles dates
    types = {name: infer_type(columns[name]) for name in candidates}
    formats = {n: infer_numeric_format(columns[n], n, table.calendar) for n in candidates if types[n] == "number"}
    formats |= {name: "compact" for name in candidates if find_date_rewrite(columns[name], name, table.calendar)}
    has_dates = "date" in (types[name] for name in candidates if is_date_name(name))
    parts = find_date_parts(table, [name for name in candidates if not has_dates or match_date_part(name)])
    meridiems = [name for name in candidates if types[name] == "text" and holds_meridiems(columns[name])][:1]
    times = [name for name in candidates if types[name] == "time"]
    times = times or [parts[part] for part in ("hour", "minute") if part in parts and "hour" in parts]
    if not times and "slot" in parts and count_daily_slots(sample_numbers(columns[parts["slot"]])):
        times = [parts["slot"]]
    if "year" in parts and parts.keys() & {"month", "quarter", "week", "day of year"}:
        others = [parts[part] for part in DATE_PARTS if part in parts and part != "slot"]
        others += meridiems * ("hour" in parts)
    else:
        others = [name for name in formats if formats[name] == "years"][:1]
    dates = [n for n in candidates if types[n] == "date" and n != parts.get("year") and not _is_code(columns[n], n)]
    dates += [name for name in formats if formats[name] not in (None, "years") and name not in dates]
    # A date that is the same in every row, like one with an audit name, says when the file was written.
    is_one_day = bool(times) or len(table.row_numbers) < 2
    varying = [name for name in dates if is_one_day or _is_varying(columns[name])]
    if not (preferred := [name for name in varying if not _is_audit_name(name)]):
        others = others or [name for name in formats if _is_time_counter(table, name)][:1]
        if others and (not dates or any(_is_varying(columns[name]) for name in others)):
            return others
    if not dates:
        return []
    names = preferred or varying or dates
    date = _select_date_column(table, [name for name in names if types[name] == "date"] or names)
    for time in times:
        if _needs_time_column(table, date, time):
            return [date, *([time] if types[time] == "time" else times), *meridiems]
    return [date]


def _is_varying(column: pd.Series) -> bool:
    return bool(column.iloc[:SAMPLE_ROWS].nunique() > 1 or column.nunique() > 1)


def _is_code(column: pd.Series, name: str) -> bool:
    """Check for cells that only resemble dates, like the invoice number 12-34-2019."""
    if not is_text(column) or is_time_name(name):
        return False
    head = column.iloc[:SAMPLE_ROWS]
    if head.nunique() < 6 and all(re.fullmatch(r"\D+\d\d", cell) for cell in sample_cells(head)):
        return True  # a few labels, such as "Set 12"
    return bool(2 * len(_parse_distinct_ticks(head)) < head.nunique() - 1)


def _is_audit_name(name: str) -> bool:
    return any(re.fullmatch(_AUDIT_WORDS, word) for word in split_words(name)) or bool(
        re.search(_AUDIT_SUBSTRINGS, name)
    )


def _select_date_column(table: RawTable, names: list[str]) -> str:
    """Return the first of `names`, unless a later one is regular and it is not, or has twice as many values."""
    if len(names) == 1:
        return names[0]
    heads = {name: table.columns[name].iloc[:COMPARISON_ROWS] for name in names}
    names = [name for name in names if is_blank(heads[name]).mean() <= MAX_UNDATED_FRACTION] or names
    ticks = {name: _parse_distinct_ticks(head) for name, head in heads.items()}
    # The rows of a batch job are seconds apart: they come in bursts, or span far less time than the data.
    if spans := {name: np.ptp(ticks[name]) for name in names if _is_regular(ticks[name])}:
        names = [name for name, span in spans.items() if 2 * span >= max(spans.values())]
    distinct_counts = {name: heads[name].nunique() for name in names}
    return next(name for name in names if distinct_counts[name] >= 0.6 * max(distinct_counts.values()))


def _is_regular(ticks: np.ndarray) -> bool:
    return len(ticks) > 2 and has_constant_step(ticks) and compute_regularity(ticks) > MIN_REGULARITY


def _parse_distinct_ticks(column: pd.Series) -> np.ndarray:
    """Return the distinct valid dates of `column`, day first if the order is ambiguous."""
    ticks = to_datetime_index(column).asi8 if column.dtype.kind == "M" else np.array([], np.int64)
    for day_first in (None, True) if is_text(column) else ():
        with contextlib.suppress(DataError):
            ticks = parse_dates(to_arrow_text(column), "", day_first).local_ticks
            break
    return np.unique(ticks[ticks != NAT])


def _needs_time_column(table: RawTable, date_name: str, time_name: str) -> bool:
    """Whether the column `time_name` completes the dates, unlike a sunrise or a duration."""
    dates, times = (table.columns[name].iloc[:SAMPLE_ROWS] for name in (date_name, time_name))
    if any(re.search(r"\d:(?!00)\d\d|[1-9]0?:\d\d", cell) for cell in sample_cells(dates, SAMPLE_ROWS)):
        return False
    if infer_type(times) == "time":
        is_named = is_time_name(time_name) and len(split_words(time_name.partition("(")[0])) == 1
        is_expected = table.calendar is not None and table.calendar.duration < DAY
        return is_named or is_expected or len({*zip(dates, times, strict=True)}) > dates.nunique()
    return dates.nunique() < len(dates) and all(sample_numbers(times) <= 2400)


def _is_time_counter(table: RawTable, name: str) -> bool:
    """Check whether the numbers in `name` rise, or count steps in any order, once for each series."""
    column = table.columns[name]
    values = sample_numbers(column)
    if not is_counter_name(name) or len(values) < len(column.iloc[:SAMPLE_ROWS]):
        return False
    if (np.diff(values) > 0).all():
        return True
    steps = np.diff(np.unique(pd.to_numeric(column.drop_duplicates(), errors="coerce").astype(float)))
    if len(steps) < 2 or np.mean(steps == steps.min()) < 0.8:
        return False
    if column.is_unique:
        return True
    # A counter that restarts with no label to explain it, like the month of the year, is a covariate.
    labels = {
        label: cells
        for label, cells in table.columns.items()
        if not is_time_name(label) and not match_date_part(label) and 1 < cells.nunique() <= len(column) / 3
    }
    named = [label for label in labels if is_id_name(label) or not is_numeric_column(labels[label])]
    series_count = column.value_counts().max()
    keys = [named, [label for label in labels if labels[label].nunique() < series_count]]
    keys += [[label] for label in labels if labels[label].nunique() == series_count]
    return any(
        not pd.MultiIndex.from_arrays([column, *(labels[label] for label in key)]).has_duplicates for key in keys
    )
