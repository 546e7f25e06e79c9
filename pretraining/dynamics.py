"""The parts of a generated series that do not repeat: levels, trends, noise, bursts and outside drivers."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.periods import Periods
from pretraining.sampler import Sampler, standardize


class Dynamics:
    """One series' components share their volatility and the weight of their tails."""

    def __init__(self, sampler: Sampler, periods: Periods, activity: Tensor) -> None:
        s = self.sampler = sampler
        self.periods, self.activity, self.day = periods, activity, max(periods.steps_per_day, 1)
        self.is_coarse = not periods.steps_per_day and periods.short != 5
        # A sum over many people or devices has little white noise, and its level returns to the usual one.
        self.is_aggregate = s.bernoulli(0.5 if periods.steps_per_day else 0.15)
        self.volatility = s.draw_gain(0.55, 0.6, s.draw_process(s.log_uniform(5, 100) * self.day**0.5))
        self.volatility *= s.draw_gain(0.25, 0.6, s.draw_plateaus(s.log_uniform(0.003, 0.1) / self.day**0.7))
        self.tail_weight = s.bernoulli(0.6) * s.uniform(0, 0.7)
        self.skew = s.bernoulli(0.3) * s.uniform(-0.35, 0.5)

    def draw_shocks(self) -> Tensor:
        noise = self.sampler.draw_noise()
        noise = noise + 0.5 * self.skew * (noise.square() - 1)
        return noise * (self.tail_weight * self.sampler.draw_noise()).exp() * self.volatility

    def generate_level(self) -> Tensor:
        s, day = self.sampler, self.day
        memory, smoothness = s.log_uniform(3, 400) * day**0.7, s.log_uniform(0.1, 6 * day**0.5)
        wandering = s.draw_size(0.8, 0.07, 2) * s.draw_process(memory, smoothness, self.draw_shocks())
        walk = s.draw_size(0.5, 0.01, 0.3) / day**0.5 * self.draw_shocks().cumsum(1)
        jumps = s.draw_noise() * s.draw_events(s.log_uniform(0.5, 8) / s.length)
        breaks = s.draw_size(0.3, 0.4, 3) * s.decay(jumps, s.log_uniform(3, 3000) * day)
        regimes = s.draw_size(0.08, 0.3, 3) * s.draw_plateaus(s.log_uniform(0.01, 0.3) / day)
        angle = 2 * math.pi / (s.log_uniform(4, 150) * day**0.5)
        damping = (-angle / s.log_uniform(1, 25)).exp() * s.unit_lag
        oscillation = s.apply_filter(s.draw_noise(), (1 - 2 * angle.cos() * damping + damping**2).reciprocal())
        level = wandering + walk + breaks + regimes + s.draw_size(0.12, 0.3, 2) * standardize(oscillation)
        level = (level + self._generate_trend()) * (s.log_uniform(0.15, 1.2) if day > 1 else 1)
        return level * torch.where(self.is_aggregate, s.log_uniform(0.25, 1), 1)

    def _generate_trend(self) -> Tensor:
        s, is_coarse = self.sampler, self.is_coarse
        slope = s.bernoulli(0.7 if is_coarse else 0.5) * s.uniform(-0.8, 2)
        slope = slope + s.bernoulli(0.4) * s.draw_plateaus(s.log_uniform(0.5, 6) / s.length)
        slope = slope + s.draw_size(0.35, 0.3, 1.5) * s.draw_process(s.log_uniform(3, 80))
        slope = slope * (s.draw_size(0.8, 0.002, 0.25) if is_coarse else s.draw_size(0.4, 0.0003, 0.04) / self.day)
        # Economies and populations grow steadily, and the longer the step, the more the growth outweighs the noise.
        growth = 1 + s.uniform(0, 0.8) * s.draw_process(s.log_uniform(4, 100))
        steps_per_year = self.periods.long or self.periods.short
        growth = growth * s.draw_size(0.3 * is_coarse, 0.15, 4) / steps_per_year**0.9 * s.draw_sign(0.92)
        return (slope + growth).cumsum(1)

    def generate_noise(self) -> Tensor:
        s, periods, day = self.sampler, self.periods, self.day
        memory = s.log_uniform(0.2, (7 if periods.steps_per_day else 4) * day**0.5)
        memory = torch.where(self.is_aggregate, s.log_uniform(day**0.25, 6 * day**0.65), memory)
        colored = s.draw_process(memory, s.log_uniform(0.1, 1.3 * day**0.4), self.draw_shocks())
        colored = colored * (self.is_aggregate | s.bernoulli(0.82))
        white_size = s.uniform(0, 1) ** (1.5 if periods.steps_per_day else 0.8) * (1 - 0.7 * self.is_aggregate)
        noise = colored + s.bernoulli(0.62 if periods.steps_per_day else 0.75) * white_size * self.draw_shocks()
        echo = s.bernoulli(0.35 * (periods.short > 1)) * s.uniform(0.2, 0.97) * s.get_lag_response(periods.short)
        noise = s.apply_filter(noise, (1 - s.uniform(0, 0.7) * echo) / (1 - echo))
        return s.log_uniform(0.025, 1.2) * noise * s.draw_gain(0.5, 0.6, self.activity)

    def generate_bursts(self) -> Tensor:
        """Sudden rises that fade, as after news or rain, and slow rises that collapse, as smog does."""
        s = self.sampler
        impulses = s.draw_events(s.log_uniform(0.002, 0.1) / self.day**0.5) * s.draw_gain(1, 1, s.draw_noise())
        memory = s.log_uniform(0.2, 10 * self.day**0.5)
        bursts = s.decay(impulses, memory) + s.draw_size(0.3, 0.05, 0.5) * s.decay(impulses, 8 * memory)
        bursts = s.smooth(bursts, s.log_uniform(0.05, 1.5))
        bursts = torch.where(s.bernoulli(0.1), bursts.flip(1), bursts) * s.draw_sign(0.68)
        return s.draw_size(0.35, 0.4, 4) * bursts * s.draw_gain(0.4, 1, self.activity)

    def generate_effect(self) -> Tensor:
        """The effect of unobserved drivers, of a size near 1: weather, promotions or prices."""
        s, day = self.sampler, self.day
        weather = s.draw_process(s.log_uniform(0.3, 8) * day, s.log_uniform(0.05, 0.7) * day)
        weather = torch.where(s.bernoulli(0.4), F.softplus(2 * weather - s.uniform(0, 3)), weather)
        weather = weather + s.bernoulli(0.5) * s.draw_process(s.log_uniform(20, 100) * day)
        promotions = s.draw_runs(s.log_uniform(0.005, 0.2) / day, s.log_uniform(0.7, 6) * day) * s.draw_sign(0.7)
        prices = s.draw_plateaus(s.log_uniform(0.02, 0.5) / day)
        promotions = promotions * s.draw_gain(0.7, 0.4, prices)
        effect = torch.where(s.bernoulli(0.55), weather, torch.where(s.bernoulli(0.8), promotions, prices))
        return effect / (effect.std(1, keepdim=True) + 0.1) * s.draw_gain(0.4, 0.5, self.activity)
