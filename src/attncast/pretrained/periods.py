"""A series' seasonal periods, and the lengths and lags that follow from them."""

from typing import NamedTuple

import torch
from torch import Tensor

SHORT_CANDIDATE_COUNT = 16
LONG_CANDIDATE_COUNT = 10
MIN_CONTEXT_LENGTH = 512
MAX_CONTEXT_LENGTH = 4704  # seven weeks of 15-minute steps


class Periods(NamedTuple):
    short: int = 1  # 7 for daily data, 24 for hourly, 12 for monthly, 1 for none
    long: float = 0  # 365.25 for daily data, 168 for hourly, 52.18 for weekly, 0 for none
    steps_per_day: int = 0  # 0 if the steps have no weekday

    @property
    def long_lag(self) -> int:
        """The multiple of `short` that is nearest to `long`, or 0 if there is no `long`."""
        return self.short * round(self.long / self.short)

    @property
    def is_nested(self) -> bool:
        """Whether long cycles stay in phase with short ones, as weeks do with days and years do not with weeks."""
        return self.short == 1 or self.long % self.short == 0

    @property
    def cycle_width(self) -> int:
        return max(self.short, 4)

    @property
    def average_widths(self) -> tuple[int, int, int, int]:
        """Widths of the moving averages: a few steps, one short cycle, several, and many."""
        cycle, long = self.cycle_width, round(self.long)
        medium = long if cycle < long <= 8 * cycle else 4 * cycle
        return max(2, min(cycle // 6, 8)), cycle, medium, long if long > medium else 4 * medium

    @property
    def smoothing_radius(self) -> int:
        return max(1, min(self.steps_per_day // 24, 6))

    @property
    def context_length(self) -> int:
        long_cycle_count = (LONG_CANDIDATE_COUNT if self.is_nested else LONG_CANDIDATE_COUNT // 2) + 1
        length = min(long_cycle_count * self.long_lag, MAX_CONTEXT_LENGTH)
        return max(length, MIN_CONTEXT_LENGTH, 4 * self.short)

    def compute_lags(self, steps_ahead: Tensor) -> Tensor:
        """(K, C) distances from each step ahead back to its candidates. No lag is less than `steps_ahead`."""
        steps_ahead = steps_ahead[:, None]
        short_lags = round_up(steps_ahead, self.short) + self.short * torch.arange(SHORT_CANDIDATE_COUNT)
        period = self.long or 4 * self.short
        first_cycle = ((steps_ahead - 1) / (period - (period % 1 > 0) * self.short / 2)).long() + 1
        if self.is_nested:
            long_lags = ((first_cycle + torch.arange(LONG_CANDIDATE_COUNT) + 4 * (not self.long)) * period).round()
        else:  # each earlier year twice: on the same weekday, and on the same date
            exact = (first_cycle + torch.arange(LONG_CANDIDATE_COUNT // 2)) * period
            long_lags = torch.cat([(exact / self.short).round() * self.short, (exact - 0.01).round()], 1)
        return torch.cat([short_lags, torch.maximum(long_lags.long(), steps_ahead)], 1)


def round_up(steps: Tensor, period: int) -> Tensor:
    return (steps + period - 1) // period * period
