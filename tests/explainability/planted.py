"""Generated series with a known structure."""

import numpy as np
import pandas as pd
from samples import make_frame

START = pd.Timestamp("2024-01-01")


def make_hourly_frame(values):
    return make_frame(values, "h", START)


def make_panel_frame(series):
    return pd.concat([make_hourly_frame(values).assign(unique_id=name) for name, values in series.items()])


def generate_noise(row_count, seed=0):
    return np.random.default_rng(seed).normal(size=row_count)


def generate_seasonal(row_count=1500, seed=0):
    """A daily sine wave plus unit noise."""
    return 50 + 10 * np.sin(np.arange(row_count) * 2 * np.pi / 24) + generate_noise(row_count, seed)


def generate_autoregressive(lag, row_count=2000):
    """Each value is 0.9 times the one `lag` steps before it, plus noise."""
    values = generate_noise(row_count)
    for row in range(lag, row_count):
        values[row] += 0.9 * values[row - lag]
    return values
