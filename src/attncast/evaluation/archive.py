"""The archive of issued forecasts: one Parquet file for each, which is never replaced."""

import io
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from attncast.calendar import Calendar
from attncast.config.read_options import ReadOptions
from attncast.data.panel import Origins, Panel, build_panel
from attncast.data.windows import cut_values
from attncast.errors import DataError
from attncast.evaluation.baselines import Baseline, get_baselines
from attncast.evaluation.metrics import compute_mase_scale
from attncast.evaluation.run_record import compute_fingerprint
from attncast.files import validate_output_paths, write_atomically
from attncast.io.schema import TableSchema
from attncast.pipeline.fit import FitResult
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_timestamps

FILE_PATTERN = "forecast-*.parquet"
METADATA_KEY = b"attncast"
HISTORY_LENGTH = 28  # values of each series, against which the unit and the codes of the actuals are checked


class SeriesState(BaseModel):
    """One series at its cutoff."""

    end: int  # the position after its last value
    history: list[float | None]
    mase_scale: float


class ArchiveHeader(BaseModel):
    """What is needed to read actuals as the model's own rows were read, and to score against them."""

    calendar: Calendar
    read_options: ReadOptions
    table_schema: TableSchema
    baselines: dict[str, Baseline]
    is_intermittent: bool
    is_hindcast: bool  # the model had learned from rows after the cutoff
    series: dict[str, SeriesState]  # by id, or "" for a series with no id


class Archive(NamedTuple):
    table: pd.DataFrame  # every issued value: unique_id (text), ds, cutoff, step, the forecasts, and mase_scale
    header: ArchiveHeader  # of the latest forecast, with the baselines of all
    history: Panel  # each series at its earliest cutoff, so that all actuals are newer rows
    forecast_count: int
    hindcast_count: int


def validate_archive_directory(directory: str | PathLike[str]) -> None:
    validate_output_paths([Path(directory, FILE_PATTERN)])


def archive_forecast(
    directory: str | PathLike[str],
    forecast: pd.DataFrame,
    fitted: FitResult,
    forecast_input: ForecastInput,
    read_options: ReadOptions,
) -> None:
    """Add `forecast`, with the naive forecasts from the same history. An identical one is stored only once."""
    import pyarrow as pa
    from pyarrow import parquet

    panel, origins, model, plan = forecast_input.panel, forecast_input.origins, fitted.model, fitted.model.plan
    horizon, cutoffs = len(forecast) // origins.size, panel.calendar.to_timestamps(panel.to_positions(origins) - 1)
    _, steps = build_forecast_timestamps(forecast_input, plan.gap, plan.gap + horizon)
    baselines = get_baselines(plan, with_mean=model.specification.is_intermittent)
    table = forecast.copy()
    table.attrs = {}
    table.insert(table.columns.get_loc("ds") + 1, "cutoff", cutoffs.repeat(horizon))
    table.insert(table.columns.get_loc("ds") + 2, "step", np.tile(plan.lead + np.arange(horizon), origins.size))
    for name, baseline in baselines.items():
        table[name] = np.take_along_axis(baseline.forecast(panel, origins, int(steps.max()) + 1), steps, 1).ravel()

    ids = [""] if panel.ids is None else panel.ids[origins.series].astype(str).tolist()
    ends = Origins(origins.series, panel.find_last_observed(origins))
    histories = cut_values(panel, Origins(ends.series, ends.rows - HISTORY_LENGTH), HISTORY_LENGTH).tolist()
    scales = compute_mase_scale(panel, plan.season)[origins.series]
    header = ArchiveHeader(
        calendar=panel.calendar,
        read_options=read_options,
        table_schema=panel.schema,
        baselines=baselines,
        is_intermittent=model.specification.is_intermittent,
        is_hindcast=panel.to_positions(origins).max() < (fitted.panel.starts + fitted.panel.lengths).max(),
        series={
            name: SeriesState(end=end, history=history, mase_scale=scale)
            for name, end, history, scale in zip(ids, panel.to_positions(ends), histories, scales, strict=True)
        },
    )
    cutoff = table["cutoff"].max()
    cutoff_text = f"{cutoff:%Y-%m-%dT%H%M}" if panel.calendar.is_dated else cutoff
    name = FILE_PATTERN.replace("*", f"{cutoff_text}-{compute_fingerprint(table)[:12]}")
    if not (path := Path(directory).expanduser() / name).exists():
        buffer, arrow_table = io.BytesIO(), pa.Table.from_pandas(table, preserve_index=False)
        with parquet.ParquetWriter(buffer, arrow_table.schema) as writer:
            writer.write_table(arrow_table)
            writer.add_key_value_metadata({METADATA_KEY: header.model_dump_json()})
        write_atomically({path: buffer.getvalue()}, check_ownership=False)


def read_archive(directory: str | PathLike[str]) -> Archive:
    """Every forecast in `directory`. They must all be of one target at one frequency."""
    paths = sorted(Path(directory).expanduser().glob(FILE_PATTERN))
    if not paths:
        raise DataError(t"{directory} holds no archived forecast. Add one with predict --archive {directory}.")
    files = sorted(map(_read_file, paths), key=lambda file: max(state.end for state in file[0].series.values()))
    headers, tables = zip(*files, strict=True)
    if len(kinds := {_describe_contents(header) for header in headers}) > 1:
        first, second, *_ = sorted(kinds)
        raise DataError(t"{directory} mixes forecasts of {first} and of {second}. Give each its own directory.")

    latest = headers[-1]
    baselines = {name: baseline for header in headers for name, baseline in header.baselines.items()}
    for table in tables if latest.calendar.zone else ():
        for name in ("ds", "cutoff"):
            table[name] = table[name].dt.tz_convert(tables[-1]["ds"].dt.tz)
    table = pd.concat(tables, ignore_index=True)
    for name, baseline in baselines.items():  # where a model found no such season, its naive forecast stands in
        table[name] = table[name].fillna(table["naive" if baseline.period else "median"])
    header = latest.model_copy(update={"baselines": baselines})
    return Archive(table, header, _build_history(headers), len(files), sum(each.is_hindcast for each in headers))


def _read_file(path: Path) -> tuple[ArchiveHeader, pd.DataFrame]:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            header = ArchiveHeader.model_validate_json(file.metadata.metadata[METADATA_KEY])
            table = file.read().to_pandas()
    except OSError, ValueError, KeyError, TypeError:
        raise DataError(t"{path} is damaged, or is no archived forecast. Move it out of the directory.") from None
    ids = table["unique_id"].astype(str) if "unique_id" in table else pd.Series("", table.index)
    scales = {name: state.mase_scale for name, state in header.series.items()}
    return header, table.assign(unique_id=ids, mase_scale=ids.map(scales))


def _describe_contents(header: ArchiveHeader) -> str:
    id_names = "/".join(header.table_schema.id_columns) or "unique_id" * ("" not in header.series)
    return f"{header.table_schema.target or 'y'} ({', '.join(filter(None, [header.calendar.freq, id_names]))})"


def _build_history(headers: tuple[ArchiveHeader, ...]) -> Panel:
    """`headers` run from the earliest forecast to the latest."""
    calendar, schemas = headers[-1].calendar, [header.table_schema for header in headers]
    states = {name: state for header in reversed(headers) for name, state in header.series.items()}
    label_names = {name for schema in schemas for name in schema.static_labels}
    merged = {
        "last_steps": {name: step for schema in reversed(schemas) for name, step in schema.last_steps.items()},
        "id_parts": {name: parts for schema in schemas for name, parts in schema.id_parts.items()},
        "static_labels": {
            column: {name: label for schema in schemas for name, label in schema.static_labels.get(column, {}).items()}
            for column in sorted(label_names)
        },
    }
    positions = np.array([state.end for state in states.values()])[:, None] + np.arange(-HISTORY_LENGTH, 0)
    values = np.array([state.history for state in states.values()], float)
    table = pd.DataFrame({"ds": calendar.to_timestamps(positions.ravel()), "y": values.ravel()})
    if "" not in states:
        table["unique_id"] = np.repeat(list(states), HISTORY_LENGTH)
    return build_panel(table.dropna(), calendar, schema=schemas[-1].model_copy(update=merged))
