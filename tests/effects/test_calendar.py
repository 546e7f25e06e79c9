"""Forecasts of planted calendar effects. The expected dates come from the holidays library or are written out."""

import holidays
import numpy as np
import pandas as pd
import pytest
from samples import make_frame

from attncast import DataError, Forecaster
from attncast.pretrained.history import decode_day_types


def make_days(start, end, level=1000.0, noise=0.01, freq="D", seed=0):
    timestamps = pd.date_range(start, end, freq=freq)
    return pd.DataFrame({"ds": timestamps, "y": level * np.random.default_rng(seed).normal(1, noise, len(timestamps))})


def forecast_tail(table, horizon, **settings):
    return Forecaster(**{"model": "linear", **settings}, horizon=horizon).fit(table[:-horizon]).predict()


def assert_tail_is_forecast(table, horizon, rtol=0.05, **settings):
    np.testing.assert_allclose(forecast_tail(table, horizon, **settings)["forecast"], table["y"][-horizon:], rtol=rtol)


def is_chinese_new_year_week(timestamps):
    years = range(timestamps.min().year, timestamps.max().year + 1)
    china = holidays.country_holidays("CN", years=years, language="en_US", observed=False)
    days = pd.to_datetime(china.get_named("Chinese New Year (Spring Festival)", lookup="exact"))
    starts = days.to_series().groupby(days.year).min()
    return (timestamps - timestamps.dt.year.map(starts)).dt.days.between(0, 6)


@pytest.mark.parametrize("days", [(1, "last"), (15,), (25,)])
def test_days_of_the_month_are_found(days):
    table = make_days("2021-01-01", "2024-03-02", 500)
    table.loc[table["ds"].dt.day.isin(days) | (table["ds"].dt.is_month_end & ("last" in days)), "y"] *= 1.8
    assert_tail_is_forecast(table, 35)


@pytest.mark.parametrize("sunday_factor", [1, 0.7])
def test_panel_shares_closed_dates(sunday_factor):
    shops = [make_days("2019-01-01", "2024-01-03", 1000 * size, seed=size).assign(unique_id=size) for size in (1, 2, 3)]
    table = pd.concat(shops, ignore_index=True)
    table["y"] *= np.where(table["ds"].dt.day_of_week == 6, sunday_factor, 1)
    table.loc[table["ds"].dt.strftime("%m-%d").isin(["12-25", "01-01"]), "y"] = 0
    is_test = table["ds"] > "2023-12-20"
    forecast = Forecaster(model="linear", horizon=14).fit(table[~is_test]).predict()
    np.testing.assert_allclose(forecast["forecast"], table["y"][is_test], rtol=0.05)


@pytest.mark.parametrize("country", [None, "CN"])
def test_chinese_new_year_week(country):
    table = make_days("2016-01-01", "2024-02-20")
    table.loc[is_chinese_new_year_week(table["ds"]), "y"] *= 0.4
    assert_tail_is_forecast(table, 18, holidays=country)


def plant_holidays(table, country, factor):
    code, _, region = country.partition("-")
    dates = holidays.country_holidays(code, region or None, years=set(table["ds"].dt.year))
    is_off = table["ds"].dt.date.isin(set(dates)) | (table["ds"].dt.day_of_week == 6)
    return table.assign(y=table["y"] * np.where(is_off, factor, 1))


@pytest.mark.parametrize(
    ("country", "end", "freq", "factor"),
    [
        ("US", "2023-11-25", "D", 0.6),
        ("DE", "2023-05-20", "D", 0.6),
        ("GB-ENG", "2023-08-30", "D", 0.6),
        ("JP", "2023-05-06", "D", 1.5),
        ("BR", "2023-04-22", "h", 0.6),
    ],
)
def test_country_is_inferred_from_holidays_that_were_seen_once(country, end, freq, factor):
    table = plant_holidays(make_days(pd.Timestamp(end) - pd.Timedelta(days=500), end, freq=freq), country, factor)
    horizon = 7 if freq == "D" else 72
    forecaster = Forecaster(model="pretrained", horizon=horizon).fit(table[:-horizon])
    np.testing.assert_allclose(forecaster.predict()["forecast"], table["y"][-horizon:], rtol=0.07)
    assert forecaster.explain().effects["name"].str.endswith(f"({country})").any()


def test_country_is_inferred_within_the_first_year():
    table = plant_holidays(make_days("2023-01-09", "2023-11-23"), "US", 0.5)
    assert_tail_is_forecast(table, 3, rtol=0.15, model="pretrained")  # up to Thanksgiving


@pytest.mark.parametrize("settings", [{"holidays": "FR"}, {"calendar": False}])
def test_settings_override_the_inferred_country(settings):
    table = plant_holidays(make_days("2022-07-01", "2023-11-20"), "US", 0.6)
    assert (
        not Forecaster(model="pretrained", horizon=7, **settings)
        .fit(table)
        .fitted.model.effects.fitted.inferred_country
    )


def test_own_holiday_flag_keeps_its_effect_beside_an_inferred_country():
    table = make_days("2021-01-01", "2023-08-20")
    is_off = table["ds"].dt.date.isin(set(holidays.US(years=range(2021, 2024)))) | (table["ds"] == "2023-08-16")
    table = table.assign(y=table["y"] * np.where(is_off, 0.5, 1), is_off=is_off.astype(int))
    forecaster = Forecaster(model="pretrained", horizon=7, future=["is_off"]).fit(table[:-7])
    np.testing.assert_allclose(
        forecaster.predict(future=table[-7:][["ds", "is_off"]])["forecast"], table["y"][-7:], rtol=0.05
    )


def test_easter_is_found_without_a_country():
    table = make_days("2018-01-01", "2024-04-05")
    mondays = holidays.DE(years=range(2018, 2025), language="en_US").get_named("Easter Monday")
    table.loc[table["ds"].dt.date.isin(mondays), "y"] *= 0.5
    assert_tail_is_forecast(table, 10)


@pytest.mark.parametrize(
    ("start", "end", "name"),
    [
        ("2013-01-01", "2018-11-30", "Thanksgiving Day"),  # then the first November since 2012 to start on a Thursday
        ("2013-01-01", "2017-11-30", "Thanksgiving Day"),  # the fourth Thursday was the last in each earlier year
        ("2012-01-01", "2016-05-31", "Memorial Day"),  # the last Monday was the fourth in each earlier year
    ],
)
def test_ambiguous_weekday_rule_follows_the_public_holiday(start, end, name):
    table, country = make_days(start, end), holidays.US(years=range(2012, 2019))
    table.loc[table["ds"].dt.date.isin(country.get_named(name)), "y"] *= 0.5
    assert_tail_is_forecast(table, 14)


def test_quarterly_season_is_no_festival_effect():
    table = make_days("2005-01-01", "2024-12-31", freq="QS", noise=0.03)
    table["y"] *= np.where(table["ds"].dt.quarter == 1, 0.6, 1) * np.linspace(1, 5, len(table))
    assert not Forecaster(model="linear", horizon=4).fit(table).fitted.model.effects.fitted.terms


def test_holidays_that_showed_no_effect_leave_the_forecast_unchanged():
    table = make_days("2022-01-01", "2024-07-07", noise=0.05)
    without, named = (forecast_tail(table, 7, model="pretrained", holidays=country) for country in (None, "US"))
    np.testing.assert_allclose(named["forecast"], without["forecast"], rtol=1e-6)


def test_make_up_sunday_is_a_working_day():
    table, china = make_days("2021-01-01", "2024-10-01", 100), holidays.country_holidays("CN", years=range(2021, 2025))
    table.loc[~table["ds"].map(china.is_working_day), "y"] *= 0.4
    assert china.is_working_day("2024-09-29") and pd.Timestamp("2024-09-29").day_name() == "Sunday"
    assert_tail_is_forecast(table, 7, holidays="CN")


def test_first_holiday_in_the_data_is_a_day_off():
    table = make_days("2024-02-20", "2024-05-28", 100)
    table.loc[(table["ds"].dt.day_of_week >= 5) | (table["ds"] == "2024-05-27"), "y"] *= 0.4  # Memorial Day
    assert forecast_tail(table, 2, holidays="US")["forecast"].iloc[0] < 60


def test_holidays_with_too_few_occurrences_are_flagged_for_the_network():
    fitted = Forecaster(model="linear", holidays="SA", horizon=7).fit(make_days("2024-01-01", "2024-09-19")).fitted
    windows = fitted.model.preprocessor(fitted.model.cut_windows(fitted.panel, fitted.panel.get_end_origins()))
    flags = decode_day_types(windows.day_types[0, -7:])  # from a Friday; 23 September is the National Day
    assert flags[:, 0].tolist() == [1, 1, 0, 1, 0, 0, 0] and flags[:, 3].tolist() == [0, 0, 0, 1, 0, 0, 0]


def test_estimated_holiday_has_the_effect_of_earlier_years():
    table, pakistan = make_days("2020-01-01", "2027-03-16", 100), holidays.PK(years=range(2020, 2028), language="en_US")
    table.loc[table["ds"].dt.date.isin(list(pakistan)), "y"] *= 0.8
    table.loc[table["ds"].dt.date.isin(pakistan.get_named("Eid al-Fitr")), "y"] *= 3 / 8
    assert_tail_is_forecast(table, 14, rtol=0.08, holidays="PK")


def test_region_name_is_case_insensitive():
    table = make_days("2021-01-01", "2024-08-10")
    augsburg = holidays.DE(subdiv="Augsburg", years=range(2021, 2025))
    table.loc[table["ds"].dt.date.isin(list(augsburg)), "y"] *= 0.5
    assert_tail_is_forecast(table, 7, holidays="de-augsburg", calendar=False)  # 8 August is Augsburg's own


@pytest.mark.filterwarnings("error")
def test_note_names_a_year_that_the_library_lacks():
    def get_notes(start):
        return " ".join(Forecaster(model="linear", holidays="IN").fit(make_frame(np.arange(60.0), start=start)).notes)

    assert "holidays of IN in 2090" in get_notes("2090-03-01") and "holidays" not in get_notes("2020-03-01")


@pytest.mark.parametrize("freq", ["W-SUN", "W-MON"])
def test_week_that_contains_a_date_across_a_53_week_year(freq):
    table = make_days("2013-01-01", "2021-01-20", freq=freq)
    first_days = table["ds"] - pd.Timedelta(days=6 * (freq == "W-SUN"))
    table.loc[(first_days.dt.month == 12) & first_days.dt.day.between(16, 22), "y"] *= 2
    assert_tail_is_forecast(table, 8)


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_leap_february_follows_the_month_length(freq):
    table = make_days("2021-01-01", "2024-04-30", noise=0.002, freq=freq)
    table["y"] *= table["ds"].dt.days_in_month
    assert_tail_is_forecast(table, 4, rtol=0.008)


def test_monthly_totals_follow_chinese_new_year():
    days = make_days("2012-01-01", "2023-03-31", noise=0.05)
    days.loc[is_chinese_new_year_week(days["ds"]), "y"] = 0
    months = days.resample("MS", on="ds").sum().reset_index()
    errors = [
        (forecast_tail(months, 3, calendar=flag)["forecast"] - months["y"][-3:].to_numpy()).abs().sum()
        for flag in (True, False)
    ]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize(
    ("freq", "country", "end"),
    [("h", "US", "2023-11-23 23:59"), ("h", "CN", "2024-02-13 23:59"), ("5min", "US", "2023-11-23 23:59")],
)
def test_holiday_has_the_shape_of_a_day_off(freq, country, end):
    table = make_days("2023-01-01", end, 100, freq=freq)
    calendar, hours = holidays.country_holidays(country, years=[2023, 2024]), table["ds"].dt.hour
    days = table["ds"].dt.normalize()
    is_working = days.map({day: calendar.is_working_day(day) for day in days.unique()})
    table["y"] *= np.where(is_working, 1 + hours.between(8, 17), 1 + 0.3 * hours.between(18, 22))
    assert_tail_is_forecast(table, int((days == days.max()).sum()), rtol=0.1, holidays=country, model="pretrained")


@pytest.mark.parametrize("freq", ["h", "D", "W", "MS"])
def test_no_effect_is_found_in_noise_or_a_random_walk(freq):
    noise = np.random.default_rng(0).standard_t(4, size=(4, {"h": 9000, "D": 1500, "W": 300, "MS": 100}[freq]))
    tables = [make_frame(100 + values, freq) for values in (*noise[:2], *0.2 * noise[2:].cumsum(1))]
    models = [Forecaster(model="linear", horizon=1).fit(table).fitted.model for table in tables]
    assert sum(len(model.effects.fitted.terms) for model in models) <= 1


@pytest.mark.parametrize(
    "factors",
    [
        np.repeat([0, 1], [670, 60]),
        np.repeat([1e-3, 1], [900, 60]),
        np.repeat([1, 0.3, 1], [430, 100, 600]),
        np.repeat([1, 3], [700, 300]),
    ],
    ids=["launch", "late growth", "lockdown", "level shift"],
)
def test_one_off_change_is_no_calendar_effect(factors):
    table = make_frame(factors * np.random.default_rng(0).normal(200, 8, len(factors)), start="2022-03-12")
    table["y"] *= np.where(table["ds"].dt.day_of_week < 5, 1, 1.5)
    assert not Forecaster(model="linear", horizon=7).fit(table).fitted.model.effects.fitted.terms


def test_yearly_rows_cannot_have_holidays():
    with pytest.raises(DataError, match="holidays needs"):
        Forecaster(holidays="US").fit(make_frame(np.arange(30.0), "YS"))
