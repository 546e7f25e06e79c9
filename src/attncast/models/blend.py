"""Weighting the members by their held-out errors, with shrinkage towards prior weights."""

import numpy as np
import torch
from torch import Tensor, nn

from attncast.models.quantile_grid import MEDIAN_INDEX, SCORES, evaluate_quantiles, get_decile_range

PRIOR_STRENGTH = 3.0  # in independent forecasts
MAX_ERRORS = 20_000
ITERATIONS = 120
INITIAL_RATE = 0.5
RATE_HALF_LIFE = 15  # iterations
MAX_SCORE_DISTANCE = 1.5  # between a member's quantile and the leader's, in units of the ninth decile
HALF_TRUST_EXCESS = 0.3  # beyond that distance, in decile ranges


class Blend(nn.Module):
    weights: Tensor  # (members, steps, 2) for the quantiles and for the mean

    def __init__(self, member_count: int, output_length: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((member_count, output_length, 2), 1 / member_count))

    def forward(self, forecasts: Tensor) -> Tensor:
        """From (windows, members, steps, grid + 1) to (windows, steps, grid + 1)."""
        weighted = forecasts[..., :-1] * self.weights[..., :1], forecasts[..., -1:] * self.weights[..., 1:]
        return torch.cat([part.sum(1) for part in weighted], -1)

    def fit(self, forecasts: Tensor, targets: Tensor, sample_size: float, prior: np.ndarray, squared: bool) -> None:
        """`sample_size` is the effective number of independent forecasts among the overlapping windows."""
        if len(prior) == 1:
            return
        for index, (channel, power) in enumerate(((MEDIAN_INDEX, 1 + squared), (-1, 2))):
            errors = (forecasts[..., channel] - targets[:, None]).numpy()
            self.weights[..., index] = torch.tensor(fit_blend_weights(errors, sample_size, prior / prior.sum(), power))


def constrain_forecast(forecast: Tensor, leader: Tensor) -> Tensor:
    """Keep a member's `forecast` near the `leader`'s, and replace it in a window where it lies far outside.

    A member that was trained on one series knows nothing of typos, closures or launches, and the leader does.
    """
    lower, upper = (evaluate_quantiles(leader, SCORES + sign * MAX_SCORE_DISTANCE) for sign in (-1, 1))
    quantiles = forecast[..., :-1].clamp(lower, upper)
    excess = (forecast[..., MEDIAN_INDEX] - quantiles[..., MEDIAN_INDEX])[..., None]
    relative_excess = excess.abs().mean(1, keepdim=True) / (get_decile_range(leader).mean(1, keepdim=True) + 1e-12)
    mean = forecast[..., -1:].clamp(
        lower[..., MEDIAN_INDEX, None], torch.maximum(upper[..., MEDIAN_INDEX, None], leader[..., -1:])
    )
    trust = 1 / (1 + (relative_excess / HALF_TRUST_EXCESS).square())
    return leader + trust * (torch.cat([quantiles, mean], -1) - leader)


def compute_step_basis(output_length: int) -> np.ndarray:
    """Weights (2, steps) that interpolate between the first and the last step, linearly in log(step)."""
    fraction = np.log(np.arange(1, output_length + 1)) / np.log(max(output_length, 2))
    return np.stack([1 - fraction, fraction])


def fit_blend_weights(errors: np.ndarray, sample_size: float, prior: np.ndarray, power: int) -> np.ndarray:
    """Weights (members, steps) for `errors` (windows, members, steps), interpolated from first to last step.

    They minimise sample_size * log(mean error) + PRIOR_STRENGTH * divergence from `prior`, by RMSprop on logits.
    """
    basis = compute_step_basis(errors.shape[2])
    windows, steps = np.nonzero(~np.isnan(errors[:, 0]))
    stride = len(steps) // MAX_ERRORS + 1
    windows, steps = windows[::stride], steps[::stride]
    design = (basis.T[steps, :, None] * errors[windows, :, steps][:, None]).reshape(len(steps), 2 * len(prior))
    design = design.astype(np.float32)

    weights = np.tile(prior, (2, 1))
    logits, second_moment = np.log(weights), np.zeros((2, 1))
    for iteration in range(ITERATIONS if len(design) else 0):
        blended = design @ weights.ravel().astype(np.float32)
        derivative = blended if power == 2 else np.sign(blended)
        gradient = sample_size * (derivative @ design).reshape(2, -1) / (derivative @ blended + 1e-20)
        gradient += PRIOR_STRENGTH * basis.mean(1, keepdims=True) * np.log(weights / prior)
        gradient -= (weights * gradient).sum(1, keepdims=True)
        second_moment = 0.8 * second_moment + 0.2 * (weights * gradient**2).sum(1, keepdims=True)
        rate = INITIAL_RATE / (1 + iteration / RATE_HALF_LIFE)
        logits -= np.clip(rate * gradient / (np.sqrt(second_moment) + 1e-12), -1, 1)
        weights = np.exp(logits - logits.max(1, keepdims=True)) + 1e-12
        weights /= weights.sum(1, keepdims=True)
    return weights.T @ basis
