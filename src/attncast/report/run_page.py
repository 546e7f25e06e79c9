"""The text and the tables of a forecast's page."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.data.dataset import Dataset
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.metrics import Scores
from attncast.evaluation.run_record import ModelRunRecord, RunRecord
from attncast.formatting import METRIC_LABELS, format_count, format_number, get_coverage_by_level
from attncast.pipeline.quantiles import MEAN_COLUMN, QuantileForecast, format_interval_names
from attncast.report.charts import format_matrix
from attncast.report.document import Table
from attncast.report.figures.base import get_target_name
from attncast.report.figures.errors import compute_loss_ratios, get_forecast_labels
from attncast.report.time_axis import format_coordinates, format_date_range, locate_rows
from attncast.translation import translate

MAX_FORECAST_ROWS = 1000
MAX_SERIES_ROWS = 10_000


def build_run_context(dataset: Dataset, backtest: BacktestForecasts, record: RunRecord) -> dict[str, Any]:
    """The variables of run.html that a shared model and a per-series run have in common."""
    verdict, errors = backtest.verdict(), backtest.compute_errors_by_series()
    return {
        "title": _format_title(dataset),
        "subtitle": _format_subtitle(backtest, record),
        "verdict": record.verdict,
        "tone": "good" if verdict.has_skill else "poor" if verdict.baseline else "unknown",
        "tiles": _build_tiles(backtest, verdict.baseline, record.scores, errors) if verdict.baseline else [],
        "scores": build_score_table(get_forecast_labels(backtest), record.scores) if verdict.baseline else None,
        "series": _build_series_table(dataset.panel.ids, errors),
        "series_count": len(errors),
        "record": record,
        "settings": {name: _format_setting(value) for name, value in record.settings.model_dump().items()},
        "changed": record.settings.model_dump(exclude_defaults=True),
    }


def _format_title(dataset: Dataset) -> str:
    name, count = get_target_name(dataset), dataset.panel.series_count
    if count == 1:
        return translate(t"Forecast of {name}") if name else translate("Forecast")
    return translate(t"Forecast of {name} in {count:,} series") if name else translate(t"Forecast of {count:,} series")


def _format_subtitle(backtest: BacktestForecasts, record: RunRecord) -> str:
    panel, calendar, gap = backtest.panel, backtest.panel.calendar, backtest.lead - 1
    step_count = record.plan.horizon if isinstance(record, ModelRunRecord) else backtest.actual.shape[1]
    horizon, row_count = format_count(step_count, calendar.unit).removeprefix("1 "), panel.lengths.sum()
    if gap:
        horizon = translate(t"{horizon} after a gap of {gap:,}")
    if not calendar.is_dated:
        return translate(t"The next {horizon}, from {row_count:,} rows with no dates.")
    rows = [panel.starts.min() - panel.starts[0], (panel.starts + panel.lengths).max() - 1 - panel.starts[0]]
    frequency, dates = calendar.describe(), format_date_range(calendar, locate_rows(panel, 0, rows))
    return translate(t"The next {horizon}, from {row_count:,} rows: {frequency}, {dates}.")


def _build_tiles(
    backtest: BacktestForecasts, baseline_name: str, scores: dict[str, Scores], errors: pd.DataFrame
) -> list[tuple[str, str]]:
    """The headline figures, each with its meaning."""
    baseline, count = backtest.baselines[baseline_name].description, len(errors)
    if backtest.panel.series_count == 1:
        metric, name = ("rmse", "RMSE") if backtest.loss_name == "MSE" else ("mae", translate("mean error"))
        tiles = [
            (format_number(scores["forecast"][metric], 3), translate(t"{name} in the test")),
            (format_number(scores[baseline_name][metric], 3), translate(t"{name} of {baseline}")),
        ]
    else:
        win_rate = (compute_loss_ratios(backtest) < 1).sum() / count
        tiles = [
            (f"{win_rate:.0%}", translate(t"of {count:,} tested series had less error than {baseline}")),
            (format_number(errors["mase"].median(), 3), translate("scaled error (MASE) of the median series")),
        ]
    return tiles + build_coverage_tiles(scores["forecast"])


def build_coverage_tiles(scores: Scores) -> list[tuple[str, str]]:
    return [
        (f"{coverage:.0f}%", translate(t"of the actual values lay in the {level}% interval"))
        for level, coverage in get_coverage_by_level(scores).items()
    ]


def build_forecast_table(calendar: Calendar, forecast: pd.DataFrame) -> Table:
    """`forecast` holds the rows of a single series, as `select_forecast` returns them."""
    return build_quantile_table(format_coordinates(calendar, forecast["x"][:MAX_FORECAST_ROWS]), forecast)


def build_quantile_table(labels: Sequence[str], forecast: pd.DataFrame) -> Table:
    """The forecast columns of the first `MAX_FORECAST_ROWS` rows."""
    titles = {"forecast": translate("Forecast")} | ({MEAN_COLUMN: translate("Mean")} if MEAN_COLUMN in forecast else {})
    for level in QuantileForecast(forecast).levels:
        lower, upper = format_interval_names(level)
        titles |= {lower: translate(t"{level:g}% from"), upper: translate(t"{level:g}% to")}
    cells = format_matrix(forecast[list(titles)][:MAX_FORECAST_ROWS].to_numpy())
    return Table(["", *titles.values()], [[label, *row] for label, row in zip(labels, cells, strict=False)])


def build_score_table(labels: Mapping[Any, str], scores: Mapping[Any, Scores]) -> Table:
    """A row for each key of `labels`."""
    frame = pd.DataFrame([scores[key] for key in labels], columns=list(METRIC_LABELS), dtype=float)
    columns = [
        [f"{value:z,.{decimals}f}" if np.isfinite(value) else "–" for value in frame[name]]
        for name, decimals in ((name, choose_decimals(frame[name], name)) for name in frame)
    ]
    rows = [list(row) for row in zip(labels.values(), *columns, strict=True)]
    return Table(["", *(METRIC_LABELS | {"r2": "R²"}).values()], rows)


def choose_decimals(values: pd.Series, metric: str) -> int:
    """For a column of one metric. An error in the data's units gets four digits at its smallest value."""
    if metric in ("r2", "mase"):
        return 3
    if METRIC_LABELS[metric].endswith("%"):
        return 2
    # Beside the others, a rounding error counts as 0.
    smallest = values[values > 1e-4 * values.median()].min()
    return max(3 - math.floor(math.log10(smallest)), 0) if smallest > 0 else 0


def _build_series_table(ids: pd.Index | None, errors: pd.DataFrame) -> Table | None:
    if ids is None or len(ids) == 1 or errors.empty:
        return None
    rows = errors[["mase", "mae", "baseline"]][:MAX_SERIES_ROWS].itertuples()
    return Table(
        [translate("Series"), "MASE", "MAE", translate("Naive MAE")],
        [[str(ids[index]), *(format_number(value, 3) for value in values)] for index, *values in rows],
    )


def _format_setting(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(_format_setting, value)) or "–"
    return "–" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
