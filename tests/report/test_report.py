import html
import io
import re
import struct
import sys

import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_panel, make_wave

import attncast
from attncast.report import Report
from attncast.report.document import VEGA_BUNDLE, load_vega_script
from attncast.report.figures.errors import compute_loss_ratios

FIGURE_NAMES = [
    *("forecast", "test-one-step", "test-horizon", "test-zoom", "residuals", "residual-distribution"),
    *(
        "baselines",
        "error-by-step",
        "components",
        "attention-dates",
        "attention",
        "masking",
        "attention-map",
        "gates",
        "covariates",
    ),
    *("training", "blend", "data", "autocorrelation", "distribution"),
]


def extract_text(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page[page.index("<main>") : page.index("</main>")]))


def test_verdict_precedes_forecast(get_report):
    report = get_report("zoned")
    page = report.html()
    assert list(report.figures) == FIGURE_NAMES
    assert page.index(html.escape(report.record.verdict)) < page.index('id="figure-forecast"')


def test_page_contains_notes_diagnoses_and_settings(get_report):
    report = get_report("undated")
    text = " ".join(extract_text(report.html()).split())
    assert "no-skill" in text
    for diagnosis in report.diagnostics.diagnoses:
        assert diagnosis.message in text and diagnosis.advice in text
    assert all(name in text for name in report.record.settings.model_dump())
    assert get_report("zoned").record.notes[-1] in extract_text(get_report("zoned").html())


def test_report_omits_empty_figures(get_report):
    assert not {"attention", "attention-map", "gates", "training"} & set(get_report("monthly").figures)
    assert not {"test-horizon", "error-by-step"} & set(get_report("undated").figures)
    assert not {"test-one-step", "residuals", "baselines"} & set(get_report("untested").figures)
    assert not re.search(r"\b(nan|None|inf)\b", extract_text(get_report("constant").html()))


def test_forecast_chart_uses_local_time(get_report, parse_chart_data):
    report = get_report("zoned")
    forecast, drawn = report.holdout.forecast, parse_chart_data(report.html())["forecast"]
    future_rows = drawn.tail(len(forecast))
    assert list(pd.to_datetime(future_rows["x"], unit="ms")) == list(forecast["ds"].dt.tz_localize(None))
    assert list(future_rows["forecast-hi-97_5"]) == list(forecast["forecast-hi-97.5"])
    assert pd.to_datetime(drawn["x"][drawn["y"].idxmax()], unit="ms").hour == 8


def test_forecast_table_keeps_precision_at_large_level():
    forecaster = attncast.Forecaster(model="linear", horizon=2, level=80)
    forecast = forecaster.evaluate(8e9 + 0.25 + np.arange(80) % 4 / 2).forecast
    text = " ".join(extract_text(forecaster.report().html()).split())
    first = re.search(r"Forecast 80% from 80% to step 80 (\S+) (\S+) (\S+) step 81", text).groups()
    expected = forecast.loc[0, ["forecast", "forecast-lo-80", "forecast-hi-80"]]
    assert [float(cell.replace(",", "")) for cell in first] == pytest.approx(list(expected), abs=0.01, rel=0)


def test_chart_data_matches_scores(get_report, parse_chart_data):
    report = get_report("zoned")
    drawn, table = parse_chart_data(report.html()), report.holdout.trial.to_frame()
    assert list(drawn["baselines"]["x"]) == pytest.approx([scores["mae"] for scores in report.record.scores.values()])
    errors = (table["y"] - table["forecast"]).abs().groupby(table["ds"] - table["cutoff"]).mean()
    assert list(drawn["error-by-step"]["forecast"]) == pytest.approx(list(errors))
    assert drawn["distribution"]["count"].sum() == 670 - 31
    assert drawn["attention"]["y"].sum() == pytest.approx(1)
    assert list(drawn["attention-map"].groupby("x")["weight"].sum().round(3).unique()) == [1]


def test_dates_figure_marks_attended_values(get_report):
    report = get_report("zoned")
    rows = report.diagnostics.forecast.attention_by_date.query("step == 1")[:8]
    marked = pd.DataFrame(report.figures["attention-dates"].layer[1].data["values"])
    assert list(pd.to_datetime(marked["x"], unit="ms")) == list(rows["ds"].dt.tz_localize(None))
    assert list(marked["y"]) == list(report.holdout.dataset.parsed.frame.set_index("ds")["y"][rows["ds"]])
    assert f"{rows['ds'][0]:%d %b %Y %H:%M} ({rows['weight'][0]:.0%})".lstrip("0") in extract_text(report.html())


def test_report_shows_effects_and_totals(parse_chart_data):
    promotion = np.random.default_rng(0).random(414) < 0.1
    values = make_wave(414) + 20 * promotion
    table = make_frame(np.append(values[:400], [np.nan] * 14), promotion=promotion.astype(int))
    forecaster = attncast.Forecaster(model="linear", horizon=14, future="promotion")
    forecaster.evaluate(table)
    explanation, page = forecaster.explain(), forecaster.report(period="W").html()
    effect = explanation.effects.set_index("name").loc["promotion"]
    assert 19 < effect["lower"] < effect["effect"] < effect["upper"] < 21
    components = explanation.components.set_index("ds")
    np.testing.assert_allclose(components.drop(columns="y").sum(axis=1), values[:400])
    drawn, totals = parse_chart_data(page), forecaster.predict_totals(period="W")
    assert drawn["effects"].set_index("label")["x"]["promotion"] == pytest.approx(effect["effect"])
    assert list(drawn["totals"]["x"]) == pytest.approx(list(totals["forecast"]))
    assert list(drawn["totals"]["label"].str.endswith("*")) == list(~totals["complete"])
    assert "when it occurs" in extract_text(page)


def test_panel_report_shows_overview_and_worst_series(get_report, markup_name):
    report = get_report("shops")
    assert list(report.figures)[:8] == ["series-skill", "series-error", *(f"series-{n}" for n in range(1, 7))]
    assert report.figures["series-1"].title == markup_name
    page = report.html()
    assert "<img src=x" not in page and markup_name in extract_text(page)
    assert all(f"shop {index}" in extract_text(page) for index in range(8))


def test_figures_validate_and_accept_restyling(get_report, tmp_path):
    report = get_report("zoned")
    for chart in report.figures.values():
        chart.to_dict(validate=True)
    report.figures["forecast"].properties(title="Next week").configure(font="serif").save(tmp_path / "restyled.svg")
    svg = (tmp_path / "restyled.svg").read_text("utf-8")
    assert "Next week" in svg and 'font-family="serif"' in svg


def test_files_contain_figures_and_tables(get_report):
    report = get_report("zoned")
    files = report.files("svg")
    assert list(files) == [
        *(f"{name}.svg" for name in FIGURE_NAMES),
        "attention.csv",
        "attention-by-date.csv",
        "history.csv",
    ]
    assert all("role-mark" in files[f"{name}.svg"] for name in FIGURE_NAMES)
    assert "负荷" in files["covariates.svg"] and "<img" not in files["covariates.svg"]
    attention, history = (pd.read_csv(io.BytesIO(files[name])) for name in ("attention.csv", "history.csv"))
    assert attention["weight"].sum() == pytest.approx(1)
    assert "epoch" not in history and history.groupby("network")["step"].max().eq(16).all()
    assert ">Training step<" in files["training.svg"]
    assert history.groupby("network").size().to_dict() == {
        name: len(epochs) for name, epochs in report.record.history.items()
    }


def test_files_have_print_resolution(get_report):
    report = get_report("untested")
    width, _ = struct.unpack(">II", report.files("png")["forecast.png"][16:24])
    assert width > 3000
    files = report.files("pdf")
    assert files["forecast.pdf"].startswith(b"%PDF")
    assert pd.read_csv(io.BytesIO(files["history.csv"])).empty
    with pytest.raises(attncast.DataError, match="png, svg or pdf, not as 'jpg'"):
        report.files("jpg")


def test_save_writes_only_page(get_report, tmp_path):
    report = get_report("shops")
    report.save(tmp_path / "report.html")
    assert [path.read_text("utf-8") for path in tmp_path.glob("[!.]*")] == [report.html()]


def test_html_needs_no_plotting_library(get_report, monkeypatch):
    assert VEGA_BUNDLE.exists(), "installing the package bundles the script"
    for library in ("altair", "vl_convert"):
        monkeypatch.setitem(sys.modules, library, None)
    cached = get_report("monthly")
    assert "window.vegaEmbed" in Report(cached.holdout, cached.diagnostics, cached.record).html()


def test_uninstalled_tree_bundles_script_on_demand(monkeypatch, tmp_path):
    monkeypatch.setattr("attncast.report.document.VEGA_BUNDLE", tmp_path / "absent.js")
    assert "window.vegaEmbed" in load_vega_script()
    assert not list(tmp_path.iterdir())


def test_million_rows_produce_small_page_with_peaks(parse_chart_data):
    values = np.random.default_rng(0).normal(size=1_000_000)
    values[[123_457, 765_433]] = 99, -77
    forecaster = attncast.Forecaster(model="linear", season=1, horizon=2)
    forecaster.evaluate(values)
    page = forecaster.report().html()
    assert len(page.encode()) < 2_000_000
    drawn = parse_chart_data(page)["data"].set_index("x")["y"]
    assert list(drawn[[123_457, 765_433]]) == [99, -77]
    assert "of 150,000 test rows" in page


def test_intermittent_series_are_compared_by_squared_error():
    """By absolute error, a forecast of 0 would beat the mean of every series."""
    values = np.random.default_rng(0).poisson(0.4, (6, 400)).astype(float)
    forecaster = attncast.Forecaster(model="linear")
    backtest = forecaster.evaluate(make_panel(**dict(zip("abcdef", values, strict=True)))).trial
    table = backtest.to_frame()
    losses = table[["forecast", backtest.verdict().baseline]].sub(table["y"], axis=0).pow(2)
    forecast_loss, baseline_loss = losses.groupby(table["unique_id"]).sum().to_numpy().T
    np.testing.assert_allclose(compute_loss_ratios(backtest), forecast_loss / baseline_loss)
    assert f"<strong>{(forecast_loss < baseline_loss).mean():.0%}</strong> of 6 tested" in forecaster.report().html()
