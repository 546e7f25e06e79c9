"""Reads any source into a tidy table: parses its columns, decides what its rows mean, and puts them on a calendar."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.config.keywords import ReadKeywords
from attncast.config.read_options import ReadOptions
from attncast.config.validation import validate_config
from attncast.errors import DataError
from attncast.formatting import format_count, format_list
from attncast.io import resampling
from attncast.io.alignment import validate_saved_calendar
from attncast.io.numbers import validate_magnitude
from attncast.io.parsed_table import ParsedTable
from attncast.io.parsing import extract_index, parse_covariates, parse_source, resolve_columns
from attncast.io.roles import COMMON_DUPLICATE_FRACTION
from attncast.io.rows import RowIndex, SourceRows
from attncast.io.schema import STOCK_OUT, TableSchema
from attncast.io.semantics import infer_additivity, infer_semantics
from attncast.io.sentinels import mask_sentinels
from attncast.io.sources import open_source
from attncast.io.table import OFFSETS_ATTRIBUTE, TARGET_ATTRIBUTE
from attncast.translation import translate

UNITS_ATTRIBUTE = "units"  # the `DataFrame.attrs` key of a future table's units, by column


def read(path: Any, **options: Unpack[ReadKeywords]) -> pd.DataFrame:
    """Read a file as a table of [unique_id], ds, y and its other columns, with one row per series and step.

    Missing values are not filled. Irregular readings keep their timestamps unless `freq` or `aggregate` is given.

    Args:
        path: A file, or a pandas, Polars or Arrow table.
        **options: The fields of `ReadOptions`, such as `target`, `time` and `id`.
    """
    parsed = _interpret_rows(parse_source(open_source(path, validate_config(ReadOptions, options))))
    if parsed.calendar.spacing == "irregular" and not (parsed.options.aggregate or parsed.schema.is_additive):
        frame = resampling.merge_duplicates(parsed.rows, parsed.schema, []).to_frame()
    else:
        frame = _resample_table(parsed).frame
    if parsed.calendar.offsets:
        frame.attrs[OFFSETS_ATTRIBUTE] = parsed.calendar.offsets
    if parsed.options.target not in (None, "y"):
        frame.attrs[TARGET_ATTRIBUTE] = parsed.options.target
    return frame.drop(columns=STOCK_OUT) if STOCK_OUT in frame else frame


def read_table(
    source: Any, options: ReadOptions, *, fill_zero: bool = False, covariates: Sequence[str] | None = None
) -> ParsedTable:
    """Read `source` onto its own inferred calendar.

    `fill_zero` makes every step with no value 0. `covariates` are the only other columns that the caller needs.
    """
    return _resample_table(_interpret_rows(parse_source(open_source(source, options), covariates), fill_zero))


def read_source_rows(source: Any, options: ReadOptions, calendar: Calendar) -> ParsedTable:
    """Read rows for a saved model, and leave it to the model's schema to put them on `calendar`."""
    return parse_source(replace(open_source(source, options), calendar=calendar))


def align_table(parsed: ParsedTable, fill_zero: bool = False) -> ParsedTable:
    """The result of `read_source_rows` with one row per step, by rules inferred from its own rows."""
    return parsed if parsed.is_aligned else _resample_table(_interpret_rows(parsed, fill_zero, parsed.calendar))


def read_future_table(source: Any, options: ReadOptions, calendar: Calendar) -> pd.DataFrame:
    """Read the covariates of the future steps as [unique_id], ds and the other columns."""
    table = open_source(source, options.model_copy(update={"target": None}))
    table.columns.pop("y", None)
    table.calendar = calendar
    try:
        resolve_columns(table, options.id, "unique_id")
    except DataError:  # a table without ids applies to every series
        table.override_options(id=None)
    index, _, time = extract_index(table, [])
    if not time:
        raise DataError("The future table needs a time column, to say which step each row is for.")
    if options.id is not None and index.ids is None and np.mean(~index.first_occurrences) > COMMON_DUPLICATE_FRACTION:
        raise DataError(t"Dates repeat in the future table. Add the column {options.id!r} to tell its series apart.")
    columns, units = parse_covariates(table)
    rows = SourceRows(_floor_finer_rows(index, calendar), pd.DataFrame(columns, table.row_numbers))
    rows, schema = mask_sentinels(rows, TableSchema(), options, [])
    frame = resampling.resample_rows(rows, calendar, schema, None, []).rows.to_frame()
    frame.attrs[UNITS_ATTRIBUTE] = units
    return frame


def _floor_finer_rows(index: RowIndex, calendar: Calendar) -> RowIndex:
    """Rows at a finer step than `calendar` belong to the step that has begun, not to the nearest one."""
    ticks = calendar.to_ticks(index.timestamps)
    gaps, positions = np.diff(ticks)[index.same_series], calendar.floor_ticks(ticks)
    if calendar.spacing != "regular" or not gaps.any() or np.median(gaps[gaps > 0]) > calendar.duration / 2:
        return index
    is_closed = (ticks - calendar.to_grid_ticks(positions) >= calendar.duration) & bool(calendar.opening)
    # A closed day keeps its own date, by which it is then left out.
    closed_days = index.timestamps.normalize() if calendar.is_dated else index.timestamps
    return replace(index, timestamps=calendar.to_timestamps(positions).where(~is_closed, closed_days))


def _interpret_rows(parsed: ParsedTable, fill_zero: bool = False, calendar: Calendar | None = None) -> ParsedTable:
    """Mask the missing values, and infer the schema and, unless it is given, the calendar."""
    options, notes, name = parsed.options, list(parsed.notes), parsed.target or "y"
    schema = parsed.schema.model_copy(update={"blank_is_zero": fill_zero})
    is_additive = infer_additivity(schema, options)
    rows, schema = mask_sentinels(
        parsed.rows, schema.model_copy(update={"is_additive": bool(is_additive)}), options, notes
    )
    validate_magnitude(name, rows.values)
    if calendar is None:
        rows = _drop_blank_series(rows, name, notes)
    else:
        validate_saved_calendar(rows.index, calendar, schema.is_additive)
    offsets = parsed.offsets if len(parsed.offsets) > 1 else ()
    inferred, schema = infer_semantics(rows, schema, options, offsets, parsed.has_time, calendar)
    if calendar is None and inferred.offsets:
        notes.append(translate(t"The UTC offset changes. {inferred.zone} carries on; --timezone names the real zone."))
    if calendar is None and (schema.aggregate or is_additive is not None):
        notes.append(schema.describe())
    return replace(parsed, rows=rows, calendar=inferred, schema=schema, notes=notes)


def _drop_blank_series(rows: SourceRows, name: str, notes: list[str]) -> SourceRows:
    index, is_blank = rows.index, np.isnan(rows.values)
    if not is_blank.any():
        return rows
    if is_blank.all():
        raise DataError(t"The column {name!r} holds no numbers. Choose another with --target.")
    count = format_count(int(is_blank.sum()), "row")
    notes.append(translate(t"{name!r} has no value in {count}."))
    has_values = ~np.logical_and.reduceat(is_blank, index.bounds[:-1])
    if index.ids is None or has_values.all():
        return rows
    names = format_list(index.ids[~has_values])
    notes.append(translate(t"Left out the series {names}, with no values at all."))
    return rows.select_rows(has_values[index.series]).drop_empty_series()


def _resample_table(parsed: ParsedTable) -> ParsedTable:
    source, calendar, schema = parsed.rows, parsed.calendar, parsed.schema
    coverage = resampling.compute_coverage(source, calendar, schema, parsed.span)
    steps = resampling.resample_rows(source, calendar, schema, coverage, parsed.notes)
    rows = steps.rows
    if coverage is not None and parsed.has_time:
        last_steps = resampling.collect_last_steps(source, calendar, schema, coverage)
        schema = schema.model_copy(update={"last_steps": dict(zip(source.index.keys, last_steps, strict=True))})
    if steps.is_partial.any() and schema.needs_whole_steps:
        # An unfinished step keeps its row only for the covariates that blank rows give it.
        has_blanks = np.isin(steps.positions, source.index.locate_rows(calendar).positions[np.isnan(source.values)])
        rows = rows.select_rows(~steps.is_partial | has_blanks)
        if rows.frame.empty:
            step = calendar.describe()
            raise DataError(t"The rows cover no whole step ({step}). Give more rows, or a shorter --freq.")
    return replace(
        parsed, rows=rows.drop_empty_series(), schema=schema, duplicate_count=steps.merged_count, is_aligned=True
    )
