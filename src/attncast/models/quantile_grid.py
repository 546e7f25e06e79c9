"""A forecast distribution as a tensor: its quantiles at QUANTILE_GRID, then its mean, along the last dimension.

Between and beyond its quantiles, a distribution is linear in the normal score of the probability.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor, nn

from attncast.training.losses import HIGH, LOW, MEAN, MEDIAN

_LOWER_LEVELS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4)
QUANTILE_GRID = np.array([*_LOWER_LEVELS, 0.5, *(1 - level for level in reversed(_LOWER_LEVELS))])
MEDIAN_INDEX = len(_LOWER_LEVELS)
LOW_INDEX = _LOWER_LEVELS.index(0.1)
HIGH_INDEX = len(QUANTILE_GRID) - 1 - LOW_INDEX
DECILE_Z_SCORE = 1.2816
MIN_GAP = 1e-7  # in scaled units, for each unit of the normal score


def compute_normal_scores(probabilities: np.ndarray) -> np.ndarray:
    """Normal quantiles, in units of the ninth decile."""
    return np.array([NormalDist().inv_cdf(probability) for probability in probabilities]) / NormalDist().inv_cdf(0.9)


NORMAL_SCORES = compute_normal_scores(QUANTILE_GRID)
SCORES = torch.from_numpy(NORMAL_SCORES).float()
_SCORE_GAPS = SCORES.diff()
# The first and the last segment extend without bound.
_MIN_FRACTIONS = nn.functional.pad(0 * _SCORE_GAPS[1:], (1, 0), value=-torch.inf)
_MAX_FRACTIONS = 1 - _MIN_FRACTIONS.flip(0)
_PROBABILITY_EDGES = np.r_[0, (QUANTILE_GRID[1:] + QUANTILE_GRID[:-1]) / 2, 1]
_TRAPEZOID_WEIGHTS = torch.from_numpy(np.diff(_PROBABILITY_EDGES)).float()


def expand_deciles(channels: Tensor) -> Tensor:
    """From the channels MEDIAN, LOW, HIGH and MEAN to the grid, with a normal shape on each side of the median."""
    median = channels[..., MEDIAN, None]
    distances = torch.where(SCORES < 0, median - channels[..., LOW, None], channels[..., HIGH, None] - median)
    return torch.cat([median + SCORES * distances, channels[..., MEAN, None]], -1)


def append_mean(quantiles: Tensor) -> Tensor:
    return torch.cat([quantiles, (quantiles * _TRAPEZOID_WEIGHTS).sum(-1, keepdim=True)], -1)


def get_decile_range(grid: Tensor) -> Tensor:
    return grid[..., HIGH_INDEX, None] - grid[..., LOW_INDEX, None]


def enforce_min_spread(grid: Tensor, range_fraction: float) -> Tensor:
    """Keep each quantile at least `range_fraction` of the decile range, times its normal score, from the median."""
    median = grid[..., MEDIAN_INDEX, None]
    min_distances = (range_fraction * get_decile_range(grid).abs() + MIN_GAP) * SCORES.abs()
    distances = torch.maximum((grid[..., :-1] - median) * SCORES.sign(), min_distances)
    return torch.cat([median + distances * SCORES.sign(), grid[..., -1:]], -1)


def _compute_fractions(values: Tensor, starts: Tensor, gaps: Tensor) -> Tensor:
    """How far `values` reach into each segment between two quantiles."""
    return torch.minimum(torch.maximum((values[..., None] - starts) / gaps, _MIN_FRACTIONS), _MAX_FRACTIONS)


def evaluate_quantiles(grid: Tensor, scores: Tensor) -> Tensor:
    """The quantiles of `grid` (windows, steps, grid + 1) at the normal `scores`, shaped ([steps,] count)."""
    fractions = _compute_fractions(scores, SCORES[:-1], _SCORE_GAPS) - (SCORES[:-1] < 0).float()
    gaps = grid[..., 1:-1] - grid[..., :-2]
    return grid[..., MEDIAN_INDEX, None] + (gaps.transpose(0, 1) @ fractions.mT).transpose(0, 1)


def locate_values(grid: Tensor, values: Tensor) -> Tensor:
    """The normal score of each of `values` (windows, steps) in its distribution: `evaluate_quantiles` inverted."""
    gaps = torch.maximum(grid[..., 1:-1] - grid[..., :-2], MIN_GAP * _SCORE_GAPS)
    return SCORES[0] + _compute_fractions(values, grid[..., :-2], gaps) @ _SCORE_GAPS


def _build_linear_map(source_scores: np.ndarray, target_scores: np.ndarray) -> np.ndarray:
    left = np.clip(np.searchsorted(source_scores, target_scores) - 1, 0, len(source_scores) - 2)
    fraction, identity = (
        (target_scores - source_scores[left]) / np.diff(source_scores)[left],
        np.eye(len(source_scores)),
    )
    return identity[:, left] * (1 - fraction) + identity[:, left + 1] * fraction


def build_grid_matrix(probabilities: Sequence[float]) -> Tensor:
    """The (probabilities, grid) map from the quantiles at `probabilities` to those of the grid."""
    return torch.from_numpy(_build_linear_map(compute_normal_scores(np.array(probabilities)), NORMAL_SCORES))


def build_interpolation_matrix(probabilities: np.ndarray) -> Tensor:
    """The (grid + 1, probabilities + 1) map to the quantiles at `probabilities`, then the mean."""
    matrix = _build_linear_map(NORMAL_SCORES, compute_normal_scores(probabilities))
    return torch.block_diag(torch.from_numpy(matrix), torch.ones(1, 1, dtype=torch.float64))


def interpolate_quantiles(grid: Tensor, matrix: Tensor) -> Tensor:
    """Apply an interpolation `matrix`, relative to the median to keep precision."""
    median = grid[..., MEDIAN_INDEX, None]
    return median + (grid - median) @ matrix
