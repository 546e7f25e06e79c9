import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_panel, make_wave

from attncast import Forecaster


def evaluate_linear(data, **options):
    return Forecaster(model="linear", **options).evaluate(data)


def generate_unpredictable_series(count, max_rows):
    """White noise and random walks, with lengths from 8 to `max_rows`, evenly spread on a log scale."""
    for seed, row_count in enumerate(np.geomspace(8, max_rows, count).round().astype(int)):
        noise = np.random.default_rng(seed).normal(size=row_count)
        yield make_frame(100 + (noise.cumsum() if seed % 2 else noise), ("D", "MS", "h")[seed % 3], "1800-01-01")


@pytest.mark.parametrize("distribution", ["normal", "exponential", "uniform"])
def test_white_noise_is_measured_against_the_median(distribution):
    values = getattr(np.random.default_rng(0), distribution)(size=1000)
    verdict = evaluate_linear(make_frame(values)).trial.verdict()
    assert (verdict.baseline, verdict.has_skill) == ("median", False)
    assert "less error" not in verdict.text


@pytest.mark.parametrize("row_count", [8, 15, 40])
def test_short_test_is_stated_first(row_count):
    verdict = evaluate_linear(make_frame(np.random.default_rng(1).normal(size=row_count).cumsum())).trial.verdict()
    assert verdict.text.startswith("The test is too short")
    assert not verdict.has_skill


def test_real_gain_is_claimed():
    trial = evaluate_linear(make_frame(make_wave(1000, noise=1))).trial
    gain = 1 - trial.scores()["forecast"]["mae"] / trial.scores()["seasonal-naive"]["mae"]
    assert trial.verdict().text == f"{gain:.0%} less error than repeating last week."


@pytest.mark.parametrize(
    ("model", "count", "max_rows"),
    [("linear", 20, 300), *(pytest.param(model, 200, 3000, marks=pytest.mark.slow) for model in ("linear", "auto"))],
)
def test_gain_is_rarely_claimed_on_unpredictable_series(model, count, max_rows):
    series = generate_unpredictable_series(count, max_rows)
    texts = [Forecaster(model=model).evaluate(table).trial.verdict().text for table in series]
    claim_count = sum("% less" in text for text in texts)
    assert claim_count <= 0.05 * count


@pytest.mark.parametrize(("series_count", "row_count", "rate"), [(1, 1500, 0.2), (60, 60, 0.3), (10, 300, 0.05)])
def test_intermittent_demand_is_judged_by_squared_error(series_count, row_count, rate):
    counts = np.random.default_rng(0).poisson(rate, (series_count, row_count))
    trial = evaluate_linear(make_panel(**{f"part {index}": values for index, values in enumerate(counts)})).trial
    verdict, table = trial.verdict(), trial.to_frame()
    assert (verdict.baseline, verdict.has_skill) == ("mean", False)
    assert table["forecast"].mean() == pytest.approx(rate, rel=0.5)
    if series_count == 1:
        errors = table[["forecast", "mean"]].sub(table["y"], axis=0).pow(2).mean()
        assert verdict.gain == pytest.approx(1 - errors["forecast"] / errors["mean"])


@pytest.mark.parametrize("horizon", [1, 5, 24])
def test_every_test_row_is_scored(horizon):
    values = make_wave(20_000, season=24, noise=1)
    values[[17_101, 17_777, 18_503, 19_009, 19_950]] -= 60
    table = make_frame(values, "h")
    trial = evaluate_linear(table, horizon=horizon).trial
    assert set(trial.to_frame()["ds"]) == set(table["ds"][17_000:])
    assert not trial.is_sample
    if horizon == 1:
        assert trial.scores()["naive"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.diff(values)[16_999:] ** 2)))


def test_long_test_part_is_reported_as_a_sample():
    forecaster = Forecaster(model="linear", horizon=1)
    assert forecaster.evaluate(make_wave(30_000)).trial.is_sample
    assert forecaster.report().record.split.sampled


@pytest.mark.parametrize("month_count", [24, 28, 33])
def test_final_model_has_the_season_that_fit_finds(month_count):
    table = make_frame(make_wave(month_count, season=12, noise=0.05), "MS")
    holdout, expected = evaluate_linear(table), Forecaster(model="linear").fit(table)
    assert holdout.fitted.model.plan.periods == expected.plan.periods == (12,)
    changed = evaluate_linear(table.assign(y=table["y"].where(table.index < holdout.known_rows[0], 0.0)))
    first, other = (result.trial.to_frame().drop(columns="y").head(1) for result in (holdout, changed))
    pd.testing.assert_frame_equal(first, other)
