import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_panel, make_wave

from attncast.calendar import infer_calendar
from attncast.config.settings import Settings
from attncast.data.panel import Origins, build_panel
from attncast.data.plan import choose_plan
from attncast.data.seasonality import find_seasons
from attncast.data.windows import cut_values


def build_single_panel(values, freq=None):
    table = make_frame(values, freq) if freq else pd.DataFrame({"ds": np.arange(len(values)), "y": values})
    return build_panel(table, infer_calendar(table["ds"]))


def find_season_lengths(values, freq=None):
    return [season.length for season in find_seasons(build_single_panel(values, freq))]


@pytest.mark.parametrize(
    ("freq", "season", "row_count"), [("h", 24, 900), ("D", 7, 60), ("MS", 12, 48), ("B", 5, 200), ("30min", 48, 600)]
)
def test_finds_calendar_season_under_trend(freq, season, row_count):
    assert find_season_lengths(make_wave(row_count, season, noise=1) + np.arange(row_count) / 10, freq) == [season]


def test_finds_daily_and_weekly_seasons():
    assert find_season_lengths(make_wave(2000, 24) + 2 * (np.arange(2000) % 168 > 119), "h") == [24, 168]


@pytest.mark.parametrize("season", [3, 11, 24, 50, 137])
def test_finds_season_without_calendar(season):
    assert find_season_lengths(make_wave(1500, season, noise=1, seed=season)) == [season]


def test_rejects_seasons_in_white_noise_and_random_walks():
    noise = np.random.default_rng(0).normal(size=(30, 500))
    assert sum(bool(find_season_lengths(values, "D")) for values in (*noise, *noise.cumsum(1))) <= 2


def test_plan_derives_horizon_and_window_from_seasons():
    plan = choose_plan(build_single_panel(make_wave(3000, 24) + 2 * (np.arange(3000) % 168 > 119), "h"), Settings())
    assert (plan.horizon, plan.segment) == (24, 24) and plan.windows[0] >= 2 * 168
    assert "24 (day) and 168 (week)" in plan.reasons[0]


def test_cut_values_returns_only_visible_rows_of_each_series():
    rng = np.random.default_rng(0)
    series = {name: rng.normal(size=size) for name, size in (("a", 30), ("b", 3), ("c", 12))}
    table = make_panel(**series)
    visible = np.array([20, 3, 5])
    masked = build_panel(table, infer_calendar(table["ds"][:30])).mask_from(visible)
    first = Origins(rng.integers(0, 3, 200), rng.integers(-12, 35, 200))
    values = list(series.values())
    expected = [
        [values[index][row] if 0 <= row < visible[index] else np.nan for row in range(start, start + 6)]
        for index, start in zip(*first, strict=True)
    ]
    np.testing.assert_array_equal(cut_values(masked, first, 6), expected)
