"""Every network variant learns, and conflicting settings are rejected by name."""

import numpy as np
import pytest
import torch
from samples import QUICK, get_forecast_values, make_frame, make_wave

from attncast import DataError, Forecaster
from attncast.config.settings import NetworkSettings
from attncast.network import Network, Shape

VALUES = make_wave(420, season=6)
NETWORK_ONLY = {"model": "gru", "hints": False, "calendar": False}  # only the network can learn the pattern

VARIANTS = [
    *(
        {"model": name, "hints": False}
        for name in ("gru", "lstm", "attention-gru", "attention-lstm", "cnn-attention-gru")
    ),
    *(
        NETWORK_ONLY | {"attention": attention}
        for attention in ("additive", "additive-query", "dot", "bilinear", "multihead", "input")
    ),
    *(
        NETWORK_ONLY | {"strategy": strategy, "attention": attention, "cell": cell, "noise": 0.05}
        for strategy in ("recursive", "seq2seq")
        for attention, cell in (("copy", "gru"), ("additive-query", "lstm"))
    ),
    NETWORK_ONLY | {"segment": 1, "window": 12, "strategy": "recursive"},
    NETWORK_ONLY | {"hidden": [16, 8], "bidirectional": True, "head": [16, 16], "dropout": 0.1, "attention": "dot"},
    NETWORK_ONLY | {"difference": True, "loss": "mae", "scaling": "robust"},
    NETWORK_ONLY | {"loss": "huber", "scaling": "minmax-symmetric", "log": True, "schedule": "plateau"},
    NETWORK_ONLY | {"window": [12, 36], "stride": 1, "gap": 5, "last": 400},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda settings: "-".join(map(str, settings.values())))
def test_variant_learns_seasonal_pattern(settings):
    model = Forecaster(horizon=9, steps=80, batch=32, rate=0.02, **settings).fit(VALUES[:380])
    errors, naive_errors = [], []
    for row in range(380, 410, 5):
        actual = VALUES[row : row + 9]
        errors.append(np.abs(model.predict(VALUES[:row])["forecast"] - actual).mean())
        naive_errors.append(np.abs(VALUES[row - 1] - actual).mean())
    assert np.mean(errors) < 0.5 * np.mean(naive_errors)


def count_weights(gate_count, input_size, size):
    return gate_count * size * (input_size + size + 2)


@pytest.mark.parametrize(
    ("recipe", "window", "weight_count"),
    [
        ("attention-gru", 48, count_weights(3, 1, 64) + (64 * 65 + 64) + 65 * 24),
        ("attention-lstm", 168, count_weights(4, 1, 64) + count_weights(4, 64, 64) + (64 * 65 + 64) + 65 * 24),
        ("gru", 24, count_weights(3, 1, 32) + count_weights(3, 32, 32) + 33 * 24),
        ("input-attention-gru", 48, 3 * 128 + count_weights(3, 1, 128) + 129 * 24),
    ],
)
def test_recipe_matches_tutorial_parameter_count(recipe, window, weight_count):
    model = Forecaster(recipe=recipe, steps=1, batch=4).fit(make_frame(make_wave(400, season=24), "h"))
    (member,) = model.fitted.model.members.values()
    assert (model.plan.windows, model.plan.segment, model.settings.loss) == ((window,), 1, "mse")
    assert sum(parameter.numel() for parameter in member.parameters()) == weight_count


def test_keyword_overrides_config_file_and_recipe(tmp_path):
    (tmp_path / "own.toml").write_text('recipe = "gru"\nhidden = 8\nweight-decay = 0.5\n')
    settings = Forecaster(config=tmp_path / "own.toml", hidden=4).settings
    assert (settings.layer_sizes, settings.weight_decay, settings.batch) == ((4, 4), 0.5, 128)


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"model": "gru", "entropy": 0.1}, "entropy.*attention"),
        ({"noise": 0.1}, "noise.*strategy"),
        ({"attention": "multihead", "hidden": 10, "heads": 4}, "heads.*hidden"),
        ({"hidden": [8, 4], "layers": 3}, "layers.*hidden"),
        ({"epochs": 2, "steps": 5}, "epochs.*steps"),
        ({"model": "gru", "intervals": "dropout"}, "intervals=dropout needs dropout"),
        ({"window": 10, "segment": 4}, "window.*segment"),
        ({"future": "a", "past": "A"}, "future, past"),
        ({"horizon": 0}, "horizon"),
        ({"horizn": 3}, "horizn"),
        ({"level": 0.9}, "percentage"),
    ],
)
def test_invalid_settings_are_rejected_by_name(settings, pattern):
    with pytest.raises(DataError, match=pattern):
        Forecaster(**settings)


def test_network_runs_as_plain_module():
    network = Network(Shape(window=12, horizon=5, channels=2), NetworkSettings(cell="gru", attention="additive"))
    forecast, attention = network(torch.randn(3, 12, 2))
    forecast.sum().backward()
    assert (forecast.shape, attention.shape) == ((3, 5, 1), (3, 1, 12))
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.parameters())


def test_entropy_penalty_spreads_attention():
    def compute_peak_weight(entropy):
        model = Forecaster(model="attention-lstm", steps=40, batch=16, rate=0.03, entropy=entropy).fit(VALUES)
        return model.explain().attention["weight"].max()

    assert compute_peak_weight(1.0) < 0.7 * compute_peak_weight(0.0)


def test_lead_shifts_first_forecast_step():
    forecast = Forecaster(model="linear", horizon=3, lead=4).fit(VALUES[:400]).predict()
    assert forecast["ds"].tolist() == [403, 404, 405]
    np.testing.assert_allclose(forecast["forecast"], VALUES[403:406], atol=1)


@pytest.mark.parametrize("strategy", ["direct", "recursive"])
def test_long_horizon_stays_bounded(strategy):
    model = Forecaster(model="attention-gru", strategy=strategy, horizon=6, **QUICK).fit(VALUES)
    forecast = model.predict(horizon=500)
    width = forecast["forecast-hi-80"] - forecast["forecast-lo-80"]
    assert len(forecast) == 500 and np.abs(forecast["forecast"] - 50).max() < 20
    assert width.iloc[-1] > width.iloc[10] > 0
    np.testing.assert_allclose(get_forecast_values(forecast[:6]), get_forecast_values(model.predict()))


def test_dropout_intervals_are_reproducible_and_scored():
    model = Forecaster(model="lstm", dropout=0.3, intervals="dropout", **QUICK)
    holdout = model.evaluate(VALUES)
    table = holdout.trial.to_frame()
    inside = table["y"].between(table["forecast-lo-80"], table["forecast-hi-80"]).mean()
    assert holdout.trial.scores()["forecast"]["coverage-80"] == pytest.approx(100 * inside)
    assert (table["forecast-hi-80"] > table["forecast-lo-80"]).all()
    np.testing.assert_array_equal(get_forecast_values(model.predict()), get_forecast_values(holdout.forecast))
