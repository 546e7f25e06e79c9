"""Figures of the errors: against the baselines, by step ahead, and by series."""

from itertools import chain, cycle

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.formatting import format_count
from attncast.report import charts
from attncast.report.charts import BLUE, SECONDARY_COLORS, ChartSpec
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure, format_plural_unit
from attncast.translation import translate

MAX_STEPS = 300
MAX_RATIO = 3
LOSS_TITLES = {
    "MAE": t"Mean absolute error",
    "MASE": t"Mean absolute scaled error",
    "MSE": t"Mean squared error",
    "MSSE": t"Mean squared scaled error",
}


def get_forecast_labels(backtest: BacktestForecasts) -> dict[str, str]:
    """The labels of the forecast and of each baseline, by column."""
    return {"forecast": translate("This forecast")} | {name: each.label for name, each in backtest.baselines.items()}


def build_error_figures(backtest: BacktestForecasts) -> dict[str, Figure]:
    by_step, labels, figures = backtest.compute_errors_by_step().dropna(), get_forecast_labels(backtest), {}
    is_panel = backtest.panel.series_count > 1
    metric = translate(LOSS_TITLES["MASE" if is_panel else "MAE"])
    if len(by_step):
        errors = {label: float(np.nanmean(backtest.compute_losses(name))) for name, label in labels.items()}
        extent = (
            t"The error on a sample of the test part." if backtest.is_sample else t"The error over the whole test part."
        )
        figures["baselines"] = Figure(
            translate("Against the naive forecasts"),
            translate(extent) + " " + translate("A model is worth using if its bar is the shortest."),
            charts.build_bar_chart(errors, translate(LOSS_TITLES[backtest.loss_name]), labels["forecast"]),
        )
    if len(by_step) > 1:
        figures["error-by-step"] = Figure(
            translate("Error by step ahead"),
            translate("Error that grows no faster than the naive forecasts' is normal."),
            build_step_chart(by_step, labels, backtest.panel.calendar, metric),
        )
    return figures


def build_step_chart(by_step: pd.DataFrame, labels: dict[str, str], calendar: Calendar, metric: str) -> ChartSpec:
    points = by_step.assign(x=by_step.index).iloc[downsample(by_step["forecast"].to_numpy(), MAX_STEPS)]
    headings = [translate(t"{steps} ahead") for steps in (format_count(step, calendar.unit) for step in points.index)]
    curves, units = charts.draw_curves(dict(reversed(labels.items())), len(points)), format_plural_unit(calendar)
    return charts.build_chart(
        points,
        [*curves, charts.draw_tooltips(points, headings, labels)],
        charts.build_integer_axis(translate(t"{units} ahead"), points.index),
        charts.build_value_axis(metric, by_step, zero=True),
        dict(zip(labels.values(), chain([BLUE], cycle(SECONDARY_COLORS)), strict=False)),
    )


def compute_loss_ratios(backtest: BacktestForecasts) -> pd.Series:
    """Each tested series' loss over the best baseline's. It is the verdict's loss: squared where most values are 0."""
    forecast, baseline = (
        pd.Series(np.nansum(backtest.compute_losses(name), 1)).groupby(backtest.origins.series).sum()
        for name in ("forecast", backtest.verdict().baseline or "naive")
    )
    return (forecast / baseline).dropna()


def build_overview_figures(backtest: BacktestForecasts, errors: pd.DataFrame) -> dict[str, Figure]:
    """The distribution of a panel's `errors` over its series."""
    baseline = backtest.baselines[backtest.verdict().baseline or "naive"].description
    ratios = compute_loss_ratios(backtest).clip(upper=MAX_RATIO).to_numpy()
    mase, figures = errors["mase"].dropna(), {}
    if len(ratios):
        figures["series-skill"] = Figure(
            translate(t"Each series against {baseline}"),
            translate(t"Below 1, the model has less error. Ratios above {MAX_RATIO} count as {MAX_RATIO}."),
            charts.build_histogram(ratios, translate("The model's error over the naive one"), translate("Series")),
        )
    if len(mase):
        clipped = mase.clip(upper=mase.quantile(0.99, "higher")).to_numpy()
        figures["series-error"] = Figure(
            translate("Each series' scaled error"),
            translate("The error over the series' usual change in a season. The worst 1% share the last bar."),
            charts.build_histogram(clipped, "MASE", translate("Series")),
        )
    return figures
