"""The earlier dates that each forecast step attended to, as a figure and as a table."""

import numpy as np
import pandas as pd

from attncast.explainability import Explanation
from attncast.report import charts
from attncast.report.charts import BLUE, GREY, ORANGE
from attncast.report.document import Table
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure
from attncast.report.figures.fan_chart import select_forecast
from attncast.report.time_axis import build_time_axis, format_coordinates, locate_rows, locate_timestamps
from attncast.translation import translate

MARKED_DATE_COUNT = 8
LISTED_DATE_COUNT = 4
MAX_LISTED_STEPS = 200


def select_dates(explanation: Explanation, series_index: int, date_count: int) -> pd.DataFrame:
    """One series' rows of `attention_by_date`, the heaviest `date_count` of each step, with the value as `y`."""
    panel, table = explanation.panel, explanation.attention_by_date
    if panel.ids is not None:
        table = table[table["unique_id"] == panel.ids[series_index]]
    table = table.groupby("step").head(date_count)
    rows = panel.calendar.to_positions(table["ds"]) - panel.starts[series_index]
    return table.assign(row=rows, y=panel.get_values(series_index)[rows], x=locate_rows(panel, series_index, rows))


def build_dates_figure(
    explanation: Explanation, forecast: pd.DataFrame, value_title: str, series_index: int, step: int | None = None
) -> Figure | None:
    """The history, with the dates that one `step` (by default the first) attended to; None if there are none."""
    panel, calendar = explanation.panel, explanation.panel.calendar
    dates = select_dates(explanation, series_index, MARKED_DATE_COUNT).dropna(subset="y")
    dates = dates[dates["step"] == (step or dates["step"].min())]
    if dates.empty:
        return None
    target = select_forecast(panel, forecast, series_index)[["x", "forecast"]]
    target = target.iloc[[dates["step"].iloc[0] - explanation.model.plan.lead]]
    values, first = panel.get_values(series_index), dates["row"].min()
    rows = np.arange(max(first - (len(values) - first) // 20 - 1, 0), len(values))
    rows = np.union1d(rows[downsample(values[rows])], dates["row"])
    history = pd.DataFrame({"x": locate_rows(panel, series_index, rows), "y": values[rows]})

    marked = dates[["x", "y", "weight"]].assign(size=40 + 600 * dates["weight"] / dates["weight"].max())
    marked["text"] = [f"{weight:.0%}" for weight in marked["weight"]]
    marked["tip"] = [
        f"{date}: {text}" for date, text in zip(format_coordinates(calendar, marked["x"]), marked["text"], strict=True)
    ]
    actual, attended, predicted = translate("Actual"), translate("Attended to"), translate("Forecast")
    circle = {"opacity": 0.8, "stroke": "white", "strokeWidth": 1, "tooltip": {"expr": "datum.tip"}}
    layers = [
        charts.draw_line("y", actual, strokeWidth=1.1),
        charts.build_layer(
            "circle", attended, circle, x="x", y="y", size={"field": "size", "type": "quantitative", "scale": None}
        )
        | {"data": charts.encode_data(marked)},
        charts.build_layer("text", style={"dy": -20, "fontSize": 12, "fontWeight": "bold"}, x="x", y="y", text="text")
        | {"data": charts.encode_data(marked[:3])},
        charts.draw_points("forecast", predicted, size=130) | {"data": charts.encode_data(target)},
    ]
    x_axis = build_time_axis(calendar, [*history["x"], *target["x"]])
    y_axis = charts.build_value_axis(value_title, history["y"])
    x_axis["scale"] |= {"padding": 12}
    y_axis["scale"] |= {"padding": 24, "nice": False}
    chart = charts.build_chart(history, layers, x_axis, y_axis, {actual: GREY, attended: ORANGE, predicted: BLUE})
    date = format_coordinates(calendar, target["x"])[0]
    caption = translate("The larger a circle, the more attention its date gets.")
    return Figure(translate(t"The dates behind the forecast for {date}"), caption, chart, wide=True)


def build_dates_table(explanation: Explanation, series_index: int) -> Table:
    calendar, dates = explanation.panel.calendar, select_dates(explanation, series_index, LISTED_DATE_COUNT)
    dates = dates[dates["step"] < dates["step"].min() + MAX_LISTED_STEPS]
    labels = pd.Index(format_coordinates(calendar, locate_timestamps(calendar, dates["forecast_ds"])))
    cells = [
        f"{date} ({weight:.0%})"
        for date, weight in zip(format_coordinates(calendar, dates["x"]), dates["weight"], strict=True)
    ]
    rows = [[label, *row] for label, row in pd.Series(cells).groupby(labels, sort=False)]
    return Table([translate("Forecast for"), *(str(rank + 1) for rank in range(LISTED_DATE_COUNT))], rows)
