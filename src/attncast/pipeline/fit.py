"""Fitting: train on the early rows, weight and calibrate on the validation rows, then fine-tune on both."""

import copy
import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attncast.config.settings import Settings
from attncast.data.covariates import Covariate
from attncast.data.events import load_events
from attncast.data.panel import Origins, Panel
from attncast.data.plan import LARGE_PANEL_SERIES, Plan, choose_plan
from attncast.data.scalers import choose_transform, compute_covariate_scales, estimate_fallback_scale, is_intermittent
from attncast.data.splits import compute_split_lengths, find_observed_indices, subsample_indices
from attncast.effects.model import EffectModel
from attncast.errors import DataError
from attncast.models.conformal import OVERLAP_EXPONENT, compute_conformity_scores
from attncast.models.ensemble import Ensemble
from attncast.models.members import choose_members
from attncast.models.online_calibration import OnlineState
from attncast.models.quantile_grid import MEDIAN_INDEX, QUANTILE_GRID
from attncast.models.specification import Specification
from attncast.pipeline.dataloader import load_examples
from attncast.pipeline.trainer import Progress, fine_tune_members, fit_members, ignore_progress
from attncast.training.loop import Epoch
from attncast.training.parallel import run_parallel

CALIBRATION_ORIGINS = 600  # for one series; a panel gets up to five times as many
LEADER_CALIBRATION_ORIGINS = 96  # the pre-trained network costs more for each, and needs less correction
ORIGINS_PER_HORIZON = 6  # that it needs from a short series
LEADER_PRIOR_FACTOR = 6.0  # how much more a blend with a leader is shrunk towards its prior weights
MAX_SAMPLE_SIZE = 200.0  # effective, since all held-out errors come from one period
HALF_WEIGHT_WINDOWS = 400  # training windows at which a trained member has half its prior weight
MAX_MEMBER_COVARIATES = 8  # in `auto`, among those with an effect; a trained member would overfit the others
FINE_TUNING_FRACTION = 0.15  # of the training steps


class MemberForecasts(NamedTuple):
    """The members' scaled forecasts of rows that they had not been trained on."""

    forecasts: Tensor  # (origins, members, steps, grid + 1)
    targets: Tensor  # (origins, steps)
    series: Tensor
    positions: Tensor
    row_count: int


class CalibrationSet(NamedTuple):
    """How the blend of those forecasts fared."""

    errors: Tensor  # (origins, steps) of the median, in scaled units; NaN where there is no target
    scores: Tensor  # (origins, steps) conformity scores
    series: Tensor  # (origins,) the series' index
    positions: Tensor  # (origins,) of the first step, on the calendar's grid
    row_count: int  # distinct rows that the origins were sampled from


@dataclass(frozen=True)
class FitResult:
    model: Ensemble
    panel: Panel  # the rows that the model has been given
    calibration_set: CalibrationSet
    training_history: dict[str, list[Epoch]] = field(default_factory=dict)
    training_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # before validation; not saved
    online_state: OnlineState | None = None  # set by updates
    member_forecasts: MemberForecasts | None = None  # not saved


def fit_model(
    panel: Panel,
    settings: Settings,
    covariates: tuple[Covariate, ...] = (),
    plan: Plan | None = None,
    progress: Progress = ignore_progress,
) -> FitResult:
    """Fit on the visible rows of `panel`. Masked rows have no effect."""
    if settings.holidays and not panel.calendar.supports_holidays:
        frequency = panel.calendar.describe()
        raise DataError(t"holidays needs a row for each quarter or finer, but the data is {frequency}.")
    settings = load_events(settings, panel.calendar)
    plan = plan or choose_plan(panel, settings)
    first_validation_rows = compute_split_lengths(panel.lengths, settings.validation_fraction, plan.output_length)
    if settings.gap >= max((row_count := first_validation_rows.max()) - 1, 1):
        raise DataError(t"gap={settings.gap} leaves nothing of the {row_count:,} training rows.")
    training_rows = np.maximum(first_validation_rows - settings.gap, np.minimum(first_validation_rows, 2))
    training_panel, transform = panel.mask_from(training_rows), choose_transform(panel, plan, settings)
    effects = EffectModel(panel.calendar, settings, plan, covariates)
    effects.fit(training_panel)
    specification = Specification(
        settings=settings,
        calendar=panel.calendar,
        plan=plan,
        covariates=covariates,
        transform=transform,
        fallback_spread=estimate_fallback_scale(training_panel, transform),
        members=choose_members(settings, plan),
        hidden_covariates=effects.list_minor_covariates(MAX_MEMBER_COVARIATES) if settings.model == "auto" else (),
        is_intermittent=is_intermittent(panel),
        is_percent=panel.is_percent,
    )
    model = Ensemble(specification).extend_scalers(panel, training_rows)
    model.preprocessor.effects = effects.eval()
    covariate_scales = torch.from_numpy(compute_covariate_scales(training_panel))
    for features in (model.preprocessor.future, model.preprocessor.past, model.preprocessor.static):
        features.fit(covariate_scales)

    fraction = 0.7 if plan.network_count else 0.3  # of the time, before calibration
    history = fit_members(model, training_panel, panel, first_validation_rows, lambda done: progress(fraction * done))
    model, calibration_set, member_forecasts = _calibrate_and_fine_tune(
        model, panel, first_validation_rows, None, lambda done: progress(fraction + (1 - fraction) * done)
    )
    return FitResult(model, panel, calibration_set, history, training_rows, member_forecasts=member_forecasts)


def calibrate_and_refit(
    fitted: FitResult, panel: Panel, first_new_rows: np.ndarray, progress: Progress = ignore_progress
) -> FitResult:
    """A copy of `fitted` that is calibrated on the rows from `first_new_rows` on, then fine-tuned on them."""
    model, calibration_set, member_forecasts = _calibrate_and_fine_tune(
        copy.deepcopy(fitted.model), panel, first_new_rows, fitted.member_forecasts, progress
    )
    return replace(fitted, model=model, panel=panel, calibration_set=calibration_set, member_forecasts=member_forecasts)


def _calibrate_and_fine_tune(
    model: Ensemble, panel: Panel, first_new_rows: np.ndarray, earlier: MemberForecasts | None, progress: Progress
) -> tuple[Ensemble, CalibrationSet, MemberForecasts]:
    model = model.extend_scalers(panel, first_new_rows)
    held_out = _predict_held_out_rows(model, panel, first_new_rows, lambda done: progress(done / 2))
    if earlier:
        tensors = map(torch.cat, zip(earlier[:-1], held_out[:-1], strict=True))
        held_out = MemberForecasts._make([*tensors, earlier.row_count + held_out.row_count])
    calibration_set = _calibrate_model(
        model, held_out, int(np.maximum(first_new_rows - model.plan.output_length, 0).sum())
    )
    fine_tune_members(
        model, panel, first_new_rows, FINE_TUNING_FRACTION, progress=lambda done: progress((1 + done) / 2)
    )
    return model, calibration_set, held_out


def _predict_held_out_rows(
    model: Ensemble, panel: Panel, first_new_rows: np.ndarray, progress: Progress
) -> MemberForecasts:
    """Each member's forecasts from origins sampled evenly from the new rows."""
    indices = find_observed_indices(panel, first_new_rows, panel.lengths)
    origin_count = LEADER_CALIBRATION_ORIGINS if model.leader_name else CALIBRATION_ORIGINS
    max_count = round(origin_count * min(panel.series_count, 5) / model.plan.horizon_factor**0.5)
    if model.leader_name and panel.series_count == 1:  # adjacent origins share nearly all their targets
        max_count = min(max_count, math.ceil(len(indices) / max(model.plan.output_length // ORIGINS_PER_HORIZON, 1)))
    origins = panel.to_origins(subsample_indices(indices, max_count))

    @torch.no_grad()
    def predict_chunk(chunk: Origins) -> tuple[Tensor, Tensor]:
        windows, targets = load_examples(model, panel, chunk)
        return model.predict_members(windows), targets

    empty = torch.zeros(0, len(model.members), model.plan.output_length, len(QUANTILE_GRID) + 1)
    chunks = run_parallel([partial(predict_chunk, chunk) for chunk in model.split_origins(origins)], progress=progress)
    forecasts, targets = map(torch.cat, zip((empty, empty[:, 0, :, 0]), *chunks, strict=True))
    series, positions = torch.from_numpy(origins.series), torch.from_numpy(panel.to_positions(origins))
    return MemberForecasts(forecasts, targets, series, positions, len(indices))


def _calibrate_model(model: Ensemble, held_out: MemberForecasts, training_window_count: int) -> CalibrationSet:
    """Fit the blend weights and the calibrator."""
    (forecasts, targets, series, positions, row_count), steps = held_out, model.plan.output_length
    training_weight = max(training_window_count**2 / (training_window_count**2 + HALF_WEIGHT_WINDOWS**2), 1e-4)
    prior = np.array([member.get_prior_weight(training_weight) for member in model.members.values()])
    sample_size = min(min(row_count, len(targets) * steps) / steps**OVERLAP_EXPONENT, MAX_SAMPLE_SIZE)
    if model.leader_name:
        sample_size *= min(len(series.unique()), LARGE_PANEL_SERIES) / LEADER_PRIOR_FACTOR
    model.blend.fit(forecasts, targets, sample_size, prior, squared=model.settings.loss == "mse")
    blended = model.blend_forecasts(forecasts)
    scores = compute_conformity_scores(blended, targets)
    if model.settings.intervals == "conformal":
        model.calibrator.fit(scores, row_count)
    return CalibrationSet(targets - blended[..., MEDIAN_INDEX], scores, series, positions, row_count)
