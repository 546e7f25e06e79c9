"""Changes in single series that an update's pooled error would hide: a change of unit, and drift."""

import numpy as np
import pandas as pd

from attncast.data.panel import MAX_POSITION, Origins, Panel, concatenate_ranges
from attncast.data.windows import cut_values
from attncast.models.ensemble import Ensemble
from attncast.models.online_calibration import DRIFT_THRESHOLD, MAX_ERROR_RATIO, get_recent_row_count
from attncast.pipeline.predict import predict_quantiles

MEDIAN_FACTOR, RANGE_FACTOR = 50, 5  # by which rescaled values exceed the history's median and its extremes
FIRST_VALUE_COUNT = 5  # of the new ones: a change of unit is abrupt, whereas growth may go on for many rows
MIN_VALUE_COUNT = 3  # in the history, and in values that are too small, since one value near 0 is common
BLOCK_COUNT = 12  # of earlier rows, with which the recent ones are compared
MIN_BLOCK_LENGTH = 8
MIN_CHANGE_RATIO = 2.0
CHANGE_Z_SCORE = 3.5
MAX_CANDIDATES = 20
MIN_ORIGIN_COUNT, MIN_ERROR_COUNT = 12, 30  # in a sample of the model's errors


def find_rescaled_series(saved: Panel, merged: Panel, first_new_rows: np.ndarray) -> pd.Series:
    """By series index, the factor by which new or revised values are implausibly far from the saved ones."""
    count = saved.series_count
    series = np.repeat(np.arange(count), saved.lengths)
    old = saved.values[saved.get_visible_indices()]
    current = merged.values[
        concatenate_ranges(merged.bounds[:count] + first_new_rows[:count] - saved.lengths, saved.lengths)
    ]
    new_indices, is_revised = merged.get_flat_indices(first_new_rows, merged.lengths), current != old
    new = _get_magnitudes(merged.values[new_indices], merged.to_origins(new_indices).series)
    history = _get_magnitudes(old, series).groupby(level=0).agg(["min", "median", "max", "size"])

    factors = []
    for values in (
        new.groupby(level=0).head(FIRST_VALUE_COUNT),
        _get_magnitudes(current[is_revised], series[is_revised]),
    ):
        table = history.join(values.groupby(level=0).agg(value="median", count="size"), how="inner")
        factor = table["value"] / table["median"]
        is_large = (factor > MEDIAN_FACTOR) & (table["value"] > RANGE_FACTOR * table["max"])
        is_small = (factor < 1 / MEDIAN_FACTOR) & (table["value"] < table["min"] / RANGE_FACTOR)
        is_rescaled = is_large | (is_small & (table["count"] >= MIN_VALUE_COUNT))
        factors.append(factor[is_rescaled & (table["size"] >= MIN_VALUE_COUNT)])
    return pd.concat(factors).groupby(level=0).first()


def _get_magnitudes(values: np.ndarray, series: np.ndarray) -> pd.Series:
    """The absolute values by series index, without zeros, which have no unit, and without NaN."""
    is_kept = np.abs(values) > 0
    return pd.Series(np.abs(values[is_kept]), series[is_kept])


def find_drifted_series(model: Ensemble, panel: Panel, first_new_rows: np.ndarray) -> np.ndarray:
    """The indices of the series whose recent errors far exceed their own earlier ones, the largest change first.

    A naive forecast screens every series, and the model then confirms that it did not foresee the change either.
    """
    series = np.flatnonzero((first_new_rows > 0) & (first_new_rows < panel.lengths))
    if not len(series):
        return series
    length, period = model.plan.output_length, model.plan.periods[0] if model.plan.periods else 1
    block_length = int(np.clip(np.median(panel.lengths[series]) // 4, MIN_BLOCK_LENGTH, get_recent_row_count(length)))
    lag, earlier_length = -(-min(length, block_length) // period) * period, BLOCK_COUNT * block_length
    recent_rows = panel.lengths[series] - block_length
    earlier_stops = np.minimum(recent_rows, first_new_rows[series])
    recent, earlier = (
        np.ma.masked_invalid(cut_values(panel, Origins(series, first - lag), lag + row_count))
        for first, row_count in ((recent_rows, block_length), (earlier_stops - earlier_length, earlier_length))
    )
    # After an amount has fallen, the same error is a larger part of it.
    declines = (earlier.mean(1) / recent[:, lag:].mean(1)).filled(MAX_ERROR_RATIO).clip(1, MAX_ERROR_RATIO)
    weights = np.where(panel.first_negative[series] < MAX_POSITION, 1, declines)[:, None]
    recent_errors, earlier_errors = (abs(values[:, lag:] - values[:, :-lag]) for values in (recent, earlier))
    # The more a series' errors have varied, between blocks or between rows, the larger the change must be.
    between_blocks = np.ma.log(earlier_errors.reshape(len(series), BLOCK_COUNT, -1).mean(2)).std(1).filled(0)
    between_rows = (earlier_errors.std(1) / earlier_errors.mean(1)).filled(0) / np.sqrt(block_length)
    thresholds = np.maximum(np.exp(CHANGE_Z_SCORE * np.maximum(between_blocks, between_rows)), MIN_CHANGE_RATIO)
    excess = _compare_errors(weights * recent_errors, earlier_errors) / thresholds
    order = np.argsort(-excess, kind="stable")[: min(np.count_nonzero(excess > 1), MAX_CANDIDATES)]
    if not len(order):
        return order
    series, stops = series[order], earlier_stops[order]
    recent_errors = _sample_errors(model, panel, series, recent_rows[order], panel.lengths[series])
    earlier_errors = _sample_errors(model, panel, series, np.maximum(stops - earlier_length, stops // 3), stops)
    return series[_compare_errors(weights[order] * recent_errors, earlier_errors) > DRIFT_THRESHOLD]


def _sample_errors(
    model: Ensemble, panel: Panel, series: np.ndarray, first_rows: np.ndarray, stop_rows: np.ndarray
) -> np.ma.MaskedArray:
    """The model's absolute errors between these rows, from evenly spaced origins: (series, errors)."""
    length = model.plan.output_length
    count = max(MIN_ORIGIN_COUNT, MIN_ERROR_COUNT // length)
    rows = np.linspace(first_rows, np.maximum(stop_rows - length, first_rows), count, axis=1).astype(int)
    origins = Origins(series.repeat(count), rows.ravel())
    medians = predict_quantiles(model, panel, origins, np.array([0.5]))[..., 0]
    return np.ma.masked_invalid(np.abs(cut_values(panel, origins, length) - medians).reshape(len(series), -1))


def _compare_errors(recent: np.ma.MaskedArray, earlier: np.ma.MaskedArray) -> np.ndarray:
    """For each row, the ratio of the mean errors, each limited so that one outlier counts little; 0 if unknown."""
    limit = MAX_ERROR_RATIO * earlier.mean(1, keepdims=True) + 1e-100
    recent_mean, earlier_mean = (np.ma.minimum(errors / limit, 1).mean(1) for errors in (recent, earlier))
    # The lower bound keeps a few sales from counting as drift in a series that was nearly constant.
    return (recent_mean / np.ma.maximum(earlier_mean, 0.5 / MAX_ERROR_RATIO)).filled(0)
