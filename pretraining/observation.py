"""From a latent series to the numbers in a user's file: its range, its disruptions, and faulty readings."""

import torch
from torch import Tensor

from pretraining.sampler import Sampler, standardize


def apply_link(sampler: Sampler, latent: Tensor) -> Tensor:
    """Map `latent` to a multiplicative, censored, bounded, positive or signed quantity."""
    s, values = sampler, standardize(latent)
    links = (
        (0.44, (s.log_uniform(0.04, 1.1) * values.clamp(-6, 6)).exp()),
        (0.04, (s.uniform(1, 2) * values.clamp(-4, 3.5)).exp()),
        (0.07, (values + s.uniform(-0.3, 1.3)).clamp(min=0)),
        (0.06, (s.uniform(0.8, 3) * (values + s.uniform(-1, 1))).sigmoid()),
        (0.06, (values + s.uniform(0.5, 3)).clamp(min=0).square()),
        (0.23, values - values.amin(1, keepdim=True) + s.log_uniform(0.3, 50)),
        (0.03, values + s.log_uniform(5, 5000) * s.draw_sign(0.65)),
        (0.07, values + s.uniform(-2, 2)),
    )
    choice, result, threshold = s.uniform(0, 1), values, 0.0
    for probability, linked in links:
        result = torch.where(choice >= threshold, linked, result)
        threshold += probability
    return result


def apply_disruptions(sampler: Sampler, values: Tensor, day: int, is_closed: Tensor, is_coarse: bool) -> Tensor:
    """Lockdowns, launches, closures and capacity limits, which befall only nonnegative quantities."""
    s = sampler
    elapsed = s.steps - s.uniform(0.1, 1) * s.length
    duration, recovery = s.log_uniform(1, 12 if is_coarse else 40) * day, s.log_uniform(0.1, 15 if is_coarse else 80)
    lockdown = (elapsed >= 0) * (-(elapsed - duration).clamp(min=0) / (recovery * day)).exp()
    factor = 1 - s.bernoulli(0.2 if is_coarse else 0.1) * s.uniform(0.15, 0.97) * lockdown
    progress = (s.steps - s.uniform(-0.1, 0.95) * s.length) / s.log_uniform(0.05, s.length / 4) * s.draw_sign(0.8)
    adoption = progress.sigmoid() * (progress.sigmoid() > s.log_uniform(0.02, 0.6))
    factor = factor * torch.where(s.bernoulli(0.05), adoption, 1)
    outages = s.bernoulli(0.05) & s.draw_runs(s.log_uniform(0.002, 0.03) / day, s.log_uniform(1, 12) * day**0.5)
    disrupted = values * factor * ~(is_closed | outages)
    capacity = disrupted.mean(1, keepdim=True) + s.uniform(0.3, 1.5) * disrupted.std(1, keepdim=True)
    disrupted = torch.where(s.bernoulli(0.04), torch.minimum(disrupted, capacity), disrupted)
    return torch.where(values.amin(1, keepdim=True) >= 0, disrupted, values)


def apply_measurement(sampler: Sampler, values: Tensor, is_aggregate: Tensor) -> Tensor:
    """Counts, rounding, running totals and faulty readings."""
    s = sampler
    is_nonnegative = values.amin(1, keepdim=True) >= 0
    counts_per_unit = s.log_uniform(0.05, 1000) / (values.abs().mean(1, keepdim=True) + 1e-9)
    rate = values.clamp(min=0) * counts_per_unit * s.draw_gain(0.5, 0.6, s.draw_noise())
    counts = torch.poisson(rate.nan_to_num().clamp(max=1e6)) * s.draw_gain(0.2, 0.8, s.draw_noise())
    values = torch.where(is_nonnegative & ~is_aggregate & s.bernoulli(0.22), counts / counts_per_unit, values)
    resolution = values.diff(dim=1).abs().mean(1, keepdim=True) * s.log_uniform(0.2, 3) + 1e-9
    values = torch.where(s.bernoulli(0.05), (values / resolution).round() * resolution, values)
    values = torch.where(is_nonnegative & s.bernoulli(0.02), values.cumsum(1), values)
    fault = torch.where(s.bernoulli(0.7), s.uniform(-0.3, 0.6).clamp(min=0), s.log_uniform(1.5, 30))
    return torch.where(s.bernoulli(0.14) & s.draw_events(s.log_uniform(0.001, 0.02)), values * fault, values)


def draw_missing(sampler: Sampler) -> Tensor:
    """Scattered missing values, gaps, and a late start."""
    s = sampler
    scattered = s.bernoulli(0.12) & s.draw_events(s.log_uniform(0.002, 0.4))
    gaps = s.bernoulli(0.15) & s.draw_runs(s.log_uniform(0.5, 8) / s.length, s.log_uniform(1, s.length / 12 + 2))
    return scattered | gaps | (s.steps < s.bernoulli(0.3) * s.uniform(0, 0.5) * s.length)
