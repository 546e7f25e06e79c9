"""Time zones and UTC offsets of parsed timestamps."""

import datetime

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import (
    HOUR,
    YEAR,
    Offsets,
    from_ticks,
    localize_ticks,
    parse_timezone,
    to_local_ticks,
)
from attncast.errors import DataError
from attncast.io.dates import NAT, ParsedTimes
from attncast.io.table import RawTable
from attncast.translation import translate

MAX_OFFSET_CHANGES_PER_YEAR = 4


def to_zoned_timestamps(times: ParsedTimes, table: RawTable) -> pd.DatetimeIndex:
    """Offsets do not identify a zone, so use the last one as the zone and record the changes in `table.offsets`."""
    if times.offsets is None:
        return from_ticks(times.local_ticks)
    valid = times.local_ticks != NAT
    instants = np.where(valid, times.local_ticks - times.offsets, NAT)
    order = np.flatnonzero(valid)[np.argsort(instants[valid], kind="stable")]
    changes = _list_changes(instants[order], times.offsets[order])
    if len(changes) > MAX_OFFSET_CHANGES_PER_YEAR * (np.ptp(instants[order]) // YEAR + 1):
        table.notes.append(translate("The rows are in several time zones at once, so they are read in UTC."))
        return from_ticks(instants, "UTC")
    if len(changes) > 1:
        table.offsets = changes
    return from_ticks(instants, _format_offset(changes[-1][1]))


def apply_timezone(table: RawTable, timestamps: pd.Index, series: np.ndarray) -> pd.Index:
    """Convert `timestamps` to the `timezone` option, and then to the zone of a saved calendar."""
    calendar, is_dated = table.calendar, timestamps.dtype.kind == "M"
    if calendar is not None and calendar.is_dated != is_dated:
        raise DataError(
            "These rows have dates, but the model's have none. Check --time, or train again."
            if is_dated
            else "The model's rows have dates, but these have none. Check --time, or train again."
        )
    if not is_dated:
        return timestamps
    if zone := table.options.timezone:
        timestamps, table.offsets = _convert_timezone(timestamps, zone, series), ()
    if calendar is None:
        return timestamps
    if timestamps.tz is not None and not table.offsets and not zone:
        instants = timestamps.unique().sort_values()
        table.offsets = _list_changes(instants.asi8, to_local_ticks(instants, None) - instants.asi8)
    if calendar.zone is not None:
        return _convert_timezone(timestamps, calendar.zone, series, calendar.offsets)
    if timestamps.tz is not None and not zone:
        raise DataError(
            "These dates have a time zone, but the model's have none. Give --timezone, the zone of the "
            "model's clock, or leave the offsets out."
        )
    return timestamps.tz_localize(None) if zone else timestamps


def _convert_timezone(
    timestamps: pd.DatetimeIndex, zone: str, series: np.ndarray, offsets: Offsets = ()
) -> pd.DatetimeIndex:
    """Naive timestamps are local time in `zone`. An ambiguous hour is resolved by row order."""
    if timestamps.tz is not None:
        return timestamps.tz_convert(parse_timezone(zone))
    duplicated = pd.DataFrame({"series": series, "ticks": timestamps.asi8}).duplicated().to_numpy()
    return localize_ticks(timestamps.asi8, zone, offsets, first_occurrence=~duplicated)


def _list_changes(instants: np.ndarray, offsets: np.ndarray) -> Offsets:
    """The first of the sorted `instants` of each run of equal `offsets`, with that offset."""
    starts = np.flatnonzero(np.diff(offsets, prepend=offsets[0] - 1))
    return tuple(zip(instants[starts].tolist(), offsets[starts].tolist(), strict=True))


def _format_offset(offset: int) -> str:
    return str(datetime.timezone(datetime.timedelta(microseconds=offset)))


def extend_calendar(calendar: Calendar, offsets: Offsets, latest: pd.Timestamp | None) -> Calendar:
    """`calendar` with the clock changes that newer rows' `offsets` show after the `latest` saved row.

    A calendar in a real zone knows them already. Rows in another zone altogether are only converted.
    """
    current = parse_timezone(calendar.zone).utcoffset(None) if calendar.zone else None
    if current is None or latest is None or calendar.follows_utc:
        return calendar
    last = (int(latest.as_unit("us").asm8.view(np.int64)), current // datetime.timedelta(microseconds=1))
    earlier = [offset for instant, offset in offsets if instant <= last[0]]
    changes = _list_changes(*np.array([last, *(change for change in offsets if change[0] > last[0])]).T)
    instants, sizes = np.array(changes).T
    if len(changes) == 1 or np.ptp(sizes) > HOUR or earlier[-1:] not in ([], [last[1]]):
        return calendar
    # An offset of 0 is more often an export in UTC than Britain's winter time.
    if 0 in sizes and (to_local_ticks(from_ticks(instants, "UTC"), "Europe/London") - instants != sizes).any():
        return calendar
    zone = _format_offset(changes[-1][1])
    return calendar.model_copy(update={"zone": zone, "offsets": (*(calendar.offsets or [last]), *changes[1:])})
