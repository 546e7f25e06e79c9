"""The bounds of the training, validation and test parts, and the forecast origins within them."""

import numpy as np

from attncast.data.panel import Origins, Panel

MIN_TRAINING_ROWS = 4  # that a series keeps before any row is held out
GOLDEN_RATIO_CONJUGATE = 0.618034


def compute_split_lengths(lengths: np.ndarray, fraction: float, output_length: int) -> np.ndarray:
    """Each series' row count after holding out its last `fraction`, or one forecast if that is longer."""
    if fraction == 0:
        return lengths
    held_out = np.maximum(np.round(fraction * lengths), np.minimum(output_length, lengths // 3)).astype(int)
    return np.minimum(lengths, np.maximum(lengths - held_out, MIN_TRAINING_ROWS))


def find_observed_indices(panel: Panel, first: np.ndarray, stop: np.ndarray, stride: int = 1) -> np.ndarray:
    """Flat indices of the rows from `first` up to `stop` that hold a value and follow an earlier value."""
    indices = panel.get_flat_indices(np.maximum(first, 1), np.minimum(stop, panel.lengths))
    indices = indices[~np.isnan(panel.values[indices])]
    series_starts = np.unique(np.searchsorted(indices, panel.bounds[:-1]))
    series_starts = series_starts[series_starts < len(indices)]
    has_no_history = panel.find_last_observed(panel.to_origins(indices[series_starts])) == 0
    return np.delete(indices, series_starts[has_no_history])[::stride]


def subsample_indices(indices: np.ndarray, max_count: int) -> np.ndarray:
    """At most `max_count` evenly spread indices, jittered because a fixed stride could alias a season."""
    if len(indices) <= max_count:
        return indices
    jitter = (np.arange(max_count) * GOLDEN_RATIO_CONJUGATE) % 1
    return indices[np.unique(((np.arange(max_count) + jitter) * len(indices) / max_count).astype(int))]


def select_rolling_origins(panel: Panel, first: np.ndarray, output_length: int, max_count: int) -> Origins:
    """Up to `max_count` evenly spread origins per series from row `first`, with complete forecasts if they fit."""
    last = np.maximum(panel.lengths - output_length, first)
    counts = np.where(first < panel.lengths, np.minimum(last - first + 1, max_count), 0)
    series = np.repeat(np.arange(panel.series_count), counts)
    from_end = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
    origins = Origins(series, last[series] - from_end * (last - first)[series] // np.maximum(counts[series] - 1, 1))
    return origins.take(panel.find_last_observed(origins) > 0)
