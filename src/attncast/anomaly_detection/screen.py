"""A linear autoregression that scores every row cheaply, so that the model forecasts only the likely anomalies."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.data.covariates import Covariate
from attncast.data.panel import Panel
from attncast.data.splits import subsample_indices
from attncast.evaluation.metrics import compute_mase_scale, compute_series_means

ABSOLUTE_Z_90 = 1.645  # the 0.9 quantile of an absolute standard normal value
MIN_DEVIATION = 0.05  # as a fraction of a series' mean absolute change between steps
EXTREME_SCORE = 20.0
SPIKE_LIMIT = 4.0  # a spike's size, over the 0.98 quantile of the changes between steps
RECENT_LAGS, RECENT_CYCLES = range(1, 9), 6
FITTED_ROWS = 30_000
BLOCK_ROWS = 500_000  # screened at a time, since each row takes about 30 temporary values
MIN_MARGIN_ROWS = 10_000  # on each side of a block, so that a series that it cuts has enough rows for its quantiles
MIN_ZERO_FRACTION = 0.25  # from which the nonzero values of a series set its deviation
MIN_NONZERO_COUNT = 3


class Screen(NamedTuple):
    """Arrays by flat index."""

    scores: np.ndarray  # absolute errors in local standard deviations
    is_extreme: np.ndarray  # so far out that it would distort the scale of the windows that contain it
    max_scores: np.ndarray  # the highest score that a row may be given; infinite unless its series is often 0


class _SeriesOperations:
    """Operations on arrays by flat index, which never cross from one series into another."""

    def __init__(self, panel: Panel) -> None:
        self.series, self.rows = panel.to_origins(np.arange(len(panel.values)))
        self.remaining = np.diff(panel.bounds)[self.series] - self.rows

    def shift_values(self, values: np.ndarray, lag: int) -> np.ndarray:
        return np.where(self.rows >= lag if lag > 0 else self.remaining > -lag, np.roll(values, lag), np.nan)

    def average_lags(self, values: np.ndarray, lags: Iterable[int]) -> np.ndarray:
        totals, counts = np.zeros_like(values), np.zeros_like(values)
        for lag in lags:
            is_observed = ~np.isnan(lagged := self.shift_values(values, lag))
            np.add(totals, lagged, out=totals, where=is_observed)
            counts += is_observed
        return totals / np.where(counts > 0, counts, np.nan)

    def compute_quantiles(self, values: np.ndarray, probability: float) -> np.ndarray:
        return pd.Series(values).groupby(self.series).quantile(probability, "lower").to_numpy()[self.series]


def screen_rows(panel: Panel, periods: Sequence[int], covariates: Sequence[Covariate]) -> Screen:
    """Screen overlapping blocks of rows, each with an autoregression of its own."""
    row_count, margin = len(panel.values), max([MIN_MARGIN_ROWS, *((RECENT_CYCLES + 1) * each for each in periods)])
    screen = Screen(np.empty(row_count), np.empty(row_count, bool), np.empty(row_count))
    edges = np.linspace(0, row_count, math.ceil(row_count / BLOCK_ROWS) + 1, dtype=int)
    for start, stop in itertools.pairwise(edges):
        first = max(start - margin, 0)
        block = panel.slice_rows(first - panel.bounds[:-1], stop + margin - panel.bounds[:-1])
        block = block.select_series(np.flatnonzero(np.diff(block.bounds)))
        for output, values in zip(screen, _screen_block(block, periods, covariates), strict=True):
            output[start:stop] = values[start - first : stop - first]
    return screen


def _screen_block(panel: Panel, periods: Sequence[int], covariates: Sequence[Covariate]) -> Screen:
    operations = _SeriesOperations(panel)
    mean_changes = compute_mase_scale(panel, 1)[operations.series]
    units = np.where(mean_changes > 0, mean_changes, 1)
    values = panel.values / units
    errors = _compute_errors(_remove_covariates(values, panel, covariates, operations), periods, operations)

    zeros = np.where(np.isnan(values), np.nan, values == 0)
    is_sparse = compute_series_means(panel, np.arange(len(values)), zeros)[operations.series] >= MIN_ZERO_FRACTION
    typical = operations.compute_quantiles(np.where(is_sparse & (values == 0), np.nan, errors), 0.9)
    # One or two sales of a slow mover cannot show their usual size, which is then taken to be 1.
    has_few_sales = is_sparse & (np.bincount(operations.series, zeros == 0)[operations.series] < MIN_NONZERO_COUNT)
    typical = np.where(has_few_sales, np.fmin(typical, 1 / units), typical)
    scores = errors / np.fmax(typical / ABSOLUTE_Z_90, MIN_DEVIATION)

    is_extreme = (scores > EXTREME_SCORE) & (errors > _compute_spike_limits(values, operations))
    clipped, lag_groups = np.minimum(scores, 3), [RECENT_LAGS, *(_list_cycle_lags(period) for period in periods)]
    spreads = [np.nan_to_num(operations.average_lags(clipped, lags), nan=1) for lags in lag_groups]
    local_scales = np.maximum(_fit_and_predict([np.ones_like(scores), *spreads], clipped), 0.1)
    local_scores = np.nan_to_num(scores / local_scales) * np.sqrt(2 / np.pi)  # from mean absolute deviations
    return Screen(local_scores, is_extreme, np.where(is_sparse, scores, np.inf))


def _remove_covariates(
    values: np.ndarray, panel: Panel, covariates: Sequence[Covariate], operations: _SeriesOperations
) -> np.ndarray:
    """Subtract the linear effect of the known-ahead columns, estimated from the changes between steps."""
    columns = []
    for covariate, column in zip(covariates, np.nan_to_num(panel.filled_covariates.T), strict=True):
        if covariate.role == "future" and covariate.categories is None:
            columns.append(column / (column.std() or 1))
        elif covariate.role == "future":
            columns += [1.0 * (column == code) for code in range(len(covariate.categories or ()))]
    if not columns:
        return values
    changes = values - operations.shift_values(values, 1)
    sample = subsample_indices(np.flatnonzero(~np.isnan(changes)), FITTED_ROWS)
    features = np.column_stack([column[sample] - column[sample - 1] for column in columns])
    weights = np.ones(len(sample))
    for _ in range(5):  # reweighted towards least absolute deviations, so that anomalies do not bias the effect
        effects = np.linalg.lstsq(features * weights[:, None], changes[sample] * weights, 1e-6)[0]
        weights = np.maximum(np.abs(changes[sample] - features @ effects), MIN_DEVIATION) ** -0.5
    return values - np.column_stack(columns) @ effects


def _compute_errors(values: np.ndarray, periods: Sequence[int], operations: _SeriesOperations) -> np.ndarray:
    """Absolute one-step errors. Spikes are removed from the inputs, so that the rows after them look normal."""
    filled = pd.Series(values).groupby(operations.series).ffill().to_numpy()
    neighbours = [
        np.where(np.isnan(each := operations.shift_values(filled, lag)), filled, each) for lag in (-2, -1, 1, 2)
    ]
    medians = np.sort([filled, *neighbours], 0)[2]
    inputs = np.where(np.abs(filled - medians) > _compute_spike_limits(filled, operations), medians, filled)
    previous = operations.shift_values(inputs, 1)
    features = [
        np.nan_to_num(each).astype(np.float32) for each in _iterate_features(inputs, previous, periods, operations)
    ]
    return np.abs(values - previous - _fit_and_predict(features, inputs - previous))


def _compute_spike_limits(values: np.ndarray, operations: _SeriesOperations) -> np.ndarray:
    return SPIKE_LIMIT * operations.compute_quantiles(np.abs(values - operations.shift_values(values, 1)), 0.98)


def _iterate_features(
    values: np.ndarray, previous: np.ndarray, periods: Sequence[int], operations: _SeriesOperations
) -> Iterator[np.ndarray]:
    """Estimates of the next change: from recent values, and from the last and the mean cycle of each period."""
    shift, average = operations.shift_values, operations.average_lags
    yield from (earlier - previous for earlier in (shift(values, 2), shift(values, 3), average(values, RECENT_LAGS)))
    for period in periods:
        for cycle in (shift(values, period), average(values, _list_cycle_lags(period))):
            yield from (
                cycle - earlier for earlier in (previous, shift(cycle, 1), shift(cycle, 2), average(cycle, RECENT_LAGS))
            )


def _list_cycle_lags(period: int) -> range:
    return range(period, RECENT_CYCLES * period + 1, period)


def _fit_and_predict(features: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """One least-squares fit for all series of a block, on a sample of the rows."""
    sample = subsample_indices(np.flatnonzero(np.isfinite(targets)), FITTED_ROWS)
    weights = np.linalg.lstsq(np.column_stack([feature[sample] for feature in features]), targets[sample], 1e-4)[0]
    return sum((weight * feature for weight, feature in zip(weights, features, strict=True)), np.zeros_like(targets))
