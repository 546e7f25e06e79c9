"""The time axis. Its coordinates are local times drawn as UTC, so the viewer's time zone changes nothing."""

from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY, MINUTE, SECOND, to_local_ticks
from attncast.data.panel import Panel
from attncast.report.charts import ChartSpec, build_integer_axis, build_tick_count
from attncast.translation import translate

TIME_FORMATS = {DAY: "", MINUTE: " %H:%M", SECOND: " %H:%M:%S", 1: " %H:%M:%S.%f"}


def locate_rows(panel: Panel, series_index: int, rows: Any) -> np.ndarray:
    """The coordinates of a series' rows: milliseconds of local time, or the step numbers of undated rows."""
    ticks = panel.calendar.to_local_times(panel.starts[series_index] + np.asarray(rows)).view(np.int64)
    return ticks / 1000 if panel.calendar.is_dated else ticks


def locate_timestamps(calendar: Calendar, timestamps: Any) -> np.ndarray:
    if not calendar.is_dated:
        return np.asarray(timestamps)
    return to_local_ticks(pd.DatetimeIndex(timestamps).as_unit("us"), calendar.zone, calendar.offsets) / 1000


def format_coordinates(calendar: Calendar, coordinates: Any, with_time: bool = True) -> list[str]:
    """Labels at the resolution of the calendar's step."""
    if not calendar.is_dated:
        return [translate(t"step {step:,}") for step in np.asarray(coordinates, int)]
    if calendar.kind == "month" and len(calendar.days) == 1:
        pattern = "%Y" if calendar.step % 12 == 0 else translate("%b %Y")
    else:
        time_format = next(pattern for size, pattern in TIME_FORMATS.items() if calendar.duration % size == 0)
        pattern = translate("%d %b %Y") + time_format * with_time
    timestamps = pd.DatetimeIndex(np.round(np.asarray(coordinates) * 1000).astype(np.int64).view("M8[us]"))
    return [label.removeprefix("0") for label in timestamps.strftime(pattern)]


def format_date_range(calendar: Calendar, coordinates: Any) -> str:
    first, last = format_coordinates(calendar, [np.min(coordinates), np.max(coordinates)], with_time=False)
    return first if first == last else translate(t"{first} to {last}")


def build_time_axis(calendar: Calendar, coordinates: Any) -> ChartSpec:
    """Tick labels omit the year, so the title gives the whole date range."""
    if not calendar.is_dated:
        return build_integer_axis(translate("Step"), coordinates)
    zone = f" ({translate('local time') if calendar.offsets else calendar.zone})" if calendar.zone else ""
    month, day = translate("%b %Y"), translate("%-d %b")
    formats = {"year": "%Y", "quarter": month, "month": month, "week": day, "date": day}
    formats |= {"hours": "%H:%M", "minutes": "%H:%M", "seconds": "%H:%M:%S", "milliseconds": "%S.%L"}
    return {
        "type": "temporal",
        "title": format_date_range(calendar, coordinates) + zone,
        "scale": {"type": "utc"},
        "axis": {"format": formats, "tickCount": build_tick_count(np.ptp(coordinates) * 1000 / calendar.duration)},
    }
