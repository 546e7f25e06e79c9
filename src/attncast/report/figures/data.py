"""Figures of the input data: the series with its split, its autocorrelation and its distribution."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from attncast.data.dataset import Dataset
from attncast.data.seasonality import MAX_ROWS, compute_autocorrelation
from attncast.evaluation.holdout import HoldoutResult
from attncast.report import charts
from attncast.report.charts import BLACK, ORANGE
from attncast.report.downsampling import downsample, downsample_gaps
from attncast.report.figures.base import Figure, add_series_name, format_plural_unit, get_value_title
from attncast.report.time_axis import build_time_axis, locate_rows
from attncast.translation import translate

VALIDATION_COLOR, TEST_COLOR = "#e2e6ec", "#d3e2fa"
MAX_LAGS_DRAWN = 400


def build_data_figures(holdout: HoldoutResult, series_index: int) -> dict[str, Figure]:
    values = holdout.dataset.panel.get_values(series_index)
    boundaries = [holdout.tested.training_rows[series_index], holdout.known_rows[series_index]]
    figures = {"data": build_history_figure(holdout.dataset, series_index, boundaries)}
    if np.nanmin(values) < np.nanmax(values):
        figures["autocorrelation"] = _build_autocorrelation_figure(holdout, values[-MAX_ROWS:])
        figures["distribution"] = Figure(
            translate("Distribution of the values"),
            translate("A long tail, or a lone bar far from the rest, points to outliers."),
            charts.build_histogram(values, get_value_title(holdout.dataset), translate("Rows")),
        )
    return add_series_name(figures, holdout.dataset, series_index)


def build_history_figure(dataset: Dataset, index: int, boundaries: Sequence[int] = ()) -> Figure:
    """The series at `index`. `boundaries` are the rows at which its validation and test parts start."""
    panel, values = dataset.panel, dataset.panel.get_values(index)
    rows, gaps, row_count = downsample(values), downsample_gaps(values), len(values)
    points = pd.DataFrame({"x": locate_rows(panel, index, rows), "y": values[rows]})
    edges = locate_rows(panel, index, np.maximum(np.array([0, *boundaries, row_count]) - 1, 0))

    actual, missing = translate("Actual"), translate("Missing")
    layers, colors = [], {actual: BLACK}
    parts = {translate("Validation"): VALIDATION_COLOR, translate("Test"): TEST_COLOR}
    for (name, color), start, stop in zip(parts.items(), edges[1:], edges[2:], strict=False):
        if stop > start:
            extent = charts.encode_data(pd.DataFrame({"x": [start], "to": [stop]}))
            layers.append(charts.build_layer("rect", name, x="x", x2="to") | {"data": extent})
            colors[name] = color
    layers.append((charts.draw_line if len(rows) > 1 else charts.draw_points)("y", actual, strokeWidth=1))
    caption = translate("The unshaded part trained the model.") if boundaries else ""
    if missing_count := np.isnan(values).sum():
        style = {"y": {"expr": "height - 12"}, "y2": {"expr": "height"}, "strokeWidth": 2}
        ticks = charts.encode_data(pd.DataFrame({"x": locate_rows(panel, index, gaps)}))
        layers.append(charts.build_layer("rule", missing, style, x="x") | {"data": ticks})
        colors[missing] = ORANGE
        caption += " " + translate(t"Ticks mark the missing values: {missing_count:,} of {row_count:,}.")
    if len(rows) < row_count:
        caption += " " + translate("The line is thinned, and keeps every stretch's highest and lowest value.")
    y_axis = charts.build_value_axis(get_value_title(dataset), points["y"])
    chart = charts.build_chart(points, layers, build_time_axis(panel.calendar, edges), y_axis, colors)
    return Figure(translate("The whole series"), caption.strip(), chart, wide=True)


def _build_autocorrelation_figure(holdout: HoldoutResult, values: np.ndarray) -> Figure:
    plan, units = holdout.fitted.model.plan, format_plural_unit(holdout.dataset.panel.calendar)
    max_lag = max(min(max(40, 3 * plan.season, int(1.2 * max(plan.periods, default=0))), len(values) // 2), 1)
    correlation = compute_autocorrelation(values, max_lag)[1:]
    indices = downsample(correlation, MAX_LAGS_DRAWN)
    bound = 1.96 / np.sqrt(np.count_nonzero(~np.isnan(values)))
    points = pd.DataFrame({"x": indices + 1, "y": correlation[indices]})
    band = charts.build_layer("rect", None, {"color": VALIDATION_COLOR}, y={"datum": -bound}, y2={"datum": bound})
    layers = [band | {"data": {"values": [{}]}}, charts.draw_stems(len(points))]
    x_axis = charts.build_integer_axis(translate(t"{units} back"), points["x"])
    x_axis["scale"]["padding"] = 8
    return Figure(
        translate("Autocorrelation"),
        translate("How much a value resembles the one so many steps earlier. Within the grey band, it may be chance."),
        charts.build_chart(points, layers, x_axis, {"type": "quantitative", "title": translate("Correlation")}),
    )
