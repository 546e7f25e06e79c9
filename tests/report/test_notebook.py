import shutil
import subprocess

import pandas as pd
import pytest
from samples import make_frame, make_panel, make_wave

import attncast

HAS_CHINESE_FONT = shutil.which("fc-list") and subprocess.run(["fc-list", ":lang=zh-cn"], capture_output=True).stdout


def render_inline(chart):
    return chart._repr_mimebundle_()["image/svg+xml"]


def test_plot_draws_history_forecast_and_bands(tmp_path):
    table = make_frame(make_wave(200))
    forecaster = attncast.Forecaster(model="linear", horizon=6).fit(table)
    cutoff = table["ds"].iloc[150]
    chart, forecast = (
        forecaster.plot(table, cutoff=cutoff, level=90),
        forecaster.predict(table, cutoff=cutoff, level=90),
    )
    drawn = pd.DataFrame(chart.data["values"])
    history = drawn["y"].dropna()
    assert list(history) == list(table["y"][151 - len(history) : 151])
    assert drawn.tail(6)[list(forecast)[1:]].to_numpy().tolist() == forecast.iloc[:, 1:].to_numpy().tolist()
    assert "90% interval" in render_inline(chart)
    chart.save(tmp_path / "chart.png")
    assert int.from_bytes((tmp_path / "chart.png").read_bytes()[16:20]) > 3000


def test_plot_selects_series_by_id():
    table = make_panel(north=make_wave(60), south=make_wave(60, seed=1))
    forecaster = attncast.Forecaster(model="linear").fit(table)
    assert forecaster.plot(series="south").title == "south"
    assert all(f">{name}<" in render_inline(forecaster.plot()) for name in ("north", "south"))
    with pytest.raises(attncast.DataError, match=r"series=.absent.*north"):
        forecaster.plot(series="absent")


def test_results_have_plot_and_html(study, get_report, markup_name):
    table, options = make_frame(make_wave(200)), {"model": "linear", "horizon": 6}
    holdout, explanation = get_report("shops").holdout, get_report("shops").diagnostics.forecast
    backtest = attncast.backtest(table, folds=1, **options)
    update = attncast.Forecaster(**options).fit(table[:180]).update(table)
    tuning = attncast.tune(table, trials=2, model="gru", steps=2, horizon=6)
    expected = [
        (holdout, "Forecast", holdout.trial.verdict().text),
        (explanation, "Attention", explanation.summary),
        (backtest, "test part", backtest.verdict),
        (study.result, "Ranking", "±"),
        (update, "Recent error", "<th>20</th>"),
        (tuning, "Best so far", tuning.verdict),
    ]
    for result, title, text in expected:
        assert title in render_inline(result.plot())
        assert text in result._repr_html_() and "<img" not in result._repr_html_()


@pytest.mark.skipif(not HAS_CHINESE_FONT, reason="no Chinese font is installed")
def test_images_draw_chinese_glyphs(tmp_path):
    """A missing glyph would be the same box for every character."""
    forecaster, images = (
        attncast.Forecaster(model="linear").fit(make_panel(north=make_wave(60), south=make_wave(60, seed=1))),
        set(),
    )
    for name in ("门店", "负荷"):
        forecaster.plot(make_frame(make_wave(100)).assign(unique_id=name)).save(tmp_path / "chart.png", ppi=72)
        images.add((tmp_path / "chart.png").read_bytes())
    assert len(images) == 2
