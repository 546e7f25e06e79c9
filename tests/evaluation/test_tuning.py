import tomllib

import pandas as pd
import pytest

from attncast import DataError, Forecaster
from attncast.cli import main
from attncast.evaluation import tuning
from attncast.evaluation.backtest import backtest
from attncast.evaluation.tuning import tune

QUICK = {"model": "attention-lstm", "steps": 4, "layers": 1, "batch": 16}


def get_trial_results(result):
    return result.trials.drop(columns="seconds")


@pytest.fixture(scope="module")
def result(daily):
    return tune(daily, trials=4, **QUICK)


def test_best_settings_have_lowest_validation_error(daily, result):
    check = backtest(daily[:340], folds=1, split=(70 * 70 / 85, 70 * 15 / 85, 15), **result.best)
    assert check.scores.loc["forecast", "mae"] == pytest.approx(result.trials["error"].min())
    assert result.trials["error"].nunique() == 4


def test_given_settings_are_held_fixed(result):
    assert set(result.trials) == {"error", "seconds", "window", "hidden", "dropout", "rate", "attention"}
    assert QUICK.items() <= result.best.items()


def test_search_ignores_test_part(daily, result):
    other = daily.assign(y=daily["y"].where(daily.index < 340, 7 * daily["y"]))
    pd.testing.assert_frame_equal(get_trial_results(tune(other, trials=4, **QUICK)), get_trial_results(result))


def test_resumed_search_matches_uninterrupted_search(daily, result, tmp_path):
    def raise_interrupt(done):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(daily, out=tmp_path / "best.toml", trials=4, progress=raise_interrupt, **QUICK)
    assert Forecaster(config=tmp_path / "best.toml").settings.steps == 4
    resumed = tune(daily, out=tmp_path / "best.toml", trials=4, **QUICK)
    assert resumed.resumed == 2
    pd.testing.assert_frame_equal(get_trial_results(resumed), get_trial_results(result))
    assert Forecaster(config=tmp_path / "best.toml").settings == Forecaster(**result.best).settings


def test_changed_input_restarts_search(daily, tmp_path):
    def count_resumed(data, **options):
        return tune(data, out=tmp_path / "best.toml", trials=1, **QUICK | options).resumed

    other = daily.assign(y=daily["y"] + (daily.index == 5))
    assert [count_resumed(daily), count_resumed(daily), count_resumed(other), count_resumed(other, horizon=3)] == [
        0,
        1,
        0,
        0,
    ]


def test_time_limit_stops_after_first_trial(daily):
    result = tune(daily, time_limit=1e-6, **QUICK)
    assert len(result.trials) == 1
    assert result.changes == {}


def test_sampler_converges_on_minimum(daily, monkeypatch):
    def run_fake_trial(folds, settings, changes, progress):
        error = None if changes.get("layers") == 3 else abs(changes.get("hidden", 24) - 80)
        return tuning.TuningTrial(changes=changes, error=error, seconds=0)

    monkeypatch.setattr(tuning, "_run_trial", run_fake_trial)
    result = tune(daily, trials=30)
    assert result.changes["hidden"] == 80
    assert result.trials["error"][15:].mean() < 20  # random choices would average 32


def test_empty_search_space_raises_data_error(daily):
    with pytest.raises(DataError, match="nothing to tune"):
        tune(daily, model="linear")
    with pytest.raises(DataError, match="none is left"):
        tune(daily, window=28, hidden=8, layers=1, dropout=0, rate=0.01, attention="dot")


def test_command_writes_loadable_config(shops, tmp_path, capsys):
    name = '促销 "A"\\1'
    shops.rename(columns={"promotion": name}).to_csv(tmp_path / "shops.csv", index=False)
    data, config = str(tmp_path / "shops.csv"), str(tmp_path / "best.toml")
    flags = ["--model", "gru", "--steps", "4", "--future", name]
    assert main(["tune", data, *flags, "--trials", "2", "--out", config]) == 0
    written = tomllib.loads((tmp_path / "best.toml").read_text("utf-8"))
    assert (written["future"], written["attention"]) == ([name], "none")
    assert main(["backtest", data, "--config", config, "--folds", "1", "--out", str(tmp_path)]) == 0
    assert main(["tune", data, "--config", config, "--out", config]) == 2
    assert "replace an input" in capsys.readouterr().err
