"""The measurements that the checks share, chiefly whether a simple forecast has significantly less error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string.templatelib import Template
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from attncast.config.settings import Settings
from attncast.data.plan import Plan
from attncast.data.splits import subsample_indices
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.holdout import HoldoutResult
from attncast.evaluation.metrics import SIGNIFICANT_Z, compute_z_score
from attncast.evaluation.verdict import Verdict
from attncast.explainability import Explanation
from attncast.explainability.attention import iterate_scaled_windows
from attncast.training.loop import Epoch
from attncast.training.losses import MEDIAN
from attncast.training.parallel import use_single_thread
from attncast.translation import translate

type Sentences = Sequence[Template | str | None]  # a str is translated already, and None is skipped
type Finding = tuple[Sentences, Sentences] | None  # a check's message and advice

SAMPLED_ORIGINS = 300
SAMPLED_SERIES = 50
MIN_EXCESS = 0.1  # as a fraction of a simple forecast's error
LARGE_EXCESS = 1.5  # needs no significance test, which a short series cannot pass
MIN_ERROR_COUNT = 8
MIN_NETWORK_WEIGHT = 0.25  # below it, the blend has discounted the networks already
MAX_SCALED_ERROR = 10.0  # a nearly constant window makes scaled errors huge


class ExcessError(NamedTuple):
    """The fraction by which the forecast's error exceeds that of a simple forecast."""

    fraction: float
    baseline: str  # the simple forecast's description
    column: str  # its column in `DiagnosticContext.sample`

    @property
    def sentence(self) -> Template:
        if self.fraction >= 9:
            return t"The forecast has over ten times the error of {self.baseline}."
        return t"The forecast has {self.fraction:.0%} more error than {self.baseline}."


@dataclass(frozen=True)
class DiagnosticContext:
    holdout: HoldoutResult
    test: Explanation

    @property
    def trial(self) -> BacktestForecasts:
        return self.holdout.trial

    @property
    def settings(self) -> Settings:
        return self.test.model.settings

    @property
    def plan(self) -> Plan:
        return self.test.model.plan

    @cached_property
    def verdict(self) -> Verdict:
        return self.trial.verdict()

    @cached_property
    def residuals(self) -> np.ndarray:
        """The test's actuals minus its forecasts, in the units of `BacktestForecasts.compute_errors`."""
        return self.trial.compute_errors() * np.sign(self.trial.actual - self.trial.forecasts["forecast"])

    @cached_property
    def has_errors(self) -> bool:
        """False if nothing was tested, or every forecast equals its actual up to rounding."""
        trial = self.trial
        series = trial.origins.series.repeat(trial.actual.shape[1])
        errors = pd.Series(np.abs(trial.actual - trial.forecasts["forecast"]).ravel()).groupby(series)
        actual = pd.Series(trial.actual.ravel()).groupby(series)
        tolerance = 1e-4 * actual.std(ddof=0) + 1e-12 * actual.mean().abs()
        return not np.isnan(self.residuals).all() and bool((errors.mean() > tolerance).any())

    @cached_property
    def excess(self) -> ExcessError | None:
        """Set if a simple forecast is significantly better, which shows that the series is predictable."""
        return self.compute_excess(slice(None))

    @property
    def network_excess(self) -> ExcessError | None:
        """`excess`, if the trained networks have enough blend weight to be its cause."""
        model = self.test.model
        return self.excess if sum(map(model.member_weights.__getitem__, model.networks)) >= MIN_NETWORK_WEIGHT else None

    @property
    def lacks_skill(self) -> bool:
        """A large gain on a test too short to confirm it does not count as a lack of skill."""
        verdict = self.verdict
        return not (verdict.has_skill or (not verdict.is_conclusive and (verdict.gain or 0) > MIN_EXCESS))

    @property
    def is_mean_forecast(self) -> bool:
        """Where most values are 0 the forecast is the mean, whose errors are one-sided and cannot be the median's."""
        return self.trial.squared_scale is not None

    @property
    def is_poor(self) -> bool:
        return self.lacks_skill or self.excess is not None

    def compute_excess(self, steps: slice) -> ExcessError | None:
        sample = self.sample
        descriptions = {name: baseline.description for name, baseline in sample.baselines.items()}
        descriptions["smoothing"] = translate("exponential smoothing")
        errors = {name: sample.compute_losses(name)[:, steps] for name in ("forecast", *descriptions)}
        if not (error_count := np.count_nonzero(~np.isnan(errors["forecast"]))):
            return None
        best = min(descriptions, key=lambda name: np.nanmean(errors[name]))
        fraction = np.nanmean(errors["forecast"]) / max(np.nanmean(errors[best]), 1e-300) - 1
        is_significant = fraction > MIN_EXCESS and self.is_mean_positive(errors["forecast"] - errors[best], sample)
        if is_significant or (fraction > LARGE_EXCESS and error_count >= MIN_ERROR_COUNT):
            return ExcessError(float(fraction), descriptions[best], best)
        return None

    def is_mean_positive(self, values: np.ndarray, trial: BacktestForecasts, min_z: float = SIGNIFICANT_Z) -> bool:
        """Whether the mean of `values`, shaped like `trial.actual`, is over `min_z` standard errors above zero."""
        return (compute_z_score(values, trial.origins, self.plan.output_length) or 0) > min_z

    @cached_property
    def test_error_ratio(self) -> float | None:
        """The scaled test error over the scaled validation error; None unless it is significantly higher."""
        (residuals, *_, row_count), (sample, errors) = self.holdout.tested.calibration_set, self._sample
        validation_errors = np.minimum(residuals.abs().numpy(), MAX_SCALED_ERROR)[:, self.plan.gap :]
        if row_count < 6 * self.plan.output_length or not np.nansum(validation_errors) or np.isnan(errors).all():
            return None
        mean_error = np.nanmean(validation_errors)
        return float(np.nanmean(errors) / mean_error) if self.is_mean_positive(errors - mean_error, sample) else None

    @cached_property
    def epochs(self) -> list[Epoch]:
        """The training history of the network with the largest blend weight."""
        history, weights = self.holdout.tested.training_history, self.test.model.member_weights
        return history[max(history, key=weights.__getitem__)] if history else []

    @cached_property
    def series(self) -> dict[int, np.ndarray]:
        """The values of a sample of the tested series by their index, after any transform."""
        panel, transform = self.trial.panel, self.test.model.specification.transform or np.asarray
        indices = subsample_indices(np.unique(self.sample.origins.series), SAMPLED_SERIES)
        return {index: transform(panel.get_values(index)) for index in indices}

    @property
    def sample(self) -> BacktestForecasts:
        """A sample of the test origins, with the column `smoothing` added."""
        return self._sample[0]

    @cached_property
    def _sample(self) -> tuple[BacktestForecasts, np.ndarray]:
        """The sample, and its absolute errors in scaled units."""
        gap = self.plan.gap
        sample = self.trial.select(subsample_indices(np.arange(self.trial.origins.size), SAMPLED_ORIGINS))
        pairs = torch.from_numpy(np.pad([sample.actual, sample.forecasts["forecast"]], ((0, 0), (0, 0), (gap, 0))))
        smoothed, errors = [], []
        with use_single_thread(), torch.no_grad():
            for scaled in iterate_scaled_windows(self.test.model, self.test.panel, sample.origins):
                (actual, forecast), pairs = pairs.tensor_split([len(scaled.values)], 1)
                errors.append((scaled.scale_targets(actual) - scaled.scale_targets(forecast)).abs())
                smoothed.append(scaled.unscale_forecast(scaled.get_smoother_forecast())[..., MEDIAN])
        forecasts = sample.forecasts | {"smoothing": torch.cat(smoothed)[:, gap:].numpy()}
        return replace(sample, forecasts=forecasts), torch.cat(errors)[:, gap:].clamp(max=MAX_SCALED_ERROR).numpy()
