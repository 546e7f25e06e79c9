import numpy as np
import pandas as pd
import pytest
import torch
from explainability.planted import (
    START,
    generate_autoregressive,
    generate_noise,
    generate_seasonal,
    make_hourly_frame,
    make_panel_frame,
)
from samples import make_frame, make_wave

from attncast import Forecaster
from attncast.calendar import infer_calendar
from attncast.data.panel import Origins
from attncast.diagnostics import build_diagnostic_report
from attncast.explainability import explain_forecasts
from attncast.explainability.attention import compute_memory_gate
from attncast.formatting import format_lag

HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster(model="attention-lstm", steps=20, window=96, segment=24, horizon=48).fit(
        make_hourly_frame(generate_seasonal(600))
    )


@pytest.mark.parametrize(
    ("lag", "options"),
    [
        (7, {"season": 1, "segment": 1, "window": 16, "horizon": 1}),
        (30, {"season": 1, "segment": 6, "window": 60, "horizon": 6}),
    ],
)
def test_attention_and_masking_recover_autoregressive_lag(lag, options):
    holdout = Forecaster(model="attention-lstm", steps=300, **options).evaluate(generate_autoregressive(lag))
    explanation = build_diagnostic_report(holdout).test
    assert explanation.masking.groupby("lag")["effect"].mean().idxmax() == lag
    assert explanation.attention.groupby("lag")["weight"].mean().idxmax() == lag
    assert explanation.agreement > 0.7
    assert f"from {lag} steps earlier" in explanation.summary


def test_tables_label_rows_by_timestamp_and_lag(forecaster):
    explanation = forecaster.explain()
    attention = explanation.attention
    assert list(attention) == ["cutoff", "lag", "ds", "weight"]
    assert (attention["cutoff"] == START + 599 * HOUR).all()
    assert attention["lag"].tolist() == [96, 72, 48, 24]
    assert attention["ds"].tolist() == [START + row * HOUR for row in (504, 528, 552, 576)]
    by_step = explanation.attention_by_step
    assert by_step.groupby("step")["weight"].sum().to_dict() == pytest.approx({1: 1, 25: 1})
    assert by_step.groupby("ds")["weight"].mean().tolist() == pytest.approx(attention["weight"].tolist())


def test_attention_by_date_sums_to_segment_weights(forecaster):
    explanation = forecaster.explain()
    table = explanation.attention_by_date
    assert list(table) == ["cutoff", "step", "forecast_ds", "lag", "ds", "weight"]
    assert table["forecast_ds"].unique().tolist() == forecaster.predict()["ds"].tolist()
    assert (table["cutoff"] + (1 - table["lag"]) * HOUR == table["ds"]).all()
    assert table.groupby("step")["weight"].is_monotonic_decreasing.all()
    by_day = table.groupby(table["ds"].dt.floor("D"))["weight"].sum() / 48
    assert by_day.to_dict() == pytest.approx(explanation.attention.set_index("ds")["weight"].to_dict())


def test_masking_attended_dates_changes_pretrained_forecast():
    """Each step is compared with its least attended dates, which have the same weekday and so similar values."""
    table = make_frame(make_wave(200, noise=1))
    forecaster = Forecaster(model="pretrained", horizon=7).fit(table)
    explanation, reference = forecaster.explain(), forecaster.predict()["forecast"]
    changes = []
    for step, rows in explanation.attention_by_date.groupby("step"):
        assert (rows["ds"].dt.day_of_week == rows["forecast_ds"].dt.day_of_week).all()
        assert rows["weight"].sum() == pytest.approx(1)
        masks = table["ds"].isin(rows["ds"][:3]), table["ds"].isin(rows["ds"][-3:])
        masked = (table.assign(y=table["y"].mask(mask, table["y"].mean())) for mask in masks)
        changes.append([abs(forecaster.predict(each)["forecast"] - reference)[step - 1] for each in masked])
    most_attended, least_attended = np.mean(changes, 0)
    assert most_attended > 3 * least_attended
    assert explanation.agreement > 0.5
    assert f"draws most on {explanation.attention_by_date['ds'][0]:%Y-%m-%d}" in explanation.summary


@pytest.mark.parametrize(("frequency", "row_count"), [("YS", 3), ("MS", 14), ("W", 120), ("D", 800), ("15min", 300)])
def test_pretrained_attention_names_only_observed_dates(frequency, row_count):
    table = make_frame(make_wave(row_count), frequency)
    if row_count > 100:
        table.loc[40:45, "y"] = np.nan
    explanation = Forecaster(model="pretrained").fit(table).explain()
    assert explanation.attention_by_date["ds"].isin(table.dropna()["ds"]).all()
    assert explanation.attention["weight"].sum() == pytest.approx(1)
    assert explanation.masking["lag"].tolist() == explanation.attention["lag"].tolist()
    assert explanation.summary.startswith("Attention") and explanation.gates.empty


def test_history_shorter_than_cycle_has_no_attention():
    explanation = Forecaster(model="pretrained", horizon=2).fit(make_frame(make_wave(5), "MS")).explain()
    assert explanation.attention.empty and explanation.attention_by_date.empty
    assert "shorter than one cycle" in explanation.summary


def test_masking_matches_predict_on_masked_data(forecaster):
    values = generate_seasonal(600)
    masked = values.copy()
    masked[-48:-24] = values[-96:].mean()
    change = (forecaster.predict(make_hourly_frame(masked))["forecast"] - forecaster.predict()["forecast"]).abs().mean()
    assert forecaster.explain().masking.set_index("lag")["effect"][48] == pytest.approx(change, rel=1e-3)


def test_masking_groups_segments_beyond_max_masks(forecaster, monkeypatch):
    monkeypatch.setattr("attncast.explainability.explanation.MAX_MASKS", 2)
    oldest, older, newer, newest = forecaster.explain().masking["effect"]
    assert oldest == older != newer == newest


def test_attention_spans_batches_and_excludes_padding(forecaster):
    lengths = np.random.default_rng(0).integers(30, 120, 1100)
    table = make_panel_frame(
        {f"s{index:04}": generate_seasonal(row_count, index) for index, row_count in enumerate(lengths)}
    )
    explanation = forecaster.explain(table)
    assert len(explanation.model.split_origins(explanation.origins)) > 1
    by_series = explanation.attention.groupby("unique_id", sort=False)
    assert by_series["weight"].sum().to_numpy() == pytest.approx(np.ones(1100))
    assert by_series.size().tolist() == np.minimum(np.ceil(lengths / 24), 4).tolist()
    single = forecaster.explain(table[table["unique_id"] == "s1099"]).attention
    assert by_series.get_group("s1099")["weight"].tolist() == pytest.approx(single["weight"].tolist(), abs=1e-5)


def test_attention_timestamps_skip_long_gap(forecaster):
    attention = forecaster.explain(cutoff=START + (599 + 240) * HOUR).attention
    assert attention["ds"].max() == START + 576 * HOUR
    assert attention["lag"].min() == 264


@pytest.mark.parametrize(
    "options",
    [
        {"model": "linear"},
        {"model": "gru"},
        {"model": "pretrained", "lead": 3},
        {"window": (24, 48)},
        {"model": "attention-gru", "strategy": "recursive", "scaling": "minmax"},
        {"model": "attention-lstm", "strategy": "seq2seq", "lead": 14},
        {"model": "cnn-attention-gru", "bidirectional": True, "layers": 2},
        {"model": "lstm", "attention": "input"},
        {"model": "lstm", "attention": "multihead", "difference": True},
    ],
    ids=str,
)
def test_explanation_supports_every_model(options):
    options = {"steps": 8, "window": 48, "segment": 12, "horizon": 18} | options
    forecaster = Forecaster(**options)
    diagnostics = build_diagnostic_report(
        forecaster.evaluate(make_panel_frame({"a": generate_seasonal(200), "b": generate_seasonal(160, 1)}))
    )
    has_networks = options.get("model") != "linear"
    has_attention = has_networks and forecaster.settings.attention != "none"
    for explanation in (diagnostics.forecast, forecaster.explain(make_panel_frame({"new": generate_seasonal(100, 2)}))):
        count = explanation.origins.size
        sums = explanation.attention.groupby(["unique_id", "cutoff"])["weight"].sum()
        assert sums.tolist() == pytest.approx([1] * count * has_attention)
        assert len(explanation.attention_by_step) >= len(explanation.attention)
        assert (explanation.agreement is not None) == has_attention == explanation.summary.startswith("Attention")
        assert (explanation.masking["lag"] <= 48).sum() == 4 * count
        assert (explanation.masking["lag"].max() > 48) == ("pretrained" in explanation.model.members)
        assert explanation.masking["effect"].max() > 0
        assert explanation.gates["value"].between(0, 1).sum() == 4 * count * bool(explanation.model.networks)
        assert (explanation.network_share > 0) == has_networks
        assert ("of the blend" in explanation.summary) == (has_networks and len(explanation.model.members) > 1)


def test_empty_origins_return_empty_tables(forecaster):
    explanation = explain_forecasts(forecaster.fitted.model, forecaster.fitted.panel, Origins(*np.zeros((2, 0), int)))
    tables = (
        explanation.attention,
        explanation.attention_by_step,
        explanation.attention_by_date,
        explanation.masking,
        explanation.gates,
        explanation.importance,
    )
    assert all(table.empty for table in tables)
    assert explanation.agreement is None
    assert explanation.summary.startswith("There is no forecast")


def test_importance_ranks_causal_covariate_first():
    price, idle = generate_noise(605, 1), generate_noise(605, 2)
    values = np.append((generate_seasonal(605) + 5 * price)[:600], [np.nan] * 5)
    table = make_hourly_frame(values).assign(
        idle=idle, price=price, shift=np.where(generate_noise(605, 3) > 0, "a", "b")
    )
    forecaster = Forecaster(model="linear", horizon=5, future=["idle", "price"], past=["shift"]).fit(table)
    importance = forecaster.explain().importance.set_index("covariate")["importance"]
    expected = 5 * np.abs(price[-5:, None] - price).mean()
    assert importance.index[0] == "price"
    assert importance["price"] == pytest.approx(expected, rel=0.3)
    assert importance[["idle", "shift"]].max() < 0.1 * expected


@torch.no_grad()
def test_update_gate_reproduces_gru_states():
    torch.manual_seed(0)
    layer, tokens = torch.nn.GRU(3, 5, batch_first=True, bidirectional=True), torch.randn(2, 7, 3)
    states, gate = layer(tokens)[0][..., :5], compute_memory_gate(layer, tokens)
    # With its update gate forced to 0, a GRU's next state is its candidate state.
    candidate_cell = torch.nn.GRUCell(3, 5)
    candidate_cell.load_state_dict({name: layer.state_dict()[f"{name}_l0"] for name in candidate_cell.state_dict()})
    candidate_cell.bias_ih[5:10] = -1e4
    for step in range(7):
        previous_state = states[:, step - 1] * (step > 0)
        rebuilt = gate[:, step] * previous_state + (1 - gate[:, step]) * candidate_cell(tokens[:, step], previous_state)
        torch.testing.assert_close(rebuilt, states[:, step])


@torch.no_grad()
def test_forget_gate_matches_lstm_cell_gradient():
    torch.manual_seed(0)
    layer, tokens = torch.nn.LSTM(3, 5, batch_first=True), torch.randn(2, 7, 3)
    gate = compute_memory_gate(layer, tokens)
    for step in range(1, 7):
        hidden, cell = layer(tokens[:, :step])[1]
        reference, shifted = (layer(tokens[:, step, None], (hidden, cell + shift))[1][1] for shift in (0, 1))
        torch.testing.assert_close((shifted - reference)[0], gate[:, step])


@pytest.mark.parametrize(
    ("frequency", "lag", "segment", "expected"),
    [
        ("h", 168, 24, "the same day last week"),
        ("h", 336, 24, "the same day 2 weeks earlier"),
        ("h", 24, 24, "the latest day"),
        ("h", 72, 24, "the day from 3 days earlier"),
        ("h", 24, 1, "the same hour yesterday"),
        ("h", 48, 6, "the same 6 hours 2 days earlier"),
        ("h", 30, 6, "the 6 hours from 30 hours earlier"),
        ("h", 1, 1, "the newest value"),
        ("30min", 336, 48, "the same day last week"),
        ("B", 5, 1, "the same day last week"),
        ("MS", 12, 1, "the same month last year"),
        ("W", 52, 1, "the same week last year"),
    ],
)
def test_format_lag_uses_calendar_cycles(frequency, lag, segment, expected):
    calendar = infer_calendar(pd.Series(pd.date_range(START, periods=400, freq=frequency)))
    assert format_lag(lag, segment, calendar) == expected
