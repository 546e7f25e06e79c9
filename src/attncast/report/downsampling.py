"""Min-max downsampling, which keeps the envelope of a long series."""

import numpy as np

MAX_POINTS = 2000


def downsample(values: np.ndarray, max_count: int = MAX_POINTS) -> np.ndarray:
    """The indices of each bucket's minimum and maximum. A bucket with no value stays a gap."""
    if len(values) <= max_count:
        return np.arange(len(values))
    buckets = _split_buckets(values, max_count // 2, np.nan)
    missing, starts = np.isnan(buckets), np.arange(0, buckets.size, buckets.shape[1])
    minima, maxima = np.where(missing, np.inf, buckets).argmin(1), np.where(missing, -np.inf, buckets).argmax(1)
    return np.unique([starts + minima, starts + maxima])


def downsample_gaps(values: np.ndarray, max_count: int = MAX_POINTS // 4) -> np.ndarray:
    """The index of the first NaN in each bucket that has one."""
    missing = _split_buckets(np.isnan(values), max_count, False)
    return (np.arange(0, missing.size, missing.shape[1]) + missing.argmax(1))[missing.any(1)]


def _split_buckets(values: np.ndarray, max_count: int, padding: float) -> np.ndarray:
    width = -(-len(values) // max_count)
    return np.pad(values, (0, -len(values) % width), constant_values=padding).reshape(-1, width)
