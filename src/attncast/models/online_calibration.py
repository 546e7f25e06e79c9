"""Tracking a model's errors after its fit: adaptive conformal intervals, and drift.

Each new row adjusts the interval width: up where the row fell outside, and slightly down where it fell inside.
The adjustments cancel only at the nominal coverage, whatever the errors' distribution.
"""

from typing import NamedTuple

import numpy as np

from attncast.models.blend import compute_step_basis
from attncast.models.quantile_grid import QUANTILE_GRID

GAIN = 0.1  # of the log width, for one row at the first step ahead
GAIN_DECAY = 0.15  # exponent of the output length: errors at far steps are correlated, so each counts less
CROSS_GAIN = 0.25  # weight of the first step's errors in the last step's width, and the reverse
WIDTH_LIMITS = (0.25, 50.0)  # relative to the fitted width
LOWER_INDICES = np.flatnonzero((QUANTILE_GRID > 0.02) & (QUANTILE_GRID < 0.25))  # of the 60% to 95% intervals
DRIFT_THRESHOLD = 1.5  # recent errors over the earlier ones
MAX_ERROR_RATIO = 8.0  # of a single error, so that one outlier is not reported as drift


class OnlineState(NamedTuple):
    """The state that one update passes to the next."""

    first_untrained: np.ndarray  # (series,) grid position from which the weights have seen no row
    typical_spreads: np.ndarray  # (series,) the windows' mean spread in the backtest, or NaN while unknown
    typical_errors: np.ndarray  # (output_length,) the backtest's mean absolute error, in those spreads
    log_widths: np.ndarray  # (2,) log of the width over the fitted one, at the first and last step
    error_ratio: np.ndarray  # () recent errors over the backtest's


class OnlineResiduals(NamedTuple):
    """Errors of forecasts for new rows, in any order."""

    positions: np.ndarray  # of the row on the grid
    steps: np.ndarray  # ahead, from 0
    scores: np.ndarray  # conformity scores
    errors: np.ndarray  # absolute
    typical_errors: np.ndarray  # the backtest's, or NaN
    weight: float  # fraction of the panel's series that each error represents


def get_recent_row_count(output_length: int) -> int:
    return max(30, 3 * output_length)


def adapt_intervals(
    state: OnlineState, score_quantiles: np.ndarray, residuals: OnlineResiduals
) -> tuple[OnlineState, np.ndarray]:
    """Apply `residuals` row by row to `state` and to `score_quantiles` (output_length, grid)."""
    output_length, typical = len(score_quantiles), residuals.typical_errors
    basis = compute_step_basis(output_length).T
    gains = GAIN * np.array([1, output_length**-GAIN_DECAY]) * (basis + CROSS_GAIN) / (basis + CROSS_GAIN).sum(0)
    fitted = score_quantiles / np.exp(basis @ state.log_widths)[:, None]
    log_widths, error_ratio = [state.log_widths], float(state.error_ratio)

    ratios = np.minimum(residuals.errors, MAX_ERROR_RATIO * typical) / np.maximum(typical, 1e-300)
    forgetting_rate = residuals.weight / (output_length * get_recent_row_count(output_length))
    order = np.argsort(residuals.positions, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(residuals.positions[order])) + 1):
        steps = residuals.steps[indices]
        scores, bounds = (residuals.scores[indices] / np.exp(basis[steps] @ log_widths[-1]))[:, None], fitted[steps]
        is_outside = (scores < bounds[:, LOWER_INDICES]) | (scores > bounds[:, -1 - LOWER_INDICES])
        excess = (is_outside - 2 * QUANTILE_GRID[LOWER_INDICES]).mean(1)
        log_widths.append(np.clip(log_widths[-1] + residuals.weight * excess @ gains[steps], *np.log(WIDTH_LIMITS)))
        error_ratio += forgetting_rate * np.nansum(ratios[indices] - error_ratio)
    # After a large update the width stays for as many rows, so average it over the update's second half.
    mean_log_widths = np.mean(log_widths[(len(log_widths) + 1) // 2 :], axis=0)
    state = state._replace(log_widths=mean_log_widths, error_ratio=np.array(error_ratio))
    return state, fitted * np.exp(basis @ mean_log_widths)[:, None]
