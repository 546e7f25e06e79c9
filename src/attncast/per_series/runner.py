"""One model for each series, on the local cores or a Dask cluster, in a directory from which a rerun resumes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from attncast.config.keywords import ForecasterKeywords
from attncast.config.options import resolve_options
from attncast.data.events import load_events
from attncast.data.loading import load_dataset, load_future_table
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan, choose_plan_and_split
from attncast.errors import DataError
from attncast.evaluation.backtest_forecasts import BacktestForecasts, build_backtest_forecasts
from attncast.executors import run_on_cluster, run_on_local_cores
from attncast.files import validate_output_paths, write_atomically
from attncast.io.csv_writer import encode_csv
from attncast.models.members.pretrained import PretrainedMember
from attncast.per_series.earlier_run import EarlierRun, remove_outdated_files
from attncast.per_series.model_directory import INDEX_FILE, MODEL_DIRECTORY, ModelDirectory, ModelIndex
from attncast.per_series.records import PerSeriesRunRecord, merge_records
from attncast.per_series.series_job import SerializedResult, SeriesJob, SeriesResult, run_job
from attncast.per_series.tables import concat_forecasts, split_by_series, split_future_table
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.planning import TotalsSpec
from attncast.report import RunReport
from attncast.runtime import isolate_call
from attncast.serialization.shared_weights import get_bundled_digest, write_bundled_weights
from attncast.translation import translate

if TYPE_CHECKING:
    import altair

OUTPUT_FILES = ("forecast.csv", "backtest.csv", "run.json", "report.html", f"{MODEL_DIRECTORY}/{INDEX_FILE}")
TOTALS_FILE = "totals.csv"


@dataclass(frozen=True)
class PerSeriesResult:
    """The combined tables and record of a per-series run."""

    forecast: pd.DataFrame = field(repr=False)
    backtest: pd.DataFrame = field(repr=False)
    totals: pd.DataFrame | None = field(repr=False)  # if any were requested
    run_record: PerSeriesRunRecord = field(repr=False)
    report: RunReport = field(repr=False)
    fitted: int  # series that this run fitted
    resumed: int  # series that an earlier run had finished

    @property
    def record(self) -> dict[str, Any]:
        """The contents of run.json."""
        return self.run_record.model_dump(mode="json")

    def plot(self) -> altair.TopLevelMixin:
        """The report's main figure."""
        return self.report.plot()

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


@isolate_call
def fit_per_series(
    data: Any,
    out: str | PathLike[str],
    *,
    future_data: Any = None,
    period: str | None = None,
    statistic: str | None = None,
    group_by: str | Sequence[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ForecasterKeywords],
) -> PerSeriesResult:
    """Fit, test and forecast each series on its own.

    Args:
        data: A file or table of several series.
        out: The output directory, for the results and the models.
        future_data: A file or table of the known-ahead columns for the steps to forecast.
        period: With this, `statistic` or `group_by`, also write the result of `predict_totals` to totals.csv.
        statistic: As in `predict_totals`.
        group_by: As in `predict_totals`.
        scheduler: The address of a Dask scheduler. Unset: local processes.
        workers: The number of local processes. Unset: one for each core. With 1, the calling process does the work.
        progress: Called with the fraction of the work that is done.
        **options: The keywords of `Forecaster`.
    """
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise DataError(t"workers must be a whole number from 1, not {workers!r}.")
    out = Path(out).expanduser()
    spec = TotalsSpec.from_arguments(period, statistic or "sum", group_by) if period or statistic or group_by else None
    paths, directory = [out / name for name in OUTPUT_FILES + (TOTALS_FILE,) * bool(spec)], out / MODEL_DIRECTORY
    validate_output_paths(paths, [data, future_data, options.get("config")])

    settings, read_options = resolve_options(options)
    dataset = load_dataset(data, settings, read_options, settings.test_fraction)
    settings = load_events(settings, dataset.panel.calendar)  # so that workers need no file
    parts = split_by_series(dataset.parsed)
    future = load_future_table(future_data, dataset.parsed.options, dataset.panel.calendar)
    futures = split_future_table(parts, future)
    if spec:
        spec.validate_panel(dataset.panel)
    plan, _ = choose_plan_and_split(dataset.panel, settings)
    # Each series finds its own seasons, but all share one horizon.
    keywords = settings.model_dump() | read_options.model_dump() | {"horizon": plan.horizon}
    digest = get_bundled_digest() if PretrainedMember.propose_specs(settings, plan) else None
    jobs = {
        series_id: SeriesJob(series_id, part, futures[series_id], keywords, digest) for series_id, part in parts.items()
    }

    earlier = EarlierRun(directory, jobs, dataset.panel)
    if digest:
        write_bundled_weights(directory)
    pending = [job for series_id, job in jobs.items() if series_id not in earlier.finished]
    failures = _run_jobs(pending, directory, scheduler, workers, progress)
    skipped = {series_id: failures[series_id] for series_id in jobs if series_id in failures}
    results = {series_id: job.load_result(directory) for series_id, job in jobs.items() if series_id not in skipped}
    files = {series_id: jobs[series_id].get_paths(directory)[0].name for series_id in results}

    forecast = concat_forecasts({series_id: result.forecast for series_id, result in results.items()}, skipped)
    forecast.attrs["notes"] += earlier.describe_retained_models(skipped)
    backtest = _merge_backtests(dataset.panel, plan, settings.gap, results)
    record = merge_records({key: result.record for key, result in results.items()}, files, dataset, backtest, forecast)
    totals = ModelDirectory(directory, files).predict_totals(future=future, **spec._asdict()) if spec else None
    report = RunReport(dataset, backtest, record, forecast, (spec, totals) if spec and totals is not None else None)
    run = PerSeriesResult(
        forecast, backtest.to_frame(), totals, record, report, len(pending) - len(skipped), len(earlier.finished)
    )
    _write_results(run, ModelIndex(models=files | earlier.select_files(skipped)), out)
    return run


def _write_results(run: PerSeriesResult, index: ModelIndex, output_directory: Path) -> None:
    tables = encode_csv(run.forecast), encode_csv(run.backtest)
    documents = run.run_record.to_json(), run.report.html(), index.model_dump_json(indent=2)
    contents: dict[str, bytes | str] = dict(zip(OUTPUT_FILES, (*tables, *documents), strict=True))
    if run.totals is not None:
        contents[TOTALS_FILE] = encode_csv(run.totals)
    write_atomically({output_directory / name: content for name, content in contents.items()})
    remove_outdated_files(output_directory / MODEL_DIRECTORY, index.models.values())


def _run_jobs(
    jobs: list[SeriesJob], directory: Path, scheduler: str | None, worker_count: int | None, progress: Progress
) -> dict[str, str]:
    """Save each series as soon as it is finished. Returns the reason for each one that failed."""
    failures = {}
    crash_reason = translate("the process that fitted it died each time, perhaps for lack of memory")
    results = run_on_cluster(run_job, jobs, scheduler) if scheduler else run_on_local_cores(run_job, jobs, worker_count)
    with closing(results):
        for done_count, (job, result) in enumerate(results, 1):
            if isinstance(result, SerializedResult):
                write_atomically(dict(zip(job.get_paths(directory), result, strict=True)), check_ownership=False)
            else:
                failures[job.series_id] = result or crash_reason
            progress(done_count / len(jobs))
    return failures


def _merge_backtests(panel: Panel, plan: Plan, gap: int, results: dict[str, SeriesResult]) -> BacktestForecasts:
    """The series' tests as one, with the same baselines as for a shared model."""
    assert panel.ids is not None
    indices = {str(series_id): index for index, series_id in enumerate(panel.ids)}
    known_rows = panel.lengths.copy()
    series, rows, parts = [], [], []
    for series_id, result in results.items():
        known_rows[indices[series_id]] = result.known_rows
        series.append(np.full(len(result.origin_rows), indices[series_id]))
        rows.append(result.origin_rows)
        parts.append(result.test_forecasts)
    padding = ((0, 0), (plan.gap, 0))
    forecasts = {column: np.pad(np.concatenate([part[column] for part in parts]), padding) for column in parts[0]}
    origins = Origins(np.concatenate(series), np.concatenate(rows))
    return build_backtest_forecasts(forecasts, plan, panel, origins, known_rows, gap)
