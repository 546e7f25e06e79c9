"""The result of a study, and its assembly from the finished backtests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attncast.config.settings import Settings
from attncast.display import Displayable
from attncast.evaluation.backtest_forecasts import BacktestForecasts, get_default_id
from attncast.evaluation.comparison.candidates import Candidate, format_label
from attncast.evaluation.comparison.jobs import JobResult
from attncast.evaluation.comparison.methods import describe_methods
from attncast.evaluation.comparison.ranking import ModelLosses, describe_ranking, rank_models
from attncast.evaluation.folds import Folds
from attncast.pipeline.fit import FitResult
from attncast.translation import translate

KEY_COLUMNS = ["unique_id", "ds", "cutoff", "y"]


class ModelRuns(NamedTuple):
    candidate: Candidate
    results: dict[int | None, JobResult]  # by seed


@dataclass(frozen=True, repr=False)
class ComparisonResult(Displayable):
    """A model's label is its name, followed by its varied settings: "gru window=48".

    If a varied setting changes the test, as `horizon` does, each test is ranked on its own. Then `backtest`,
    `errors`, `fitted` and `folds` are those of the first.
    """

    table: pd.DataFrame  # by label, lowest error first
    runs: pd.DataFrame  # a row for each label and seed
    forecasts: pd.DataFrame  # in Nixtla's layout: a column for each label, and for each of its later seeds
    varied: tuple[str, ...]
    verdict: str
    methods: str
    notes: list[str]
    backtest: BacktestForecasts  # its forecasts are by label, from the first seed
    errors: dict[str, np.ndarray]  # by label: `backtest.compute_errors`, averaged over seeds
    fitted: dict[str, FitResult]  # by label: attncast's own models, from the first seed and the last fold
    folds: Folds

    @property
    def settings(self) -> Settings:
        return self.folds.settings

    @property
    def error_name(self) -> str:
        return self.backtest.loss_name

    def __repr__(self) -> str:
        return f"{self.table.loc[:, 'error':'against_best'].round(3)}\n{self.verdict}"


def build_result(
    folds: Folds, test_variation: Mapping[str, Any], models: Sequence[ModelRuns], varied: tuple[str, ...]
) -> ComparisonResult:
    """Score `models` and the baselines on one test."""
    naive = folds.add_baselines({})
    baselines = []
    for name, values in naive.forecasts.items():
        candidate = Candidate(name, name, dict(test_variation), folds.settings)
        baselines.append(ModelRuns(candidate, {None: JobResult({"forecast": values}, np.nan)}))
    rows, losses, errors, columns, fitted, notes = [], {}, {}, {}, {}, []
    for candidate, results in (*baselines, *models):
        label, first = candidate.label, next(iter(results.values()))
        trials = [replace(naive, forecasts=result.columns, baselines={}) for result in results.values()]
        seed_losses = [trial.compute_losses() for trial in trials]
        losses[label] = ModelLosses(np.mean(seed_losses, 0), [float(np.nanmean(values)) for values in seed_losses])
        errors[label] = np.mean([trial.compute_errors() for trial in trials], 0)
        for (seed, result), trial, error in zip(results.items(), trials, losses[label].seed_means, strict=True):
            columns[label if result is first else format_label(label, {"seed": seed})] = result.columns["forecast"]
            keys = {"label": label, "model": candidate.name, **{name: candidate.variation.get(name) for name in varied}}
            rows.append({**keys, "seed": seed, "error": error, **trial.scores()["forecast"], "seconds": result.seconds})
        if first.fitted:
            fitted[label] = first.fitted
        if first.failure_count:
            notes.append(translate(t"{label} failed at {first.failure_count:,} origins, where the last value is used."))

    weights = {each.candidate.label: 0 for each in baselines}
    weights |= {label: _count_weights(fit) for label, fit in fitted.items()}
    ranking = rank_models(losses, folds)
    runs, table = _build_tables(rows, ranking, weights, varied)
    return ComparisonResult(
        table=table,
        runs=runs,
        forecasts=replace(naive, forecasts=columns, baselines={}).to_frame(get_default_id(folds.dataset)),
        varied=varied,
        verdict=describe_ranking(ranking),
        methods=describe_methods(folds, naive, models),
        notes=folds.notes + notes,
        backtest=replace(naive, forecasts={label: columns[label] for label in table.index}),
        errors={label: errors[label] for label in table.index},
        fitted=fitted,
        folds=folds,
    )


def _build_tables(
    rows: list[dict[str, Any]], ranking: pd.DataFrame, weights: dict[str, int], varied: tuple[str, ...]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of runs, and its means by label in the order of `ranking`."""
    runs = pd.DataFrame(rows, dtype=object)
    measures = runs.columns.drop(["label", "model", "seed", *varied])
    runs = runs.astype(dict.fromkeys(measures, float) | {"seed": "Int64"})
    means = runs.groupby("label")[measures.drop("error")].mean()
    variations = runs.drop_duplicates("label").set_index("label")[list(varied)]
    costs = pd.DataFrame({"weights": pd.Series(weights, dtype="Int64"), "seconds": means.pop("seconds")})
    return runs, pd.concat([part.reindex(ranking.index) for part in (variations, ranking, costs, means)], axis=1)


def _count_weights(fit: FitResult) -> int:
    return sum(tensor.numel() for member in fit.model.members.values() for tensor in member.state_dict().values())


def merge_results(results: Sequence[ComparisonResult], notes: list[str]) -> ComparisonResult:
    """The results of different tests in one set of tables."""
    forecasts = results[0].forecasts
    for result in results[1:]:
        forecasts = forecasts.merge(result.forecasts, "outer", KEY_COLUMNS)
    if results[1:]:
        forecasts = forecasts.sort_values(["unique_id", "cutoff", "ds"], ignore_index=True)
        notes = [
            *notes,
            translate("The varied settings give several tests. Each is ranked on its own; the charts show the first."),
        ]
    return replace(
        results[0],
        table=pd.concat([result.table for result in results]),
        runs=pd.concat([result.runs for result in results], ignore_index=True),
        forecasts=forecasts,
        verdict=" ".join(result.verdict for result in results),
        methods="\n\n".join(result.methods for result in results),
        notes=list(dict.fromkeys([*(note for result in results for note in result.notes), *notes])),
    )
