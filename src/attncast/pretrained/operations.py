"""Lags and averages of tensors shaped (B, T, ...) whose second dimension is the age."""

import torch
from torch import Tensor
from torch.nn import functional as F


def compress(values: Tensor) -> Tensor:
    """A signed logarithm, which keeps heavy-tailed inputs within the network's range."""
    return values.sign() * values.abs().log1p()


def select_ages(values: Tensor, ages: Tensor) -> Tensor:
    """`values` at `ages`, which have any shape. The oldest step stands in for ages beyond it."""
    indices = ages.clamp(0, values.shape[1] - 1).flatten()
    return values.index_select(1, indices).unflatten(1, ages.shape)


def lag_values(values: Tensor, lag: int, step_count: int | None = None) -> Tensor:
    """For the newest `step_count` ages, the value `lag` steps earlier. The oldest step stands in for ages beyond it."""
    step_count = min(step_count or values.shape[1], values.shape[1])
    lagged = values[:, lag : lag + step_count]
    if lagged.shape[1] == step_count:
        return lagged
    return torch.cat([lagged, values[:, -1:].expand(-1, step_count - lagged.shape[1], *values.shape[2:])], 1)


def compute_weighted_mean(values: Tensor, weights: Tensor, dim: int = -1) -> Tensor:
    return (values * weights).sum(dim, keepdim=True) / weights.sum(dim, keepdim=True).clamp(min=1e-6)


def compute_moving_average(values: Tensor, weights: Tensor, count: int, stride: int = 1) -> Tensor:
    """(B, T) weighted mean of each value and the `count - 1` that lie multiples of `stride` before it."""
    length = values.shape[1]

    def sum_windows(terms: Tensor) -> Tensor:
        sums = F.pad(terms, (stride, -length % stride)).unflatten(1, (-1, stride)).cumsum(1)
        return (lag_values(sums, count) - sums).flatten(1)[:, :length]

    total_weight = sum_windows(weights)
    return torch.where(total_weight > 0, sum_windows(values * weights) / total_weight.clamp(min=1), values)


def find_any_earlier(flags: Tensor) -> Tensor:
    """Whether `flags` is set at each step or before it."""
    return flags.long().flip(1).cumsum(1).flip(1) > 0


def fill_from_earlier(values: Tensor, observed: Tensor) -> Tensor:
    """Replace each unobserved value by the nearest earlier observed one, or by the oldest observed one."""
    rank = observed.long().cumsum(1)
    by_rank = F.pad(torch.zeros_like(values), (0, 1)).scatter(1, rank * observed, values)  # index 0 is discarded
    return by_rank.gather(1, torch.minimum(rank + (~observed).long(), rank[:, -1:]))
