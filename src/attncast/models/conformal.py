"""Conformalised quantiles.

A conformity score is a held-out value's normal score in the blend's distribution. The scores' quantiles, by step
ahead, say where in that distribution each calibrated quantile lies.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from attncast.data.splits import GOLDEN_RATIO_CONJUGATE
from attncast.models.quantile_grid import (
    DECILE_Z_SCORE,
    HIGH_INDEX,
    MEDIAN_INDEX,
    NORMAL_SCORES,
    QUANTILE_GRID,
    SCORES,
    evaluate_quantiles,
    locate_values,
)

DRIFT_MARGIN = 1.04  # later errors differ a little from the held-out ones, which lowers coverage on average
POOLED_SCORES = 1500  # adjacent steps are pooled until they have about this many scores
POOLING_RATIOS = (1.25, 2.0)  # bounds on the ratio between a step and those pooled with it
OVERLAP_EXPONENT = 0.6  # n rows of errors at step k count as n / k ** OVERLAP_EXPONENT independent ones
MAX_SCORE = 5.0  # times the typical one: a window with almost no spread gives huge scores, which no other shares
TIE_TOLERANCE = 1e-5  # in scaled units
HEAVY_TAILED_SCORES = NORMAL_SCORES * (0.88 + 0.12 * NORMAL_SCORES**2)  # about Student's t with 5 degrees of freedom


class Prior(NamedTuple):
    scores: np.ndarray
    strength: float  # in independent errors


DECILE_PRIOR = Prior(HEAVY_TAILED_SCORES, 30)  # for members that give only the deciles
LEARNED_PRIOR = Prior(0.95 * NORMAL_SCORES, 250)  # the pre-trained network's quantiles, a little wide on real series


def compute_conformity_scores(grid: Tensor, targets: Tensor) -> Tensor:
    """(windows, steps). A target that ties with several quantiles, as 0 often does, is spread evenly among them."""
    lowest, highest = (locate_values(grid, targets + sign * TIE_TOLERANCE) for sign in (-1, 1))
    fractions = (torch.arange(1, targets.numel() + 1).double() * GOLDEN_RATIO_CONJUGATE % 1).view_as(targets)
    start, stop = (torch.special.ndtr(DECILE_Z_SCORE * end.double()) for end in (lowest, highest))
    scores = torch.special.ndtri(start.lerp(stop, fractions)) / DECILE_Z_SCORE
    return torch.where(scores.isfinite(), scores.float(), lowest).clamp(lowest, highest)


class ConformalCalibrator(nn.Module):
    score_quantiles: Tensor  # (steps, grid) non-decreasing along the grid, and 0 at MEDIAN_INDEX

    def __init__(self, output_length: int, prior: Prior = DECILE_PRIOR) -> None:
        super().__init__()
        self.prior = prior
        self.register_buffer("score_quantiles", SCORES.repeat(output_length, 1))

    def forward(self, grid: Tensor) -> Tensor:
        """The calibrated quantiles, without the mean."""
        return evaluate_quantiles(grid, self.score_quantiles)

    def fit(self, scores: Tensor, row_count: int) -> None:
        """Calibrate on `scores` (origins, steps), whose forecasts cover `row_count` distinct rows."""
        steps = np.arange(1, scores.shape[1] + 1)
        knots = np.unique(np.geomspace(1, len(steps), 10).round())
        ratio = np.clip((POOLED_SCORES / max(len(scores), 1)) ** 0.5, *POOLING_RATIOS)
        pooled = (scores.numpy()[:, (steps >= knot / ratio) & (steps <= knot * ratio)] for knot in knots)
        sample_sizes = row_count / knots**OVERLAP_EXPONENT
        by_knot = [_estimate_quantiles(self.prior, *pair) for pair in zip(pooled, sample_sizes, strict=True)]
        by_step = [np.interp(np.log(steps), np.log(knots), column) for column in np.transpose(by_knot)]
        self.score_quantiles = torch.tensor(np.stack(by_step, 1), dtype=torch.float32)


def _estimate_quantiles(prior: Prior, scores: np.ndarray, sample_size: float) -> np.ndarray:
    """The quantiles of `scores`, shrunk towards a multiple of `prior.scores` where `sample_size` is small."""
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        return prior.scores
    sample_size = min(sample_size, len(scores))
    width_weight = sample_size / (sample_size + prior.strength)
    # The finite-sample conformal rank: the next score may exceed all n earlier ones.
    width = np.quantile(np.abs(scores), min(0.8 * (1 + 1 / sample_size), 0.95))
    scores = scores[np.abs(scores) <= MAX_SCORE * max(width, 1)]
    rescaled_prior = prior.scores * (width_weight * width / prior.scores[HIGH_INDEX] + 1 - width_weight)
    tail_counts = sample_size * np.minimum(QUANTILE_GRID, 1 - QUANTILE_GRID)
    weights = tail_counts / (tail_counts + prior.strength)
    quantiles = weights * DRIFT_MARGIN * np.quantile(scores, QUANTILE_GRID) + (1 - weights) * rescaled_prior
    quantiles[MEDIAN_INDEX] = 0
    quantiles[MEDIAN_INDEX:] = np.maximum.accumulate(quantiles[MEDIAN_INDEX:])
    quantiles[MEDIAN_INDEX::-1] = np.minimum.accumulate(quantiles[MEDIAN_INDEX::-1])
    return quantiles
