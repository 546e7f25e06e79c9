"""A forecast as a workbook: its steps, its totals, and a chart."""

import pandas as pd

from attncast.data.panel import Panel
from attncast.io.table_writer import encode_workbook
from attncast.pipeline.quantiles import QuantileForecast, format_interval_names
from attncast.translation import translate

HISTORY_HORIZONS = 4
MIN_HISTORY_STEPS = 30


def encode_forecast_workbook(forecast: pd.DataFrame, totals: pd.DataFrame, history: Panel | None = None) -> bytes:
    """The chart shows the series with the largest forecast, after its last values in `history`."""
    sheets = {translate("Forecast"): forecast, translate("Totals"): totals}
    return encode_workbook(sheets, _build_chart_table(forecast, history))


def _build_chart_table(forecast: pd.DataFrame, history: Panel | None) -> pd.DataFrame:
    name = None
    if "unique_id" in forecast:
        name = forecast["forecast"].abs().groupby(forecast["unique_id"], observed=True).mean().idxmax()
        forecast = forecast[forecast["unique_id"] == name]
    levels = QuantileForecast(forecast).levels
    table = forecast[["ds", "forecast", *(format_interval_names(levels[0]) if levels else ())]]
    if history is not None:
        series = 0 if history.ids is None else history.ids.get_loc(name)
        values = history.get_values(series)
        past = pd.DataFrame({"ds": history.calendar.to_timestamps(range(len(values)) + history.starts[series])})
        past = past.assign(y=values)[past["ds"] < table["ds"].iloc[0]]
        table = pd.concat([past.tail(max(HISTORY_HORIZONS * len(table), MIN_HISTORY_STEPS)), table])
    table = table.reindex(columns=list(dict.fromkeys(["ds", "y", *table])))
    table.attrs = {} if name is None else {"title": str(name)}
    return table
