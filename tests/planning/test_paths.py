from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from samples import make_frame, make_panel, make_wave

import attncast
from attncast import DataError, Forecaster
from attncast.pipeline.fit import CalibrationSet
from attncast.planning.series_dependence import JointSampler
from attncast.planning.step_dependence import sample_step_scores


@pytest.fixture(scope="module")
def model():
    table = make_panel(a=make_wave(140, noise=1), b=make_wave(130, seed=1, noise=2, level=-20))
    return Forecaster(model="linear", horizon=5, lead=2).fit(table)


def test_paths_have_the_forecast_quantiles(model):
    paths, forecast = model.sample_paths(3000), model.predict(quantiles=[0.1, 0.5, 0.9]).set_index(["unique_id", "ds"])
    assert paths.columns.tolist() == ["unique_id", "ds", "path", "y"] and paths["path"].nunique() == 3000
    paths = paths.join(forecast, on=["unique_id", "ds"], validate="many_to_one")
    for probability in (0.1, 0.5, 0.9):
        fractions = (paths["y"] <= paths[str(probability)]).groupby([paths["unique_id"], paths["ds"]]).mean()
        np.testing.assert_allclose(fractions, [probability] * 10, atol=0.03)


def test_seed_reproduces_paths(model):
    pd.testing.assert_frame_equal(model.sample_paths(3), model.sample_paths(3), check_exact=True)
    assert not model.sample_paths(3, seed=1).equals(model.sample_paths(3))


def test_loaded_model_gives_same_paths_and_totals(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = attncast.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.sample_paths(5), model.sample_paths(5), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict_totals(period="MS"), model.predict_totals(period="MS"))


def test_new_series_gets_paths(model):
    paths = model.sample_paths(200, make_panel(a=make_wave(140), new=make_wave(60, level=1000)))
    assert paths.groupby("unique_id")["y"].median().to_dict() == pytest.approx({"a": 50, "new": 1000}, abs=5)


def test_paths_keep_precision_at_large_level():
    values = make_wave(100, noise=1)
    small, large = (Forecaster(model="linear").fit(make_frame(values + level)).sample_paths(20) for level in (0, 3e11))
    np.testing.assert_allclose(large["y"] - 3e11, small["y"], atol=0.05)


def test_paths_of_intermittent_counts_are_whole_and_have_the_forecast_mean():
    demand = np.random.default_rng(0).poisson(0.3, (6, 200))
    model = Forecaster(model="linear", horizon=14).fit(make_panel(**dict(zip("abcdef", demand, strict=True))))
    values = model.sample_paths(1000)["y"]
    assert (values % 1 == 0).all() and values.min() == 0
    assert values.mean() == pytest.approx(model.predict(mean=True)["forecast-mean"].mean(), rel=0.05)


def test_floor_and_cap_limit_forecasts_paths_and_peaks():
    model = Forecaster(model="linear", floor=48, cap=52).fit(make_frame(make_wave(100, noise=2)))
    tables = model.predict(level=99, mean=True, horizon=20), model.predict_totals(statistic="max", level=99)
    for values in (*(table.filter(like="forecast") for table in tables), model.sample_paths(500)["y"]):
        assert np.min(values) >= 48 and np.max(values) == 52


@pytest.mark.parametrize(("count", "message"), [(0, "count must"), (2.5, "count must"), (10**9, "the limit is")])
def test_invalid_count_is_refused(model, count, message):
    with pytest.raises(DataError, match=message):
        model.sample_paths(count)


@pytest.mark.parametrize("correlation", [0, 0.1, 0.9])
@pytest.mark.parametrize("max_step_count", [None, 28, 14], ids=["complete", "one-horizon", "half-horizon"])
def test_step_scores_reproduce_variance_of_held_out_sums(correlation, max_step_count):
    """In a panel of short series, most held-out forecasts reach past the last row."""
    random, origins = np.random.default_rng(0), torch.arange(3000)
    scores = torch.from_numpy(
        random.multivariate_normal(np.zeros(28), correlation + (1 - correlation) * np.eye(28), 3000)
    )
    if max_step_count:
        scores[torch.arange(28) > origins[:, None] % max_step_count] = np.nan
    paths = sample_step_scores(CalibrationSet(scores, scores, origins, 0 * origins, 30_000), 28, 4000, random)
    assert paths.sum(1).std() == pytest.approx(np.sqrt(28 + 28 * 27 * correlation), rel=0.15)


@pytest.fixture(scope="module")
def fitted_panel():
    values = np.random.default_rng(0).normal(size=(200, 30))
    table = make_panel(**{f"s{index}": row for index, row in enumerate(values)})
    return Forecaster(model="linear", horizon=10).fit(table).fitted


def sample_joint_scores(fitted, errors):
    """(series, paths, steps), from held-out `errors` (series, dates) of which 1,500 forecasts are a sample."""
    random = np.random.default_rng(0)
    series, positions = random.integers(200, size=1500), random.integers(errors.shape[1] - 9, size=1500)
    scores = torch.from_numpy(errors[series[:, None], positions[:, None] + np.arange(10)])
    held_out = CalibrationSet(scores, scores, torch.from_numpy(series), torch.from_numpy(positions), errors.size)
    pool = sample_step_scores(held_out, 10, 1000, random)
    sampler = JointSampler(replace(fitted, calibration_set=held_out), fitted.panel, pool, 1000, random)
    return sampler.sample_scores(np.arange(200)).numpy()


@pytest.mark.parametrize(("bias_variance", "shock_variance"), [(0.1, 0), (0, 0.3), (0.1, 0.3)])
def test_total_of_panel_distinguishes_shared_bias_from_shared_shocks(fitted_panel, bias_variance, shock_variance):
    random, own_variance = np.random.default_rng(0), 1 - bias_variance - shock_variance
    shared = bias_variance**0.5 + shock_variance**0.5 * random.normal(size=400)
    scores = sample_joint_scores(fitted_panel, shared + own_variance**0.5 * random.normal(size=(200, 400)))
    assert scores.std() == pytest.approx(1, abs=0.03)
    assert scores.mean((0, 2)).std() == pytest.approx(np.sqrt(bias_variance + shock_variance / 10), rel=0.2)
    assert scores.mean(0).std() == pytest.approx(np.sqrt(bias_variance + shock_variance), rel=0.2)


def test_independence_of_series_needs_many_held_out_horizons(fitted_panel):
    errors = np.random.default_rng(0).normal(size=(200, 400))
    short, long = (sample_joint_scores(fitted_panel, errors[:, :count]).mean((0, 2)).std() for count in (10, 400))
    independent = 1 / np.sqrt(200 * 10)
    assert long < 2 * independent and short > 3 * independent
