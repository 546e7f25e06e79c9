"""The forecasts and errors of compared models in one chart. Markers and dashes tell them apart in greyscale."""

from collections.abc import Mapping
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.data.splits import subsample_indices
from attncast.evaluation.comparison import ComparisonResult
from attncast.formatting import format_duration
from attncast.report import charts
from attncast.report.charts import BLACK, BLUE, DARK_GREY, ChartSpec
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure, add_series_name, format_plural_unit, get_value_title
from attncast.report.figures.errors import MAX_STEPS
from attncast.report.figures.fan_chart import MAX_TOOLTIP_POINTS, tile_forecasts
from attncast.report.time_axis import build_time_axis, format_coordinates
from attncast.translation import translate

COLORS = ("#1f63d1", "#e08214", "#12917c", "#b8336a", "#6fb1e8", "#6a3fa0", "#b5a300", "#8c5a3c", "#f08fb0", "#66b84f")
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right", "triangle-left")
DASHES = ([1, 0], [6, 3], [1, 3], [8, 3, 1, 3], [3, 3])
MAX_MODELS = 12
MARKERS_PER_LINE = 12
MARKER = {"filled": True, "size": 70, "opacity": 1, "stroke": "white", "strokeWidth": 0.7}
WHISKER_SPACING = 6  # pixels between the models at one value, so that their whiskers do not coincide
ZOOM_HORIZONS, MIN_ZOOM_ROWS = 2, 48
MAX_BLOCKS = 180
MAX_SCATTER_POINTS = 800


class LineStyle(NamedTuple):
    color: str
    shape: str
    dash: list[int]


ACTUAL_STYLE = LineStyle(BLACK, "M-1.5,-0.25H1.5V0.25H-1.5Z", [1, 0])  # in the legend, a thick line
BASELINE_STYLE = LineStyle(
    "#8b94a3", "M0,-1.3L.35,-.4H1.25L.5,.15L.8,1.1L0,.5L-.8,1.1L-.5,.15L-1.25,-.4H-.35Z", [2, 2]
)  # a star


def choose_styles(result: ComparisonResult) -> dict[str, LineStyle]:
    """By label: each model at its best settings, and the best baseline. More lines would be unreadable."""
    models = result.runs.drop_duplicates("label").set_index("label")["model"][list(result.errors)]
    labels = models.drop_duplicates().index
    is_baseline = labels.isin(result.backtest.baselines)
    styles = map(LineStyle, cycle(COLORS), cycle(SHAPES), cycle(DASHES))
    chosen = dict(zip(labels[~is_baseline][:MAX_MODELS], styles, strict=False))
    return chosen | dict.fromkeys(labels[is_baseline][:1], BASELINE_STYLE)


def build_overlay(
    curves: pd.DataFrame,
    styles: Mapping[str, LineStyle],
    x_axis: ChartSpec,
    y_axis: ChartSpec,
    deviations: pd.DataFrame | None = None,
) -> ChartSpec:
    """A line for each column of `curves` that `styles` names, over its index. The first is drawn on top."""
    points = pd.DataFrame({"x": curves.index} | {f"y{i}": curves[name].to_numpy() for i, name in enumerate(styles)})
    stride, lines, markers = -(-len(points) // MARKERS_PER_LINE), [], []
    for index, (name, style) in reversed(list(enumerate(styles.items()))):
        field, width = f"y{index}", 2.2 if style is ACTUAL_STYLE else 1.3
        offset = 0 if deviations is None else WHISKER_SPACING * (index - (len(styles) - 1) / 2)
        lines.append(charts.draw_line(field, name, strokeWidth=width, strokeDash=style.dash, xOffset=offset))
        if deviations is not None and deviations[name].count():
            ends = pd.DataFrame({"low": curves[name] - deviations[name], "high": curves[name] + deviations[name]})
            whiskers = charts.build_layer("rule", name, {"xOffset": offset}, x="x", y="low", y2="high")
            lines.append(whiskers | {"data": charts.encode_data(ends.assign(x=curves.index).dropna())})
        if style is not ACTUAL_STYLE:
            marked = points[["x", field]][index * stride // len(styles) :: stride].dropna()
            mark = MARKER | {"xOffset": offset}
            layer = charts.build_layer("point", name, mark, x="x", y=field, shape="name")
            markers.append(layer | {"data": charts.encode_data(marked)})
    colors, shapes = ({name: getattr(style, key) for name, style in styles.items()} for key in ("color", "shape"))
    return charts.build_chart(points, lines + markers, x_axis, y_axis, colors, 280, shapes)


def build_forecast_figures(result: ComparisonResult, styles: dict[str, LineStyle]) -> dict[str, Figure]:
    """In a panel, the series on which the best model has the median error."""
    backtest, dataset, calendar = result.backtest, result.folds.dataset, result.backtest.panel.calendar
    errors = pd.DataFrame(result.errors[result.table.index[0]]).mean(axis=1).groupby(backtest.origins.series).mean()
    series_index = errors.sort_values().index[errors.count() // 2]
    curve = tile_forecasts(backtest, series_index, styles)
    zoom = curve.tail(min(max(ZOOM_HORIZONS * backtest.actual.shape[1], MIN_ZOOM_ROWS), MAX_TOOLTIP_POINTS))
    actual, row_count, title = translate("Actual"), len(zoom), translate("Forecasts in the test part")
    if len(curve) > MAX_TOOLTIP_POINTS:  # so many lines would merge, so draw their means over whole seasons
        season = result.folds.plan.season
        block_size = season * -(-int(np.ptp(curve.index)) // (season * MAX_BLOCKS))
        observed = curve.dropna(subset="y")
        curve = observed.groupby((curve.index[-1] - observed.index) // block_size).mean()[::-1]
        duration = format_duration(block_size, calendar)
        title = translate(t"Forecasts in the test part, as means over {duration}")

    def build_chart(points: pd.DataFrame) -> ChartSpec:
        curves = points.set_index("x").rename(columns={"y": actual})
        x_axis, y_axis = (
            build_time_axis(calendar, curves.index),
            charts.build_value_axis(get_value_title(dataset), curves),
        )
        spec = build_overlay(curves, {actual: ACTUAL_STYLE} | styles, x_axis, y_axis)
        titles = {"y": actual} | {name: name for name in styles}
        tooltips = charts.draw_tooltips(points, format_coordinates(calendar, points["x"]), titles)
        spec["layer"].append(tooltips | {"encoding": tooltips["encoding"] | {"x": x_axis | {"field": "x"}}})
        return spec

    caption = translate(
        "Forecasts end to end, from the first seed: each model at its best settings, and the best baseline."
    )
    figures = {
        "forecasts": Figure(title, caption, build_chart(curve), wide=True),
        "forecasts-zoom": Figure(translate(t"The last {row_count} test rows"), caption, build_chart(zoom), wide=True),
    }
    return add_series_name(figures, dataset, series_index)


def build_error_figures(result: ComparisonResult, styles: dict[str, LineStyle]) -> dict[str, Figure]:
    backtest, figures = result.backtest, {}
    is_panel = backtest.panel.series_count > 1
    if backtest.actual.shape[1] > 1:
        curves = pd.DataFrame({label: pd.DataFrame(result.errors[label]).mean() for label in styles}).dropna()
        curves = curves.set_axis(curves.index + backtest.lead).iloc[downsample(curves.iloc[:, 0].to_numpy(), MAX_STEPS)]
        units = format_plural_unit(backtest.panel.calendar)
        x_axis = charts.build_integer_axis(translate(t"{units} ahead"), curves.index)
        figures["error-by-step"] = Figure(
            translate("Error by step ahead"),
            translate("The mean over all test origins and seeds."),
            build_overlay(curves, styles, x_axis, charts.build_value_axis("MASE" if is_panel else "MAE", curves)),
            wide=True,
        )
    scale = (
        np.where(backtest.mase_scale > 0, backtest.mase_scale, np.nan) if is_panel and backtest.mase_scale.any() else 1
    )
    residuals = {label: (backtest.actual - backtest.forecasts[label]) / scale for label in result.errors}
    title = translate("Actual minus forecast, in units of MASE") if is_panel else translate("Actual minus forecast")
    figures["error-distribution"] = Figure(
        translate("Distribution of the errors"),
        translate(
            "The box holds the middle half of the first seed's errors, and the whiskers 90%. The line is the median."
        ),
        _build_box_plot(residuals, title),
        wide=True,
    )
    figures["predicted-actual"] = Figure(
        translate("Predicted against actual"),
        translate(t"A perfect forecast lies on the diagonal. Each chart has up to {MAX_SCATTER_POINTS} test values."),
        _build_scatter_grid(backtest.actual, {label: backtest.forecasts[label] for label in styles}),
        wide=True,
    )
    return figures


def _build_box_plot(samples: Mapping[str, np.ndarray], title: str) -> ChartSpec:
    quantiles = [np.nanquantile(values, [0.05, 0.25, 0.5, 0.75, 0.95]) for values in samples.values()]
    boxes = pd.DataFrame(quantiles, columns=["low", "q1", "median", "q3", "high"])
    layers = [
        charts.draw_zero_line("x"),
        charts.build_layer("rule", style={"color": BLACK}, x="low", x2="high", y="label"),
        charts.build_layer(
            "bar",
            style={"color": "#a8c4f2", "stroke": BLACK, "strokeWidth": 0.8, "size": 16},
            x="q1",
            x2="q3",
            y="label",
        ),
        charts.build_layer(
            "tick", style={"color": BLACK, "size": 16, "thickness": 2, "opacity": 1}, x="median", y="label"
        ),
    ]
    x_axis = charts.build_value_axis(title, boxes, zero=True)
    return charts.build_chart(
        boxes.assign(label=list(samples)), layers, x_axis, charts.CATEGORY_AXIS, height=28 * len(boxes) + 20
    )


def _build_scatter_grid(actual: np.ndarray, forecasts: Mapping[str, np.ndarray]) -> ChartSpec:
    observed = np.flatnonzero(~np.isnan(actual))
    # A regular stride could hit the same step ahead from every origin.
    indices = subsample_indices(np.random.default_rng(0).permutation(observed), MAX_SCATTER_POINTS)
    values = np.array([array.ravel()[indices] for array in (actual, *forecasts.values())])
    limits = [float(np.nanmin(values)), float(np.nanmax(values))]
    x_axis, y_axis = (charts.build_value_axis(translate(title), limits) for title in (t"Actual", t"Forecast"))
    diagonal = charts.draw_line("x", color=DARK_GREY, strokeWidth=1) | {
        "data": charts.encode_data(pd.DataFrame({"x": limits}))
    }
    points = charts.draw_points("y", color=BLUE, size=10 if len(indices) > 200 else 24, opacity=0.5)
    cells = {
        label: charts.build_chart(
            pd.DataFrame({"x": values[0], "y": row}), [points, diagonal], x_axis, y_axis, height=190
        )
        for label, row in zip(forecasts, values[1:], strict=True)
    }
    return charts.build_grid(cells)
