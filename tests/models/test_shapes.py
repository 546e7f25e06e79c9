"""Series of known shapes, with the default settings."""

import numpy as np
import pandas as pd
import pytest

from attncast import Forecaster

SEEDS = range(2)
WEEK = np.array([1.0, 0.95, 0.97, 1.02, 1.1, 1.2, 0.76])


def predict_series(values, freq, horizon, end="2024-03-10", **settings):
    frame = pd.DataFrame({"ds": pd.date_range(end=end, periods=len(values), freq=freq), "y": values})
    return Forecaster(horizon=horizon, **settings).fit(frame).predict()


def generate_weeks(seed, week_count, pattern=100 * WEEK):
    """Daily values that end on a Sunday, the default `end`."""
    return np.tile(pattern, week_count) * np.random.default_rng(seed).normal(1, 0.04, 7 * week_count)


@pytest.mark.parametrize("day_count", [40, 120])
def test_zero_as_newest_hourly_reading_is_no_new_level(day_count):
    day = 1000 + 250 * np.sin(2 * np.pi * (np.arange(24) - 9) / 24)
    values = np.tile(day, day_count) + np.random.default_rng(0).normal(0, 25, 24 * day_count)
    values[-1] = 0
    np.testing.assert_allclose(predict_series(values, "h", 24)["forecast"], day, rtol=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_incomplete_last_day_is_no_new_level(seed):
    values = generate_weeks(seed, 40)
    values[-1] *= 0.3
    np.testing.assert_allclose(predict_series(values, "D", 7)["forecast"], 100 * WEEK, rtol=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_lasting_drop_is_new_level(seed):
    values = generate_weeks(seed, 40)
    values[-14:] *= 0.4
    np.testing.assert_allclose(predict_series(values, "D", 7)["forecast"], 40 * WEEK, rtol=0.2)


@pytest.mark.parametrize("week_count", [30, 320])
def test_typo_changes_neither_forecast_nor_interval(week_count):
    values = generate_weeks(0, week_count)
    values[-20] = 10_000
    forecast = predict_series(values, "D", 14)
    np.testing.assert_allclose(forecast["forecast"], np.tile(100 * WEEK, 2), rtol=0.06)
    assert (forecast["forecast-hi-95"] < 150).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_lockdown_does_not_recur(seed):
    months = pd.date_range("2013-01", "2022-02", freq="MS")
    expected = 1000 + 150 * np.sin(2 * np.pi * months.month.to_numpy() / 12)
    values = expected * np.random.default_rng(seed).normal(1, 0.03, len(months))
    values[(months >= "2020-04") & (months < "2020-08")] *= 0.3
    np.testing.assert_allclose(
        predict_series(values[:-12], "MS", 12, "2021-02-01")["forecast"], expected[-12:], rtol=0.12
    )


@pytest.mark.parametrize("week_count", [12, 320])
def test_closed_sundays_are_zero(week_count):
    forecast = predict_series(generate_weeks(0, week_count, 100 * WEEK * (np.arange(7) < 6)), "D", 14)
    assert forecast.loc[forecast["ds"].dt.day_of_week == 6, "forecast"].max() < 1


@pytest.mark.parametrize("seed", SEEDS)
def test_pattern_after_launch_continues(seed):
    pattern = np.array([200] * 5 + [300] * 2)
    values = np.r_[np.zeros(670), generate_weeks(seed, 9, pattern)[-60:]]
    np.testing.assert_allclose(predict_series(values, "D", 14)["forecast"], np.tile(pattern, 2), rtol=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_yearly_growth_continues(seed):
    values = 100 * np.cumprod(np.random.default_rng(seed).normal(1.07, 0.01, 10))
    np.testing.assert_allclose(
        predict_series(values, "YS", 3)["forecast"], values[-1] * 1.07 ** np.arange(1, 4), rtol=0.05
    )


def test_line_of_six_values_continues():
    forecast = Forecaster(horizon=3).fit([10, 12, 14, 16, 18, 20]).predict()
    np.testing.assert_allclose(forecast["forecast"], [22, 24, 26], rtol=0.05)


@pytest.mark.parametrize("seed", SEEDS)
def test_short_five_minute_series_keeps_its_nights(seed):
    random, hours = np.random.default_rng(seed), np.arange(1325) / 12
    heights = np.array([60, 80, 55, 70, 140])[(hours // 24).astype(int)]
    values = (
        5
        + heights * np.sin(np.pi * (hours % 24 - 6) / 14).clip(0) * (hours % 24 < 20)
        + random.normal(0, 1, len(hours))
    )
    forecast = predict_series(values, "5min", 288, "2024-03-08 14:20")
    assert forecast.loc[forecast["ds"].dt.hour < 5, "forecast"].mean() == pytest.approx(5, abs=4)


def test_percentage_stays_within_100():
    shares = 99 / (1 + np.exp(-(np.arange(48) - 24) / 6))
    forecast = predict_series([f"{share:.1f}%" for share in shares], "MS", 24)
    assert forecast["forecast"].min() > 90 and forecast["forecast-hi-95"].max() <= 100


@pytest.mark.parametrize(("row_count", "noise"), [(40, 0), (100, 2)])
def test_falling_balance_crosses_zero(row_count, noise):
    values = 30 + 10 * np.arange(row_count)[::-1] + np.random.default_rng(0).normal(0, noise, row_count)
    assert predict_series(values, "D", 7)["forecast"].iloc[-1] == pytest.approx(-40, abs=10)


@pytest.mark.parametrize("seed", SEEDS)
def test_fading_sales_stay_nonnegative(seed):
    values = np.random.default_rng(seed).poisson(np.linspace(60, 2, 100))
    assert predict_series(values, "D", 28).filter(like="forecast").min().min() >= 0


@pytest.mark.parametrize(("offset", "unit"), [(-30, 0.001), (-5000, 1), (-200, -1)])
def test_pattern_far_below_zero_continues(offset, unit):
    forecast = predict_series(offset + unit * generate_weeks(0, 30), "D", 7)["forecast"]
    np.testing.assert_allclose((forecast - offset) / unit, 100 * WEEK, rtol=0.06)


@pytest.mark.parametrize(("zero_count", "order_size"), [(12, 2), (26, 8), (50, 1)])
def test_first_order_is_no_launch(zero_count, order_size):
    forecast = predict_series(np.r_[np.zeros(zero_count), order_size], "MS", 12)
    assert forecast["forecast"].between(0, order_size).all()
