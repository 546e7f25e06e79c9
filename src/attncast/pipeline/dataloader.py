"""Training examples: the origins to train on, and their windows and targets."""

import numpy as np
import torch
from torch import Tensor

from attncast.data.panel import Origins, Panel
from attncast.data.splits import find_observed_indices
from attncast.data.windows import cut_values
from attncast.errors import DataError
from attncast.models.ensemble import Ensemble
from attncast.models.members.base import Examples
from attncast.models.preprocessing import ScaledWindows


def iterate_examples(
    model: Ensemble, panel: Panel, flat_indices: np.ndarray, raw_length: int | None = None
) -> Examples:
    """The scaled windows before the origins at `flat_indices`, with their scaled targets, in chunks."""
    for origins in model.split_origins(panel.to_origins(flat_indices), raw_length):
        yield load_examples(model, panel, origins, raw_length, is_training=True)


def load_examples(
    model: Ensemble, panel: Panel, origins: Origins, raw_length: int | None = None, is_training: bool = False
) -> tuple[ScaledWindows, Tensor]:
    windows = model.preprocessor(model.cut_windows(panel, origins, raw_length), is_training)
    targets = windows.scale_targets(torch.from_numpy(cut_values(panel, origins, model.plan.output_length)))
    if model.plan.guided and model.reads_smoother:
        windows = model.add_smoother_forecast(windows)
    return windows, targets


def select_training_indices(model: Ensemble, panel: Panel) -> np.ndarray:
    """The origins that follow a whole window, or a quarter or half of a short series."""
    settings, window = model.settings, model.plan.windows[-1]
    first_rows = np.minimum(window, panel.lengths // (4 if settings.mark_gaps else 2))
    indices = find_observed_indices(panel, first_rows, panel.lengths, settings.stride)
    if settings.fill != "skip":
        return indices
    missing_counts = np.append(0, np.cumsum(np.isnan(panel.values)))
    window_starts = np.maximum(indices - window, panel.bounds[panel.to_origins(indices).series])
    complete = indices[missing_counts[indices] == missing_counts[window_starts]]
    if len(indices) and not len(complete):
        raise DataError(t"fill=skip leaves nothing to train on: every window of {window} steps has a gap.")
    return complete
