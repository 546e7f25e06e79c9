"""Dependence across series: factor models of the held-out errors that fall on the same dates.

A path is the sum of a level, which lasts for the whole horizon, and each step's deviation from it. Each has its own
factor model: a bias that series share hardly shows in one step's errors, yet decides the total of a large group.

Series that were scored on many common dates share the principal components of their errors. The remaining variance
is split between a factor of all series, a factor for each label of each id or static column, and each series' own.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from attncast.data.panel import Panel
from attncast.pipeline.fit import CalibrationSet, FitResult
from attncast.planning.groups import get_series_labels
from attncast.planning.step_dependence import normalise_errors

PRIOR_CORRELATION = 0.2  # of any two series
PRIOR_PAIR_COUNT = 20  # independent pairs of errors that the prior counts for
CORRELATIONS = np.linspace(0, 1, 400, endpoint=False) ** 2  # with weights 1 - correlation: Beta(0.5, 2), of mean 0.2
COMPONENT_DATE_COUNT = 5  # independent dates at which the principal components have half their weight
MIN_COMPONENT_WEIGHT = 0.05
MAX_COMPONENTS = 24


class SeriesFactors(NamedTuple):
    loadings: np.ndarray  # (series, components)
    codes: np.ndarray  # (series, columns) each series' factor in each column
    variances: np.ndarray  # (columns,) fractions of the variance that the components leave


class FactorSampler:
    """Normal scores for any of a panel's series. Each factor takes its paths at random from the rows of `pool`."""

    def __init__(self, pool: np.ndarray, factors: SeriesFactors, path_count: int, random: np.random.Generator) -> None:
        self.pool, self.factors = torch.from_numpy(pool).float(), factors
        self.path_count, self.random = path_count, random
        self.components = self._take_paths(self._draw_indices(factors.loadings.shape[1])).flatten(1)
        self.label_indices = [self._draw_indices(codes.max() + 1) for codes in factors.codes.T]

    def sample_scores(self, series: np.ndarray) -> Tensor:
        """(series, paths, steps). Call it once for each series."""
        loadings, codes, variances = self.factors
        scores = self._take_paths(self._draw_indices(len(series))).mul_(max(1 - variances.sum(), 0) ** 0.5)
        for column in np.flatnonzero(variances):
            indices = self.label_indices[column][codes[series, column]]
            scores.add_(self._take_paths(indices), alpha=variances[column] ** 0.5)
        weights = torch.from_numpy(loadings[series]).float()
        remainders = (1 - weights.square().sum(1, keepdim=True)).clamp(min=0).sqrt()
        return scores.flatten(1).mul_(remainders).addmm_(weights, self.components).view_as(scores)

    def _draw_indices(self, factor_count: int) -> np.ndarray:
        return self.random.integers(len(self.pool), size=(factor_count, self.path_count), dtype=np.int32)

    def _take_paths(self, indices: np.ndarray) -> Tensor:
        return torch.nn.functional.embedding(torch.from_numpy(indices), self.pool)


class JointSampler:
    """Normal scores for `panel`'s series, which depend on each other as the held-out errors of `fitted` did."""

    def __init__(
        self, fitted: FitResult, panel: Panel, pool: np.ndarray, path_count: int, random: np.random.Generator
    ) -> None:
        levels, length, pair_count = pool.mean(1, keepdims=True), fitted.model.plan.output_length, -(-path_count // 2)
        profile = np.linalg.lstsq(levels, pool)[0]  # (1, steps); the deviations are uncorrelated with the level
        level_errors, deviation_errors = _split_errors(_average_errors_by_date(fitted.calibration_set), length)
        level_factors = _fit_factors(level_errors, 1, fitted.panel, panel)
        deviation_factors = _fit_factors(deviation_errors, np.sqrt(length), fitted.panel, panel)
        self.levels = FactorSampler(levels, level_factors, pair_count, random)
        self.deviations = FactorSampler(pool - levels * profile, deviation_factors, pair_count, random)
        self.profile, self.path_count = torch.from_numpy(profile).float(), path_count

    def sample_scores(self, series: np.ndarray) -> Tensor:
        """(series, paths, steps). Call it once for each series."""
        scores = self.deviations.sample_scores(series).addcmul_(self.levels.sample_scores(series), self.profile)
        return torch.stack([scores, -scores], 2).flatten(1, 2)[:, : self.path_count]  # antithetic pairs


def _average_errors_by_date(calibration_set: CalibrationSet) -> pd.DataFrame:
    """series, position, and the mean `error` of all forecasts of that value."""
    scores = normalise_errors(calibration_set)
    origins, steps = np.nonzero(~np.isnan(scores))
    keys = {
        "series": calibration_set.series.numpy()[origins],
        "position": calibration_set.positions.numpy()[origins] + steps,
    }
    return pd.DataFrame(keys | {"error": scores[origins, steps]}).groupby(list(keys), as_index=False).mean()


def _split_errors(errors: pd.DataFrame, length: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each series' mean error in each block of `length` positions, by block index; and the deviations from it."""
    blocks = errors["error"].groupby([errors["series"], (errors["position"].max() - errors["position"]) // length])
    sizes = blocks.size()
    levels = blocks.mean()[2 * sizes >= sizes.max()]  # a mean of few steps is mostly deviation
    return levels.reset_index(), errors.assign(error=errors["error"] - blocks.transform("mean"))


def _fit_factors(errors: pd.DataFrame, overlap: float, training: Panel, panel: Panel) -> SeriesFactors:
    """The factors of `panel`'s series. One that `training` lacks has only those of its labels.

    The `errors` at `overlap` consecutive positions count as one independent date.
    """
    labels, training_labels = get_series_labels(panel), get_series_labels(training)
    columns = [name for name in labels if name != "unique_id" and name in training_labels]
    errors = errors.assign(error=errors["error"] / (np.sqrt(errors["error"].pow(2).mean()) + 1e-9))
    loadings, indices = _fit_loadings(errors, training.series_count, overlap), panel.match_series(training)
    return SeriesFactors(
        loadings=loadings[indices] * (indices[:, None] >= 0),
        codes=_encode_labels(labels[columns]),
        variances=_fit_label_variances(errors, _encode_labels(training_labels[columns]), overlap),
    )


def _encode_labels(labels: pd.DataFrame) -> np.ndarray:
    """(series, 1 + columns): a code that all series share, then the code of each label."""
    codes = (pd.factorize(labels[name], use_na_sentinel=False)[0] for name in labels)
    return np.column_stack([np.zeros(len(labels), int), *codes])


def _fit_label_variances(errors: pd.DataFrame, codes: np.ndarray, overlap: float) -> np.ndarray:
    """Regress the product of two series' errors on one date on whether the two share each column's label."""
    codes, column_count = codes[errors["series"]], codes.shape[1]
    pair_counts, products = np.zeros((column_count, column_count)), np.zeros(column_count)
    for first, second in itertools.combinations_with_replacement(range(column_count), 2):
        groups = errors["error"].groupby([errors["position"], codes[:, first], codes[:, second]])
        pair_counts[first, second] = pair_counts[second, first] = (groups.size().pow(2).sum() - len(errors)) / 2
        if first == second:
            products[first] = (groups.sum().pow(2).sum() - errors["error"].pow(2).sum()) / 2
    penalty = PRIOR_PAIR_COUNT * overlap * np.eye(column_count)
    variances = np.linalg.solve(pair_counts + penalty, products + PRIOR_CORRELATION * penalty[0])
    variances[0] = _compute_posterior_mean(errors, variances[0], overlap)
    return variances.clip(min=0) / max(variances.clip(min=0).sum(), 1)


def _compute_posterior_mean(errors: pd.DataFrame, estimate: float, overlap: float) -> float:
    """The variance of the factor of all series, given its least-squares `estimate` and the number of dates.

    A date is one draw of that factor, however many series it has. So one date with a mean error near 0 says little.
    """
    if errors.empty:
        return estimate
    dates = errors["error"].groupby(errors["position"])
    weights = dates.size() ** 2.0
    date_count = max(weights.sum() ** 2 / weights.pow(2).sum() / overlap, 1)
    mean_square = dates.sum().pow(2).sum() / weights.sum()  # of the dates' mean errors
    variances = CORRELATIONS + max(mean_square - estimate, 1e-9)
    log_likelihoods = -date_count / 2 * (np.log(variances) + mean_square / variances)
    return np.average(CORRELATIONS, weights=(1 - CORRELATIONS) * np.exp(log_likelihoods - log_likelihoods.max()))


def _fit_loadings(errors: pd.DataFrame, series_count: int, overlap: float) -> np.ndarray:
    """The principal components' loadings, shrunk where the dates are few or the series have few in common."""
    columns, dates = pd.factorize(errors["position"])
    density = len(errors) / max(series_count * len(dates), 1)
    weight = density**2 * len(dates) / (len(dates) + COMPONENT_DATE_COUNT * overlap)
    if weight < MIN_COMPONENT_WEIGHT:
        return np.zeros((series_count, 0))
    matrix = np.zeros((series_count, len(dates)))
    matrix[errors["series"], columns] = errors["error"]
    vectors, values, _ = np.linalg.svd(
        matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-9), full_matrices=False
    )
    return np.sqrt(weight) * (vectors * values)[:, :MAX_COMPONENTS]
