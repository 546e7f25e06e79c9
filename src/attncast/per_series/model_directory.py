"""The directory of models that a per-series run writes, and forecasting from it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from attncast.calendar import Calendar
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import validate_config
from attncast.data.loading import load_future_table, load_newer_rows
from attncast.errors import DataError
from attncast.forecast_request import add_id_columns, choose_columns, load_forecast_input
from attncast.forecaster import Forecaster, load
from attncast.formatting import format_list
from attncast.io import ParsedTable, align_table
from attncast.per_series.joint import JointModel, join_models
from attncast.per_series.series_job import STEM_PATTERN, format_skip_reason
from attncast.per_series.tables import concat_forecasts, respell_keys, split_by_series, split_future_table
from attncast.pipeline.forecast_table import ForecastInput, count_forecast_steps
from attncast.planning import TotalsSpec, build_paths_table, build_totals_table
from attncast.runtime import isolate_call
from attncast.translation import translate

MODEL_DIRECTORY = "models"
INDEX_FILE, RECORD_FILE, SHARED_MODEL_FILE = "index.json", "run.json", "model.safetensors"


class ModelIndex(BaseModel):
    """Each series' model file, by id."""

    models: dict[str, Annotated[str, Field(pattern=rf"^{STEM_PATTERN}\.safetensors$")]] = Field(min_length=1)


@dataclass(frozen=True)
class ModelDirectory:
    """Forecasts each series with its own model. `directory[id]` loads that model."""

    path: Path
    files: dict[str, str] = field(repr=False)

    def __getitem__(self, series_id: object) -> Forecaster:
        if (series_id := str(series_id)) not in self.files:
            raise DataError(t"{self.path} has no model for series {series_id!r}.")
        return load(self.path / self.files[series_id])

    @cached_property
    def _first(self) -> Forecaster:
        return self[next(iter(self.files))]

    @property
    def settings(self) -> Settings:
        return self._first.settings

    @property
    def read_options(self) -> ReadOptions:
        return self._first.read_options

    @property
    def calendar(self) -> Calendar:
        return self._first.calendar

    @isolate_call
    def predict(self, data: Any = None, *, future: Any = None, **options: Any) -> pd.DataFrame:
        """As `Forecaster.predict`. A series with no model gets the `linear` fallback, fitted on its rows."""
        return self._predict_each(Forecaster.predict, data, future, options)

    @isolate_call
    def predict_totals(self, data: Any = None, *, future: Any = None, **options: Any) -> pd.DataFrame:
        """As `Forecaster.predict_totals`."""
        spec = TotalsSpec.from_arguments(**_extract_options(options, TotalsSpec._fields))
        if not spec.group_by:
            return self._predict_each(Forecaster.predict_totals, data, future, options | spec._asdict())
        columns = choose_columns(self.settings, **_extract_options(options, ("level", "quantiles", "mean")))
        joint, step_count = self._join_models(data, future, **options)
        return build_totals_table(
            joint.fitted, joint.forecast_input, columns, step_count, spec, joint.predict_quantiles
        )

    @isolate_call
    def sample_paths(
        self, count: int, data: Any = None, *, future: Any = None, seed: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """As `Forecaster.sample_paths`."""
        joint, step_count = self._join_models(data, future, **options)
        table = build_paths_table(joint.fitted, joint.forecast_input, step_count, count, seed, joint.predict_quantiles)
        return add_id_columns(table, joint.forecast_input.panel.schema)

    def _predict_each(
        self, method: Callable[..., pd.DataFrame], data: Any, future: Any, options: dict[str, Any]
    ) -> pd.DataFrame:
        tables, skipped = {}, {}
        requests, notes = self._split_request(data, future, _extract_options(options, ReadOptions.model_fields))
        for series_id, (part, own_future) in requests.items():
            forecaster = self[series_id] if series_id in self.files else None  # a damaged file is no reason to skip
            try:
                table = method(
                    forecaster or self._fit_fallback(part, options.get("cutoff")), part, future=own_future, **options
                )
            except DataError as error:
                skipped[series_id] = format_skip_reason(error, series_id)
            else:
                tables[series_id] = table if forecaster or "fallback" in table else table.assign(fallback="linear")
        frame = concat_forecasts(tables, skipped)
        frame.attrs["notes"] = notes + frame.attrs["notes"]
        return frame

    def _join_models(
        self, data: Any, future: Any, horizon: int | None = None, cutoff: Any = None, **overrides: Any
    ) -> tuple[JointModel, int]:
        """The series' models as one, and the number of steps to forecast."""
        step_count = count_forecast_steps(self._first.fitted.model, horizon)
        parts, inputs, (requests, notes) = [], [], self._split_request(data, future, overrides)
        for series_id, (part, own_future) in requests.items():
            forecaster = self[series_id] if series_id in self.files else self._fit_fallback(part, cutoff)
            try:
                forecast_input = load_forecast_input(forecaster, part, own_future, horizon, cutoff, {})[0]
            except DataError as error:  # it stays in its group, whose total is then marked as not complete
                panel, reason = forecaster.fitted.panel, format_skip_reason(error, series_id)
                forecast_input = ForecastInput(panel, panel.get_end_origins().take(slice(0)), None, {0: reason})
            parts.append(forecaster.fitted)
            inputs.append(forecast_input._replace(notes=(*notes, *forecast_input.notes)))
        if all(own.skipped for own in inputs):
            series_id, reason = next(iter(requests)), inputs[0].skipped[0]
            raise DataError(t"No forecast for series {series_id!r}: {reason}.")
        return join_models(parts, inputs), step_count

    def _split_request(
        self, data: Any, future: Any, overrides: dict[str, Any]
    ) -> tuple[dict[str, tuple[Any, pd.DataFrame | None]], list[str]]:
        """Each series' newer rows and future table, and notes."""
        validate_config(ReadOptions, overrides)
        parts: dict[str, Any] = dict.fromkeys(self.files)
        notes = []
        if data is not None:
            parsed = load_newer_rows(data, self.read_options, self.calendar, overrides)
            parts, notes = respell_keys(split_by_series(parsed), self.files), list(parsed.notes)
        if absent := [series_id for series_id in self.files if series_id not in parts]:
            names = format_list(absent, limit=12)
            notes.append(translate(t"The data has no rows for {names}, which are not forecast."))
        if unknown := [series_id for series_id in parts if series_id not in self.files]:
            names = format_list(unknown)
            notes.append(translate(t"There is no model for {names}, so the fallback is a linear one."))
        futures = split_future_table(parts, load_future_table(future, self.read_options, self.calendar, overrides))
        return {series_id: (part, futures[series_id]) for series_id, part in parts.items()}, notes

    def _fit_fallback(self, part: ParsedTable, cutoff: Any) -> Forecaster:
        part = align_table(part)
        if cutoff is not None:
            part = part.mask_after(part.calendar.parse_timestamp(cutoff))
        return Forecaster(**self.settings.model_dump()).set_params(model="linear", intervals="conformal").fit(part)


def _extract_options(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Remove those of `names` that `options` has, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def load_per_series(path: str | PathLike[str]) -> ModelDirectory:
    """Open the models of a per-series run. `path` is its output directory, or the `models` directory in it."""
    path = Path(path).expanduser()
    directory = path if (path / INDEX_FILE).exists() else path / MODEL_DIRECTORY
    index_path, model_path = directory / INDEX_FILE, path / SHARED_MODEL_FILE
    if _has_newer_shared_model(path):
        raise DataError(t"The last run in {path} fitted one shared model. Load {model_path} instead.")
    try:
        return ModelDirectory(directory, ModelIndex.model_validate_json(index_path.read_bytes()).models)
    except OSError:
        raise DataError(t"{path} holds no finished run. Name a model file, or the --out of a forecast.") from None
    except ValidationError:
        raise DataError(t"{index_path} is damaged. Run the forecast again to rewrite it.") from None


def load_run(path: Path) -> Forecaster | ModelDirectory:
    """The model file at `path`, or the models of the last run into that directory."""
    if not path.is_dir():
        return load(path)
    return load(path / SHARED_MODEL_FILE) if _has_newer_shared_model(path) else load_per_series(path)


def _has_newer_shared_model(directory: Path) -> bool:
    """Both kinds of run write run.json, so it identifies the last one, also after the files were copied."""
    if not (directory / SHARED_MODEL_FILE).exists():
        return False
    try:
        return "series" not in json.loads((directory / RECORD_FILE).read_bytes())
    except OSError, ValueError:
        return not (directory / MODEL_DIRECTORY / INDEX_FILE).exists()
