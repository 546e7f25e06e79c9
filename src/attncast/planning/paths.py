"""Sample paths: dependent normal scores, mapped through each step's forecast quantiles."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from attncast.data.panel import Origins, Panel
from attncast.errors import DataError
from attncast.pipeline.fit import FitResult
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_timestamps, describe_forecast
from attncast.pipeline.predict import predict_quantiles
from attncast.planning.series_dependence import JointSampler
from attncast.planning.step_dependence import sample_step_scores

MAX_SCORE = 3.5  # in standard deviations
KNOTS_PER_UNIT = 4
KNOT_SCORES = torch.arange(-MAX_SCORE, MAX_SCORE + 1e-9, 1 / KNOTS_PER_UNIT, dtype=torch.float64)
MAX_SCALE = 4  # of intermittent demand's quantiles
MIN_POOL_SIZE = 500
BLOCK_ELEMENTS = 8_000_000  # in the quantiles that are predicted at a time
CHUNK_ELEMENTS = 500_000  # in the paths that are sampled at a time
MAX_TABLE_ROWS = 50_000_000

# `predict_quantiles` without its model argument, for series that each have their own model.
type QuantilePredictor = Callable[[Panel, Origins, np.ndarray, int], np.ndarray]


def iterate_paths(
    fitted: FitResult,
    forecast_input: ForecastInput,
    steps: np.ndarray,
    path_count: int,
    seed: int,
    joint: bool,
    predict: QuantilePredictor | None,
) -> Iterator[Tensor]:
    """For consecutive chunks of origins: the paths, then the mean, at `steps`, as (origins, steps, paths + 1).

    Unless `joint`, all series use the same scores, which is faster, and right for any statistic of one series.
    """
    random, panel, step_count = np.random.default_rng(seed), forecast_input.panel, steps.shape[1]
    bounds = fitted.model.settings.floor, fitted.model.settings.cap
    pool = sample_step_scores(fitted.calibration_set, step_count, max(path_count, MIN_POOL_SIZE), random)
    sampler = JointSampler(fitted, panel, pool, path_count, random) if joint else None
    knots, fractions = _locate_scores(torch.from_numpy(pool[None, :path_count]))
    predict = predict or partial(predict_quantiles, fitted.model)
    is_intermittent = fitted.model.specification.is_intermittent
    is_count = is_intermittent and not np.nansum(panel.values[panel.get_visible_indices()] % 1)
    generator = torch.Generator().manual_seed(int(random.integers(2**62)))
    for series, quantiles in _iterate_quantiles(predict, forecast_input, steps, path_count):
        if is_intermittent:
            _scale_to_mean(quantiles)
        if sampler:
            knots, fractions = _locate_scores(sampler.sample_scores(series))
        indices, paths = knots.expand(len(series), -1, -1), quantiles.new_empty(len(series), step_count, path_count + 1)
        torch.addcmul(quantiles.gather(2, indices), quantiles.diff().gather(2, indices), fractions, out=paths[..., :-1])
        if is_count:  # rounded up or down at random, which keeps the mean
            paths[..., :-1].add_(torch.rand(fractions.shape, generator=generator)).floor_()
        paths[..., -1] = quantiles[..., -1]
        yield paths.clamp_(*bounds) if bounds != (None, None) else paths


def _scale_to_mean(quantiles: Tensor) -> None:
    """Match the quantiles to the mean. Intermittent demand has much of its mean in a tail that is poorly known."""
    implied_mean = quantiles[..., :-1] @ (-KNOT_SCORES.square() / 2).softmax(0)
    factors = torch.where(implied_mean > 0, quantiles[..., -1] / implied_mean, 1).clamp(0, MAX_SCALE)
    quantiles[..., :-1] *= factors[..., None]


def _locate_scores(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The knot below each score and the fraction of the way to the next, both (series, steps, paths)."""
    positions = ((scores.mT.contiguous() + MAX_SCORE) * KNOTS_PER_UNIT).clamp_(0, len(KNOT_SCORES) - 1.001)
    return positions.long(), positions.frac().double()


def _iterate_quantiles(
    predict: QuantilePredictor, forecast_input: ForecastInput, steps: np.ndarray, path_count: int
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """In chunks: series indices, and their quantiles at KNOT_SCORES, then the mean."""
    panel, origins = forecast_input.panel, forecast_input.origins
    probabilities, step_count = torch.special.ndtr(KNOT_SCORES).numpy(), steps.shape[1]
    block_size = BLOCK_ELEMENTS // (step_count * len(probabilities))
    chunk_size = max(CHUNK_ELEMENTS // (step_count * path_count), 1)
    for first in range(0, origins.size, block_size):
        block, block_steps = origins.take(slice(first, first + block_size)), steps[first : first + block_size]
        quantiles = predict(panel, block, probabilities, int(block_steps.max()) + 1)
        for start in range(0, block.size, chunk_size):
            indices = np.arange(start, min(start + chunk_size, block.size))
            yield block.series[indices], torch.from_numpy(quantiles[indices[:, None], block_steps[indices]])


def build_paths_table(
    fitted: FitResult,
    forecast_input: ForecastInput,
    step_count: int,
    count: int,
    seed: int | None = None,
    predict: QuantilePredictor | None = None,
) -> pd.DataFrame:
    """[unique_id], ds, path and y, with `count` joint paths of every series. `seed` defaults to the model's."""
    panel, origins, model = forecast_input.panel, forecast_input.origins, fitted.model
    seed = model.settings.seed if seed is None else seed
    for name, value, minimum in (("count", count, 1), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise DataError(t"{name} must be a whole number of {minimum} or more, not {value!r}.")
    timestamps, steps = build_forecast_timestamps(forecast_input, 0, step_count)
    horizon = step_count - model.plan.gap
    if (row_count := origins.size * horizon * int(count)) > MAX_TABLE_ROWS:
        raise DataError(
            t"count={count} gives a table of {row_count:,} rows; the limit is {MAX_TABLE_ROWS:,}. "
            t"Ask for fewer paths or series, or use predict_totals."
        )
    chunks = iterate_paths(fitted, forecast_input, steps, int(count), seed, origins.size > 1, predict)
    values = torch.cat([paths[:, -horizon:, :-1].mT for paths in chunks]).numpy()
    table = {} if panel.ids is None else {"unique_id": panel.ids[origins.series].repeat(count * horizon)}
    rows = np.arange(steps.size).reshape(steps.shape)[:, None, -horizon:].repeat(count, 1)
    path_indices = np.broadcast_to(np.arange(count)[:, None], values.shape)
    frame = pd.DataFrame({**table, "ds": timestamps[rows.ravel()], "path": path_indices.ravel(), "y": values.ravel()})
    frame.attrs = describe_forecast(model, forecast_input, step_count, fitted.panel)
    return frame
