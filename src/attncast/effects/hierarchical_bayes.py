"""Bayesian ridge regression in which related groups of columns have similar prior variances.

Selecting among many correlated groups, such as the trailing means of one covariate, is unstable. This averages them.
"""

from typing import NamedTuple

import numpy as np

from attncast.effects.sparse_bayes import INITIAL_SIGNAL, MIN_SIGNAL, compute_log_bayes_factors

ITERATION_COUNT = 12
WARM_UP_ITERATIONS = 3  # before any group is removed
TEST_ITERATION = 6  # at which each family's evidence is tested
FAMILY_WEIGHT = 0.7  # of a family's variance in each of its groups' variances, in degrees of freedom
MIN_DEGREES_OF_FREEDOM = 0.1  # below which a group is removed


class FamilyPrior(NamedTuple):
    families: np.ndarray  # (groups,) each group's family index
    ratios: np.ndarray  # (groups,) the expected variance, over the family's
    min_signals: np.ndarray  # (groups,) the least variance, over the variance of a column's estimate
    min_evidence: np.ndarray  # (families,) the log Bayes factor below which a family is removed


class FamilyPosterior(NamedTuple):
    coefficients: np.ndarray  # 0 in the removed groups
    covariance: np.ndarray
    is_kept: np.ndarray  # for each group


def fit_group_families(gram: np.ndarray, moment: np.ndarray, groups: np.ndarray, prior: FamilyPrior) -> FamilyPosterior:
    """Estimate each group's prior variance by MacKay's fixed-point iteration, with shrinkage towards its family's.

    Args:
        gram: X'X, for noise of unit variance.
        moment: X'y.
        groups: Each column's group, in ascending order.
        prior: How the groups' variances are related.
    """
    families, ratios, min_signals, min_evidence = prior
    pools = 2 * families + (ratios < 1)  # a large main effect is no evidence of departures from it
    information = np.bincount(groups, np.diag(gram)) / np.bincount(groups)
    is_kept = information > 0
    min_variances = np.maximum(min_signals, MIN_SIGNAL) / np.where(is_kept, information, np.inf)
    variances = INITIAL_SIGNAL * ratios / (np.bincount(families, ratios * information)[families] + 1e-300)
    for iteration in range(ITERATION_COUNT):
        columns = np.flatnonzero(is_kept[groups])
        kept_groups = groups[columns]
        scales = np.sqrt(np.maximum(variances, min_variances))[kept_groups]  # which make the prior a unit normal
        scaling = scales * scales[:, None]
        inverse = np.linalg.inv(gram[np.ix_(columns, columns)] * scaling + np.eye(len(columns)))
        mean = inverse @ (moment[columns] * scales)
        freedom = np.bincount(kept_groups, 1 - np.diag(inverse), len(families))
        squares = np.bincount(kept_groups, (mean * scales) ** 2, len(families))
        weights = 1 / (freedom + FAMILY_WEIGHT)
        pooled = np.bincount(pools, weights * squares / ratios) / (np.bincount(pools, weights * freedom) + 1e-12)
        variances = weights * (squares + FAMILY_WEIGHT * ratios * pooled[pools])
        if WARM_UP_ITERATIONS <= iteration < ITERATION_COUNT - 1:
            is_kept &= freedom > MIN_DEGREES_OF_FREEDOM
        if iteration == TEST_ITERATION:
            evidence = compute_log_bayes_factors(mean, inverse, families[kept_groups], np.ones(len(min_evidence)))
            is_kept &= (evidence > min_evidence)[families]
    covariance = np.zeros_like(gram)
    covariance[np.ix_(columns, columns)] = inverse * scaling
    return FamilyPosterior(np.bincount(columns, mean * scales, len(groups)), covariance, is_kept)
