"""The chart of actual values, forecasts and intervals along time."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.data.panel import Panel
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.pipeline.quantiles import MEAN_COLUMN, QuantileForecast, format_interval_names
from attncast.report import charts
from attncast.report.charts import BLACK, BLUE, GREEN, ORANGE, ChartSpec
from attncast.report.downsampling import MAX_POINTS, downsample
from attncast.report.time_axis import build_time_axis, format_coordinates, locate_rows, locate_timestamps
from attncast.translation import translate

HISTORY_HORIZONS, MIN_HISTORY_ROWS = 5, 48  # drawn before a forecast
MAX_MARKED_POINTS = 60
MAX_TOOLTIP_POINTS = 400
LINES = {
    "y": (t"Actual", BLACK),
    "tested": (t"In the test", ORANGE),
    "forecast": (t"Forecast", BLUE),
    MEAN_COLUMN: (t"Mean forecast", GREEN),
    "scenario": (t"With the edited values", ORANGE),
}
INNER_BAND_RGB, OUTER_BAND_RGB = (168, 196, 242), (219, 231, 250)


def build_forecast_chart(
    panel: Panel, forecast: pd.DataFrame, value_title: str, series_index: int = 0, *, zoomable: bool = False
) -> ChartSpec:
    """One series' history and its rows of `forecast`, a table from `predict` with an optional `scenario` column.

    A `zoomable` chart opens on the same range, and holds more history, which the mouse wheel and dragging reveal.
    """
    points = join_history(panel, forecast, series_index)
    if not zoomable:
        return build_fan_chart(panel.calendar, points, value_title, 300)
    domain = points["x"].iloc[[0, -1]].tolist()
    points = join_history(panel, forecast, series_index, MAX_POINTS)
    spec = build_fan_chart(panel.calendar, points, value_title, 300, max_tooltip_points=len(points))
    for layer in spec["layer"]:
        layer["mark"]["clip"] = True
        x_axis = layer["encoding"]["x"]
        x_axis |= {"scale": x_axis["scale"] | {"domain": domain}, "title": None}
    zoom = {"name": "zoom", "select": {"type": "interval", "encodings": ["x"]}, "bind": "scales"}
    spec["layer"][-1]["params"].append(zoom)
    return spec


def select_forecast(panel: Panel, forecast: pd.DataFrame, series_index: int) -> pd.DataFrame:
    """One series' forecast columns and time coordinates `x`, indexed by the row of the series."""
    if panel.ids is not None:
        forecast = forecast[forecast["unique_id"].astype(str) == str(panel.ids[series_index])]
    columns = forecast.filter(regex=r"^(forecast(-mean|-(lo|hi)-[\d.]+)?|scenario)$")
    rows = panel.calendar.to_positions(forecast["ds"]) - panel.starts[series_index]
    return columns.assign(x=locate_timestamps(panel.calendar, forecast["ds"])).set_axis(rows)


def join_history(panel: Panel, forecast: pd.DataFrame, series_index: int, min_rows: int = 0) -> pd.DataFrame:
    """The newest values `y`, followed by `select_forecast`."""
    future, values = select_forecast(panel, forecast, series_index), panel.get_values(series_index)
    end = min(future.index[0], len(values))
    rows = np.arange(max(end - max(HISTORY_HORIZONS * len(future), MIN_HISTORY_ROWS, min_rows), 0), end)
    rows = np.union1d(rows[downsample(values[rows])], end - 1)
    history = pd.DataFrame({"x": locate_rows(panel, series_index, rows), "y": values[rows]}, index=rows)
    points = pd.concat([history, future.iloc[downsample(future["forecast"].to_numpy())]])
    if future.index[0] == end and len(future) > 1:  # the bands open from the last value
        points.loc[end - 1, future.columns.drop("x")] = values[end - 1]
    return points


def tile_forecasts(backtest: BacktestForecasts, series_index: int, names: Iterable[str]) -> pd.DataFrame:
    """One series' test forecasts end to end, from as few origins as cover its rows, with `x` and `y`; by row."""
    panel, horizon = backtest.panel, backtest.actual.shape[1]
    indices = np.flatnonzero(backtest.origins.series == series_index)
    starts, chosen = backtest.origins.rows[indices] + backtest.lead - 1, [0][: len(indices)]
    while chosen and chosen[-1] < len(starts) - 1:
        chosen.append(max(int(starts.searchsorted(starts[chosen[-1]] + horizon, "right")) - 1, chosen[-1] + 1))
    rows = (starts[chosen, None] + np.arange(horizon)).ravel()
    columns = {name: backtest.forecasts[name] for name in names} | {"y": backtest.actual}
    curve = pd.DataFrame({name: values[indices[chosen]].ravel() for name, values in columns.items()}, rows)
    curve = curve[~curve.index.duplicated() & (rows < panel.lengths[series_index])]
    return curve.assign(x=locate_rows(panel, series_index, curve.index))


def choose_band_colors(names: list[str]) -> dict[str, str]:
    """From the inner band to the outer one."""
    shades = np.linspace(INNER_BAND_RGB, OUTER_BAND_RGB, len(names)).astype(int).tolist()
    return {name: f"rgb{tuple(shade)}" for name, shade in zip(names, shades, strict=True)}


def build_fan_chart(
    calendar: Calendar,
    points: pd.DataFrame,
    value_title: str,
    height: int = 220,
    max_tooltip_points: int = MAX_TOOLTIP_POINTS,
) -> ChartSpec:
    """The columns of `points` that are in `LINES`, over any intervals."""
    bands: dict[str, tuple[str, str]] = {}
    tooltip_titles: dict[str, str] = {}
    for level in QuantileForecast(points).levels:
        # Vega-Lite reads a dot in a field name, as in a level of 97.5, as nesting.
        lower, upper = (name.replace(".", "_") for name in format_interval_names(level))
        bands[translate(t"{level:g}% interval")] = lower, upper
        tooltip_titles |= {lower: translate(t"{level:g}% from"), upper: translate(t"{level:g}% to")}
    points = points.rename(columns=lambda name: name.replace(".", "_"))
    lines = {field: translate(name) for field, (name, _) in LINES.items() if field in points and points[field].count()}
    points = points[["x", *lines, *tooltip_titles]]
    colors = {name: LINES[field][1] for field, name in lines.items()}
    colors |= choose_band_colors(list(bands))

    mark, style = ("area", {}) if points["forecast"].count() > 1 else ("rule", {"strokeWidth": 12})
    layers = [charts.build_layer(mark, name, style, x="x", y=lo, y2=hi) for name, (lo, hi) in reversed(bands.items())]
    for field, name in lines.items():
        # Where two lines coincide, the wider one underneath still shows.
        width = (2.2 if field == "y" else 1.6) * (1 if len(points) <= max_tooltip_points else 0.65)
        layers.append(charts.draw_line(field, name, strokeWidth=width))
        if len(points) <= MAX_MARKED_POINTS or points[field].count() == 1:
            layers.append(charts.draw_points(field, name, size=20))
    if len(points) <= max_tooltip_points:
        layers.append(charts.draw_tooltips(points, format_coordinates(calendar, points["x"]), lines | tooltip_titles))
    y_axis = charts.build_value_axis(value_title, points.drop(columns="x"))
    return charts.build_chart(points, layers, build_time_axis(calendar, points["x"]), y_axis, colors, height)
