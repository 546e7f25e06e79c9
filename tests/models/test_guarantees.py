"""Invariants of every fitted model: no leak, no dependence on units, and reproducible results."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from samples import QUICK, get_forecast_values, make_frame, make_panel, make_wave

import attncast
from attncast import DataError, Forecaster
from attncast.data.panel import build_panel
from attncast.pipeline.fit import calibrate_and_refit

VALUES = make_wave(300) + np.arange(300) / 50


@pytest.fixture(scope="module")
def model():
    return Forecaster(horizon=7, **QUICK).fit(make_frame(VALUES[:240]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fill": "linear", "outliers": "robust", "smooth": 3},
        {"model": "gru", "scaling": "minmax", "fill": "forward"},
    ],
)
def test_later_rows_do_not_leak_into_earlier_forecasts(settings):
    values = VALUES.copy()
    values[[256, 257, 268, 269]] = np.nan
    changed = np.r_[values[:270], -1000 * values[270:]]
    weather = np.random.default_rng(0).normal(size=300)
    tables = make_frame(values, wind=weather), make_frame(changed, wind=np.r_[weather[:270], 99 + weather[270:]])
    first, second = (Forecaster(past="wind", **settings, **QUICK).evaluate(table).trial.to_frame() for table in tables)
    early = first["cutoff"] < tables[0]["ds"][270]
    assert early.sum() > 50 and not np.allclose(get_forecast_values(first[~early]), get_forecast_values(second[~early]))
    pd.testing.assert_frame_equal(first[early].drop(columns="y"), second[early].drop(columns="y"), check_exact=True)


def test_cutoff_ignores_later_values(model):
    values = np.r_[VALUES[:247], [np.nan] * 3, VALUES[250:]]
    table, changed = make_frame(values), make_frame(np.r_[values[:250], -1000 * values[250:]])
    expected = model.predict(table[:250], cutoff=table["ds"][249])
    assert expected["ds"][0] == table["ds"][250]
    pd.testing.assert_frame_equal(model.predict(changed, cutoff=table["ds"][249]), expected, check_exact=True)


@pytest.mark.parametrize("growth", [0, 0.012], ids=["additive", "multiplicative"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1000, 5e4), (1, 8_000_000_000.25)])
def test_trained_model_is_equivariant_to_scale_and_shift(growth, factor, shift):
    values = make_wave(200, level=20) * np.exp(growth * np.arange(200))
    plain, moved = (
        Forecaster(model="attention-gru", **QUICK).fit(make_frame(data)) for data in (values, values * factor + shift)
    )
    assert (plain.fitted.model.specification.transform is not None) == bool(growth)
    np.testing.assert_allclose(
        (get_forecast_values(moved.predict()) - shift) / factor, get_forecast_values(plain.predict()), rtol=1e-3
    )


def test_saved_model_reproduces_forecast_in_new_process(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    moved = (tmp_path / "model.safetensors").rename(tmp_path / "moved")
    script = "import attncast, pickle, sys; pickle.dump(attncast.load(sys.argv[1]).predict(), sys.stdout.buffer)"
    printed = subprocess.run([sys.executable, "-c", script, moved], capture_output=True, check=True).stdout
    pd.testing.assert_frame_equal(pickle.loads(printed), model.predict(), check_exact=True)


def test_seed_reproduces_forecast_and_preserves_global_state(model, capsys, tmp_path, monkeypatch):
    def get_global_state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),  # noqa: NPY002
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    monkeypatch.chdir(tmp_path)
    before = get_global_state()
    same, other = (Forecaster(horizon=7, seed=seed, **QUICK).fit(make_frame(VALUES[:240])).predict() for seed in (0, 1))
    assert get_global_state() == before
    pd.testing.assert_frame_equal(same, model.predict(), check_exact=True)
    assert not np.array_equal(get_forecast_values(other), get_forecast_values(same))
    assert capsys.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_predict_from_new_rows_equals_predict_from_whole_history(model):
    table = make_frame(VALUES)
    pd.testing.assert_frame_equal(model.predict(table[240:243]), model.predict(table[:243]))


def test_predict_with_revised_and_new_row_keeps_saved_rows_between_them(model):
    table = make_frame(VALUES[:241])
    table.loc[180, "y"] += 5
    pd.testing.assert_frame_equal(model.predict(table.loc[[180, 240]]), model.predict(table), check_exact=True)


def test_predict_from_earlier_rows_ignores_later_saved_rows(model):
    table = make_frame(VALUES[:200])
    pd.testing.assert_frame_equal(model.predict(table[-5:]), model.predict(cutoff=table["ds"][199]), check_exact=True)


def test_saved_values_do_not_fill_gaps_in_unrelated_rows_without_timestamps():
    model, other = Forecaster(model="linear").fit(VALUES), 1000 + make_wave(300, seed=5)
    other[-4] = np.nan
    assert model.predict(other)["forecast-lo-80"].between(1035, 1065).all()


def test_calibrate_and_refit_leaves_its_argument_unchanged(model):
    fitted, expected = model.fitted, model.predict()
    refitted = calibrate_and_refit(fitted, build_panel(make_frame(VALUES), fitted.panel.calendar), fitted.panel.lengths)
    assert refitted.calibration_set.row_count == fitted.calibration_set.row_count + 60
    pd.testing.assert_frame_equal(model.predict(), expected, check_exact=True)


def test_levels_and_quantiles_agree_and_nest(model):
    forecast = model.predict(level=[50, 90, 99.9], quantiles=[0.05, 0.95])
    np.testing.assert_allclose(forecast[["forecast-lo-90", "forecast-hi-90"]], forecast[["0.05", "0.95"]])
    order = ["forecast-lo-99.9", "forecast-lo-90", "forecast-lo-50", "forecast", "forecast-hi-50", "forecast-hi-90"]
    assert (np.diff(forecast[[*order, "forecast-hi-99.9"]]) > 0).all()
    with pytest.raises(DataError, match="percentage"):
        model.predict(level=0.9)


@pytest.mark.parametrize("scaling", ["window", "standard"])
def test_forecast_is_independent_of_other_series_and_row_order(scaling):
    table = make_panel(a=make_wave(150), b=100 * make_wave(120, seed=1), c=make_wave(90, seed=2, level=-5))
    model = Forecaster(scaling=scaling, **QUICK).fit(table)
    together = model.predict(table).query("unique_id == 'b'")
    for data in (table.query("unique_id == 'b'"), table.sample(frac=1, random_state=0)):
        np.testing.assert_allclose(
            get_forecast_values(model.predict(data).query("unique_id == 'b'")), get_forecast_values(together), rtol=1e-5
        )
    new_series = model.predict(make_panel(new=1e6 * make_wave(100, seed=3)))
    assert new_series["forecast"].between(4e7, 6e7).all() and "'new'" in new_series.attrs["notes"][0]


def test_predict_before_fit_raises():
    with pytest.raises(DataError, match="not been fitted"):
        attncast.Forecaster().predict()


def test_rows_without_timestamps_continue_history_only_if_few():
    model = Forecaster(model="linear").fit(VALUES[:240])
    pd.testing.assert_frame_equal(model.predict(VALUES[240:243]), model.predict(VALUES[:243]))
    assert model.predict(VALUES[:100])["ds"][0] == 100


def test_newer_rows_use_inferred_read_options():
    table = make_panel(north=make_wave(60), south=make_wave(60, level=500)).rename(columns={"unique_id": "shop"})
    table["ds"] = table["ds"].dt.strftime("%d/%m/%Y")
    forecast = (
        Forecaster(model="linear").fit(table).predict(pd.DataFrame({"shop": "south", "ds": "01/03/2020", "y": [500]}))
    )
    assert (forecast["unique_id"][0], forecast["ds"][0]) == ("south", pd.Timestamp("2020-03-02"))
    assert "fallback" not in forecast


def test_load_keeps_setting_that_overrides_preset(tmp_path):
    Forecaster(model="gru", attention="copy", entropy=0.1, steps=2, batch=1).fit(VALUES).save(tmp_path / "model")
    assert attncast.load(tmp_path / "model").settings.attention == "copy"


def test_error_names_unknown_keyword_or_invalid_gap(model):
    with pytest.raises(DataError, match="horizn"):
        model.predict(horizn=3)
    with pytest.raises(DataError, match="gap=500"):
        Forecaster(gap=500).fit(VALUES)
