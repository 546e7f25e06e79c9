"""Running a study's backtests on the local cores, with a checkpoint for each finished one."""

import io
import time
import zipfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.errors import DataError
from attncast.evaluation.comparison.candidates import Candidate
from attncast.evaluation.comparison.external import ForecastTable
from attncast.evaluation.comparison.regressors import fit_regressor
from attncast.evaluation.comparison.statistical import forecast_statistical_model, is_statistical
from attncast.evaluation.folds import Folds
from attncast.evaluation.run_record import compute_fingerprint
from attncast.executors import run_on_local_cores
from attncast.files import write_atomically
from attncast.pipeline.fit import FitResult
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.serialization.model_file import read_model, serialize_model


class JobResult(NamedTuple):
    columns: dict[str, np.ndarray]  # each shaped (origins, horizon)
    seconds: float
    failure_count: int = 0  # origins at which the last value replaced the forecast
    fitted: FitResult | None = None  # attncast's own model, from the last fold


@dataclass(frozen=True, eq=False)
class Job:
    """One backtest: a `Candidate` with one seed."""

    label: str
    model: Any
    settings: Settings
    folds: Folds

    @property
    def is_built_in(self) -> bool:
        """The user's own objects have no fingerprint, and may not survive pickling: they run in this process."""
        return self.model is None or isinstance(self.model, str)

    @property
    def is_slow(self) -> bool:
        return self.is_built_in and not (self.model is None and self.settings.model == "linear")


def build_jobs(candidate: Candidate, seed_count: int, folds: Folds) -> dict[int | None, Job]:
    """By seed."""
    jobs = {}
    for seed in candidate.list_seeds(seed_count, folds):
        changes = {"horizon": folds.plan.horizon} | ({} if seed is None else {"seed": seed})
        jobs[seed] = Job(candidate.label, candidate.model, candidate.settings.model_copy(update=changes), folds)
    return jobs


def run_jobs(
    jobs: Sequence[Job], workers: int | None, checkpoint_directory: Path | None, progress: Progress
) -> tuple[dict[Job, JobResult], int]:
    """Every job's result, and the number that were loaded from `checkpoint_directory`."""
    paths = {}
    if checkpoint_directory:
        tests = {id(job.folds): job.folds for job in jobs}
        digests = {key: _fingerprint_folds(folds) for key, folds in tests.items()}
        for job in jobs:
            if job.is_built_in:
                paths[job] = checkpoint_directory / compute_fingerprint(job.model, job.settings, digests[id(job.folds)])
    results = {job: result for job, path in paths.items() if (result := _load_result(job, path))}
    resumed_count, pending = len(results), [job for job in jobs if job not in results]
    # Starting a process costs more than a job that trains nothing.
    remote = [job for job in pending if job.is_built_in] if sum(job.is_slow for job in pending) > 1 else []
    for batch, worker_count in (([job for job in pending if job not in remote], 1), (remote, workers)):
        with closing(run_on_local_cores(run_job, batch, worker_count)) as finished:
            for job, result in finished:
                if result is None:
                    raise DataError(t"The process that fitted {job.label} died, perhaps for lack of memory.")
                if job in paths:
                    _save_result(result, paths[job])
                results[job] = result
                progress(len(results) / len(jobs))
    return results, resumed_count


def run_job(job: Job) -> JobResult:
    try:
        return _backtest_model(job)
    except DataError as error:
        raise DataError(t"{job.label}: {error}") from None


def _backtest_model(job: Job) -> JobResult:
    start_time, folds, failure_count, fitted = time.perf_counter(), job.folds, 0, None
    settings, gap = job.settings, folds.plan.gap
    if job.model is None:
        columns, fitted = folds.forecast_with_ensemble(settings, ignore_progress)
        fitted = replace(fitted, panel=fitted.panel.keep_last_rows(fitted.model.context_length))
    elif isinstance(job.model, ForecastTable):
        return JobResult({"forecast": job.model.get_forecasts(folds)[:, gap:]}, np.nan)
    elif is_statistical(job.model):
        columns, failure_count = forecast_statistical_model(job.model, folds, settings.level)
    else:
        columns = folds.forecast_origins(lambda training, _: fit_regressor(job.model, settings, training), settings)
    columns = {name: values[:, gap:] for name, values in columns.items()}
    return JobResult(columns, time.perf_counter() - start_time, failure_count, fitted)


def _fingerprint_folds(folds: Folds) -> str:
    vintages = [] if folds.vintages is None else [folds.vintages.positions.tolist(), *folds.vintages.tables]
    arrays = [array.tolist() for array in (*folds.origins, *(part for split in folds.splits for part in split))]
    return compute_fingerprint(folds.dataset.parsed.frame, folds.dataset.panel.calendar, folds.plan, arrays, *vintages)


def _save_result(result: JobResult, path: Path) -> None:
    arrays: dict[str, Any] = {"seconds": result.seconds, "failure_count": result.failure_count, **result.columns}
    np.savez(buffer := io.BytesIO(), **arrays)
    contents = {path.with_suffix(".npz"): buffer.getvalue()}
    if result.fitted:
        contents[path.with_suffix(".safetensors")] = serialize_model(result.fitted, ReadOptions.model_validate({}))
    write_atomically(contents, check_ownership=False)


def _load_result(job: Job, path: Path) -> JobResult | None:
    """None if the checkpoint is absent or damaged."""
    try:
        columns = dict(np.load(io.BytesIO(path.with_suffix(".npz").read_bytes())))
        fitted = read_model(path.with_suffix(".safetensors"))[0] if job.model is None else None
        return JobResult(columns, float(columns.pop("seconds")), int(columns.pop("failure_count")), fitted)
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return None
