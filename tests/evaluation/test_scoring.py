import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_wave

import attncast
from attncast.cli import main

SHOPS = [("north", 1), ("north", 2), ("south", 1)]
CUTOFFS = pd.to_datetime(["2020-03-27", "2020-03-30"])  # seven steps from each overlap on four days


def make_sales(row_count=100):
    frames = [
        make_frame(make_wave(row_count, seed=seed, level=20.0 * (seed + 1))).assign(store=store, item=item)
        for seed, (store, item) in enumerate(SHOPS)
    ]
    return pd.concat(frames, ignore_index=True).rename(columns={"ds": "date", "y": "sales"})


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def sales():
    return make_sales()


@pytest.fixture(scope="module")
def model(sales):
    return attncast.Forecaster(model="linear", id=["store", "item"]).fit(sales[sales["date"] <= CUTOFFS[0]])


@pytest.fixture(scope="module")
def issued(sales, model, tmp_path_factory):
    """The archive's directory, and the forecasts in it."""
    directory = tmp_path_factory.mktemp("archive")
    tables = [model.predict(sales, cutoff=cutoff, archive=directory).assign(cutoff=cutoff) for cutoff in CUTOFFS]
    return directory, pd.concat(tables).rename(columns={"ds": "date"})


@pytest.fixture(scope="module")
def actuals(sales):
    """Every value is revised, one day is blank, and the last series is missing."""
    revised = sales.assign(sales=(1.1 * sales["sales"]).mask(sales["date"] == "2020-04-01"))
    return revised[revised["store"] == "north"]


def test_scores_match_calculation_by_hand(sales, issued, actuals):
    directory, forecasts = issued
    result = attncast.score_forecasts(directory, actuals, group_by="store")

    pairs = forecasts.merge(actuals, on=["store", "item", "date"]).dropna(subset="sales")
    original = sales.set_index(["store", "item", "date"])["sales"]  # the naive forecasts knew no revision
    for name, dates in {"naive": pairs["cutoff"], "seasonal-naive": pairs["date"] - pd.Timedelta(days=7)}.items():
        pairs[name] = original[list(zip(pairs["store"], pairs["item"], dates, strict=True))].to_numpy()
    assert len(pairs) == 2 * 2 * 6
    assert list(result.scores.index[:3]) == ["forecast", "naive", "seasonal-naive"]
    for name in ("forecast", "naive", "seasonal-naive"):
        errors, total = pairs[name] - pairs["sales"], pairs["sales"].sum()
        expected = {
            "count": len(pairs),
            "mae": errors.abs().mean(),
            "rmse": (errors**2).mean() ** 0.5,
            "wape": 100 * errors.abs().sum() / total,
            "bias": 100 * errors.sum() / total,
        }
        assert result.scores.loc[name, list(expected)].to_dict() == pytest.approx(expected)
    is_covered = pairs["sales"].between(pairs["forecast-lo-80"], pairs["forecast-hi-80"])
    assert result.scores.loc["forecast", "coverage-80"] == pytest.approx(100 * is_covered.mean())

    errors = (pairs["forecast"] - pairs["sales"]).abs()
    for breakdown, labels in (
        (result.by_step, (pairs["date"] - pairs["cutoff"]).dt.days),
        (result.by_period, pairs["date"].dt.to_period("M").dt.start_time),
        (result.by_group, pairs["store"]),
    ):
        assert breakdown["mae"].to_dict() == pytest.approx(errors.groupby(labels).mean().to_dict())
    assert "18 of 42" in " ".join(result.notes) and "'south/1'" in " ".join(result.notes)


def test_archive_never_replaces_and_stores_a_repeat_once(sales, model, tmp_path):
    model.predict(archive=tmp_path)
    first = read_files(tmp_path)
    model.predict(archive=tmp_path)
    assert read_files(tmp_path) == first
    model.predict(sales.assign(sales=sales["sales"] + 1), cutoff=CUTOFFS[0], archive=tmp_path)
    assert len(files := read_files(tmp_path)) == 2 and first.items() < files.items()


def test_forecast_with_hindsight_is_named_in_notes(sales, model, tmp_path):
    model.predict(archive=tmp_path)
    assert "too good" not in " ".join(attncast.score_forecasts(tmp_path, sales).notes)
    model.predict(cutoff="2020-03-20", archive=tmp_path)
    assert "1 of the forecasts came from a model" in " ".join(attncast.score_forecasts(tmp_path, sales).notes)


def test_coverage_counts_only_forecasts_that_had_the_interval(sales, model, tmp_path):
    model.predict(level=99.99, archive=tmp_path)
    model.predict(sales, cutoff=CUTOFFS[1], quantiles=[0.1], horizon=3, archive=tmp_path)
    scores = attncast.score_forecasts(tmp_path, sales).scores.loc["forecast"]
    assert (scores["count"], scores["coverage-99.99"]) == (3 * (7 + 3), 100)


def test_actual_order_lines_are_summed_like_training_rows(tmp_path):
    days = pd.date_range("2024-01-01", periods=70)
    lines = pd.DataFrame({"date": days.repeat(4), "sales": np.tile([1.0, 2, 3, 4], 70)})
    attncast.Forecaster(model="linear", horizon=5).fit(lines[: 4 * 65]).predict(archive=tmp_path)
    actuals = lines[4 * 65 :].query("date != @days[67]")
    assert attncast.score_forecasts(tmp_path, actuals).table["y"].tolist() == [10, 10, 0, 10, 10]


@pytest.mark.parametrize("first_row", [0, 60])
def test_undated_actuals_are_whole_history_or_its_continuation(tmp_path, first_row):
    values = make_wave(67)
    attncast.Forecaster(model="linear", horizon=7).fit(values[:60]).predict(archive=tmp_path)
    np.testing.assert_array_equal(attncast.score_forecasts(tmp_path, values[first_row:]).table["y"], values[60:])


def test_hours_around_a_clock_change_meet_their_own_actuals(tmp_path):
    timestamps = pd.date_range(end="2024-03-31 12:00", periods=200, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"ds": timestamps, "y": make_wave(200, 24)})
    attncast.Forecaster(model="linear", horizon=24).fit(table[:-24]).predict(archive=tmp_path)
    scored = attncast.score_forecasts(tmp_path, table).table
    assert scored[["ds", "y"]].to_numpy().tolist() == table[-24:].to_numpy().tolist()


def test_unusable_archive_or_actuals_are_refused(sales, issued, tmp_path):
    with pytest.raises(attncast.DataError, match="no archived forecast"):
        attncast.score_forecasts(tmp_path, sales)
    with pytest.raises(attncast.DataError, match="no value for the archived"):
        attncast.score_forecasts(issued[0], sales[sales["date"] <= CUTOFFS[0]])
    for freq in ("D", "MS"):
        attncast.Forecaster(model="linear").fit(make_frame(make_wave(40), freq)).predict(archive=tmp_path)
    with pytest.raises(attncast.DataError, match=r"mixes forecasts of y \(D\) and of y \(MS\)"):
        attncast.score_forecasts(tmp_path, sales)
    next(tmp_path.iterdir()).write_text("cut")
    with pytest.raises(attncast.DataError, match="damaged"):
        attncast.score_forecasts(tmp_path, sales)


def test_commands_archive_and_score(sales, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sales[sales["date"] <= CUTOFFS[0]].to_csv("march.csv", index=False)
    sales.to_csv("april.csv", index=False)
    for command_line in (
        "forecast march.csv --id store item --model linear --archive issued",
        "predict run april.csv --cutoff 2020-03-30 --archive issued --period W",
        "score issued april.csv --out review",
        "score issued april.csv --out review --group-by item --period W",
    ):
        assert main(command_line.split()) == 0
    scores = pd.read_csv("review/scores.csv")
    assert scores.loc[0, ["model", "count"]].tolist() == ["forecast", 2 * 3 * 7]
    assert sorted(pd.read_csv("review/by_group.csv")["group"]) == [1, 2]
    assert attncast.score_forecasts("issued", "april.csv").verdict in capsys.readouterr().out
