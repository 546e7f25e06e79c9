"""Summary statistics of a panel, for inspecting the data before training."""

from typing import Any

import numpy as np

from attncast.data.panel import Panel
from attncast.data.seasonality import compute_moving_mean, compute_phase_means, remove_linear_trend

OUTLIER_SIGMAS = 5
MAX_SERIES = 200  # for which the trend and the outliers are computed


def compute_profile(panel: Panel, periods: tuple[int, ...]) -> dict[str, Any]:
    """Values, gaps, trend and outliers. The trend is the median slope of the series, per step."""
    values = panel.values[panel.get_visible_indices()]
    missing = np.isnan(values)
    gaps = np.diff(np.flatnonzero(np.diff(missing, prepend=False, append=False)))[::2]
    sample = map(panel.get_values, range(min(panel.series_count, MAX_SERIES)))
    series = {index: row for index, row in enumerate(sample) if np.isfinite(row).sum() >= 8}
    outliers = [panel.starts[index] + _find_outliers(row, periods) for index, row in series.items()]
    first_outliers = [position for positions in outliers for position in positions[:5]][:5]
    return {
        "values": {
            "count": int((~missing).sum()),
            "min": float(np.nanmin(values)),
            "mean": float(np.nanmean(values)),
            "max": float(np.nanmax(values)),
        },
        "gaps": {"count": len(gaps), "steps": int(missing.sum()), "longest": int(gaps.max(initial=0))},
        "trend": float(np.median([_compute_slope(row) for row in series.values()])) if series else None,
        "outliers": {
            "count": sum(map(len, outliers)),
            "series_checked": len(series),
            "first": panel.calendar.to_timestamps(first_outliers).astype(str).tolist(),
        },
    }


def _compute_slope(values: np.ndarray) -> float:
    line = values - remove_linear_trend(values)
    first, last = np.flatnonzero(~np.isnan(values))[[0, -1]]
    return float((line[last] - line[first]) / (last - first))


def _find_outliers(values: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Rows over OUTLIER_SIGMAS robust standard deviations from the local level plus the seasons."""
    residuals = remove_linear_trend(values)
    residuals -= compute_moving_mean(residuals, max((25, *periods)))
    for period in periods:
        residuals -= compute_phase_means(residuals, period)
    distance = np.abs(residuals - np.nanmedian(residuals))
    sigma = max(np.nanquantile(distance, 0.9) / 1.645, 1e-9 * np.nanmax(np.abs(values)))
    return np.flatnonzero(distance > OUTLIER_SIGMAS * sigma)
