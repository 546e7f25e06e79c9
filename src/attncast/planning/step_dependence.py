"""Dependence across steps: paths of normal scores that mix resampled held-out errors with draws from a prior."""

import numpy as np
import pandas as pd
import torch

from attncast.pipeline.fit import CalibrationSet

# In the prior, steps j < k have the correlation (PRIOR_PERSISTENCE * (j / k) ** PRIOR_EXPONENT) ** decay. With a decay
# of 1, it is close to a least-squares fit to the validation errors of 65 real series. A random walk has 1 and 0.5.
PRIOR_PERSISTENCE = 0.75
PRIOR_EXPONENT = 0.75
DECAYS = 2 ** np.linspace(-4, 4, 33)  # from a constant error to white noise
PRIOR_STRENGTH = 3  # in held-out forecasts that do not overlap
MAX_MISSING_FRACTION = 0.2  # of the steps of a held-out forecast that is resampled
MAX_BLOCK_CORRELATION = 0.9


def sample_step_scores(
    calibration_set: CalibrationSet, step_count: int, path_count: int, random: np.random.Generator
) -> np.ndarray:
    """(paths, steps). Each step holds the same evenly spaced normal quantiles, so its distribution is exact."""
    errors = normalise_errors(calibration_set)
    length, observed = errors.shape[1], ~np.isnan(errors)
    errors = np.nan_to_num(errors / (np.sqrt(np.nansum(errors**2, 0) / np.maximum(observed.sum(0), 1)) + 1e-9))
    sample_size = min(calibration_set.row_count / length, len(errors))
    decay = _estimate_decay(errors, observed.sum(1), sample_size / (sample_size + PRIOR_STRENGTH))

    # A forecast that reaches past the last row would resample as a path whose error ends early.
    errors = errors[observed.mean(1) >= 1 - MAX_MISSING_FRACTION]
    sample_size = min(sample_size, len(errors))
    weight = sample_size / (sample_size + PRIOR_STRENGTH)
    blocks = np.sqrt(1 - weight) * _sample_prior((-(-step_count // length), -(-path_count // 2), length), decay, random)
    if len(errors):
        blocks += np.sqrt(weight) * errors[random.integers(len(errors), size=blocks.shape[:2])]
    scores = _chain_blocks(blocks)[:, :step_count]
    scores = np.stack([scores, -scores], 1).reshape(-1, step_count)[:path_count]  # antithetic pairs
    return _invert_normal_cdf((np.arange(path_count) + 0.5) / path_count)[scores.argsort(0).argsort(0)]


def normalise_errors(calibration_set: CalibrationSet) -> np.ndarray:
    """The held-out scores with their sizes ranked onto a normal distribution. Signs are kept: a bias is dependence."""
    scores = calibration_set.scores.numpy()
    sizes = pd.Series(np.abs(scores).ravel())
    probabilities = 0.5 + (sizes.rank().to_numpy(float) - 0.5) / (2 * sizes.count())
    return np.sign(scores) * _invert_normal_cdf(probabilities).reshape(scores.shape)


def _invert_normal_cdf(probabilities: np.ndarray) -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy(probabilities)).numpy()


def _estimate_decay(errors: np.ndarray, step_counts: np.ndarray, weight: float) -> float:
    """The decay at which the prior's sums over `step_counts` steps have the variance of the sums of `errors`.

    That variance is shrunk geometrically, with `1 - weight`, towards the one for a decay of 1. A mixture of paths alone
    would not do: a small weight of persistent errors multiplies the variance of independent ones.
    """
    if (step_counts < 2).all() or not errors.any():
        return 1
    powers = np.arange(1, errors.shape[1] + 1) ** (PRIOR_EXPONENT * DECAYS[:, None])
    increments = 1 + 2 * PRIOR_PERSISTENCE ** DECAYS[:, None] * (powers.cumsum(1) / powers - 1)
    variances = increments.cumsum(1) @ np.bincount(step_counts, minlength=errors.shape[1] + 1)[1:]
    variance = np.square(errors.sum(1)).sum() ** weight * np.interp(1, DECAYS, variances) ** (1 - weight)
    return np.interp(-variance, -variances, DECAYS)


def _sample_prior(shape: tuple[int, ...], decay: float, random: np.random.Generator) -> np.ndarray:
    variances, persistence = np.arange(1, shape[-1] + 1) ** (2 * PRIOR_EXPONENT * decay), PRIOR_PERSISTENCE**decay
    walk = (random.normal(size=shape) * np.sqrt(np.diff(variances, prepend=0))).cumsum(-1) / np.sqrt(variances)
    return np.sqrt(persistence) * walk + np.sqrt(1 - persistence) * random.normal(size=shape)


def _chain_blocks(blocks: np.ndarray) -> np.ndarray:
    """Join independent (blocks, paths, steps), so that their means correlate as the two halves of a block do."""
    length, means = blocks.shape[2], blocks.mean(2, keepdims=True)
    halves = blocks[0, :, : (length + 1) // 2].mean(1), blocks[0, :, length // 2 :].mean(1)
    correlation, mean = np.clip(np.corrcoef(halves)[0, 1], 0, MAX_BLOCK_CORRELATION), means[0]
    for block, own_mean in zip(blocks[1:], means[1:], strict=True):
        mean = correlation * mean + np.sqrt(1 - correlation**2) * own_mean
        block += mean - own_mean
    return np.concatenate(blocks, axis=1)
