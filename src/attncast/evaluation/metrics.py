"""Error metrics and significance tests. A missing actual is never scored, and an undefined metric is None or NaN."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from attncast.data.panel import Origins, Panel
from attncast.pipeline.quantiles import QuantileForecast

type Scores = dict[str, float | None]

MIN_BLOCKS = 3
SIGNIFICANT_Z = 1.96


class ScoredValues:
    """Actuals and forecasts, in one or two dimensions. `mase_scale` and the indices in `series` broadcast to them."""

    def __init__(
        self,
        actual: np.ndarray,
        forecasts: Mapping[str, np.ndarray],
        mase_scale: np.ndarray | float = np.nan,
        series: np.ndarray | int = 0,
    ) -> None:
        self.observed = ~np.isnan(actual)
        self.actual, self.mase_scale, self.series = map(self._select_observed, (actual, mase_scale, series))
        self.forecasts = QuantileForecast(forecasts).map_values(self._select_observed)

    def compute_scores(self, names: Iterable[str]) -> dict[str, Scores]:
        """The metrics of each of the columns `names`, over all values."""
        metrics = {name: self._compute_metrics(name, np.zeros(len(self.actual), int), 1) for name in names}
        return {
            name: {metric: None if np.isnan(value) else float(value) for metric, (value,) in columns.items()}
            for name, columns in metrics.items()
        }

    def compute_breakdown(self, labels: pd.Index, baselines: Iterable[str], axis: int = 0) -> pd.DataFrame:
        """For each distinct one of `labels`, which run along `axis`: the forecast's metrics and each baseline's MAE."""
        codes, distinct = labels.factorize(sort=True)
        groups = self._select_observed(codes if axis == self.observed.ndim - 1 else codes[:, None])
        columns = self._compute_metrics("forecast", groups, len(distinct))
        for name in baselines:
            columns[f"{name}-mae"] = _average_groups(np.abs(self.forecasts[name] - self.actual), groups, len(distinct))
        return pd.DataFrame(columns, distinct.rename(labels.name))

    def _compute_metrics(self, name: str, groups: np.ndarray, group_count: int) -> dict[str, np.ndarray]:
        """R² uses the variance within each series, so that differences in level do not count as explained."""

        def average(values: np.ndarray, mask: np.ndarray | slice = slice(None)) -> np.ndarray:
            return _average_groups(values[mask], groups[mask], group_count)

        actual, forecast = self.actual, self.forecasts[name]
        errors, sizes = np.abs(forecast - actual), np.abs(actual)
        mae, mse, mean_size, magnitudes = average(errors), average(errors**2), average(sizes), sizes + np.abs(forecast)
        variance = average(subtract_group_means(actual, pd.factorize(self.series * group_count + groups)[0]) ** 2)
        metrics = {
            "mae": mae,
            "rmse": np.sqrt(mse),
            "mape": 100 * average(_divide_or_nan(errors, sizes)),
            "smape": 200 * average(errors / np.where(magnitudes > 0, magnitudes, 1)),
            "r2": 1 - _divide_or_nan(mse, variance),
            "mase": average(_divide_or_nan(errors, self.mase_scale), self.mase_scale > 0),
            "wape": 100 * _divide_or_nan(mae, mean_size),
            "bias": 100 * _divide_or_nan(average(forecast - actual), mean_size),
        }
        for level in self.forecasts.levels if name == "forecast" else ():
            lower, upper = self.forecasts.get_interval(level)
            was_issued = ~np.isnan(lower + upper)  # archived forecasts may differ in their levels
            metrics[f"coverage-{level:g}"] = average(100.0 * ((lower <= actual) & (actual <= upper)), was_issued)
        return metrics

    def _select_observed(self, values: np.ndarray | float) -> np.ndarray:
        return np.broadcast_to(values, self.observed.shape)[self.observed]


def compute_mase_scale(panel: Panel, season: int, power: int = 1) -> np.ndarray:
    """Each series' mean absolute change over `season` steps, within its visible rows; squared if `power` is 2."""
    changes = np.zeros(len(panel.values) + 1)  # in place, since a large panel's temporaries would set the peak memory
    np.subtract(panel.values[season:], panel.values[:-season], out=changes[season:-1])
    changes[is_missing := np.isnan(changes)] = 0
    np.power(np.abs(changes, out=changes), power, out=changes)
    ranges = (panel.bounds[:-1, None] + np.column_stack([np.minimum(season, panel.lengths), panel.lengths])).ravel()
    totals, counts = (np.add.reduceat(values, ranges)[::2] for values in (changes, ~is_missing))
    return np.where(panel.lengths > season, totals / np.maximum(counts, 1), 0)


def compute_series_means(panel: Panel, flat_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each series' mean of the `values` that belong to the rows at `flat_indices`, skipping NaN; 0 if it has none."""
    observed = ~np.isnan(values)
    series = panel.to_origins(flat_indices[observed]).series
    counts = np.bincount(series, minlength=panel.series_count)
    return np.bincount(series, values[observed], panel.series_count) / np.maximum(counts, 1)


def compute_variances(panel: Panel) -> np.ndarray:
    """The variance of each series' visible values."""
    indices = panel.get_visible_indices()
    means = np.repeat(compute_series_means(panel, indices, panel.values[indices]), panel.lengths)
    return compute_series_means(panel, indices, (panel.values[indices] - means) ** 2)


def subtract_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Exactly 0 for a group of equal values, whose computed mean could differ from them by rounding."""
    references = np.zeros(groups.max(initial=0) + 1)
    references[groups] = values
    shifted = values - references[groups]
    return shifted - (np.bincount(groups, shifted) / np.maximum(np.bincount(groups), 1))[groups]


def compute_z_score(differences: np.ndarray, origins: Origins, output_length: int) -> float | None:
    """How many standard errors the mean of `differences` (origins, steps) lies above zero.

    This is the Diebold-Mariano test on blocks. Overlapping forecasts share their errors, so each series is
    cut into blocks of `2 * output_length` rows, which count as independent. None with under `MIN_BLOCKS` blocks.
    """
    observed = ~np.isnan(differences)
    if not (used := observed.any(1)).any():
        return None
    series, rows = origins.take(used)
    _, blocks = np.unique([series, (rows - rows.min()) // (2 * output_length)], axis=1, return_inverse=True)
    sums, counts = (np.bincount(blocks.ravel(), part[used].sum(1)) for part in (np.nan_to_num(differences), observed))
    if len(sums) < MIN_BLOCKS:
        return None
    total, degrees = sums.sum(), len(sums) - 1
    standard_error = np.sqrt(((sums - counts * total / counts.sum()) ** 2).sum() * len(sums) / degrees)
    t_statistic = total / max(standard_error, 1e-12 * abs(total), 1e-300)
    # Wallace's approximation from Student's t to the normal; scipy.special would add 0.3 s to every run.
    z_score = (8 * degrees + 1) / (8 * degrees + 3) * np.sqrt(degrees * np.log1p(t_statistic**2 / degrees))
    return float(np.sign(t_statistic) * z_score)


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for multiple comparisons."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def _average_groups(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    return _divide_or_nan(np.bincount(groups, values, group_count), np.bincount(groups, minlength=group_count))


def _divide_or_nan(dividends: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    return dividends / np.where(divisors > 0, divisors, np.nan)
