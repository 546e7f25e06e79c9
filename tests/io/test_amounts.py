"""What a row means: amounts are summed, readings are averaged, and an unfinished step is no whole one."""

import json

import numpy as np
import pandas as pd
import pytest

from attncast import DataError, Forecaster, read
from attncast.cli import main
from attncast.errors import AmbiguityError

DAYS = pd.date_range("2024-01-01", periods=90)


def make_order_lines(name="sales", resolution="s", per_day=10, seed=0):
    """Lines of about 50 between 09:00 and 19:00. A resolution of "D" leaves the date alone."""
    random = np.random.default_rng(seed)
    days = DAYS.repeat(per_day)
    times = days + pd.to_timedelta(random.uniform(9, 19, len(days)), "h")
    return pd.DataFrame({"date": times.floor(resolution), name: random.normal(50, 5, len(days)).round(2)})


def sum_by_day(lines, name="sales"):
    return lines.groupby(lines["date"].dt.normalize())[name].sum().reindex(DAYS, fill_value=0)


def make_sparse_sales(probability, seed=0, name="units"):
    days = DAYS[np.random.default_rng(seed).random(len(DAYS)) < probability].union(DAYS[[0, -1]])
    return pd.DataFrame({"date": days, name: 4.0})


def assert_series_equal(table, expected):
    assert list(table["ds"]) == list(expected.index)
    np.testing.assert_allclose(table["y"], expected)


@pytest.mark.parametrize(
    ("name", "per_day", "resolution"),
    [
        *(("sales", 10, resolution) for resolution in ("s", "min", "h", "D")),
        *(("Total Price", 3, resolution) for resolution in ("s", "h", "D")),
        *(("销售金额（元）", 200, resolution) for resolution in ("s", "min", "D")),
    ],
)
def test_order_lines_become_daily_totals(name, per_day, resolution):
    lines = make_order_lines(name, resolution, per_day)
    assert_series_equal(read(lines), sum_by_day(lines, name))


def test_order_lines_are_not_split_by_their_labels():
    lines, random = make_order_lines(resolution="D"), np.random.default_rng(1)
    lines["order_id"] = range(7000, 7000 + len(lines))
    lines["customer"] = [f"c{index}" for index in random.integers(300, size=len(lines))]
    lines["product"] = random.choice(["tea", "cake", "jam"], len(lines))
    assert_series_equal(read(lines), sum_by_day(lines))


def test_order_lines_with_a_trend_are_still_summed():
    lines = make_order_lines().sort_values("date")
    lines["sales"] += np.linspace(0, 200, len(lines))
    assert_series_equal(read(lines), sum_by_day(lines))


@pytest.mark.parametrize("name", ["temperature", "sales price", "总负荷"])
def test_repeated_readings_are_averaged(name):
    lines = make_order_lines(name, "D")
    assert_series_equal(read(lines), sum_by_day(lines, name) / 10)


@pytest.mark.parametrize("resolution", ["s", "D"])
def test_repeats_with_no_evidence_raise_question(resolution):
    lines = make_order_lines("value", resolution)
    with pytest.raises(AmbiguityError, match="--aggregate") as raised:
        read(lines)
    assert (raised.value.option, raised.value.choices) == ("aggregate", ["sum", "mean"])
    assert_series_equal(read(lines, aggregate="sum"), sum_by_day(lines, "value"))


@pytest.mark.parametrize("copied", [slice(5, 7), slice(30, None), slice(None)])
def test_rare_repeats_and_copied_rows_are_not_summed(copied):
    table = pd.DataFrame({"date": DAYS, "sales": np.random.default_rng(0).normal(50, 5, len(DAYS))})
    np.testing.assert_allclose(read(pd.concat([table, table[copied]]))["y"], table["sales"])


@pytest.mark.parametrize("item_count", [3, 24])
def test_id_sums_over_other_labels(item_count):
    table = pd.MultiIndex.from_product([DAYS, ["a", "b"], range(item_count)], names=["date", "store", "item"]).to_frame(
        False
    )
    table["sales"] = (table["item"] < 3) * np.where(table["store"] == "a", 2, 20)
    assert read(table, id="store").groupby("unique_id")["y"].unique().map(list).to_dict() == {"a": [6], "b": [60]}


@pytest.mark.parametrize("probability", [0.08, 0.2, 0.7])
def test_absent_days_of_sparse_amount_are_zero(probability):
    sales = make_sparse_sales(probability)
    assert_series_equal(read(sales), sum_by_day(sales, "units"))


def test_sparse_counts_with_no_telling_name_raise_question():
    with pytest.raises(AmbiguityError, match="--aggregate sum"):
        read(make_sparse_sales(0.3, name="y"))


def test_sparse_series_run_to_last_date_of_file():
    early = make_sparse_sales(0.3, seed=1).iloc[:-5].assign(item="early")
    table = read(pd.concat([early, make_sparse_sales(0.3).assign(item="late")]))
    assert_series_equal(table[table["unique_id"] == "early"], sum_by_day(early, "units"))


@pytest.mark.parametrize(
    "table",
    [
        make_sparse_sales(0.7, name="level"),
        make_sparse_sales(0.7).assign(units=lambda rows: np.arange(len(rows)) % 3 * 2.0),
        make_sparse_sales(0.7).assign(units=lambda rows: 500 + np.arange(len(rows)) * 2.0),
        make_sparse_sales(1).drop(range(20, 50)),
    ],
    ids=["reading", "zeros are written", "running total", "one long outage"],
)
def test_other_absent_days_stay_missing(table):
    assert list(read(table)["ds"]) == list(table["date"])


def test_fill_zero_makes_absent_and_blank_steps_zero():
    table = make_sparse_sales(0.3, name="value")
    table.loc[3, "value"] = np.nan
    panel = Forecaster(model="linear", fill="zero").fit(table).fitted.panel
    np.testing.assert_array_equal(panel.get_values(0), sum_by_day(table, "value"))


@pytest.mark.parametrize("name", ["receipt", "Invoice No", "bon"])
def test_receipt_numbers_are_counted(name):
    lines = make_order_lines().sort_values("date").drop(columns="sales").assign(**{name: range(1001, 1901)})
    assert set(read(lines, freq="D")["y"]) == set(read(lines, aggregate="count")["y"]) == {10}
    with pytest.raises(DataError, match="--aggregate count"):
        read(lines, freq="D", aggregate="sum")


def test_bills_are_amounts_unless_they_count_up():
    lines = make_order_lines("bill")
    assert_series_equal(read(lines, aggregate="sum"), sum_by_day(lines, "bill"))


def test_rows_with_no_number_can_be_counted():
    lines = make_order_lines().assign(sales="tea")
    with pytest.raises(DataError, match="--aggregate count"):
        read(lines)
    assert list(read(lines, aggregate="count")["y"]) == [10] * len(DAYS)


@pytest.mark.parametrize("aggregate", ["sum", "count", "max", "min"])
@pytest.mark.parametrize(("step", "freq"), [("7h", "D"), ("D", "W"), ("D", "MS"), ("B", "ME"), ("MS", "QS")])
def test_whole_steps_match_pandas_and_partial_ones_are_dropped(step, freq, aggregate):
    """Cutting rows off both ends removes exactly the steps that lose one."""
    times = pd.date_range("2011-01-01", periods=150, freq=step)
    values = pd.Series(np.random.default_rng(0).normal(50, 5, len(times)), times)
    for start, stop in [(35, 101), (37, 108), (39, 123)]:
        whole, part = values.resample(freq), values[start:stop].resample(freq)
        expected = part.agg(aggregate)[part.count() == whole.count().reindex(part.count().index)]
        assert_series_equal(read(values[start:stop].rename("v"), freq=freq, aggregate=aggregate), expected)


@pytest.mark.parametrize(("period", "blank", "total"), [(10, np.nan, 700), (10, -999, 700), (2, np.nan, 350)])
def test_rare_blanks_do_not_lower_a_sum(period, blank, total):
    table = pd.DataFrame({"date": DAYS[:85], "sales": np.where(np.arange(85) % period == 1, blank, 100)})
    assert read(table, freq="W")["y"].mean() == pytest.approx(total)


def test_unfinished_month_is_forecast():
    table = pd.DataFrame({"date": pd.date_range("2021-01-10", "2024-03-06"), "sales": 100})
    forecast = Forecaster(model="linear", horizon=2, freq="MS").fit(table).predict()
    assert forecast["ds"].iloc[0] == pd.Timestamp("2024-03-01")
    np.testing.assert_allclose(forecast["forecast"], 3050, rtol=0.04)


@pytest.mark.parametrize("resolution", ["s", "h"])
def test_export_that_ends_in_the_morning_loses_its_last_day(resolution):
    lines = make_order_lines(resolution=resolution, per_day=30)
    lines = lines[lines["date"] < DAYS[-1] + pd.Timedelta("11h")]
    assert_series_equal(read(lines, freq="D"), sum_by_day(lines)[:-1])


def test_rows_that_cover_no_whole_step_are_rejected():
    with pytest.raises(DataError, match="no whole step"):
        read(pd.DataFrame({"date": DAYS[:20], "sales": 1}), freq="MS")


@pytest.mark.parametrize(("freq", "future_count"), [("MS", 11), ("ME", 5), ("D", 20), ("MS", 0)])
def test_zeros_typed_for_future_steps_are_blank(freq, future_count):
    past = pd.date_range(end=pd.Timestamp.now().normalize(), periods=30, freq=freq)
    times = pd.date_range(past[0], periods=30 + future_count, freq=freq)
    known_count = 30 - (freq != "ME")  # the step in progress is dated by its start
    values = np.where(np.arange(len(times)) < known_count, 1500.0, 0)
    table = read(pd.DataFrame({"date": times, "sales": values}))
    np.testing.assert_array_equal(table["y"], np.where(values > 0, values, np.nan))


@pytest.mark.parametrize("start", ["2020-01-01", "2090-01-01"])
def test_zeros_are_real_in_the_past_and_in_a_scenario(start):
    values = [5, 6, 7, 0, 0]
    assert list(read(pd.DataFrame({"date": pd.date_range(start, periods=5), "sales": values}))["y"]) == values


def test_inspect_shows_meaning(tmp_path, capsys):
    make_order_lines().to_csv(tmp_path / "lines.csv", index=False)
    assert main(["inspect", str(tmp_path / "lines.csv"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["additive"], summary["aggregate"], summary["rows"]) == (True, "sum", len(DAYS))
    assert main(["inspect", str(tmp_path / "lines.csv")]) == 0
    assert "'sales' is an amount" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["Nettoumsatz", "totalsales", "order_value", "Продажи", "판매량", "demand"])
def test_compound_and_foreign_amounts_are_summed(name):
    lines = make_order_lines(name, "D")
    assert_series_equal(read(lines), sum_by_day(lines, name))


@pytest.mark.parametrize("name", ["Außentemperatur", "Lagerbestand", "salesprice", "Цена"])
def test_compound_and_foreign_readings_are_averaged(name):
    lines = make_order_lines(name, "D")
    assert_series_equal(read(lines), lines.groupby("date")[name].mean())


def test_sales_on_one_day_in_twenty_five_are_daily():
    days = pd.date_range("2022-01-01", periods=900)
    sales = pd.Series(4.0, days[np.random.default_rng(0).random(len(days)) < 0.04], name="units")
    assert_series_equal(read(sales), sales.asfreq("D", fill_value=0))


def make_receipts(name):
    lines = make_order_lines(name).sort_values("date")
    return lines.assign(**{name: 1000 + np.random.default_rng(0).integers(1, 4, len(lines)).cumsum()})


@pytest.mark.parametrize("name", ["Bon-Nr", "Belegnummer", "小票号", "check_number"])
def test_receipt_numbers_with_gaps_are_counted(name):
    assert_series_equal(read(make_receipts(name), freq="D"), pd.Series(10, DAYS))


@pytest.mark.parametrize("options", [{"freq": "D"}, {"freq": "D", "aggregate": "sum"}])
def test_rising_integers_with_an_unknown_name_need_an_aggregate(options):
    with pytest.raises(AmbiguityError, match="--aggregate count"):
        read(make_receipts("beleg"), **options)


@pytest.mark.parametrize(("hour_count", "day_count"), [(6, 10), (18, 10), (23, 11)])
def test_mean_of_an_unfinished_day_is_left_out(hour_count, day_count):
    hours = pd.date_range("2024-01-01", periods=240 + hour_count, freq="h")
    load = pd.Series(np.where(hours.hour < 6, 10.0, 50.0), hours, name="load")
    assert_series_equal(read(load, freq="D"), load.resample("D").mean()[:day_count])


def test_fill_zero_applies_to_undated_rows():
    values = np.where(np.arange(60) % 20 == 5, np.nan, 7.0)
    panel = Forecaster(model="linear", horizon=2, fill="zero").fit(values).fitted.panel
    np.testing.assert_array_equal(panel.values, np.nan_to_num(values))
