import numpy as np
import pytest

from attncast.effects.hierarchical_bayes import FamilyPrior, fit_group_families


def fit_columns(design, target, families, min_evidence=-np.inf, min_signal=0.0):
    """Each column is a group."""
    column_count = design.shape[1]
    thresholds = np.full(families.max() + 1, min_evidence)
    prior = FamilyPrior(families, np.ones(column_count), np.full(column_count, min_signal), thresholds)
    return fit_group_families(design.T @ design, design.T @ target, np.arange(column_count), prior)


@pytest.mark.parametrize("seed", range(3))
def test_weak_prior_gives_least_squares_in_any_units(seed):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(200, 5)) * 10.0 ** rng.integers(-6, 6, 5), rng.normal(size=200)
    posterior = fit_columns(design, target, np.arange(5), min_signal=1e9)
    np.testing.assert_allclose(posterior.coefficients, np.linalg.lstsq(design, target)[0], rtol=1e-4)
    np.testing.assert_allclose(np.diag(posterior.covariance), np.diag(np.linalg.inv(design.T @ design)), rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_family_of_weak_effects_is_kept_and_family_of_noise_is_removed(seed):
    rng, families = np.random.default_rng(seed), np.repeat([0, 1], 40)
    design, expected = rng.normal(size=(400, 80)), rng.normal(0, 0.08, 80) * (families == 0)
    target = design @ expected + rng.normal(size=400)
    coefficients = fit_columns(design, target, families, min_evidence=5).coefficients
    assert not coefficients[40:].any()
    least_squares_error = np.linalg.norm(np.linalg.lstsq(design, target)[0] - expected)
    assert np.linalg.norm(coefficients - expected) < 0.75 * least_squares_error
