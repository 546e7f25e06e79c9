"""Seasonal features: estimates of each step from the same phase of earlier cycles, which summarise a long context."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from attncast.data.plan import Plan
from attncast.models.cleaning import fold_cycles, repeat_cycle
from attncast.pretrained.operations import compute_weighted_mean

MAX_CYCLES = 7  # of each season


class SeasonalFeatures(NamedTuple):
    future_values: Tensor  # (windows, steps, features)
    residuals: Tensor  # (windows, recent_length, features) the newest values minus each feature


def build_seasonal_features(values: Tensor, plan: Plan) -> SeasonalFeatures:
    """For each season: its last cycle, and the mean and the trimmed mean of its last MAX_CYCLES."""
    recent = plan.recent_length
    time = torch.arange(-recent, plan.output_length)
    features = [values[:, :0, None].expand(-1, 0, len(time))]
    for period in (period for period in plan.periods if period + recent <= plan.context):
        lags = period * torch.arange(1, min(MAX_CYCLES, (plan.context - recent) // period) + 1)[:, None]
        cycles = values[:, torch.where(time < 0, time, time % period) - lags]
        features.append(torch.stack([cycles[:, 0], cycles.mean(1), _compute_trimmed_mean(cycles)], 1))
    return _split_at_origin(torch.cat(features, 1).mT, values, plan)


def build_long_run_features(values: Tensor, started_mask: Tensor, plan: Plan) -> list[SeasonalFeatures]:
    """The mean shape of all cycles, for each season with many in the context: the best predictor far ahead."""
    stop, features = plan.context - plan.recent_length, []
    for period in (period for period in plan.periods if stop // period >= 2 * MAX_CYCLES):
        cycles, weights = (fold_cycles(part[:, :stop], period) for part in (values, started_mask))
        profile = compute_weighted_mean(cycles, weights, dim=1)[:, 0]
        repeated = repeat_cycle(profile - profile.mean(1, keepdim=True), 0, plan.recent_length + plan.output_length)
        features.append(_split_at_origin(repeated[..., None], values, plan))
    return features


def _split_at_origin(features: Tensor, values: Tensor, plan: Plan) -> SeasonalFeatures:
    recent = plan.recent_length
    return SeasonalFeatures(features[:, recent:], values[:, plan.context - recent :, None] - features[:, :recent])


def _compute_trimmed_mean(cycles: Tensor) -> Tensor:
    """The mean without the highest and the lowest cycle: nearly as robust as the median, and much faster."""
    count = cycles.shape[1]
    return (cycles.sum(1) - cycles.amax(1) - cycles.amin(1)) / (count - 2) if count > 2 else cycles.mean(1)


def pool_lags(series: Tensor, lag_count: int) -> Tensor:
    """The last `lag_count` steps of (windows, steps, channels), then means over doubling ranges, flattened."""
    step_count = series.shape[1]
    lags = torch.arange(step_count, 0, -1)
    masks = [lags == lag for lag in range(1, min(lag_count, step_count) + 1)]
    masks += [lags <= lag_count * 2**power for power in range(1, math.ceil(math.log2(step_count / lag_count)) + 1)]
    weights = torch.stack(masks).float()
    return (series.mT.contiguous() @ (weights / weights.sum(1, keepdim=True)).T).flatten(1)
