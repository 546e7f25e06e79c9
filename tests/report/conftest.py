import functools
import json
import re

import numpy as np
import pandas as pd
import pytest
from samples import make_frame

import attncast
from attncast.report.study import Study

MARKUP_NAME = """负荷 </script><img src=x onerror=alert(1)> "a'\\ {{ 7*7 }} [0].b"""
STUDY_LABEL = r"=1+1 | <img src=x> *a_b* 5% & \end{x} #$^~"


def make_hourly(row_count, start="2023-10-01", zone=None):
    """Peaks at 08:00 local time."""
    timestamps = pd.date_range(start, periods=row_count, freq="h", tz=zone)
    noise = np.random.default_rng(0).normal(0, 0.1, row_count)
    return pd.DataFrame({"ds": timestamps, "y": 50 + 10 * np.cos((timestamps.hour - 8) * np.pi / 12) + noise})


def make_zoned():
    """Ends hours before the clocks go back, and has gaps and a second column."""
    table = make_hourly(670, zone="Europe/Berlin")
    table.loc[[*range(100, 130), 640], "y"] = np.nan
    return table.assign(**{MARKUP_NAME: np.sin(np.arange(670))})


def make_monthly():
    values = 100 + np.arange(96) + 20 * np.sin(np.arange(96) * np.pi / 6)
    return make_frame(values, "MS", "2015-01-01")


def make_shops():
    """Eight steady series, one whose test part jumps, and one of two rows."""
    parts = {f"shop {index}": make_hourly(200) for index in range(8)} | {
        MARKUP_NAME: make_hourly(200),
        "new": make_hourly(2),
    }
    parts[MARKUP_NAME].loc[180:, "y"] += 40
    return pd.concat(parts, names=["unique_id"]).reset_index("unique_id").reset_index(drop=True)


LINEAR = {"model": "linear"}
CASES = {
    "zoned": (make_zoned, {"steps": 16, "past": [MARKUP_NAME], "level": [50, 97.5]}),
    "monthly": (make_monthly, LINEAR | {"horizon": 4, "lead": 3, "gap": 1}),
    "undated": (lambda: np.random.default_rng(0).normal(size=200).cumsum(), LINEAR | {"horizon": 1}),
    "constant": (lambda: np.full(60, 42.0), LINEAR),
    "untested": (lambda: make_hourly(100), LINEAR | {"split": (80, 20, 0)}),
    "shops": (make_shops, {"steps": 8}),
}


@functools.cache
def build_report(case):
    data, options = CASES[case]
    forecaster = attncast.Forecaster(**options)
    forecaster.evaluate(data())
    return forecaster.report()


@pytest.fixture(scope="session")
def get_report():
    return build_report


@pytest.fixture(params=CASES)
def report(request):
    return build_report(request.param)


@pytest.fixture(scope="session")
def markup_name():
    return MARKUP_NAME


@pytest.fixture(scope="session")
def parse_chart_data():
    """The data of each figure in a page."""

    def parse_page(page):
        specs = json.loads(re.search(r'id="specs">(.*?)</script>', page, re.DOTALL)[1])
        return {name: pd.DataFrame(spec["data"]["values"]) for name, spec in specs.items() if "data" in spec}

    return parse_page


@pytest.fixture(scope="session")
def study():
    models = {"attention-gru": "attention-gru", STUDY_LABEL: attncast.Forecaster(model="linear")}
    table = make_hourly(400)
    return Study(attncast.compare(table, models=models, vary={"window": [120, 48]}, seeds=2, steps=4, workers=1))


@pytest.fixture(scope="session")
def score_result(tmp_path_factory):
    """Three overlapping forecasts of every shop."""
    table, archive = make_shops(), tmp_path_factory.mktemp("archive")
    forecaster = attncast.Forecaster(model="linear").fit(table[table["ds"] < "2023-10-06"])
    for cutoff in ("2023-10-06 00:00", "2023-10-06 12:00", "2023-10-07 06:00"):
        forecaster.predict(table, cutoff=cutoff, archive=archive)
    return attncast.score_forecasts(archive, table)
