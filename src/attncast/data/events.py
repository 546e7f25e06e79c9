"""The user's own dates: named events, and periods that are excluded from training."""

import re
from collections.abc import Iterator
from string.templatelib import Template

import numpy as np
import pandas as pd
import pyarrow as pa

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.data.holidays import load_year
from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.dates import NAT, parse_dates
from attncast.io.names import is_id_name, normalize_name
from attncast.io.sources import open_source

MAX_EVENT_NAMES = 200
NAME_COLUMN = re.compile(r"(event|holiday)?_?(name|label|title)?s?|.*(事件|活动|节日).*|名称")
END_COLUMN = re.compile(r"end|last|until|^to$|结束|截止")
FULL_DATE = r"^\d{8}$|\w\W+\w+\W+\d|\d月\d"
WINDOW_COLUMNS = ("lower_window", "upper_window")  # days before and after a date, as in Prophet's holiday tables


def load_events(settings: Settings, calendar: Calendar) -> Settings:
    """`settings` with `events` as the columns name, start and end, so that a saved model needs no other file."""
    if not settings.events:
        return settings
    if not calendar.is_dated:
        raise DataError("events needs rows with dates, but the data has none.")
    source = settings.events if isinstance(settings.events, str) else pd.DataFrame(settings.events, dtype=object)
    table = pd.DataFrame(open_source(source, ReadOptions.model_validate({})).columns).astype("string").fillna("")
    table = table.apply(lambda column: column.str.strip())
    name_column, date_columns = _assign_columns(table)

    days = _parse_event_days(pd.concat([table[name] for name in date_columns]), date_columns[0], calendar)
    first, last = days.reshape(len(date_columns), -1)[[0, -1]]
    first, last = np.where(first == NAT, last, first), np.where(last == NAT, first, last)
    if (first == NAT).any():
        raise DataError("A row of the events table has no date.")
    if (last < first).any():
        raise DataError("An event ends before it starts. Check the start and end dates in the events table.")
    windows = table.reindex(columns=WINDOW_COLUMNS).apply(pd.to_numeric, errors="coerce").fillna(0).to_numpy(int)
    start, end = (np.stack([first, last]) + windows.T).astype("datetime64[D]").astype(str).tolist()

    names = table[name_column].replace("", "event") if name_column else pd.Series("event", table.index)
    names = names.groupby(names.map(normalize_name)).transform("first")  # one spelling for each name
    if (name_count := names.nunique()) > MAX_EVENT_NAMES:
        raise DataError(t"events has {name_count:,} names; the limit is {MAX_EVENT_NAMES}. Give like events one name.")
    return settings.model_copy(update={"events": {"name": names.tolist(), "start": start, "end": end}})


def _assign_columns(table: pd.DataFrame) -> tuple[str | None, list[str]]:
    """The column of names, and those of dates, with the start first."""
    dates = [
        name for name in table if any((_parse_ticks(table[name], name, order) != NAT).any() for order in (True, False))
    ]
    dates = [name for name in dates if table[name].str.contains(FULL_DATE).any()]
    if len(dates) not in (1, 2):
        names = format_list(table)
        raise DataError(t"events needs a name and a date, or a name, a start and an end. Its columns are {names}.")
    others = [name for name in table if name not in (*dates, *WINDOW_COLUMNS)]
    others.sort(key=lambda name: not NAME_COLUMN.fullmatch(normalize_name(name)))
    for column in filter(is_id_name, others[1:]):
        raise DataError(
            t"An event applies to every series, but the events table has the column {column!r}. "
            t"Remove it, or give each series' events as a --future column."
        )
    return next(iter(others), None), sorted(dates, key=lambda name: bool(END_COLUMN.search(normalize_name(name))))


def _parse_ticks(cells: pd.Series, name: str, day_first: bool) -> np.ndarray:
    return parse_dates(pa.array(cells.tolist(), pa.string()), name, day_first).local_ticks


def _parse_event_days(cells: pd.Series, name: str, calendar: Calendar) -> np.ndarray:
    """Days since 1970, or NAT for a blank. Events are irregular, so only the dates themselves can show their order."""
    is_filled, is_dotted = (cells != "").to_numpy(), cells.str.match(r"\d+\.").any()
    readings = [_parse_ticks(cells, name, day_first) for day_first in (True, False)]
    ticks, *others = [reading for reading in readings if (reading != NAT)[is_filled].all()] or [readings[0]]
    for example in cells[is_filled & (ticks == NAT)][:1]:
        raise DataError(t"The events table holds {example!r} in place of a date. Write it like 2024-03-31.")
    for example in cells[ticks != others[0]][:1] if others and not is_dotted else ():
        raise DataError(t"The event date {example!r} does not show which part is the day. Write it like 2024-03-31.")
    if calendar.duration < DAY:
        for example in cells[is_filled & (ticks % DAY > 0) & (ticks % DAY < DAY - calendar.duration)][:1]:
            raise DataError(t"An event covers whole days, but {example!r} has a time. Use a --future column for hours.")
    return np.where(is_filled, ticks // DAY, NAT)


def list_events(settings: Settings) -> dict[str, np.ndarray]:
    """By name, the first and last day of each occurrence (occurrences, 2), from the result of `load_events`."""
    if not isinstance(events := settings.events, dict):
        return {}
    names, days = np.array(events["name"]), np.array([events["start"], events["end"]], "datetime64[D]").astype(int).T
    return {name: days[names == name] for name in dict.fromkeys(names.tolist())}


def mask_excluded(panel: Panel, settings: Settings) -> Panel:
    """`panel` with no values in the periods of `exclude`. An end with no time of day includes that whole day."""
    calendar = panel.calendar
    for start, end in zip(settings.exclude[::2], settings.exclude[1::2], strict=True):
        first, last = map(calendar.parse_timestamp, (start, end))
        if calendar.is_dated and last == last.normalize():
            period = pd.Period(end) if len(end) <= len("2020-06") else pd.Period(last.date(), "D")
            last = calendar.parse_timestamp(period.end_time.floor("us"))
        if last < first:
            raise DataError(t"exclude ends at {end}, before its start at {start}.")
        first_row, last_row = calendar.to_positions([first, last])[:, None] - panel.starts
        panel = panel.mask_values(
            panel.get_flat_indices(first_row.clip(min=0), np.minimum(last_row + 1, panel.lengths))
        )
    return panel


def generate_calendar_notes(panel: Panel, settings: Settings) -> Iterator[Template]:
    """Notes on the excluded rows, and on the holidays and events that cannot affect the forecast."""
    if settings.exclude:
        row_count = np.isfinite(panel.values).sum() - np.isfinite(mask_excluded(panel, settings).values).sum()
        yield t"{row_count:,} rows are excluded: neither trained on nor scored."
    if not (panel.calendar.is_dated and (settings.holidays or settings.events)):
        return
    end = (panel.starts + panel.lengths).max()
    times = panel.calendar.to_local_times(np.array([panel.starts.min(), end - 1, end + (settings.horizon or 1)]))
    first_day, last_day, _ = times.astype("datetime64[D]").astype(int)
    first_year, _, last_year = times.astype("datetime64[Y]").astype(int) + 1970
    country = settings.holidays
    for year in range(last_year, first_year - 1, -1):
        if country and not load_year(country, year).is_complete:
            yield t"The holidays of {country} in {year} are not all known, so those days count as ordinary ones."
            break
    events = list_events(load_events(settings, panel.calendar))
    unseen = [name for name, days in events.items() if not ((days[:, 1] >= first_day) & (days[:, 0] <= last_day)).any()]
    if unseen:
        names = format_list(unseen)
        yield t"No effect can be learned for {names}: the data has no earlier event of that name."
