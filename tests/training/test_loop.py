import copy
import itertools

import numpy as np
import pytest
import torch
from sklearn.metrics import mean_pinball_loss

from attncast import DataError
from attncast.config.settings import TrainingSettings
from attncast.training.loop import train_module
from attncast.training.losses import MEAN_WEIGHT, compute_forecast_loss
from attncast.training.optimizer import Adam


def test_adam_matches_torch_adamw():
    torch.manual_seed(0)
    module = torch.nn.GRU(2, 3)
    reference, inputs = copy.deepcopy(module), torch.randn(5, 4, 2)
    adam, adamw = Adam(module, 0.1, clip=0.5), torch.optim.AdamW(reference.parameters(), 0.02, weight_decay=0.1)
    for _ in range(20):
        adam.step(module(inputs)[0].square().sum(), 0.02)
        adamw.zero_grad()
        reference(inputs)[0].square().sum().backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 0.5)
        adamw.step()
    torch.testing.assert_close(module.state_dict(), reference.state_dict(), atol=1e-5, rtol=1e-4)


def test_quantile_loss_matches_pinball_and_skips_nan_targets():
    random = np.random.default_rng(0)
    forecast, targets = random.normal(size=(6, 5, 4)), random.normal(size=(6, 5))
    targets[random.random((6, 5)) < 0.3] = np.nan
    predicted, actual = forecast[~np.isnan(targets)], targets[~np.isnan(targets)]
    pinball = sum(mean_pinball_loss(actual, predicted[:, n], alpha=alpha) for n, alpha in enumerate((0.5, 0.1, 0.9)))
    loss = compute_forecast_loss("quantile", torch.tensor(forecast), torch.tensor(targets))
    assert loss.item() == pytest.approx(pinball + MEAN_WEIGHT * np.mean((predicted[:, 3] - actual) ** 2) / 2)


def train_weight(targets, validation, epochs=30, **settings):
    """Train one weight, from 0, towards each of `targets` in turn."""
    module = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(module.weight)
    settings = TrainingSettings(**{"rate": 0.1, "schedule": "constant", "warmup": 0, "weight_decay": 0} | settings)
    history = train_module(
        module, lambda target: (module.weight - target).square().sum(), targets, validation, settings, epochs, 2,
        on_step=lambda progress: None, on_epoch=lambda epoch: None,
    )  # fmt: skip
    return module.weight.item(), history


def test_early_stopping_restores_best_weights():
    weight, history = train_weight(itertools.repeat(10.0), 1.0, patience=3)
    assert weight == pytest.approx(1.0, abs=0.02)  # five epochs of two steps of 0.1
    assert len(history) == 5 + 3


def test_improvement_below_min_gain_is_ignored():
    assert len(train_weight(itertools.repeat(10.0), 10.0, patience=2, min_gain=50.0)[1]) == 1 + 2


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"schedule": "step", "decay_after": 2, "decay": 0.1}, [0.1, 0.1, 0.01, 0.01, 0.001]),
        ({"schedule": "plateau", "decay_after": 2}, [0.1, 0.1, 0.1, 0.05, 0.05]),
        ({"warmup": 0.8}, [0.025, 0.05, 0.075, 0.1, 0.1]),
        ({"schedule": "one-cycle", "warmup": 0.2}, [0.1, 0.0856, 0.051, 0.0164, 0.002]),
    ],
)
def test_schedule_sets_expected_rates(settings, rates):
    _, history = train_weight(itertools.repeat(10.0), -1.0, epochs=5, **settings)
    assert [epoch.rate for epoch in history] == pytest.approx(rates, abs=1e-4)


def test_nan_loss_restores_weights_and_lowers_rate():
    weight, history = train_weight(itertools.chain([10.0, 10.0, np.nan], itertools.repeat(10.0)), 10.0, epochs=3)
    assert history[1].training_loss is None and history[2].rate == pytest.approx(0.01)
    assert weight == pytest.approx(0.22, abs=0.005)


def test_diverged_training_raises_error():
    with pytest.raises(DataError, match="diverged"):
        train_weight(itertools.repeat(np.nan), 1.0)


def test_time_limit_ends_training():
    assert len(train_weight(itertools.repeat(1.0), None, epochs=10**9, time_limit=0.01)[1]) < 10**6
