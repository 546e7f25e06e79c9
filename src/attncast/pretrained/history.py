"""From a window in the data's units to a clean, unit-free history. Levels stay in float64."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.operations import (
    compute_moving_average,
    compute_weighted_mean,
    fill_from_earlier,
    find_any_earlier,
    lag_values,
)
from attncast.pretrained.periods import Periods

MAX_VALUE = 3e3  # in units of the scale
OUTLIER_FACTOR = 5.0  # times the window's large changes
MAX_CHANGE_RANK = 32
DAY_FLAG_COUNT = 6


class Window(NamedTuple):
    """The network's input, oldest step first."""

    target: Tensor  # (B, T) float64; NaN where missing or before the series starts
    day_type: Tensor  # (B, T + H) from `encode_day_types`; 0 for steps with no weekday


class History(NamedTuple):
    """A clean window, newest step first, relative to its newest step and in units of `unit`."""

    values: Tensor  # (B, T) with gaps filled
    observed: Tensor  # (B, T) 1 or 0
    elapsed: Tensor  # (B, T) steps since the first observation; negative before it
    is_zero: Tensor  # (B, T)
    is_nonnegative: Tensor  # (B, T) up to and including each step
    day_type: Tensor  # (B, T)
    future_day_type: Tensor  # (B, K)
    level: Tensor  # (B, 1) the newest value's distance from 0
    center: Tensor  # (B, 1) float64, and
    unit: Tensor  # (B, 1) float64: a value stands for center + unit * value


def encode_day_types(is_day_off: Tensor, is_holiday: Tensor) -> Tensor:
    """For consecutive days along the last dimension, a bit field of both flags on that day, the next and the last."""
    flags = [flag.roll(shift, -1) for flag in (is_day_off, is_holiday) for shift in (0, -1, 1)]
    return (torch.stack(flags, -1).long() * 2 ** torch.arange(DAY_FLAG_COUNT)).sum(-1)


def decode_day_types(day_type: Tensor) -> Tensor:
    flags = torch.arange(2**DAY_FLAG_COUNT)[:, None] // 2 ** torch.arange(DAY_FLAG_COUNT) % 2
    return F.embedding(day_type, flags.float())


def build_history(window: Window, periods: Periods, steps_ahead: Tensor) -> History:
    length = window.target.shape[1]
    target, ages = window.target.flip(1), torch.arange(length)
    observed = ~target.isnan()
    first_age = (observed * ages).amax(1, keepdim=True)
    elapsed, target = first_age - ages, torch.where(observed, target, 0.0)
    started = (elapsed >= 0).double()
    # The first observed step pads the start.
    day_type = window.day_type.gather(1, length - 1 - torch.minimum(ages, first_age))

    observed = observed & ~_find_outliers(fill_from_earlier(target, observed), observed, periods)
    values = _fill_gaps(target, observed, started, periods.short)
    center = values[:, :1]
    unit = compute_weighted_mean((values - center).abs(), started) + 1e-14 * center.abs() + 1e-300
    return History(
        values=((values - center) / unit).float(),
        observed=observed.float(),
        elapsed=elapsed.float(),
        is_zero=(values == 0).float(),
        is_nonnegative=(~find_any_earlier(observed & (target < 0))).float(),
        day_type=day_type,
        future_day_type=window.day_type[:, length - 1 + steps_ahead],
        level=(center / unit).float(),
        center=center,
        unit=unit,
    )


def _find_outliers(values: Tensor, observed: Tensor, periods: Periods) -> Tensor:
    """Values far beyond their neighbours in time and in each season. A change that lasts or recurs is kept."""
    length = values.shape[1]
    changes = F.pad((values - lag_values(values, 1)).abs(), (0, MAX_CHANGE_RANK))
    rank = (4 + observed.sum(1, keepdim=True) // 100).clamp(max=MAX_CHANGE_RANK - 1)
    threshold = OUTLIER_FACTOR * changes.topk(MAX_CHANGE_RANK).values.gather(1, rank)
    distance = torch.full_like(values, torch.inf)
    for lag in {1, periods.short, periods.long_lag or 1, round(periods.long or 1)}:
        if lag < length:
            both_observed = observed[:, :-lag] & observed[:, lag:]
            gaps = torch.where(both_observed, (values[:, :-lag] - values[:, lag:]).abs(), torch.inf)
            for padding in ((0, lag), (lag, 0)):
                distance = torch.minimum(distance, F.pad(gaps, padding, value=torch.inf))
    return (distance > threshold) & (distance < torch.inf) & (threshold > 0)


def _fill_gaps(values: Tensor, observed: Tensor, started: Tensor, period: int) -> Tensor:
    """Follow the last cycles' shape from the last observation. The first observation pads the start."""
    filled = fill_from_earlier(values, observed)
    if period == 1:
        return filled
    newest = filled[:, :1]
    profile = lag_values(compute_moving_average(filled - newest, observed.double(), 4, period), period)
    bridged = profile + fill_from_earlier(values - profile, observed)
    return torch.where(observed | (started == 0), filled, bridged)
