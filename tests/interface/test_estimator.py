import pickle
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
from samples import make_frame, make_wave
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import attncast

TABLE = make_frame(make_wave(90))


@contextmanager
def use_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def run_session(path):
    attncast.Forecaster(model="attention-gru", steps=4).fit(TABLE[:80]).save(path)
    model = attncast.load(path)
    model.update(TABLE[80:])
    return model.predict()


@pytest.mark.parametrize(
    "enter_state",
    [use_float64, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")],
)
def test_callers_torch_state_changes_nothing(tmp_path, enter_state):
    expected = run_session(tmp_path / "model")
    with enter_state():
        actual = run_session(tmp_path / "model")
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_config_file_is_read_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.toml").write_text('model = "linear"\nhorizon = 3\ntarget = "sales"')
    model = attncast.Forecaster(config="c.toml")
    monkeypatch.chdir(tmp_path.parent)
    table = TABLE.assign(sales=-TABLE["y"])
    for copy in (model, clone(model), pickle.loads(pickle.dumps(model)), clone(model).set_params(seed=1)):
        forecast = copy.fit(table).predict()["forecast"]
        assert len(forecast) == 3 and (forecast < 0).all()


def test_check_is_fitted_follows_fit_and_clone():
    model = attncast.Forecaster(model="linear")
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(model.fit(TABLE))
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(model))


def test_pipeline_ends_in_forecaster():
    clip_values = FunctionTransformer(lambda table: table.assign(y=table["y"].clip(upper=51)))
    pipeline = make_pipeline(clip_values, attncast.Forecaster(model="linear")).set_params(forecaster__horizon=3)
    expected = attncast.Forecaster(model="linear", horizon=3).fit(clip_values.transform(TABLE)).predict()
    pd.testing.assert_frame_equal(clone(pipeline).fit(TABLE).predict(TABLE), expected)
    assert "horizon=3" in repr(pipeline) and "Forecaster" in pipeline._repr_html_()


def test_fit_takes_target_as_second_argument():
    model = attncast.Forecaster(model="linear")
    expected = model.fit(TABLE).predict()
    pd.testing.assert_frame_equal(model.fit(TABLE[["ds"]], TABLE["y"].to_numpy()).predict(), expected)
    with pytest.raises(attncast.DataError, match="90 rows"):
        model.fit(TABLE[["ds"]], [1.0, 2.0])


@pytest.mark.parametrize(("cutoff_row", "expected"), [(40, True), (78, True), (79, False), (85, False)])
@pytest.mark.parametrize("data", [TABLE, TABLE[80:]])
def test_cutoff_inside_training_rows_gets_a_note(cutoff_row, expected, data):
    forecast = attncast.Forecaster(model="linear").fit(TABLE[:80]).predict(data, cutoff=TABLE["ds"][cutoff_row])
    assert any("already seen" in note for note in forecast.attrs["notes"]) == expected
