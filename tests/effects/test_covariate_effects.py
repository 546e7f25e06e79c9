import numpy as np
import pandas as pd
import pytest
from samples import get_forecast_values, make_frame, make_panel, make_wave

import attncast
from attncast import DataError, Forecaster
from attncast.effects.decomposition import decompose_series

HORIZON = 7


def fit_and_predict(table, **settings):
    """Forecast the last HORIZON rows, whose covariates are given with a blank target."""
    masked = table.assign(y=table["y"].mask(table["ds"] > table["ds"].iloc[-HORIZON - 1]))
    return Forecaster(**{"model": "linear", **settings}, horizon=HORIZON).fit(masked).predict()


def decompose_fit(table, **settings):
    fitted = Forecaster(model="linear", horizon=HORIZON, **settings).fit(table).fitted
    return decompose_series(fitted.model.effects, fitted.panel, 0)


def make_promotions(seed, row_count=507):
    rng = np.random.default_rng(seed)
    promo = np.append(rng.random(row_count - HORIZON) < 0.1, [0, 1, 0, 0, 1, 1, 0])
    return make_frame(100 + 100 * promo + rng.normal(0, 3, row_count), promo=promo)


@pytest.mark.parametrize(("model", "seed"), [("linear", 0), *(("auto", seed) for seed in range(1, 5))])
def test_promotion_doubles_the_forecast(model, seed):
    table = make_promotions(seed)
    forecast = fit_and_predict(table, future="promo", model=model)
    np.testing.assert_allclose(forecast["forecast"], 100 + 100 * table["promo"][-HORIZON:], rtol=0.03)


@pytest.mark.parametrize("mark", [1, "yes"])
def test_blank_in_a_flag_is_zero(mark):
    table = make_promotions(0)
    forecast = fit_and_predict(table.assign(promo=table["promo"].map({1: mark})), future="promo")
    np.testing.assert_allclose(forecast["forecast"], 100 + 100 * table["promo"][-HORIZON:], rtol=0.03)


def test_blank_in_a_mostly_set_flag_is_unknown():
    is_open = np.where(np.arange(207) % 9 > 0, 1.0, 0.0)
    is_open[[50, -1]] = np.nan
    with pytest.raises(DataError, match="'open' must be known ahead"):
        fit_and_predict(make_frame(make_wave(207), open=is_open), future="open")


def test_hourly_future_table_equals_daily_one():
    rng = np.random.default_rng(0)
    temperature = rng.normal(20, 8, 300)
    table = make_frame(100 + 2 * temperature + rng.normal(size=300), temperature=temperature)
    forecaster = Forecaster(model="linear", horizon=3, future="temperature").fit(table)
    daily = pd.DataFrame({"ds": pd.date_range(table["ds"].iloc[-1], periods=4)[1:], "temperature": [10, 30, 10]})
    hourly = pd.DataFrame({"ds": pd.date_range(daily["ds"][0], periods=72, freq="h")})
    hourly["temperature"] = daily["temperature"].repeat(24).to_numpy()
    for future in (daily, hourly):
        np.testing.assert_allclose(forecaster.predict(future=future)["forecast"], [120, 160, 120], atol=1.5)


def test_future_table_with_another_id_column_is_refused():
    table = make_panel(A=make_wave(100), B=make_wave(100, seed=1)).rename(columns={"unique_id": "store"})
    forecaster = Forecaster(model="linear", horizon=2, id="store", target="y", future="price")
    forecaster.fit(table.assign(price=np.arange(200) % 5))
    future = pd.DataFrame({"ds": pd.date_range("2020-04-10", periods=2), "price": 3})
    assert len(forecaster.predict(future=future)) == 4
    with pytest.raises(DataError, match="shop"):
        forecaster.predict(future=future.assign(shop="A"))


def test_each_of_48_labels_has_its_effect():
    rng = np.random.default_rng(0)
    labels = np.append(rng.permutation(np.arange(48).repeat(20)), [47, 46, 45, 44, 0, 1, 40])
    expected = np.where(labels % 2, 500, 50)
    table = make_frame(expected + rng.normal(0, 2, len(labels)), kind=[f"label {label}" for label in labels])
    np.testing.assert_allclose(
        fit_and_predict(table, future="kind", model="auto")["forecast"], expected[-HORIZON:], atol=4
    )


@pytest.mark.parametrize("is_random", [True, False])
def test_closed_day_is_zero(is_random):
    """If not `is_random`, the history has closed only on Sundays."""
    table = make_frame(make_wave(407, level=240))
    is_open = np.random.default_rng(0).random(407) > 0.1 if is_random else table["ds"].dt.day_of_week < 6
    table["open"] = np.append(is_open[:-HORIZON], [1, 0, 1, 1, 0, 1, 1]).astype(int)
    table["y"] *= table["open"]
    forecast, actual = fit_and_predict(table, future="open"), table[-HORIZON:]
    np.testing.assert_allclose(forecast["forecast"], actual["y"], rtol=0.05)
    assert not get_forecast_values(forecast)[actual["open"] == 0].any()


def test_reopening_after_a_long_closure_resumes_the_level():
    is_open = np.repeat([1, 0, 1], [500, 400, HORIZON])
    table = make_frame(make_wave(len(is_open), level=240) * is_open, open=is_open)
    np.testing.assert_allclose(fit_and_predict(table, future="open")["forecast"], table["y"][-HORIZON:], rtol=0.05)


def test_heatwave_is_not_extrapolated_exponentially():
    rng = np.random.default_rng(0)
    temperature = 20 + 8 * np.sin(np.arange(900) / 58) + rng.normal(0, 3, 900)
    temperature[-HORIZON:] = temperature.max() + np.array([-6, -2, 3, 5, 7, 2, -8])
    load = (5000 + 250 * (temperature - 22).clip(min=0)) * rng.normal(1, 0.02, 900)
    forecast = fit_and_predict(make_frame(load, temperature=temperature), future="temperature", log=True)
    np.testing.assert_allclose(forecast["forecast"], load[-HORIZON:], rtol=0.08)


def test_value_beyond_the_training_range_widens_the_interval_and_gets_a_note():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=500), [0, 0, 0, 10, 0, 0, 0])
    forecast = fit_and_predict(make_frame(100 + 5 * x + rng.normal(size=507), x=x), future="x", model="auto")
    low, high = forecast["forecast-lo-80"], forecast["forecast-hi-80"]
    assert low[3] < 150 < high[3] and high[3] - low[3] > 3 * (high[2] - low[2])
    assert any("'x'" in note and "range" in note for note in forecast.attrs["notes"])


def test_interaction_of_two_covariates():
    rng = np.random.default_rng(0)
    promo, sun = rng.integers(0, 2, 607), rng.normal(size=607)
    table = make_frame(100 + 20 * promo + 3 * sun + 15 * promo * sun + rng.normal(size=607), promo=promo, sun=sun)
    np.testing.assert_allclose(
        fit_and_predict(table, future=["promo", "sun"])["forecast"], table["y"][-HORIZON:], atol=4
    )


def test_delayed_nonlinear_response_is_recovered():
    """Rain lowers the target for two weeks, with an exponential decay, and heat raises it above a threshold."""
    rng = np.random.default_rng(0)
    rain, heat = rng.exponential(size=907) * (rng.random(907) < 0.3), rng.normal(size=907)
    expected = 200 - 60 * pd.Series(rain).ewm(halflife=4).mean().to_numpy() + 15 * (heat - 0.5).clip(min=0)
    table = make_frame(expected + rng.normal(size=907), rain=rain, heat=heat)
    components = decompose_fit(table, future=["rain", "heat"])
    assert (components["effects"] - expected)[100:].std() < 0.15 * expected.std()


@pytest.mark.parametrize("seed", range(3))
def test_saturating_effect_of_a_skewed_amount(seed):
    rng = np.random.default_rng(seed)
    rain = np.r_[(rng.random(500) < 0.25) * rng.lognormal(0, 1.5, 500), 0, 0.3, 0, 1, 5]
    expected = 100 - 12 * np.log1p(rain / 0.3)
    table = make_frame(np.r_[expected[:500] + rng.normal(0, 2, 500), [np.nan] * 5], rain=rain)
    forecast = Forecaster(model="pretrained", horizon=5, future=["rain"]).fit(table).predict()
    np.testing.assert_allclose(forecast["forecast"], expected[500:], atol=2)


def test_one_of_two_collinear_flags_is_kept():
    """A working-day flag differs from the weekday pattern exactly on the holidays."""
    rng, table = np.random.default_rng(0), make_frame(np.zeros(400))
    holiday, is_weekday = rng.random(400) < 0.04, table["ds"].dt.day_of_week < 5
    working = is_weekday & ~holiday
    table = table.assign(y=100 + 40 * working + rng.normal(0, 5, 400), holiday=holiday & is_weekday, working=working)
    effects = decompose_fit(table, future=["holiday", "working"])["effects"]
    assert effects[working].mean() - effects[table["holiday"]].mean() == pytest.approx(40, abs=5)


def test_short_series_borrows_the_panels_effect():
    parts = [make_promotions(seed).assign(unique_id=seed) for seed in range(3)]
    newcomer = parts[0][-40:].assign(unique_id=9, y=5000 * np.random.default_rng(0).normal(1, 0.01, 40))
    newcomer.loc[newcomer.index[:-HORIZON], "promo"] = 0
    parts = [part.assign(y=part["y"] * 10**index) for index, part in enumerate(parts)]
    forecast = fit_and_predict(pd.concat([*parts, newcomer]), future="promo")
    np.testing.assert_allclose(forecast["forecast"][-HORIZON:], 5000 * (1 + newcomer["promo"][-HORIZON:]), rtol=0.05)


def test_leading_past_covariate_is_used_only_as_far_as_it_leads():
    rng = np.random.default_rng(0)
    orders = rng.normal(size=810)
    table = make_frame(100 + 10 * orders[:-3] + rng.normal(size=807), orders=orders[3:])
    forecast = Forecaster(horizon=HORIZON, past="orders").fit(table[:-HORIZON]).predict()
    np.testing.assert_allclose(forecast["forecast"][:3], table["y"][-HORIZON:][:3], atol=3)
    widths = forecast["forecast-hi-80"] - forecast["forecast-lo-80"]
    assert widths[:3].max() < 5 and widths[3:].between(20, 32).all()  # 2.56 standard deviations of 1, then of 10


@pytest.mark.parametrize("role", ["future", "past"])
def test_noise_columns_get_no_term(role):
    rng = np.random.default_rng(1)
    noise = {f"x{index}": rng.normal(size=607).cumsum() if index % 2 else rng.normal(size=607) for index in range(10)}
    table = make_frame(make_wave(607, seed=2) + 0.1 * rng.normal(size=607).cumsum(), **noise)
    assert not Forecaster(model="linear", **{role: list(noise)}).fit(table).fitted.model.effects.covariate_terms


def test_trained_network_reads_only_the_columns_with_an_effect():
    rng = np.random.default_rng(3)
    promo, noise = rng.random(1300) < 0.1, {name: rng.normal(size=1300) for name in ("x", "z")}
    table = make_frame(
        make_wave(1300, seed=2) + 20 * promo, promo=promo * 1, label=rng.choice(["a", "b"], 1300), **noise
    )
    table.loc[1293:, "y"] = np.nan
    forecasts = [
        Forecaster(horizon=7, steps=8, **roles).fit(table).predict()
        for roles in ({"future": ["promo"]}, {"future": ["x", "promo", "label"], "past": ["z"]})
    ]
    pd.testing.assert_frame_equal(*forecasts, rtol=1e-4)


def test_effects_scale_with_the_target_and_survive_saving(tmp_path):
    table = make_promotions(0)
    history, future = table[:-HORIZON], table[-HORIZON:]
    forecaster = Forecaster(model="linear", horizon=HORIZON, future="promo")
    expected = get_forecast_values(forecaster.fit(history).predict(future=future))
    forecaster.fit(history.assign(y=history["y"] * 1e9)).save(tmp_path / "model.safetensors")
    loaded = attncast.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(get_forecast_values(loaded.predict(future=future)), 1e9 * expected, rtol=1e-4)
