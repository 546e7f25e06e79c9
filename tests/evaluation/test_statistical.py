import numpy as np
import pandas as pd
import pytest

from attncast.evaluation.comparison import compare

models = pytest.importorskip("statsforecast.models", reason="needs the stats extra")


@pytest.mark.parametrize(("name", "kind"), [("ets", "AutoETS"), ("arima", "AutoARIMA")])
def test_first_origin_matches_statsforecast(daily, name, kind):
    data = daily[:120]
    first = compare(data, models=name, lead=2, horizon=5).forecasts[:5]
    known = data[data["ds"] <= first["cutoff"][0]]["y"].to_numpy()
    expected = getattr(models, kind)(season_length=7).forecast(known, 6)["mean"][1:]
    np.testing.assert_allclose(first[name], expected, rtol=1e-3)


def test_interpolation_does_not_leak(daily):
    data, cutoff = daily.assign(y=daily["y"].mask(daily.index.isin(range(358, 361)))), daily["ds"][360]
    other = data.assign(y=data["y"].where(data["ds"] <= cutoff, 1000 * data["y"]))
    before, after = (
        compare(rows, models="ets", folds=2).forecasts.set_index("cutoff")["ets"][:cutoff] for rows in (data, other)
    )
    pd.testing.assert_series_equal(before, after)


def test_long_season_uses_stl():
    values = 10 * np.sin(2 * np.pi * np.arange(600) / 30) + np.random.default_rng(0).normal(size=600)
    result = compare(values, models="ets", season=30, every=20)
    assert result.table.loc["ets", "mae"] < 1.2
    assert not any("failed" in note for note in result.notes)


def test_failed_fit_falls_back_to_naive(daily):
    data = pd.concat([daily[:100].assign(unique_id="long"), daily[94:100].assign(unique_id="short")])
    result = compare(data, models="ets")
    short = result.forecasts.query("unique_id == 'short'")
    np.testing.assert_array_equal(short["ets"], short["naive"])
    assert "ets failed at 1 " in result.notes[-1]
