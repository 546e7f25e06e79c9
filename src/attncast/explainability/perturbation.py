"""Model-agnostic explanations: perturb part of the input, and measure the change in the median forecast."""

import numpy as np
import torch

from attncast.data.panel import Origins, Panel
from attncast.models.ensemble import Ensemble
from attncast.models.preprocessing import WindowTensors
from attncast.models.quantile_grid import MEDIAN_INDEX

PERMUTATION_BUDGET = 30  # forecasts, shared among the covariates; each gets at least one for each origin


def compute_masking_effects(
    model: Ensemble, panel: Panel, origins: Origins, segment_lags: np.ndarray, mask_count: int
) -> np.ndarray:
    """The mean absolute change when a segment is set to its window's mean: (origins, segments).

    Adjacent segments share one of `mask_count` masks, and its effect.
    """
    segment_masks = np.arange(len(segment_lags)) * mask_count // len(segment_lags)
    step_masks = np.full(max(model.context_length, segment_lags.max()), -1)
    step_masks[np.arange(model.plan.segment) - segment_lags[:, None]] = segment_masks[:, None]
    # Each origin is repeated once for each mask, and a last time unmasked.
    copies = origins.take(np.arange(origins.size).repeat(mask_count + 1))
    medians, offset = [], 0
    for chunk in model.split_origins(copies):
        windows = model.cut_windows(panel, chunk)
        history = windows.history.numpy()
        observed_mask, window = ~np.isnan(history), slice(-model.plan.windows[-1], None)
        mean = np.nansum(history[:, window], 1) / np.maximum(observed_mask[:, window].sum(1), 1)
        mask = step_masks[-history.shape[1] :] == (offset + np.arange(chunk.size))[:, None] % (mask_count + 1)
        np.copyto(history, mean[:, None], where=mask & observed_mask)
        medians.append(_predict_medians(model, windows))
        offset += chunk.size
    forecasts = np.concatenate(medians).reshape(origins.size, mask_count + 1, -1)
    changes = np.abs(forecasts[:, :-1] - forecasts[:, -1:]).mean(2)
    return (changes / np.bincount(segment_masks))[:, segment_masks]


def compute_covariate_importance(model: Ensemble, panel: Panel, origins: Origins) -> np.ndarray:
    """The mean absolute change when a covariate's values are sampled from its own column: (covariates,)."""
    covariates, generator = model.specification.covariates, np.random.default_rng(model.settings.seed)
    draw_count = max(PERMUTATION_BUDGET // (len(covariates) * origins.size), 1)
    references = np.concatenate(
        [_predict_medians(model, model.cut_windows(panel, part)) for part in model.split_origins(origins)]
    )
    # Each origin is repeated once for each draw of each covariate.
    shape = origins.size, draw_count, len(covariates)
    copies, medians, offset = origins.take(np.arange(origins.size).repeat(draw_count * len(covariates))), [], 0
    for chunk in model.split_origins(copies):
        windows = model.cut_windows(panel, chunk)
        for index, covariate in enumerate(covariates):
            channel = sum(other.role == covariate.role for other in covariates[:index])
            inputs = getattr(windows, covariate.role).numpy()[(index - offset) % len(covariates) :: len(covariates)]
            inputs[..., channel] = generator.choice(panel.filled_covariates[:, index], inputs.shape[:-1])
        medians.append(_predict_medians(model, windows))
        offset += chunk.size
    return np.abs(np.concatenate(medians).reshape(*shape, -1) - references[:, None, None]).mean((0, 1, 3))


@torch.no_grad()
def _predict_medians(model: Ensemble, windows: WindowTensors) -> np.ndarray:
    return model(*windows)[:, model.plan.gap :, MEDIAN_INDEX].numpy()
