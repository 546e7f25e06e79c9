"""The settings that `tune` searches over, and the sampler that proposes the next trial."""

import math
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from attncast.config.settings import MAX_WINDOW, Settings
from attncast.config.validation import validate_config
from attncast.errors import DataError, import_extra
from attncast.evaluation.folds import Folds

ATTENTION_TYPES = ("copy", "additive", "additive-query", "dot", "bilinear", "multihead")
RANDOM_TRIALS = 6  # before the sampler uses the results


class TuningTrial(BaseModel):
    changes: dict[str, int | float | str]
    error: float | None  # None if the settings could not be fitted
    seconds: float


def get_given_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True, exclude_none=True)


def build_search_space(settings: Settings, folds: Folds, fixed_names: Iterable[str]) -> dict[str, Any]:
    distributions, segment = import_extra("optuna", "tune").distributions, folds.plan.segment
    initial_segments = folds.plan.windows[-1] // segment
    available_segments = min(int(folds.splits[0].stop.max()) // 2, MAX_WINDOW) // segment
    min_segments = max(initial_segments // 4, min(initial_segments, 2))
    max_segments = max(min(2 * initial_segments, available_segments), min_segments)
    space = {
        "window": distributions.IntDistribution(min_segments * segment, max_segments * segment, step=segment),
        "hidden": distributions.IntDistribution(8, 96, step=8),
        "layers": distributions.IntDistribution(1, 3),
        "dropout": distributions.FloatDistribution(0.05 * (settings.intervals == "dropout"), 0.4, step=0.05),
        "rate": distributions.FloatDistribution(5e-4, 3e-2, log=True),
        "attention": distributions.CategoricalDistribution(_list_attention_types(settings)),
    }
    fixed = {*fixed_names, *["layers"] * ("hidden" in fixed_names and len(settings.hidden) > 1)}
    if not (space := {name: distribution for name, distribution in space.items() if name not in fixed}):
        raise DataError("window, hidden, layers, dropout, rate and attention are all given: none is left to tune.")
    return space


def suggest_changes(space: dict[str, Any], trials: list[TuningTrial], seed: int) -> dict[str, Any]:
    """The result depends only on the arguments, so a resumed search proposes the same trials."""
    optuna = import_extra("optuna", "tune")
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=(seed + len(trials)) % 2**32)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
    for trial in trials[1:]:
        error = math.inf if trial.error is None else trial.error
        study.add_trial(optuna.create_trial(params=trial.changes, distributions=space, value=error))
    changes = study.ask(space).params
    return {name: float(f"{value:.2g}") if isinstance(value, float) else value for name, value in changes.items()}


def _list_attention_types(settings: Settings) -> list[str]:
    """The types that are valid with `settings`. A model without attention stays without it."""
    candidates = () if settings.attention == "none" else ATTENTION_TYPES
    return [attention for attention in candidates if _accepts_attention(settings, attention)] or [settings.attention]


def _accepts_attention(settings: Settings, attention: str) -> bool:
    try:
        validate_config(Settings, get_given_settings(settings) | {"attention": attention})
    except DataError:
        return False
    return True
