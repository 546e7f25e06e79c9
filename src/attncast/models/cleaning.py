"""Cleaning windows shaped (windows, steps). Each window is cleaned from its own values alone."""

import torch
from torch import Tensor, nn

from attncast.pretrained.operations import compute_weighted_mean

OUTLIER_Z_SCORE = 3
MEDIAN_DEVIATION_SCALE = 1.4826  # standard deviations of a normal distribution for each median absolute deviation
MEAN_DEVIATION_SCALE = 1.2533  # and for each mean absolute deviation


def fold_cycles(values: Tensor, period: int) -> Tensor:
    """(windows, cycles, period), padded on the left so that the last cycle ends with the window."""
    return nn.functional.pad(values, (-values.shape[1] % period, 0)).unflatten(1, (-1, period))


def repeat_cycle(profile: Tensor, past_steps: int, future_steps: int = 0) -> Tensor:
    """Repeat `profile` over `past_steps` before the origin and `future_steps` from it."""
    return profile[:, torch.arange(-past_steps, future_steps) % profile.shape[1]]


def compute_slope(values: Tensor, weights: Tensor) -> Tensor:
    """The slope per step of the weighted least-squares line."""
    time = torch.arange(values.shape[1], dtype=values.dtype)
    time = time - compute_weighted_mean(time, weights)
    return compute_weighted_mean(time * values, weights) / compute_weighted_mean(time.square(), weights).clamp(min=1e-6)


def fill_gaps(values: Tensor, method: str, periods: tuple[int, ...]) -> Tensor:
    """Replace NaN. `method="seasonal"` uses the window's seasonal profile, and interpolates the residuals."""
    if torch.compiler.is_exporting():
        return _impute_windows(values, method, periods)
    has_gap = values.isnan().any(1)
    return values.index_put((has_gap,), _impute_windows(values[has_gap], method, periods)) if has_gap.any() else values


def _impute_windows(values: Tensor, method: str, periods: tuple[int, ...]) -> Tensor:
    observed_mask, step_count = ~values.isnan(), values.shape[1]
    values = torch.where(observed_mask, values, 0.0)
    profile = torch.zeros_like(values)
    if method in ("seasonal", "skip") and periods:
        weights = observed_mask.to(values.dtype)
        residuals = values - compute_slope(values, weights) * torch.arange(step_count)
        residuals = residuals - compute_weighted_mean(residuals, weights)
        for period in periods:
            counts = fold_cycles(weights, period).sum(1)
            means = fold_cycles((residuals - profile) * weights, period).sum(1) / counts.clamp(min=1)
            profile = profile + repeat_cycle(means, step_count)
    return profile + _interpolate_gaps(values - profile, observed_mask, linear=method != "forward")


def _interpolate_gaps(values: Tensor, observed_mask: Tensor, linear: bool) -> Tensor:
    """Fill from the nearest observed value on each side, or from the only one at the ends of the window."""
    rank = observed_mask.long().cumsum(1)
    time = torch.arange(values.shape[1]).expand_as(rank)
    # Column n holds the index of the nth observed value; missing values are scattered to column 0.
    indices = nn.functional.pad(torch.zeros_like(rank), (0, 1)).scatter(1, rank * observed_mask, time)
    left = indices.gather(1, rank.clamp(min=1))
    if not linear:
        return values.gather(1, left)
    right = indices.gather(1, torch.minimum(rank + 1, rank[:, -1:]).clamp(min=1))
    fraction = ((time - left).to(values.dtype) / (right - left).clamp(min=1)).clamp(0, 1)
    return values.gather(1, left) * (1 - fraction) + values.gather(1, right) * fraction


def clip_outliers(values: Tensor, rule: str) -> Tensor:
    """Clip at OUTLIER_Z_SCORE standard deviations from the mean, or robust ones from the median."""
    if rule == "keep":
        return values
    if rule == "sigma":
        centre = values.mean(1, keepdim=True)
        spread = (values - centre).square().mean(1, keepdim=True).sqrt()
    else:
        centre = _compute_median(values)
        deviations = (values - centre).abs()
        spread = MEDIAN_DEVIATION_SCALE * _compute_median(deviations)
        spread = torch.where(spread > 0, spread, MEAN_DEVIATION_SCALE * deviations.mean(1, keepdim=True))
    return torch.minimum(torch.maximum(values, centre - OUTLIER_Z_SCORE * spread), centre + OUTLIER_Z_SCORE * spread)


def _compute_median(values: Tensor) -> Tensor:
    return values.sort(1).values[:, values.shape[1] // 2, None]


def compute_trailing_mean(values: Tensor, width: int) -> Tensor:
    if width == 1:
        return values
    sums = nn.functional.pad(values.cumsum(1), (width, 0))
    return (sums[:, width:] - sums[:, :-width]) / torch.arange(1, values.shape[1] + 1).clamp(max=width)
