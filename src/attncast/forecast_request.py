"""From the arguments of `predict` to the inputs and the columns of a forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import validate_config
from attncast.data.history import join_history
from attncast.data.loading import load_future_table, load_newer_rows
from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.estimator import Estimator
from attncast.io.schema import TableSchema
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_input, count_forecast_steps
from attncast.pipeline.quantiles import QuantileColumns
from attncast.pipeline.target_identity import validate_target
from attncast.translation import translate


def choose_columns(
    settings: Settings, level: Any = None, quantiles: Any = (), mean: bool | None = None
) -> QuantileColumns:
    """`quantiles` without `level` replace the intervals of `settings`."""
    quantiles = _parse_numbers("quantiles", quantiles)
    if level is None:
        level = () if quantiles else settings.level
    return QuantileColumns.from_levels(
        _parse_numbers("level", level), quantiles, settings.mean if mean is None else mean
    )


def load_forecast_input(
    forecaster: Estimator, data: Any, future: Any, horizon: int | None, cutoff: Any, overrides: Mapping[str, Any]
) -> tuple[ForecastInput, int]:
    """Where each series' forecast starts, and the number of steps from there to the end of `horizon`."""
    model, calendar = forecaster.fitted.model, forecaster.fitted.panel.calendar
    covariates, step_count = model.specification.covariates, count_forecast_steps(model, horizon)
    cutoff = None if cutoff is None else calendar.parse_timestamp(cutoff)
    panel, notes = load_history(forecaster, data, cutoff, overrides)
    saved = forecaster.fitted.panel
    if cutoff is not None and calendar.to_positions([cutoff])[0] + 1 < (saved.starts + saved.lengths).max():
        notes.append(
            translate("The model has already seen the rows after this cutoff. For an honest test, use backtest.")
        )
    future_table = load_future_table(future, forecaster.read_options, panel.calendar, overrides)
    return build_forecast_input(panel, covariates, step_count, future_table, cutoff, notes), step_count


def load_history(
    forecaster: Estimator,
    data: Any,
    cutoff: Any = None,
    overrides: Mapping[str, Any] = {},
    require_continuation: bool = False,
) -> tuple[Panel, list[str]]:
    """The series in `data` up to `cutoff`, each joined to the model's saved rows, and the notes from reading."""
    saved, model = forecaster.fitted.panel, forecaster.fitted.model
    if data is None:
        validate_config(ReadOptions, overrides)
        return saved, []
    parsed = load_newer_rows(data, forecaster.read_options, saved.calendar, overrides)
    if require_continuation and overrides.get("target") is None:
        validate_target(saved, parsed, forecaster.read_options.target or saved.schema.target)
    covariates = model.specification.covariates
    return join_history(
        saved, parsed, covariates, model.plan.context, cutoff, require_continuation=require_continuation
    )


def add_id_columns(table: pd.DataFrame, schema: TableSchema) -> pd.DataFrame:
    """Where several source columns make up `unique_id`, each follows it, so that the table joins with the source."""
    if len(schema.id_columns) > 1 and "unique_id" in table:
        table = table.copy()  # consolidates the columns, or `insert` would warn about over 100 quantiles
        for name, column in reversed(list(schema.split_ids(table["unique_id"]).items())):
            if name not in table:
                table.insert(1, name, column.array)
    return table


def _parse_numbers(name: str, value: Any) -> list[float]:
    try:
        return np.asarray(value, float).ravel().tolist()
    except TypeError, ValueError:
        raise DataError(t"{name} takes a number or a list of numbers, not {value!r}.") from None
