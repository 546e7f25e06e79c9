import holidays
import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_wave

from attncast import Forecaster
from attncast.effects.decomposition import decompose_series
from attncast.effects.summary import tabulate_effects


def fit_effects(table, **settings):
    fitted = Forecaster(model="linear", horizon=1, **settings).fit(table).fitted
    return fitted.model.effects, fitted.panel


@pytest.fixture(scope="module")
def planted():
    rng, table = np.random.default_rng(0), make_frame(make_wave(1500, noise=1, level=200))
    table = table.assign(promo=rng.random(1500) < 0.1, price=rng.normal(10, 2, 1500), noise=rng.normal(size=1500))
    table["weather"] = rng.choice(["dry", "dry", "rain"], 1500)
    is_labor_day = table["ds"].dt.date.isin(holidays.US(years=range(2020, 2025)).get_named("Labor Day"))
    table["effect"] = 30 * table["promo"] - 4 * table["price"] - 10 * (table["weather"] == "rain") - 50 * is_labor_day
    table["effect"] += 20 * (table["ds"].dt.day == 15) + 40 * table["ds"].isin(
        pd.to_datetime(["2021-03-03", "2022-08-09"])
    )
    table["y"] += table["effect"]
    events = {"name": ["fair", "fair"], "date": ["2021-03-03", "2022-08-09"]}
    return table, fit_effects(table, future=["promo", "price", "noise", "weather"], holidays="US", events=events)


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("promo", "covariate", 30),
        ("price", "covariate", -4),
        ("noise", "covariate", 0),
        ("weather = rain", "covariate", -10),
        ("Labor Day", "holiday", -50),
        ("Christmas Day", "holiday", 0),
        ("fair", "event", 40),
        ("day 15 of each month", "calendar", 20),
    ],
)
def test_table_recovers_planted_effects(planted, name, kind, expected):
    row = tabulate_effects(*planted[1]).set_index("name").loc[name]
    assert row["kind"] == kind and abs(row["effect"] - expected) < 3.5 * row["standard_error"] < 3.5
    assert row["basis"] == ("per unit" if name in ("price", "noise") else "when it occurs")
    assert row["used"] == bool(expected)


def test_standard_errors_match_the_spread_of_estimates():
    """The target is multiplicative, with autocorrelated noise."""
    z_scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        promo, noise = rng.random(300) < 0.15, pd.Series(rng.normal(0, 0.15, 300)).ewm(alpha=0.4).mean()
        baseline = np.linspace(50, 300, 300) * np.exp(noise)
        row = tabulate_effects(*fit_effects(make_frame(baseline * (1 + promo / 2), promo=promo), future="promo")).iloc[
            0
        ]
        z_scores.append((row["effect"] - baseline[promo].mean() / 2) / row["standard_error"])
    assert 0.5 < np.sqrt(np.mean(np.square(z_scores))) < 1.5


def test_decomposition_separates_season_and_effects(planted):
    table, fitted = planted
    components = decompose_series(*fitted, 0)
    np.testing.assert_allclose(components.drop(columns=["ds", "y"]).sum(axis=1), table["y"])
    assert (components["effects"] - table["effect"]).std() < 0.5
    assert (components["season-7"] - make_wave(1500, noise=0)).std() < 0.4


def test_table_is_empty_without_effects():
    assert tabulate_effects(*fit_effects(make_frame(make_wave(200)))).empty
