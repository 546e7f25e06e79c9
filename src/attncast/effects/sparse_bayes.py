"""Bayesian ridge regression with one prior variance for each group of columns, and removal of unsupported groups."""

from typing import NamedTuple

import numpy as np

INITIAL_SIGNAL = 30.0  # the prior variance at the start, over the variance of a column's estimate
WARM_UP_ITERATIONS = 5
MAX_ITERATIONS = 40
MIN_SIGNAL = 1e-4
MAX_CORRELATION = 0.7  # between the coefficients of two groups that are removed together


class Posterior(NamedTuple):
    coefficients: np.ndarray  # 0 in the removed groups
    is_kept: np.ndarray  # for each group


def fit_sparse_groups(
    grams: np.ndarray, moments: np.ndarray, groups: np.ndarray, penalties: np.ndarray, min_gains: np.ndarray
) -> Posterior:
    """Maximise the marginal likelihood over the prior variances, by MacKay's fixed-point iteration.

    A group is kept if its log Bayes factor exceeds its penalty, and its gain on held-out folds its `min_gains`.

    Args:
        grams: X'X of each fold, for noise of unit variance.
        moments: X'y of each fold.
        groups: Each column's group, in ascending order.
        penalties: For each group, the log Bayes factor that it needs.
        min_gains: For each group, the rise in the held-out log likelihood that it needs.
    """
    group_count = len(penalties)
    information = np.bincount(groups, np.einsum("fii->i", grams)) / np.bincount(groups)
    is_kept = information > 0
    scales = 1 / np.sqrt(np.where(is_kept, information, 1))[groups]
    grams, moments = grams * (scales * scales[:, None]), moments * scales
    gram, variances = grams.sum(0), np.full(group_count, INITIAL_SIGNAL)
    for iteration in range(MAX_ITERATIONS):
        columns = np.flatnonzero(is_kept[groups])
        kept_groups, prior = groups[columns], np.diag(1 / variances[groups[columns]])
        covariance = np.linalg.inv(gram[np.ix_(columns, columns)] + prior)
        mean = covariance @ moments.sum(0)[columns]
        if iteration >= WARM_UP_ITERATIONS or not len(columns):
            margins = compute_log_bayes_factors(mean, covariance, kept_groups, variances) - penalties
            if len(columns) and margins.min() >= 0:
                gains = _cross_validate(grams[:, columns][..., columns], moments[:, columns], prior, kept_groups)
                margins = np.where(is_kept, np.bincount(kept_groups, gains, group_count) / 2 - min_gains, np.inf)
            if not (margins < 0).any():
                break
            is_kept[_choose_removals(margins, covariance, kept_groups)] = False
        freedom = np.bincount(kept_groups, 1 - np.diag(covariance) * np.diag(prior), group_count)
        variances = np.maximum(np.bincount(kept_groups, mean**2, group_count) / np.maximum(freedom, 1e-9), MIN_SIGNAL)
    return Posterior(np.bincount(columns, mean, len(groups)) * scales, is_kept)


def _choose_removals(margins: np.ndarray, covariance: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The weaker half of the groups with negative `margins`, but for any that is collinear with a weaker one.

    Collinear groups each look dispensable until the other is removed.
    """
    weakest = np.argsort(margins)[: (np.count_nonzero(margins < 0) + 1) // 2]
    variances, column_margins = np.diag(covariance), margins[groups]
    is_collinear = covariance**2 > MAX_CORRELATION**2 * variances * variances[:, None]
    is_deferred = np.bincount(groups, (is_collinear & (column_margins < column_margins[:, None])).any(1)) > 0
    return weakest[~is_deferred[weakest]]


def _cross_validate(grams: np.ndarray, moments: np.ndarray, prior: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column's part of the rise in held-out squared error if its group were left out of the forecast."""
    coefficients = np.linalg.solve(grams.sum(0) - grams + prior, (moments.sum(0) - moments)[..., None])
    own = (grams * (groups == groups[:, None])) @ coefficients
    return (coefficients * (2 * (moments[..., None] - grams @ coefficients) + own)).sum((0, 2))


def compute_log_bayes_factors(
    mean: np.ndarray, covariance: np.ndarray, groups: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """The Savage-Dickey ratio of each group against its absence; infinite for a group with no columns."""
    blocks = covariance * (groups == groups[:, None])
    cholesky = np.linalg.cholesky((blocks + blocks.T) / 2)
    parts = np.linalg.solve(cholesky, mean) ** 2 + np.log(np.diag(cholesky) ** 2 / variances[groups])
    is_present = np.bincount(groups, None, len(variances)) > 0
    return np.where(is_present, np.bincount(groups, parts, len(variances)) / 2, np.inf)
