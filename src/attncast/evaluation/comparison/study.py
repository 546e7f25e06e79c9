"""`attncast.compare`: plan the tests, run every model on them, and assemble the result."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from attncast.config.keywords import ForecasterKeywords
from attncast.config.options import resolve_options
from attncast.config.settings import Settings, declare_setting
from attncast.config.validation import validate_config
from attncast.data.dataset import Dataset, build_dataset
from attncast.data.loading import load_dataset
from attncast.errors import DataError
from attncast.evaluation.comparison.candidates import (
    DEFAULT_MODELS,
    TEST_SETTINGS,
    Models,
    Vary,
    build_candidates,
    format_values,
    is_forecaster,
    is_table,
    list_combinations,
    parse_vary,
    resolve_models,
)
from attncast.evaluation.comparison.external import ForecastTable
from attncast.evaluation.comparison.jobs import Job, build_jobs, run_jobs
from attncast.evaluation.comparison.result import ComparisonResult, ModelRuns, build_result, merge_results
from attncast.evaluation.comparison.statistical import is_statistical
from attncast.evaluation.folds import BacktestConfig, Folds, split_test_part
from attncast.evaluation.splitting import partition_dataset
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.runtime import isolate_call
from attncast.translation import translate


class StudyConfig(BacktestConfig):
    seeds: int = declare_setting(3, "Runs of each model whose fit is random.", ge=1, le=100)
    workers: int | None = declare_setting(None, "Processes. Unset: one for each core.", ge=1)


@isolate_call
def compare(
    data: Any,
    *,
    models: Models = DEFAULT_MODELS,
    vary: Vary = (),
    seeds: int = 3,
    folds: int = 1,
    sliding: int | None = None,
    every: int | None = None,
    cutoffs: Sequence[Any] | None = None,
    future_data: Any = None,
    workers: int | None = None,
    checkpoint_directory: str | PathLike[str] | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ForecasterKeywords],
) -> ComparisonResult:
    """Backtest several models and the baselines on the same origins, and rank them.

    Args:
        data: A table, Series, array or file path, as for `Forecaster.fit`.
        models: Names, such as "gru", "svr" or "recipe:gru"; or a dict of labels to a name, a `Forecaster`,
            a scikit-learn regressor, or a table of forecasts in Nixtla's layout.
        vary: Settings to cross with the models, such as `{"window": [48, 168]}`.
        seeds: Runs of each model whose fit is random, with seeds counting up from `seed`.
        folds: As in `backtest`.
        sliding: As in `backtest`.
        every: As in `backtest`.
        cutoffs: As in `backtest`. Unset: those of the tables in `models`, if there are any.
        future_data: As in `backtest`.
        workers: Processes to run in. Unset: one for each core. With 1, everything runs in this process.
        checkpoint_directory: Save each finished run here, so that the same call resumes.
        progress: Called with the completed fraction, from 0 to 1.
        **options: Any keyword of `Forecaster`. It applies to every model that it does not define.
    """
    given = {"seeds": seeds, "workers": workers, "folds": folds, "sliding": sliding, "every": every}
    config, varied = validate_config(StudyConfig, given), parse_vary(vary)
    named_models, notes = resolve_models(models)
    settings, read_options = resolve_options(options)
    dataset = load_dataset(data, settings, read_options)
    tables = {
        name: ForecastTable.read(name, model, dataset.panel) for name, model in named_models.items() if is_table(model)
    }
    named_models |= tables
    base_values = settings.model_dump(exclude_unset=True) | _infer_horizon(named_models, settings)
    model_changes = list_combinations({name: values for name, values in varied.items() if name not in TEST_SETTINGS})

    tests = []
    jobs: dict[str, dict[int | None, Job]] = {}
    for changes in list_combinations({name: values for name, values in varied.items() if name in TEST_SETTINGS}):
        test_settings = validate_config(Settings, base_values | changes)
        test_dataset = build_dataset(dataset.parsed, test_settings) if "last" in changes else dataset
        test_folds = _plan_test(test_dataset, test_settings, config, cutoffs, future_data, tables)
        candidates = build_candidates(named_models, test_settings, changes, model_changes)
        tests.append((test_folds, format_values(test_settings, changes), candidates))
        jobs |= {candidate.label: build_jobs(candidate, config.seeds, test_folds) for candidate in candidates}

    directory = None if checkpoint_directory is None else Path(checkpoint_directory).expanduser()
    all_jobs = [job for by_seed in jobs.values() for job in by_seed.values()]
    results, resumed_count = run_jobs(all_jobs, workers, directory, progress)
    if resumed_count:
        notes.append(translate(t"Runs taken from an earlier attempt: {resumed_count:,}."))
    if dataset.covariates and any(map(is_statistical, named_models.values())):
        notes.append(translate("ARIMA and ETS read only the target, not the covariates."))
    parts = []
    for test_folds, variation, candidates in tests:
        runs = [ModelRuns(each, {seed: results[job] for seed, job in jobs[each.label].items()}) for each in candidates]
        parts.append(build_result(test_folds, variation, runs, tuple(varied)))
    return merge_results(parts, notes)


def _infer_horizon(models: Mapping[str, Any], settings: Settings) -> dict[str, int]:
    """If `horizon` is unset: the shortest among the user's own forecasters and tables."""
    horizons = [model.settings.horizon for model in models.values() if is_forecaster(model) and model.settings.horizon]
    horizons += [
        model.output_length - settings.lead + 1 for model in models.values() if isinstance(model, ForecastTable)
    ]
    return {"horizon": max(min(horizons), 1)} if horizons and settings.horizon is None else {}


def _plan_test(
    dataset: Dataset,
    settings: Settings,
    config: BacktestConfig,
    cutoffs: Any,
    future_data: Any,
    tables: Mapping[str, ForecastTable],
) -> Folds:
    """The folds of one test, with only the origins for which every one of `tables` has a forecast."""
    panel = dataset.panel
    if tables and cutoffs is None and not config.every:
        positions = np.unique(np.concatenate([table.positions for table in tables.values()]))
        first_rows = np.zeros_like(panel.starts)
        if {"split", "test_start"} & settings.model_fields_set:
            first_rows = partition_dataset(dataset, settings).test_starts + settings.gap
        stop = (panel.starts + panel.lengths).max() - settings.lead + 1
        if len(positions := positions[(positions >= (panel.starts + first_rows).min()) & (positions < stop)]):
            cutoffs = panel.calendar.to_timestamps(positions - 1)
            settings = settings.model_copy(update={"test_start": None})
    folds = split_test_part(dataset, settings, config, cutoffs, future_data)
    folds.validate_origins()
    for name, table in tables.items():
        if not (folds := folds.keep_origins(table.find_covered_origins(folds))).origins.size:
            raise DataError(
                t"The table for {name!r} has no forecast of {folds.plan.horizon} steps from a cutoff of the test. "
                t"Check its unique_id, ds and cutoff, and `horizon`."
            )
    return folds
