import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
from deploy.generated import assert_outputs_match, make_stores

import attncast
from attncast.cli import main
from attncast.deploy.graph import OnnxModule
from attncast.models.members import shared_network
from attncast.serialization import shared_weights

WEIGHTS_SIZE = len(shared_network.read_bundled_weights())


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("shared")
    attncast.fit_per_series(make_stores(60), path, workers=1, horizon=4)
    return path


@pytest.fixture
def model_path(run_directory, tmp_path):
    models = attncast.load_per_series(shutil.copytree(run_directory, tmp_path / "run"))
    return models.path / models.files["b"]


@pytest.fixture
def other_release(monkeypatch):
    """As if the installed attncast had other weights than the run's."""
    tensors = safetensors.torch.load(shared_network.read_bundled_weights())
    weights = safetensors.torch.save({name: tensor * 0.5 for name, tensor in tensors.items()})
    for module in (shared_network, shared_weights):
        monkeypatch.setattr(module, "read_bundled_weights", lambda: weights)
    monkeypatch.setattr(shared_weights, "get_bundled_digest", shared_weights.get_bundled_digest.__wrapped__)


def get_saved_forecast(run_directory):
    return pd.read_csv(run_directory / "forecast.csv").query("unique_id == 'b'")["forecast"]


def test_directory_holds_one_copy_also_after_update(model_path, tmp_path):
    make_stores(70).query("unique_id == 'b'")[60:].to_csv(tmp_path / "new.csv", index=False)
    assert main(["update", str(model_path), str(tmp_path / "new.csv")]) == 0
    assert attncast.load(model_path).fitted.panel.lengths == [70]
    assert WEIGHTS_SIZE < sum(path.stat().st_size for path in model_path.parent.iterdir()) < 1.5 * WEIGHTS_SIZE


def test_loaded_models_refer_to_one_network(model_path, tmp_path):
    attncast.load(model_path).save(tmp_path / "whole")
    for path in (model_path, tmp_path / "whole"):
        network = attncast.load(path).fitted.model.members["pretrained"].network
        assert network is shared_network.load_network(shared_network.read_bundled_weights())


def test_series_model_exports_in_place(model_path, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert main(["export", str(model_path), str(tmp_path / "model.onnx")]) == 0
    forecaster, session = attncast.load(model_path), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    panel = forecaster.fitted.panel
    inputs = OnnxModule(forecaster.fitted).cut_inputs(panel, panel.get_end_origins())
    outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    assert_outputs_match(session, outputs, forecaster.predict(), np.std(panel.values))


def test_copied_model_loads_with_same_release(model_path, run_directory, tmp_path):
    forecast = attncast.load(shutil.copy(model_path, tmp_path)).predict()
    np.testing.assert_allclose(forecast["forecast"], get_saved_forecast(run_directory))


def test_models_keep_their_forecast_in_other_release(model_path, run_directory, tmp_path, other_release):
    attncast.load(model_path).save(tmp_path / "whole")
    for path in (model_path, tmp_path / "whole"):
        np.testing.assert_allclose(attncast.load(path).predict()["forecast"], get_saved_forecast(run_directory))


def test_missing_or_altered_weights_are_named(model_path, tmp_path, other_release):
    with pytest.raises(attncast.DataError, match=r"\.weights is missing. Copy that file"):
        attncast.load(shutil.copy(model_path, tmp_path))
    (weights_path,) = model_path.parent.glob("*.weights")
    weights_path.write_bytes(weights_path.read_bytes()[:-2] + b"xx")
    with pytest.raises(attncast.DataError, match=r"\.weights was altered"):
        attncast.load(model_path)
