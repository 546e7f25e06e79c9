"""The service's requests and responses, from which its OpenAPI description is generated."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import Response
from pydantic import BaseModel, Field, field_validator, model_validator, with_config

from attncast.config.settings import MAX_HORIZON
from attncast.planning.totals import Statistic

MAX_ROWS = 200_000
MAX_LEVELS = 99

Name = Annotated[str, Field(max_length=256)]
Key = Name | Annotated[int, Field(gt=-(2**53), lt=2**53)]
# A constraint makes pydantic refuse a string that is not valid Unicode.
Cell = bool | Annotated[str, Field(min_length=0)] | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | None
Rows = list[dict[str, str | bool | int | float | None]]


@with_config(extra="allow")
class FutureRow(TypedDict):
    """One step of one series. Further keys are id columns or covariates; those that the model lacks are ignored."""

    ds: Annotated[Key, Field(description="An ISO 8601 date or time, or a row number for undated data.")]
    unique_id: NotRequired[Annotated[Key | None, Field(description="The series, if there are several.")]]


class HistoryRow(FutureRow):
    """A `FutureRow` with its value."""

    y: Annotated[float | None, Field(description="The value, or null where it is missing.")]


class ForecastRequest(BaseModel, extra="forbid"):
    history: list[HistoryRow] | None = Field(
        None,
        min_length=1,
        max_length=MAX_ROWS,
        fail_fast=True,
        description="The whole history, or the rows since the model was saved. Unset: the model's own.",
    )
    future: list[FutureRow] | None = Field(
        None, max_length=MAX_ROWS, fail_fast=True, description="The known-ahead columns for the steps to forecast."
    )
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON, description="Steps, if not the model's own.")
    level: list[Annotated[float, Field(ge=1, le=99.9999)]] | None = Field(
        None, max_length=MAX_LEVELS, fail_fast=True, description="Coverage of the intervals, in percent."
    )
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field([], max_length=MAX_LEVELS, fail_fast=True)
    mean: bool | None = Field(None, description="Add the mean forecast.")
    period: Name | None = Field(None, description='Give totals over this frequency, such as "D", "W" or "MS".')
    statistic: Statistic | None = Field(None, description="Give this statistic of each period. Unset: the sum.")
    group_by: Name | Annotated[list[Name], Field(max_length=MAX_LEVELS, fail_fast=True)] | None = Field(
        None, description='Give the totals of groups: id or static columns, or "all".'
    )
    attention: bool = Field(False, description="Add the attention weights.")

    @model_validator(mode="before")
    @classmethod
    def _select_keys(cls, body: Any) -> Any:
        """A null is unset. Keep enough keys to include an unknown one, so that they do not cost an error each."""
        if not isinstance(body, dict):
            return body
        return dict(islice((item for item in body.items() if item[1] is not None), len(cls.model_fields) + 1))

    @field_validator("level", "quantiles", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]


class ForecastResponse(BaseModel):
    forecast: Rows
    notes: list[str]
    attention: Rows | None = None


class HealthStatus(BaseModel):
    status: str = Field(description="`ok`, or `stale` while the file on disk cannot be loaded.")


class ModelInfo(BaseModel):
    version: str
    freq: str | None
    series: int
    newest: str = Field(description="The timestamp of the newest value that the model holds.")
    horizon: int
    context: int = Field(description="Steps of history that a forecast reads.")
    covariates: list[dict[str, Any]]
    blend: dict[str, float]
    settings: dict[str, Any]


class ErrorDetail(BaseModel):
    loc: list[str | int] = Field(description="The path to the invalid field.")
    msg: str


class ErrorResponse(BaseModel):
    detail: list[ErrorDetail]


def build_error_response(
    status: int, location: Sequence[str | int], message: str, headers: Mapping[str, str] | None = None
) -> Response:
    """The body is ASCII, since a message may quote text that is not valid Unicode."""
    content = json.dumps({"detail": [{"loc": list(location), "msg": message}]})
    return Response(content, status, headers, "application/json")
