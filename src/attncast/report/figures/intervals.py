"""Estimates with their intervals: totals over periods and groups, and the effects of holidays and covariates."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from attncast.report import charts
from attncast.report.charts import BLACK, ChartSpec
from attncast.report.figures.fan_chart import choose_band_colors


def build_interval_chart(
    labels: Sequence[str], estimates: pd.Series, bands: Mapping[str, tuple[np.ndarray, np.ndarray]], title: str
) -> ChartSpec:
    """A row for each label, with a point for its estimate over each named band (lower, upper), the inner first."""
    points = pd.DataFrame({"label": labels, "x": estimates.to_numpy()})
    layers: list[ChartSpec] = []
    for index, (name, (lower, upper)) in enumerate(bands.items()):
        points[f"lower{index}"], points[f"upper{index}"] = np.asarray(lower), np.asarray(upper)
        style = {"size": 14, "cornerRadius": 3}
        layers.insert(0, charts.build_layer("bar", name, style, x=f"lower{index}", x2=f"upper{index}", y="label"))
    layers.append(charts.build_layer("circle", style={"color": BLACK, "size": 50, "opacity": 1}, x="x", y="label"))
    x_axis = charts.build_value_axis(title, points.drop(columns="label"))
    x_axis["scale"]["padding"] = 10
    y_axis = charts.CATEGORY_AXIS | {"axis": {"labelLimit": 170, "grid": True}}
    return charts.build_chart(points, layers, x_axis, y_axis, choose_band_colors(list(bands)), 26 * len(points) + 20)
