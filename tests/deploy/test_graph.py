import json
import re
from pathlib import Path
from typing import get_args

import holidays
import numpy as np
import pandas as pd
import pytest
from deploy.generated import assert_outputs_match, make_hourly, make_shop, make_stores

import attncast
from attncast.cli import main
from attncast.config.settings import ModelName
from attncast.deploy.graph import OnnxModule, export
from attncast.forecast_request import load_history

onnxruntime = pytest.importorskip("onnxruntime")


def test_graph_matches_library_on_manual_inputs(shop_model, tmp_path):
    path, data = tmp_path / "model.onnx", make_shop(1200)
    data.loc[[1120, 1121, 1148], "y"] = np.nan
    assert main(["export", str(shop_model), str(path)]) == 0
    assert b'.py", line' not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["attncast"])
    context, span, offset = metadata["context"], metadata["span"], metadata["context"] - metadata["lookback"]
    first_day, labels = data["ds"][0].timestamp() / 86_400, metadata["covariates"][1]["categories"]
    columns = data.assign(event=data["event"].map(labels.index))[["y", "visits", "price", "event"]]
    values = np.pad(columns.to_numpy(float), ((context, 0), (0, 0)), constant_values=np.nan)

    forecaster = attncast.load(shop_model)
    for origins in ([1150], [1105, 1130, 1142]):  # 1105 and 1142 have a holiday ahead
        rows = np.array(origins)[:, None] + np.arange(context + span)
        inputs = {
            "history": values[rows[:, :context], 0],
            "clock": first_day + rows - context,
            "future": values[rows[:, offset:], 2:],
            "past": values[rows[:, offset:context], 1:2],
        }
        outputs = np.array(session.run(None, inputs))
        for index, origin in enumerate(origins):
            forecast = forecaster.predict(data, cutoff=data["ds"][origin - 1])
            assert_outputs_match(session, outputs[:, index], forecast, data["y"].std())


def test_graph_applies_effects_and_closures(tmp_path):
    days, random = pd.date_range("2022-01-01", periods=520), np.random.default_rng(0)
    promo, is_open = random.random(520) < 0.2, random.random(520) > 0.1
    is_open[[499, 503]] = False
    sales = is_open * (100 + 80 * promo + 60 * (days.day == 15) + random.normal(size=520))
    data = pd.DataFrame({"ds": days, "y": sales, "promo": promo * 1.0, "open": is_open * 1.0})
    forecaster = attncast.Forecaster(future=["promo", "open"], calendar=False, horizon=7, steps=8).fit(data[:490])
    assert forecaster.fitted.model.effects.fitted.closures
    export(forecaster, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["attncast"])
    for origin in (498, 500):  # the second follows a closed day
        rows = data.reindex(range(origin - metadata["context"], origin + 7))
        inputs = {
            "history": rows["y"][:-7],
            "clock": days[0].timestamp() / 86_400 + rows.index,
            "future": rows[["promo", "open"]][-metadata["lookback"] - 7 :],
        }
        outputs = session.run(None, {item.name: inputs[item.name].to_numpy()[None] for item in session.get_inputs()})
        assert_outputs_match(session, outputs, forecaster.predict(data, cutoff=days[origin - 1]), sales.std())


@pytest.mark.parametrize("day_count", [300, 700])
def test_saved_model_and_graph_keep_an_inferred_country_and_a_skewed_covariate(day_count, tmp_path):
    days, random = pd.date_range(end="2023-11-26", periods=day_count), np.random.default_rng(0)
    rain, noise = random.lognormal(0, 1.5, day_count) * (random.random(day_count) < 0.5), random.normal(size=day_count)
    is_off = days.isin(pd.to_datetime(list(holidays.US(years=[2022, 2023])))) | (days.day_of_week == 6)
    sales = 100 - 40 * is_off - 5 * np.log1p(rain / 0.3) + random.normal(size=day_count)
    data = pd.DataFrame({"ds": days, "y": np.where(days < days[-7], sales, np.nan), "rain": rain, "noise": noise})
    forecaster = attncast.Forecaster(future=["rain"], past=["noise"], horizon=7, steps=8).fit(data)
    effects = forecaster.fitted.model.effects.fitted
    assert effects.inferred_country == "US"
    assert any(part.knee for term, _ in effects.terms for part in term.covariates)
    forecaster.save(tmp_path / "model.safetensors")
    loaded = attncast.load(tmp_path / "model.safetensors")
    export(loaded, tmp_path / "model.onnx")
    session, panel = onnxruntime.InferenceSession(tmp_path / "model.onnx"), loaded.fitted.panel
    inputs = OnnxModule(loaded.fitted).cut_inputs(panel, panel.get_end_origins())
    outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    assert_outputs_match(session, outputs, forecaster.predict(), sales.std())


@pytest.mark.parametrize("freq", ["D", "h", "MS"])
def test_graph_matches_library_on_series_without_season(freq, tmp_path):
    """The pre-trained network reads the weekday, whether or not the plan has a calendar cycle."""
    dates, values = pd.date_range(end="2024-03-01", periods=40, freq=freq), np.random.default_rng(0).normal(size=40)
    forecaster = attncast.Forecaster().fit(pd.DataFrame({"ds": dates, "y": values.cumsum()}))
    assert not forecaster.plan.cycles
    shapes = export(forecaster, tmp_path / "model.onnx")
    assert ("clock" in shapes) == (freq != "MS")
    session, panel = onnxruntime.InferenceSession(tmp_path / "model.onnx"), forecaster.fitted.panel
    inputs = OnnxModule(forecaster.fitted).cut_inputs(panel, panel.get_end_origins())
    outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    assert_outputs_match(session, outputs, forecaster.predict(), values.cumsum().std())


def test_graph_matches_library_on_degenerate_histories(hourly_model, tmp_path):
    forecaster, data = attncast.load(hourly_model), make_hourly(60)
    export(forecaster, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for values, spread in ((0.0, 1), (7.0, 1), (-7.0, 1), (data["y"] * 1e-60, 1e-59), (data["y"] * 1e60, 1e61)):
        history = data.assign(y=values, ds=data["ds"] - pd.Timedelta(days=700))
        panel, _ = load_history(forecaster, history)
        inputs = OnnxModule(forecaster.fitted).cut_inputs(panel, panel.get_end_origins())
        outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        assert_outputs_match(session, outputs, forecaster.predict(history), spread)


def test_graph_has_only_required_inputs(hourly_model):
    assert OnnxModule(attncast.load(hourly_model).fitted).input_names == ["history", "clock"]
    undated = attncast.Forecaster(model="linear").fit(make_hourly(100)["y"].to_numpy())
    assert OnnxModule(undated.fitted).input_names == ["history"]


def test_export_rejects_dropout_intervals(tmp_path):
    forecaster = attncast.Forecaster(model="gru", intervals="dropout", dropout=0.1, steps=2).fit(make_hourly(99))
    with pytest.raises(attncast.DataError, match="intervals=conformal"):
        export(forecaster, tmp_path / "model.onnx")


def make_mixed_panel():
    """With a series that goes below zero, one too short for the networks, and a static column."""
    data = make_stores(300).drop(index=range(600, 895))
    data.loc[data["unique_id"] == "b", "y"] -= 100
    return data.assign(size=data["unique_id"].map({"a": 1.0, "b": 2.0, "c": 4.0}))


def make_gappy():
    return make_hourly(300).drop(index=[280, 281, 290])


CASES = {name: ({"model": name}, make_gappy) for name in get_args(ModelName) if name != "auto"} | {
    "linear": (
        {"model": "linear", "lead": 3, "outliers": "robust", "smooth": 2},
        lambda: make_gappy()["y"].to_numpy(),
    ),
    "lstm": ({"model": "lstm", "scaling": "standard", "static": "size"}, make_mixed_panel),
    "gru": ({"model": "gru", "loss": "mse", "scaling": "minmax", "difference": True}, make_gappy),
    "recursive": ({"model": "attention-gru", "strategy": "recursive", "horizon": 30}, make_gappy),
    "seq2seq": ({"model": "attention-lstm", "strategy": "seq2seq", "horizon": 30}, make_gappy),
    "multihead": (
        {"model": "gru", "strategy": "seq2seq", "attention": "multihead", "bidirectional": True, "layers": 2},
        make_gappy,
    ),
    "input": ({"model": "lstm", "strategy": "recursive", "attention": "input", "hints": False}, make_gappy),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_model_and_strategy_exports(case, tmp_path):
    settings, make_data = CASES[case]
    forecaster = attncast.Forecaster(steps=16, **settings).fit(make_data())
    export(forecaster, tmp_path / "model.onnx")
    session, panel = onnxruntime.InferenceSession(tmp_path / "model.onnx"), forecaster.fitted.panel
    inputs = {
        name: part.numpy()
        for name, part in OnnxModule(forecaster.fitted).cut_inputs(panel, panel.get_end_origins()).items()
    }
    assert_outputs_match(session, session.run(None, inputs), forecaster.predict(), np.nanstd(panel.get_values(0)))


def test_documented_example_runs(hourly_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forecaster, data = attncast.load(hourly_model), make_hourly(700)
    export(forecaster, "model.onnx")
    page = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    names = {"values": data["y"].to_numpy(), "last_stamp": np.datetime64(data["ds"].iloc[-1])}
    exec(re.search(r"```python\n(import json\n.*?)```", page, re.DOTALL)[1], names)
    np.testing.assert_allclose(names["forecast"][0], forecaster.predict(data)["forecast"], atol=1e-4 * 7, rtol=0)
