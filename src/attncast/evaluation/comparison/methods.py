"""The methods paragraph of a study: its data, split, scaling, settings and seeds, as they were run."""

from collections.abc import Iterator, Mapping, Sequence
from string.templatelib import Template
from typing import TYPE_CHECKING, Any

import numpy as np

from attncast.config.settings import NetworkSettings, TrainingSettings
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.comparison.candidates import format_values, is_regressor
from attncast.evaluation.comparison.ranking import SIGNIFICANCE_LEVEL
from attncast.evaluation.comparison.regressors import build_regressor
from attncast.evaluation.folds import Folds
from attncast.evaluation.run_record import get_version
from attncast.pipeline.fit import FitResult
from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.evaluation.comparison.result import ModelRuns

NETWORK_SETTINGS = ("cell", "hidden", "attention", "dropout", "strategy", "loss", "rate", "schedule", "weight_decay")
UNSTATED_SETTINGS = {"model", "recipe", "seed", "horizon", "split", "test_start", "level", "verbose", "language"}
OWN_MODELS = t"attncast's models"
SCALING_DESCRIPTIONS = {
    "window": t"each input window was scaled by its own level and spread",
    "minmax": t"values were scaled to (0, 1) by the minimum and maximum of the training rows",
    "minmax-symmetric": t"values were scaled to (-1, 1) by the minimum and maximum of the training rows",
    "standard": t"values were standardised by the mean and standard deviation of the training rows",
    "robust": t"values were scaled by robust estimates of the centre and spread of the training rows",
}


def describe_methods(folds: Folds, naive: BacktestForecasts, models: Sequence[ModelRuns]) -> str:
    sentences = (*_describe_test(folds), *_describe_models(models), *_describe_scoring(naive, models))
    return " ".join(map(translate, sentences))


def _describe_test(folds: Folds) -> Iterator[Template]:
    (parsed, panel, *_), plan, split = folds.dataset, folds.plan, folds.splits[0]
    positions = [panel.starts.min(), (panel.starts + panel.lengths).max() - 1, panel.to_positions(folds.origins).min()]
    first, last, test_start = panel.calendar.to_timestamps(np.array(positions)).astype(str)
    value_count = np.count_nonzero(~np.isnan(panel.values[panel.get_visible_indices()]))
    target, calendar = parsed.target or "y", panel.calendar.describe()
    yield (
        t"The data are {value_count:,} values of {target} in {panel.series_count:,} series ({calendar}), "
        t"from {first} to {last}."
    )
    training_count, test_count = (split.stop - split.start).sum(), (panel.lengths - folds.test_starts).sum()
    yield (
        t"They were split in time order: {training_count:,} rows for fitting, "
        t"and {test_count:,} rows for the test, whose first forecast starts at {test_start}."
    )
    yield (
        t"Every model forecast steps {plan.lead} to {plan.output_length} ahead from the same {folds.origins.size:,} "
        t"rolling origins, and read only the values before each origin."
    )
    if (fit_count := len(folds.splits)) > 1:
        yield t"It was fitted anew before each of {fit_count} consecutive folds."
    if folds.vintages:
        yield t"Known-ahead covariates had the values that were known at each origin."
    elif any(covariate.role == "future" for covariate in folds.dataset.covariates):
        yield t"Known-ahead covariates had their actual values."


def _describe_models(models: Sequence[ModelRuns]) -> Iterator[Template]:
    fits = {runs.candidate.label: fit for runs in models if (fit := next(iter(runs.results.values())).fitted)}
    fractions = {label: fit.model.settings.validation_fraction for label, fit in fits.items()}
    for fraction, labels in _group_labels(fractions, OWN_MODELS):
        yield (
            t"For {labels}, the last {fraction:.0%} of the rows for fitting were held out for validation and "
            t"calibration, and then used for a final fine-tuning."
        )
    for scaling, labels in _group_labels(
        {label: fit.model.settings.scaling for label, fit in fits.items()}, OWN_MODELS
    ):
        method = translate(SCALING_DESCRIPTIONS[scaling])
        yield t"For {labels}, {method}."
    facts = {label: _list_facts(fit) for label, fit in fits.items()}
    shared = [fact for fact in next(iter(facts.values()), []) if all(fact in own for own in facts.values())]
    if shared and len(facts) > 1:
        values = ", ".join(shared)
        yield t"These models all ran with {values}."
    for label, own in facts.items():
        if values := ", ".join(fact for fact in own if fact not in shared or len(facts) == 1):
            yield t"{label} ran with {values}."
    regressors = {runs.candidate.name: runs.candidate.model for runs in models if is_regressor(runs.candidate.model)}
    for name, model in regressors.items():
        regressor = " ".join(repr(build_regressor(model)).split())
        yield (
            t"{name} is {regressor}, fitted on windows that were centred on their mean and divided by the "
            t"standard deviation of the training rows."
        )


def _describe_scoring(naive: BacktestForecasts, models: Sequence[ModelRuns]) -> Iterator[Template]:
    seeded = {runs.candidate.label: ", ".join(map(str, runs.results)) for runs in models if None not in runs.results}
    for seeds, labels in _group_labels(seeded, t"the models with a random fit"):
        yield t"The metrics of {labels} are means over the seeds {seeds}."
    baselines = ", ".join(baseline.description for baseline in naive.baselines.values())
    yield t"The baselines were {baselines}."
    yield (
        t"Models were ranked by {naive.loss_name}, and compared with the best by a Diebold-Mariano test on blocks of "
        t"two horizons, with the variance between seeds added and Holm's correction, "
        t"at the {SIGNIFICANCE_LEVEL:.0%} level."
    )
    attncast_version, torch_version = get_version("attncast"), get_version("torch")
    yield t"The software was attncast {attncast_version} with PyTorch {torch_version}."


def _list_facts(fit: FitResult) -> list[str]:
    """`name=value` for the main settings and every changed one, with the values that the fit chose."""
    model, settings = fit.model, fit.model.settings
    unread = set() if model.networks else {*NetworkSettings.model_fields, *TrainingSettings.model_fields}
    names = [name for name in (*NETWORK_SETTINGS, *settings.model_dump(exclude_defaults=True)) if name not in unread]
    values = format_values(settings, [name for name in names if name not in UNSTATED_SETTINGS])
    chosen = settings.model_copy(update={"window": model.plan.windows, "segment": model.plan.segment})
    values |= format_values(chosen, ["window", "segment"]) | {"log": model.specification.transform is not None}
    if fit.training_history:
        values["steps"] = max(epochs[-1].step or 0 for epochs in fit.training_history.values())
    if settings.is_ensemble:
        values["members"] = "/".join(model.members)
    return [f"{name}={value}" for name, value in values.items()]


def _group_labels(values: Mapping[str, Any], all_labels: Template) -> list[tuple[Any, str]]:
    """Each distinct value, with the labels that have it; or with `all_labels`, if several labels all have one."""
    groups = {value: [label for label in values if values[label] == value] for value in values.values()}
    return [
        (value, translate(all_labels) if 1 < len(labels) == len(values) else ", ".join(labels))
        for value, labels in groups.items()
    ]
