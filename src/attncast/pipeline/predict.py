"""Forecasting from any origins of a panel, for any number of steps."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from attncast.data.panel import Origins, Panel
from attncast.models.ensemble import Ensemble
from attncast.models.preprocessing import WindowTensors
from attncast.models.quantile_grid import MEDIAN_INDEX, build_interpolation_matrix
from attncast.pipeline.quantiles import QuantileColumns, QuantileForecast
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.training.parallel import run_parallel

WIDENING_EXPONENTS = (0.1, 0.5)  # bounds on the power of the step by which intervals grow past the trained horizon


def predict_quantiles(
    model: Ensemble,
    panel: Panel,
    origins: Origins,
    probabilities: np.ndarray,
    step_count: int | None = None,
    progress: Progress = ignore_progress,
) -> np.ndarray:
    """The quantiles at `probabilities`, then the mean: (origins, steps, probabilities + 1).

    Steps count from the origin, so they include those before the lead time.
    """
    step_count = step_count or model.plan.output_length
    model, matrix = scale_new_series(model, panel, origins), build_interpolation_matrix(probabilities)
    panel = model.effects.mask_panel(panel)
    jobs = [partial(_predict_chunk, model, panel, chunk, step_count, matrix) for chunk in model.split_origins(origins)]
    return np.concatenate([np.zeros((0, step_count, len(probabilities) + 1)), *run_parallel(jobs, progress=progress)])


def predict_columns(
    model: Ensemble,
    panel: Panel,
    origins: Origins,
    columns: QuantileColumns,
    step_count: int | None = None,
    progress: Progress = ignore_progress,
) -> QuantileForecast:
    """Each column's values, shaped (origins, steps)."""
    values = predict_quantiles(model, panel, origins, columns.probabilities, step_count, progress)
    indices = columns.get_indices(model.specification.is_intermittent)
    return QuantileForecast({name: values[..., index] for name, index in indices.items()})


def scale_new_series(model: Ensemble, panel: Panel, origins: Origins) -> Ensemble:
    """`model` with a scaler for each series that it was not trained on, fitted before that series' first origin."""
    first_rows = panel.lengths.copy()
    np.minimum.at(first_rows, origins.series, origins.rows)
    return model.extend_scalers(panel, first_rows)


@torch.inference_mode()
def _predict_chunk(model: Ensemble, panel: Panel, origins: Origins, step_count: int, matrix: Tensor) -> np.ndarray:
    windows = model.cut_windows(panel, origins)
    grid = model(*windows)
    if step_count > model.plan.output_length:
        grid = torch.from_numpy(_roll_forward(model, panel, origins, windows, grid.numpy(), step_count))
    return model.read_quantiles(grid[:, :step_count], matrix, windows).numpy()


def _roll_forward(
    model: Ensemble, panel: Panel, origins: Origins, windows: WindowTensors, grid: np.ndarray, step_count: int
) -> np.ndarray:
    """Extend `grid` past the trained horizon by feeding the median back, and extrapolate the intervals' growth."""
    length = model.plan.output_length
    medians = [grid[..., MEDIAN_INDEX]]
    for offset in range(length, step_count, length):
        shifted = model.cut_windows(panel, Origins(origins.series, origins.rows + offset))
        windows = windows._replace(
            history=torch.cat([windows.history, torch.from_numpy(medians[-1])], 1)[:, length:],
            past=torch.cat([windows.past, windows.past[:, -1:].expand(-1, length, -1)], 1)[:, length:],
            clock=shifted.clock,
            future=shifted.future,
            skipped=torch.zeros_like(windows.skipped),
        )
        medians.append(model(*windows)[..., MEDIAN_INDEX].numpy())

    distances = grid - grid[..., MEDIAN_INDEX, None]
    early, late = distances[:, : (length + 1) // 2], distances[:, length // 2 :]
    early, late = early.mean(1, keepdims=True), late.mean(1, keepdims=True)
    early_width, late_width = (np.ptp(half[..., :-1], axis=-1, keepdims=True) + 1e-300 for half in (early, late))
    # The two halves are centred on 1/4 and 3/4 of the horizon, a ratio of 3.
    exponent = np.log(late_width / early_width) / np.log(3) if length > 1 else WIDENING_EXPONENTS[1]
    steps = np.arange(length + 1, len(medians) * length + 1)[:, None]
    growth = (steps / (0.75 * length + 0.25)) ** np.clip(exponent, *WIDENING_EXPONENTS)
    return np.concatenate([grid, np.concatenate(medians[1:], 1)[..., None] + late * growth], 1)
