"""Totals against calculations by hand, and against distributions that are known."""

import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_panel, make_wave

from attncast import DataError, Forecaster
from attncast.planning import paths

QUANTILE_COLUMNS = ["forecast", "forecast-lo-80", "forecast-hi-80"]


def fit_linear(table, horizon=14, **settings):
    return Forecaster(model="linear", horizon=horizon, **settings).fit(table)


def get_width(table):
    return (table["forecast-hi-80"] - table["forecast-lo-80"]).to_numpy()


def make_stores(row_count=140):
    names = [(store, item) for item in ("pen", "ink") for store in ("North", "South", "East")]
    frames = [
        make_frame(make_wave(row_count, seed=seed, level=30.0 * (seed + 1)), store=store, item=item)
        for seed, (store, item) in enumerate(names)
    ]
    return pd.concat(frames, ignore_index=True).assign(size=lambda rows: np.where(rows["store"] == "East", "S", "XL"))


@pytest.fixture(scope="module")
def daily():
    table = make_frame(make_wave(205, noise=1))  # to Thursday, 23 July 2020
    return table, fit_linear(table)


@pytest.fixture(scope="module")
def stores():
    return fit_linear(make_stores(), id=["store", "item"], static="size")


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("period", ["W", "W-WED", "MS", "ME", "QS"])
def test_means_equal_pandas_resampling_of_actuals_and_forecast(daily, period, statistic):
    table, model = daily
    forecast = model.predict(mean=True).set_index("ds")["forecast-mean"]
    expected = pd.concat([table.set_index("ds")["y"], forecast]).resample(period).agg(statistic)
    totals = model.predict_totals(period=period, statistic=statistic)
    assert totals["ds"].tolist() == forecast.resample(period).sum().index.tolist()
    np.testing.assert_allclose(totals["forecast-mean"], expected[totals["ds"]])


def test_only_period_that_horizon_does_not_finish_is_incomplete(daily):
    model = daily[1]
    assert model.predict_totals(period="W")["complete"].tolist() == [True, True, False]
    assert model.predict_totals(period="W", horizon=10)["complete"].tolist() == [True, True]
    assert model.predict_totals()["complete"].tolist() == [True]


def test_missing_actual_marks_begun_period_incomplete():
    values = make_wave(205)
    values[-3] = np.nan
    totals = fit_linear(make_frame(values)).predict_totals(period="W", horizon=10)
    assert totals["complete"].tolist() == [False, True] and "missing" in totals.attrs["notes"][-1]


def test_period_of_one_step_reproduces_predict(daily):
    model = daily[1]
    totals, forecast = model.predict_totals(period="D"), model.predict()
    assert totals.columns.tolist() == [*model.predict(mean=True).columns, "complete"]
    np.testing.assert_allclose(totals[QUANTILE_COLUMNS], forecast[QUANTILE_COLUMNS], atol=0.02)


@pytest.mark.parametrize("statistic", ["sum", "mean", "max", "min"])
def test_totals_agree_with_sample_paths(daily, statistic):
    model = daily[1]
    values = model.sample_paths(4000).groupby("path")["y"].agg(statistic)
    totals = model.predict_totals(statistic=statistic)
    np.testing.assert_allclose(totals[QUANTILE_COLUMNS].iloc[0], values.quantile([0.5, 0.1, 0.9]), rtol=1e-4)


def test_peak_of_begun_period_includes_actuals(daily):
    table, model = daily
    spiked = table.assign(y=table["y"].where(table.index != 185, 500))  # on 4 July
    assert model.predict_totals(spiked, period="MS", statistic="max")["forecast-lo-80"][0] == 500


def test_lead_steps_count_in_a_period_but_not_in_the_horizon():
    model = fit_linear(make_frame([10.0] * 205), horizon=5, lead=6)  # Wednesday, 29 July, to Sunday
    assert model.predict_totals()[["ds", "forecast"]].values.tolist() == [[pd.Timestamp("2020-07-29"), 50]]
    assert model.predict_totals(period="W")["forecast"].tolist() == [70]
    assert model.predict_totals(period="MS")["forecast"].tolist() == [310, 20]


@pytest.mark.parametrize(("day", "hour_count"), [("2023-03-26", 23), ("2023-10-29", 25)])
@pytest.mark.parametrize("hours_before_noon", [0, 11, 14])
def test_day_of_clock_change_has_its_real_hours(day, hour_count, hours_before_noon):
    end = pd.Timestamp(f"{day} 12:00", tz="Europe/Berlin") - pd.Timedelta(hours=hours_before_noon)
    model = fit_linear(pd.DataFrame({"ds": pd.date_range(end=end, periods=100, freq="h"), "y": 1.0}), horizon=30)
    total = model.predict_totals(period="D").set_index("ds").loc[pd.Timestamp(day, tz="Europe/Berlin")]
    assert total["forecast"] == pytest.approx(hour_count) and total["complete"]


@pytest.mark.parametrize("group_by", ["store", "size", ["item", "size"], "all"])
@pytest.mark.parametrize("chunk_elements", [1, 250_000], ids=["one-series", "four-series"])
def test_means_add_up_across_groups(stores, group_by, chunk_elements, monkeypatch):
    monkeypatch.setattr(paths, "CHUNK_ELEMENTS", chunk_elements)
    by_series = stores.predict_totals(period="W")
    store, item = by_series["unique_id"].str.split("/", expand=True).T.to_numpy()
    by_series = by_series.assign(store=store, item=item, size=np.where(store == "East", "S", "XL"))
    keys = ["ds"] if group_by == "all" else [*np.ravel(group_by), "ds"]
    totals = stores.predict_totals(period="W", group_by=group_by).set_index(keys).sort_index()
    pd.testing.assert_series_equal(totals["forecast-mean"], by_series.groupby(keys)["forecast-mean"].sum())
    assert totals["forecast-mean"].between(totals["forecast-lo-80"], totals["forecast-hi-80"]).all()


def test_peak_of_group_is_peak_of_its_sum():
    pattern = np.resize([10.0, 0, 0, 0, 0, 0, 0], 140)
    model = fit_linear(make_panel(a=50 + pattern, b=50 + np.roll(pattern, 3)), horizon=7)
    assert model.predict_totals(statistic="max", group_by="all")["forecast"][0] == pytest.approx(110, abs=1)


def test_group_aligns_lagging_series_and_leaves_out_ended_series():
    model = fit_linear(make_panel(a=[10.0] * 100, late=[5.0] * 98, ended=[1000.0] * 50), horizon=7)
    totals = model.predict_totals(group_by="all")
    assert totals[["ds", "complete"]].values.tolist() == [[pd.Timestamp("2020-04-10"), False]]
    assert totals["forecast"][0] == pytest.approx(105) and list(totals.attrs["skipped"]) == ["ended"]


def test_series_with_different_ends_keep_their_own_periods():
    totals = fit_linear(make_panel(a=[10.0] * 100, b=[1.0] * 58), horizon=7).predict_totals(period="MS")
    assert totals["ds"].dt.month.tolist() == [4, 2, 3] and totals["complete"].tolist() == [False, True, False]
    np.testing.assert_allclose(totals["forecast"], [160, 29, 5])


@pytest.mark.parametrize("persistence", [0, 0.8, 1])
def test_width_of_total_matches_autoregression(persistence):
    noise, values = np.random.default_rng(0).normal(size=6000), np.zeros(6000)
    for row in range(1, 6000):
        values[row] = persistence * values[row - 1] + noise[row]
    model = fit_linear(values, horizon=10, log=False)
    deviations = np.sqrt(np.cumsum(persistence ** (2 * np.arange(10))))
    expected_ratio = np.linalg.norm(np.cumsum(persistence ** np.arange(10))) / deviations.sum()
    ratio = get_width(model.predict_totals())[0] / get_width(model.predict()).sum()
    assert ratio == pytest.approx(expected_ratio, rel=0.2)


@pytest.mark.parametrize(
    ("signs", "expected_ratio"), [((1, 1, 1, 1), 0.96), ((0, 0, 0, 0), 0.5), ((1, 1, -1, -1), 0.16)]
)
def test_width_of_group_follows_correlation_of_series(signs, expected_ratio):
    common, *noises = np.random.default_rng(0).normal(size=(5, 1500))
    series = {name: 100 + 3 * sign * common + noise for name, sign, noise in zip("abcd", signs, noises, strict=True)}
    model = fit_linear(make_panel(**series), horizon=1)
    ratio = get_width(model.predict_totals(group_by="all"))[0] / get_width(model.predict()).sum()
    assert ratio == pytest.approx(expected_ratio, abs=0.1)


def test_large_panel_learns_dependence_within_labels():
    random = np.random.default_rng(0)
    values = 100 + random.normal(size=(12, 1, 120)) + random.normal(size=(12, 50, 120))  # stores, items, days
    index = pd.MultiIndex.from_product([range(12), range(50), pd.date_range("2020", periods=120)])
    table = pd.DataFrame({"y": values.ravel()}, index.set_names(["store", "item", "ds"])).reset_index()
    model = fit_linear(table, horizon=1, id=["store", "item"])
    width = get_width(model.predict()).mean()
    assert get_width(model.predict_totals(group_by="store")).mean() / (50 * width) == pytest.approx(0.71, abs=0.1)
    assert get_width(model.predict_totals(group_by="item")).mean() / (12 * width) == pytest.approx(0.29, abs=0.1)


@pytest.mark.parametrize("row_count", [3, 12])
def test_short_series_gets_total_between_independent_and_summed_widths(row_count):
    model = fit_linear(make_frame(np.random.default_rng(0).normal(100, 3, row_count)), horizon=6)
    for horizon in (6, 20):
        widths = get_width(model.predict(horizon=horizon))
        assert np.linalg.norm(widths) < get_width(model.predict_totals(horizon=horizon))[0] < widths.sum()


@pytest.mark.parametrize("row_count", [3, 5, 12])
def test_short_panel_gets_group_total_between_independent_and_summed_widths(row_count):
    values = np.random.default_rng(0).normal(100, 3, (4, row_count))
    model = fit_linear(make_panel(**dict(zip("abcd", values, strict=True))), horizon=6)
    widths = get_width(model.predict())
    assert np.linalg.norm(widths) < get_width(model.predict_totals(group_by="all"))[0] < widths.sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"period": "fortnight"}, "period='fortnight'"),
        ({"period": "h"}, "shorter than one step"),
        ({"statistic": "median"}, "'median'"),
        ({"group_by": "stroe"}, "Did you mean 'store'"),
    ],
)
def test_invalid_argument_is_named(stores, arguments, message):
    with pytest.raises(DataError, match=message):
        stores.predict_totals(**arguments)


def test_period_needs_dates():
    with pytest.raises(DataError, match="needs dates"):
        fit_linear(make_wave(50)).predict_totals(period="W")
