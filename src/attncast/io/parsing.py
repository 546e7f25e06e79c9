"""Gives each column of a raw table its role, and parses it. The result still has the source's own rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.config.read_options import ColumnSelector, ReadOptions
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io import alignment
from attncast.io.ids import SeriesKeys, extract_keys, join_keys, list_ambiguous_ids, merge_case_variants
from attncast.io.names import deduplicate_names, find_column, find_columns, normalize_name
from attncast.io.numbers import is_numeric_column, parse_measurements, validate_unit_column
from attncast.io.parsed_table import ParsedTable
from attncast.io.redundancy import drop_copied_rows, drop_subtotals
from attncast.io.roles import infer_id_columns, infer_target, is_row_counter
from attncast.io.rows import RowIndex, SourceRows, Span
from attncast.io.schema import STOCK_OUT, TableSchema
from attncast.io.sentinels import mask_future_zeros
from attncast.io.table import RawTable, is_blank, is_text, match_cells
from attncast.io.time_columns import extract_timestamps
from attncast.io.wide import melt_wide_table
from attncast.io.zones import apply_timezone
from attncast.translation import translate

PLACEHOLDER_NAME = re.compile(r"y|column \d+|\d+")  # given to a column that has no name in the source


def parse_source(table: RawTable, covariates: Sequence[str] | None = None) -> ParsedTable:
    """Several targets repeat the other columns, so only `covariates` are kept."""
    given, is_wide = table.options, melt_wide_table(table)
    targets, stock_outs = _resolve_targets(table), _resolve_availability(table)
    index, keys, time = extract_index(table, [*targets, *stock_outs])
    ids = list(keys.parts)
    flags = {STOCK_OUT: _extract_stock_outs(table, *stock_outs)} if stock_outs else {}
    targets = targets or _infer_targets(table, index, covariates or ())
    for name in targets:
        validate_unit_column(table, name, index.series)
    parsed = [_extract_target(table, name) for name in targets] or [(np.ones(len(index.series)), "")]
    if len(targets) > 1 and covariates is not None:
        _drop_unused_columns(table, covariates)
    columns, units = parse_covariates(table)
    columns, row_numbers = columns | flags, table.row_numbers
    values = np.concatenate([values for values, _ in parsed])
    if len(targets) > 1:
        keys = _add_target_key(keys, targets)
        series, labels = join_keys(keys)
        order = np.argsort(series, kind="stable")
        source_rows = order % len(row_numbers)
        index, row_numbers = RowIndex(series[order], labels, index.timestamps[source_rows]), row_numbers[source_rows]
        columns, values = {name: cells[source_rows] for name, cells in columns.items()}, values[order]
    values = mask_future_zeros(values, index, table.notes)
    if len(target_units := {unit for _, unit in parsed}) == 1:
        units["y"] = target_units.pop()
    schema = TableSchema(
        target=None if targets == ["y"] and is_wide else ",".join(targets) or None,
        units={name: unit for name, unit in units.items() if unit},
        id_columns={name: pd.api.types.is_integer_dtype(labels) for name, labels in keys.parts.items()},
        id_parts=list_ambiguous_ids(keys),
    )
    targets, time = ([], []) if is_wide else (targets, time)
    return ParsedTable(
        drop_subtotals(SourceRows(index, pd.DataFrame({"y": values} | columns, row_numbers, copy=False)), table.notes),
        table.calendar or Calendar(step=1),
        schema,
        time=",".join(time) or None,
        id=",".join(ids) or None,
        options=_resolve_options(table, given, targets, time, ids),
        notes=table.notes,
        span=_compute_span(index, values),
        offsets=table.offsets,
    )


def _compute_span(index: RowIndex, values: np.ndarray) -> Span | None:
    observed = index.select_rows(~is_missing) if (is_missing := np.isnan(values)).any() else index
    timestamps, ticks = observed.timestamps, observed.ticks
    return [timestamps[ticks.argmin()], timestamps[ticks.argmax()]] if len(ticks) else None


def _resolve_options(
    table: RawTable, given: ReadOptions, targets: list[str], time: list[str], ids: list[str]
) -> ReadOptions:
    inferred = table.inferred_options
    if ids and list(map(normalize_name, ids)) != ["unique_id"]:
        inferred["id"] = ids if ids[1:] else ids[0]
    if time[1:]:
        inferred["time"] = time
    changes = {name: value for name, value in inferred.items() if getattr(given, name) is None}
    has_names = not any(map(PLACEHOLDER_NAME.fullmatch, targets))
    if targets == ["y"] and table.source_target is not None:  # so that a model accepts the file that `read` was given
        changes["target"] = table.source_target
    elif targets and (has_names or (given.target is None and table.columns)):
        changes["target"] = targets if targets[1:] else targets[0]  # by name, so that no other column takes its place
    return given.model_copy(update=changes)


def resolve_columns(table: RawTable, selector: ColumnSelector | None, tidy_name: str) -> list[str]:
    """The columns that `selector` names. Rows for a saved model may use `tidy_name` instead."""
    try:
        return [] if selector is None else find_columns(selector, table.columns)
    except DataError:
        if not table.has_saved_model or tidy_name not in table.columns:
            raise
        return [tidy_name]


def _resolve_targets(table: RawTable) -> list[str]:
    if table.source_target is not None and table.options.target == table.source_target:
        return ["y"]
    try:
        return resolve_columns(table, table.options.target, "y")
    except DataError:
        if not table.has_saved_model:
            raise
        if all(map(PLACEHOLDER_NAME.fullmatch, table.columns)):
            return []
    target, names = table.options.target, format_list(table.columns)
    raise DataError(
        t"The model forecasts {target!r}, but these rows have only the columns {names}. "
        t"If one of them is the same quantity, name it with --target."
    )


def _resolve_availability(table: RawTable) -> list[str]:
    """The `available` column, which newer rows may lack."""
    if table.options.available is not None:
        try:
            return [find_column(table.options.available, table.columns)]
        except DataError:
            if not table.has_saved_model:
                raise
    return []


def extract_index(table: RawTable, reserved: list[str]) -> tuple[RowIndex, SeriesKeys, list[str]]:
    """Remove the time and id columns and sort the rest by them. Also returns the ids' parts and the time columns."""
    ids = resolve_columns(table, table.options.id, "unique_id")
    ids = ids or [name for name in table.columns if normalize_name(name) == "unique_id"][:1]
    if table.options.time not in (None, "none"):
        table.override_options(time=resolve_columns(table, table.options.time, "ds"))
    timestamps, time = extract_timestamps(table, [*reserved, *ids, "y"])
    if timestamps is not None:
        timestamps = drop_copied_rows(table, timestamps, ids)
        if timestamps[0] > timestamps[-1] and timestamps.is_monotonic_decreasing:
            table.notes.append(translate("The rows came newest first."))
            table.select_rows(np.arange(len(timestamps))[::-1])  # also within a date, which a stable sort would not
            timestamps = timestamps[::-1]
    ids = ids or infer_id_columns(table, timestamps, reserved)
    for name in [*reserved, *ids]:
        if [*reserved, *ids, *time].count(name) > 1:
            raise DataError(t"{name!r} cannot have two roles. Give --target, --time and --id different columns.")
    keys = extract_keys(table, ids)
    if ids and timestamps is not None and table.from_file and not table.has_saved_model:
        keys = merge_case_variants(keys, timestamps)
    series, labels = join_keys(keys)
    if timestamps is None:
        table.notes.append(translate("No column holds dates, so the rows are counted from 0."))
        timestamps = pd.Index(pd.Series(series).groupby(series).cumcount())
    index = RowIndex(series, labels, apply_timezone(table, timestamps, series))
    if (order := index.compute_order()) is not None:
        if not ids:
            table.notes.append(translate("Sorted the rows by time."))
        table.select_rows(order)
        index, keys = index.select_rows(order), keys._replace(series=keys.series[order])
    alignment.validate_date_range(table, index)
    if not table.options.aggregate:
        index = alignment.expand_repeated_dates(table, index)
    return index, keys, time


def _infer_targets(table: RawTable, index: RowIndex, covariates: Sequence[str]) -> list[str]:
    """The target column, or none if the rows are to be counted."""
    if table.options.aggregate == "count":
        return ["y"] if "y" in table.columns else []
    target = infer_target(table, covariates)
    if not is_row_counter(table, target, index):
        return [target]
    if table.options.aggregate:
        raise DataError(t"{target!r} only numbers the rows. Count them with --aggregate count, or give --target.")
    table.notes.append(translate(t"{target!r} only numbers the rows, so they are counted (--aggregate count)."))
    table.inferred_options["aggregate"] = "count"
    return []


def _extract_target(table: RawTable, name: str) -> tuple[np.ndarray, str]:
    """Remove the column `name`, and return its values and unit. A cell to count is 1, unless it is a step's count."""
    if table.options.aggregate == "count" and not (table.has_saved_model and name == "y"):
        return np.where(is_blank(table.columns.pop(name)), np.nan, 1), ""
    parsed = parse_measurements(table, name, strict=True)
    del table.columns[name]
    return parsed


def _extract_stock_outs(table: RawTable, name: str) -> np.ndarray:
    """1 for each row whose column `name` is 0. A blank means that the item was available."""
    column = table.columns.pop(name)
    is_zero = match_cells(column, r"(?i)\s*(0([.,]0*)?|false|no)\s*")
    for row, cell in column[~is_zero & ~match_cells(column, r"(?i)\s*(1([.,]0*)?|true|yes|)\s*")].astype(str).items():
        raise DataError(t"{name!r} must be 1 (available) or 0 (a stock-out), but row {row:,} holds {cell!r}.")
    return is_zero.astype(float)


def _drop_unused_columns(table: RawTable, covariates: Sequence[str]) -> None:
    kept = {find_column(name, table.columns) for name in covariates}
    if unused := [name for name in table.columns if name not in kept]:
        names = format_list(unused)
        table.notes.append(translate(t"Columns left out: {names}. Name them in --future or --past to use them."))
    table.columns = {name: column for name, column in table.columns.items() if name in kept}


def _add_target_key(keys: SeriesKeys, targets: list[str]) -> SeriesKeys:
    """The keys of the rows of all `targets`, end to end: each target is a series of its own."""
    count = max(map(len, keys.parts.values()), default=1)
    parts = {name: labels.take(np.tile(range(count), len(targets))) for name, labels in keys.parts.items()}
    parts[deduplicate_names([*parts, "target"])[-1]] = pd.Index(targets).repeat(count)
    return SeriesKeys((np.arange(len(targets))[:, None] * count + keys.series).ravel(), parts)


def parse_covariates(table: RawTable) -> tuple[dict[str, Any], dict[str, str]]:
    """The remaining columns under their tidy names, and the units of the numeric ones."""
    others = list(table.columns)
    columns: dict[str, Any] = {}
    units = {}
    for tidy_name, name in zip(deduplicate_names(["unique_id", "ds", "y", *others])[3:], others, strict=True):
        column = table.columns[name]
        is_label = isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b"
        if is_text(column) and not table.from_file:  # a code with leading zeros
            is_label = is_label or match_cells(column.iloc[:100], r"0\d.*").any()
        if is_label or not is_numeric_column(column):
            columns[tidy_name] = (column.replace("", None) if table.from_file and is_text(column) else column).array
        else:
            columns[tidy_name], units[tidy_name] = parse_measurements(table, name)
    return columns if table.from_file else {name: cells.copy() for name, cells in columns.items()}, units
