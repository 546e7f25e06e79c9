"""Causal signals of a history: each step's value depends only on that step and earlier ones."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.history import History
from attncast.pretrained.operations import lag_values
from attncast.pretrained.periods import Periods

MIN_SCALE = 1e-5  # of the history's unit


class Filters:
    """Lags and moving averages that stop at each series' first observation.

    Each method computes the newest `step_count` steps, or all.
    """

    def __init__(self, elapsed: Tensor) -> None:
        self.elapsed, self.started = elapsed, (elapsed >= 0).float()

    def lag(self, values: Tensor, lag: int, step_count: int | None = None) -> Tensor:
        """The value `lag` steps earlier, or the step's own where the series is shorter."""
        own = values[:, :step_count]
        return torch.where(self.elapsed[:, : own.shape[1]] >= lag, lag_values(values, lag, step_count), own)

    def subtract_lag(self, values: Tensor, lag: int, step_count: int | None = None) -> Tensor:
        return values[:, :step_count] - self.lag(values, lag, step_count)

    def average(self, values: Tensor, width: int, step_count: int | None = None) -> Tensor:
        """The mean of each step of (..., B, T) and the `width - 1` before it."""
        values = values[..., : step_count and step_count + width]
        own, length = values[..., :step_count], values.shape[-1]
        sums = F.pad(values * self.started[:, :length], (1, 0)).double().cumsum(-1).flatten(0, -2)
        totals = (lag_values(sums, width, own.shape[-1]) - sums[:, : own.shape[-1]]).float().reshape(own.shape)
        counts = (self.elapsed[:, :step_count] + 1).clamp(max=width)
        return torch.where(counts > 0, totals / counts.clamp(min=1), own)


class Levels(NamedTuple):
    """A series at several resolutions."""

    value: Tensor
    brief: Tensor  # moving averages over `Periods.average_widths`
    cycle: Tensor
    medium: Tensor
    profile: Tensor  # the mean of the last three cycles at this phase
    smoothed: Tensor


class Signals(NamedTuple):
    """Each tensor is (B, T), unless it says otherwise."""

    filters: Filters
    target: Levels
    long_average: Tensor
    step_change: Tensor
    seasonal_change: Tensor
    residual: Tensor  # from the level and the last four cycles' shape
    scale_parts: tuple[Tensor, Tensor, Tensor]
    scale: Tensor  # the typical size of a change


def get_scale_width(periods: Periods) -> int:
    return max(56, 2 * periods.short)


def compute_signals(history: History, periods: Periods) -> Signals:
    filters, values, width = Filters(history.elapsed), history.values, get_scale_width(periods)
    target = _compute_levels(values, filters, periods)
    long_average = filters.average(values, periods.average_widths[-1])
    step_change, seasonal_change = (filters.subtract_lag(values, lag) for lag in (1, periods.short))
    step_size, seasonal_size = filters.average(torch.stack([step_change, seasonal_change]).abs(), width)
    deviation = filters.average((values - long_average).abs(), 4 * width)
    scale = 0.4 * (step_size + seasonal_size) + 0.1 * deviation + 0.02 * filters.average(step_change.abs(), 16 * width)
    seasonal = values - target.cycle
    residual = seasonal - torch.stack([filters.lag(seasonal, count * periods.short) for count in range(1, 5)]).mean(0)
    scale_parts = step_size, seasonal_size, deviation
    return Signals(
        filters, target, long_average, step_change, seasonal_change, residual, scale_parts, scale + MIN_SCALE
    )


def _compute_levels(values: Tensor, filters: Filters, periods: Periods) -> Levels:
    brief, cycle, medium, smoothed = (
        filters.average(values, width) for width in (*periods.average_widths[:3], 2 * periods.smoothing_radius + 1)
    )
    profile = (values + filters.lag(values, periods.short) + filters.lag(values, 2 * periods.short)) / 3
    return Levels(values, brief, cycle, medium, profile, smoothed)
