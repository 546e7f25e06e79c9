"""Figures along time: the forecast, and the test forecasts beside the actual values."""

import numpy as np
import pandas as pd

from attncast.data.dataset import Dataset
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.holdout import HoldoutResult
from attncast.formatting import format_count, format_number
from attncast.report import charts
from attncast.report.charts import BLUE
from attncast.report.downsampling import MAX_POINTS, downsample
from attncast.report.figures.base import Figure, add_series_name, get_value_title
from attncast.report.figures.fan_chart import (
    MAX_TOOLTIP_POINTS,
    build_fan_chart,
    build_forecast_chart,
    join_history,
    tile_forecasts,
)
from attncast.report.time_axis import build_time_axis, locate_rows
from attncast.translation import translate

ZOOM_ROWS = 50
ONE_STEP_ROWS, PRETRAINED_ONE_STEP_ROWS = 200, 60  # each row takes a forward pass
WORST_SERIES_COUNT = 6
TILED_FORECASTS, MIN_TILED_ROWS = 30, 300


def build_forecast_figure(dataset: Dataset, forecast: pd.DataFrame) -> Figure:
    return Figure(
        translate("Forecast"),
        translate("The newest values, then the forecast. The bands show where the coming values are likely to lie."),
        build_forecast_chart(dataset.panel, forecast, get_value_title(dataset)),
        wide=True,
    )


def rank_series(dataset: Dataset, forecast: pd.DataFrame, errors: pd.DataFrame) -> list[int]:
    """The indices of the tested series that have a forecast, worst first; of all that have one if none was tested."""
    if (ids := dataset.panel.ids) is None:
        return [0]
    indices = np.flatnonzero(ids.astype(str).isin(forecast["unique_id"].unique().astype(str)))
    return errors.index.intersection(indices, sort=False).tolist() or indices.tolist()


def build_series_figures(
    dataset: Dataset, forecast: pd.DataFrame, backtest: BacktestForecasts, errors: pd.DataFrame
) -> dict[str, Figure]:
    """The worst series of a panel: their test forecasts, which show where the model failed, and their forecasts."""
    panel, figures = dataset.panel, {}
    assert panel.ids is not None
    for rank, index in enumerate(rank_series(dataset, forecast, errors)[:WORST_SERIES_COUNT], 1):
        caption = translate("Not tested.")
        if index in errors.index:
            mae, baseline = (format_number(error, 3) for error in errors.loc[index, ["mae", "baseline"]])
            caption = translate(t"Mean error {mae} in the test, against the naive forecast's {baseline}.")
        points = join_history(panel, forecast, index)
        points["tested"] = tile_forecasts(backtest, index, ["forecast"])["forecast"]
        chart = build_fan_chart(panel.calendar, points, get_value_title(dataset), 200)
        figures[f"series-{rank}"] = Figure(str(panel.ids[index]), caption, chart)
    return figures


def build_test_figures(holdout: HoldoutResult, series_index: int) -> dict[str, Figure]:
    """The held-out rows of one series beside their forecasts."""
    dataset, plan, calendar = holdout.dataset, holdout.tested.model.plan, holdout.dataset.panel.calendar
    if series_index not in holdout.trial.origins.series:
        return {}
    # The backtest has the first step from each of its origins, which cover every row only for a horizon of 1.
    scored = tile_forecasts(holdout.trial.select(slice(None), slice(1)), series_index, holdout.trial.forecasts)
    row_count = PRETRAINED_ONE_STEP_ROWS if holdout.tested.model.leader_name else ONE_STEP_ROWS
    if plan.horizon == 1 and not holdout.trial.is_sample:
        curve = scored.tail(MAX_POINTS)
    else:
        curve = holdout.forecast_test_curve(series_index, 1, row_count)
        curve["x"] = locate_rows(dataset.panel, series_index, curve.index)
    if curve["y"].isna().all():
        return {}
    lead, title = format_count(plan.lead, calendar.unit), get_value_title(dataset)
    test_count = (dataset.panel.lengths - holdout.known_rows)[series_index] - holdout.fitted.model.settings.gap
    figures = {
        "test-one-step": Figure(
            translate(t"The test part, {lead} ahead"),
            translate(t"Each row is forecast from the values known {lead} earlier.")
            + _describe_truncation(len(curve), test_count - plan.gap),
            build_fan_chart(calendar, curve[["x", "y", "forecast"]], title),
            wide=True,
        )
    }
    if plan.horizon > 1:
        figures["test-horizon"] = build_horizon_figure(dataset, holdout.trial, series_index)
    point_count = min(len(curve), ZOOM_ROWS)
    figures["test-zoom"] = Figure(
        translate(t"The last {point_count} points, {lead} ahead"),
        translate("A forecast that turns one step after the actual values only copies them."),
        build_fan_chart(calendar, curve.tail(point_count), title),
        wide=True,
    )
    figures |= _build_residual_figures(dataset, curve.combine_first(scored).tail(MAX_POINTS), lead)
    return add_series_name(figures, dataset, series_index)


def build_horizon_figure(dataset: Dataset, backtest: BacktestForecasts, series_index: int) -> Figure:
    calendar, curve = dataset.panel.calendar, tile_forecasts(backtest, series_index, backtest.forecasts)
    points = curve.tail(max(TILED_FORECASTS * backtest.actual.shape[1], MIN_TILED_ROWS))
    horizon = format_count(backtest.actual.shape[1], calendar.unit)
    return Figure(
        translate("The test part, at the full horizon"),
        translate(t"Forecasts of {horizon}, end to end.") + _describe_truncation(len(points), len(curve)),
        build_fan_chart(calendar, points.iloc[downsample(points["y"].to_numpy())], get_value_title(dataset)),
        wide=True,
    )


def _describe_truncation(shown_count: int, test_count: int) -> str:
    note = translate(t"These are the newest {shown_count:,} of {test_count:,} test rows.")
    return f" {note}" if shown_count < test_count else ""


def _build_residual_figures(dataset: Dataset, curve: pd.DataFrame, lead: str) -> dict[str, Figure]:
    residuals = pd.DataFrame({"x": curve["x"], "y": curve["y"] - curve["forecast"]}).dropna()
    size, opacity = (26, 0.9) if len(residuals) < MAX_TOOLTIP_POINTS else (9, 0.55)
    title = translate("Actual minus forecast")
    layers = [charts.draw_zero_line("y"), charts.draw_points("y", color=BLUE, size=size, opacity=opacity)]
    x_axis = build_time_axis(dataset.panel.calendar, residuals["x"])
    return {
        "residuals": Figure(
            translate("Residuals"),
            translate(t"The errors {lead} ahead. They should scatter around zero, with no pattern."),
            charts.build_chart(residuals, layers, x_axis, charts.build_value_axis(title, residuals["y"], zero=True)),
        ),
        "residual-distribution": Figure(
            translate("Distribution of the residuals"),
            translate("A peak away from zero is a bias, and a long tail is a rare large miss."),
            charts.build_histogram(residuals["y"].to_numpy(), title, translate("Rows")),
        ),
    }
