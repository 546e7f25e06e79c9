"""Values of the known-ahead covariates for the forecast steps."""

import numpy as np
import pandas as pd

from attncast.data.covariates import Covariate, find_unused_columns
from attncast.data.panel import Origins, Panel
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.io.ids import respell_ids
from attncast.io.names import is_id_name
from attncast.io.table import is_text
from attncast.io.units import match_saved_unit
from attncast.translation import translate

MAX_LISTED_DATES = 4


def add_future_covariates(
    panel: Panel, sizes: np.ndarray, table: pd.DataFrame, covariates: tuple[Covariate, ...]
) -> Panel:
    """Pad the series to `sizes` rows and write `table` into them. A table with no id applies to every series."""
    if not (columns := _find_future_columns(covariates)):
        raise DataError("A future table was given, but the model has no known-ahead columns. Name them in `future`.")
    rows = np.arange(len(table))
    if "unique_id" in table and panel.ids is not None:
        codes, ids = pd.factorize(table["unique_id"])
        series = panel.ids.astype(str).get_indexer(respell_ids(pd.Index(ids), panel.ids).astype(str))[codes]
    else:
        _validate_shared_table(panel, table, covariates)
        series, rows = np.repeat(np.arange(panel.series_count), len(table)), np.tile(rows, panel.series_count)
    panel = panel.pad_rows(sizes)
    indices = panel.calendar.to_positions(table["ds"])[rows] - panel.starts[series] + panel.bounds[series]
    in_range = (series >= 0) & (indices >= panel.bounds[series]) & (indices < panel.bounds[series + 1])
    for column in columns:
        if (covariate := covariates[column]).has_column(table):
            unit = table.attrs.get("units", {}).get(covariate.get_column(table).name, "")
            saved = panel.covariates[:, column], panel.schema.units.get(covariate.name, "")
            values = match_saved_unit(covariate.encode_column(table), unit, *saved, covariate.name)[rows]
            present = in_range & ~np.isnan(values)
            panel.covariates[indices[present], column] = values[present]
    return panel


def _validate_shared_table(panel: Panel, table: pd.DataFrame, covariates: tuple[Covariate, ...]) -> None:
    """A table that names its series in some other column must not be applied to every series."""
    if panel.ids is None or panel.series_count == 1:
        return
    for name in find_unused_columns(table, covariates):
        column = table[name]
        if is_id_name(name) or (is_text(column) and column.astype(str).isin(panel.ids.astype(str)).any()):
            raise DataError(
                t"The future table has the column {name!r}, but not the model's id column. "
                t"Rename it, or remove it if the values apply to every series."
            )


def describe_missing_future(
    panel: Panel, origins: Origins, steps: int, covariates: tuple[Covariate, ...]
) -> dict[int, str]:
    """By series index, a message that names the known-ahead columns and dates that its forecast lacks."""
    if not (columns := _find_future_columns(covariates)):
        return {}
    rows = origins.rows[:, None] + np.arange(steps)
    indices = panel.bounds[origins.series, None] + rows
    missing = np.isnan(panel.covariates.take(indices, axis=0, mode="clip")[..., columns])
    missing |= (indices >= panel.bounds[origins.series + 1, None])[..., None]
    messages = {}
    for index in np.flatnonzero(missing.any((1, 2))):
        series = int(origins.series[index])
        names = format_list(covariates[column].name for column in np.compress(missing[index].any(0), columns))
        timestamps = panel.calendar.to_timestamps(panel.starts[series] + rows[index][missing[index].any(1)]).astype(str)
        count, first, last = len(timestamps), timestamps[0], timestamps[-1]
        dates = (
            translate(t"{count} steps from {first} to {last}") if count > MAX_LISTED_DATES else ", ".join(timestamps)
        )
        messages[series] = translate(
            t"{names} must be known ahead, but no value is given for {dates}. "
            t"Add those rows with a blank target, or give them in a future table (--future-data)"
        )
    return messages


def _find_future_columns(covariates: tuple[Covariate, ...]) -> list[int]:
    return [column for column, covariate in enumerate(covariates) if covariate.role == "future"]
