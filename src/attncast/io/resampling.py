"""Turns source rows into one row per series and step: combines them, adds zeros, and finds unfinished steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import format_timestamp
from attncast.errors import DataError
from attncast.formatting import format_count
from attncast.io.rows import SourceRows, Span
from attncast.io.schema import STOCK_OUT, LastStep, TableSchema
from attncast.translation import translate

MAX_STEPS = 100_000_000  # over all series, gaps included
MAX_MISSING_FRACTION = 0.1  # of a step, for its mean to count as that of a whole one
ADDED_ROW = 0  # the row number of a step that has no source row


class Steps(NamedTuple):
    rows: SourceRows  # one per series and step
    positions: np.ndarray
    is_partial: np.ndarray  # the source starts or ends inside this step
    is_spanned: np.ndarray  # this step's own rows reach both of its edges
    merged_count: int


def compute_coverage(rows: SourceRows, calendar: Calendar, schema: TableSchema, span: Span | None) -> np.ndarray | None:
    """By series, the first and last tick that the source covers: those of its values, or in an event log `span`.

    None if `schema` neither combines rows nor adds zeros.
    """
    if not (schema.aggregate or schema.absent_is_zero):
        return None
    if span is not None and schema.is_event_log:
        return np.tile(calendar.to_ticks(span), (len(rows.index.bounds) - 1, 1))
    observed, bounds = np.flatnonzero(~np.isnan(rows.values)), rows.index.bounds
    first, stop = np.searchsorted(observed, [bounds[:-1], bounds[1:]])
    ends = np.append(observed, 0)[np.stack([first, stop - 1], 1)]
    ends = np.where((stop > first)[:, None], ends, bounds[:-1, None])
    return rows.index.locate_rows(calendar).ticks[ends]


def resample_rows(
    rows: SourceRows, calendar: Calendar, schema: TableSchema, coverage: np.ndarray | None, notes: list[str]
) -> Steps:
    """`rows` on `calendar`, by the rules of `schema`. Zeros and partial steps need the source's `coverage`."""
    rows, ticks, positions = _move_to_steps(rows, calendar, notes)
    stops = calendar.bin_ticks(coverage[:, 1]) + 1 if coverage is not None and schema.absent_is_zero else None
    _validate_step_count(rows, positions, stops, calendar)
    first = rows.index.first_occurrences
    is_spanned = np.ones(np.count_nonzero(first), bool)
    if schema.source_calendar:
        is_spanned = _starts_step(ticks[first], calendar, schema)
        is_spanned &= _ends_step(ticks[np.roll(first, -1)], calendar, schema)
    if merged_count := len(first) - len(is_spanned):
        rows, positions = merge_duplicates(rows, schema, notes), positions[first]
    steps = Steps(rows, positions, np.zeros(len(positions), bool), is_spanned, merged_count)
    if stops is None:
        _report_gaps(steps, calendar, notes)
    else:
        steps = _add_zeros(steps, calendar, schema, stops, notes)
    if coverage is not None and schema.source_calendar:
        steps = _mark_partial_steps(steps, calendar, schema, coverage, notes)
    return steps._replace(rows=_mask_stock_outs(steps.rows, notes)) if STOCK_OUT in rows.frame else steps


def _move_to_steps(rows: SourceRows, calendar: Calendar, notes: list[str]) -> tuple[SourceRows, np.ndarray, np.ndarray]:
    """Give each row the timestamp of its step. Also returns the rows' own ticks, and their positions."""
    (index, frame), (ticks, positions, is_exact) = rows, rows.index.locate_rows(calendar)
    if is_exact:
        return rows, ticks, positions
    if calendar.spacing != "regular":
        step = calendar.describe()
        notes.append(translate(t"Resampled to this calendar: {step}. --freq sets the step."))
        return SourceRows(replace(index, timestamps=calendar.to_timestamps(positions)), frame), ticks, positions
    distance = np.abs(ticks - calendar.to_grid_ticks(positions))
    count = format_count(int(np.count_nonzero(distance)), "timestamp")
    notes.append(translate(t"Moved {count} onto the calendar."))
    index = replace(index, timestamps=index.timestamps.where(distance == 0, calendar.to_timestamps(positions)))
    is_open = (distance < calendar.duration) | (not calendar.opening)
    if not is_open.all():
        count, row = format_count(int((~is_open).sum()), "row"), frame.index[~is_open][0]
        notes.append(translate(t"Left out {count} at times that otherwise have none, first row {row:,}."))
    return SourceRows(index, frame).select_rows(is_open), ticks[is_open], positions[is_open]


def _validate_step_count(rows: SourceRows, positions: np.ndarray, stops: np.ndarray | None, calendar: Calendar) -> None:
    (index, frame), series = rows, np.flatnonzero(np.diff(rows.index.bounds))
    first, last = positions[index.bounds[series]], positions[index.bounds[series + 1] - 1]
    step_count = ((last if stops is None else np.maximum(last, stops[series])) - first).sum(dtype=float)
    if step_count > MAX_STEPS:
        step, longest = calendar.describe(), int(np.append(0, np.diff(positions) * index.same_series).argmax())
        row, date = frame.index[longest], format_timestamp(index.timestamps[longest])
        raise DataError(
            t"These rows span {step_count:,.0f} steps ({step}), and the limit is {MAX_STEPS:,}. The longest gap "
            t"ends at row {row:,}, {date}. Correct that row, or choose a longer step with --freq."
        )


def merge_duplicates(rows: SourceRows, schema: TableSchema, notes: list[str]) -> SourceRows:
    """One row per timestamp. Numeric covariates are averaged, and other columns keep their last value."""
    (index, frame), first = rows, rows.index.first_occurrences
    if first.all():
        return rows
    method, groups = schema.aggregate or "mean", frame.groupby(np.cumsum(first) - 1, sort=False)
    merged = {name: groups[name].agg("mean" if dtype.kind == "f" else "last") for name, dtype in frame.dtypes.items()}
    if "y" in frame:  # rows to count already hold 1
        merged["y"] = groups["y"].sum(min_count=1) if method in ("sum", "count") else groups["y"].agg(method)
        if method == "sum" and schema.estimates_blanks:
            merged["y"] *= groups.size() / groups["y"].count()
    count, date = format_count(int((~first).sum()), "row"), format_timestamp(index.timestamps[int(first.argmin())])
    notes.append(translate(t"Merged {count} into others of the same step (--aggregate {method}), first at {date}."))
    combined = pd.DataFrame(merged, pd.RangeIndex(first.sum())).set_axis(frame.index[first])
    return SourceRows(index.select_rows(first), combined)


def _add_zeros(steps: Steps, calendar: Calendar, schema: TableSchema, stops: np.ndarray, notes: list[str]) -> Steps:
    """Give the value 0 to each absent step, from a series' first row up to its position in `stops`."""
    (index, frame), positions = steps.rows, steps.positions
    if schema.blank_is_zero:
        has_started = frame["y"].notna().groupby(index.series).cummax().to_numpy()
        frame = frame.assign(y=frame["y"].mask(frame["y"].isna() & has_started & (positions < stops[index.series]), 0))
    following = np.where(np.append(index.same_series, False), np.roll(positions, -1), stops[index.series])
    sizes = np.maximum(np.minimum(following, stops[index.series]) - positions, 1)  # of each row and its zeros
    if not (count := int((sizes - 1).sum())):
        return steps._replace(rows=SourceRows(index, frame))
    sources = np.repeat(np.arange(len(sizes)), sizes)
    offsets = np.arange(len(sources)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    added_timestamps = calendar.to_timestamps(positions[sources] + offsets)
    # An hour that a clock change skips is no step.
    exists = (offsets == 0) | (calendar.to_positions(added_timestamps) == positions[sources] + offsets)
    sources, offsets, added_timestamps = sources[exists], offsets[exists], added_timestamps[exists]
    is_source = offsets == 0
    index = index.select_rows(sources)
    index = replace(index, timestamps=index.timestamps.where(is_source, added_timestamps))
    padded = frame.reset_index(drop=True).reindex(np.where(is_source, sources, -1))
    padded = padded.assign(y=padded["y"].where(is_source, 0.0))
    padded.index = pd.Index(np.where(is_source, frame.index[sources], ADDED_ROW))
    absent = format_count(count, calendar.unit)
    notes.append(translate(t"There is no row for {absent}, so each counts as 0."))
    is_spanned = steps.is_spanned[sources] & is_source
    return Steps(
        SourceRows(index, padded),
        positions[sources] + offsets,
        steps.is_partial[sources],
        is_spanned,
        steps.merged_count,
    )


def _report_gaps(steps: Steps, calendar: Calendar, notes: list[str]) -> None:
    index, jumps = steps.rows.index, np.diff(steps.positions)
    if (is_gap := (jumps > 1) & index.same_series).any():
        absent = format_count(int((jumps[is_gap] - 1).sum()), calendar.unit)
        gaps, date = format_count(int(is_gap.sum()), "gap"), format_timestamp(index.timestamps[is_gap.argmax()])
        notes.append(translate(t"No row for {absent}, in {gaps}; the first follows {date}."))


def _mask_stock_outs(rows: SourceRows, notes: list[str]) -> SourceRows:
    """Remove y from each step with a stock-out in any of its rows: sales then say little about demand."""
    is_removed = (rows.frame[STOCK_OUT] > 0) & rows.frame["y"].notna()
    if is_removed.any():
        count = format_count(int(is_removed.sum()), "step")
        notes.append(translate(t"Stock-outs in {count} are neither learned from nor scored."))
    return rows._replace(frame=rows.frame.assign(y=rows.frame["y"].mask(is_removed), **{STOCK_OUT: is_removed * 1.0}))


def _mark_partial_steps(
    steps: Steps, calendar: Calendar, schema: TableSchema, coverage: np.ndarray, notes: list[str]
) -> Steps:
    (index, frame), is_partial = steps.rows, steps.is_partial.copy()
    slack = int(MAX_MISSING_FRACTION * calendar.duration) if schema.aggregate == "mean" else 0
    for ticks, reaches_edge, shift in zip(coverage.T, (_starts_step, _ends_step), (-slack, slack), strict=True):
        edges = calendar.bin_ticks(ticks)
        is_cut = ~reaches_edge(ticks, calendar, schema) & (calendar.bin_ticks(ticks + shift) == edges)
        is_partial |= is_cut[index.series] & (steps.positions == edges[index.series])
    if not is_partial.any() or not schema.needs_whole_steps:
        return steps._replace(is_partial=is_partial)
    for timestamp in index.timestamps[is_partial].unique().sort_values()[[0, -1]].unique():
        date = format_timestamp(timestamp)
        notes.append(translate(t"The rows cover only part of the step dated {date}, so it has no value yet."))
    return steps._replace(rows=SourceRows(index, frame.assign(y=frame["y"].mask(is_partial))), is_partial=is_partial)


def _starts_step(ticks: np.ndarray, calendar: Calendar, schema: TableSchema) -> np.ndarray:
    """Whether a row at each tick can be the first of its step: the source step before it lies in another."""
    source = schema.source_calendar or calendar
    positions = source.bin_ticks(ticks)
    is_first = True if schema.row_margins is None else ticks - source.to_grid_ticks(positions) <= schema.row_margins[0]
    return calendar.bin_ticks(source.to_grid_ticks(positions - is_first)) < calendar.bin_ticks(ticks)


def _ends_step(ticks: np.ndarray, calendar: Calendar, schema: TableSchema) -> np.ndarray:
    source = schema.source_calendar or calendar
    positions = source.bin_ticks(ticks)
    is_last = True if schema.row_margins is None else ticks - source.to_grid_ticks(positions) >= schema.row_margins[1]
    return calendar.bin_ticks(source.to_grid_ticks(positions + is_last)) > calendar.bin_ticks(ticks)


def collect_last_steps(
    rows: SourceRows, calendar: Calendar, schema: TableSchema, coverage: np.ndarray
) -> list[LastStep]:
    """Each series' rows from the step in which its `coverage` ends. Blank ones are kept only where they count."""
    index = rows.index
    is_last = index.locate_rows(calendar).positions >= calendar.bin_ticks(coverage[:, 1])[index.series]
    selected = np.flatnonzero(is_last & (~np.isnan(rows.values) | schema.estimates_blanks))
    frame, bounds = rows.frame.iloc[selected], np.searchsorted(selected, index.bounds)
    columns = {name: _to_json_values(column) for name, column in frame.items()}
    ticks = index.ticks[selected].tolist()
    return [
        LastStep.model_construct(
            start=start,
            end=end,
            ticks=ticks[first:stop],
            columns={name: values[first:stop] for name, values in columns.items()},
        )
        for (start, end), first, stop in zip(coverage.tolist(), bounds[:-1], bounds[1:], strict=True)
    ]


def _to_json_values(column: pd.Series) -> list[float | bool | str | None]:
    values = column.astype(object) if column.dtype.kind in "fb" else column.astype(object).map(str)
    return values.astype(object).where(column.notna(), None).tolist()
