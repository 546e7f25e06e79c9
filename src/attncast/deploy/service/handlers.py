"""From a validated request to its response, through the public class."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from string.templatelib import Template
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, TypeAdapter, ValidationError

from attncast.deploy.service.schemas import Cell, ForecastRequest, ForecastResponse, ModelInfo, Rows
from attncast.errors import DataError
from attncast.forecast_request import load_history
from attncast.forecaster import Forecaster
from attncast.pipeline.forecast_table import count_forecast_steps
from attncast.planning import TotalsSpec

MAX_STEPS = 5_000_000  # that the series of one request may span, gaps included
MAX_VALUES = 2_000_000  # in one response
MAX_ROLLOUTS = 500  # times that a forecast is fed back to go past its trained horizon
ROLLOUT_BATCH_SIZE = 20  # series that roll out in about the time of one
YEAR_LIMITS = (100, 9000)  # so that the steps before and after a timestamp are valid dates too
COLUMN_ADAPTER = TypeAdapter[Any](Annotated[list[Cell], Field(fail_fast=True)])


class FieldError(DataError):
    """An error in one field of the request."""

    def __init__(self, message: Template | str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


def handle_forecast(forecaster: Forecaster, request: ForecastRequest) -> ForecastResponse:
    history = _build_frame(forecaster, request.history, "history")
    future = _build_frame(forecaster, request.future, "future")
    _validate_size(forecaster, request, history, future)
    options = request.model_dump(include={"horizon", "level", "quantiles", "mean"})
    totals_options = request.model_dump(include=set(TotalsSpec._fields), exclude_none=True)
    for field, value in totals_options.items():
        try:
            TotalsSpec.from_arguments(**{field: value}).validate_panel(forecaster.fitted.panel)
        except DataError as error:
            raise FieldError(str(error), field) from None
    predict = forecaster.predict_totals if totals_options else forecaster.predict
    try:
        forecast = predict(history, future=future, **options, **totals_options)
    except DataError as error:
        raise FieldError(str(error), _find_invalid_field(forecaster, history)) from None
    if not np.isfinite(forecast.filter(regex="^forecast").select_dtypes(float)).all(axis=None):
        raise FieldError("The values are too large to forecast.", "history")
    response = ForecastResponse.model_construct(forecast=_serialize_rows(forecast), notes=forecast.attrs["notes"])
    if request.attention:
        try:
            response.attention = _serialize_rows(forecaster.explain(history, future=future).attention)
        except DataError as error:
            raise FieldError(str(error), "attention") from None
    return response


def _find_invalid_field(forecaster: Forecaster, history: pd.DataFrame | None) -> str:
    """The history, unless a forecast could start from it."""
    try:
        return "future" if load_history(forecaster, history)[0].lengths.any() else "history"
    except DataError:
        return "history"


def _build_frame(forecaster: Forecaster, rows: Sequence[Mapping[str, Any]] | None, field: str) -> pd.DataFrame | None:
    """Only the columns that the model reads: each unknown key would cost a whole column."""
    if not rows:
        return None
    ids = [row.get("unique_id") for row in rows]
    if 0 < ids.count(None) < len(rows):
        raise FieldError("Give unique_id in every row, or in none.", field, ids.index(None), "unique_id")
    columns: dict[str, Any] = {} if None in ids else {"unique_id": ids}
    columns["ds"] = [row["ds"] for row in rows]
    if field == "history":
        columns["y"] = np.array([row["y"] for row in rows], float)
    schema, covariates = forecaster.fitted.panel.schema, forecaster.fitted.model.specification.covariates
    names = [covariate.name for covariate in covariates] + ([] if "unique_id" in columns else [*schema.id_columns])
    return pd.DataFrame(columns | _read_columns(rows, [name for name in names if name not in columns], field))


def _read_columns(rows: Sequence[Mapping[str, Any]], names: list[str], field: str) -> dict[str, list[Any]]:
    """Those of `names` that any row has, whatever the key's case and surrounding spaces."""
    if not names:
        return {}
    rows = [{key.strip().casefold(): value for key, value in row.items()} for row in rows]
    keys, columns = set[str]().union(*rows), {}
    for name in names:
        if (key := name.strip().casefold()) in keys:
            try:
                columns[name] = COLUMN_ADAPTER.validate_python([row.get(key) for row in rows])
            except ValidationError as error:
                index = error.errors()[0]["loc"][0]
                raise FieldError("Give a number, a text, true, false or null.", field, index, name) from None
    return columns


def _count_series(forecaster: Forecaster, frame: pd.DataFrame) -> int:
    """The number of distinct ids in `frame`; 0 if it has no id column."""
    names = frame.columns.intersection(
        ["unique_id"] if "unique_id" in frame else list(forecaster.fitted.panel.schema.id_columns)
    )
    return len(frame[names].drop_duplicates()) if len(names) else 0


def _validate_size(
    forecaster: Forecaster, request: ForecastRequest, history: pd.DataFrame | None, future: pd.DataFrame | None
) -> None:
    """A small body can request much work: two rows centuries apart, or a long horizon for every series."""
    model, panel = forecaster.fitted.model, forecaster.fitted.panel
    series_count = panel.series_count
    if history is not None:
        series_count = max(_count_series(forecaster, history), 1)
        positions = _parse_positions(forecaster, history["ds"], "history")
        step_count = positions.max() - min(positions.min(), (panel.starts + panel.lengths).max())
        if series_count * max(int(step_count), model.plan.context) > MAX_STEPS:
            raise FieldError(
                t"{series_count:,} series span {step_count:,} steps, from the model's newest row or their own "
                t"first; the limit is {MAX_STEPS:,} in all. Check the dates, or send fewer series.",
                "history",
            )
    if future is not None:
        _parse_positions(forecaster, future["ds"], "future")
        if not _count_series(forecaster, future) and series_count * len(future) > MAX_STEPS:
            raise FieldError(t"These rows serve all {series_count:,} series: over {MAX_STEPS:,} steps.", "future")
    future_steps = count_forecast_steps(model, request.horizon)
    rollout_count = MAX_ROLLOUTS * ROLLOUT_BATCH_SIZE // max(series_count, ROLLOUT_BATCH_SIZE)
    if future_steps > (max_steps := (1 + rollout_count) * model.plan.output_length):
        raise FieldError(t"This model goes at most {max_steps:,} steps ahead for {series_count:,} series.", "horizon")
    column_count = 3 + 2 * len(request.level or model.settings.level) + len(request.quantiles)
    attention_count = request.attention * 5 * max(model.plan.windows) // model.plan.segment
    for field, value_count in (("horizon", column_count * future_steps), ("attention", attention_count)):
        if series_count * value_count > MAX_VALUES:
            raise FieldError(t"The response would hold over {MAX_VALUES:,} numbers. Ask for less.", field)


def _parse_positions(forecaster: Forecaster, timestamps: pd.Series, field: str) -> np.ndarray:
    """The positions of `timestamps` on the model's grid, to within a time zone's offset."""
    calendar = forecaster.fitted.panel.calendar
    if calendar.is_dated:
        parsed = pd.to_datetime(timestamps.astype(str), format="ISO8601", utc=True, errors="coerce")
        parsed = parsed.dt.tz_localize(None)
        is_valid = parsed.dt.year.between(*YEAR_LIMITS)
    else:
        parsed = pd.to_numeric(timestamps, errors="coerce")
        is_valid = parsed.abs() < 2**53
    if not is_valid.all():
        index = int(is_valid.argmin())
        value = timestamps.tolist()[index]
        message = (
            t"ds must be an ISO 8601 date or time, such as 2024-03-31T08:00, not {value!r}."
            if calendar.is_dated
            else t"ds must be a row number, as the model's data had no dates, not {value!r}."
        )
        raise FieldError(message, field, index, "ds")
    return calendar.to_positions(parsed)


def _serialize_rows(frame: pd.DataFrame) -> Rows:
    columns = {str(name): [_serialize_cell(value) for value in column.tolist()] for name, column in frame.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _serialize_cell(value: object) -> str | int | float | None:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return value if isinstance(value, int | float) else str(value)


def describe_model(forecaster: Forecaster) -> ModelInfo:
    model, panel = forecaster.fitted.model, forecaster.fitted.panel
    newest = panel.calendar.to_timestamps([(panel.starts + panel.lengths).max() - 1]).tolist()[0]
    return ModelInfo(
        version=version("attncast"),
        freq=panel.calendar.freq,
        series=panel.series_count,
        newest=str(_serialize_cell(newest)),
        horizon=model.plan.horizon,
        context=model.context_length,
        covariates=[covariate.model_dump() for covariate in model.specification.covariates],
        blend=model.member_weights,
        settings=model.settings.model_dump(),
    )
