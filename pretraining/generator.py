"""Whole generated series, for each frequency that users bring."""

import math
import random
from typing import NamedTuple

import torch
from torch import Tensor

from attncast.pretrained.history import Window
from attncast.pretrained.periods import Periods
from pretraining import observation, seasons
from pretraining.dynamics import Dynamics
from pretraining.sampler import Sampler, interpolate_cycle
from pretraining.seasons import DAYS_PER_YEAR, WEEKS_PER_YEAR, Calendar, Seasonality


class Regime(NamedTuple):
    periods: Periods
    horizon: int  # the longest usual one
    min_length: int
    max_length: int


REGIME_WEIGHTS = {
    Regime(Periods(7, DAYS_PER_YEAR, 1), 35, 8, 100): 0.7,
    Regime(Periods(7, DAYS_PER_YEAR, 1), 35, 100, 700): 2.5,
    Regime(Periods(7, DAYS_PER_YEAR, 1), 35, 600, 3000): 3.5,
    Regime(Periods(24, 168, 24), 72, 30, 700): 1.0,
    Regime(Periods(24, 168, 24), 72, 700, 3000): 3.8,
    Regime(Periods(48, 336, 48), 96, 500, 5000): 0.9,
    Regime(Periods(96, 672, 96), 144, 500, 6000): 0.7,
    Regime(Periods(144, 1008, 144), 144, 500, 6000): 0.25,
    Regime(Periods(288, 2016, 288), 144, 700, 6000): 0.4,
    Regime(Periods(12, 288, 288), 72, 700, 4000): 0.3,
    Regime(Periods(1, WEEKS_PER_YEAR), 52, 20, 800): 1.7,
    Regime(Periods(12), 24, 8, 60): 0.8,
    Regime(Periods(12), 24, 50, 600): 2.2,
    Regime(Periods(4), 12, 6, 260): 1.0,
    Regime(Periods(5, 5 * WEEKS_PER_YEAR), 20, 30, 2000): 0.8,
    Regime(Periods(), 8, 3, 60): 0.6,
    Regime(Periods(), 24, 40, 900): 0.6,
}
OTHER_REGIME_PROBABILITY = 0.08


def draw_regime() -> Regime:
    if random.random() > OTHER_REGIME_PROBABILITY:
        return random.choices(list(REGIME_WEIGHTS), list(REGIME_WEIGHTS.values()))[0]
    period = round(2 * 100 ** random.random())  # periods found in undated rows, or days with opening hours
    if period > 2 and random.random() < 0.3:
        periods = Periods(period, 7 * period, period)
    else:
        periods = Periods(period, period * random.choice([0, 0, 0, 5, 7, 12, random.uniform(2, 12)]))
    return Regime(periods, period + 12, 8 + 2 * period, 300 + 25 * period)


def generate_series(periods: Periods, series_count: int, length: int) -> Window:
    """Each field is (series_count, length)."""
    s, day = Sampler(series_count, length), max(periods.steps_per_day, 1)
    day_type = torch.zeros(series_count, length, dtype=torch.long)
    is_closed = day_type.bool()
    if periods.steps_per_day:
        calendar = seasons.generate_calendar(s, day)
        season = seasons.generate_intraday(s, calendar, periods) if day > 1 else seasons.generate_daily(s, calendar)
        day_type, is_closed = calendar.day_type * s.bernoulli(0.94), _draw_closures(s, calendar)  # some are undated
    else:
        season = seasons.generate_coarse(s, periods)

    dynamics = Dynamics(s, periods, season.activity)
    effect = s.draw_size(0.35, 0.1, 2) * dynamics.generate_effect()
    values = observation.apply_link(s, _generate_latent(s, dynamics, season) + effect)
    if day > 1:
        values = torch.where(s.bernoulli(0.05), _generate_solar(s, calendar, day, effect), values)
    values = observation.apply_disruptions(s, values, day, is_closed, dynamics.is_coarse)
    values = observation.apply_measurement(s, values, dynamics.is_aggregate)

    is_formula = s.bernoulli(0.06 if periods == Periods() else 0.025)
    values = torch.where(is_formula, _generate_formula(s, periods), values)
    values = torch.where(s.bernoulli(0.015), _generate_balance(s), values)
    values = torch.where(s.bernoulli(0.02 if day > 1 else 0.05), _generate_intermittent(s), values)
    values = values * s.draw_sign(0.98)  # depths, deficits and signal levels
    target = values.double().masked_fill(observation.draw_missing(s), math.nan)
    return Window(target, day_type)


def _draw_closures(sampler: Sampler, calendar: Calendar) -> Tensor:
    s = sampler
    weekly = (calendar.weekday == torch.where(s.bernoulli(0.7), 6, 0)) | (s.bernoulli(0.3) & calendar.is_weekend)
    return (s.bernoulli(0.05) & weekly) | (s.bernoulli(0.05) & (calendar.holiday_size > s.uniform(0, 1.2)))


def _generate_latent(sampler: Sampler, dynamics: Dynamics, season: Seasonality) -> Tensor:
    """A sum of components, a stock that accumulates them, or a random walk."""
    s, periods = sampler, dynamics.periods
    level, noise, bursts = dynamics.generate_level(), dynamics.generate_noise(), dynamics.generate_bursts()
    short = season.short * s.draw_gain(0.15, 0.4, s.draw_plateaus(s.log_uniform(0.5, 6) / s.length))
    is_steady = s.bernoulli(0.08)  # noise around a fixed level
    latent = torch.where(is_steady, s.log_uniform(0.05, 1.5) * s.draw_noise(), level + noise + bursts)
    latent = latent + short + season.long

    is_stock = s.bernoulli(0.08 if periods.steps_per_day or periods.long else 0.03)
    stock = s.smooth(level + season.long + 3 * noise + 4 * bursts, s.log_uniform(1.5, 40)) + 0.03 * short
    is_walk = s.bernoulli({5: 0.5, 1: 0.08 if periods.long else 0.3}.get(periods.short, 0.05))
    walk = (dynamics.draw_shocks() + s.uniform(-0.04, 0.07)).cumsum(1) + s.draw_size(0.4, 1, 8) * bursts
    return torch.where(is_walk, walk, torch.where(is_stock, stock, latent))


def _generate_solar(sampler: Sampler, calendar: Calendar, day: int, effect: Tensor) -> Tensor:
    s = sampler
    elevation = s.uniform(-0.4, 0.4) - (2 * math.pi * (calendar.clock % day) / day + s.uniform(-0.6, 0.6)).cos()
    elevation = elevation + s.uniform(-0.004, 0.004) * (s.steps / day).clamp(max=100)
    sky = s.draw_process(s.log_uniform(0.1, 1.5) * day) + s.uniform(0, 0.7) * s.draw_noise() + effect
    return elevation.clamp(min=0) ** s.uniform(1, 1.8) * (
        0.08 + (s.uniform(1, 2.5) * sky + s.uniform(-0.5, 3)).sigmoid()
    )


def _generate_formula(sampler: Sampler, periods: Periods) -> Tensor:
    """Lines, compound growth and exact cycles with little or no noise, as in plans, balances and simulations."""
    s = sampler
    time = s.steps / s.length
    line = s.draw_sign(0.55) * (time - s.uniform(0.6, 1.1)) + s.bernoulli(0.5) * s.log_uniform(1, 10)
    compound = (s.log_uniform(0.2, 3) * s.draw_sign(0.85) * time).exp()
    values = torch.where(s.bernoulli(0.75), torch.where(s.bernoulli(0.7), line, compound), 1.0)
    for period in (periods.short, periods.long):
        if 1 < period < s.length / 2:
            phase = (s.steps % period + 1e-4).expand(s.series_count, -1) / period
            wave = (2 * math.pi * (phase + s.uniform(0, 1))).sin()
            cycle = torch.where(s.bernoulli(0.5), wave, interpolate_cycle(s.draw_cycle(round(period)), phase))
            values = values + s.draw_size(0.5, 0.02, 0.5) * cycle
    return values + s.draw_size(0.75, 0.001, 0.05) * s.draw_noise()


def _generate_intermittent(sampler: Sampler) -> Tensor:
    """Rare orders of a few units, as for a spare part, which may be listed late or become obsolete."""
    s = sampler
    rate = s.log_uniform(0.03, 1.5) * s.draw_gain(0.7, 0.8, s.draw_process(s.log_uniform(3, 100)))
    rate = rate * (s.steps > s.bernoulli(0.4) * s.uniform(0, 1) * s.length)
    rate = rate * (-s.draw_size(0.3, 0.5, 3) * s.steps / s.length).exp()
    return (torch.poisson(rate) * s.draw_gain(0.7, 1, s.draw_noise().abs())).round()


def _generate_balance(sampler: Sampler) -> Tensor:
    """An account or a stock that falls steadily, and goes on falling below 0."""
    s = sampler
    crossing = s.length - s.log_uniform(2, min(s.length / 2, 100) + 2)
    flows = s.draw_size(0.5, 0.02, 0.6) * s.draw_noise()
    return crossing - s.steps + flows.flip(1).cumsum(1).flip(1) + s.draw_size(0.5, 0.03, 1) * s.draw_noise()
