"""`attncast.tune`: a hyperparameter search on the validation part, with the test part masked."""

import math
import time
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import tomli_w
from pydantic import BaseModel, ValidationError

from attncast.config.keywords import TuneKeywords
from attncast.config.options import resolve_options
from attncast.config.settings import ConfigGroup, Settings, declare_setting
from attncast.config.validation import validate_config
from attncast.data.dataset import Dataset
from attncast.data.loading import load_dataset
from attncast.data.panel import Panel
from attncast.data.splits import compute_split_lengths
from attncast.display import Displayable
from attncast.errors import DataError
from attncast.evaluation.folds import BacktestConfig, Folds, build_folds
from attncast.evaluation.run_record import compute_fingerprint
from attncast.evaluation.search_space import TuningTrial, build_search_space, get_given_settings, suggest_changes
from attncast.evaluation.splitting import align_partition, partition_dataset, select_origins
from attncast.files import write_atomically
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.runtime import isolate_call
from attncast.translation import translate


class TuningLimits(ConfigGroup):
    time_limit: float = declare_setting(120, "Seconds for this search.", gt=0)
    trials: int | None = declare_setting(None, "Maximum number of trials, with those of earlier runs.", ge=1)


class TuningState(BaseModel):
    """The finished trials of one search. The first has the starting settings."""

    fingerprint: str
    trials: list[TuningTrial] = []

    @property
    def best(self) -> TuningTrial:
        return min(self.trials, key=lambda trial: math.inf if trial.error is None else trial.error)


class TimeLimitError(Exception):
    """Stops a trial at `time_limit`."""


@dataclass(frozen=True, repr=False)
class TuningResult(Displayable):
    best: dict[str, Any]  # keywords for `Forecaster`: the given ones, with the best changes
    changes: dict[str, Any]
    trials: pd.DataFrame  # trial 0 has the starting settings
    resumed: int  # trials loaded from an earlier run
    folds: Folds

    @property
    def error_name(self) -> str:
        return self.folds.add_baselines({}).loss_name

    @property
    def verdict(self) -> str:
        errors, trial_count = self.trials["error"], len(self.trials)
        if trial_count == 1:
            return translate("Only the starting settings were tried. Allow more time or more trials.")
        if not self.changes:
            return translate(t"The starting settings were the best of {trial_count:,} trials.")
        gain = 1 - errors.min() / errors[0]
        return translate(t"The best of {trial_count:,} trials has {gain:.1%} less validation error than the start.")

    def __repr__(self) -> str:
        return f"TuningResult(best={self.best})\n{self.verdict}"


@isolate_call
def tune(
    data: Any,
    *,
    out: str | PathLike[str] | None = None,
    time_limit: float = 120,
    trials: int | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[TuneKeywords],
) -> TuningResult:
    """Search `window`, `hidden`, `layers`, `dropout`, `rate` and `attention` for the lowest validation error.

    Args:
        data: A table, Series, array or file path, as for `Forecaster.fit`.
        out: A TOML file that gets the best settings after every trial. With it, the same call resumes.
        time_limit: Seconds for this search.
        trials: Stop at this many trials, counting those of earlier runs.
        progress: Called with the completed fraction, from 0 to 1.
        **options: Any keyword of `Forecaster`, held fixed. A `config` or `recipe` is only the starting point.
    """
    limits, start_time = validate_config(TuningLimits, {"time_limit": time_limit, "trials": trials}), time.monotonic()
    settings, read_options = resolve_options(options)
    if settings.model in ("linear", "pretrained"):
        raise DataError(t"model={settings.model} trains no network, so there is nothing to tune. Choose another model.")
    folds = _split_validation_part(load_dataset(data, settings, read_options), settings)
    space = build_search_space(settings, folds, options)
    given = read_options.model_dump(exclude_defaults=True) | get_given_settings(settings)
    state = TuningState(fingerprint=compute_fingerprint(*_get_visible_data(folds.dataset.panel), settings, repr(space)))
    if out is not None:
        state = _resume_state(state, get_state_path(Path(out)))
    resumed_count, max_trials = len(state.trials), limits.trials or math.inf

    def check_time_limit(_: float) -> None:
        elapsed_fraction = (time.monotonic() - start_time) / limits.time_limit
        progress(min(max(elapsed_fraction, len(state.trials) / max_trials), 1))
        if elapsed_fraction >= 1 and state.trials:  # the starting settings are always scored
            raise TimeLimitError

    while True:
        if out is not None and state.trials:
            best = tomli_w.dumps(given | state.best.changes)
            write_atomically({Path(out): best, get_state_path(Path(out)): state.model_dump_json(indent=2)})
        if len(state.trials) >= max_trials:
            break
        try:
            check_time_limit(0)
            changes = suggest_changes(space, state.trials, settings.seed) if state.trials else {}
            state.trials.append(_run_trial(folds, settings, changes, check_time_limit))
        except TimeLimitError:
            break

    rows = [{"error": trial.error, "seconds": trial.seconds} | trial.changes for trial in state.trials]
    table = pd.DataFrame(rows).astype({"error": float}).rename_axis("trial")
    return TuningResult(given | state.best.changes, state.best.changes, table, resumed_count, folds)


def get_state_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.trials.json")


def _split_validation_part(dataset: Dataset, settings: Settings) -> Folds:
    """One fold over the validation part, of `dataset` with its test part masked."""
    plan, training_stops, _ = partition_dataset(dataset, settings)
    panel = dataset.panel.mask_from(training_stops)
    dataset = dataset._replace(panel=panel)
    own_starts = compute_split_lengths(panel.lengths, settings.validation_fraction, plan.output_length)
    partition = align_partition(dataset, settings, plan, own_starts)._replace(plan=plan)
    origins = select_origins(panel, partition.test_starts + settings.gap, plan)
    folds = build_folds(dataset, settings, partition, origins, BacktestConfig())
    folds.validate_origins()
    return folds


def _get_visible_data(panel: Panel) -> tuple[Any, ...]:
    indices = panel.get_visible_indices()
    rows = pd.DataFrame(np.column_stack([panel.values[indices], panel.covariates[indices]]))
    return rows, panel.starts.tolist(), panel.lengths.tolist(), panel.calendar


def _resume_state(state: TuningState, path: Path) -> TuningState:
    """The state saved at `path` if its fingerprint equals that of `state`; otherwise `state`."""
    try:
        saved = TuningState.model_validate_json(path.read_bytes())
    except OSError, ValidationError:
        return state
    return saved if saved.fingerprint == state.fingerprint else state


def _run_trial(folds: Folds, settings: Settings, changes: dict[str, Any], progress: Progress) -> TuningTrial:
    start_time, error = time.monotonic(), None
    try:
        forecasts = folds.run_backtest(validate_config(Settings, get_given_settings(settings) | changes), progress)
        error = float(np.nanmean(forecasts.compute_losses()))
    except DataError:
        if not changes:
            raise
    return TuningTrial(changes=changes, error=error, seconds=time.monotonic() - start_time)
