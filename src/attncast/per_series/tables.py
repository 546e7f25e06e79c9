"""Splitting tables by series, and joining the series' forecasts."""

from collections.abc import Collection

import pandas as pd

from attncast.errors import DataError
from attncast.formatting import truncate_notes
from attncast.io import ParsedTable
from attncast.io.ids import respell_ids
from attncast.translation import translate


def respell_keys[Value](by_id: dict[str, Value], known_ids: Collection[str]) -> dict[str, Value]:
    """`by_id`, with an id that differs from one of `known_ids` only in spelling replaced by that one."""
    return dict(zip(respell_ids(pd.Index(list(by_id)), pd.Index(list(known_ids))), by_id.values(), strict=True))


def split_by_series(parsed: ParsedTable) -> dict[str, ParsedTable]:
    """Each series' rows, on the common calendar."""
    if parsed.rows.index.ids is None:
        raise DataError("One model for each series needs the column that tells them apart. Name it with --id.")
    return parsed.split_series()


def split_future_table(ids: Collection[str], future: pd.DataFrame | None) -> dict[str, pd.DataFrame | None]:
    """Each series' rows of `future`. A table with no id column applies to every series."""
    if future is None or "unique_id" not in future:
        return dict.fromkeys(ids, future)
    groups = respell_keys(dict(iter(future.astype({"unique_id": str}).groupby("unique_id"))), ids)
    return {series_id: groups.get(series_id) for series_id in ids}


def concat_forecasts(tables: dict[str, pd.DataFrame], skipped: dict[str, str]) -> pd.DataFrame:
    """The series' forecasts as one table, with the notes and the skipped series in its `attrs`."""
    failures = [translate(t"No forecast for series {series_id!r}: {reason}.") for series_id, reason in skipped.items()]
    if not tables:
        first, other_count = failures[0], len(failures) - 1
        raise DataError(t"{first} The other {other_count:,} failed too." if other_count else first)
    notes = list(dict.fromkeys(note for table in tables.values() for note in table.attrs["notes"]))
    frame = pd.concat(tables.values(), ignore_index=True)
    if "fallback" in frame:
        frame["fallback"] = frame["fallback"].fillna("")
    frame.attrs = {"notes": truncate_notes(failures) + truncate_notes(notes), "skipped": skipped}
    return frame
