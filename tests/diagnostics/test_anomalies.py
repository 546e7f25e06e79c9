import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from explainability.planted import START, generate_noise, generate_seasonal, make_hourly_frame, make_panel_frame

import attncast
from attncast.anomaly_detection import detection, scorer
from attncast.anomaly_detection import screen as screen_module
from attncast.anomaly_detection.screen import screen_rows
from attncast.cli import main
from attncast.config.options import resolve_options
from attncast.data.loading import load_dataset

SPIKES = [95, 260, 433, 690, 999, 1000, 1310, 1577, 1802, 1999]


def get_rows(table):
    return ((table["ds"] - START) // pd.Timedelta(hours=1)).tolist()


def add_spikes(values, size, rows=SPIKES):
    values = values.copy()
    values[rows] += size * (-1) ** np.arange(len(rows))
    return values


def test_spikes_are_found_with_few_false_positives():
    table = attncast.anomalies(make_hourly_frame(add_spikes(generate_seasonal(2000), 7)), steps=80)
    found = set(get_rows(table))
    assert len(found & set(SPIKES)) >= 9
    assert len(found - set(SPIKES)) <= 3
    assert ((table["y"] < table["forecast-lo-95"]) | (table["y"] > table["forecast-hi-95"])).all()
    assert (np.sign(table["score"]) == np.sign(table["y"] - table["forecast"])).all()
    assert table["attention-shift"].between(0, 1, inclusive="right").all()


@pytest.mark.parametrize("size", [12, 1000])
@pytest.mark.parametrize(
    "values", [generate_seasonal(2000, 1), generate_noise(2000, 1).cumsum()], ids=["seasonal", "walk"]
)
def test_rows_after_spike_are_not_flagged(values, size):
    table = attncast.anomalies(make_hourly_frame(add_spikes(values, size)), model="linear", threshold=5)
    assert get_rows(table) == SPIKES
    assert table["attention-shift"].isna().all()


def test_small_spike_is_found_after_extreme_spike():
    values = generate_seasonal(800)
    values[[500, 505]] += [1000, 8]
    assert get_rows(attncast.anomalies(make_hourly_frame(values), model="linear", threshold=5)) == [500, 505]


def test_level_shift_is_flagged_once():
    values = generate_noise(800).cumsum() + 15 * (np.arange(800) >= 300)
    assert get_rows(attncast.anomalies(make_hourly_frame(values), model="linear", threshold=5)) == [300]


@pytest.mark.parametrize("case", ["rare", "frequent", "lumpy", "panel"])
def test_sale_days_of_intermittent_demand_are_not_anomalies(case):
    random = np.random.default_rng(0)
    values = random.poisson(1 if case == "frequent" else 0.1, 2000) * (
        random.gamma(4, 5, 2000) if case == "lumpy" else 1.0
    )
    values[1500] = 30 * np.median(values[values > 0])
    table = (
        make_panel_frame(dict(enumerate(values.reshape(20, 100)[:, ::-1])))
        if case == "panel"
        else make_hourly_frame(values)
    )
    found = attncast.anomalies(table, model="linear")
    assert values[1500] in found["y"].to_numpy()
    assert len(found) <= 4


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_screen_ranks_spikes_above_known_promotions(rate):
    promotion = np.random.default_rng(1).random(3000) < rate
    table = make_hourly_frame(add_spikes(generate_seasonal(3000), 12) + 40 * promotion).assign(promotion=promotion)
    dataset = load_dataset(table, *resolve_options({"future": "promotion"}))
    screen = screen_rows(dataset.panel, [24], dataset.covariates)
    assert len(set(np.argsort(screen.scores)[-10:]) & set(SPIKES)) >= 9
    assert not screen.is_extreme.any()


@pytest.mark.parametrize("series_count", [1, 47])
def test_screen_in_blocks_needs_less_memory_and_ranks_same_spikes(monkeypatch, series_count):
    row_count = 47_000 // series_count
    spikes = np.arange(1, 47) * 1000 + np.arange(46) * 21 + 50  # each at another offset in its block
    values = add_spikes(generate_seasonal(47_000), 12, spikes)
    table = pd.DataFrame(
        {"unique_id": np.arange(47_000) // row_count, "ds": np.arange(47_000) % row_count, "y": values}
    )
    panel, peaks = load_dataset(table, *resolve_options({})).panel, []
    monkeypatch.setattr(screen_module, "MIN_MARGIN_ROWS", 200)
    for block_rows in (47_000, 3_000):
        monkeypatch.setattr(screen_module, "BLOCK_ROWS", block_rows)
        tracemalloc.start()
        scores = screen_rows(panel, [24], ()).scores
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert set(spikes) <= set(np.argsort(scores)[-60:])
    assert peaks[1] < peaks[0] / 4


def test_screen_keeps_the_findings_of_a_full_search(monkeypatch):
    noise = np.random.default_rng(0).standard_t(3, 4000) * (1.5 + np.sin(np.arange(4000) * np.pi / 12))
    table = make_hourly_frame(generate_seasonal(4000) + noise)
    screened = set(get_rows(attncast.anomalies(table, model="linear")))
    monkeypatch.setattr(scorer, "MIN_YIELD", 0)
    expected = set(get_rows(attncast.anomalies(table, model="linear")))
    assert len(expected) > 20
    assert len(screened ^ expected) <= 0.03 * len(expected)


def test_scored_rows_are_out_of_sample(monkeypatch):
    trained_on, scored = [], []
    fit_model, find_anomalies = detection.fit_model, detection.AnomalyScorer.find_anomalies

    def record_fit(panel, *rest):
        trained_on.append(set(panel.get_values(0)))
        return fit_model(panel, *rest)

    def record_scoring(self, indices):
        scored.append(set(self.panel.values[indices]))
        return find_anomalies(self, indices)

    monkeypatch.setattr(detection, "fit_model", record_fit)
    monkeypatch.setattr(detection.AnomalyScorer, "find_anomalies", record_scoring)
    values = generate_seasonal(400)
    attncast.anomalies(make_hourly_frame(values), model="linear")
    assert all(trained and trained.isdisjoint(rows) for trained, rows in zip(trained_on, scored, strict=True))
    assert set().union(*scored) == set(values[24:])


@pytest.mark.parametrize("scaling", ["window", "standard"])
def test_each_series_is_scored_on_its_own_scale(scaling):
    series = {
        "small": add_spikes(generate_seasonal(500), 10, [150]),
        "large": 1e4 * add_spikes(generate_seasonal(400, 1), 10, [333]),
    }
    table = attncast.anomalies(make_panel_frame(series | {"new": [1.0]}), model="linear", scaling=scaling, threshold=5)
    assert set(zip(table["unique_id"], get_rows(table), strict=True)) == {("small", 150), ("large", 333)}


@pytest.mark.parametrize("values", [np.full(300, 42.0), np.arange(300.0), np.sin(np.arange(300) * np.pi / 12)])
def test_exact_pattern_has_only_planted_anomaly(values):
    assert attncast.anomalies(make_hourly_frame(values), model="linear").empty
    assert get_rows(attncast.anomalies(make_hourly_frame(add_spikes(values, 9, [200])), model="linear")) == [200]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [(12, {}, "longer history"), (300, {"threshold": 0.95}, "threshold"), (300, {"horizon": 3}, "horizon")],
)
def test_invalid_arguments_raise_data_error(rows, options, message):
    with pytest.raises(attncast.DataError, match=message):
        attncast.anomalies(make_hourly_frame(generate_seasonal(rows)), **options)


def test_command_writes_table_and_keeps_input(tmp_path, capsys):
    data, out = tmp_path / "data.csv", tmp_path / "anomalies.csv"
    make_hourly_frame(add_spikes(generate_seasonal(400), 12, [111])).to_csv(data, index=False)
    command = ["anomalies", str(data), "--model", "linear", "--threshold", "5"]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert get_rows(pd.read_csv(io.StringIO(printed.out), parse_dates=["ds"])) == [111]
    assert "1 of 376 rows" in printed.err
    assert main([*command, "--out", str(out)]) == 0
    assert get_rows(pd.read_csv(out, parse_dates=["ds"])) == [111]
    assert main([*command, "--out", str(data)]) == 2
    assert len(pd.read_csv(data)) == 400
