"""Splits a series into its trend, its seasons, the effects and a remainder."""

import copy

import numpy as np
import pandas as pd
import torch

from attncast.data.panel import Panel
from attncast.data.seasonality import MAX_ROWS, compute_moving_mean, compute_phase_means, smooth_cycles
from attncast.effects.model import EffectModel
from attncast.effects.sample import cut_series

SEASON_CYCLES = 8  # on each side of a row
MIN_TREND_FRACTION = 0.02  # of the rows, in the trend's moving mean


def decompose_series(effects: EffectModel, panel: Panel, series_index: int) -> pd.DataFrame:
    """For the newest rows: ds, y, trend, a `season-N` for each season, effects and remainder, which add up to y."""
    row_count = int(panel.find_last_observed(panel.get_end_origins())[series_index])
    length, plan = min(row_count, MAX_ROWS), effects.plan
    windows = cut_series(panel, np.array([series_index]), length, plan, effects.covariates)
    values = windows.history[0]
    terms = tuple((term, coefficients) for term, coefficients in effects.fitted.terms if not term.is_annual)
    effects = copy.copy(effects)
    effects.set_fitted(effects.fitted.model_copy(update={"terms": terms}))
    adjustment = effects.compute_total(*map(torch.tensor, (windows.clock, windows.future, windows.past)))
    factor, offset = (part[0].numpy() for part in adjustment)
    adjusted = adjustment.remove_from(torch.tensor(windows.history))[0].numpy()

    seasons = {f"season-{size}": size for size in plan.periods if 2 * size <= length}
    year = panel.calendar.get_cycle_lengths().get("year", np.inf)
    has_year = any(name == "year" and size not in plan.periods for size, name in plan.seasons) and 2 * year <= length
    width = round(max([*seasons.values(), year if has_year else 3, MIN_TREND_FRACTION * length]))
    components = {"trend": pd.Series(compute_moving_mean(adjusted, width)).ffill().bfill().to_numpy()}
    residuals = adjusted - components["trend"]
    if has_year:
        components["season-year"] = compute_phase_means(compute_moving_mean(residuals, round(year / 26)), year)
        residuals = residuals - components["season-year"]
    for name, size in seasons.items():
        components[name] = smooth_cycles(np.nan_to_num(residuals), np.isfinite(residuals) * 1.0, size, SEASON_CYCLES)
        residuals = residuals - components[name]
    baseline = sum(components.values())
    components["effects"] = baseline * (factor - 1) + offset
    timestamps = panel.calendar.to_timestamps(panel.starts[series_index] + np.arange(row_count - length, row_count))
    return pd.DataFrame({"ds": timestamps, "y": values, **components, "remainder": values - sum(components.values())})
