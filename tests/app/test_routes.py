import html
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from unittest.mock import Mock

import httpx
import numpy as np
import pandas as pd
import pytest
from samples import get_forecast_values, make_frame, make_panel, make_wave

from attncast import DataError, Forecaster
from attncast.app.future_values import FutureGrid
from attncast.app.options import format_command
from attncast.app.runs import Run
from attncast.app.uploads import Upload
from attncast.app.workspace import MAX_ITEM_COUNT, Store
from attncast.cli import main
from attncast.data.covariates import Covariate
from attncast.planning import TotalsSpec

CSV = make_frame(make_wave(40)).to_csv(index=False)


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, headers={"Accept": "text/html"}, timeout=120) as client:
        yield client


def upload_content(client, content, name="data.csv"):
    return client.post("/data", params={"name": name}, content=content).json()["location"]


def run_forecast(client, data_path, **form):
    path = client.post(f"{data_path}/runs", data=form).json()["location"]
    wait_for_run(client, path)
    return path


def wait_for_run(client, path):
    while not client.get(f"{path}/progress").json()["done"]:
        time.sleep(0.05)


def get_answer_urls(page):
    return {label: html.unescape(url) for url, label in re.findall(r'href="([^"]+)"[^>]*>\s*<strong>(.+?)<', page)}


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.com"}, {"Host": "example.com"}, {"Sec-Fetch-Site": "cross-site"}]
)
def test_other_sites_are_refused(client, headers):
    path = upload_content(client, CSV)
    assert client.get(path).status_code == 200
    assert client.get(path, headers=headers).status_code == 403
    assert client.post("/data", content=CSV, headers=headers).status_code == 403


def test_upload_over_the_limit_is_refused(client):
    response = client.post("/data", content=(b"0" * 1024**2 for _ in range(101)), headers={"Accept": "*/*"})
    assert response.status_code == 413
    assert "100 MB" in response.json()["detail"][0]["msg"]


def test_upload_leaves_no_file_and_errors_use_its_name(client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert "40 rows" in client.get(upload_content(client, CSV, "../escape.csv")).text
    page = client.get(upload_content(client, b"PK\x03\x04 damaged", "book.xlsx")).text
    assert "book.xlsx cannot be read" in page and str(tmp_path) not in page
    assert list(tmp_path.iterdir()) == []


def test_unknown_id_gives_the_start_page(client):
    response = client.get("/runs/unknown")
    assert response.status_code == 404 and "expired" in response.text


def test_store_evicts_the_least_recently_used():
    store = Store()
    keys = [store.add_item(index) for index in range(MAX_ITEM_COUNT)]
    store.get_item(keys[0])
    store.add_item("new")
    assert keys[0] in store.items and keys[1] not in store.items


def test_sum_or_mean_is_asked_and_applied(client):
    frame = pd.DataFrame(
        {"date": pd.date_range("2024-01-01", periods=40).repeat(2), "widgets": np.arange(80) % 7 + 0.5}
    )
    path = upload_content(client, frame.to_csv(index=False))
    answers = get_answer_urls(client.get(path).text)
    assert list(answers) == ["Add them up", "Take their mean"]
    for url, method in zip(answers.values(), ("sum", "mean"), strict=True):
        drawn = list(map(float, re.findall(r'"y":([\d.]+)', client.get(url).text)))
        assert drawn == frame.groupby("date")["widgets"].agg(method).tolist()


def test_all_columns_can_become_series(client):
    frame = make_frame(make_wave(40), south=make_wave(40, seed=1)).rename(columns={"y": "north"})
    answers = get_answer_urls(client.get(upload_content(client, frame.to_csv(index=False))).text)
    assert "2 series" in client.get(answers["All of them"]).text


def test_refusal_offers_the_options_that_it_names(client):
    path = upload_content(client, CSV)
    page = client.get(upload_content(client, "name,comment\nann,hello\nbob,world\n")).text
    assert '<input name="header">' in page
    assert f'href="{path}"' in client.get(path, params={"target": "absent"}).text


def test_answered_question_is_not_asked_again(client):
    path = upload_content(client, CSV.replace("y", "销量").encode("gbk"))
    page = client.get(path, params={"encoding": "utf-8"}).text
    assert "cannot be used" in page and 'id="question"' not in page


@pytest.mark.parametrize(("freq", "is_offered"), [("QS", True), ("YS", False)])
def test_holidays_are_offered_only_where_they_apply(client, freq, is_offered):
    frame = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=12, freq=freq), "sales": make_wave(12)})
    page = client.get(upload_content(client, frame.to_csv(index=False))).text
    assert "12 rows" in page and ('name="holidays"' in page) == is_offered


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "987"], [1.234, 987]),
        (["1,200", "950"], [1200, 950]),
        (["$1,200.50", "$3.00"], [1200.5, 3]),
        (["1,5", "2"], [1.5, 2]),
        (["１２", "-3"], [12, -3]),
        (["1.234", "2,5"], None),
        (["1", "high"], None),
        (["1", "inf"], None),
    ],
)
def test_grid_reads_numbers_as_a_spreadsheet_formats_them(cells, expected):
    grid = FutureGrid(pd.RangeIndex(2), ["1", "2"], {Covariate(name="price", role="future"): ["", ""]}, {})
    if expected is None:
        with pytest.raises(DataError, match="a valid value"):
            grid.parse_cells(cells)
    else:
        assert grid.parse_cells(cells)["price"].tolist() == expected


def test_unexpected_failure_of_a_fit_is_shown(client, monkeypatch):
    monkeypatch.setattr(Forecaster, "evaluate", Mock(side_effect=MemoryError))
    page = client.get(run_forecast(client, upload_content(client, CSV))).text
    assert "No forecast could be made" in page and "MemoryError" in page


def test_one_series_has_its_numbers_in_the_panel_though_it_ends_earlier():
    frame = make_panel(a=make_wave(60), b=make_wave(60, level=90)).assign(offer=np.resize([0, 0, 1], 120))
    frame["ds"] = np.tile(pd.date_range("2024-03-01", periods=60, freq="h", tz="Europe/Berlin"), 2)
    frame.loc[[*range(55, 60), *range(105, 120)], "y"] = np.nan
    upload, options = Upload("data.csv", frame.to_csv(index=False).encode()), {"future": "offer", "horizon": "4"}
    run = Run(upload, "", options, upload.read_dataset(options).parsed, None, Forecaster(model="linear", **options))
    run.job.set_result(run.fit_model())

    expected = run.forecaster.predict_totals(period="D").query("unique_id == 'b'")
    actual = run.compute_totals(TotalsSpec("D"), 1)
    assert actual["ds"].tolist() == expected["ds"].tolist()
    np.testing.assert_allclose(get_forecast_values(actual), get_forecast_values(expected), rtol=1e-5)
    (unedited_cells,) = run.build_grid(1).columns.values()
    scenario = run.scenarios[run.add_scenario(1, unedited_cells)]
    np.testing.assert_allclose(scenario.forecast, run.holdout.forecast["forecast"][4:], rtol=1e-5)


def test_invalid_options_are_refused_before_the_fit(client):
    response = client.post(f"{upload_content(client, CSV)}/runs", data={"horizon": "0"}, headers={"Accept": "*/*"})
    assert "horizon" in response.json()["detail"][0]["msg"]


def test_typed_future_values_reach_every_series_and_the_command(client, tmp_path, monkeypatch):
    frame = make_panel(a=make_wave(40), b=make_wave(40, level=90)).assign(offer=np.resize(["Low", "High", "Low"], 80))
    frame["y"] += 20 * (frame["offer"] == "High")
    frame.to_csv(tmp_path / "data.csv", index=False, sep=";", decimal=",")
    data_path, options = upload_content(client, (tmp_path / "data.csv").read_bytes()), {"horizon": 2, "future": "offer"}
    assert "/future?" in client.post(f"{data_path}/runs", data=options).json()["location"]
    assert "a valid value" in client.post(f"{data_path}/runs", data=options | {"cell": ["high", ""]}).text
    path = run_forecast(client, data_path, **options, cell=["high", "low"])

    for name in ("forecast.xlsx", "future.parquet"):
        (tmp_path / name).write_bytes(client.get(f"{path}/files/{name}").content)
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(re.search("<code>attncast (.+)</code>", client.get(path).text)[1])) == 0
    forecast = get_forecast_values(pd.read_excel("forecast.xlsx", engine="openpyxl"))
    np.testing.assert_allclose(forecast, get_forecast_values(pd.read_csv("run/forecast.csv")), rtol=1e-12)
    assert forecast.shape[0] == 4


def test_undated_numbers_give_every_part_of_the_result(client):
    path = run_forecast(client, upload_content(client, "\n".join(map(str, make_wave(40))), ""))
    for part in ("", "/totals", "/attention", "/diagnoses"):
        response = client.get(path + part)
        assert response.status_code == 200 and 'id="start"' not in response.text


def test_command_keeps_names_as_text():
    options = {"target": "$(touch x); 'a'", "future": ["-b", "c d"], "day_first": "False"}
    assert shlex.split(format_command("-a.csv", options, False))[2:] == [
        *("./-a.csv", "--target", options["target"]),
        *("--future=-b", "--future", "c d", "--no-day-first"),
    ]


def test_command_serves_on_loopback_until_interrupted():
    command = [sys.executable, "-m", "attncast", "app", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            assert "Drop a file here" in httpx.get(url, timeout=120).text
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()


def test_language_follows_the_switch_then_the_browser(client):
    headers = {"Accept-Language": "fr, zh-CN;q=0.9, en;q=0.8"}
    assert "将文件拖到这里" in client.get("/", headers=headers).text
    assert "Drop a file here" in client.get("/", headers=headers | {"Cookie": "attncast-language=en"}).text


def test_result_is_wholly_in_the_language_that_is_switched_to(client):
    english_path = run_forecast(client, upload_content(client, CSV))
    client.headers["Accept-Language"] = "zh"
    wait_for_run(client, path := client.get(english_path).headers["location"])
    assert "“沿用" in client.get(path).text
    assert "预测值明细" in client.get(f"{path}/files/report.html").text
    client.headers["Accept-Language"] = "en"
    assert client.get(path).headers["location"] == english_path
