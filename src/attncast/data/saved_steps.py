"""Where newer source rows meet a model's saved steps: the last one may be unfinished, and the others are whole."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from attncast.calendar.timestamps import from_ticks
from attncast.data.panel import MAX_POSITION, Panel
from attncast.formatting import format_count
from attncast.io.resampling import ADDED_ROW, Steps, collect_last_steps
from attncast.io.rows import RowIndex, SourceRows
from attncast.io.schema import LastStep, TableSchema
from attncast.translation import translate

type Record = tuple[int, int, dict[str, Any]]  # a row's series, tick and cells
RECENT_STEP_COUNT = 100
MIN_ZERO_RUN_PROBABILITY = 0.01  # a series with no newer row gets zeros if its history makes them this likely
MIN_EXPORT_STEP_COUNT = 8  # fewer steps among the saved ones are corrections, not a new export of their dates
MIN_RESENT_FRACTION = 0.7  # of a timestamp's saved values, for newer rows to be another export of it


class NewerRows(NamedTuple):
    rows: SourceRows
    matches: np.ndarray  # (series,) index in the saved panel, or -1
    coverage: np.ndarray  # (series, 2) the first and last tick that the rows cover
    resume_positions: np.ndarray  # (series,) of the saved step whose rows are included, or MAX_POSITION


def get_recent_values(saved: Panel, series: int) -> np.ndarray:
    """The last saved values of a series; a single NaN for one that has none."""
    values = saved.get_values(series)[-RECENT_STEP_COUNT:] if series >= 0 else np.empty(0)
    return values if len(values) else np.full(1, np.nan)


def add_idle_series(saved: Panel, newer: NewerRows) -> NewerRows:
    """An event log has no row for a series in which nothing happened. Add those series, still with no rows."""
    if saved.ids is None or newer.rows.index.ids is None:
        return newer
    (start, end), idle = newer.coverage[0].tolist(), []
    for series in np.setdiff1d(range(saved.series_count), newer.matches):
        step = saved.schema.last_steps.get(str(saved.ids[series]))
        if step and start - saved.schema.max_gap <= step.end < end:
            step_count = (end - step.end) / saved.calendar.duration
            if np.mean(get_recent_values(saved, series) == 0) ** step_count >= MIN_ZERO_RUN_PROBABILITY:
                idle.append(series)
    if not idle:
        return newer
    index = replace(newer.rows.index, ids=newer.rows.index.ids.append(saved.ids[idle]))
    matches = np.append(newer.matches, idle)
    coverage = np.tile((start, end), (len(matches), 1))
    return NewerRows(newer.rows._replace(index=index), matches, coverage, np.full(len(matches), MAX_POSITION))


def resume_last_steps(saved: Panel, newer: NewerRows) -> tuple[NewerRows, dict[str, LastStep]]:
    """Add the saved rows of each series' last step that `newer` continues. Also returns the new last steps."""
    index, calendar, schema = newer.rows.index, saved.calendar, saved.schema
    saved_keys = [""] if saved.ids is None else saved.ids.astype(str).tolist()
    keys = [saved_keys[match] if match >= 0 else key for match, key in zip(newer.matches, index.keys, strict=True)]
    steps, coverage = [schema.last_steps.get(key) for key in keys], newer.coverage.copy()
    ends = np.array([step.end if step else end for step, end in zip(steps, coverage[:, 1], strict=True)])
    saved_positions, (first_positions, last_positions) = calendar.bin_ticks(ends), map(calendar.bin_ticks, coverage.T)
    is_current = last_positions >= saved_positions
    is_resumed = is_current & (coverage[:, 0] - ends <= schema.max_gap) & np.array([bool(step) for step in steps])
    resumed = {series: schema.last_steps[keys[series]] for series in np.flatnonzero(is_resumed).tolist()}
    is_kept, records = _resolve_overlaps(newer.rows, resumed, schema)

    value_counts = np.bincount(index.series[~np.isnan(newer.rows.values)], minlength=len(keys))
    has_values = (value_counts > 0) | ((np.diff(index.bounds) == 0) & schema.is_event_log)
    coverage[is_resumed, 1] = np.where(has_values, np.maximum(coverage[:, 1], ends), ends)[is_resumed]
    step_ticks = replace(index, timestamps=calendar.to_timestamps(saved_positions)).ticks
    for series in np.flatnonzero(is_resumed & (first_positions >= saved_positions)).tolist():
        coverage[series, 0] = min(coverage[series, 0], resumed[series].start)
        if schema.is_event_log and not resumed[series].ticks:  # so that the zeros start here
            records.append((series, step_ticks[series], {"y": 0.0}))
    rows = _insert_rows(newer.rows if is_kept.all() else newer.rows.select_rows(is_kept), records, calendar.zone)
    last_steps = zip(keys, collect_last_steps(rows, calendar, schema, coverage), is_current, strict=True)
    return (
        NewerRows(rows, newer.matches, coverage, np.where(is_resumed, saved_positions, MAX_POSITION)),
        schema.last_steps | {key: step for key, step, is_last in last_steps if is_last},
    )


def _resolve_overlaps(
    rows: SourceRows, steps: dict[int, LastStep], schema: TableSchema
) -> tuple[np.ndarray, list[Record]]:
    """A mask of the newer `rows` to keep, and the saved rows to keep of `steps`, which are by series.

    Newer rows replace the saved ones of their timestamp, except that a blank replaces no value.
    """
    ticks, values, bounds = rows.index.ticks, rows.values, rows.index.bounds
    is_kept, records = np.ones(len(ticks), bool), []
    for series, step in steps.items():
        if not step.ticks:
            continue
        own_ticks, own_values = (array[bounds[series] : bounds[series + 1]] for array in (ticks, values))
        first, stop = own_ticks.searchsorted((step.ticks[0], step.ticks[-1] + 1))
        overlap = list(zip(own_ticks[first:stop].tolist(), np.isnan(own_values[first:stop]).tolist(), strict=True))
        replaced, blank = ({tick for tick, is_blank in overlap if is_blank == flag} for flag in (False, True))
        saved = list(zip(step.ticks, step.columns["y"], strict=True))
        valued = {tick for tick, value in saved if value is not None}
        is_own_kept = is_kept[bounds[series] + first : bounds[series] + stop]
        is_own_kept[:] = [not (is_blank and tick in valued) for tick, is_blank in overlap]
        if (
            schema.rows_per_timestamp > 1
            and replaced == {last := step.ticks[-1]}
            and np.isnan(own_values[:first]).all()
        ):
            is_new = [row == (last, False) for row in overlap]
            old = np.array([value for tick, value in saved if tick == last], float)
            relation = _compare_rows(old, own_values[first:stop][is_new], schema)
            replaced = replaced if relation == "export" else set()
            is_own_kept[is_new] = relation != "repeat"
        for row, (tick, value) in enumerate(saved):
            if tick not in replaced and not (value is None and tick in blank):
                records.append((series, tick, {name: cells[row] for name, cells in step.columns.items()}))
    return is_kept, records


def _compare_rows(old: np.ndarray, new: np.ndarray, schema: TableSchema) -> Literal["repeat", "rest", "export"]:
    """Whether `new` values of the last saved timestamp were sent before, are its other rows, or are all its rows."""
    is_varied = len({*old, *new}) > 1
    if is_varied and np.array_equal(old[-len(new) :], new):
        return "repeat"
    if is_varied and not schema.has_fixed_row_count:
        is_rest = len(new) < len(old) or np.mean(new[: len(old)] == old) < MIN_RESENT_FRACTION
    else:
        is_rest = abs(len(old) + len(new) - schema.rows_per_timestamp) < abs(len(new) - schema.rows_per_timestamp)
    return "rest" if is_rest else "export"


def _insert_rows(rows: SourceRows, records: list[Record], zone: str | None) -> SourceRows:
    """`rows` with one more for each record."""
    if not records:
        return rows
    (index, frame), (series, ticks, cells) = rows, zip(*records, strict=True)
    columns = {}
    for name in dict.fromkeys([*frame, *cells[0]]):
        column = frame[name] if name in frame else pd.Series(np.nan, frame.index)
        dtype = float if column.dtype.kind in "fb" else object
        added = np.array([row.get(name) for row in cells], dtype)
        columns[name] = np.append(added, column.to_numpy(dtype, na_value=np.nan))
    all_series, all_ticks = np.append(series, index.series), np.append(ticks, index.ticks)
    order = np.lexsort((all_ticks, all_series))
    timestamps = from_ticks(all_ticks[order], zone) if index.is_dated else pd.Index(all_ticks[order])
    frame = pd.DataFrame(columns, np.append([ADDED_ROW] * len(records), frame.index)).take(order)
    return SourceRows(RowIndex(all_series[order], index.ids, timestamps), frame)


def protect_saved_steps(saved: Panel, newer: NewerRows, steps: Steps, notes: list[str]) -> SourceRows:
    """The rows of `steps`, with blanks where the model has a step whole and `newer` has it in part, or not at all."""
    (index, frame), positions, calendar = steps.rows, steps.positions, saved.calendar
    matches = newer.matches[index.series]
    rows = positions - saved.starts[matches]
    saved_values = saved.values.take(saved.bounds[matches] + rows, mode="clip")
    is_saved = (matches >= 0) & (rows >= 0) & (rows < saved.lengths[matches]) & ~np.isnan(saved_values)
    is_saved &= positions < newer.resume_positions[index.series]
    has_rows, is_partial = is_saved & (frame.index != ADDED_ROW), steps.is_partial
    is_export = has_rows.sum() >= max(MIN_EXPORT_STEP_COUNT, np.count_nonzero(saved_values[is_saved]) / 2)
    if saved.schema.is_event_log and saved.schema.rows_per_step > 1 and np.ptp(positions):
        # Rows of several steps may start or end anywhere within one, which then has less than the model's.
        is_edge = (positions[:, None] == np.stack([*map(calendar.bin_ticks, newer.coverage.T)], 1)[index.series]).any(1)
        is_partial = is_partial | (is_edge & (frame["y"].to_numpy() < saved_values))
    is_kept = is_saved & (is_partial | ~(steps.is_spanned | is_export))
    if count := int((is_kept & has_rows).sum()):
        step_count = format_count(count, calendar.unit)
        notes.append(translate(t"The rows cover only part of {step_count} that the model has whole, which it keeps."))
    frame = frame.mask(np.broadcast_to(is_kept[:, None], frame.shape))
    # An unfinished first step is no part of the history. A series keeps one row, to stay in the table.
    is_leading = is_partial & frame["y"].isna().to_numpy() & (rows < 0) & np.append(index.same_series, False)
    return SourceRows(index, frame).select_rows(~is_leading)
