"""The parts of a generated series that repeat: days, weeks, years and holidays."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.history import encode_day_types
from attncast.pretrained.periods import Periods
from pretraining.sampler import Sampler, delay, interpolate_cycle, standardize

DAYS_PER_YEAR = 365.25
WEEKS_PER_YEAR = DAYS_PER_YEAR / 7


class Calendar(NamedTuple):
    """Each field is (series, length)."""

    clock: Tensor  # steps since a Monday's midnight
    day_index: Tensor  # days since the first step
    weekday: Tensor
    day_of_year: Tensor
    is_weekend: Tensor
    holiday_size: Tensor  # 0 on other days
    is_vacation: Tensor
    day_type: Tensor  # what the network is told


class Seasonality(NamedTuple):
    short: Tensor
    long: Tensor  # the yearly curve and special days
    activity: Tensor  # from -2 to 2; noise and effects grow with it


def generate_calendar(sampler: Sampler, steps_per_day: int) -> Calendar:
    s, day_count = sampler, sampler.length // steps_per_day + 3
    days = torch.randint(7 * 1461, (s.series_count, 1)) + torch.arange(day_count)
    clock = (days[:, :1] + s.uniform(0, 0.99).double()).mul(steps_per_day).long() + s.steps
    weekday, day_of_year = days % 7, (days % DAYS_PER_YEAR).long()
    nth_weekday = ((days - weekday) % DAYS_PER_YEAR).long() // 7 * 7 + weekday

    by_date = s.draw_events(s.uniform(0, 0.025), 366) | s.draw_runs(s.uniform(0, 0.006), s.log_uniform(2, 8), 366)
    by_weekday = s.draw_events(s.uniform(0, 0.025) * s.bernoulli(0.6), 378)
    festivals = s.draw_runs(s.uniform(0, 0.005) * s.bernoulli(0.5), s.log_uniform(2, 7), day_count)
    movable = festivals | s.draw_events(s.uniform(0, 0.012), day_count)
    is_holiday = by_date.gather(1, day_of_year) | by_weekday.gather(1, nth_weekday) | movable
    log_size = s.uniform(0.05, 0.6) * (s.draw_noise(366).gather(1, day_of_year) + 0.4 * s.draw_noise(day_count))
    vacations = s.draw_runs(s.uniform(0.002, 0.014), s.log_uniform(5, 40), 378)
    is_known = is_holiday & s.bernoulli(0.45)
    by_day = (
        weekday,
        day_of_year,
        (weekday + s.bernoulli(0.08) * torch.randint(7, (s.series_count, 1))) % 7 >= 5,
        log_size.exp() * is_holiday * s.bernoulli(0.8),
        vacations.gather(1, torch.where(s.bernoulli(0.5), day_of_year, nth_weekday)).float(),
        encode_day_types((weekday >= 5) | is_known, is_known),
    )
    day_index = clock // steps_per_day - days[:, :1]
    return Calendar(clock, day_index, *(table.gather(1, day_index) for table in by_day))


def generate_drifting_cycle(sampler: Sampler, period: float, phase: Tensor) -> Tensor:
    """A cycle whose shape, size and timing vary from one repeat to the next."""
    s, resolution = sampler, min(round(period), 128)
    roughness = (0.9, 3.0) if resolution > 12 else (0.4, 2.4)
    jitter = s.draw_process(s.log_uniform(0.5, 3) * period, s.log_uniform(0.1, 0.5) * period)
    jitter = jitter * s.draw_size(0.4 * (resolution > 12), 0.003, 0.06)
    variation = interpolate_cycle(s.draw_cycle(resolution, roughness), phase)
    variation = variation * s.draw_process(s.log_uniform(1, 40) * period) * s.bernoulli(0.55) * s.uniform(0, 0.5)
    size = s.draw_process(s.log_uniform(0.3, 30) * period, s.log_uniform(0.02, 0.3) * period)
    cycle = interpolate_cycle(s.draw_cycle(resolution, roughness), phase + jitter) + variation
    return cycle * s.draw_gain(0.6, 0.4, size)


def _compute_rest_fraction(sampler: Sampler, calendar: Calendar) -> Tensor:
    """How far each day is a day of rest: about 0 on a working day and 1 on a Sunday."""
    s, weekday = sampler, calendar.weekday
    rest = calendar.is_weekend * torch.where(weekday == 5, s.uniform(0.3, 1.25), 1)
    rest = rest + (weekday == 4) * s.uniform(-0.12, 0.3) * s.bernoulli(0.7)
    holiday_rest = (calendar.holiday_size * s.log_uniform(0.6, 1.4)).clamp(max=1.8)
    rest = torch.where(calendar.holiday_size > 0, torch.maximum(rest, holiday_rest), rest)
    return rest + s.bernoulli(0.25) * s.uniform(0, 0.7) * calendar.is_vacation * (1 - rest)


def generate_intraday(sampler: Sampler, calendar: Calendar, periods: Periods) -> Seasonality:
    """A daily shape that depends on the type of day and on the weather."""
    s, day = sampler, periods.steps_per_day
    table = s.draw_cycle(day, (0.9, 2.6))
    night = table.argmin(1, keepdim=True) - (s.uniform(0, 0.22) * day).long()
    table = table.gather(1, (torch.arange(day) + night * s.bernoulli(0.88)) % day) - table.amin(1, keepdim=True)
    clock_change = s.bernoulli(0.04) * (s.steps > s.uniform(0, s.length)) * s.draw_sign(0.5).long() * (day // 24)
    phase = (calendar.clock + clock_change) % day
    stability = s.uniform(0.1, 1.3).clamp(max=1)  # low for large aggregates, which repeat their weeks closely

    def draw_daily_shape() -> Tensor:
        return s.draw_cycle(day).gather(1, phase)

    working = table.gather(1, phase)
    resting = table.gather(1, (phase - (s.uniform(0, 0.1) * day).long()) % day) * s.uniform(-0.1, 1.25).clamp(min=0)
    resting = resting + s.bernoulli(0.7) * s.uniform(0, 0.5) * draw_daily_shape() * (0.3 + working).sqrt()
    resting = resting - s.bernoulli(0.5) * s.uniform(-0.2, 1)
    weekly = s.smooth(_compute_rest_fraction(s, calendar), s.log_uniform(0.1, day / 8 + 0.2)) * (resting - working)
    by_weekday = s.draw_cycle(7 * day, (0, 0.5)).gather(1, calendar.clock % (7 * day))
    weekly = weekly + s.uniform(0, 0.2) * by_weekday * (0.3 + working).sqrt()
    for weekday in (0, 4, 5, 6):
        is_that_day = s.smooth(calendar.weekday == weekday, s.log_uniform(0.1, day / 5 + 0.2))
        weekly = weekly + s.bernoulli(0.35) * s.uniform(0, 0.6) * is_that_day * draw_daily_shape()
    shape = working + s.bernoulli(0.85) * weekly

    day_count = s.length // day + 3
    shape = shape * (s.draw_size(0.3, 0.02, 0.4) * s.draw_noise(day_count).gather(1, calendar.day_index)).exp()
    is_idle = s.bernoulli(0.08) & s.draw_runs(s.uniform(0.01, 0.1), s.log_uniform(1, 3), day_count)
    shape = shape * ~is_idle.gather(1, calendar.day_index)
    amplitude = s.draw_process(s.log_uniform(0.3, 60) * day, s.log_uniform(0.02, 0.3) * day)
    weather = s.draw_process(s.log_uniform(0.7, 6) * day, s.log_uniform(0.03, 0.6) * day)
    weather = torch.where(s.bernoulli(0.3), F.softplus(2 * weather) - 1, weather)
    sensitivity = 1 + s.uniform(0, 0.6) * (working - 1) + s.uniform(0, 0.5) * draw_daily_shape()
    drift = s.draw_process(s.log_uniform(3, 100) * day, s.log_uniform(0.2, 10) * day) * draw_daily_shape()
    shape = shape * s.draw_gain(0.7, 0.3, stability * amplitude) + stability * (
        s.draw_size(0.65, 0.05, 0.9) * weather * sensitivity + s.bernoulli(0.7) * s.uniform(0, 0.6) * drift
    )
    short = shape * s.draw_size(0.92 if periods.short == day else 0.65, 0.4, 10)
    if day >= 48:  # scheduled jobs
        hourly = s.draw_cycle(day // 24, (0, 1.5)).gather(1, calendar.clock % (day // 24))
        short = short + hourly * s.draw_size(0.1 if periods.short == day else 0.8, 0.1, 3)
    return Seasonality(short, torch.zeros_like(short), (shape - 1).clamp(-2, 2))


def generate_daily(sampler: Sampler, calendar: Calendar) -> Seasonality:
    """A working week, and a year with its holidays, busy dates and slumps."""
    s, holiday_size = sampler, calendar.holiday_size

    def draw_weekly_shape() -> Tensor:
        return s.draw_cycle(7).gather(1, calendar.weekday)

    beside_holiday = s.uniform(-0.2, 0.35) * delay(holiday_size, -1) + s.uniform(-0.15, 0.3) * delay(holiday_size, 1)
    rest = _compute_rest_fraction(s, calendar) + beside_holiday * (holiday_size == 0)
    working = -2.2 * s.draw_sign(0.68) * rest + s.uniform(0, 0.5) * draw_weekly_shape()
    week = torch.where(s.bernoulli(0.75), working, draw_weekly_shape())
    week = week + s.bernoulli(0.5) * s.uniform(0, 0.45) * draw_weekly_shape() * s.draw_process(s.log_uniform(7, 400))
    week = week * s.draw_gain(0.65, 0.35, s.draw_process(s.log_uniform(3, 250), s.log_uniform(0.1, 3)))
    year_phase = calendar.clock / DAYS_PER_YEAR
    activity = standardize(week).clamp(-2, 2)
    week = week * s.draw_size(0.78, 0.12, 4)
    week = week * s.draw_gain(0.5, 0.5, interpolate_cycle(s.draw_cycle(128), year_phase).clamp(-2, 2))

    curve = generate_drifting_cycle(s, DAYS_PER_YEAR, year_phase)
    busy_dates = (s.draw_noise(366) * s.draw_events(s.uniform(0, 0.03), 366)).gather(1, calendar.day_of_year)
    slumps = s.draw_runs(1.5 / 366, s.log_uniform(4, 14), 366).gather(1, calendar.day_of_year)
    slumps = s.smooth(slumps, s.log_uniform(0.3, 4)) * (1 + week - week.amin(1, keepdim=True))
    paydays = s.draw_cycle(30, (0, 1.5)).gather(1, (calendar.day_of_year % (DAYS_PER_YEAR / 12)).long().clamp(max=29))
    # Heating, cooling and watering follow the weather in one season only.
    temperature = curve + s.uniform(0.15, 0.6) * s.draw_process(s.log_uniform(2, 8), s.log_uniform(0.2, 1))
    demand = F.softplus(3 * temperature + s.uniform(-3, 2)) + s.draw_size(0.4, 0.1, 1) * F.softplus(
        -3 * temperature - 1
    )
    year = (
        s.draw_size(0.85, 0.3, 6) * torch.where(s.bernoulli(0.25), demand / 2, curve)
        + s.draw_size(0.6, 0.5, 4) * s.decay(busy_dates, s.log_uniform(0.2, 5))
        + s.bernoulli(0.2) * s.uniform(-3, 4) * holiday_size
        + s.bernoulli(0.4) * s.uniform(-1.5, 0.5) * slumps
        + s.bernoulli(0.2) * s.uniform(-2, 2) * s.smooth(calendar.is_vacation, s.log_uniform(0.1, 5))
        + s.draw_size(0.06, 0.1, 1) * paydays
    )
    seasonal_activity = s.bernoulli(0.4) * s.uniform(-0.4, 1.4) * curve.clamp(-2, 2)
    return Seasonality(week, year, (activity + seasonal_activity).clamp(-2, 2))


def generate_coarse(sampler: Sampler, periods: Periods) -> Seasonality:
    """Seasons of steps with no weekday: weeks, months, quarters, and undated rows."""
    s, period = sampler, periods.short
    short = long = activity = torch.zeros(s.series_count, s.length)
    steps = s.steps + torch.randint(48 * period, (s.series_count, 1))
    if period > 1:
        cycle = generate_drifting_cycle(s, period, (steps % period + 1e-4) / period)
        running_total = standardize((steps % period).float())  # figures for the year to date
        cycle = torch.where(s.bernoulli(0.03), 3 * running_total, cycle)
        short, activity = cycle * s.draw_size(0.25 if period == 5 else 0.78, 0.12, 5), cycle.clamp(-2, 2)
    if period == 12:  # a festival that falls in either of two months
        is_early = s.draw_events(0.35, s.length // 12 + 50).gather(1, steps // 12)
        long = s.bernoulli(0.15) * s.uniform(-1.5, 1) * (steps % 12 == is_early)
    if periods.long:
        phase, resolution = s.steps / periods.long + s.uniform(0, 1), math.ceil(periods.long)
        peaks = s.draw_noise(resolution) * s.draw_events(s.uniform(0, 0.12), resolution)
        cycle = generate_drifting_cycle(s, periods.long, phase)
        long = s.draw_size(0.75, 0.2, 4) * cycle
        long = long + s.draw_size(0.4, 0.5, 4) * peaks.gather(1, (phase % 1 * periods.long).long() % resolution)
        activity = activity if period > 1 else cycle.clamp(-2, 2)
    return Seasonality(short, long, activity)
