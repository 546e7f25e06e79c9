"""Decides what a row means: an amount or a reading, one step or part of one, and what an absent row is."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attncast.calendar import Calendar, infer_calendar
from attncast.calendar.timestamps import DAY, HOUR, MONTH, WEEK, Offsets, from_ticks
from attncast.config.read_options import Aggregate, ReadOptions
from attncast.errors import AmbiguityError
from attncast.io.alignment import validate_shared_calendar
from attncast.io.names import is_amount_name
from attncast.io.rows import RowIndex, SourceRows
from attncast.io.schema import TableSchema

# Fractions of the timestamps that must repeat for repeats to be the rule, and not accidents.
MIN_AMOUNT_REPEATS, MIN_OTHER_REPEATS = 0.1, 0.5
MIN_SPARSE_GAPS = 0.15  # the fraction of rows that a gap must follow for an amount to be "often absent"
# Lag-1 autocorrelations. Above the first, rows are no independent events. Above the second, they sample a level.
MIN_READING_CORRELATION, MIN_LEVEL_CORRELATION = 0.3, 0.9
MAX_BLANK_FRACTION = 0.2
_RUNNING_TOTAL_NAME = "(?i)total|count|volume|wh|energy|customers|总"  # a name that a meter's register may also have
MARGIN_SLACK = 1.15  # a step's rows must start or end this much further from its edge than usual to be cut off


def infer_additivity(schema: TableSchema, options: ReadOptions) -> bool | None:
    """Whether the target is an amount, or None if neither the options nor its name and unit say."""
    if options.aggregate:
        return options.aggregate in ("sum", "count")
    verdicts = {is_amount_name(name) for name in (schema.target or "").split(",")} - {None}
    if schema.unit == "%" or len(verdicts) > 1:
        return False
    return verdicts.pop() if verdicts else schema.blank_is_zero or None


class RowPattern(NamedTuple):
    """How the source rows are spread over time."""

    calendar: Calendar  # the one that their own timestamps follow
    has_repeats: bool
    gap_fraction: float  # of the rows, those that a gap follows
    gap_count: int

    @property
    def is_scattered(self) -> bool:
        """Whether the rows come at arbitrary times: on no grid, or on one that is only the clock's resolution."""
        if not self.calendar.is_dated or self.calendar.duration >= DAY:
            return self.calendar.spacing == "irregular"
        return self.calendar.spacing != "regular" or self.gap_fraction > (0.05 if self.has_repeats else 0.5)


def infer_semantics(
    rows: SourceRows,
    schema: TableSchema,
    options: ReadOptions,
    offsets: Offsets,
    has_time: bool,
    saved: Calendar | None = None,
) -> tuple[Calendar, TableSchema]:
    """The calendar to forecast on, unless one is `saved`, and `schema` with the rules that put `rows` on it."""
    index, is_additive = rows.index, infer_additivity(schema, options)
    build_calendar = partial(
        infer_calendar, index.timestamps, series=None if index.ids is None else index.series, offsets=offsets
    )
    pattern = _measure_pattern(rows, build_calendar(), is_additive)
    calendar = saved or (build_calendar(options.freq) if options.freq else pattern.calendar)
    if is_additive is None and (pattern.has_repeats or _resembles_events(rows, pattern, calendar, options)):
        target, is_additive = schema.target or "y", True
        if not re.search("demand|需求", target.lower()):  # which is a reading only where it is sampled regularly
            raise AmbiguityError(
                t"The rows of {target!r} are not one per step. Say how they combine: --aggregate sum for amounts, "
                t"such as sales, or --aggregate mean for readings, such as temperatures.",
                "aggregate",
                ["sum", "mean"],
            )
    is_event_log = bool(is_additive) and (pattern.has_repeats or pattern.is_scattered or _is_sparse(rows, pattern))
    is_named_only = not (options.aggregate or pattern.has_repeats or schema.blank_is_zero)
    if is_event_log and is_named_only and _resembles_level(rows, schema):
        is_event_log, is_additive = False, not pattern.is_scattered
    elif is_additive and is_named_only and options.freq and re.search(_RUNNING_TOTAL_NAME, schema.target or ""):
        is_additive = not _is_running_total(rows)
    is_event_log = has_time and (is_event_log or schema.blank_is_zero)

    if not (saved or options.freq):
        if not (is_event_log and pattern.is_scattered):
            validate_shared_calendar(index, calendar)
        elif freq := _choose_event_frequency(index.locate_rows(calendar).ticks, calendar):
            calendar = build_calendar(freq)
    is_finer = pattern.is_scattered or pattern.calendar.duration < 0.75 * calendar.duration
    is_finer = is_finer and calendar.spacing != "regular"
    aggregate: Aggregate | None = options.aggregate
    if aggregate is None and (is_event_log or is_finer or pattern.has_repeats):
        aggregate = "sum" if is_additive else "mean"
    fields: dict[str, Any] = {
        "is_additive": bool(is_additive),
        "aggregate": aggregate,
        "absent_is_zero": schema.blank_is_zero or aggregate in ("sum", "count"),
        "is_event_log": is_event_log,
    }
    if aggregate and has_time:
        fields |= _measure_steps(index, pattern, calendar)
        fields |= _infer_coverage_rules(index, pattern, calendar, is_event_log) if is_finer else {}
    if aggregate == "sum" and (is_finer or pattern.has_repeats):  # where blanks are the rule, they stand for 0
        are_missing = bool(rows.frame["y"].isna().mean() < MAX_BLANK_FRACTION or (rows.frame["y"] == 0).any())
        fields["estimates_blanks"] = are_missing and not is_event_log and is_finer
        fields["blank_is_zero"] = schema.blank_is_zero or (is_event_log and not are_missing)
    return calendar, schema.model_copy(update=fields)


def _measure_pattern(rows: SourceRows, calendar: Calendar, is_additive: bool | None) -> RowPattern:
    gap_count, step_count = 0, 1
    if is_additive is not False:  # the gaps between readings decide nothing
        steps = rows.index.compute_steps(calendar)
        gap_count, step_count = (int(np.count_nonzero(steps > size)) for size in (1, 0))
    return RowPattern(calendar, has_regular_repeats(rows, is_additive), gap_count / max(1, step_count), gap_count)


def _is_sparse(rows: SourceRows, pattern: RowPattern) -> bool:
    """Whether an amount is often absent and never written as 0. Counts as small as 1 need fewer gaps."""
    if pattern.gap_count < 3 or (rows.frame["y"] == 0).any():
        return False
    return pattern.gap_fraction >= MIN_SPARSE_GAPS / (3 if rows.frame["y"].min() == 1 else 1)


def _measure_steps(index: RowIndex, pattern: RowPattern, calendar: Calendar) -> dict[str, Any]:
    """The schema's fields by which newer rows are judged."""
    ticks, positions, _ = index.locate_rows(calendar)
    step_count = 1 + int(np.count_nonzero((np.diff(positions) != 0) | ~index.same_series))
    longest_gap = int(np.diff(np.sort(pd.unique(ticks))).max(initial=0))
    fields = {
        "rows_per_step": len(ticks) / step_count,
        "max_gap": max(3 * longest_gap, WEEK if calendar.is_dated else 7),
    }
    if pattern.has_repeats:
        sizes = index.repeat_counts
        fields["rows_per_timestamp"] = float(sizes.mean())
        fields["has_fixed_row_count"] = bool(np.mean(sizes == np.median(sizes)) > 0.8)
    return fields


def has_regular_repeats(rows: SourceRows, is_additive: bool | None) -> bool:
    """Whether timestamps repeat as a rule. Second copies of rows, as in overlapping exports, do not count."""
    first = rows.index.first_occurrences
    if len(first) - np.count_nonzero(first) < 3:
        return False
    sizes = rows.index.repeat_counts
    if np.mean(sizes > 1) < (MIN_AMOUNT_REPEATS if is_additive else MIN_OTHER_REPEATS):
        return False
    if sizes.max() > 2 or rows.frame["y"].nunique() == 1:
        return True
    seconds = np.flatnonzero(~first)
    return (
        not rows.frame.iloc[seconds].reset_index(drop=True).equals(rows.frame.iloc[seconds - 1].reset_index(drop=True))
    )


def _resembles_events(rows: SourceRows, pattern: RowPattern, calendar: Calendar, options: ReadOptions) -> bool:
    """Whether the values are independent and positive, and are small counts or share days, or steps of `freq`."""
    if not pattern.is_scattered and pattern.gap_fraction <= 0.5:
        return False
    (ticks, positions, _), values = rows.index.locate_rows(calendar), rows.frame["y"].dropna()
    steps = positions if options.freq else ticks // DAY
    is_crowded = np.count_nonzero((np.diff(steps) == 0) & rows.index.same_series) >= max(3, len(steps) / 2)
    is_count = len(values) >= 20 and (values % 1 == 0).all() and values.min() > 0 and values.median() <= 20
    if not (is_crowded or is_count) or (values < 0).mean() > 0.1:
        return False
    return _compute_autocorrelation(rows) < MIN_READING_CORRELATION


def _resembles_level(rows: SourceRows, schema: TableSchema) -> bool:
    """Whether a target with an amount's name is a running total, or a level such as a reservoir's volume."""
    is_generic = not is_amount_name(re.sub("total|count|volume", "", (schema.target or "").lower()))
    return _is_running_total(rows) or (is_generic and _compute_autocorrelation(rows) > MIN_LEVEL_CORRELATION)


def _is_running_total(rows: SourceRows) -> bool:
    changes = np.diff(rows.values)[rows.index.same_series]
    return bool(np.count_nonzero(changes > 0) >= 10 and np.count_nonzero(changes < 0) <= 0.02 * len(changes))


def _compute_autocorrelation(rows: SourceRows) -> float:
    """At a lag of one row, within each series. 0 if there are too few rows to tell."""
    scaled = pd.Series(rows.values).groupby(rows.index.series).rank(pct=True).to_numpy()
    changes = np.diff(scaled)[rows.index.same_series]
    if np.isfinite(changes).sum() < 10 or not np.nan_to_num(changes).any():
        return 0.0
    variance = np.nanmean((scaled - pd.Series(scaled).groupby(rows.index.series).transform("mean")) ** 2)
    return float(1 - np.nanmean(changes**2) / (2 * variance))


def _choose_event_frequency(ticks: np.ndarray, source: Calendar) -> str | None:
    """Daily totals, unless the events are too rare, span too short a time, or all fall on one weekday."""
    if source.duration > 2 * MONTH:
        return None
    if np.ptp(ticks) < WEEK:
        return "h" if np.ptp(ticks) >= 7 * HOUR and source.duration < HOUR else None
    return "D" if ((ticks - ticks[0]) % WEEK).any() else f"W-{from_ticks(ticks[:1]).day_name()[0][:3]}"


def _infer_coverage_rules(
    index: RowIndex, pattern: RowPattern, calendar: Calendar, is_event_log: bool
) -> dict[str, Any]:
    """The schema's fields that say whether a step is whole.

    Rows on an exact grid need only that. Others get the days that can have rows, and margins within a day.
    """
    source = pattern.calendar
    if not (pattern.is_scattered or source.follows_utc or (is_event_log and source.duration < DAY)):
        return {"source_calendar": source}
    source, ticks = calendar, index.locate_rows(calendar).ticks
    if calendar.duration > DAY:
        days = infer_calendar(from_ticks(np.unique(ticks // DAY * DAY)))
        source = days if days.duration == DAY and days.spacing == "regular" else Calendar(kind="clock", step=DAY)
        source = source.model_copy(update={"spacing": "resampled"})
    positions = source.bin_ticks(ticks)
    times = pd.Series(ticks - source.to_grid_ticks(positions)).groupby(positions).agg(["min", "max"]).iloc[1:-1]
    if len(times) < 3 or not times["max"].any():
        return {"source_calendar": source}
    start = MARGIN_SLACK * times["min"].quantile(0.997, "higher")
    end = source.duration - MARGIN_SLACK * (source.duration - times["max"].quantile(0.003, "lower"))
    return {"source_calendar": source, "row_margins": (int(start), int(end))}
