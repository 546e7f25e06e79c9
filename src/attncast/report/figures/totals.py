"""Totals over periods and groups, as a figure and as a table."""

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY
from attncast.pipeline.quantiles import QuantileForecast
from attncast.planning import TotalsSpec
from attncast.report.document import Table
from attncast.report.figures.base import Figure
from attncast.report.figures.intervals import build_interval_chart
from attncast.report.run_page import build_quantile_table
from attncast.report.time_axis import format_coordinates, locate_timestamps
from attncast.translation import translate

MAX_DRAWN_ROWS = 24
TITLES = {"sum": t"Totals", "mean": t"Means", "max": t"Maxima", "min": t"Minima"}


def build_totals_figure(spec: TotalsSpec, totals: pd.DataFrame, calendar: Calendar, value_title: str) -> Figure:
    rows, shown_count, row_count = totals[:MAX_DRAWN_ROWS], MAX_DRAWN_ROWS, len(totals)
    forecast = QuantileForecast(rows)
    bands = {translate(t"{level:g}% interval"): forecast.get_interval(level) for level in forecast.levels}
    caption = translate("The intervals come from sample paths, so they allow for errors that move together.")
    if str(spec.period).upper().startswith("W"):
        caption += " " + translate("A week is labelled with its last day.")
    if not totals["complete"].all():
        caption += " " + translate("A star marks a period that the forecast does not cover completely.")
    if row_count > shown_count:
        caption += " " + translate(t"These are the first {shown_count} of {row_count:,} rows.")
    chart = build_interval_chart(_format_labels(spec, rows, calendar), rows["forecast"], bands, value_title)
    return Figure(translate(TITLES[spec.statistic]), caption, chart, wide=True)


def format_totals_table(spec: TotalsSpec, totals: pd.DataFrame, calendar: Calendar) -> Table:
    return build_quantile_table(_format_labels(spec, totals, calendar), totals)


def _format_labels(spec: TotalsSpec, totals: pd.DataFrame, calendar: Calendar) -> list[str]:
    """The group, the period and a star if it is incomplete."""
    coordinates = locate_timestamps(calendar, totals["ds"])
    if spec.period is None:
        periods = [translate("whole horizon")] * len(totals)
    else:
        periods = format_coordinates(calendar, coordinates, with_time=bool(np.any(coordinates * 1000 % DAY)))
    groups = [f"{name}, " for name in totals["unique_id"]] if "unique_id" in totals else [""] * len(totals)
    stars = np.where(totals["complete"], "", " *")
    return list(map("".join, zip(groups, periods, stars, strict=True)))
