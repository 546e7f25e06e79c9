"""One series of a per-series run: the job that a worker receives, its work, and the resulting files."""

import hashlib
import io
import re
import threading
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attncast.data.panel import Panel
from attncast.diagnostics import build_diagnostic_report
from attncast.errors import DataError
from attncast.evaluation.run_record import ModelRunRecord, build_run_record, compute_fingerprint
from attncast.forecaster import Forecaster
from attncast.io import ParsedTable
from attncast.serialization.model_file import read_model, serialize_model
from attncast.training.parallel import use_single_thread

STEM_PATTERN = r"[A-Za-z0-9_]{0,25}[0-9a-f]{32}"
# torch's seed and thread count are global to the process, and a Dask worker may run several threads.
_FIT_LOCK = threading.Lock()


class SeriesResult(NamedTuple):
    """One series' part of the combined tables."""

    record: ModelRunRecord
    forecast: pd.DataFrame
    known_rows: int
    origin_rows: np.ndarray
    test_forecasts: dict[str, np.ndarray]  # the model's columns, shaped (origins, horizon)


class SerializedResult(NamedTuple):
    model: bytes
    archive: bytes


@dataclass(frozen=True)
class SeriesJob:
    series_id: str
    parsed: ParsedTable  # the rows of this series alone, on the calendar of the whole file
    future: pd.DataFrame | None
    options: dict[str, Any]
    weights_digest: str | None  # of the pre-trained weights that the directory holds for every series

    @cached_property
    def stem(self) -> str:
        """A safe file name that changes with every input of the result, so that no file is ever stale."""
        parsed, prefix = self.parsed, re.sub("[^A-Za-z0-9]+", "_", self.series_id).strip("_")[:24]
        key = compute_fingerprint(
            self.series_id, parsed.frame, parsed.calendar, parsed.schema, self.future, self.options, self.weights_digest
        )
        return f"{prefix}_{key}".lstrip("_")

    def get_paths(self, directory: Path) -> tuple[Path, Path]:
        """The model file and the archive of results."""
        return directory / f"{self.stem}.safetensors", directory / f"{self.stem}.zip"

    def is_finished(self, directory: Path) -> bool:
        """Whether both files are intact. The model may have been updated since."""
        model_path, archive_path = self.get_paths(directory)
        if _read_saved_digest(archive_path) is None:
            return False
        return is_unchanged(model_path) or load_updated_panel(model_path) is not None

    def load_result(self, directory: Path) -> SeriesResult:
        with zipfile.ZipFile(self.get_paths(directory)[1]) as archive:
            test = dict(np.load(io.BytesIO(archive.read("test.npz"))))
            forecast = pd.read_parquet(io.BytesIO(archive.read("forecast.parquet")))
            record = ModelRunRecord.model_validate_json(archive.read("record.json"))
        return SeriesResult(record, forecast, int(test.pop("known_rows")), test.pop("origin_rows"), test)


def is_unchanged(model_path: Path) -> bool:
    """Whether the model file is as its run wrote it."""
    digest = _read_saved_digest(model_path.with_suffix(".zip"))
    return model_path.is_file() and digest == _compute_digest(model_path.read_bytes())


def load_updated_panel(model_path: Path) -> Panel | None:
    """The saved rows of a model that has been replaced since its run; None if it is unchanged or damaged."""
    try:
        return None if is_unchanged(model_path) else read_model(model_path)[0].panel
    except DataError:
        return None


def _read_saved_digest(archive_path: Path) -> bytes | None:
    """The digest of the model that was written with this archive; None if the archive is missing or damaged."""
    try:
        with zipfile.ZipFile(archive_path) as archive:
            return archive.read("model.sha256") if archive.testzip() is None else None
    except OSError, KeyError, zipfile.BadZipFile:
        return None


def run_job(job: SeriesJob) -> SerializedResult | str:
    """Do for one series what the `forecast` command does, or return the reason for its failure."""
    try:
        with _FIT_LOCK, use_single_thread():
            return _fit_series(job)
    except DataError as error:
        return format_skip_reason(error, job.series_id)
    except Exception as error:  # no failure of one series may stop the others
        return f"{type(error).__name__}: {error}"


def format_skip_reason(error: DataError, series_id: str) -> str:
    return str(error).removeprefix(f"Cannot forecast series {series_id!r}: ").removesuffix(".")


def _fit_series(job: SeriesJob) -> SerializedResult:
    forecaster = Forecaster(**job.options)
    holdout = forecaster.evaluate(job.parsed, future=job.future)
    shared_digests = [job.weights_digest] if job.weights_digest else []
    model = serialize_model(forecaster.fitted, forecaster.read_options, shared_digests)
    record = build_run_record(holdout, "", build_diagnostic_report(holdout).diagnoses)  # with no attention summary
    backtest, test, buffer = holdout.trial, io.BytesIO(), io.BytesIO()
    columns: dict[str, Any] = {
        name: part for name, part in backtest.forecasts.items() if name not in backtest.baselines
    }
    np.savez(test, known_rows=holdout.known_rows[0], origin_rows=backtest.origins.rows, **columns)
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("record.json", record.to_json())
        archive.writestr("forecast.parquet", holdout.forecast.to_parquet())
        archive.writestr("test.npz", test.getvalue())
        archive.writestr("model.sha256", _compute_digest(model))
    return SerializedResult(model, buffer.getvalue())


def _compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
