"""The contents of the result page, from the report's own charts and tables."""

from typing import Any

import pandas as pd

from attncast.app.options import FUTURE_FILE_NAME, format_command
from attncast.app.runs import Run, Scenario
from attncast.calendar import Calendar
from attncast.evaluation.run_record import build_run_record
from attncast.formatting import format_number
from attncast.planning import TotalsSpec
from attncast.planning.periods import parse_period
from attncast.report import build_forecast_chart
from attncast.report.charts import format_matrix
from attncast.report.figures.base import get_value_title
from attncast.report.figures.fan_chart import select_forecast
from attncast.report.figures.totals import format_totals_table
from attncast.report.run_page import build_forecast_table, build_run_context
from attncast.translation import translate

PERIODS = {"D": t"By day", "W": t"By week", "MS": t"By month", "QS": t"By quarter", "YS": t"By year"}


def build_result_context(run: Run, series_index: int, scenario: Scenario | None) -> dict[str, Any]:
    """Everything but the slower parts, which the page requests after it has shown the forecast."""
    holdout, panel = run.holdout, run.holdout.dataset.panel
    forecast, series_names = holdout.forecast, {}
    if panel.ids is not None:
        forecast = forecast[forecast["unique_id"] == panel.ids[series_index]]
        series_names = {int(index): str(panel.ids[index]) for index in holdout.forecast_input.origins.series}
    grid = run.build_grid(series_index, scenario.edits if scenario else None)
    drawn = forecast.assign(scenario=scenario.forecast) if scenario else forecast
    spec = build_forecast_chart(panel, drawn, get_value_title(holdout.dataset), series_index, zoomable=True)
    for layer in spec["layer"]:
        if layer["encoding"].get("y", {}).get("field") == "scenario":  # where the forecasts agree, both still show
            layer["mark"] |= {"strokeDash": [7, 7], "strokeCap": "butt", "strokeWidth": 2}
    return build_run_context(holdout.dataset, holdout.trial, build_run_record(holdout, "", [])) | {
        "series_index": series_index,
        "series_names": series_names,
        "spec": spec,
        "table": build_forecast_table(panel.calendar, select_forecast(panel, forecast, series_index)),
        "grid": grid,
        "comparison": _compare_forecasts(drawn) if scenario else None,
        "periods": _list_periods(panel.calendar, len(forecast)),
        "command": format_command(run.upload.name, run.options, run.future_table is not None),
        "future_file_name": FUTURE_FILE_NAME,
    }


def build_totals_context(run: Run, series_index: int, spec: TotalsSpec) -> dict[str, Any]:
    totals = run.compute_totals(spec, None if spec.group_by else series_index)
    totals, calendar = totals.drop(columns="unique_id", errors="ignore"), run.holdout.dataset.panel.calendar
    return {"table": format_totals_table(spec, totals, calendar), "is_complete": totals["complete"].all()}


def _compare_forecasts(forecast: pd.DataFrame) -> dict[str, Any]:
    values = forecast[["forecast", "scenario"]].to_numpy()
    before, after = map(format_number, values.mean(axis=0))
    return {"rows": format_matrix(values), "before": before, "after": after}


def _list_periods(calendar: Calendar, horizon: int) -> dict[str, str]:
    """The periods that are longer than a step, and that the horizon covers a good part of."""
    step_counts = {period: parse_period(period).duration / calendar.duration for period in PERIODS}
    return {
        period: translate(PERIODS[period])
        for period, step_count in step_counts.items()
        if calendar.is_dated and 1 < step_count <= 5 * horizon
    }
