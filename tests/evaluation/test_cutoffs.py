import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_wave
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from attncast import DataError, Forecaster, backtest, compare
from attncast.cli import main

DAY = pd.Timedelta(days=1)


def make_ragged_panel(*extents):
    """A series for each (first day, row count)."""
    start = pd.Timestamp("2020-01-01")
    parts = [
        make_frame(make_wave(count, seed=seed), start=start + first * DAY).assign(unique_id=f"s{seed}")
        for seed, (first, count) in enumerate(extents)
    ]
    return pd.concat(parts, ignore_index=True)


def change_after(table, cutoff):
    return table.assign(y=table["y"].where(table["ds"] <= cutoff, 500 - 7 * table["y"]))


def get_forecasts_until(table, cutoff):
    return table[table["cutoff"] <= cutoff].drop(columns="y").reset_index(drop=True)


@pytest.mark.parametrize(
    ("extents", "options"),
    [
        ([(0, 300), (0, 400)], {"folds": 1}),
        ([(0, 100), (0, 400)], {}),
        ([(0, 400), (250, 150), (370, 30)], {"scaling": "standard"}),
        ([(0, 200), (50, 300), (100, 300)], {"folds": 2, "gap": 3}),
    ],
)
def test_other_series_do_not_leak_past_a_cutoff(extents, options):
    table = make_ragged_panel(*extents)
    result = backtest(table, model="linear", horizon=7, **options)
    assert result.table["unique_id"].nunique() == len(extents)
    assert result.table["forecast"].notna().all()
    for cutoff in result.by_fold["first_cutoff"][-2:]:
        other = backtest(change_after(table, cutoff), model="linear", horizon=7, **options)
        pd.testing.assert_frame_equal(*(get_forecasts_until(each.table, cutoff) for each in (result, other)))


def test_series_on_shared_step_numbers_end_training_at_one_step():
    table = make_ragged_panel((0, 300), (0, 400))
    table["ds"] = (table["ds"] - table["ds"].min()).dt.days + 1
    assert Forecaster(model="linear").evaluate(table).known_rows.tolist() == [255, 255]
    assert Forecaster(model="linear").evaluate(table.drop(columns="ds")).known_rows.tolist() == [255, 340]


def test_discontinued_series_does_not_shorten_training():
    holdout = Forecaster(model="linear").evaluate(make_ragged_panel((0, 60), (0, 400), (0, 400)))
    assert holdout.known_rows.tolist() == [60, 340, 340]


@pytest.mark.parametrize(
    "options", [{"test_start": "2020-11-16"}, {"test_start": "2020-11-15 08:00"}, {"split": (80, 20)}]
)
def test_own_split_starts_the_test_part(daily, options):
    holdout = Forecaster(model="linear", **options).evaluate(daily)
    assert holdout.trial.to_frame()["ds"].min() == daily["ds"][320]
    assert holdout.tested.training_rows[0] < holdout.known_rows[0] == 320


def test_each_cutoff_matches_a_fit_on_earlier_rows(daily):
    cutoffs = [daily["ds"][350], "2020-07-01"]
    table = backtest(daily, model="linear", horizon=7, cutoffs=cutoffs).table
    assert set(table["cutoff"]) == set(map(pd.Timestamp, cutoffs))
    for cutoff, rows in table.groupby("cutoff"):
        expected = Forecaster(model="linear", horizon=7).fit(daily[daily["ds"] <= cutoff]).predict()
        np.testing.assert_allclose(rows["forecast"], expected["forecast"], rtol=1e-5)


@pytest.fixture(scope="module")
def weather():
    """Load that follows the temperature, and temperature forecasts that were 2 too high, issued every 5 days."""
    temperature = np.random.default_rng(0).normal(15, 5, 400)
    table = make_frame(make_wave(400) + 3 * temperature, temperature=temperature)
    vintages = [table[row + 1 : row + 9].assign(cutoff=table["ds"][row]) for row in range(300, 396, 5)]
    vintages = pd.concat(vintages).drop(columns="y")
    return table, vintages.assign(temperature=vintages["temperature"] + 2)


def test_known_ahead_values_come_from_the_cutoffs_vintage(weather, tmp_path):
    table, vintages = weather
    table.to_csv(tmp_path / "load.csv", index=False)
    vintages.to_csv(tmp_path / "weather.csv", index=False)
    flags = ["--model", "linear", "--horizon", "3", "--future", "temperature", "--folds", "1"]
    paths = ["--future-data", str(tmp_path / "weather.csv"), "--out", str(tmp_path)]
    assert main(["backtest", str(tmp_path / "load.csv"), *flags, *paths]) == 0
    result = pd.read_csv(tmp_path / "backtest.csv", parse_dates=["cutoff"])
    assert set(result["cutoff"]) == set(table["ds"][340:396:5])
    assert (result["forecast"] - result["y"]).mean() == pytest.approx(3 * 2, rel=0.2)


def test_later_vintages_and_actual_covariates_do_not_leak(weather):
    table, vintages = weather
    cutoff = table["ds"][352]
    options = {"model": "gru", "steps": 4, "horizon": 5, "future": "temperature", "cutoffs": [cutoff]}
    changed = table.assign(temperature=table["temperature"].where(table["ds"] <= cutoff, 99))
    later = vintages.assign(temperature=vintages["temperature"].where(vintages["cutoff"] <= cutoff, 99))
    expected = backtest(table, future_data=vintages, **options).table
    pd.testing.assert_frame_equal(backtest(changed, future_data=later, **options).table, expected)
    with pytest.raises(DataError, match=r"at the cutoff 2020-12-18.*temperature"):
        backtest(table, future_data=vintages, **options | {"horizon": 7})


def test_no_model_sees_a_value_after_its_cutoff(shops):
    models = {name: name for name in ("linear", "attention-gru", "recipe:gru", "svr", "random-forest")}
    models |= {"own": Forecaster(model="lstm", scaling="minmax").fit(shops.head(20)), "ridge": Ridge()}
    options = {"future": "promotion", "horizon": 3, "window": 14, "steps": 2, "seeds": 1, "folds": 2, "workers": 1}
    result = compare(shops, models=models, **options)
    cutoff = result.forecasts["cutoff"].max() - 10 * DAY
    other = compare(change_after(shops, cutoff), models=models, **options)
    pd.testing.assert_frame_equal(*(get_forecasts_until(each.forecasts, cutoff) for each in (result, other)))
    assert (result.forecasts[list(models)] != other.forecasts[list(models)]).any().all()


@pytest.mark.parametrize("horizon", [1, 4])
def test_regressor_learns_from_windows_and_covariates(weather, horizon):
    table = weather[0].assign(y=weather[0]["y"] - 3 * weather[0]["temperature"])
    table = table.assign(
        sale=table["temperature"] > 18, y=table["y"].mask(table.index % 50 == 7) + 2 * (table["temperature"] > 18)
    )
    regressor = make_pipeline(StandardScaler(), Ridge())
    result = compare(table, models={"ridge": regressor}, future="sale", horizon=horizon, lead=2)
    assert result.table.loc["ridge", "mae"] < 0.7 * result.table.loc["seasonal-naive", "mae"]
    assert not hasattr(regressor[-1], "coef_")


def test_table_of_forecasts_is_scored_at_its_own_cutoffs(shops):
    shops = shops[shops["ds"] < "2020-08-01"]
    table = backtest(shops, model="linear", horizon=5, every=9, folds=1).table
    given = table[["unique_id", "ds", "cutoff", "forecast", "forecast-lo-80"]].sample(frac=1, random_state=0)
    result = compare(shops, models={"theirs": given, "ours": "linear"})
    np.testing.assert_array_equal(result.forecasts["theirs"], table["forecast"])
    assert result.table.loc["theirs", "mae"] == pytest.approx((table["y"] - table["forecast"]).abs().mean())
    with pytest.raises(DataError, match="no forecast of 6 steps"):
        compare(shops, models={"theirs": given[given["cutoff"] < "2020-07-20"]}, horizon=6)
    with pytest.raises(DataError, match="one forecast column"):
        compare(shops, models={"theirs": table})
