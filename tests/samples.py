"""Small generated series that many tests share."""

import numpy as np
import pandas as pd

QUICK = {"steps": 24}  # for properties that do not depend on how well the networks are trained


def make_frame(values, freq="D", start="2020-01-01", **columns):
    return pd.DataFrame({"ds": pd.date_range(start, periods=len(values), freq=freq), "y": values, **columns})


def make_wave(row_count, season=7, noise=0.3, seed=0, level=50.0):
    """A fixed seasonal pattern with a standard deviation of 3, plus normal noise."""
    rng = np.random.default_rng(seed)
    pattern = np.sin(np.arange(season) * 2 * np.pi / season) + 0.5 * rng.normal(size=season)
    return level + 3 * np.resize(pattern / pattern.std(), row_count) + noise * rng.normal(size=row_count)


def make_panel(**series):
    frames = [make_frame(values).assign(unique_id=name) for name, values in series.items()]
    return pd.concat(frames, ignore_index=True)


def get_forecast_values(forecast):
    return forecast.filter(like="forecast").to_numpy()
