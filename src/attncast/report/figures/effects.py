"""The effects of holidays, events and covariates, and a series split into trend, seasons and effects."""

from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.formatting import format_duration, format_number
from attncast.report import charts
from attncast.report.charts import BLUE, GREY
from attncast.report.document import Table
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure
from attncast.report.figures.intervals import build_interval_chart
from attncast.report.time_axis import build_time_axis, locate_timestamps
from attncast.translation import translate

MAX_DRAWN_EFFECTS = 15
MAX_COMPONENT_POINTS = 800
DRAWN_CYCLES = 4
KINDS = {"holiday": t"holiday", "event": t"event", "calendar": t"found in the data", "covariate": t"covariate"}
BASES = {"when it occurs": t"when it occurs", "per unit": t"per unit"}


def build_effects_figures(effects: pd.DataFrame, value_title: str) -> dict[str, Figure]:
    """Effects per unit of a covariate are left to the table, since they are on other scales."""
    rows = effects[effects["basis"] == "when it occurs"].drop_duplicates("name")
    rows = rows.sort_values("effect", key=abs).tail(MAX_DRAWN_EFFECTS).sort_values("effect", ascending=False)
    if rows.empty:
        return {}
    bands = {translate("95% confidence interval"): (rows["lower"], rows["upper"])}
    chart = build_interval_chart(rows["name"], rows["effect"], bands, translate(t"Change in {value_title}"))
    chart["layer"].append(charts.draw_zero_line("x"))
    caption = translate("How far a value lies from an ordinary one. An interval that includes zero may be chance.")
    return {"effects": Figure(translate("The largest effects"), caption, chart, wide=True)}


def build_effects_table(effects: pd.DataFrame) -> Table:
    headers = t"Effect", t"Kind", t"Size", t"95% from", t"95% to", t"Measured", t"Rows", t"In the forecast"
    rows = [
        [
            row["name"],
            translate(KINDS[row["kind"]]),
            *(format_number(row[name], 3) for name in ("effect", "lower", "upper")),
            translate(BASES[row["basis"]]),
            f"{row['count']:,}",
            translate("yes") if row["used"] else translate("no"),
        ]
        for row in effects.to_dict("records")
    ]
    return Table(list(map(translate, headers)), rows)


def build_components_figures(components: pd.DataFrame, calendar: Calendar) -> dict[str, Figure]:
    """A season is drawn over its last few cycles, and the other components over all rows."""
    components = components.assign(x=locate_timestamps(calendar, components["ds"]))
    parts = {translate("Trend"): ("trend", components)}
    for column in components.filter(like="season-"):
        if (period := column.removeprefix("season-")) == "year":
            parts[translate("Yearly season")] = column, components
        else:
            duration = format_duration(round(float(period)), calendar)
            parts[translate(t"Season of {duration}")] = column, components.tail(DRAWN_CYCLES * round(float(period)))
    if components["effects"].any():
        parts[translate("Effects")] = "effects", components
    if len(parts) == 1 or not components["trend"].count():
        return {}
    cells = {}
    for title, (column, rows) in parts.items():
        fields = ["y", column] if column == "trend" else [column]
        points = rows[["x", *fields]].iloc[downsample(rows[fields[0]].to_numpy(), MAX_COMPONENT_POINTS)]
        layers = [charts.draw_line("y", color=GREY, strokeWidth=0.7)] * (column == "trend")
        layers.append(charts.draw_line(column, color=BLUE))
        y_axis: dict[str, Any] = charts.build_value_axis("", np.asarray(points[fields])) | {"title": None}
        y_axis["axis"] = y_axis.get("axis", {}) | {"tickCount": 3}
        cells[title] = charts.build_chart(points, layers, build_time_axis(calendar, points["x"]), y_axis, height=100)
    caption = translate(
        "With a remainder, these parts add up to the values, which are grey. All are in the data's units."
    )
    grid = charts.build_grid(cells, columns=1)
    return {"components": Figure(translate("Trend, seasons and effects"), caption, grid, wide=True)}
