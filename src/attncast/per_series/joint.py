"""Several series' own models as one, so that their sample paths depend on each other as their errors did."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from attncast.data.panel import Origins, Panel
from attncast.errors import DataError
from attncast.pipeline.fit import CalibrationSet, FitResult
from attncast.pipeline.forecast_table import ForecastInput
from attncast.pipeline.predict import predict_quantiles


class JointModel(NamedTuple):
    """Series `index` of `fitted` and of `forecast_input` is the one series of `parts[index]`."""

    parts: Sequence[FitResult]
    fitted: FitResult  # the first part's model, with every part's rows and held-out errors
    forecast_input: ForecastInput

    def predict_quantiles(self, panel: Panel, origins: Origins, probabilities: np.ndarray, count: int) -> np.ndarray:
        """As `pipeline.predict.predict_quantiles`, with each origin's own model."""
        forecasts = [
            predict_quantiles(
                self.parts[series[0]].model, panel.select_series(series), Origins(0 * series, row), probabilities, count
            )
            for series, row in zip(origins.series[:, None], origins.rows[:, None], strict=True)
        ]
        return np.concatenate(forecasts)


def join_models(parts: Sequence[FitResult], inputs: Sequence[ForecastInput]) -> JointModel:
    shapes = {
        (part.panel.calendar.freq, part.panel.covariates.shape[1], part.model.plan.output_length) for part in parts
    }
    if len(shapes) > 1:
        raise DataError("The models come from runs with different settings. Fit them again in one run to combine them.")
    sets = [part.calibration_set for part in parts]
    calibration_set = CalibrationSet(
        errors=torch.cat([own.errors for own in sets]),
        scores=torch.cat([own.scores for own in sets]),
        series=torch.cat([torch.full_like(own.series, index) for index, own in enumerate(sets)]),
        positions=torch.cat([own.positions for own in sets]),
        row_count=sum(own.row_count for own in sets),
    )
    series = np.flatnonzero([own.origins.size for own in inputs])
    forecast_input = ForecastInput(
        panel=_stack_panels([own.panel for own in inputs]),
        origins=Origins(series, np.concatenate([own.origins.rows for own in inputs])),
        last_timestamp=max((own.last_timestamp for own in inputs if own.last_timestamp is not None), default=None),
        skipped={index: own.skipped[0] for index, own in enumerate(inputs) if own.skipped},
        notes=tuple(dict.fromkeys(note for own in inputs for note in own.notes)),
    )
    fitted = FitResult(parts[0].model, _stack_panels([part.panel for part in parts]), calibration_set)
    return JointModel(parts, fitted, forecast_input)


def _stack_panels(panels: Sequence[Panel]) -> Panel:
    """One panel from panels of one series each."""
    first, schemas = panels[0], [panel.schema for panel in panels]
    assert first.ids is not None
    labels = {
        name: {key: label for schema in schemas for key, label in schema.static_labels.get(name, {}).items()}
        for name in first.schema.static_labels
    }
    id_parts = {key: parts for schema in schemas for key, parts in schema.id_parts.items()}
    names = "starts", "lengths", "values", "covariates", "first_negative"
    return replace(
        first,
        ids=first.ids.append([panel.ids for panel in panels[1:]]),
        bounds=np.cumsum([0, *(len(panel.values) for panel in panels)]),
        latest=max(filter(None, (panel.latest for panel in panels)), default=None),
        schema=first.schema.model_copy(update={"static_labels": labels, "id_parts": id_parts}),
        stock_outs=None,
        **{name: np.concatenate([getattr(panel, name) for panel in panels]) for name in names},
    )
