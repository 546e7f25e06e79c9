"""The generated inputs and in-process calls of `performance.py`, which runs each in a process of its own."""

import statistics
import sys
import timeit

import numpy as np
import pandas as pd

SEASONS = {"MS": (12,), "D": (7,), "h": (24, 168)}
WARM_HISTORY_ROWS = 2048


def write_table(path, series_count, row_count, freq, covariate_count):
    """Seasonal profiles plus a random walk and noise. Covariates are noise, and extend one season past the target."""
    shape, rng = (int(series_count), int(row_count)), np.random.default_rng(0)
    values = 50 + 0.3 * rng.normal(size=shape) + 0.02 * rng.normal(size=shape).cumsum(1)
    for season in SEASONS[freq]:
        values += rng.normal(size=(shape[0], season))[:, np.arange(shape[1]) % season]
    timestamps = pd.date_range(end="2025-12-01", periods=shape[1], freq=freq)
    table = pd.DataFrame({"ds": np.tile(timestamps, shape[0]), "y": values.ravel().round(4)})
    if shape[0] > 1:
        table.insert(0, "unique_id", np.arange(shape[0]).repeat(shape[1]))
    if int(covariate_count):
        table = table.assign(
            **{f"x{index}": rng.normal(size=len(table)).round(4) for index in range(int(covariate_count))}
        )
        table.loc[len(table) - SEASONS[freq][0] :, "y"] = np.nan
    table.to_csv(path, index=False)


def time_predict(model_path, data_path, repeat_count):
    """Print the median seconds of `predict` on a loaded model, given each series' newest rows in memory."""
    import attncast

    forecaster, table = attncast.load(model_path), attncast.read(data_path)
    history = table if "unique_id" in table else table[-WARM_HISTORY_ROWS:]
    print(statistics.median(timeit.repeat(lambda: forecaster.predict(history), number=1, repeat=int(repeat_count))))


if __name__ == "__main__":
    {"write": write_table, "predict": time_predict}[sys.argv[1]](*sys.argv[2:])
