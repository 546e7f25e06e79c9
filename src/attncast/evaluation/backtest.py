"""`attncast.backtest`: one model's errors and coverage from rolling origins, overall and broken down."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from attncast.config.keywords import ForecasterKeywords
from attncast.config.options import resolve_options
from attncast.config.validation import validate_config
from attncast.data.loading import load_dataset
from attncast.display import Displayable
from attncast.evaluation.backtest_forecasts import BacktestForecasts, get_default_id
from attncast.evaluation.folds import BacktestConfig, Folds, split_test_part
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.runtime import isolate_call
from attncast.translation import translate

DEFAULT_FOLDS = 3


@dataclass(frozen=True, repr=False)
class BacktestResult(Displayable):
    """The breakdowns hold the model's metrics, then each baseline's MAE. An undefined metric is NaN."""

    folds: Folds
    trial: BacktestForecasts
    notes: list[str]

    @property
    def verdict(self) -> str:
        return self.trial.verdict().text

    @property
    def table(self) -> pd.DataFrame:
        """Every forecast beside its actual value, in Nixtla's layout."""
        return self.trial.to_frame(get_default_id(self.folds.dataset))

    @property
    def scores(self) -> pd.DataFrame:
        """The metrics of `forecast` and of each baseline, over all origins."""
        scores = self.trial.scores()
        return pd.DataFrame(list(scores.values()), pd.Index(scores, name="model"), dtype=float)

    @property
    def by_step(self) -> pd.DataFrame:
        steps = self.trial.lead + np.arange(self.folds.plan.horizon)
        return self.trial.compute_breakdown(pd.Index(steps, name="step"), axis=1)

    @property
    def by_fold(self) -> pd.DataFrame:
        """Also holds each fold's first and last cutoff, and its number of origins."""
        panel, fold_numbers = self.trial.panel, pd.Index(self.folds.fold_numbers, name="fold")
        cutoffs = pd.Series(panel.calendar.to_timestamps(panel.to_positions(self.trial.origins) - 1), fold_numbers)
        extent = cutoffs.groupby("fold").agg(first_cutoff="min", last_cutoff="max", origins="size")
        return extent.join(self.trial.compute_breakdown(fold_numbers))

    @property
    def by_series(self) -> pd.DataFrame:
        ids = self.trial.panel.ids
        names = pd.Index([get_default_id(self.folds.dataset)]) if ids is None else ids
        return self.trial.compute_breakdown(names[self.trial.origins.series].rename("unique_id"))

    def __repr__(self) -> str:
        return f"{self.scores.round(3)}\n{self.verdict}"


@isolate_call
def backtest(
    data: Any,
    *,
    folds: int | None = None,
    refit: bool = True,
    sliding: int | None = None,
    every: int | None = None,
    cutoffs: Sequence[Any] | None = None,
    future_data: Any = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ForecasterKeywords],
) -> BacktestResult:
    """Forecast from rolling origins over the test part, and score the forecasts.

    Args:
        data: A table, Series, array or file path, as for `Forecaster.fit`.
        folds: Consecutive parts that the test part is split into. Unset: 3, or one for each of `cutoffs`.
        refit: Fit a new model before each fold. Otherwise the first model forecasts all folds.
        sliding: Train on only this many rows of each series before the fold. Unset: on all of them.
        every: Steps between origins. Unset: evenly spread, so that they cover the test part.
        cutoffs: Forecast after each of these timestamps. The test part starts after the first.
        future_data: A file or table of the `future` columns as they were known at each `cutoff`.
        progress: Called with the completed fraction, from 0 to 1.
        **options: Any keyword of `Forecaster`.
    """
    if folds is None and cutoffs is None:
        folds = DEFAULT_FOLDS
    config = validate_config(BacktestConfig, {"folds": folds, "refit": refit, "sliding": sliding, "every": every})
    settings, read_options = resolve_options(options)
    test_folds = split_test_part(load_dataset(data, settings, read_options), settings, config, cutoffs, future_data)
    test_folds.validate_origins()
    trial = test_folds.run_backtest(settings, progress)
    notes = test_folds.notes
    if (used_count := test_folds.fold_numbers.max()) < (folds or 0):
        notes.append(translate(t"The test part has origins for only {used_count} of the {folds} folds."))
    return BacktestResult(test_folds, trial, notes)
