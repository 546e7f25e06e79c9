import numpy as np
import pandas as pd
import pytest
from samples import get_forecast_values, make_frame, make_panel, make_wave

from attncast import DataError, Forecaster

RANDOM = np.random.default_rng(0)
PRICE, SKY = RANDOM.normal(size=607), RANDOM.choice(["sun", "rain"], 607)
TABLE = make_frame(
    make_wave(607) - 4 * PRICE + 5 * (SKY == "sun"), price=1000 * PRICE, sky=SKY, other=RANDOM.normal(size=607)
)
HISTORY, FUTURE = TABLE[:600], TABLE[600:]


@pytest.fixture(scope="module", params=["auto", "attention-lstm"])
def model(request):
    return Forecaster(model=request.param, horizon=7, future=["Price", "sky"], steps=160).fit(HISTORY)


def test_future_covariates_shift_forecast_by_their_effect(model):
    assert np.abs(model.predict(future=FUTURE)["forecast"].to_numpy() - FUTURE["y"]).mean() < 1.2
    assert any("left out: 'other'" in note for note in model.notes)


def test_future_table_equals_blank_rows_and_ignores_its_target(model):
    expected = model.predict(pd.concat([HISTORY, FUTURE.assign(y=np.nan)]))
    for future in (FUTURE.drop(columns="y"), FUTURE.assign(y=1e9)):
        pd.testing.assert_frame_equal(model.predict(HISTORY, future=future), expected)


def test_missing_future_value_error_names_column_and_date(model):
    with pytest.raises(DataError, match=r"'price' must be known ahead.*2021-08-25"):
        model.predict(future=FUTURE.assign(price=FUTURE["price"].where(FUTURE.index != 602)))


def test_unknown_category_gives_forecast_and_note(model):
    forecast = model.predict(future=FUTURE.assign(sky="snow"))
    assert forecast["forecast"].between(30, 75).all() and "'sky'" in forecast.attrs["notes"][0]


def test_leading_past_covariate_reduces_error():
    table = make_frame(50 + 3 * np.roll(PRICE, 1) + 0.1 * RANDOM.normal(size=607), signal=PRICE)
    assert Forecaster(horizon=1, past="signal", steps=80).evaluate(table).trial.scores()["forecast"]["mae"] < 0.6


def test_static_covariate_changes_forecast():
    table = make_panel(a=make_wave(80), b=make_wave(80, seed=1)).assign(kind=lambda rows: rows["unique_id"])
    model = Forecaster(model="lstm", static="kind", steps=16).fit(table)
    swapped = table.assign(kind=table["kind"].map({"a": "b", "b": "a"}))
    assert not np.allclose(get_forecast_values(model.predict(swapped)), get_forecast_values(model.predict(table)))


def test_holidays_predict_holiday_observed_only_once():
    import holidays

    table = make_frame(make_wave(700), start="2021-01-01")
    table["y"] -= 15 * table["ds"].dt.date.isin(list(holidays.US(years=[2021, 2022])))

    def compute_max_error(**settings):
        forecast = Forecaster(model="linear", horizon=10, **settings).fit(table[:-10]).predict()
        return np.abs(forecast["forecast"].to_numpy() - table["y"][-10:]).max()  # Thanksgiving is among them

    assert compute_max_error(holidays="us") < 0.3 * compute_max_error(calendar=False)


def test_new_holiday_gets_pooled_holiday_effect():
    import holidays

    table = make_frame(make_wave(1405), start="2014-01-01")  # Germany kept Reformation Day once, on 31 October 2017
    table["y"] -= 15 * table["ds"].dt.date.isin(list(holidays.DE(years=range(2014, 2018))))
    forecast = Forecaster(model="linear", horizon=10, holidays="DE").fit(table[:-10]).predict()
    np.testing.assert_allclose(forecast["forecast"], table["y"][-10:], atol=2)


def test_holidays_have_no_effect_before_first_supported_year():
    table = make_frame(make_wave(800), start="1979-01-01")
    given, plain = (Forecaster(model="linear", holidays=code).fit(table).predict() for code in ("DE", None))
    np.testing.assert_allclose(get_forecast_values(given), get_forecast_values(plain), atol=0.1)


def test_error_names_unknown_country_or_column():
    for settings, named in (({"holidays": "XX"}, "'XX'"), ({"future": "prize"}, "'prize'")):
        with pytest.raises(DataError, match=named):
            Forecaster(model="linear", **settings).fit(HISTORY)
