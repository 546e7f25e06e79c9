"""Updating a fitted model: score it on the new rows, adapt the intervals, then fine-tune.

The weights always stay at least one horizon behind the newest row. Every forecast that reaches a new row
is then out of sample, however few rows an update brings, and there are always rows to validate on.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from attncast.data.events import mask_excluded
from attncast.data.merge import merge_panels
from attncast.data.panel import Origins, Panel
from attncast.data.splits import find_observed_indices, subsample_indices
from attncast.display import Displayable
from attncast.errors import DataError
from attncast.formatting import format_number
from attncast.models.conformal import compute_conformity_scores
from attncast.models.ensemble import Ensemble
from attncast.models.online_calibration import (
    DRIFT_THRESHOLD,
    OnlineResiduals,
    OnlineState,
    adapt_intervals,
    get_recent_row_count,
)
from attncast.models.quantile_grid import MEDIAN_INDEX
from attncast.pipeline.dataloader import iterate_examples, load_examples
from attncast.pipeline.drift import find_drifted_series, find_rescaled_series
from attncast.pipeline.fit import FitResult
from attncast.pipeline.forecast_table import format_series_list
from attncast.pipeline.trainer import fine_tune_members
from attncast.training.parallel import run_parallel, use_single_thread

FINE_TUNING_FRACTION = 0.07  # of the training steps
MIN_ROW_COUNT = 8  # to train on, and as many again to validate on, or one horizon if that is more
ORIGIN_COUNT = 192  # for one series; a panel gets up to five times as many


@dataclass(frozen=True)
class UpdateResult(Displayable):
    """What an update did."""

    rows: int  # values after the newest that the model had
    revised: int  # earlier values that were changed or filled in
    error_ratio: float  # recent absolute errors over the backtest's
    widening: float  # of the intervals, relative to the fitted ones
    old_error: float | None = None  # scaled errors on the newest rows; None if there was no fine-tuning
    new_error: float | None = None
    drifted_series: tuple[int | str, ...] = ()  # ids of the series whose own errors have grown, the worst first

    @property
    def drift(self) -> bool:
        """Whether the errors have grown, over all series or in some."""
        return self.error_ratio > DRIFT_THRESHOLD or bool(self.drifted_series)

    @property
    def kept(self) -> bool:
        """Whether fine-tuned weights replaced the old ones."""
        return self.old_error is not None and self.new_error is not None and self.new_error < self.old_error


@use_single_thread()
def update_model(fitted: FitResult, panel: Panel, *, force: bool = False) -> tuple[FitResult, UpdateResult]:
    """A copy of `fitted` that includes the rows of `panel`. Rows that `panel` lacks are unchanged."""
    merged, first_new_rows, revised_count = merge_panels(fitted.panel, panel, fitted.model.plan)
    panel = mask_excluded(merged, fitted.model.settings)
    factors = find_rescaled_series(mask_excluded(fitted.panel, fitted.model.settings), panel, first_new_rows)
    if len(factors) and not force:
        series, factor = format_series_list(panel, factors.index.to_numpy()), format_number(factors.iloc[0], 3)
        raise DataError(
            t"{series}: the new values are about {factor} times the model's history. Check their unit and their "
            t"column. If they are right, update with --force (force=True)."
        )
    model = copy.deepcopy(fitted.model).extend_scalers(panel, panel.lengths)
    state = _extend_state(fitted, model, panel)
    residuals = _compute_residuals(model, panel, first_new_rows, state)
    state, score_quantiles = adapt_intervals(state, model.calibrator.score_quantiles.double().numpy(), residuals)
    model.calibrator.score_quantiles = torch.from_numpy(score_quantiles).float()
    drifted = [*factors.index, *(find_drifted_series(model, panel, first_new_rows) if panel.ids is not None else ())]
    result = UpdateResult(
        rows=int(np.isfinite(panel.values[panel.get_flat_indices(first_new_rows, panel.lengths)]).sum()),
        revised=revised_count,
        error_ratio=float(state.error_ratio),
        widening=math.exp(state.log_widths.mean()),
        drifted_series=() if panel.ids is None else tuple(panel.ids[drifted].unique().tolist()),
    )

    first_rows = state.first_untrained - panel.starts
    stop_rows = _choose_training_stops(panel, first_rows, max(model.plan.output_length, MIN_ROW_COUNT))
    indices = find_observed_indices(panel, np.where(stop_rows > first_rows, stop_rows, panel.lengths), panel.lengths)
    if model.networks and len(indices):
        tuned, indices = copy.deepcopy(model), subsample_indices(indices, _get_max_origins(panel) // 2)
        fine_tune_members(
            tuned, panel.mask_from(stop_rows), np.maximum(first_rows, 0), FINE_TUNING_FRACTION, refit=False
        )
        old_error, new_error = (_compute_mean_error(candidate, panel, indices) for candidate in (model, tuned))
        result = replace(result, old_error=old_error, new_error=new_error)
        model, state = tuned if result.kept else model, state._replace(first_untrained=panel.starts + stop_rows)
    return replace(fitted, model=model, panel=merged, online_state=state), result


def _get_max_origins(panel: Panel) -> int:
    return ORIGIN_COUNT * min(panel.series_count, 5)


def _choose_training_stops(panel: Panel, first_rows: np.ndarray, min_count: int) -> np.ndarray:
    """Hold out the newest quarter of the rows from `first_rows`, in each series that has enough of them."""
    counts = panel.lengths - first_rows
    return np.where(counts >= 2 * min_count, panel.lengths - np.clip(counts // 4, min_count, 8 * min_count), first_rows)


@torch.no_grad()
def _extend_state(fitted: FitResult, model: Ensemble, panel: Panel) -> OnlineState:
    """The online state, initialised on the first update, with an entry for each series of `panel`."""
    saved, count, row_count = fitted.panel, fitted.panel.series_count, fitted.calibration_set.row_count
    state = fitted.online_state or OnlineState(
        first_untrained=saved.starts + saved.lengths,
        typical_spreads=_compute_mean_spreads(model, saved, np.arange(count), max(row_count // count, 1)),
        typical_errors=fitted.calibration_set.errors.abs().nanmean(0).double().numpy(),
        log_widths=np.zeros(2),
        error_ratio=np.array(1.0),
    )
    spreads = np.append(state.typical_spreads, np.full(panel.series_count - count, np.nan))
    unknown = np.flatnonzero(np.isnan(spreads))
    spreads[unknown] = _compute_mean_spreads(model, panel, unknown, model.plan.context)
    first_untrained = np.append(state.first_untrained, panel.starts[count:])
    return state._replace(first_untrained=first_untrained, typical_spreads=spreads)


def _compute_mean_spreads(model: Ensemble, panel: Panel, series: np.ndarray, row_count: int) -> np.ndarray:
    """The mean spread of windows in the last `row_count` rows of each of `series`; NaN where it is too short."""
    window_count, min_count = int(np.clip(ORIGIN_COUNT // max(len(series), 1), 1, 32)), model.plan.min_observed_count
    is_long = panel.lengths[series] > min_count
    ends = panel.lengths[series[is_long], None]
    offsets = np.linspace(0, 1, window_count) * np.minimum(row_count, (ends - min_count) // 2)
    flat_indices = panel.bounds[series[is_long], None] + ends - 1 - offsets.astype(int)
    means = np.full(len(series), np.nan)
    if is_long.any():
        spreads = torch.cat([scaled.spread for scaled, _ in iterate_examples(model, panel, flat_indices.ravel())])
        means[is_long] = spreads.view(-1, window_count).mean(1).numpy()
    return means


def _predict_chunks(model: Ensemble, panel: Panel, indices: np.ndarray) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The scaled forecasts from the flat `indices`, their targets, and their windows' spreads."""

    @torch.no_grad()
    def predict_chunk(origins: Origins) -> tuple[Tensor, Tensor, Tensor]:
        scaled, targets = load_examples(model, panel, origins)
        targets[scaled.observed_mask.sum(1) < model.min_observed_count] = torch.nan  # forecast by the fallback
        return model.predict_blend(scaled), targets, scaled.spread

    return run_parallel([partial(predict_chunk, origins) for origins in model.split_origins(panel.to_origins(indices))])


def _compute_residuals(model: Ensemble, panel: Panel, first_rows: np.ndarray, state: OnlineState) -> OnlineResiduals:
    """The errors of every step that reaches a row from `first_rows` on, as far back as they affect `state`."""
    length = model.plan.output_length
    first_rows = np.maximum(first_rows, panel.lengths - 6 * get_recent_row_count(length))
    earliest = np.maximum(first_rows - length + 1, state.first_untrained - panel.starts)
    indices = find_observed_indices(panel, np.where(first_rows < panel.lengths, earliest, first_rows), panel.lengths)
    sampled = subsample_indices(indices, _get_max_origins(panel))
    scores, errors = [torch.zeros(0, length)], [torch.zeros(0, length, dtype=torch.float64)]
    for forecast, targets, spread in _predict_chunks(model, panel, sampled):
        scores.append(compute_conformity_scores(forecast, targets))
        errors.append((targets - forecast[..., MEDIAN_INDEX]).abs() * spread)
    score_matrix, origins = torch.cat(scores).numpy(), panel.to_origins(sampled)
    is_new = origins.rows[:, None] + np.arange(length) >= first_rows[origins.series, None]
    origin_indices, steps = np.nonzero(is_new & ~np.isnan(score_matrix))
    return OnlineResiduals(
        positions=panel.to_positions(origins)[origin_indices] + steps,
        steps=steps,
        scores=score_matrix[origin_indices, steps],
        errors=torch.cat(errors).numpy()[origin_indices, steps],
        typical_errors=state.typical_spreads[origins.series[origin_indices]] * state.typical_errors[steps],
        weight=len(indices) / max(len(sampled), 1) / panel.series_count,
    )


def _compute_mean_error(model: Ensemble, panel: Panel, indices: np.ndarray) -> float | None:
    chunks = _predict_chunks(model, panel, indices)
    residuals = torch.cat([targets - forecast[..., MEDIAN_INDEX] for forecast, targets, _ in chunks])
    error = (residuals.square() if model.settings.loss == "mse" else residuals.abs()).nanmean().item()
    return None if math.isnan(error) else error
