import numpy as np
import pytest

from attncast.report.charts import build_histogram
from attncast.report.downsampling import downsample, downsample_gaps


@pytest.mark.parametrize("case", ["zoned", "monthly"])
@pytest.mark.parametrize("full_horizon", [False, True])
def test_curve_matches_backtest(get_report, case, full_horizon):
    holdout = get_report(case).holdout
    trial, model = holdout.trial, holdout.tested.model
    steps = model.plan.horizon if full_horizon else 1
    curve = holdout.forecast_test_curve(0, steps, 10_000)
    first = holdout.known_rows[0] + model.settings.gap + trial.lead - 1
    assert list(curve.index) == list(range(first, trial.panel.lengths[0]))
    starts = trial.origins.rows + trial.lead - 1
    shared = np.flatnonzero((starts - first) % steps == 0)
    assert len(shared) > 1
    rows = (starts[shared, None] + np.arange(steps)).ravel()
    np.testing.assert_allclose(curve["forecast"][rows], trial.forecasts["forecast"][shared, :steps].ravel(), 1e-5)
    np.testing.assert_array_equal(curve["y"][rows], trial.actual[shared, :steps].ravel())


def test_series_errors_match_backtest(get_report):
    trial = get_report("shops").holdout.trial
    table, errors = trial.to_frame(), trial.compute_errors_by_series()
    expected = (table["y"] - table["forecast"]).abs().groupby(table["unique_id"]).mean()
    assert errors["mae"].set_axis(trial.panel.ids[errors.index]).to_dict() == pytest.approx(expected.to_dict())
    assert errors["mase"].is_monotonic_decreasing


@pytest.mark.parametrize("seed", range(20))
def test_downsampling_keeps_peaks_and_gaps(seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=generator.integers(1000, 20_000))
    peaks = (np.array([0.1, 0.3, 0.9]) * len(values)).astype(int) + generator.integers(0, 50, 3)
    values[peaks] = 20, -20, 15
    gap = slice(len(values) // 2, len(values) * 6 // 10)
    values[gap] = values[3] = np.nan
    rows, gaps = downsample(values, 100), downsample_gaps(values, 100)
    assert len(rows) <= 100 and (np.diff(rows) > 0).all() and set(peaks) <= set(rows)
    assert np.isnan(values[rows[(gap.start <= rows) & (rows < gap.stop)]]).any()
    assert np.isnan(values[gaps]).all() and gaps[0] == 3 and len(gaps) > 9


@pytest.mark.parametrize(
    "values", [np.zeros(9), np.full(9, 0.1), np.arange(200.0) % 7, 8e9 + np.arange(50) / 7, np.arange(9) * 1e-12]
)
def test_histogram_counts_match_numpy(values):
    bars = build_histogram(np.append(values, np.nan), "", "")["data"]["values"]
    edges = [-np.inf, *(bar["to"] for bar in bars[:-1]), np.inf]
    assert bars[0]["x"] <= values.min() and values.max() <= bars[-1]["to"] * (1 + 1e-12)
    assert [bar["count"] for bar in bars] == list(np.histogram(values, edges)[0])
