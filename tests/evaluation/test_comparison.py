import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from attncast import DataError, Forecaster
from attncast.cli import main
from attncast.evaluation.backtest import backtest
from attncast.evaluation.comparison import compare
from attncast.evaluation.comparison.ranking import ModelLosses, compute_p_value, rank_models

QUICK = {"steps": 8, "seed": 5, "workers": 1}


@pytest.fixture(scope="module")
def result(daily):
    return compare(daily, models=["linear", "gru"], seeds=2, **QUICK)


def test_row_averages_backtests_over_seeds(daily, result):
    runs = [backtest(daily, folds=1, model="gru", steps=8, seed=seed) for seed in (5, 6)]
    errors = [run.scores.loc["forecast", "mae"] for run in runs]
    assert result.table.loc["gru", "error"] == pytest.approx(np.mean(errors))
    assert result.table.loc["gru", "spread"] == pytest.approx(np.std(errors, ddof=1))
    assert result.table.loc["naive", "mae"] == pytest.approx(runs[0].scores.loc["naive", "mae"])
    np.testing.assert_array_equal(result.forecasts["gru"], runs[0].table["forecast"])


def test_large_difference_is_significant(result):
    table = result.table
    assert table["error"].is_monotonic_increasing
    assert table["against_best"].iloc[0] == "best"
    assert table.loc["naive", "against_best"] == "worse"
    assert result.verdict.startswith(table.index[0])
    assert table.loc["gru", "weights"] > table.loc["linear", "weights"] > table.loc["naive", "weights"] == 0


def test_naive_is_not_worse_on_random_walk():
    walk = np.random.default_rng(3).normal(size=600).cumsum()
    table = compare(walk, models="linear", horizon=3).table
    assert table.loc["naive", "against_best"] in ("best", "may be chance")


@pytest.mark.parametrize(("options", "expected_seeds"), [({}, [pd.NA]), ({"steps": 2}, [0, 1])])
def test_auto_runs_for_each_seed_only_if_it_trains_network(daily, options, expected_seeds):
    runs = compare(daily[:100], models="auto", seeds=2, seed=0, workers=1, **options).runs
    assert runs.loc[runs["label"] == "auto", "seed"].tolist() == expected_seeds


def test_p_value_includes_seed_variance(result):
    noise = np.random.default_rng(0).normal(0, 0.01, (result.folds.origins.size, 7))
    best = ModelLosses(np.ones_like(noise), [1])
    steady, erratic = (ModelLosses(1.1 + noise, [1.1 - by, 1.1 + by]) for by in (0, 0.3))
    assert compute_p_value(steady, best, result.folds) < 0.01
    assert compute_p_value(erratic, best, result.folds) > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_model_with_more_error_is_never_less_significant(result, seed):
    random = np.random.default_rng(seed)
    best = random.exponential(size=(result.folds.origins.size, 7))
    close, erratic = best + random.normal(0.3, 0.05, best.shape), best.copy()
    erratic[:3] += 40
    losses = {name: ModelLosses(values, [values.mean()]) for name, values in enumerate((best, close, erratic))}
    assert compute_p_value(losses[2], losses[0], result.folds) > 0.05
    assert rank_models(losses, result.folds)["against_best"].tolist() == ["best", "worse", "worse"]


def test_varied_settings_are_crossed_with_models(daily):
    vary = ["window=14,28", "hidden=4,8/4"]
    result = compare(daily, models=["gru", "recipe:gru"], vary=vary, seeds=1, steps=2, workers=1)
    assert len(result.table) == 2 * 2 * 2 + 3
    assert result.table.loc["recipe:gru window=28 hidden=8/4", ["window", "hidden"]].tolist() == [28, "8/4"]
    for label, options in {
        "gru window=14 hidden=4": {"model": "gru", "window": 14, "hidden": 4},
        "recipe:gru window=28 hidden=8/4": {"recipe": "gru", "window": 28, "hidden": [8, 4], "split": (70, 15, 15)},
    }.items():
        expected = backtest(daily, folds=1, steps=2, **options).table["forecast"]
        np.testing.assert_allclose(result.forecasts[label], expected, rtol=1e-5)


def test_varied_horizon_gives_separate_tests(daily):
    result = compare(daily, models="linear", vary={"horizon": [1, 7]})
    assert (result.table["against_best"] == "best").sum() == 2
    for horizon in (1, 7):
        expected = backtest(daily, folds=1, model="linear", horizon=horizon).scores["mae"]
        assert result.table.loc[f"linear horizon={horizon}", "mae"] == pytest.approx(expected["forecast"])
        assert result.table.loc[f"naive horizon={horizon}", "mae"] == pytest.approx(expected["naive"])


def test_varied_covariates_give_an_ablation(shops):
    errors = compare(shops, models="linear", vary="future=promotion,none").table["error"]
    assert errors["linear future=promotion"] < 0.6 * errors["linear future=none"]


def test_methods_state_what_was_run(result):
    for fact in ("400 values", "340 rows for fitting", "60 rows for the test", "seeds 5, 6", "steps=8", "cell=gru"):
        assert fact in result.methods
    assert f"window={result.fitted['gru'].model.plan.windows[0]}" in result.methods


def test_interrupted_study_resumes(daily, result, tmp_path):
    def raise_interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    options = {"models": ["linear", "gru"], "seeds": 2, "checkpoint_directory": tmp_path, **QUICK}
    with pytest.raises(KeyboardInterrupt):
        compare(daily, progress=raise_interrupt, **options)
    resumed = compare(daily, **options)
    assert resumed.notes[-1].endswith("attempt: 2.")
    assert resumed.methods == result.methods
    pd.testing.assert_frame_equal(resumed.forecasts, result.forecasts)
    changed = compare(daily.assign(y=daily["y"] + (daily.index == 5)), **options | {"models": "linear"})
    assert not any("attempt" in note for note in changed.notes)


def test_command_table_is_recomputed_from_its_forecasts(daily_file, result, tmp_path):
    flags = ["--models", "linear", "gru", "--seeds", "2", "--steps", "8", "--seed", "5", "--workers", "2"]
    assert main(["compare", daily_file, *flags, "--out", str(tmp_path / "study")]) == 0
    table, forecasts = (pd.read_csv(tmp_path / "study" / name) for name in ("compare.csv", "forecasts.csv"))
    functions = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "mape": lambda actual, forecast: 100 * metrics.mean_absolute_percentage_error(actual, forecast),
        "r2": metrics.r2_score,
    }
    for label, row in table.set_index("model").iterrows():
        columns = [label, "gru seed=6"] if label == "gru" else [label]
        for name, function in functions.items():
            assert row[name] == pytest.approx(np.mean([function(forecasts["y"], forecasts[c]) for c in columns]), 1e-4)
    np.testing.assert_allclose(forecasts["gru seed=6"], result.forecasts["gru seed=6"], rtol=1e-5)


def test_short_test_is_labelled_untested(daily):
    result = compare(daily[:60], models="linear")
    assert set(result.table["against_best"]) == {"best", "untested"}
    assert result.verdict.startswith("The test is too short")


def test_constant_series_has_no_worse_model():
    assert "worse" not in set(compare(np.full(300, 42.0), models="linear").table["against_best"])


def test_settings_do_not_override_model_presets(daily):
    options = {"models": "gru,attention-gru", "seeds": 1, "steps": 2, "workers": 1}
    plain = compare(daily, attention="dot", **options).table["weights"]
    conflicting = compare(daily, model="lstm", cell="lstm", attention="dot", entropy=0.1, **options).table["weights"]
    assert conflicting.to_dict() == plain.to_dict()
    assert plain.nunique() == 3


def test_panel_is_ranked_by_mase(shops):
    table = compare(shops, models="linear", future="promotion", folds=2).table
    assert table["error"].to_dict() == pytest.approx(table["mase"].to_dict())
    assert table.index[0] == "linear"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "lsmt"}, "lsmt.*lstm"),
        ({"seeds": 0}, "seeds"),
        ({"models": {"y": "gru"}}, "another name"),
        ({"models": [Forecaster()]}, "dict"),
        ({"vary": "windw=7,14"}, "window"),
        ({"vary": "window"}, "needs values"),
        ({"vary": "model=gru"}, "recipe:gru"),
        ({"models": "gru", "vary": "entropy=0,0.1"}, "gru entropy=0.1: .* needs attention"),
    ],
)
def test_invalid_option_raises_data_error(daily, options, message):
    with pytest.raises(DataError, match=message):
        compare(daily, **options)


def test_statsforecast_submodule_is_imported(tmp_path):
    (tmp_path / "statsforecast").mkdir()
    (tmp_path / "statsforecast" / "__init__.py").touch()
    (tmp_path / "statsforecast" / "models.py").write_text("AutoETS = 'found'")
    script = "from attncast.evaluation.comparison.statistical import *; print(import_statsforecast().AutoETS)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "found\n"


def test_command_skips_models_of_missing_extra(daily_file, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "statsforecast.models", None)
    assert main(["compare", daily_file, "--models", "arima", "--out", str(tmp_path)]) == 2
    assert main(["compare", daily_file, "--models", "arima", "linear", "ets", "--out", str(tmp_path)]) == 0
    assert "[stats]" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "compare.csv")["model"]) == {"linear", "naive", "seasonal-naive", "median"}
