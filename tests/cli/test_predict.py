import io
import sys

import openpyxl
import pandas as pd
import pytest
from samples import make_frame, make_wave

import attncast
from attncast.cli import main

SHOPS = [("=1+1", 7), ("a/b", 7), ("a/b", 10)]


@pytest.fixture(scope="module")
def sales():
    frames = [
        make_frame(make_wave(60, seed=seed)).assign(store=store, item=item) for seed, (store, item) in enumerate(SHOPS)
    ]
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def directory(sales, tmp_path_factory):
    directory = tmp_path_factory.mktemp("shops")
    sales.to_csv(directory / "sales.csv", index=False)
    flags = ["--id", "store", "item", "--model", "linear", "--group-by", "store", "--out", str(directory / "run")]
    assert main(["forecast", str(directory / "sales.csv"), *flags]) == 0
    return directory


@pytest.fixture
def model(directory, monkeypatch):
    monkeypatch.chdir(directory)
    return attncast.load("run/model.safetensors")


def test_id_columns_come_back_and_join_with_source(sales, model):
    for table in (model.predict(), model.predict(sales), model.predict_totals(), model.sample_paths(2)):
        assert list(table)[:4] == ["unique_id", "store", "item", "ds"]
        assert set(zip(table["store"], table["item"], strict=True)) == set(SHOPS)
    assert list(pd.read_csv("run/forecast.csv"))[:4] == ["unique_id", "store", "item", "ds"]


def test_commands_give_the_library_totals(model, capsys):
    assert main(["predict", "run", "--period", "W", "--statistic", "max", "--group-by", "all"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = model.predict_totals(period="W", statistic="max", group_by="all")
    pd.testing.assert_frame_equal(printed.filter(like="forecast"), expected.filter(like="forecast"))
    means = model.predict(mean=True).groupby("store")["forecast-mean"].sum()
    assert pd.read_csv("run/totals.csv")["forecast-mean"].tolist() == pytest.approx(means.tolist())


@pytest.mark.parametrize("flags", ["--period fortnight", "--period h", "--group-by region"])
def test_bad_totals_are_refused_before_training(model, monkeypatch, capsys, flags):
    monkeypatch.delattr(attncast.Forecaster, "evaluate")
    assert main(f"forecast sales.csv --id store item --out refused {flags}".split()) == 2
    assert flags.split()[1] in capsys.readouterr().err


def test_workbook_holds_forecast_totals_and_chart(directory, model, monkeypatch):
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((directory / "sales.csv").read_bytes())))
        assert main(["predict", "run/model.safetensors", "-", "--out", "next.xlsx"]) == 0
    sheets = pd.read_excel("next.xlsx", sheet_name=None, engine="openpyxl")
    assert list(sheets) == ["Forecast", "Totals", "Chart"]
    pd.testing.assert_frame_equal(sheets["Forecast"], model.predict(), check_dtype=False)
    pd.testing.assert_frame_equal(sheets["Totals"], model.predict_totals(), check_dtype=False)
    assert sheets["Chart"][["y", "forecast"]].count().tolist() == [30, 7]
    workbook = openpyxl.load_workbook("next.xlsx")
    assert len(workbook["Chart"]._charts) == 1
    assert not [cell for sheet in workbook for row in sheet for cell in row if cell.data_type == "f"]


def test_workbook_that_the_user_saved_is_not_replaced(model, capsys):
    assert main(["predict", "run", "--out", "edited.xlsx"]) == 0
    workbook = openpyxl.load_workbook("edited.xlsx")
    workbook.properties.lastModifiedBy = "planner"
    workbook.save("edited.xlsx")
    assert main(["predict", "run", "--out", "edited.xlsx"]) == 2
    assert "was modified after" in capsys.readouterr().err


def test_plot_draws_forecast_of_chosen_series(model, tmp_path):
    chart = model.plot(series="a/b/10", horizon=3)
    chart.save(tmp_path / "chart.svg")
    assert "a/b/10" in (tmp_path / "chart.svg").read_text("utf-8")


def test_update_mentions_no_fine_tuning_without_networks(tmp_path, capsys):
    table = make_frame(make_wave(70))
    attncast.Forecaster(model="linear").fit(table[:60]).save(tmp_path / "model.safetensors")
    table.to_csv(tmp_path / "all.csv", index=False)
    assert main(["update", str(tmp_path / "model.safetensors"), str(tmp_path / "all.csv")]) == 0
    output = capsys.readouterr().out
    assert "New rows: 10." in output and "fine-tuned" not in output


@pytest.mark.filterwarnings("error")
def test_many_quantiles_with_id_columns_raise_no_warning():
    table = pd.concat([make_frame(make_wave(40), store=store, item="pens") for store in ("north", "south")])
    forecaster = attncast.Forecaster(model="linear", id=["store", "item"]).fit(table)
    forecast = forecaster.predict(quantiles=[index / 120 for index in range(1, 120)])
    assert list(forecast)[:4] == ["unique_id", "store", "item", "ds"] and "notes" in forecast.attrs
