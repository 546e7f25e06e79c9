"""Generated data, an ONNX assertion and a real server process, for the deployment tests."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd

COMMAND = [sys.executable, "-m", "attncast"]
SHOP_OPTIONS = {"future": ["price", "event"], "past": ["visits"], "holidays": "US", "log": True, "horizon": 7}


def make_hourly(row_count, noise=1.0, seed=0):
    seasonal = 100 + 10 * np.sin(np.arange(row_count) * 2 * np.pi / 24)
    values = seasonal + noise * np.random.default_rng(seed).normal(size=row_count)
    return pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=row_count, freq="h"), "y": values})


def make_stores(row_count, ids="abc"):
    parts = [make_hourly(row_count, seed=seed).assign(unique_id=series_id) for seed, series_id in enumerate(ids)]
    return pd.concat(parts, ignore_index=True)[["unique_id", "ds", "y"]]


def make_items(row_count):
    """Daily sales by store and item. The items of one store share most of their noise."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=row_count)
    noises = {store: 5 * random.normal(size=row_count) for store in ("north", "south")}
    parts = [
        pd.DataFrame(
            {"store": store, "item": item, "date": days, "sales": 100 * item + noise + random.normal(size=row_count)}
        )
        for store, noise in noises.items()
        for item in (1, 2, 3)
    ]
    return pd.concat(parts, ignore_index=True)


def make_shop(row_count):
    """Daily sales with weekly and annual seasons, two known-ahead covariates and a past covariate."""
    random, days = np.random.default_rng(0), np.arange(row_count)
    price, event = random.uniform(8, 12, row_count), random.choice(["none", "fair", "sale"], row_count)
    seasonal = 0.3 * np.sin(days * 2 * np.pi / 7) + 0.4 * np.sin(days * 2 * np.pi / 365.25)
    level = 5 + seasonal - 0.05 * price + 0.2 * (event == "sale") + 0.04 * random.normal(size=row_count)
    covariates = {"price": price, "event": event, "visits": random.normal(50, 5, row_count)}
    return pd.DataFrame({"ds": pd.date_range("2021-01-01", periods=row_count), "y": np.exp(level), **covariates})


def assert_outputs_match(session, outputs, forecast, spread):
    names = [output.name for output in session.get_outputs()]
    assert names == list(forecast.filter(like="forecast").columns)
    actual = np.stack([output.ravel() for output in outputs], 1)
    np.testing.assert_allclose(actual, forecast[names], rtol=0, atol=1e-4 * spread, equal_nan=False)


@contextmanager
def start_server(model_path):
    """Run `attncast serve` on a free loopback port, and yield its address and its process."""
    environment = {name: value for name, value in os.environ.items() if name != "ATTNCAST_TOKEN"}
    command = [*COMMAND, "serve", model_path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            announcement = server.stderr.readline()
            assert announcement.startswith("Serving"), announcement + server.stderr.read()
            yield announcement.split()[-1], server
        finally:
            server.terminate()
