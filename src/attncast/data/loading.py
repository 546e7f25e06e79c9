"""From a user's file or table to a dataset to fit on, or to rows on a fitted model's calendar."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

from attncast.calendar import Calendar
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import validate_config
from attncast.data.dataset import Dataset, build_dataset
from attncast.io import ParsedTable, align_table, read_future_table, read_source_rows, read_table

TIDY_NAMES = {"target": "y", "time": "ds", "id": "unique_id"}


def load_dataset(data: Any, settings: Settings, read_options: ReadOptions, test_fraction: float = 0.0) -> Dataset:
    """Read `data` onto its own calendar. The result's `parsed.options` are the resolved read options."""
    fill_zero, covariates = settings.fill == "zero", [*settings.future, *settings.past, *settings.static]
    if isinstance(data, ParsedTable):
        parsed = align_table(data, fill_zero)
    else:
        parsed = read_table(data, read_options, fill_zero=fill_zero, covariates=covariates)
    return build_dataset(parsed, settings, test_fraction)


def load_newer_rows(
    data: Any, read_options: ReadOptions, calendar: Calendar, overrides: Mapping[str, Any] = {}
) -> ParsedTable:
    """Parse `data` as the model's training data was parsed. `join_history` then puts its rows on the calendar."""
    if isinstance(data, ParsedTable):
        return data
    return read_source_rows(data, _adapt_options(read_options, data, overrides), calendar)


def load_future_table(
    future: Any, read_options: ReadOptions, calendar: Calendar, overrides: Mapping[str, Any] = {}
) -> pd.DataFrame | None:
    """Read the known-ahead covariates of the steps to forecast."""
    if future is None:
        return None
    return read_future_table(future, _adapt_options(read_options, future, overrides), calendar)


def _adapt_options(read_options: ReadOptions, data: Any, overrides: Mapping[str, Any]) -> ReadOptions:
    """Newer data is read as the first was, unless it is already tidy or has no columns to name."""
    options = read_options.model_dump(exclude={"encoding", "separator", "header"})
    if not isinstance(data, str | PathLike):
        column_names, index_names = _get_column_names(data), getattr(getattr(data, "index", None), "names", ())
        for option, tidy_name in TIDY_NAMES.items():
            if tidy_name in column_names or not (column_names or (options[option] and options[option] in index_names)):
                options[option] = None
        if isinstance(data, pd.Series) and isinstance(data.name, str):
            options["target"] = read_options.target
        options["sheet"] = None
    return validate_config(ReadOptions, {**options, **overrides})


def _get_column_names(data: Any) -> list[Any]:
    """The column names of any kind of table; empty for a Series or an array."""
    if isinstance(data, pd.DataFrame):
        return list(data.columns)
    import narwhals  # slow to import

    frame = narwhals.from_native(data, pass_through=True)
    return frame.collect_schema().names() if hasattr(frame, "collect_schema") else []
