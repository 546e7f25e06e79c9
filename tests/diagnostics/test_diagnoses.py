import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from explainability.planted import generate_noise, generate_seasonal, make_hourly_frame, make_panel_frame

from attncast import Forecaster
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.diagnostics import build_diagnostic_report
from attncast.diagnostics.checks import CHECKS
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns

ROWS = np.arange(1500)
LINEAR = {"model": "linear"}
BARE = {"model": "lstm", "steps": 60, "hints": False, "calendar": False, "hidden": 24, "rate": 0.008}
MEMORISING = BARE | {"steps": 400, "hidden": 64, "weight_decay": 0, "rate": 0.02, "schedule": "constant"}


def generate_spiked():
    values = generate_seasonal()
    values[[100, 333, 590, 701, 950]] += 2000
    return values


def add_gaps(values, run):
    return np.where((np.random.default_rng(0).random(len(values) // run) < 0.35).repeat(run), np.nan, values)


CASES = {
    "walk": (generate_noise(1500).cumsum(), LINEAR),
    "barely trained": (generate_seasonal(), BARE | {"steps": 4, "attention": "additive"}),
    "ramp in the test": (generate_seasonal() + 0.3 * np.maximum(ROWS - 1275, 0), LINEAR),
    "noisier test": (generate_seasonal() + 8 * generate_noise(1500, 1) * (ROWS >= 1275), LINEAR),
    "recursive": (generate_seasonal(), BARE | {"strategy": "recursive", "segment": 1, "window": 24}),
    "dropout intervals": (generate_seasonal(), BARE | {"intervals": "dropout", "dropout": 0.02}),
    "spikes": (generate_spiked(), BARE | {"scaling": "minmax", "log": False}),
    "rising": (generate_seasonal() + 0.1 * ROWS, BARE | {"scaling": "minmax"}),
    "outages": (add_gaps(generate_seasonal(3000) + generate_noise(3000, 1).cumsum(), 10), LINEAR | {"horizon": 2}),
    "tiny window": (generate_seasonal(), BARE | {"window": 4}),
    "high rate": (generate_seasonal(), BARE | {"rate": 2, "schedule": "constant", "clip": 0}),
    "memorised": (generate_noise(1000), MEMORISING | {"window": 48, "segment": 24, "horizon": 2, "split": (12, 8, 80)}),
}
PLANTED = {
    "target-leak": "leak",
    "no-skill": "walk",
    "lagging": "walk",
    "flat": "barely trained",
    "biased": "ramp in the test",
    "test-shift": "noisier test",
    "error-growth": "recursive",
    "undercovered": "dropout intervals",
    "attention-uniform": "barely trained",
    "attention-collapsed": "saturated",
    "outliers": "spikes",
    "trend": "rising",
    "many-gaps": "outages",
    "window-short": "tiny window",
    "unstable-training": "high rate",
    "overfit": "memorised",
    "underfit": "barely trained",
}


def make_share_prices():
    """A random walk, columns that are derived from it, and one row to forecast."""
    close = pd.Series(100 * np.exp(0.01 * generate_noise(600).cumsum()))
    high = np.maximum(close, close.shift()) + 0.4 * np.abs(generate_noise(600, 1))
    columns = {
        "change": close.diff(),
        "percent": (100 * close.pct_change()).round(2),
        "high": high,
        "euros": 0.9 * close,
    }
    return make_hourly_frame(close.mask(close.index == 599)).assign(**columns, yesterday=close.shift())


def build_saturated_holdout():
    """A trained model with its attention weights multiplied by 1,000, as after too high a learning rate."""
    holdout = Forecaster(**BARE | {"model": "attention-lstm"}).evaluate(make_hourly_frame(generate_seasonal()))
    model, trial = holdout.tested.model, holdout.trial
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights *= 1000 if ".attention." in name else 1
    forecast = predict_columns(model, trial.panel, trial.origins, QuantileColumns.from_settings(model.settings))
    return replace(holdout, trial=replace(trial, forecasts=trial.forecasts | forecast))


def diagnose_table(table, options):
    return {
        diagnosis.code: diagnosis
        for diagnosis in build_diagnostic_report(Forecaster(**options).evaluate(table)).diagnoses
    }


@cache
def diagnose_case(case):
    if case == "saturated":
        return {diagnosis.code: diagnosis for diagnosis in build_diagnostic_report(build_saturated_holdout()).diagnoses}
    if case == "leak":
        return diagnose_table(make_share_prices(), LINEAR | {"future": "change", "horizon": 1})
    values, options = CASES[case]
    return diagnose_table(make_hourly_frame(values), options)


@pytest.mark.parametrize("code", CHECKS)
def test_planted_fault_is_diagnosed_with_valid_flags(code):
    flags = re.findall(r"--([a-z-]+)", diagnose_case(PLANTED[code])[code].advice)
    assert flags
    assert {flag.replace("-", "_") for flag in flags} <= {*Settings.model_fields, *ReadOptions.model_fields}


@pytest.mark.parametrize("column", ["percent", "high", "euros", "yesterday"])
def test_same_step_column_is_a_leak(column):
    diagnoses = diagnose_table(make_share_prices(), LINEAR | {"future": column, "horizon": 1})
    assert ("target-leak" in diagnoses) == (column != "yesterday")


def test_untested_series_with_a_covariate_has_no_diagnoses():
    table = make_hourly_frame([1, 2, 3, np.nan]).assign(price=[5, 6, 5, 7])
    assert diagnose_table(table, LINEAR | {"future": "price", "horizon": 1}) == {}


def test_strong_promotion_is_not_a_leak():
    promotion = (generate_noise(500) > 0.5).astype(float)
    values = np.append((100 + 100 * promotion + 0.1 * generate_noise(500, 1))[:-1], np.nan)
    table = make_hourly_frame(values).assign(promotion=promotion)
    assert "target-leak" not in diagnose_table(table, LINEAR | {"future": "promotion", "horizon": 1})


def test_mean_of_intermittent_demand_is_not_biased():
    values = np.random.default_rng(0).poisson(0.2, 1500)
    assert list(diagnose_table(make_hourly_frame(values), LINEAR)) == ["no-skill"]


def test_random_walk_gets_no_model_diagnosis():
    assert list(diagnose_case("walk")) == ["no-skill", "lagging"]


@pytest.mark.parametrize("case", ["spikes", "rising", "high rate", "tiny window"])
def test_underfit_is_superseded_by_other_diagnoses(case):
    assert "underfit" not in diagnose_case(case)


def test_diagnoses_are_ordered_by_priority():
    codes = list(diagnose_case("barely trained"))
    assert (codes[0], codes[-1]) == ("no-skill", "underfit")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        pytest.param(generate_seasonal(), {"steps": 120}, id="clean"),
        *(pytest.param(generate_seasonal(seed=seed), LINEAR, id=f"clean {seed}") for seed in (1, 2, 3)),
        pytest.param(generate_seasonal(), BARE | {"attention": "additive", "steps": 150}, id="even attention"),
        pytest.param(generate_seasonal() + 0.1 * ROWS, LINEAR, id="a trend that is followed"),
        pytest.param(generate_spiked(), LINEAR | {"outliers": "robust"}, id="outliers that are clipped"),
        pytest.param(add_gaps(generate_seasonal(), 1), LINEAR, id="gaps that are filled well"),
        pytest.param(np.full(200, 42.0), LINEAR, id="constant"),
        pytest.param(np.arange(200.0), LINEAR, id="line"),
        pytest.param(generate_seasonal(3), LINEAR, id="untested"),
    ],
)
def test_accurate_forecast_has_no_diagnoses(values, options):
    assert diagnose_table(make_hourly_frame(values), options) == {}


def test_panel_diagnoses_ignore_series_scale():
    seasonal = {f"s{seed}": 10.0**seed * generate_seasonal(600, seed) for seed in range(4)}
    walks = {f"s{seed}": 10.0**seed * generate_noise(600, seed).cumsum() for seed in range(4)}
    walks["constant"] = np.full(600, 1e12)
    assert diagnose_table(make_panel_frame(seasonal), LINEAR) == {}
    assert list(diagnose_table(make_panel_frame(walks), LINEAR | {"season": 1, "horizon": 6})) == [
        "no-skill",
        "lagging",
    ]
    assert {"flat", "underfit"} <= diagnose_table(make_panel_frame(seasonal), BARE | {"steps": 4}).keys()


def test_docs_list_every_code_in_order():
    manual = (Path(__file__).parents[2] / "docs" / "diagnoses.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `([a-z-]+)` \|", manual, re.MULTILINE) == list(CHECKS)
