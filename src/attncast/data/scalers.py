"""Scaling statistics. They are computed here from visible rows, and applied by the model."""

from typing import NamedTuple

import numpy as np

from attncast.config.settings import Settings
from attncast.data.panel import Panel
from attncast.data.plan import Plan
from attncast.data.seasonality import MAX_ROWS, compute_moving_mean, compute_phase_means
from attncast.errors import DataError

OFFSETS = (0.02, 0.05, 0.15, 0.4, 1.0)  # candidate distances of the offset below the minimum, in value ranges
MAX_FLOOR_FRACTION = 0.05  # of values equal to the minimum; with more, no transform is chosen
MIN_LIKELIHOOD_GAIN = 0.02  # per row, for a transform to be chosen


class AsinhTransform(NamedTuple):
    """asinh((value - offset) / knee): a logarithm that stays defined at and below its offset."""

    offset: float
    knee: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.offset) / self.knee)


def choose_transform(panel: Panel, plan: Plan, settings: Settings) -> AsinhTransform | None:
    if settings.log:
        values = panel.values[panel.get_visible_indices()]
        if (minimum := np.nanmin(values)) < 0:
            raise DataError(t"log needs values of 0 or more, but the target falls to {minimum:g}.")
        return AsinhTransform(0.0, float(values[values > 0].min()) / 4) if (values > 0).any() else None
    if settings.log is None and panel.series_count == 1 and (plan.network_count or settings.model == "linear"):
        return _fit_stabilising_transform(panel.get_values(0)[-MAX_ROWS:], plan.periods[0] if plan.periods else 1)
    return None


def _fit_stabilising_transform(values: np.ndarray, season: int) -> AsinhTransform | None:
    """The transform that best stabilises the variance of the differences, if it clearly beats the identity.

    Its offset is relative to the minimum rather than to zero, so shifting the data only shifts the forecast.
    """
    observed = values[~np.isnan(values)]
    if len(observed) < max(24, 2 * season) or np.mean(observed == observed.min()) > MAX_FLOOR_FRACTION:
        return None

    def compute_loss(transformed: np.ndarray, derivative: np.ndarray) -> float:
        """Laplace negative log likelihood per row of the differences, in the data's units."""
        changes = np.diff(
            transformed - compute_phase_means(transformed - compute_moving_mean(transformed, season), season)
        )
        if not (valid := ~np.isnan(changes)).any():
            return np.inf
        deviation = np.abs(changes[valid] - np.median(changes[valid])).mean()
        return float(np.log(deviation + 1e-9 * np.nanstd(transformed)) - np.log(derivative[1:][valid]).mean())

    best = None
    best_loss = compute_loss(values - observed.min(), np.ones_like(values)) - MIN_LIKELIHOOD_GAIN - 2 / len(observed)
    for distance in np.ptp(observed) * np.array(OFFSETS):
        transform = AsinhTransform(float(observed.min() - distance), float(distance / 2))
        loss = compute_loss(transform(values), 1 / np.hypot(values - transform.offset, transform.knee))
        if loss < best_loss:
            best, best_loss = transform, loss
    return best


def fit_scales(
    panel: Panel, lengths: np.ndarray, scaling: str, transform: AsinhTransform | None, fitted: np.ndarray | None = None
) -> np.ndarray:
    """Centre and unit (series, 2) from each series' first `lengths` rows. Rows of `fitted` that aren't NaN are kept."""
    scales = np.full((panel.series_count, 2), np.nan) if fitted is None else fitted.copy()
    if scaling != "window":
        training = panel.mask_from(lengths)
        for index in np.flatnonzero(np.isnan(scales[:, 0])).tolist():
            if len(values := _drop_missing(training.get_values(index))):
                scales[index] = _compute_scale(transform(values) if transform else values, scaling)
    return scales


def _compute_scale(values: np.ndarray, scaling: str) -> tuple[float, float]:
    match scaling:
        case "minmax":
            return values.min(), np.ptp(values)
        case "minmax-symmetric":
            return values.min() + np.ptp(values) / 2, np.ptp(values) / 2
        case "robust":
            low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
            return median, high - low or values.std()
    return values.mean(), values.std()


def estimate_fallback_scale(panel: Panel, transform: AsinhTransform | None) -> float:
    """The spread to assume for a constant window: the first decile of the series' standard deviations."""
    indices = range(0, panel.series_count, panel.series_count // 200 + 1)
    sample = (_drop_missing(panel.get_values(index)[-MAX_ROWS:]) for index in indices)
    spreads = [np.std(transform(row) if transform else row) for row in sample if len(row) and np.ptp(row)]
    return float(np.quantile(spreads, 0.1)) if spreads else 0.0


def compute_covariate_scales(panel: Panel) -> np.ndarray:
    """Mean and standard deviation (covariates, 2) of each covariate over the visible rows."""
    scales = np.tile([0.0, 1.0], (panel.covariates.shape[1], 1))
    for scale, column in zip(scales, panel.covariates.T, strict=True):
        if len(values := _drop_missing(column[panel.get_visible_indices()])):
            scale[:] = values.mean(), values.std() or max(abs(values[0]), 1.0)
    return scales


def _drop_missing(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def is_intermittent(panel: Panel) -> bool:
    """Whether most visible values are 0, as in the demand for a spare part."""
    indices = panel.get_visible_indices()
    values, series = panel.values[indices], panel.to_origins(indices).series
    # The zeros before a series' first sale are no demand: the product had not been launched.
    sale_counts = np.append(0, np.cumsum(np.abs(values) > 0))
    values = values[sale_counts[1:] > sale_counts[np.cumsum(panel.lengths) - panel.lengths][series]]
    return bool(2 * np.count_nonzero(values == 0) > np.count_nonzero(~np.isnan(values)))
