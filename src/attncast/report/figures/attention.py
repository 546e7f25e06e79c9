"""Figures of an explanation: attention, masking, gates and covariate importance."""

import numpy as np
import pandas as pd

from attncast.explainability import Explanation
from attncast.formatting import format_count
from attncast.report import charts
from attncast.report.charts import BLUE, ChartSpec
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure, format_plural_unit
from attncast.report.time_axis import build_time_axis, format_coordinates, locate_timestamps
from attncast.translation import translate

MAX_BARS = 400
MAX_LAG_LABELS = 12
MAX_HEAT_MAP_ROWS = 48
MAX_COVARIATES = 15
GATE_TITLES = {"update": t"The update gate", "forget": t"The forget gate"}


def build_attention_figures(forecast: Explanation, test: Explanation) -> dict[str, Figure]:
    """Only those that apply to the model: a linear one has just masking."""
    figures = build_lag_figures(forecast)
    if not forecast.masking["effect"].any():  # as for a constant series
        figures.pop("masking", None)
    if len(test.attention):
        figures["attention-map"] = Figure(
            translate("Attention across the test part"),
            translate("Each column is one forecast's weights. A dark row is a lag that is used throughout."),
            build_heat_map(test),
            wide=True,
        )
    if len(forecast.gates):
        figures["gates"] = Figure(
            translate(GATE_TITLES[forecast.gates["gate"].iloc[0]]),
            translate("Near 1 the network keeps its memory as it reads; near 0 it replaces it."),
            _build_lag_chart(forecast, forecast.gates, "value", translate("Fraction kept"), y_max=1),
        )
    if len(importance := forecast.importance[:MAX_COVARIATES].set_index("covariate")["importance"]):
        figures["covariates"] = Figure(
            translate("The other columns"),
            translate("How far the forecast moves when a column is scrambled."),
            charts.build_bar_chart(importance.to_dict(), translate("Change in the forecast")),
        )
    return figures


def build_lag_figures(forecast: Explanation) -> dict[str, Figure]:
    figures, series_count = {}, forecast.origins.size
    averaged = " " + translate(t"The mean of {series_count} series.") if series_count > 1 else ""
    if len(forecast.attention):
        figures["attention"] = Figure(
            translate("Attention for this forecast"),
            translate("The weight on each segment of the past, with the newest on the right.") + averaged,
            _build_lag_chart(forecast, forecast.attention, "weight", translate("Weight")),
        )
    if len(forecast.masking):
        caption = translate("How far the forecast moves when a segment is masked.")
        if (agreement := forecast.agreement) is not None:
            caption += " " + translate(t"Its correlation with attention is {agreement:.2f}.")
        chart = _build_lag_chart(forecast, forecast.masking, "effect", translate("Change in the forecast"))
        figures["masking"] = Figure(translate("What the forecast depends on"), caption + averaged, chart)
    return figures


def build_heat_map(explanation: Explanation) -> ChartSpec:
    """Where there are many lags, adjacent ones share a cell, which sums their weights and has the largest lag."""
    calendar, table = explanation.panel.calendar, explanation.attention
    lags, ranks = np.unique(table["lag"], return_inverse=True)
    cell_size = -(-len(lags) // MAX_HEAT_MAP_ROWS)
    cell_lags = lags[np.minimum((ranks // cell_size + 1) * cell_size, len(lags)) - 1]
    keys = [table[name] for name in ("unique_id", "cutoff") if name in table]
    origin = table.groupby(keys, sort=False, observed=True).ngroup()
    cells = table["weight"].groupby([origin, cell_lags]).sum()
    column, lag = (cells.index.get_level_values(level).to_numpy() for level in (0, 1))

    if explanation.panel.series_count == 1:
        cutoffs = table["cutoff"].groupby(origin).first()
        edges = locate_timestamps(calendar, [*cutoffs, *calendar.get_next_timestamps(cutoffs.max(), 1)])
        x_axis = build_time_axis(calendar, edges)
    else:
        edges = np.arange(origin.max() + 2)
        x_axis = charts.build_integer_axis(translate("Forecasts, series by series"), edges)
    points = pd.DataFrame({"x": edges[column], "x2": edges[column + 1], "y": lag, "weight": cells.to_numpy().round(5)})
    darkest = float(max(cells.max(), min(3 * cells.mean(), 1)))  # so that uniform attention looks pale
    scale = {"range": ["#f4f7fd", BLUE, "#0b2257"], "domain": [0, darkest]}
    legend = {"title": None, "gradientLength": 180, "gradientThickness": 10, "format": ".2~p"}
    color = {"field": "weight", "type": "quantitative", "scale": scale, "legend": legend}
    # The offset, and rows of whole pixels, hide the seams between cells.
    layer = charts.build_layer("rect", style={"clip": True, "x2Offset": 0.6}, x="x", x2="x2", y="y", color=color)
    totals = points.groupby("y")["weight"].sum()
    height = 240 // len(totals) * len(totals)
    return charts.build_chart(points, [layer], x_axis, _build_lag_axis(explanation, totals), height=height)


def _build_lag_axis(explanation: Explanation, values: pd.Series) -> ChartSpec:
    """Ordinal, since attention reaches lags that lie far apart. The lags with the largest `values` get the labels."""
    ranks: list[int] = []
    for rank in np.argsort(-values.to_numpy(), kind="stable").tolist():
        if all(abs(rank - other) >= len(values) / MAX_LAG_LABELS for other in ranks):
            ranks.append(rank)
    units = format_plural_unit(explanation.panel.calendar)
    axis: ChartSpec = {
        "format": ",d",
        "labelAngle": 0,
        "labelOverlap": "greedy",
        "labelSeparation": 2,
        "ticks": True,
        "labelPadding": 3,
    }
    axis["values"] = values.index[sorted(ranks, reverse=True)].tolist()
    return {
        "type": "ordinal",
        "sort": "descending",
        "title": translate(t"{units} back"),
        "axis": axis,
    }


def _build_lag_chart(
    explanation: Explanation, table: pd.DataFrame, column: str, title: str, y_max: float | None = None
) -> ChartSpec:
    calendar = explanation.panel.calendar
    lags = table.groupby("lag").agg(y=(column, "sum"), ds=("ds", "first"))
    lags = lags.iloc[downsample(lags["y"].to_numpy(), MAX_BARS)]
    headings = [translate(t"{steps} back") for steps in (format_count(lag, calendar.unit) for lag in lags.index)]
    if explanation.origins.size == 1:
        dates = format_coordinates(calendar, locate_timestamps(calendar, lags["ds"]))
        headings = [f"{heading}: {date}" for heading, date in zip(headings, dates, strict=True)]
    points = pd.DataFrame({"x": lags.index, "y": lags["y"] / explanation.origins.size})
    y_axis = charts.build_value_axis(title, points["y"], zero=True)
    if y_max:
        y_axis["scale"] = {"domain": [0, y_max]}
    layers = [charts.draw_stems(len(points)), charts.draw_tooltips(points, headings, {"y": title})]
    return charts.build_chart(points, layers, _build_lag_axis(explanation, lags["y"]), y_axis, height=200)
