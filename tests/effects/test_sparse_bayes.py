import numpy as np

from attncast.effects.sparse_bayes import fit_sparse_groups


def test_group_that_fails_on_held_out_folds_is_removed_after_other_groups():
    """Column 0 has an effect in every fold, column 1 in the first fold only, and the other columns in none."""
    grams, moments = np.tile(100 * np.eye(8), (5, 1, 1)), np.zeros((5, 8))
    moments[:, 0], moments[0, 1] = 100, 100
    thresholds = np.full(8, 2.5)
    coefficients, is_kept = fit_sparse_groups(grams, moments, np.arange(8), thresholds, thresholds)
    assert is_kept.tolist() == [True] + [False] * 7
    np.testing.assert_allclose(coefficients[0], 1, rtol=0.01)
