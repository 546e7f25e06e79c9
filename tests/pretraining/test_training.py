"""The generator and the training command."""

import random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from attncast.pretrained.network import PretrainedNetwork
from pretraining import examples, generator, optimizer, train
from pretraining.sampler import Sampler


@pytest.fixture(autouse=True)
def seed_generators():
    random.seed(0)
    torch.manual_seed(0)


@pytest.mark.parametrize("regime", generator.REGIME_WEIGHTS, ids=str)
def test_every_regime_gives_finite_series(regime):
    series = generator.generate_series(regime.periods, 8, regime.min_length + 2)
    assert not series.target.isinf().any() and series.target.isnan().float().mean() < 0.5


def test_process_has_unit_variance_and_its_time_constant():
    values = Sampler(200, 500).draw_process(torch.full((200, 1), 5.0))[:, 50:]
    assert values.var().item() == pytest.approx(1, abs=0.05)
    assert (values[:, 1:] * values[:, :-1]).mean().item() == pytest.approx(np.exp(-1 / 5), abs=0.05)


def test_orthogonalized_matrix_is_near_the_polar_factor():
    matrix = torch.randn(40, 24)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(optimizer.orthogonalize(matrix) - left @ right, 2) < 0.35


def test_training_changes_the_weights_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setitem(train.SIZES, "cpu", (4, 4, 1, 2))
    monkeypatch.setattr(examples, "draw_regime", lambda: generator.Regime(generator.Periods(4), 4, 20, 30))
    trained, resumed = PretrainedNetwork(), PretrainedNetwork()
    initial = trained.output.weight.clone()
    assert len(list(train.train_network(trained, tmp_path, 1e-3))) == 1
    assert not list(train.train_network(resumed, tmp_path, 1e-3))
    assert resumed.output.weight.equal(trained.output.weight) and not trained.output.weight.equal(initial)
    assert load_file(tmp_path / "weights.safetensors")["output.weight"].equal(trained.output.weight.half())
