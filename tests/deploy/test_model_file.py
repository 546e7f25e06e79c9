import json
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from deploy.generated import SHOP_OPTIONS, make_hourly, make_shop
from deploy.make_fixtures import CASES, FIXTURE_DIRECTORY, split_case
from sklearn.base import clone

import attncast
from attncast.serialization import model_file
from attncast.serialization.shared_weights import compute_checksum

FORMAT_VERSIONS = sorted({int(path.name.split("-")[1]) for path in FIXTURE_DIRECTORY.glob("format-*-*.csv")})


def assert_forecast_matches(forecast, expected):
    assert forecast["ds"].tolist() == expected["ds"].tolist()
    np.testing.assert_allclose(forecast.filter(like="forecast"), expected.filter(like="forecast"), rtol=1e-5)


def test_original_fixture_gives_saved_forecast():
    expected = pd.read_csv(FIXTURE_DIRECTORY / "format-1.csv", parse_dates=["ds"])
    forecaster = attncast.load(FIXTURE_DIRECTORY / "format-1.safetensors")
    assert_forecast_matches(forecaster.predict(future=expected[["ds", *SHOP_OPTIONS["future"]]]), expected)
    assert forecaster.update(make_shop(1027)).rows == 7


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_fixture_gives_saved_forecast_and_updates(version, case, tmp_path):
    path, (_, future, new_rows) = FIXTURE_DIRECTORY / f"format-{version}-{case}.safetensors", split_case(case)
    expected = pd.read_csv(path.with_suffix(".csv"), parse_dates=["ds"])
    attncast.load(path).save(tmp_path / "resaved")
    for forecaster in (attncast.load(path), attncast.load(tmp_path / "resaved")):
        assert_forecast_matches(forecaster.predict(future=future), expected)
    result = forecaster.update(new_rows)
    assert (result.rows, result.revised, result.drift) == (len(new_rows), 0, False)


def test_load_rejects_truncated_or_altered_file(hourly_model, tmp_path):
    content, path = hourly_model.read_bytes(), tmp_path / "model"
    header = 8 + int.from_bytes(content[:8], "little")
    random = np.random.default_rng(0)
    for offset in (*range(9), *random.integers(header - 8, size=40), *random.integers(len(content), size=40)):
        changed = content[:offset] + bytes([content[offset] ^ 0x11]) + content[offset + 1 :]
        for damaged in (content[:offset], changed):
            path.write_bytes(damaged)
            with pytest.raises(attncast.DataError, match=r"damaged|Upgrade"):
                attncast.load(path)


def test_load_never_executes_pickle(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "plain").write_bytes(pickle.dumps(Payload()))
    torch.save(Payload(), tmp_path / "zipped")
    for name in ("plain", "zipped"):
        with pytest.raises(attncast.DataError, match="not an attncast model"):
            attncast.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_load_rejects_oversized_or_missing_file(tmp_path):
    with pytest.raises(attncast.DataError, match="Cannot read"):
        attncast.load(tmp_path / "model")
    (tmp_path / "model").touch()
    os.truncate(tmp_path / "model", model_file.MAX_BYTES + 1)
    with pytest.raises(attncast.DataError, match="larger than"):
        attncast.load(tmp_path / "model")


def rewrite_file(source, path, part=None, changes=(), tensors=(), version=model_file.FORMAT_VERSION):
    """The file with other contents, under a valid checksum."""
    with safetensors.safe_open(source, "pt") as file:
        header = json.loads(json.loads(file.metadata()["attncast"])["header"])
    if part:
        header["specification"][part].update(changes)
    tensors, text = safetensors.torch.load_file(source) | dict(tensors), json.dumps(header)
    envelope = {"format": version, "checksum": compute_checksum(text, tensors), "header": text}
    safetensors.torch.save_file(tensors, path, {"attncast": json.dumps(envelope)})
    return path


def test_model_fitted_on_cuda_updates_without_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    source = FIXTURE_DIRECTORY / "format-1-gru.safetensors"
    forecaster = attncast.load(rewrite_file(source, tmp_path / "model", "settings", {"device": "cuda"}, version=1))
    assert forecaster.update(split_case("gru")[2]).new_error is not None


def test_newer_format_requests_upgrade(hourly_model, tmp_path):
    assert attncast.load(rewrite_file(hourly_model, tmp_path / "same")).plan.horizon == 24
    with pytest.raises(attncast.DataError, match="Upgrade"):
        attncast.load(rewrite_file(hourly_model, tmp_path / "newer", version=model_file.FORMAT_VERSION + 1))


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("settings", {"hidden": [512] * 2, "bidirectional": True}),
        ("settings", {"head": [2048] * 8}),
        ("plan", {"context": 10**9}),
        ("plan", {"horizon": 10**9}),
        ("plan", {"horizon": 10_000}),
        ("plan", {"windows": list(range(24, 24_000, 24))}),
        ("plan", {"periods": [2] * 1000}),
        ("plan", {"cycles": ["day"] * 1000}),
        ("plan", {"segment": 0}),
        ("plan", {"network_periods": [10**9, 0, 0]}),
        ("calendar", {"opening": [[0, 10**10]]}),
    ],
)
def test_load_rejects_header_larger_than_tensors(hourly_model, tmp_path, part, changes):
    with pytest.raises(attncast.DataError, match="must be from"):
        attncast.load(rewrite_file(hourly_model, tmp_path / "model", part, changes))


@pytest.mark.parametrize("name", ["panel.bounds", "panel.lengths", "scalers"])
@pytest.mark.parametrize("values", [[10**12], [0, 10**12]])
def test_load_rejects_inconsistent_panel(hourly_model, tmp_path, name, values):
    path = rewrite_file(hourly_model, tmp_path / "model", tensors={name: torch.tensor(values)})
    with pytest.raises(attncast.DataError, match=r"panel.* must be"):
        attncast.load(path)


def test_model_that_could_not_be_loaded_is_refused_before_training():
    with pytest.raises(attncast.DataError, match="input size must be from"):
        attncast.Forecaster(model="gru", window=6000, segment=1, horizon=5000).fit(make_hourly(30_000))


def test_clone_copies_settings_without_fit(hourly_model):
    original = attncast.Forecaster(horizon=3, hidden=[8, 4], target="load")
    assert clone(original).get_params() == {"horizon": 3, "hidden": [8, 4], "target": "load"}
    loaded = attncast.load(hourly_model)
    assert clone(loaded).settings == loaded.settings
    with pytest.raises(attncast.DataError, match="not been fitted"):
        clone(loaded).predict()


def test_forecaster_pickles_to_worker_process(hourly_model):
    forecaster = attncast.load(hourly_model)
    forecaster.update(make_hourly(700))
    with ProcessPoolExecutor(1, get_context("spawn")) as workers:
        forecast = workers.submit(forecaster.predict).result()
    pd.testing.assert_frame_equal(forecast, forecaster.predict())
