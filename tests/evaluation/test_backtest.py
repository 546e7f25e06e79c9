import numpy as np
import pandas as pd
import pytest
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

from attncast import DataError, Forecaster
from attncast.cli import main
from attncast.evaluation.backtest import backtest


def backtest_linear(data, **options):
    return backtest(data, model="linear", **options)


def scale_rows(table, rows, factor):
    return table.assign(y=table["y"].where(~rows, table["y"] * factor))


@pytest.fixture(scope="module")
def result(daily):
    return backtest_linear(daily)


def test_table_contains_actuals_and_baselines(daily, result):
    table, values = result.table, daily.set_index("ds")["y"]
    np.testing.assert_array_equal(table["y"], values[table["ds"]])
    np.testing.assert_array_equal(table["naive"], values[table["cutoff"]])
    np.testing.assert_array_equal(table["seasonal-naive"], values[table["ds"] - pd.Timedelta(days=7)])
    np.testing.assert_allclose(table["median"], values.expanding().median()[table["cutoff"]])
    assert table["ds"].min() == daily["ds"][340]


def test_breakdowns_match_table(result):
    table = result.table
    errors = (table["y"] - table["forecast"]).abs()
    inside = 100.0 * table["y"].between(table["forecast-lo-80"], table["forecast-hi-80"])
    step = (table["ds"] - table["cutoff"]).dt.days
    fold = result.by_fold["first_cutoff"].searchsorted(table["cutoff"], side="right")
    assert result.scores.loc["forecast", "mae"] == pytest.approx(errors.mean())
    for breakdown, groups in ((result.by_step, step), (result.by_fold, fold)):
        assert breakdown["mae"].to_dict() == pytest.approx(errors.groupby(groups).mean().to_dict())
        assert breakdown["coverage-80"].to_dict() == pytest.approx(inside.groupby(groups).mean().to_dict())
    assert result.by_fold["origins"].tolist() == [18, 18, 18]


@pytest.mark.parametrize("options", [{"folds": 1}, {"refit": False}])
def test_single_fit_matches_holdout(daily, options):
    expected = Forecaster(model="linear").evaluate(daily).trial.to_frame()
    pd.testing.assert_frame_equal(backtest_linear(daily, **options).table, expected)


def test_fold_matches_fit_on_earlier_rows(daily):
    options = {"model": "gru", "steps": 8, "scaling": "minmax", "horizon": 7}
    result = backtest(daily, folds=2, **options)
    cutoff = result.by_fold["first_cutoff"][2]
    expected = Forecaster(**options).fit(daily[daily["ds"] <= cutoff]).predict()
    rows = result.table.query("cutoff == @cutoff")
    np.testing.assert_allclose(rows[expected.columns[1:]], expected.iloc[:, 1:], rtol=1e-5)


def test_rows_after_cutoff_do_not_leak(daily, result):
    cutoff = daily["ds"][365]
    other = backtest_linear(scale_rows(daily, daily["ds"] > cutoff, 1000)).table
    before, after = (table[table["cutoff"] <= cutoff].drop(columns="y") for table in (result.table, other))
    assert before["cutoff"].nunique() == 27
    pd.testing.assert_frame_equal(before, after)


def test_sliding_excludes_old_rows(daily):
    other = scale_rows(daily, daily.index < 20, 3)
    sliding, expanding = (
        [backtest_linear(data, folds=1, season=7, sliding=rows).table["forecast"] for data in (daily, other)]
        for rows in (100, None)
    )
    assert sliding[0].equals(sliding[1])
    assert not expanding[0].equals(expanding[1])


def test_origins_respect_every_lead_and_gap(daily):
    result = backtest_linear(daily, every=5, lead=3, horizon=2, gap=4)
    cutoffs = result.table["cutoff"].drop_duplicates()
    assert set(cutoffs.diff().dropna().dt.days) == {5}
    assert cutoffs.min() >= daily["ds"][343]
    assert result.table["ds"].max() == daily["ds"].max()
    assert result.by_step.index.tolist() == [3, 4]


def test_panel_uses_future_covariate(shops):
    result, without_covariate = backtest_linear(shops, future="promotion"), backtest_linear(shops)
    assert (result.by_series["mae"] < 0.6 * without_covariate.by_series["mae"]).all()
    assert any("'new'" in note and "too few" in note for note in result.notes)
    errors = (result.table["y"] - result.table["forecast"]).abs().groupby(result.table["unique_id"]).mean()
    assert result.by_series["mae"].to_dict() == pytest.approx(errors.to_dict())


def test_later_fold_encodes_new_category(daily):
    random = np.random.default_rng(0)
    event = np.where(random.random(400) < 0.3, np.where(daily.index > 200, "fair", "none"), "none")
    data = daily.assign(event=event, y=daily["y"] + 20 * (event == "fair"))
    errors = backtest_linear(data, future="event", split=(40, 10, 50), folds=2).by_fold["mae"]
    assert errors[2] < 0.5 * errors[1]


def test_baseline_intervals_cover_a_random_walk():
    table = backtest_linear(np.random.default_rng(0).normal(size=6000).cumsum(), folds=1, horizon=5).table
    assert table["y"].between(table["naive-lo-80"], table["naive-hi-80"]).mean() == pytest.approx(0.8, abs=0.05)


def test_missing_actuals_are_omitted(daily):
    data = daily.assign(y=daily["y"].mask(daily.index % 9 == 0))
    result = backtest_linear(data, folds=1)
    assert set(result.table["ds"]) == set(data[340:].dropna()["ds"])


def test_short_test_part_drops_empty_folds(daily):
    result = backtest_linear(daily[:40], horizon=7)
    assert len(result.by_fold) == 1
    assert "only 1 of the 3 folds" in result.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 0}, "folds"),
        ({"sliding": 1}, "sliding"),
        ({"every": 0}, "every"),
        ({"split": (80, 20, 0)}, "No rows are left"),
        ({"cutoffs": ["2030-01-01"]}, "runs from 2020-01-01"),
        ({"cutoffs": ["2020-10-01", "2021-02-03"]}, "2021-02-03, after which"),
        ({"cutoffs": ["2020-10-01"], "every": 2}, "cannot go with"),
        ({"test_start": "2019-01-01"}, "runs from 2020-01-01"),
        ({"gap": 500}, "No rows are left"),
        ({"flods": 2}, "no setting named flods"),
    ],
)
def test_invalid_option_raises_data_error(daily, options, message):
    with pytest.raises(DataError, match=message):
        backtest_linear(daily, **options)


def test_utilsforecast_evaluates_backtest_csv(shops, tmp_path, capsys):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    assert main(["backtest", str(tmp_path / "shops.csv"), "--model", "linear", "--mean", "--out", str(tmp_path)]) == 0
    assert "By fold" in capsys.readouterr().out
    expected = evaluate(pd.read_csv(tmp_path / "backtest.csv"), [losses.mae, losses.coverage], level=[80])
    means = expected.groupby("metric")["forecast"].mean()
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="model")
    assert means["mae"] == pytest.approx(scores.loc["forecast", "mae"])
    assert 100 * means["coverage_level80"] == pytest.approx(scores.loc["forecast", "coverage-80"])
    every = evaluate(pd.read_csv(tmp_path / "backtest.csv"), [losses.mae])
    assert every[scores.index].mean().to_dict() == pytest.approx(scores["mae"].to_dict())


def test_command_refuses_to_overwrite_input(daily, tmp_path, capsys):
    daily.to_csv(tmp_path / "scores.csv", index=False)
    assert main(["backtest", str(tmp_path / "scores.csv"), "--out", str(tmp_path)]) == 2
    assert "replace an input" in capsys.readouterr().err
