"""Puts newer source rows on a saved model's calendar, by the schema that its training rows were read with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from attncast.calendar.timestamps import from_ticks
from attncast.data.covariates import Covariate
from attncast.data.panel import MAX_POSITION, Panel, match_ids
from attncast.data.saved_steps import (
    NewerRows,
    add_idle_series,
    get_recent_values,
    protect_saved_steps,
    resume_last_steps,
)
from attncast.io import ParsedTable, resampling
from attncast.io.alignment import validate_saved_calendar
from attncast.io.ids import respell_ids
from attncast.io.numbers import validate_magnitude
from attncast.io.rows import SourceRows
from attncast.io.schema import STOCK_OUT, TableSchema
from attncast.io.semantics import has_regular_repeats, infer_semantics
from attncast.io.sentinels import mask_sentinels
from attncast.io.units import match_saved_unit
from attncast.io.zones import extend_calendar


def align_newer_rows(saved: Panel, parsed: ParsedTable, covariates: Sequence[Covariate]) -> ParsedTable:
    """`parsed` with one row per step, and the calendar and schema that `saved` has once it includes these rows."""
    calendar, notes = extend_calendar(saved.calendar, parsed.offsets, saved.latest), list(parsed.notes)
    saved = replace(saved, calendar=calendar)
    rows = _match_saved_table(saved, parsed, covariates)
    matches = match_ids(rows.index.ids, saved.ids)
    validate_saved_calendar(rows.index, calendar, saved.schema.absent_is_zero)
    rows, schema = _mask_codes(saved, parsed, rows, matches, notes)
    rules, last_steps = _choose_rules(saved, parsed, rows, matches, schema), schema.last_steps
    if rules.source_calendar and not schema.max_gap and rules.max_gap:  # a format-1 model keeps what these rows show
        schema = rules
    if rules.aggregate == "count":
        rows = rows.replace_values(rows.values * 0 + 1)
    coverage = resampling.compute_coverage(rows, calendar, rules, parsed.span)
    if coverage is not None and parsed.has_time:
        newer = NewerRows(rows, matches, coverage, np.full(len(matches), MAX_POSITION))
        if rules.max_gap:
            newer = add_idle_series(saved, newer) if rules.is_event_log and parsed.span else newer
            newer, last_steps = resume_last_steps(saved, newer)
        else:  # whole steps replace the saved rows of an unfinished one
            replaced = {""} if saved.ids is None else set(saved.ids[matches[matches >= 0]].astype(str))
            last_steps = {key: step for key, step in last_steps.items() if key not in replaced}
        steps = resampling.resample_rows(newer.rows, calendar, rules, newer.coverage, notes)
        rows = protect_saved_steps(saved, newer, steps, notes)
    else:
        rows = resampling.resample_rows(rows, calendar, rules, coverage, notes).rows
    changes = {"last_steps": last_steps, "id_parts": parsed.schema.id_parts | schema.id_parts}
    schema = schema.model_copy(update=changes).select_columns([covariate.name for covariate in covariates])
    return replace(
        parsed, rows=rows.drop_empty_series(), calendar=calendar, schema=schema, notes=notes, is_aligned=True
    )


def _match_saved_table(saved: Panel, parsed: ParsedTable, covariates: Sequence[Covariate]) -> SourceRows:
    """The rows with only the model's columns, and with its column names, units, ids and UTC offset."""
    (index, frame), schema = parsed.rows, saved.schema
    if index.ids is not None and saved.ids is not None:
        index = replace(index, ids=respell_ids(index.ids, saved.ids))
    if saved.calendar.zone != parsed.calendar.zone:
        index = replace(index, timestamps=from_ticks(index.ticks, saved.calendar.zone))
    absent = [item.name for item in covariates if item.role == "static" and not item.has_column(frame)]
    if absent and (match_ids(index.ids, saved.ids) >= 0).all():  # the saved rows hold them
        frame = frame.assign(**dict.fromkeys(absent, np.nan))
    columns, saved_values = {name: frame[name] for name in ("y", STOCK_OUT) if name in frame}, {"y": saved.values}
    for covariate, values in zip(covariates, saved.covariates.T, strict=True):
        columns[covariate.name], saved_values[covariate.name] = covariate.get_column(frame), values
    arrays = {name: column.array for name, column in columns.items()}
    for name, values in saved_values.items():
        unit, saved_unit = parsed.schema.units.get(columns[name].name, ""), schema.units.get(name, "")
        if columns[name].dtype.kind == "f" and unit != saved_unit:
            is_sum, label = name == "y" and schema.is_additive, (parsed.target or name) if name == "y" else name
            row_values = values / schema.rows_per_step if is_sum else values
            arrays[name] = match_saved_unit(columns[name].to_numpy(), unit, row_values, saved_unit, label)
    return SourceRows(index, pd.DataFrame(arrays, frame.index, copy=False))


def _mask_codes(
    saved: Panel, parsed: ParsedTable, rows: SourceRows, matches: np.ndarray, notes: list[str]
) -> tuple[SourceRows, TableSchema]:
    def get_history(series: int) -> np.ndarray:
        if (match := matches[series]) < 0:
            return np.empty(0)
        first = rows.index.locate_rows(saved.calendar).positions[rows.index.bounds[series]] - saved.starts[match]
        return saved.get_values(match)[: max(0, first) if parsed.has_time else None]

    rows, schema = mask_sentinels(rows, saved.schema, parsed.options, notes, get_history)
    validate_magnitude(parsed.target or "y", rows.values)
    return rows, schema


def _choose_rules(
    saved: Panel, parsed: ParsedTable, rows: SourceRows, matches: np.ndarray, schema: TableSchema
) -> TableSchema:
    """`schema`, as it applies to these rows."""
    aggregate = parsed.options.aggregate or schema.aggregate
    is_unknown = aggregate not in (None, "mean", "last") and not schema.max_gap  # format 1 saved only the options
    max_gap = schema.max_gap
    if is_unknown or (aggregate is None and has_regular_repeats(rows, schema.is_additive)):
        _, own = infer_semantics(rows, schema, parsed.options, saved.calendar.offsets, parsed.has_time, saved.calendar)
        names = ("source_calendar", "row_margins", "rows_per_step")
        schema = schema.model_copy(update={name: getattr(own, name) for name in names})
        aggregate, max_gap = own.aggregate, own.max_gap if is_unknown else 0
    if (schema.source_calendar or aggregate == "count") and _are_whole_steps(saved, rows, matches, schema, aggregate):
        return schema.model_copy(update={"aggregate": "last", "source_calendar": None, "max_gap": 0})
    return schema.model_copy(update={"aggregate": aggregate, "max_gap": max_gap})


def _are_whole_steps(
    saved: Panel, rows: SourceRows, matches: np.ndarray, schema: TableSchema, aggregate: str | None
) -> bool:
    """Whether the rows are already combined per step, like those that `read` returns."""
    index, calendar = rows.index, saved.calendar
    if not index.first_occurrences.all() or not index.locate_rows(calendar).is_exact:
        return False
    min_count = 2 if schema.is_event_log else 1  # a regular source would have rows between these
    if len(steps := index.compute_steps(calendar)) >= min_count and (steps == 1).all():
        return True
    if aggregate not in ("sum", "count") or not (matches >= 0).any():
        return False
    # One or two rows on a step's own date: a total is about as large as the saved steps.
    recent = (get_recent_values(saved, match) for match in matches)
    expected = np.array([np.nansum(np.abs(values)) / len(values) for values in recent])
    is_large = np.nansum(np.abs(rows.values)) > 0.5 * expected[index.series].sum()
    return bool(is_large and (schema.rows_per_step >= 3 or not schema.max_gap))
