"""Series whose expected forecast is known."""

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, get_forecast_values, make_frame, make_panel, make_wave

from attncast import DataError, Forecaster


@pytest.mark.parametrize("value", [42.0, 0.0, 0.1])
def test_constant_series_gives_constant_forecast(value):
    holdout = Forecaster(**QUICK).evaluate(make_frame([value] * 100))
    np.testing.assert_allclose(get_forecast_values(holdout.forecast), value, atol=1e-9)
    scores = holdout.trial.scores()["forecast"]
    assert scores["mase"] is None and scores["mae"] == pytest.approx(0, abs=1e-9)


def test_linear_trend_is_extrapolated():
    forecast = Forecaster(horizon=10).fit(np.arange(1, 201)).predict()
    np.testing.assert_allclose(forecast["forecast"], np.arange(201, 211), atol=1)


@pytest.mark.parametrize("model", ["auto", "attention-gru"])
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 9, 20])
def test_very_short_series_gives_bounded_forecast(rows, model):
    forecast = Forecaster(model=model, horizon=4, **QUICK).evaluate(make_frame(make_wave(rows))).forecast
    assert forecast["forecast"].between(30, 70).all() and np.isfinite(get_forecast_values(forecast)).all()


def test_panel_marks_fallback_series_and_skips_empty_series():
    table = make_panel(
        long=make_wave(200), short=make_wave(15), three=make_wave(3), one=make_wave(1), empty=[np.nan] * 5
    )
    model = Forecaster(model="linear")
    forecast = model.evaluate(table).forecast
    fallbacks = forecast.groupby("unique_id")["fallback"].first().to_dict()
    assert fallbacks == {"long": "", "short": "smoothing", "three": "smoothing", "one": "smoothing"}
    assert forecast["forecast"].between(35, 65).all() and any("'empty'" in note for note in model.notes)


def test_missing_values_are_reported_and_never_scored():
    values, wind = make_wave(200), np.r_[[np.nan] * 6, np.arange(194.0) % 5]
    values[[20, 185]] = np.inf, np.nan
    model = Forecaster(past="wind", **QUICK)
    table = model.evaluate(make_frame(values, wind=wind)).trial.to_frame()
    assert make_frame(values)["ds"][185] not in set(table["ds"]) and np.isfinite(get_forecast_values(table)).all()
    assert any("2 of 200 steps" in note for note in model.notes) and any("6 blanks" in note for note in model.notes)


def test_intermittent_demand_is_never_negative_and_has_a_mean():
    random = np.random.default_rng(0)
    demand = (random.random(700) < 0.25) * random.integers(1, 5, 700)
    forecast = Forecaster(horizon=14).fit(make_frame(demand)).predict(level=80, quantiles=0.5, mean=True)
    assert get_forecast_values(forecast).min() == 0 and (forecast["0.5"] < 0.05).all()
    assert forecast["forecast"].equals(forecast["forecast-mean"])
    assert forecast["forecast-mean"].mean() == pytest.approx(0.625, abs=0.2)


def test_cutoff_after_long_gap_keeps_phase_and_widens_intervals():
    truth = make_frame(make_wave(1207, noise=0.1))
    model = Forecaster(**QUICK).fit(truth[:200])
    near, far = model.predict(), model.predict(cutoff=truth["ds"][1199])
    assert far["ds"].tolist() == truth["ds"][1200:].tolist() and "no value in the last 1,000" in far.attrs["notes"][0]
    np.testing.assert_allclose(far["forecast"], truth["y"][1200:], atol=1)
    assert np.ptp(get_forecast_values(far), axis=1).min() > 2 * np.ptp(get_forecast_values(near), axis=1).max()


def test_autoregression_error_is_near_optimal():
    noise, values = np.random.default_rng(0).normal(size=8000), np.zeros(8000)
    for row in range(1, 8000):
        values[row] = 0.9 * values[row - 1] + noise[row]
    trial = Forecaster(horizon=8, steps=160).evaluate(values).trial
    best = values[trial.origins.rows - 1, None] * 0.9 ** np.arange(1, 9)
    model_rmse, optimal_rmse = (
        np.sqrt(((trial.actual - part) ** 2).mean(0)) for part in (trial.forecasts["forecast"], best)
    )
    assert model_rmse[[0, 7]] == pytest.approx([1.0, 2.1], rel=0.15) and (model_rmse < 1.06 * optimal_rmse).all()
    assert trial.scores()["forecast"]["coverage-80"] == pytest.approx(80, abs=6)


def test_random_walks_are_forecast_no_worse_than_naive():
    trials = [
        Forecaster(horizon=5, **QUICK).evaluate(np.random.default_rng(seed).normal(size=200).cumsum()).trial
        for seed in range(8)
    ]
    assert sum(trial.compute_errors().mean() for trial in trials) < 1.05 * sum(
        trial.compute_errors("naive").mean() for trial in trials
    )
    assert sum(trial.verdict().has_skill for trial in trials) <= 1  # the false positive rate is 1 in 40


def test_verdict_names_best_baseline_and_gain():
    trial = Forecaster(model="linear").evaluate(make_frame(make_wave(900))).trial
    table = trial.to_frame()
    gain = 1 - (table["y"] - table["forecast"]).abs().mean() / (table["y"] - table["seasonal-naive"]).abs().mean()
    assert trial.verdict().text == f"{gain:.0%} less error than repeating last week."


def test_calendar_effects_predict_annual_event():
    table = make_frame(make_wave(2186), start="2015-01-01")
    table["y"] -= 20 * ((table["ds"].dt.month == 12) & (table["ds"].dt.day == 25))
    forecast = Forecaster(model="linear", horizon=7).fit(table[:-7]).predict()
    np.testing.assert_allclose(forecast["forecast"], table["y"][-7:], atol=1.5)


def test_calendar_effect_depends_on_weekday():
    table = make_frame(
        np.random.default_rng(0).normal(100, 0.5, 2189), start="2017-01-01"
    )  # to Friday, 30 December 2022
    days = table["ds"].dt
    closed = (days.day_of_week == 6) | days.strftime("%m%d").isin(["0101", "0501", "0815", "1003", "1225"])
    table["y"] -= 30 * closed
    forecast = Forecaster(model="linear", horizon=10).fit(table[:-10]).predict()  # Christmas is on a Sunday
    np.testing.assert_allclose(forecast["forecast"], table["y"][-10:], atol=4)


def test_smoother_damps_recent_drift_at_long_horizon():
    values = np.random.default_rng(0).normal(0, 0.05, 1000) + np.append(np.zeros(880), np.linspace(0, 6, 120))
    fitted = Forecaster(model="linear", horizon=400, season=24).fit(values).fitted
    windows = fitted.model.preprocess(fitted.model.cut_windows(fitted.panel, fitted.panel.get_end_origins()))
    last = windows.unscale_forecast(windows.smoother_forecast)[0, -1, 0]
    assert 6 < last < 12  # the rise itself would reach 26


@pytest.mark.parametrize("unit", [1e-98, 1e98])
def test_extreme_units_only_scale_forecast(unit):
    plain, scaled = (Forecaster(**QUICK).evaluate(make_frame(make_wave(120) * size)) for size in (1, unit))
    np.testing.assert_allclose(
        get_forecast_values(scaled.forecast) / unit, get_forecast_values(plain.forecast), rtol=1e-4
    )
    assert scaled.trial.verdict().text == plain.trial.verdict().text


def test_daily_peak_keeps_local_hour_across_clock_change():
    timestamps = pd.date_range("2023-09-20", "2023-10-28 23:00", freq="h", tz="Europe/Berlin")
    table = pd.DataFrame(
        {"ds": timestamps, "y": 10 + 5.0 * (timestamps.hour == 8) + make_wave(len(timestamps), 24, 0.1) / 50}
    )
    forecast = Forecaster(horizon=24, **QUICK).fit(table).predict()
    assert forecast["ds"].tolist() == pd.date_range(timestamps[-1], periods=25, freq="h")[1:].tolist()
    assert forecast["ds"][forecast["forecast"].idxmax()].hour == 8


@pytest.mark.parametrize("day", [1, 15, 31])
def test_monthly_values_do_not_depend_on_the_anchor(day):
    def predict_from_anchor(day):
        timestamps = [start + pd.DateOffset(day=day) for start in pd.date_range("2010-01-01", periods=100, freq="MS")]
        return Forecaster(**QUICK).fit(pd.DataFrame({"ds": timestamps, "y": make_wave(100, 12)})).predict()

    anchored = predict_from_anchor(day)
    assert anchored["ds"][0] == pd.Timestamp(2018, 5, day)
    np.testing.assert_allclose(get_forecast_values(anchored), get_forecast_values(predict_from_anchor(2)))


def test_fit_rejects_target_without_values():
    with pytest.raises(DataError):
        Forecaster().fit(make_frame([np.nan] * 30))


@pytest.mark.parametrize("step_count", [3, 15, 17])
def test_training_runs_exactly_the_given_steps(step_count):
    fitted = Forecaster(model="gru", steps=step_count).fit(make_wave(100)).fitted
    assert fitted.training_history["gru"][-1].step == step_count
