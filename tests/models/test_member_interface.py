"""A member that is defined in this one file is fitted, saved, loaded and explained."""

import numpy as np
import pandas as pd
import pytest
import torch
from samples import make_frame

import attncast
from attncast import DataError, Forecaster
from attncast.models import members
from attncast.models.quantile_grid import MEDIAN_INDEX, SCORES, append_mean

PERIOD = 200  # longer than the other members' context
HORIZON = 4
VALUES = np.resize(np.random.default_rng(0).normal(100, 10, PERIOD), 1500 + HORIZON)


class LongLagMember(members.Member):
    """Repeats the raw values from one PERIOD earlier, with a fitted spread."""

    kind = "long-lag"
    context_length = PERIOD
    has_attention = True

    def __init__(self, spec, specification, example):
        super().__init__(spec, specification, example)
        self.register_buffer("spread", torch.tensor(1.0))

    def forward(self, windows):
        lagged = windows.raw.history[:, -PERIOD:][:, :HORIZON, None]
        return append_mean(windows.scale_forecast(lagged).nan_to_num() + self.spread * SCORES)

    def fit(self, task, validation_panel):
        examples = task.load_examples(task.panel, task.flat_indices[task.flat_indices >= PERIOD])
        errors = torch.cat([self(windows)[..., MEDIAN_INDEX] - targets for windows, targets in examples])
        self.spread = errors.abs().nanmean() + 0.01
        return []

    def get_prior_weight(self, training_weight):
        return 0.1

    def compute_attention(self, windows):
        """Step k attends to the value that is 2 + k steps before the origin."""
        return members.Attention(torch.ones(len(windows.values), HORIZON, 1), torch.arange(2, 2 + HORIZON)[:, None])


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(members, "MEMBER_CLASSES", dict(members.MEMBER_CLASSES))
    members.register_member(LongLagMember)
    return Forecaster(model="linear", season=1, calendar=False, horizon=HORIZON, segment=2).fit(
        make_frame(VALUES[:-HORIZON])
    )


def test_registered_member_is_fitted_and_weighted(model):
    ensemble = model.fitted.model
    assert ensemble.plan.context < PERIOD and ensemble.members["long-lag"].spread == pytest.approx(0.01)
    assert ensemble.member_weights["long-lag"] > 0.95
    np.testing.assert_allclose(model.predict()["forecast"], VALUES[-HORIZON:], atol=1)


def test_registered_member_is_saved_and_loaded(model, tmp_path):
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(attncast.load(tmp_path / "model").predict(), model.predict(), check_exact=True)
    del members.MEMBER_CLASSES["long-lag"]
    with pytest.raises(DataError, match="'long-lag'"):
        attncast.load(tmp_path / "model")


def test_registered_member_is_explained(model):
    attention = model.explain().attention.query("weight > 0")
    assert dict(zip(attention["lag"], attention["weight"], strict=True)) == pytest.approx({2: 0.25, 4: 0.5, 6: 0.25})


def test_saved_model_keeps_its_members_when_another_is_registered(monkeypatch, tmp_path):
    Forecaster(model="linear").fit(VALUES[:100]).save(tmp_path / "model")
    monkeypatch.setitem(members.MEMBER_CLASSES, "long-lag", LongLagMember)
    assert "long-lag" not in attncast.load(tmp_path / "model").fitted.model.members
