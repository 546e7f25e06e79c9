"""The public estimator, which only connects the other packages."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import pandas as pd

from attncast.calendar import Calendar
from attncast.config.keywords import ReadKeywords
from attncast.config.read_options import ReadOptions
from attncast.config.validation import validate_config
from attncast.data.dataset import Dataset
from attncast.data.loading import load_dataset, load_future_table
from attncast.data.plan import Plan
from attncast.errors import DataError
from attncast.estimator import Estimator, document_keywords, join_target
from attncast.evaluation.archive import archive_forecast
from attncast.evaluation.holdout import HoldoutResult, run_holdout
from attncast.evaluation.run_record import build_run_record
from attncast.explainability import Explanation, explain_forecasts
from attncast.files import write_atomically
from attncast.forecast_request import add_id_columns, choose_columns, load_forecast_input, load_history
from attncast.pipeline.fit import FitResult, fit_model
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_table
from attncast.pipeline.quantiles import QuantileColumns
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.pipeline.update import UpdateResult, update_model
from attncast.planning import TotalsSpec, build_paths_table, build_totals_table
from attncast.planning.totals import Statistic
from attncast.runtime import isolate_call
from attncast.serialization.model_file import read_model, serialize_model
from attncast.serialization.shared_weights import list_shared_digests
from attncast.translation import Language

if TYPE_CHECKING:
    import altair

    from attncast.report import Report


@document_keywords
class Forecaster(Estimator):
    """Fits on a table, and forecasts from it or from newer history.

    Args:
        config: The path of a TOML file of the keywords below, which override it.
    """

    @property
    def calendar(self) -> Calendar:
        """The frequency and time zone of the fitted rows."""
        return self.fitted.panel.calendar

    @property
    def plan(self) -> Plan:
        """The seasons, horizon, window and segment that were chosen, with the reasons."""
        return self.fitted.model.plan

    @isolate_call
    def fit(
        self, data: Any, y: Any = None, *, progress: Progress = ignore_progress, **read_options: Unpack[ReadKeywords]
    ) -> Self:
        """Train and calibrate, up to the newest row.

        Args:
            data: A file path, a pandas, Polars or Arrow table, a Series or an array.
            y: The target's values, if they are not in `data`, as a scikit-learn pipeline passes them.
            progress: Called with the fraction of the work that is done.
            **read_options: Overrides of the constructor's read options, such as `target`.
        """
        if y is not None:
            data, read_options["target"] = join_target(data, y), "y"
        dataset = self._load_dataset(data, read_options)
        self._store_fit(fit_model(dataset.panel, self.settings, dataset.covariates, progress=progress), dataset)
        return self

    @isolate_call
    def evaluate(
        self,
        data: Any,
        *,
        future: Any = None,
        progress: Progress = ignore_progress,
        **read_options: Unpack[ReadKeywords],
    ) -> HoldoutResult:
        """Fit as the `forecast` command does: score a held-out test part, then learn from it too, and forecast.

        Args:
            data: As in `fit`.
            future: A file or table of the known-ahead columns for the steps to forecast.
            progress: Called with the fraction of the work that is done.
            **read_options: Overrides of the constructor's read options.
        """
        dataset = self._load_dataset(data, read_options, self.settings.test_fraction)
        future_table = load_future_table(future, dataset.parsed.options, dataset.panel.calendar, read_options)
        holdout = run_holdout(dataset, self.settings, future_table, progress)
        holdout = replace(holdout, forecast=add_id_columns(holdout.forecast, dataset.panel.schema))
        self._store_fit(holdout.fitted, dataset, holdout)
        return holdout

    @isolate_call
    def predict(
        self,
        data: Any = None,
        *,
        future: Any = None,
        horizon: int | None = None,
        level: float | Sequence[float] | None = None,
        quantiles: float | Sequence[float] = (),
        mean: bool | None = None,
        cutoff: Any = None,
        archive: str | PathLike[str] | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """Forecast after the last value of each series.

        Args:
            data: The whole history, or only the rows since the fit. Unset: the model's own history.
            future: A file or table of the known-ahead columns for the steps to forecast.
            horizon: Steps to forecast, if not the model's own.
            level: Coverage of the intervals, in percent.
            quantiles: Probabilities between 0 and 1. Without `level`, they replace the intervals.
            mean: Add the column `forecast-mean`.
            cutoff: Forecast after this timestamp, ignoring later values.
            archive: A directory to add the forecast to, for `score_forecasts`.
            **read_options: Overrides of the options with which the training data was read.

        Returns:
            [unique_id], ds, forecast and its intervals, with `attrs["notes"]` and `attrs["skipped"]`.
        """
        model, columns = self.fitted.model, choose_columns(self.settings, level, quantiles, mean)
        forecast_input, step_count = load_forecast_input(self, data, future, horizon, cutoff, read_options)
        table = build_forecast_table(model, forecast_input, columns, step_count, self.fitted.panel)
        table = add_id_columns(table, forecast_input.panel.schema)
        if archive is not None:
            archive_forecast(archive, table, self.fitted, forecast_input, self.read_options)
        return table

    @isolate_call
    def predict_totals(
        self,
        data: Any = None,
        *,
        period: str | None = None,
        statistic: Statistic = "sum",
        group_by: str | Sequence[str] | None = None,
        future: Any = None,
        horizon: int | None = None,
        level: float | Sequence[float] | None = None,
        quantiles: float | Sequence[float] = (),
        mean: bool | None = None,
        cutoff: Any = None,
        **read_options: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """Forecast totals or peaks over periods and groups of series. The other arguments are those of `predict`.

        Args:
            period: A frequency such as "D", "W" or "MS". Unset: the whole horizon.
            statistic: What is taken over the steps of each period: "sum", "mean", "max" or "min".
            group_by: Id or static columns whose series are summed, or "all". Unset: each series apart.

        Returns:
            `predict`'s columns, always with `forecast-mean`. A period that has begun includes its actuals.
            `complete` is False where the horizon does not finish the period.
        """
        spec = TotalsSpec.from_arguments(period, statistic, group_by)
        columns = choose_columns(self.settings, level, quantiles, True)
        forecast_input, step_count = load_forecast_input(self, data, future, horizon, cutoff, read_options)
        return self._build_totals(forecast_input, columns, step_count, spec)

    @isolate_call
    def sample_paths(
        self,
        count: int,
        data: Any = None,
        *,
        future: Any = None,
        horizon: int | None = None,
        cutoff: Any = None,
        seed: int | None = None,
        **read_options: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """Draw possible futures, jointly over steps and series. The other arguments are those of `predict`.

        Args:
            count: The number of paths of each series.
            seed: Unset: the model's own, so that a repeated call gives the same paths.

        Returns:
            [unique_id], ds, path and y.
        """
        forecast_input, step_count = load_forecast_input(self, data, future, horizon, cutoff, read_options)
        table = build_paths_table(self.fitted, forecast_input, step_count, count, seed)
        return add_id_columns(table, forecast_input.panel.schema)

    @isolate_call
    def plot(
        self,
        data: Any = None,
        *,
        series: Hashable | Sequence[Hashable] = None,
        future: Any = None,
        horizon: int | None = None,
        level: float | Sequence[float] | None = None,
        cutoff: Any = None,
        **read_options: Unpack[ReadKeywords],
    ) -> altair.TopLevelMixin:
        """A chart of history, forecast and bands, which displays inline and has `save`. See `predict`.

        Args:
            series: The id or ids to draw. Unset: the first six.
        """
        from attncast.report.notebook import plot_forecast

        forecast_input, step_count = load_forecast_input(self, data, future, horizon, cutoff, read_options)
        columns, panel = choose_columns(self.settings, level), forecast_input.panel
        table = build_forecast_table(self.fitted.model, forecast_input, columns, step_count, self.fitted.panel)
        return plot_forecast(panel, table, series)

    @isolate_call
    def explain(
        self, data: Any = None, *, future: Any = None, cutoff: Any = None, **read_options: Unpack[ReadKeywords]
    ) -> Explanation:
        """What `predict`'s forecast depends on: attention, masking, gates and covariates. Takes its arguments."""
        forecast_input, _ = load_forecast_input(self, data, future, None, cutoff, read_options)
        return explain_forecasts(self.fitted.model, forecast_input.panel, forecast_input.origins)

    @isolate_call
    def update(self, data: Any, *, force: bool = False, **read_options: Unpack[ReadKeywords]) -> UpdateResult:
        """Add new rows, adapt the intervals to their errors, and fine-tune if that validates better.

        Args:
            data: The whole history, or only the rows since the fit.
            force: Accept values that are far larger or smaller than the history, as if their unit had changed.
            **read_options: Overrides of the options with which the training data was read.
        """
        panel, notes = load_history(self, data, overrides=read_options, require_continuation=True)
        self._fitted, result = update_model(self.fitted, panel, force=force)
        self.notes = notes
        return result

    @isolate_call
    def report(
        self,
        *,
        period: str | None = None,
        statistic: Statistic | None = None,
        group_by: str | Sequence[str] | None = None,
    ) -> Report:
        """The report on the last `evaluate`. It displays in a notebook, and holds every figure.

        Any argument adds the totals that `predict_totals` would give with it.
        """
        from attncast.diagnostics import build_diagnostic_report  # `predict` needs neither, and starts sooner
        from attncast.report import Report

        if self._holdout is None:
            raise DataError("A report needs a held-out test. Call evaluate(data), not fit(data), first.")
        diagnostics = build_diagnostic_report(self._holdout)
        record = build_run_record(self._holdout, diagnostics.forecast.summary, diagnostics.diagnoses)
        totals = None
        if period or statistic or group_by:
            spec = TotalsSpec.from_arguments(period, statistic or "sum", group_by)
            columns = choose_columns(self.settings, mean=True)
            totals = spec, self._build_totals(self._holdout.forecast_input, columns, self.plan.output_length, spec)
        return Report(self._holdout, diagnostics, record, totals)

    @isolate_call
    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its settings and enough history to forecast, as one file at `path`."""
        digests = list_shared_digests(Path(path).expanduser().resolve().parent)  # in a per-series directory
        write_atomically({Path(path): serialize_model(self.fitted, self.read_options, digests)})

    @isolate_call
    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        return serialize_model(self.fitted, self.read_options)

    def _load_dataset(self, data: Any, overrides: Mapping[str, Any], test_fraction: float = 0.0) -> Dataset:
        options = validate_config(ReadOptions, {**self._given_read_options.model_dump(), **overrides})
        return load_dataset(data, self.settings, options, test_fraction)

    def _store_fit(self, fitted: FitResult, dataset: Dataset, holdout: HoldoutResult | None = None) -> None:
        self._fitted, self._holdout = fitted, holdout
        self.read_options, self.notes = dataset.parsed.options, dataset.notes

    def _build_totals(
        self, forecast_input: ForecastInput, columns: QuantileColumns, step_count: int, spec: TotalsSpec
    ) -> pd.DataFrame:
        table = build_totals_table(self.fitted, forecast_input, columns, step_count, spec)
        return table if spec.group_by else add_id_columns(table, forecast_input.panel.schema)


@isolate_call
def load(path: str | PathLike[str], *, language: Language | None = None) -> Forecaster:
    """Load the model file at `path`, which `Forecaster.save` or the `forecast` command wrote.

    Args:
        language: Of its messages and reports, which the file does not store. Unset: the locale's.
    """
    fitted, read_options = read_model(Path(path).expanduser())
    forecaster = Forecaster(
        language=language, **fitted.model.settings.model_dump(), **read_options.model_dump(exclude_defaults=True)
    )
    forecaster._fitted = fitted
    return forecaster
