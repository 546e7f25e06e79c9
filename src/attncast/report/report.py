"""The reports of the `forecast` command: for one model, and for one model per series."""

from functools import cached_property, partial

import pandas as pd

from attncast.data.dataset import Dataset
from attncast.diagnostics import DiagnosticReport
from attncast.effects.decomposition import decompose_series
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.holdout import HoldoutResult
from attncast.evaluation.run_record import ModelRunRecord, RunRecord
from attncast.io.csv_writer import encode_csv
from attncast.planning import TotalsSpec
from attncast.report.document import Document, Sections, Table
from attncast.report.figures import forecasts
from attncast.report.figures.attended_dates import build_dates_figure, build_dates_table
from attncast.report.figures.attention import build_attention_figures
from attncast.report.figures.base import Figure, add_series_name, get_value_title
from attncast.report.figures.data import build_data_figures
from attncast.report.figures.effects import build_components_figures, build_effects_figures, build_effects_table
from attncast.report.figures.errors import build_error_figures, build_overview_figures
from attncast.report.figures.fan_chart import select_forecast
from attncast.report.figures.totals import build_totals_figure, format_totals_table
from attncast.report.figures.training import build_history_table, build_training_figures
from attncast.report.run_page import build_forecast_table, build_run_context
from attncast.runtime import isolate_call
from attncast.training.parallel import run_parallel

type Totals = tuple[TotalsSpec, pd.DataFrame]


class RunReport(Document):
    """A forecast and its test. This is the whole report of a run with one model for each series."""

    def __init__(
        self,
        dataset: Dataset,
        backtest: BacktestForecasts,
        record: RunRecord,
        forecast: pd.DataFrame,
        totals: Totals | None = None,
    ) -> None:
        self.dataset, self.backtest, self.record, self.forecast = dataset, backtest, record, forecast
        self.totals, self.settings = totals, record.settings

    @isolate_call
    def html(self) -> str:
        context = build_run_context(self.dataset, self.backtest, self.record)
        return self._render_page("run.html", tables=self._build_tables(), **context)

    def __repr__(self) -> str:
        return f"<Report: {self.record.verdict}>"

    @cached_property
    def _series_errors(self) -> pd.DataFrame:
        return self.backtest.compute_errors_by_series()

    def _build_tables(self) -> dict[str, Table]:
        panel = self.dataset.panel
        tables = {"totals": format_totals_table(*self.totals, panel.calendar)} if self.totals else {}
        if panel.series_count == 1:
            tables["forecast"] = build_forecast_table(panel.calendar, select_forecast(panel, self.forecast, 0))
        return tables

    def _build_sections(self) -> Sections:
        dataset, errors = self.dataset, self._series_errors
        if dataset.panel.series_count == 1:
            sections = {"forecast": {"forecast": forecasts.build_forecast_figure(dataset, self.forecast)}}
        else:
            sections = {
                "overview": build_overview_figures(self.backtest, errors),
                "forecast": forecasts.build_series_figures(dataset, self.forecast, self.backtest, errors),
            }
        if self.totals:
            figure = build_totals_figure(*self.totals, dataset.panel.calendar, get_value_title(dataset))
            sections["totals"] = {"totals": figure}
        return sections | {"test": build_error_figures(self.backtest)}


class Report(RunReport):
    """The report of one model, which adds its explanation, its training and its data."""

    record: ModelRunRecord

    def __init__(
        self,
        holdout: HoldoutResult,
        diagnostics: DiagnosticReport,
        record: ModelRunRecord,
        totals: Totals | None = None,
    ) -> None:
        super().__init__(holdout.dataset, holdout.trial, record, holdout.forecast, totals)
        self.holdout, self.diagnostics = holdout, diagnostics

    @isolate_call
    def files(self, format: str = "png") -> dict[str, bytes | str]:
        """Contents by file name: every figure as png, svg or pdf, then the attention and the losses as CSV."""
        return self._render_images(format) | {
            "attention.csv": encode_csv(self.diagnostics.forecast.attention),
            "attention-by-date.csv": encode_csv(self.diagnostics.forecast.attention_by_date),
            "history.csv": encode_csv(build_history_table(self.record.history, self.settings)),
        }

    def _build_tables(self) -> dict[str, Table]:
        tables, explanation = super()._build_tables(), self.diagnostics.forecast
        if len(explanation.effects):
            tables["effects"] = build_effects_table(explanation.effects)
        if "forecast" in tables and explanation.attends_to_dates and len(explanation.attention_by_date):
            tables["dates"] = build_dates_table(explanation, 0)
        return tables

    def _build_sections(self) -> Sections:
        """In a panel, the figures of a single series show the worst one."""
        ranking = forecasts.rank_series(self.dataset, self.forecast, self._series_errors)
        sections = super()._build_sections()
        curves, attention = run_parallel(  # the only figures that run the model
            [
                partial(forecasts.build_test_figures, self.holdout, ranking[0]),
                partial(build_attention_figures, self.diagnostics.forecast, self.diagnostics.test),
            ]
        )
        return sections | {
            "test": sections["test"] | curves if "overview" in sections else curves | sections["test"],
            "effects": self._build_effects_figures(ranking[0]),
            "attention": self._build_dates_figures(ranking) | attention,
            "training": build_training_figures(self.record),
            "data": build_data_figures(self.holdout, ranking[0]),
        }

    def _build_effects_figures(self, series_index: int) -> dict[str, Figure]:
        dataset, explanation = self.dataset, self.diagnostics.forecast
        components = decompose_series(explanation.model.effects, explanation.panel, series_index)
        figures = add_series_name(build_components_figures(components, dataset.panel.calendar), dataset, series_index)
        return figures | build_effects_figures(explanation.effects, get_value_title(dataset))

    def _build_dates_figures(self, ranking: list[int]) -> dict[str, Figure]:
        """For the first series in `ranking` that was explained."""
        dataset, explanation = self.dataset, self.diagnostics.forecast
        if not explanation.attends_to_dates:
            return {}
        explained = explanation.origins.series.tolist()
        index = next(index for index in ranking + explained if index in explained)
        figure = build_dates_figure(explanation, self.forecast, get_value_title(dataset), index)
        return add_series_name({"attention-dates": figure}, dataset, index) if figure else {}
