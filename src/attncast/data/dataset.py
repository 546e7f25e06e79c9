"""A parsed table in the form that a model is fitted on: a panel plus its covariates."""

from collections.abc import Iterator
from string.templatelib import Template
from typing import NamedTuple

import numpy as np

from attncast.config.settings import Settings
from attncast.data.covariates import Covariate, choose_covariates, find_unused_columns
from attncast.data.events import generate_calendar_notes, mask_excluded
from attncast.data.panel import Panel, build_panel
from attncast.data.splits import compute_split_lengths
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io import ParsedTable
from attncast.io.rows import SourceRows
from attncast.io.schema import STOCK_OUT, TableSchema
from attncast.translation import translate

FILL_DESCRIPTIONS = {
    "seasonal": t"filled from the window's seasonal profile, if any, and its neighbours",
    "linear": t"filled linearly",
    "forward": t"filled with the last value",
    "zero": t"filled from their neighbours",
    "skip": t"windows that hold one are left out of training",
}


class Dataset(NamedTuple):
    parsed: ParsedTable
    panel: Panel
    covariates: tuple[Covariate, ...]
    notes: list[str]


def build_dataset(parsed: ParsedTable, settings: Settings, test_fraction: float = 0.0) -> Dataset:
    """Categories are learned from the rows before the last `test_fraction` of each series."""
    panel = build_panel(parsed.rows, parsed.calendar, schema=parsed.schema.select_columns(()))
    if not panel.lengths.any():
        raise DataError("The target column holds no number to learn from.")
    covariates: tuple[Covariate, ...] = ()
    if settings.future or settings.past or settings.static:
        known_rows = compute_split_lengths(panel.lengths, test_fraction, settings.lead - 1 + (settings.horizon or 1))
        panel, covariates = _add_covariates(parsed, panel, settings, known_rows)
    if settings.last:
        panel = panel.keep_last_rows(settings.last)
    unused_columns = [name for name in find_unused_columns(parsed.rows.frame, covariates) if name != STOCK_OUT]
    notes = [*generate_calendar_notes(panel, settings), *_generate_notes(panel, covariates, settings, unused_columns)]
    return Dataset(parsed, mask_excluded(panel, settings), covariates, [*parsed.notes, *map(translate, notes)])


def encode_covariates(dataset: Dataset, settings: Settings, known_rows: np.ndarray) -> Dataset:
    """`dataset` with covariates whose categories come from the first `known_rows` of each series in its panel."""
    panel, covariates = _add_covariates(dataset.parsed, dataset.panel, settings, known_rows)
    if settings.last:
        panel = panel.keep_last_rows(settings.last)
    return dataset._replace(panel=mask_excluded(panel, settings), covariates=covariates)


def _add_covariates(
    parsed: ParsedTable, panel: Panel, settings: Settings, known_rows: np.ndarray
) -> tuple[Panel, tuple[Covariate, ...]]:
    index, frame = rows = parsed.rows
    is_known = index.locate_rows(parsed.calendar).positions < (panel.starts + known_rows)[index.series]
    covariates = choose_covariates(frame[is_known].reset_index(drop=True), settings)
    schema = add_static_labels(parsed.schema.select_columns([item.name for item in covariates]), rows, covariates)
    return build_panel(rows, parsed.calendar, covariates, schema), covariates


def add_static_labels(schema: TableSchema, rows: SourceRows, covariates: tuple[Covariate, ...]) -> TableSchema:
    """`schema` with each series' last label in each static column of `rows`."""
    (index, frame), labels = rows, dict(schema.static_labels)
    for covariate in covariates:
        if covariate.role == "static" and index.ids is not None:
            last = covariate.get_column(frame).groupby(index.series).last().dropna()
            texts = {
                str(key): str(value).removesuffix(".0") for key, value in zip(index.ids[last.index], last, strict=True)
            }
            labels[covariate.name] = labels.get(covariate.name, {}) | texts
    return schema.model_copy(update={"static_labels": labels})


def _generate_notes(
    panel: Panel, covariates: tuple[Covariate, ...], settings: Settings, unused_columns: list[str]
) -> Iterator[Template]:
    if settings.last:
        yield t"Only the newest {settings.last:,} rows are used."
    if unused_columns:
        names = format_list(unused_columns)
        if panel.series_count == 1:
            yield t"Columns left out: {names}. Name them in --future or --past to use them."
        else:
            yield t"Columns left out: {names}. Name them in --future, --past or --static to use them."
    indices = panel.get_visible_indices()
    missing = np.isnan(panel.values[indices])
    if missing_count := np.count_nonzero(missing):
        step_count, method = len(indices), translate(FILL_DESCRIPTIONS[settings.fill])
        yield t"{missing_count:,} of {step_count:,} steps lack a value: {method}; never scored."
    for covariate, column in zip(covariates, panel.covariates.T, strict=True):
        if blank_count := np.count_nonzero(np.isnan(column[indices]) & ~missing):
            yield t"Column {covariate.name!r} has {blank_count:,} blanks: its last value, or its mean, stands in."
    if settings.outliers != "keep":
        yield t"Outliers are clipped within each window ({settings.outliers} rule); scores use the real values."
    if settings.smooth > 1:
        yield t"Windows are smoothed over {settings.smooth} steps; scores use the real values."
