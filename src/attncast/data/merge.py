"""Merging newer rows into a model's saved panel. A newer value replaces the saved one; a blank replaces nothing."""

from dataclasses import replace

import numpy as np

from attncast.data.panel import MAX_POSITION, Origins, Panel, concatenate_ranges
from attncast.data.plan import Plan
from attncast.data.splits import find_observed_indices
from attncast.errors import DataError
from attncast.io.resampling import MAX_STEPS

type Layer = tuple[Panel, np.ndarray]  # a panel, and the index of each of its series in the merged panel


def merge_panels(saved: Panel, newer: Panel, plan: Plan) -> tuple[Panel, np.ndarray, int]:
    """The saved series followed by any new ones; each series' first new row; and the count of revised values."""
    indices, saved_count = newer.match_series(saved), saved.series_count
    added, ids = np.flatnonzero(indices < 0), saved.ids
    if len(added):
        if ids is None or newer.ids is None:
            raise DataError(
                t"The model has {saved_count:,} series and the data {newer.series_count:,}, but only one of them "
                t"has an id column. Give the new rows the columns that the model was fitted on."
            )
        indices[added], ids = saved_count + np.arange(len(added)), ids.append(newer.ids[added])
    merged = _overlay_panels((saved, np.arange(saved_count)), (newer, indices), saved_count + len(added))
    merged = replace(
        merged, ids=ids, stock_outs=None, latest=max(filter(None, (saved.latest, newer.latest)), default=None)
    )

    offsets = saved.starts - merged.starts[:saved_count]
    first_new_rows = np.append(offsets + saved.lengths, np.zeros_like(added))
    _validate_gaps(merged, first_new_rows, plan)
    old_values = saved.values[saved.get_visible_indices()]
    new_values = merged.values[concatenate_ranges(merged.bounds[:saved_count] + offsets, saved.lengths)]
    prepended_values = merged.values[concatenate_ranges(merged.bounds[:saved_count], offsets)]
    differs = old_values != new_values  # so that `isclose` allocates little
    changed = ~np.isclose(old_values[differs], new_values[differs], rtol=1e-12, atol=0, equal_nan=True)
    return merged, first_new_rows, int(changed.sum() + np.isfinite(prepended_values).sum())


def extend_history(saved: Panel, newer: Panel) -> Panel:
    """The series of `newer`, each merged with its saved rows, and visible up to its last value in `newer`."""
    saved_indices = newer.match_series(saved)
    known = np.flatnonzero(saved_indices >= 0)
    if not np.array_equal(saved_indices[known], np.arange(saved.series_count)):
        saved = saved.select_series(saved_indices[known])
    merged = _overlay_panels((saved, known), (newer, np.arange(newer.series_count)), newer.series_count)
    return merged.mask_from(newer.starts + newer.lengths - merged.starts).mask_trailing_gaps()


def _overlay_panels(lower: Layer, upper: Layer, series_count: int) -> Panel:
    """The `upper` panel, with the rows of the `lower` one where it has no value."""
    starts, first_negative = np.full((2, series_count), MAX_POSITION)
    stops, ends = np.full((2, series_count), -MAX_POSITION)
    for panel, series in (lower, upper):
        np.minimum.at(starts, series, panel.starts)
        np.minimum.at(first_negative, series, panel.first_negative)
        np.maximum.at(stops, series, panel.starts + np.diff(panel.bounds))
        np.maximum.at(ends, series, np.where(panel.lengths > 0, panel.starts + panel.lengths, -MAX_POSITION))
    bounds = np.append(0, np.cumsum(stops - starts))
    if (row_count := bounds[-1]) > 2 * MAX_STEPS:
        raise DataError(t"The new rows are {row_count:,} steps from the model's history. Check their dates.")

    def get_indices(panel: Panel, series: np.ndarray) -> np.ndarray:
        return concatenate_ranges((bounds[:-1] - starts)[series] + panel.starts, np.diff(panel.bounds))

    (panel, series), indices = upper, get_indices(*upper)
    values, covariates = np.full(row_count, np.nan), np.full((row_count, panel.covariates.shape[1]), np.nan)
    values[indices], covariates[indices] = panel.values, panel.covariates
    indices = get_indices(*lower)
    for target, source in ((values, lower[0].values), (covariates, lower[0].covariates)):
        np.copyto(rows := target[indices], source, where=np.isnan(rows))
        target[indices] = rows
    if (stock_outs := panel.stock_outs) is not None:
        own = series[stock_outs.series]
        stock_outs = Origins(own, panel.to_positions(stock_outs) - starts[own])
        values[bounds[own] + stock_outs.rows] = np.nan
    arrays = starts, bounds, np.maximum(ends, starts) - starts, values, covariates, first_negative
    return Panel(panel.calendar, panel.ids, *arrays, panel.latest, panel.schema, stock_outs)


def _validate_gaps(panel: Panel, first_new_rows: np.ndarray, plan: Plan) -> None:
    """Reject a few rows after a long gap: a mistyped year would become the origin of every later forecast."""
    indices = find_observed_indices(panel, first_new_rows, panel.lengths)
    origins = panel.to_origins(indices)
    gaps = origins.rows - panel.find_last_observed(origins)
    remaining_counts = np.searchsorted(indices, panel.bounds[origins.series + 1]) - np.arange(len(indices))
    isolated = (gaps > plan.context) & (remaining_counts < plan.min_observed_count)
    for index in np.flatnonzero(isolated & (first_new_rows[origins.series] > 0)):
        timestamp = panel.calendar.to_timestamps(panel.to_positions(origins)[[index]]).astype(str)[0]
        series, gap = panel.describe_series(origins.series[index]), gaps[index]
        raise DataError(
            t"The row at {timestamp} of {series} comes after a gap of {gap:,} steps. Check its date. "
            t"If the gap is real, give at least {plan.min_observed_count} rows after it."
        )
