"""The pre-trained network, alone and as the leader of the default blend."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from samples import get_forecast_values, make_frame, make_panel, make_wave

import attncast
from attncast import Forecaster
from attncast.models.blend import constrain_forecast
from attncast.models.members import shared_network
from attncast.models.quantile_grid import SCORES, append_mean
from attncast.pretrained.features import build_features
from attncast.pretrained.history import Window, build_history
from attncast.pretrained.network import PretrainedNetwork
from attncast.pretrained.periods import Periods

PERIODS = [Periods(), Periods(12), Periods(1, 52.18), Periods(7, 365.25, 1), Periods(24, 168, 24), Periods(5, 13)]


def fit_pretrained(data, **settings):
    return Forecaster(model="pretrained", **settings).fit(data)


def test_network_has_at_most_1_2_million_weights():
    assert sum(part.numel() for part in PretrainedNetwork().parameters()) <= 1_200_000


@pytest.mark.parametrize("periods", PERIODS, ids=str)
def test_candidates_lie_in_the_past_and_short_ones_in_phase(periods):
    steps_ahead = torch.arange(1, 2000)
    lags = periods.compute_lags(steps_ahead)
    assert (lags >= steps_ahead[:, None]).all() and (lags[:, :16] % periods.short == 0).all()
    assert (lags[:, 0] - steps_ahead < periods.short).all()


@pytest.mark.parametrize("periods", PERIODS, ids=str)
@pytest.mark.parametrize("length", [3, 40, 400])
def test_padding_before_a_series_changes_no_feature(periods, length):
    generator, steps_ahead = torch.Generator().manual_seed(length), torch.arange(1, 6)
    target = 50 + torch.randn(2, 500, dtype=torch.float64, generator=generator).cumsum(1)
    target[0, -2], target[:, :-length] = torch.nan, torch.nan
    day_type = torch.randint(64, (2, 505), generator=generator)
    padded, cropped = (
        build_features(build_history(window, periods, steps_ahead), periods, steps_ahead)
        for window in (Window(*(part[:, start:] for part in (target, day_type))) for start in (0, 500 - length))
    )
    torch.testing.assert_close(padded, cropped, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("freq", ["s", "5min", "h", "6h", "D", "B", "W", "SMS", "MS", "QS", "YS"])
def test_three_values_are_forecast_at_any_frequency(freq):
    values = get_forecast_values(fit_pretrained(make_frame([10.0, 12.0, 11.0], freq), horizon=3, freq=freq).predict())
    assert (np.abs(values[:, 0] - 11) < 3).all() and (np.diff(values[:, [3, 1, 0, 2, 4]]) > 0).all()


def test_longest_horizon_stays_near_the_data():
    forecast = fit_pretrained(make_frame(make_wave(200)), horizon=10_000).predict()
    assert len(forecast) == 10_000 and forecast["forecast"].between(35, 65).all()


def test_horizon_far_beyond_the_history_is_refused_before_training():
    with pytest.raises(attncast.DataError, match="horizon=10000 is over 10 times the 200 rows"):
        Forecaster(horizon=10_000).fit(make_wave(200))


def test_values_after_the_cutoff_change_nothing():
    values = make_wave(200)
    table, changed = make_frame(values), make_frame(np.r_[values[:170], -1e6 * values[170:]])
    model = fit_pretrained(table[:150])
    first, second = (model.predict(data, cutoff=table["ds"][169]) for data in (table, changed))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize("exponent", [-200, -20, 30, 200])
def test_unit_changes_nothing(exponent):
    plain, scaled = (fit_pretrained(make_frame(make_wave(120) * unit)).predict() for unit in (1, 2.0**exponent))
    np.testing.assert_array_equal(get_forecast_values(scaled), get_forecast_values(plain) * 2.0**exponent)


def test_other_series_in_the_batch_change_nothing():
    table = make_panel(short=make_wave(30), long=1e9 * make_wave(400, seed=1), flat=np.zeros(50))
    model = fit_pretrained(table)
    alone, together = (model.predict(data).query("unique_id == 'short'") for data in (table[:30], table))
    np.testing.assert_allclose(get_forecast_values(alone), get_forecast_values(together), rtol=1e-6)


def test_large_values_keep_their_precision():
    pattern = np.resize([0.0, 1, 1, 0, 1, 0, 0], 147) + np.random.default_rng(0).normal(0, 0.05, 147)
    forecast = fit_pretrained(make_frame(3e11 + pattern[:140])).predict()
    np.testing.assert_allclose(forecast["forecast"] - 3e11, pattern[140:], atol=0.2)


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("is_dated", [True, False])
def test_season_outside_the_calendar_reaches_the_network(is_dated, is_given):
    values = make_wave(341, season=11)
    data = make_frame(values[:330]) if is_dated else values[:330]
    forecast = fit_pretrained(data, horizon=11, **{"season": 11} if is_given else {}).predict()
    assert np.abs(forecast["forecast"] - values[330:]).mean() < 0.5


def test_saved_model_keeps_its_own_weights(tmp_path, monkeypatch):
    model = fit_pretrained(make_frame(make_wave(100)))
    model.save(tmp_path / "model")
    other_weights = safetensors.torch.save(PretrainedNetwork().state_dict())
    monkeypatch.setattr(shared_network, "read_bundled_weights", lambda: other_weights)
    pd.testing.assert_frame_equal(attncast.load(tmp_path / "model").predict(), model.predict(), check_exact=True)


def test_default_trains_members_only_on_a_long_history_or_on_request():
    def list_members(row_count, **settings):
        return list(Forecaster(**settings).fit(make_wave(row_count)).fitted.model.members)

    assert list_members(100) == ["pretrained"]
    assert list_members(100, steps=8) == list_members(3000) == ["pretrained", "network-1"]


def test_intervals_of_short_series_cover_their_level():
    random = np.random.default_rng(0)
    values = 100 + random.normal(0, 5, (150, 24)) + random.normal(0, 2, (150, 24)).cumsum(1)
    table = make_panel(**{f"{index:03}": row[:20] for index, row in enumerate(values)})
    forecast, actual = fit_pretrained(table, horizon=4).predict(), values[:, 20:].ravel()
    for level in (80, 95):
        coverage = ((forecast[f"forecast-lo-{level}"] <= actual) & (actual <= forecast[f"forecast-hi-{level}"])).mean()
        assert 100 * coverage == pytest.approx(level, abs=5)


def test_member_near_the_leader_is_kept_and_a_distant_one_is_replaced():
    leader = append_mean(SCORES.expand(1, 3, -1))
    torch.testing.assert_close(constrain_forecast(leader + 0.5, leader), leader + 0.5)
    torch.testing.assert_close(constrain_forecast(leader + 500, leader), leader, atol=1e-3, rtol=0)


def test_mean_of_short_intermittent_histories_is_near_their_demand():
    random, rate = np.random.default_rng(0), 0.3
    is_listed = np.arange(27) >= random.integers(24, size=(200, 1))
    table = make_panel(**{f"{index:03}": row for index, row in enumerate(random.poisson(rate, (200, 27)) * is_listed)})
    assert fit_pretrained(table, horizon=6).predict()["forecast"].mean() == pytest.approx(rate, rel=0.4)
