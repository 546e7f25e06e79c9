import contextlib
import copy
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from deploy.generated import make_hourly, make_shop, make_stores
from deploy.make_fixtures import FIXTURE_DIRECTORY

import attncast
from attncast.cli import main
from attncast.models.conformal import NORMAL_SCORES
from attncast.models.online_calibration import OnlineResiduals, OnlineState, adapt_intervals


def get_weights(forecaster, *prefixes):
    state = forecaster.fitted.model.state_dict()
    return torch.cat([part.flatten().double() for name, part in state.items() if name.startswith(prefixes)])


def get_network_weights(forecaster):
    return torch.nn.utils.parameters_to_vector(forecaster.fitted.model.parameters()).detach()


def test_coverage_recovers_after_noise_triples(tmp_path):
    """One row at a time, with a horizon of 24, and through the file now and then."""
    rows, path = np.arange(730), tmp_path / "model.safetensors"
    data = make_hourly(730, noise=np.where(rows < 600, 1, 3))
    forecaster = attncast.Forecaster(model="linear", horizon=24).fit(data[:600])
    coverages = []
    for row in range(600, 700):
        result = forecaster.update(data[row : row + 1])
        if row % 10 == 0:
            forecaster.save(path)
            forecaster = attncast.load(path)
        forecast, actual = forecaster.predict(level=80), data["y"].to_numpy()[row + 1 : row + 25]
        coverages.append(((forecast["forecast-lo-80"] <= actual) & (actual <= forecast["forecast-hi-80"])).mean())
    assert np.mean(coverages[:10]) < 0.6
    assert 0.72 < np.mean(coverages[50:]) < 0.95
    assert result.drift
    assert result.error_ratio == pytest.approx(3, abs=0.9)


def test_single_outlier_is_not_drift(hourly_model):
    forecaster, data = attncast.load(hourly_model), make_hourly(800)
    result = forecaster.update(data[600:799])
    assert (result.rows, result.revised, result.drift) == (199, 0, False)
    assert 0.7 < result.widening < 1.4
    assert not forecaster.update(data[799:].assign(y=1000.0)).drift


def test_saved_file_preserves_online_state(hourly_model, tmp_path):
    data, in_memory, path = make_hourly(675, noise=3), attncast.load(hourly_model), tmp_path / "model"
    in_memory.save(path)
    for row in range(600, 675, 25):
        loaded = attncast.load(path)
        assert loaded.update(data[row : row + 25]) == in_memory.update(data[row : row + 25])
        loaded.save(path)
    pd.testing.assert_frame_equal(attncast.load(path).predict(), in_memory.predict())


@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_interval_width_converges_to_error_scale(scale):
    """With normal bounds and normal errors, the right width is the ratio of their deviations."""
    state, table = OnlineState(*np.zeros((3, 1)), np.zeros(2), np.array(1.0)), NORMAL_SCORES[None]
    scores = scale * np.random.default_rng(0).normal(size=2000) / 1.2816
    errors = OnlineResiduals(np.arange(2000), np.zeros(2000, int), scores, np.abs(scores), np.ones(2000), 1.0)
    np.testing.assert_allclose(adapt_intervals(state, table, errors)[1], scale * table, rtol=0.08)


def test_fine_tuning_learns_new_pattern():
    data = make_hourly(900)
    data.loc[500:, "y"] += 8 * np.sin(np.arange(400) * 2 * np.pi / 8)
    old = attncast.Forecaster(model="lstm", steps=300).fit(data[:500])
    new = copy.copy(old)
    assert new.update(data[:850]).kept

    def compute_error(forecaster):
        forecasts = (forecaster.predict(data[:row]).merge(data) for row in range(850, 874, 3))
        return np.mean([(table["forecast"] - table["y"]).abs().mean() for table in forecasts])

    assert compute_error(new) < 0.9 * compute_error(old)


def test_update_discards_worse_weights(monkeypatch):
    def corrupt_weights(model, *arguments, **options):
        for network in model.networks.values():
            for parameter in network.parameters():
                parameter.data += 1

    monkeypatch.setattr("attncast.pipeline.update.fine_tune_members", corrupt_weights)
    forecaster = attncast.load(path := FIXTURE_DIRECTORY / "format-1-gru.safetensors")
    result = forecaster.update(make_hourly(300))
    assert result.new_error > result.old_error
    assert not result.kept
    assert get_network_weights(forecaster).equal(get_network_weights(attncast.load(path)))


def test_small_updates_accumulate_to_fine_tuning(hourly_model):
    forecaster, data = attncast.load(hourly_model), make_hourly(680)
    fine_tuned = [forecaster.update(data[row : row + 16]).old_error is not None for row in range(600, 680, 16)]
    assert fine_tuned == [False, False, True, False, True]


def test_update_preserves_ridge_and_preprocessor(shop_model):
    forecaster, parts = attncast.load(shop_model), ("members.ridge", "preprocessor")
    assert forecaster.update(make_shop(1200)).old_error is not None
    assert get_weights(forecaster, *parts).equal(get_weights(attncast.load(shop_model), *parts))


@pytest.mark.parametrize("old", [slice(0, 50), slice(550, 580), slice(0, 600)])
def test_old_rows_change_nothing(hourly_model, old):
    forecaster = attncast.load(hourly_model)
    result = forecaster.update(make_hourly(600)[old])
    assert (result.rows, result.revised, result.kept) == (0, 0, False)
    pd.testing.assert_frame_equal(forecaster.predict(), attncast.load(hourly_model).predict())


def test_values_revise_history_and_blanks_do_not(hourly_model):
    forecaster, data = attncast.load(hourly_model), make_hourly(603)
    data.loc[597, "y"] = 50.0
    result = forecaster.update(data[595:].assign(y=data["y"].mask(data.index == 598)))
    assert (result.rows, result.revised) == (3, 1)
    np.testing.assert_array_equal(forecaster.fitted.panel.get_values(0), data["y"])


def test_update_rejects_mistyped_year_and_accepts_real_gap(hourly_model):
    forecaster, data = attncast.load(hourly_model), make_hourly(3100)
    mistyped = data[600:602].assign(ds=[data["ds"][600], pd.Timestamp("2042-01-26")])
    with pytest.raises(attncast.DataError, match=r"2042-01-26.*gap"):
        forecaster.update(mistyped)
    assert forecaster.update(data[3000:]).rows == 100


@pytest.mark.parametrize("scaling", ["window", "standard"])
def test_partial_panel_update_preserves_other_series(tmp_path, scaling):
    data = make_stores(360, "abcd")
    early = data["ds"] < data["ds"][300]
    forecaster = attncast.Forecaster(model="gru", steps=16, scaling=scaling).fit(
        data[early & (data["unique_id"] != "d")]
    )
    result = forecaster.update(data[data["unique_id"].isin(["b", "d"])])
    forecaster.save(tmp_path / "model")
    reloaded = attncast.load(tmp_path / "model")
    starts = reloaded.predict().groupby("unique_id")["ds"].min() - data["ds"][0]
    assert result.rows == 60 + 360
    assert (starts / pd.Timedelta(hours=1)).to_dict() == {"a": 300, "b": 360, "c": 300, "d": 360}
    assert reloaded.update(data).rows == 120
    with pytest.raises(attncast.DataError, match="id"):
        reloaded.update(make_hourly(400))


@pytest.mark.parametrize("values", [np.full(80, 42.0), np.zeros(80), np.arange(80.0), np.arange(6.0)])
def test_degenerate_series_stay_finite(values):
    forecaster = attncast.Forecaster(steps=8).fit(values[: len(values) // 2])
    result = forecaster.update(values)
    assert np.isfinite([result.error_ratio, result.widening]).all()
    assert np.isfinite(forecaster.predict()).all(axis=None)


def test_cli_update_matches_library(hourly_model, tmp_path, capsys):
    model, rows = shutil.copy(hourly_model, tmp_path), make_hourly(700, noise=4)[600:].round({"y": 3})
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert main(["update", model, str(tmp_path / "new.csv")]) == 0
    printed = capsys.readouterr().out
    assert "New rows: 100." in printed
    assert "Drift" in printed
    forecaster = attncast.load(hourly_model)
    forecaster.update(rows)
    pd.testing.assert_frame_equal(attncast.load(model).predict(), forecaster.predict())


def test_saved_model_remembers_open_period(tmp_path):
    days, path = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=217), "sales": 100.0}), tmp_path / "model"
    attncast.Forecaster(model="linear", freq="W", aggregate="sum").fit(days[:206]).save(path)
    for row in range(206, 217):
        forecaster = attncast.load(path)
        forecaster.update(days[row : row + 1])
        forecaster.save(path)
    assert attncast.load(path).fitted.panel.get_values(0).tolist() == [700] * 31


def test_cli_update_prints_only_json(hourly_model, tmp_path, capsys):
    model = shutil.copy(hourly_model, tmp_path)
    make_hourly(610)[600:].to_csv(tmp_path / "new.csv", index=False)
    assert main(["update", model, str(tmp_path / "new.csv"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["rows"], result["drift"], result["kept"], result["drifted_series"]) == (10, False, False, [])


def test_concurrent_updates_both_take_effect(stores_model, tmp_path, monkeypatch):
    model, data, barrier = shutil.copy(stores_model, tmp_path), make_daily_stores(), threading.Barrier(2)
    save = attncast.Forecaster.save

    def save_after_barrier(forecaster, path):
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=0.5)  # both arrive only if both have loaded the old file
        save(forecaster, path)

    def update_series(series_id):
        data[data["unique_id"] == series_id][200:203].to_csv(tmp_path / f"{series_id}.csv", index=False)
        return main(["update", model, str(tmp_path / f"{series_id}.csv")])

    monkeypatch.setattr(attncast.Forecaster, "save", save_after_barrier)
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(update_series, "ab")) == [0, 0]
    assert attncast.load(model).fitted.panel.lengths[:3].tolist() == [203, 203, 200]


@pytest.mark.parametrize(
    ("rows", "factor"), [(slice(600, 630), 1e3), (slice(600, 601), 1e3), (slice(600), 100), (slice(600, 610), 1e-3)]
)
def test_rescaled_rows_require_force(hourly_model, tmp_path, capsys, rows, factor):
    model, data, path = shutil.copy(hourly_model, tmp_path), make_hourly(630)[rows], str(tmp_path / "new.csv")
    data.assign(y=data["y"] * factor).to_csv(path, index=False)
    assert main(["update", model, path]) == 2
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / hourly_model.name).read_bytes() == hourly_model.read_bytes()
    assert main(["update", model, path, "--force"]) == 0
    assert attncast.load(model).fitted.panel.get_values(0)[-1] == pytest.approx(data["y"].iloc[-1] * factor)


@pytest.mark.parametrize("values", [np.zeros(10), np.array([0.001]), 100 * 1.1 ** np.arange(99), np.full(9, 900.0)])
def test_plausible_changes_need_no_force(hourly_model, values):
    assert attncast.load(hourly_model).update(make_hourly(600 + len(values))[600:].assign(y=values)).rows == len(values)


def make_daily_stores():
    """Twelve weekly patterns, whose levels and noise differ."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=228)
    levels, noises = 10 ** random.uniform(1, 4, (12, 1)), random.uniform(0.01, 0.2, (12, 1))
    values = levels * (1 + 0.3 * np.sin(np.arange(228) * 2 * np.pi / 7) + noises * random.normal(size=(12, 228)))
    return pd.DataFrame(
        {"unique_id": np.repeat(list("abcdefghijkl"), 228), "ds": np.tile(days, 12), "y": values.ravel()}
    )


@pytest.fixture(scope="module")
def stores_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "model.safetensors"
    attncast.Forecaster(model="linear").fit(make_daily_stores().groupby("unique_id").head(200)).save(path)
    return path


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda values: values, ()),
        (lambda values: values * 5, ("c",)),
        (lambda values: values / 5, ("c",)),
        (lambda values: values + 4 * values.mean(), ("c",)),
        (lambda values: values * np.where(np.arange(28) == 20, 10, 1), ()),
    ],
)
@pytest.mark.parametrize("piece_count", [1, 2])
def test_drift_names_its_series(stores_model, change, expected, piece_count):
    forecaster, rows = attncast.load(stores_model), make_daily_stores().groupby("unique_id").tail(28).copy()
    rows.loc[rows["unique_id"] == "c", "y"] = change(rows["y"][rows["unique_id"] == "c"].to_numpy())
    for dates in np.split(rows["ds"].unique().to_numpy(), piece_count):
        result = forecaster.update(rows[rows["ds"].isin(dates)])
    assert (result.drifted_series, result.drift) == (expected, bool(expected))


def test_one_rescaled_series_is_named(stores_model):
    rows = make_daily_stores().groupby("unique_id").tail(28)
    rows = rows.assign(y=rows["y"] * np.where(rows["unique_id"] == "k", 1000, 1))
    with pytest.raises(attncast.DataError, match="'k'"):
        attncast.load(stores_model).update(rows)


KILL_SCRIPT = """
import os, shutil, signal, sys
import attncast.forecaster
from attncast.cli import main

model, data = sys.argv[1:]
for kill_index in range(1000):
    if not (child := os.fork()):
        calls = iter(range(1000))

        def kill_process(frame, event, called):
            is_file_call = event.startswith("c_") and called.__name__ in ("open", "write", "fsync", "replace")
            if is_file_call and next(calls) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)

        save = attncast.Forecaster.save
        attncast.Forecaster.save = lambda *args: (sys.setprofile(kill_process), save(*args), sys.setprofile(None))
        os._exit(main(["update", model, data]))
    status = os.waitpid(child, 0)[1]
    shutil.copy(model, f"{model}-{kill_index:03}")
    if not os.WIFSIGNALED(status):
        break
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_update_leaves_valid_file(tmp_path):
    attncast.Forecaster(model="linear").fit(make_hourly(600)).save(model := tmp_path / "model")
    make_hourly(605)[600:].to_csv(tmp_path / "new.csv", index=False)
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, model, tmp_path / "new.csv"], check=True, capture_output=True)
    lengths = [attncast.load(path).fitted.panel.lengths[0] for path in sorted(tmp_path.glob("model-*"))]
    assert len(lengths) > 6
    assert lengths == sorted(lengths)
    assert set(lengths) == {600, 605}
