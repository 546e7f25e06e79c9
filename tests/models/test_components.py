"""Cleaning, the blend and the intervals, against independent answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from attncast.models.blend import fit_blend_weights
from attncast.models.cleaning import clip_outliers, compute_trailing_mean, fill_gaps
from attncast.models.conformal import DRIFT_MARGIN, ConformalCalibrator
from attncast.models.quantile_grid import NORMAL_SCORES, QUANTILE_GRID, build_interpolation_matrix


def add_gaps(seed, values):
    missing_mask = np.random.default_rng(seed).random(values.shape) < 0.3
    missing_mask[:, 17] = False
    return np.where(missing_mask, np.nan, values)


@pytest.mark.parametrize("seed", range(5))
def test_fill_gaps_matches_pandas(seed):
    values = add_gaps(seed, np.random.default_rng(seed).normal(size=(6, 30)))
    table = pd.DataFrame(values.T)
    for method, expected in (("linear", table.interpolate().bfill()), ("forward", table.ffill().bfill())):
        np.testing.assert_allclose(fill_gaps(torch.tensor(values), method, (7,)), expected.T)


def test_fill_gaps_uses_seasonal_profile_in_long_gap():
    truth = np.resize([5.0, 1, 9, 2, 7, 3], (1, 120))
    values = truth.copy()
    values[0, 40:75] = values[0, -3:] = np.nan
    np.testing.assert_allclose(fill_gaps(torch.tensor(values), "seasonal", (6,)), truth, atol=0.25)


def test_clip_outliers_and_trailing_mean_match_references():
    values = np.r_[np.random.default_rng(0).normal(size=100), 80]
    window = torch.tensor(values)[None]
    robust = np.median(values) + 3 * stats.median_abs_deviation(values, scale="normal")
    assert clip_outliers(window, "sigma").max() == pytest.approx(values.mean() + 3 * values.std())
    assert clip_outliers(window, "robust").max() == pytest.approx(robust, rel=1e-4)
    np.testing.assert_allclose(compute_trailing_mean(window, 4)[0], pd.Series(values).rolling(4, 1).mean())


def test_blend_weights_move_from_prior_to_optimum_with_sample_size():
    errors = np.random.default_rng(0).normal(size=(5000, 2, 1)) * np.array([1, 2])[:, None]
    prior = np.array([0.3, 0.7])
    assert fit_blend_weights(errors, 1e4, prior, 2)[:, 0] == pytest.approx([0.8, 0.2], abs=0.03)  # inverse variances
    assert fit_blend_weights(errors, 0.1, prior, 2)[:, 0] == pytest.approx(prior, abs=0.03)


def test_calibrator_recovers_error_quantiles_by_step():
    skewed, steps = stats.gamma(4, loc=-stats.gamma(4).median()), np.array([1.0, 3.0])
    calibrator = ConformalCalibrator(2)
    calibrator.fit(torch.tensor(skewed.rvs((40_000, 2), random_state=0) * steps), 40_000)
    np.testing.assert_allclose(
        calibrator.score_quantiles[:, 2:-2],
        DRIFT_MARGIN * steps[:, None] * skewed.ppf(QUANTILE_GRID[2:-2]),
        rtol=0.06,
        atol=0.02,
    )


def test_interpolation_is_exact_for_normal_quantiles():
    levels = np.array([0.0001, 0.07, 0.5, 0.66, 0.9999])
    np.testing.assert_allclose(
        NORMAL_SCORES @ build_interpolation_matrix(levels).numpy()[:-1, :-1],
        stats.norm.ppf(levels) / stats.norm.ppf(0.9),
        atol=1e-9,
    )
