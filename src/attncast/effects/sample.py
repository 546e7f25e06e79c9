"""The rows that the regression is fitted on: a bounded sample of a panel, as (series, steps) arrays."""

import copy
import math
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from attncast.calendar.timestamps import DAY
from attncast.config.settings import Settings
from attncast.data.covariates import Covariate
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan
from attncast.data.seasonality import smooth_cycles
from attncast.data.splits import subsample_indices
from attncast.data.windows import Windows, cut_windows
from attncast.effects.calendar import CURVE_KINDS, DAYS_PER_YEAR, DayCalendar, compute_curve
from attncast.effects.features import compute_covariate_basis, compute_modulator
from attncast.effects.terms import CovariateBasis, DayBasis, Term

MAX_ROWS = 40_000  # fewer with many covariates
MAX_CALENDAR_ROWS = 6_000  # above which one series with no covariates is thinned within each day
MAX_SERIES_STEPS = 300_000
MAX_YEARS = 16
MIN_STEPS_PER_DAY = (6, 24)  # that thinning keeps, without and with covariates
MIN_CYCLES = 5  # of the period that the baseline follows
MAX_PROFILE_SLOTS = 48
MIN_WEEKLY_CONTRAST = 0.3
PROFILE_FLOOR = 0.02  # of the mean, added so that a zero has a logarithm


class Sample:
    """The newest rows of some series, aligned at their ends. Every `stride`-th step is used."""

    def __init__(self, panel: Panel, settings: Settings, plan: Plan, covariates: tuple[Covariate, ...]) -> None:
        self.settings, self.plan, self.calendar = settings, plan, panel.calendar
        self.covariates = {role: [item for item in covariates if item.role == role] for role in ("future", "past")}
        self.cycles = panel.calendar.get_cycle_lengths()
        covariate_count = sum(map(len, self.covariates.values()))
        max_rows = MAX_ROWS * 8 // (8 + covariate_count)
        length = int(min(panel.lengths.max(), MAX_SERIES_STEPS, MAX_YEARS * self.cycles.get("year", math.inf)))
        periods = [self.cycles.get(name, 0) for name in ("week", "day", "hour")] + [*plan.periods[:1]] * (
            not self.cycles
        )
        period = next((int(size) for size in periods if size % 1 == 0 and 1 < size <= length / MIN_CYCLES), 1)
        max_stride = max(self.steps_per_day // MIN_STEPS_PER_DAY[covariate_count > 0], 1)
        strides = [size for size in range(1, max_stride + 1) if period % size == 0]
        target_rows = max_rows if covariate_count else MAX_CALENDAR_ROWS
        self.stride = next((size for size in strides if length <= size * target_rows), strides[-1])
        self.period, length = period // self.stride, min(length, max_rows * self.stride)

        longest = np.flatnonzero(panel.lengths >= min(np.median(panel.lengths), length))
        series = subsample_indices(longest, max(max_rows * self.stride // length, 1))
        self.windows = cut_series(panel, series, length, plan, covariates)
        history = self.windows.history
        history[np.cumsum(np.nan_to_num(history) != 0, 1) == 0] = np.nan  # zeros before a launch
        self.target, self.clock = self.thin_steps(self.windows.history), self.thin_steps(self.windows.clock)
        self.is_observed = ~np.isnan(self.target)
        self.days = np.floor(self.clock).astype(int)
        self._bases: dict[DayBasis | CovariateBasis, np.ndarray] = {}

    @property
    def steps_per_year(self) -> float:
        return self.cycles.get("year", 0)

    @property
    def steps_per_day(self) -> int:
        """Before thinning; 1 if a step is a day or longer."""
        return round(self.cycles.get("day", 1))

    @property
    def has_weekdays(self) -> bool:
        return "week" in self.cycles

    @property
    def year_count(self) -> float:
        """From the first observed day to the last; 0 if the steps are undated or yearly."""
        return float(np.ptp(self.day_range)) / DAYS_PER_YEAR if self.steps_per_year else 0.0

    @cached_property
    def day_range(self) -> tuple[int, int]:
        days = self.days[self.is_observed]
        return int(days.min()), int(days.max())

    @cached_property
    def day_calendar(self) -> DayCalendar:
        return DayCalendar(self.calendar, self.settings, *self.day_range)

    @cached_property
    def day_indices(self) -> np.ndarray:
        """Each row's index into `day_calendar.days`."""
        return np.clip(self.days, *self.day_range) - self.day_calendar.first_day

    def set_country(self, country: str | None) -> None:
        """Continue as if the settings had named `country`."""
        self.settings = self.settings.model_copy(update={"holidays": country})
        self.day_calendar = DayCalendar(self.calendar, self.settings, *self.day_range)

    def thin_steps(self, values: np.ndarray) -> np.ndarray:
        return values[:, :: self.stride]

    def get_covariate(self, role: str, column: int) -> np.ndarray:
        return self.thin_steps(getattr(self.windows, role)[..., column])

    def replace_covariate(self, role: str, column: int, values: np.ndarray | float) -> Sample:
        """A copy in which one covariate has other `values`."""
        sample, covariates = copy.copy(self), getattr(self.windows, role).copy()
        covariates[..., column] = values
        sample.windows, sample._bases = self.windows._replace(**{role: covariates}), {}
        return sample

    def get_basis(self, basis: DayBasis | CovariateBasis) -> np.ndarray:
        """(columns, series, steps)."""
        if basis not in self._bases:
            if isinstance(basis, DayBasis) and basis.kind in CURVE_KINDS:
                columns = compute_curve(self.calendar, basis, self.days.clip(*self.day_range))
            elif isinstance(basis, DayBasis):
                columns = self.day_calendar.compute_basis(basis).T.astype(np.float32)[:, self.day_indices]
            else:
                columns = self._to_columns(
                    compute_covariate_basis(basis, torch.from_numpy(getattr(self.windows, basis.role)))
                )
            self._bases[basis] = columns
        return self._bases[basis]

    def compute_design(self, term: Term, contrasts: Tensor) -> np.ndarray:
        """The term's columns: (columns, series, steps)."""
        if term.modulator == "constant":
            return self.get_basis(term.basis)
        if isinstance(term.modulator, CovariateBasis):
            modulator = self.get_basis(term.modulator)
        else:
            modulator = compute_modulator(term.modulator, torch.tensor(self.clock), contrasts).permute(2, 0, 1).numpy()
        return (self.get_basis(term.basis)[:, None] * modulator).reshape(-1, *self.target.shape)

    def _to_columns(self, values: Tensor) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(self.thin_steps(values.numpy()), 2, 0))

    def compute_weekly_profile(self, is_multiplicative: bool) -> np.ndarray:
        """(weekday, time of day): the target's median deviation from its week's mean, or the logarithm of the ratio.

        It is 0 unless some weekday differs from the others by a fair part of the noise.
        """
        if not self.has_weekdays:
            return np.zeros((7, 1))
        values, slot_count = self.windows.history, min(max(round(DAY / self.calendar.duration), 1), MAX_PROFILE_SLOTS)
        observed = ~np.isnan(values)
        means = smooth_cycles(np.nan_to_num(values), observed * 1.0, 1, 2 * round(self.cycles["week"]))
        deviations = (values - means) / (np.where(means > 0, means, np.nan) if is_multiplicative else 1)
        slots = np.floor((self.windows.clock[observed] + 3) * slot_count + 1e-3).astype(int) % (7 * slot_count)
        medians = pd.Series(deviations[observed]).groupby(slots).median()
        profile = medians.reindex(range(7 * slot_count)).fillna(0).to_numpy()
        noise = np.nanmean(np.abs(deviations[observed] - profile[slots]))
        profile, week_count = profile.reshape(7, slot_count), observed.sum() / self.cycles["week"]
        if np.abs(profile - np.median(profile, 0)).mean(1).max() <= noise * (
            MIN_WEEKLY_CONTRAST + 3 / np.sqrt(week_count)
        ):
            return np.zeros((7, 1))
        return np.log1p(profile / (1 + PROFILE_FLOOR)) if is_multiplicative else profile


def cut_series(panel: Panel, series: np.ndarray, length: int, plan: Plan, covariates: tuple[Covariate, ...]) -> Windows:
    """The last `length` rows of each of `series`, up to its last value, with no steps ahead."""
    plan = plan.model_copy(update={"context": length, "windows": (length,), "horizon": 0, "lead": 1})
    origins = Origins(series, panel.find_last_observed(panel.get_end_origins())[series])
    return cut_windows(panel, origins, plan, covariates, None, np.zeros((panel.series_count, 2)))
