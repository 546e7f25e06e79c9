"""The model file: safetensors, with JSON in its header. It holds data only, never code."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from attncast.calendar import Calendar
from attncast.config.read_options import ReadOptions
from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.io.schema import TableSchema
from attncast.models.ensemble import Ensemble
from attncast.models.online_calibration import OnlineState
from attncast.models.preprocessing import SeriesScalers
from attncast.models.specification import Specification
from attncast.pipeline.fit import CalibrationSet, FitResult
from attncast.serialization import format_1
from attncast.serialization.shared_weights import (
    DIGEST_PATTERN,
    compute_checksum,
    read_shared_weights,
    remove_shared_weights,
)
from attncast.serialization.validation import limit_parameters, validate_calendar, validate_panel, validate_range
from attncast.training.loop import Epoch

FORMAT_VERSION = 2
MAX_BYTES = 2 * 1024**3
MAX_HEADER_BYTES = 32 * 1024**2
SAVED_ROWS = 20_000  # shared among the series
PANEL_ARRAYS = ("starts", "bounds", "lengths", "values", "covariates", "first_negative")


class Header(BaseModel):
    specification: Specification
    read_options: ReadOptions
    ids: list[int] | list[str] | None
    latest: str | None
    table_schema: TableSchema = TableSchema()
    calendar: Calendar | None = None  # of the saved rows, where an update has added a change of UTC offset
    calibration_row_count: int
    training_history: dict[str, list[Epoch]]
    shared_weights: str | None = Field(None, pattern=DIGEST_PATTERN)  # if the pre-trained ones are in another file


def serialize_model(fitted: FitResult, read_options: ReadOptions, shared_digests: Collection[str] = ()) -> bytes:
    """The pre-trained weights are left out if their digest is among `shared_digests`."""
    model, calibration = fitted.model, fitted.calibration_set._asdict()
    row_count = calibration.pop("row_count")
    # Twice the context lets an update score the model on new rows, and train on windows that end in them.
    min_row_count = 2 * model.context_length + model.plan.output_length
    panel = fitted.panel.keep_last_rows(max(min_row_count, SAVED_ROWS // fitted.panel.series_count))
    groups: dict[str, dict[str, Any]] = {
        "model": model.state_dict(),
        "panel": {name: getattr(panel, name).copy() for name in PANEL_ARRAYS},
        "calibration": calibration,
        "online": fitted.online_state._asdict() if fitted.online_state else {},
    }
    arrays = {f"{prefix}.{name}": array for prefix, group in groups.items() for name, array in group.items()}
    arrays["scalers"] = model.scalers.select(panel)
    tensors = {name: torch.as_tensor(array).contiguous().clone() for name, array in arrays.items()}
    tensors, shared_digest = remove_shared_weights(tensors, shared_digests)
    ids = panel.ids
    header = Header(
        specification=model.specification,
        read_options=read_options,
        ids=None if ids is None else (ids if pd.api.types.is_integer_dtype(ids) else ids.astype(str)).tolist(),
        latest=None if panel.latest is None else panel.latest.isoformat(),
        table_schema=panel.schema,
        calendar=None if panel.calendar == model.specification.calendar else panel.calendar,
        calibration_row_count=row_count,
        training_history=fitted.training_history,
        shared_weights=shared_digest,
    ).model_dump_json()
    envelope = {"format": FORMAT_VERSION, "checksum": compute_checksum(header, tensors), "header": header}
    return safetensors.torch.save(tensors, {"attncast": json.dumps(envelope)})


def read_model(path: Path) -> tuple[FitResult, ReadOptions]:
    try:
        envelope, content = _read_envelope(path)
        tensors, fields = safetensors.torch.load(content), json.loads(envelope["header"])
        if envelope["checksum"] != compute_checksum(envelope["header"], tensors):
            raise DataError(t"{path} was altered or damaged after it was saved: its checksum does not match.")
        if envelope["format"] == 1:
            tensors, fields = format_1.upgrade_tensors(tensors), format_1.upgrade_header(fields)
        if (settings := fields["specification"]["settings"])["device"] == "cuda":
            settings["device"] = "auto"  # the machine that loads a model may have no GPU
        header = Header.model_validate(fields)
        if header.shared_weights:
            tensors |= read_shared_weights(path.resolve().parent, header.shared_weights)
        return _build_fit_result(header, tensors), header.read_options
    except DataError:
        raise
    except OSError as error:
        raise DataError(t"Cannot read the model {path}: {error.strerror}.") from None
    except Exception as error:  # a foreign file can fail in any of the libraries, each with its own exception
        raise DataError(t"{path} is truncated, damaged or not an attncast model ({error!s:.200}).") from None


def _read_envelope(path: Path) -> tuple[dict[str, Any], bytes]:
    """Validate the envelope, then read the whole file. A memory map would crash if the file were truncated."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES:
            raise DataError(t"{path} has {size:,} bytes, and is larger than a model file's limit of {MAX_BYTES:,}.")
        header_length = int.from_bytes(file.read(8), "little")
        validate_range("header length", header_length, 1, min(size - 8, MAX_HEADER_BYTES))
        envelope = json.loads(json.loads(file.read(header_length))["__metadata__"]["attncast"])
        if (version := envelope["format"]) > FORMAT_VERSION:
            raise DataError(t"{path} has format {version}, and this attncast reads up to {FORMAT_VERSION}. Upgrade it.")
        file.seek(0)
        return envelope, file.read(size)


def _build_fit_result(header: Header, tensors: dict[str, Tensor]) -> FitResult:
    specification, weights = header.specification, _get_group("model", tensors)
    calendar = header.calendar or specification.calendar
    for own_calendar in filter(None, (calendar, specification.calendar, header.table_schema.source_calendar)):
        validate_calendar(own_calendar)
    output_length = specification.plan.output_length
    validate_range("calibrator rows", len(weights["calibrator.score_quantiles"]), output_length, output_length)
    panel = Panel(
        calendar=calendar,
        ids=None if header.ids is None else pd.Index(header.ids),
        latest=None if header.latest is None else calendar.parse_timestamp(header.latest),
        schema=header.table_schema,
        **{name: tensors[f"panel.{name}"].numpy() for name in PANEL_ARRAYS},
    )
    scalers = SeriesScalers(panel.ids, tensors["scalers"].numpy())
    validate_panel(panel, scalers.values, len(specification.covariates))
    with limit_parameters(weights):
        model = Ensemble(specification, scalers)
    model.load_state_dict(weights)
    calibration_set = CalibrationSet(**_get_group("calibration", tensors), row_count=header.calibration_row_count)
    online = {name: tensor.numpy() for name, tensor in _get_group("online", tensors).items()}
    online_state = OnlineState(**online) if online else None
    return FitResult(model, panel, calibration_set, header.training_history, online_state=online_state)


def _get_group(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
