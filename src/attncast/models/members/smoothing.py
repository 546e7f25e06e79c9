"""Exponential smoothing that is fitted within each window, so it needs no training and suits short series.

Seasonal profiles are subtracted first. A bank of smoothers then runs over the residuals, with and without
drift, and their forecasts are weighted by their one-step errors in the window.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from attncast.data.plan import Plan
from attncast.models.cleaning import compute_slope, fold_cycles, repeat_cycle
from attncast.models.members.base import Member
from attncast.models.preprocessing import ScaledWindows
from attncast.models.quantile_grid import DECILE_Z_SCORE, expand_deciles
from attncast.pretrained.operations import compute_weighted_mean

PRIOR_WEIGHT = 0.3
MAX_STEPS = 112  # that the bank runs over
CYCLE_DECAY = 0.82  # weight of each cycle relative to the next in a seasonal profile
LIKELIHOOD_EXPONENT = 0.2  # tempered, since every smoother is misspecified
DRIFT_LOG_PRIOR = -1.5
DRIFT_STEPS = 40  # after which the recent slope is replaced by that of the whole context
MIN_DRIFT_VALUES = 10  # below which a slope is mostly noise
DAMPING = 0.9

# Level gain, trend gain, persistence of the level, and log prior. Saved models depend on these values.
SMOOTHER_BANK = (
    *((gain, 0.0, 1.0, 0.0) for gain in (0.04, 0.1, 0.2, 0.35, 0.55, 0.8)),
    (1.0, 0.0, 1.0, 1.0),
    *((gain, trend * gain, 1.0, -1.0) for gain in (0.2, 0.5, 1.0) for trend in (0.1, 0.35)),
    (0.0, 0.0, 0.0, 0.5),  # the mean
    *((gain, 0.0, persistence, -1.5) for gain, persistence in ((1.0, 0.4), (1.0, 0.7), (0.4, 0.85), (1.0, 0.88))),
)


class SmoothingMember(Member):
    """The ensemble runs the `Smoother` once, since other members also read its forecast."""

    kind = "smoothing"
    model_names = ("linear",)

    def forward(self, windows: ScaledWindows) -> Tensor:
        return expand_deciles(windows.get_smoother_forecast())

    def get_prior_weight(self, training_weight: float) -> float:
        return PRIOR_WEIGHT


class Smoother(nn.Module):
    error_filters: Tensor
    forecast_filters: Tensor
    variance_growth: Tensor
    log_priors: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.output_length, self.input_length = plan.output_length, min(MAX_STEPS, plan.context)
        self.periods = tuple(period for period in plan.periods if 1.5 * period <= plan.context)
        log_priors = np.array(SMOOTHER_BANK)[:, -1] + [[0], [DRIFT_LOG_PRIOR]]
        arrays = *_build_filters(self.input_length, self.output_length), log_priors
        names = "error_filters", "forecast_filters", "variance_growth", "log_priors"
        for name, array in zip(names, arrays, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def forward(self, values: Tensor, observed: Tensor, started: Tensor) -> Tensor:
        """The forecast (windows, steps, channels), from scaled values and their two masks."""
        time = (started.cumsum(1) - started.sum(1, keepdim=True)).clamp(min=1 - started.sum(1, keepdim=True))
        seasonality = torch.zeros(self.output_length)
        trend = compute_slope(values, started) * time if self.periods else 0
        for period in self.periods:
            profile = _estimate_seasonal_profile(values - trend, observed, period)
            values = values - repeat_cycle(profile, values.shape[1])
            seasonality = seasonality + repeat_cycle(profile, 0, self.output_length)

        long_run_slope = compute_slope(values, started)
        values, observed, started, time = (part[:, -self.input_length :] for part in (values, observed, started, time))
        # Axis 1 holds the variants without and with drift.
        drift_weights = 1 - torch.exp(-(observed.sum(1, keepdim=True) / MIN_DRIFT_VALUES).square())
        drift_weights = drift_weights * torch.tensor([0.0, 1.0])
        slope = compute_slope(values, started) * drift_weights
        residuals = values[:, None] - slope[..., None] * time[:, None]
        mean = compute_weighted_mean(residuals, started[:, None])
        residuals = residuals - mean
        # The first value only initialises a smoother, so its error is not scored.
        scored = observed * (started.cumsum(1) > 1)
        count = scored.sum(1)[:, None, None]
        errors = (residuals @ self.error_filters).unflatten(2, (len(SMOOTHER_BANK), -1)).abs_()
        error = (errors @ scored[:, None, :, None])[..., 0] / count.clamp(min=1) + 1e-6
        weights = (self.log_priors - LIKELIHOOD_EXPONENT * count * error.log()).flatten(1).softmax(1).view_as(error)

        steps = torch.arange(1, self.output_length + 1)
        near_steps = DRIFT_STEPS * (steps / DRIFT_STEPS).tanh()
        drift = slope[..., None] * near_steps + (long_run_slope * drift_weights)[..., None] * (steps - near_steps)
        paths = (residuals @ self.forecast_filters).unflatten(2, (len(SMOOTHER_BANK), -1)) + (mean + drift)[:, :, None]
        centre = (weights[..., None] * paths).sum((1, 2))
        # With few errors to measure the noise by, the variance tends to the window's, which is 1.
        variance = (1.25 * error).square() + torch.exp(-count)
        bank_variance = (weights[..., None] * (paths - centre[:, None, None]).square()).sum((1, 2))
        half_width = DECILE_Z_SCORE * ((weights * variance).sum(1) @ self.variance_growth + bank_variance).sqrt()
        return build_symmetric_forecast(centre + seasonality, half_width)


def build_symmetric_forecast(centre: Tensor, half_width: Tensor) -> Tensor:
    return torch.stack([centre, centre - half_width, centre + half_width, centre], -1)


def _estimate_seasonal_profile(values: Tensor, observed: Tensor, period: int) -> Tensor:
    """The exponentially weighted mean cycle around the moving average, shrunk by its noise."""
    sums = nn.functional.pad(values.cumsum(1), (1, 0))
    first = (torch.arange(values.shape[1]) - period // 2).clamp(0, values.shape[1] - period)
    deviations = fold_cycles(values - (sums[:, first + period] - sums[:, first]) / period, period)
    weights = fold_cycles(observed, period) * CYCLE_DECAY ** torch.arange(deviations.shape[1] - 1, -1, -1)[:, None]
    profile = compute_weighted_mean(deviations, weights, dim=1)
    cycles = weights.sum(1).square().sum(1, keepdim=True) / weights.square().sum((1, 2))[:, None].clamp(min=1e-6)
    variance = compute_weighted_mean((deviations - profile).square().flatten(1), weights.flatten(1))
    profile = profile[:, 0] - profile.mean(2)
    noise = variance / (cycles - 1).clamp(min=1e-3)
    return profile * (1 - noise / (profile.square().mean(1, keepdim=True) + 1e-12)).clamp(min=0) * (cycles > 1.2)


@cache
def _build_filters(input_length: int, output_length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each smoother is linear in the window, so its impulse responses give it as a matrix.

    Returns one-step errors (inputs, bank * inputs), forecasts (inputs, bank * outputs), and the growth of the
    error variance with the step ahead (bank, outputs).
    """
    gain, trend_gain, persistence, _ = np.array(SMOOTHER_BANK).T
    impulses = np.eye(input_length)[:, :, None]
    level, trend = impulses[0] * (persistence == 1), np.zeros((input_length, len(SMOOTHER_BANK)))
    errors = []
    for value in impulses:
        expected = persistence * level + DAMPING * trend
        errors.append(value - expected)
        level, trend = expected + gain * errors[-1], DAMPING * trend + trend_gain * errors[-1]
    steps = np.arange(1, output_length + 1)
    level_factors, trend_factors = persistence[:, None] ** steps, np.cumsum(DAMPING**steps)
    forecasts = level[..., None] * level_factors + trend[..., None] * trend_factors
    increments = (gain[:, None] * level_factors + trend_gain[:, None] * trend_factors) ** 2
    matrices = (matrix.reshape(input_length, -1) for matrix in (np.stack(errors, -1), forecasts))
    error_filters, forecast_filters = (matrix * (np.abs(matrix) > 1e-9) for matrix in matrices)  # denormals are slow
    return error_filters, forecast_filters, 1 + np.cumsum(increments, axis=1) - increments
