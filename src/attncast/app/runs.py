"""One fit, which runs in the background, and the results that are computed from it on request."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from functools import wraps
from threading import RLock
from typing import Any, Concatenate, NamedTuple

import numpy as np
import pandas as pd

from attncast.app.future_values import FutureGrid
from attncast.app.options import Options
from attncast.app.uploads import Upload
from attncast.evaluation.holdout import HoldoutResult
from attncast.explainability import Explanation, explain_forecasts
from attncast.forecaster import Forecaster
from attncast.io import ParsedTable
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_input, build_forecast_table
from attncast.pipeline.quantiles import QuantileColumns
from attncast.planning import TotalsSpec, build_totals_table
from attncast.report import Report
from attncast.report.workbook import encode_forecast_workbook
from attncast.translation import get_language


def _cache_result[**P, R](method: Callable[Concatenate[Run, P], R]) -> Callable[Concatenate[Run, P], R]:
    """Compute a result once for each language, even if several requests ask for it at once."""

    @wraps(method)
    def get_result(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = method, get_language(), args, *kwargs.items()
        with run.lock:
            if key not in run.results:
                run.results[key] = method(run, *args, **kwargs)
            return run.results[key]

    return get_result


def _select_series(forecast_input: ForecastInput, series_index: int) -> ForecastInput:
    origins = forecast_input.origins
    return forecast_input._replace(origins=origins.take(origins.series == series_index), skipped={})


class Scenario(NamedTuple):
    series_index: int
    edits: pd.DataFrame
    forecast: np.ndarray


@dataclass(eq=False)
class Run:
    upload: Upload
    data_path: str  # of the page that started the run
    options: Options
    parsed: ParsedTable
    future_table: pd.DataFrame | None  # values that the user typed because the file lacks them
    forecaster: Forecaster
    keys_by_language: dict[str, str] = field(default_factory=dict)  # of this run, and of its repeats
    job: Future[HoldoutResult] = field(default_factory=Future)
    progress: float = 0.0
    is_cancelled: bool = False
    scenarios: list[Scenario] = field(default_factory=list)
    results: dict[object, Any] = field(default_factory=dict)
    lock: RLock = field(default_factory=RLock)

    @property
    def holdout(self) -> HoldoutResult:
        """Waits for the fit, and raises its error."""
        return self.job.result()

    def fit_model(self) -> HoldoutResult:
        def report_progress(fraction: float) -> None:
            if self.is_cancelled:
                raise CancelledError
            self.progress = fraction

        report_progress(0.0)
        return self.forecaster.evaluate(self.parsed, future=self.future_table, progress=report_progress)

    def clone(self) -> Run:
        """The same run, not yet started, with its file read in the current language."""
        parsed, forecaster = self.upload.read_dataset(self.options).parsed, Forecaster(**self.forecaster.get_params())
        arguments = self.upload, self.data_path, self.options, parsed, self.future_table, forecaster
        return Run(*arguments, keys_by_language=self.keys_by_language)

    def cancel(self) -> None:
        if not self.job.done():
            self.is_cancelled = True

    @_cache_result
    def build_report(self) -> Report:
        return self.forecaster.report()

    @_cache_result
    def encode_workbook(self) -> bytes:
        totals = self.forecaster.predict_totals(future=self.future_table)
        return encode_forecast_workbook(self.holdout.forecast, totals, self.holdout.dataset.panel)

    @_cache_result
    def compute_totals(self, spec: TotalsSpec, series_index: int | None) -> pd.DataFrame:
        """Of one series, or with None, of all."""
        fitted, forecast_input = self.holdout.fitted, self.holdout.forecast_input
        if series_index is not None:
            forecast_input = _select_series(forecast_input, series_index)
        columns = QuantileColumns.from_settings(fitted.model.settings)
        return build_totals_table(fitted, forecast_input, columns, fitted.model.plan.output_length, spec)

    @_cache_result
    def explain_series(self, series_index: int) -> Explanation:
        forecast_input = _select_series(self.holdout.forecast_input, series_index)
        return explain_forecasts(self.holdout.fitted.model, forecast_input.panel, forecast_input.origins)

    def build_grid(self, series_index: int, edits: pd.DataFrame | None = None) -> FutureGrid:
        panel, covariates = self._apply_edits(edits).panel, self.holdout.dataset.covariates
        return FutureGrid.from_series(panel, covariates, series_index, self.forecaster.plan.output_length)

    def add_scenario(self, series_index: int, cells: list[str]) -> int:
        """Forecast one series with `cells` as its known-ahead values, and return the index in `scenarios`."""
        model, edits = self.holdout.fitted.model, self.build_grid(series_index).parse_cells(cells)
        forecast_input = _select_series(self._apply_edits(edits), series_index)
        columns, step_count = QuantileColumns.from_settings(model.settings), model.plan.output_length
        with self.lock:
            forecast = build_forecast_table(model, forecast_input, columns, step_count, forecast_input.panel)
            self.scenarios.append(Scenario(series_index, edits, forecast["forecast"].to_numpy()))
            return len(self.scenarios) - 1

    def _apply_edits(self, edits: pd.DataFrame | None) -> ForecastInput:
        panel, covariates = self.holdout.forecast_input.panel, self.holdout.dataset.covariates
        return build_forecast_input(panel, covariates, self.forecaster.plan.output_length, edits)
