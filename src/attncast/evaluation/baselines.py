"""The naive forecasts that a model is measured against."""

from typing import NamedTuple

import numpy as np

from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan
from attncast.data.windows import cut_values
from attncast.evaluation.metrics import compute_mase_scale, compute_variances
from attncast.translation import translate

MAX_SEASONS_BACK = 4  # seasons searched for a value when the last one is missing
HISTORY_ROWS = 2000  # before an origin, for the median and the mean
CHUNK_ORIGINS = 1000
SEASON_PHRASES = {"hour": t"the last hour", "day": t"yesterday", "week": t"last week", "year": t"last year"}


class Baseline(NamedTuple):
    description: str  # for use within a sentence: "repeating last week"
    label: str  # for a table or legend: "Repeat last week"
    period: int = 0  # that it repeats; 0 for a constant
    uses_mean: bool = False  # the constant is the history's mean, not its median

    def forecast(self, panel: Panel, origins: Origins, step_count: int) -> np.ndarray:
        """(origins, steps), from the rows before each origin."""
        if self.period:
            return forecast_seasonal_naive(panel, origins, self.period, step_count)
        ends, constants = panel.find_last_observed(origins), np.zeros(origins.size)
        length = min(ends.max(initial=1), HISTORY_ROWS)
        for first in range(0, origins.size, CHUNK_ORIGINS):
            chunk = slice(first, first + CHUNK_ORIGINS)
            history = cut_values(panel, Origins(origins.series[chunk], ends[chunk] - length), length)
            constants[chunk] = np.nanmean(history, 1) if self.uses_mean else _compute_medians(history)
        return np.repeat(constants[:, None], step_count, 1)

    def estimate_deviations(self, panel: Panel, series: np.ndarray, step_count: int) -> np.ndarray:
        """The standard deviation of the error, (series, steps), from the visible rows of `panel`.

        Each repetition of the period adds one step of a random walk.
        """
        if not self.period:
            return np.sqrt(compute_variances(panel)[series, None] * np.ones(step_count))
        repetitions = np.arange(step_count) // self.period + 1
        return np.sqrt(compute_mase_scale(panel, self.period, 2)[series, None] * repetitions)


def get_baselines(plan: Plan, with_mean: bool = False) -> dict[str, Baseline]:
    """`naive`, `seasonal-naive` for the shortest season, `seasonal-naive-N` for each longer one, and `median`."""
    phrases = {"naive": (1, translate("the last value"))}
    for length, name in plan.seasons:
        column = "seasonal-naive" if length == plan.season else f"seasonal-naive-{length}"
        phrases[column] = length, translate(SEASON_PHRASES.get(name or "", t"the last {length} steps"))
    baselines = {
        column: Baseline(translate(t"repeating {phrase}"), translate(t"Repeat {phrase}"), period)
        for column, (period, phrase) in phrases.items()
    }
    baselines["median"] = Baseline(translate("the historical median"), translate("Historical median"))
    if with_mean:
        baselines["mean"] = Baseline(translate("the historical mean"), translate("Historical mean"), uses_mean=True)
    return baselines


def forecast_seasonal_naive(panel: Panel, origins: Origins, period: int, step_count: int) -> np.ndarray:
    """The last observed value at each step's phase of `period`, or else the last value: (origins, steps)."""
    phase_count = min(period, step_count)
    forecast = np.full((origins.size, phase_count), np.nan)
    for seasons_back in range(1, MAX_SEASONS_BACK + 1):
        earlier = cut_values(panel, Origins(origins.series, origins.rows - seasons_back * period), phase_count)
        forecast = np.where(np.isnan(forecast), earlier, forecast)
    last_values = cut_values(panel, Origins(origins.series, panel.find_last_observed(origins) - 1), 1)
    return np.where(np.isnan(forecast), last_values, forecast)[:, np.arange(step_count) % period]


def _compute_medians(rows: np.ndarray) -> np.ndarray:
    """`np.nanmedian(rows, 1)`, which is many times slower. NaN sorts last."""
    counts = np.count_nonzero(~np.isnan(rows), axis=1, keepdims=True)
    return np.take_along_axis(np.sort(rows, 1), (counts - np.array([0, 1])).clip(0) // 2, 1).mean(1)
