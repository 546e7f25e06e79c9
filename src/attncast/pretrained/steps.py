"""The LSTM's input: for each of the newest steps, its changes, their sizes and their correlations."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.history import History, decode_day_types
from attncast.pretrained.operations import compress, find_any_earlier, lag_values
from attncast.pretrained.periods import Periods
from attncast.pretrained.signals import Signals, get_scale_width

STEP_COUNT = 64
MAX_LEVEL = 1e5  # in units of the scale


class Steps(NamedTuple):
    features: Tensor  # (B, STEP_COUNT, features), oldest first; 0 before the series starts
    slopes: Tensor  # (B, 2) of the level at the newest step, over a short and a long distance


def build_steps(history: History, signals: Signals, periods: Periods) -> Steps:
    filters, target, elapsed = signals.filters, signals.target, history.elapsed
    brief, cycle, medium, long = periods.average_widths
    width, change, seasonal_change = get_scale_width(periods), signals.step_change, signals.seasonal_change
    long_width, long_lag = max(4 * width, long), periods.long_lag
    reach = STEP_COUNT + long_width  # the steps that a long average reads

    def average(width: int, *parts: Tensor) -> Tensor:
        return filters.average(_stack_newest(parts, STEP_COUNT + width), width, STEP_COUNT)

    def autocorrelate(values: Tensor, *lags: int) -> Tensor:
        values = compress(values[:, : reach + max(lags)] / signals.scale[:, : reach + max(lags)])
        products = (values[:, :reach] * lag_values(values, lag, reach) * (elapsed[:, :reach] >= lag) for lag in lags)
        means = average(long_width, values.square(), *products)
        return means[1:] / (means[0] + 1e-3) * torch.tensor([lag > 0 for lag in lags])[:, None, None]

    def subtract_lag(values: Tensor, lag: int) -> Tensor:
        return filters.subtract_lag(values, lag, reach)

    long_change, seasonal_acceleration = subtract_lag(target.value, long_lag), subtract_lag(seasonal_change, 1)
    short_slope = filters.subtract_lag(target.cycle, 2 * cycle, STEP_COUNT) / (2 * cycle)
    value, brief_level, cycle_level, medium_level, long_level, scale, newest_elapsed = _stack_newest(
        [*target[:4], signals.long_average, signals.scale, elapsed]
    )
    first_value = target.value[:, -1:]  # the first observation pads the start
    earlier_level = torch.where(
        newest_elapsed >= 3 * medium, lag_values(target.medium, 3 * medium, STEP_COUNT), first_value
    )
    long_slope = (medium_level - earlier_level) / (newest_elapsed - medium / 2).clamp(medium / 2, 3 * medium)
    cycle_seasonal, cycle_long, cycle_size, observed_fraction = average(
        cycle, seasonal_change, long_change, seasonal_change.abs(), history.observed
    )
    zero_fraction, unchanged_fraction = average(width, history.is_zero, (change == 0).float())

    changes = {
        "step": change,
        "seasonal": seasonal_change,
        "long": long_change,
        "from_brief": value - brief_level,
        "from_cycle": value - cycle_level,
        "from_medium": cycle_level - medium_level,
        "from_long": medium_level - long_level,
        "residual": signals.residual,
        "seasonal_acceleration": seasonal_acceleration,
        "brief_seasonal": filters.average(seasonal_change, brief, STEP_COUNT),
        "cycle_seasonal": cycle_seasonal,
        "cycle_long": cycle_long,
        "short_slope": short_slope * cycle,
        "long_slope": long_slope * medium,
        "level": (value + history.level).clamp(-MAX_LEVEL * scale, MAX_LEVEL * scale) / 10,
        "below_maximum": _find_maximum(target.value) - value,
        "above_minimum": _find_maximum(-target.value) + value,
    }
    accelerations = seasonal_acceleration, subtract_lag(long_change, 1), subtract_lag(change, 1)
    recent_errors = signals.residual, long_change, *accelerations
    lasting_errors = (
        *(subtract_lag(target.value, lag) for lag in (3, 4 * cycle)),
        long_change,
        *(subtract_lag(target.cycle, lag) for lag in (long_lag, long_lag // 2)),
    )
    sizes = [
        *signals.scale_parts,
        cycle_size,
        filters.average(change.abs(), 8, STEP_COUNT),
        filters.lag(signals.scale, 1, STEP_COUNT),
        filters.average(seasonal_change.abs(), 8 * width, STEP_COUNT),
        *average(width, *map(torch.abs, recent_errors)),
        *average(long_width, *map(torch.abs, lasting_errors)),
    ]
    correlations = [
        autocorrelate(change, 1, periods.short),
        autocorrelate(seasonal_change, 1, periods.short, long_lag),
        autocorrelate(signals.residual, long_lag, int(periods.long)),
        autocorrelate(filters.subtract_lag(target.cycle, cycle), long_lag),
    ]
    day_flags = decode_day_types(history.day_type[:, :STEP_COUNT])
    states = {
        "is_zero": history.is_zero,
        "zero_fraction": zero_fraction,
        "unchanged_fraction": unchanged_fraction,
        "is_nonnegative": history.is_nonnegative,
        "observed": history.observed,
        "observed_fraction": observed_fraction,
        "is_day_off": day_flags[..., 0],
        "is_holiday": day_flags[..., 3],
        "has_holidays": find_any_earlier(history.day_type // 8 % 2 > 0).float(),
        "has_short_cycle": (newest_elapsed >= periods.short).float(),
        "has_long_cycle": (newest_elapsed >= long_lag).float() * bool(long_lag),
        "log_length": (newest_elapsed + 1).clamp(1, max(400, 3 * long_lag)).log() / 4,
    }
    features = [
        compress(_stack_newest(changes.values()) / scale),
        (_stack_newest(sizes).clamp(min=0) / scale + 0.02).log(),
        *correlations,
        _stack_newest(states.values()),
        _describe_periods(periods)[:, None, None].expand(-1, *scale.shape),
    ]
    padded = F.pad(torch.cat(features) * filters.started[:, :STEP_COUNT], (0, STEP_COUNT - scale.shape[1]))
    slopes = torch.stack([short_slope[:, 0], long_slope[:, 0]], 1)
    return Steps(padded.flip(-1).movedim(0, -1), slopes)


def _stack_newest(parts: Iterable[Tensor], step_count: int = STEP_COUNT) -> Tensor:
    return torch.stack([part[:, :step_count] for part in parts])


def _find_maximum(values: Tensor) -> Tensor:
    """Over the 512 steps up to each of the newest, by doubling."""
    values = values[:, : STEP_COUNT + 512]
    for power in range(9):
        values = torch.maximum(values, lag_values(values, 2**power))
    return values[:, :STEP_COUNT]


def _describe_periods(periods: Periods) -> Tensor:
    short, long, steps_per_day = periods
    is_daily, is_weekly, is_monthly_or_quarterly = (
        steps_per_day == 1,
        short == 1 and long > 0,
        short in (4, 12) and not long,
    )
    sizes = [1, math.log(short) / 3, math.log1p(steps_per_day) / 3]
    return torch.tensor([*sizes, is_daily, is_weekly, is_monthly_or_quarterly, short == 5])
