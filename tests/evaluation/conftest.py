import numpy as np
import pandas as pd
import pytest
from samples import make_frame


def make_weekly_series(rows, seed=0, scale=1.0):
    noise = np.random.default_rng(seed).normal(size=rows)
    return make_frame(scale * (50 + 10 * np.sin(2 * np.pi * np.arange(rows) / 7) + noise))


@pytest.fixture(scope="session")
def daily():
    return make_weekly_series(400)


@pytest.fixture(scope="session")
def shops():
    """Series of different length and scale, whose sales rise with a promotion that is known ahead."""
    parts = []
    for seed, (name, rows, scale) in enumerate([("big", 300, 100.0), ("small", 220, 1.0), ("new", 3, 1.0)]):
        part = make_weekly_series(rows, seed, scale)
        promotion = (np.random.default_rng(seed + 10).random(rows) < 0.3).astype(float)
        parts.append(part.assign(unique_id=name, y=part["y"] + 15 * scale * promotion, promotion=promotion))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def daily_file(daily, tmp_path):
    daily.to_csv(tmp_path / "daily.csv", index=False)
    return str(tmp_path / "daily.csv")
