import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from utilsforecast import losses

from attncast.calendar import infer_calendar
from attncast.data.panel import Origins, build_panel
from attncast.evaluation.metrics import (
    ScoredValues,
    adjust_p_values,
    compute_mase_scale,
    compute_z_score,
)


def compute_point_metrics(actual, forecast, *arguments, **keywords):
    return ScoredValues(actual, {"forecast": forecast}, *arguments, **keywords).compute_scores(["forecast"])["forecast"]


@pytest.mark.parametrize("seed", range(5))
def test_point_metrics_match_other_libraries(seed):
    random = np.random.default_rng(seed)
    actual = random.normal(size=60) * 10.0 ** random.integers(-3, 6)
    forecast = actual * random.normal(1, 0.5, 60)
    table = pd.DataFrame({"unique_id": "a", "y": actual, "forecast": forecast})
    assert compute_point_metrics(actual, forecast) == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(actual, forecast),
            "rmse": metrics.root_mean_squared_error(actual, forecast),
            "mape": 100 * metrics.mean_absolute_percentage_error(actual, forecast),
            "smape": 200 * losses.smape(table, ["forecast"])["forecast"].item(),
            "r2": metrics.r2_score(actual, forecast),
            "mase": None,
            "wape": 100 * losses.nd(table, ["forecast"])["forecast"].item(),
            "bias": 100 * losses.bias(table, ["forecast"])["forecast"].item() / np.abs(actual).mean(),
        }
    )


@pytest.mark.parametrize("season", [1, 7])
def test_mase_matches_utilsforecast(shops, season):
    table = shops[shops["unique_id"] != "new"]
    test = table.groupby("unique_id").tail(10).assign(forecast=lambda rows: rows["y"] * 1.1)
    training = table.drop(test.index)
    panel = build_panel(training, infer_calendar(table["ds"].drop_duplicates()))
    unit = compute_mase_scale(panel, season)[panel.ids.get_indexer(test["unique_id"])]
    expected = losses.mase(test, ["forecast"], season, training)["forecast"].mean()
    assert compute_point_metrics(test["y"].to_numpy(), test["forecast"].to_numpy(), unit)["mase"] == pytest.approx(
        expected
    )


def test_mape_is_undefined_where_actuals_are_zero():
    scores = compute_point_metrics(np.array([0.0, 0, 0, 100]), np.array([50.0, 50, 50, 110]))
    assert scores["mae"] == 40
    assert scores["mape"] is None


def test_missing_actuals_are_not_scored():
    assert compute_point_metrics(np.array([1.0, np.nan, 3]), np.array([2.0, 1000, 5]))["mae"] == 1.5
    assert set(compute_point_metrics(np.array([np.nan]), np.array([1.0])).values()) == {None}


def test_constant_series_has_no_r2_or_mase():
    scores = compute_point_metrics(np.full(5, 42.0), np.full(5, 42.0), mase_scale=0.0)
    assert scores == {"mae": 0, "rmse": 0, "mape": 0, "smape": 0, "r2": None, "mase": None, "wape": 0, "bias": 0}


def test_r2_ignores_differences_in_level():
    actual = np.random.default_rng(0).normal(size=(2, 500)) + np.array([[10], [1000]])
    forecast = np.broadcast_to([[10.0], [1000.0]], actual.shape)
    expected = metrics.r2_score(actual.T, forecast.T, multioutput="variance_weighted")
    assert compute_point_metrics(actual, forecast, series=np.array([[0], [1]]))["r2"] == pytest.approx(expected)
    assert abs(expected) < 0.01


def test_coverage_includes_bounds_and_skips_missing_values():
    columns = {"forecast": np.zeros(5), "forecast-lo-80": np.zeros(5), "forecast-hi-80": np.ones(5)}
    scores = ScoredValues(np.array([0, 1, 0.5, 2, np.nan]), columns).compute_scores(["forecast"])
    assert scores["forecast"]["coverage-80"] == 75


@pytest.mark.parametrize("axis", [0, 1])
def test_breakdown_equals_metrics_of_each_group_alone(axis):
    random = np.random.default_rng(0)
    actual, forecast = random.poisson(4, (2, 8, 8)).astype(float)
    actual[2], actual[:, 2], actual[0, 0] = np.nan, np.nan, 0
    scale, series = (np.arange(64).reshape(8, 8) // 8 % count for count in (4, 3))
    labels = pd.Index(list("badbacac"), name="group")
    breakdown = ScoredValues(actual, {"forecast": forecast}, scale, series).compute_breakdown(labels, (), axis)
    assert breakdown.index.tolist() == list("abcd")
    for label, row in breakdown.iterrows():
        arrays = (array.compress(labels == label, axis) for array in (actual, forecast, scale, series))
        pd.testing.assert_series_equal(row, pd.Series(compute_point_metrics(*arrays), dtype=float, name=label))


HORIZON = 6


def compute_rejection_rate(origins, shift):
    """The fraction of 600 tests on overlapping errors with mean `shift` that are significant."""
    random, where = np.random.default_rng(0), Origins(np.zeros(origins, int), np.arange(origins))
    noise = np.lib.stride_tricks.sliding_window_view(random.normal(size=(600, origins + HORIZON - 1)), HORIZON, 1)
    return np.mean([abs(compute_z_score(gaps + shift, where, HORIZON)) > 1.96 for gaps in noise])


@pytest.mark.parametrize("origins", [48, 240])
def test_z_score_has_low_false_positive_rate(origins):
    assert compute_rejection_rate(origins, shift=0) < 0.09


def test_z_score_detects_true_difference():
    assert compute_rejection_rate(240, shift=0.3) > 0.9


def test_independent_blocks_match_paired_t_test():
    gaps = np.random.default_rng(1).normal(0.4, 1, (12, 1))
    score = compute_z_score(gaps, Origins(np.arange(12), np.zeros(12, int)), 1)
    assert 2 * stats.norm.sf(score) == pytest.approx(stats.ttest_1samp(gaps.ravel(), 0).pvalue, rel=0.02)


def test_adjusted_p_values_match_holm():
    assert adjust_p_values(np.array([0.01, 0.04, 0.03, 0.005, 0.6])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("season", [1, 4, 200])
def test_mase_scale_uses_only_visible_values_of_each_series(season, power):
    rng = np.random.default_rng(season)
    ids = np.repeat(np.arange(8), rng.integers(3, 20, 8))
    table = pd.DataFrame({"unique_id": ids, "ds": pd.Series(ids).groupby(ids).cumcount(), "y": rng.random(len(ids))})
    panel = build_panel(table, infer_calendar(pd.Series(range(20))))
    panel = panel.mask_values(rng.choice(len(ids), 15)).mask_from(np.array([20, 0, 1, 4, 5, 20, 9, 20]))
    changes = (pd.Series(panel.get_values(series)).diff(season).abs() ** power for series in range(8))
    np.testing.assert_allclose(
        compute_mase_scale(panel, season, power), np.nan_to_num([each.mean() for each in changes])
    )
