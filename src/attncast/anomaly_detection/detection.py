"""The search for anomalies: a screen ranks all rows, and a model of each half of the data scores the other half."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from attncast.anomaly_detection.scorer import AnomalyScorer, count_earlier_values, get_min_history
from attncast.anomaly_detection.screen import Screen, screen_rows
from attncast.config.keywords import ForecasterKeywords
from attncast.config.options import resolve_options
from attncast.config.settings import Settings
from attncast.data.covariates import Covariate
from attncast.data.loading import load_dataset
from attncast.data.panel import Panel
from attncast.data.plan import Plan, choose_plan
from attncast.data.scalers import choose_transform
from attncast.errors import DataError
from attncast.evaluation.folds import scale_progress
from attncast.forecast_request import add_id_columns
from attncast.pipeline.fit import fit_model
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.runtime import isolate_call
from attncast.translation import translate

FIXED_SETTINGS = {"horizon": 1, "lead": 1, "mean": False}


@isolate_call
def find_anomalies(
    data: Any, *, threshold: float = 4.0, progress: Progress = ignore_progress, **options: Unpack[ForecasterKeywords]
) -> pd.DataFrame:
    """Find the rows that lie far from their one-step forecast.

    Args:
        data: A table, Series, array or file path, as for `Forecaster.fit`.
        threshold: How many standard deviations from its forecast make a row an anomaly.
        progress: Called with the completed fraction, from 0 to 1.
        **options: Any keyword of `Forecaster` but `horizon`, `lead` and `mean`.

    Returns:
        [unique_id], ds, y, forecast, its intervals, `score` (signed standard deviations) and `attention-shift`
        (the fraction of the next forecast's attention that the row moves). Notes are in `attrs["notes"]`.
    """
    if not (isinstance(threshold, int | float | np.number) and 2 <= threshold < np.inf):
        raise DataError(t"threshold is a number of standard deviations from 2 up, such as 4, not {threshold!r}.")
    if name := next((name for name in FIXED_SETTINGS if name in options), None):
        raise DataError(t"Anomalies are scored against the median one step ahead, so leave out {name}.")
    settings, read_options = resolve_options(options)
    settings = settings.model_copy(update=FIXED_SETTINGS)
    dataset = load_dataset(data, settings, read_options)
    panel, covariates, notes = dataset.panel, dataset.covariates, dataset.notes
    del dataset  # its parsed rows take more memory than the panel
    table = _cross_score(panel, covariates, settings, threshold, progress)
    table.attrs["notes"] = [*notes, *table.attrs["notes"]]
    return table


def _cross_score(
    panel: Panel, covariates: tuple[Covariate, ...], settings: Settings, threshold: float, progress: Progress
) -> pd.DataFrame:
    plan, middle = choose_plan(panel, settings), panel.lengths // 2
    screen = _screen_panel(panel, covariates, plan, settings)
    # Extreme values would spoil training, and can hide a season.
    clean = panel.mask_values(np.flatnonzero(screen.is_extreme))
    if screen.is_extreme.any() and plan.periods != (plan := choose_plan(clean, settings)).periods:
        screen = _screen_panel(panel, covariates, plan, settings)
    min_history = get_min_history(plan)
    is_scored = ~np.isnan(panel.values) & (count_earlier_values(panel) >= min_history)
    is_early = np.zeros_like(is_scored)
    is_early[panel.mask_from(middle).get_visible_indices()] = True
    if not (is_scored & is_early).any():
        raise DataError(
            t"Finding anomalies needs over {min_history} values in the first half of a series, since each half "
            t"is scored by a model of the other. Give a longer history."
        )
    halves = (clean.slice_rows(middle, np.diff(panel.bounds)), is_early), (clean.mask_from(middle), ~is_early)
    tables = []
    for half, (training, is_held_out) in enumerate(halves):
        model = fit_model(training, settings, covariates, plan, scale_progress(progress, half, 2)).model
        indices = np.flatnonzero(is_scored & is_held_out)
        tables.append(AnomalyScorer(model, panel, threshold, screen).find_anomalies(indices))
    table = add_id_columns(pd.concat(tables).sort_index().reset_index(drop=True), panel.schema)
    note = translate(t"The first {min_history} values of a series are not scored.")
    table.attrs = {"judged": int(is_scored.sum()), "notes": [note]}
    return table


def _screen_panel(panel: Panel, covariates: tuple[Covariate, ...], plan: Plan, settings: Settings) -> Screen:
    transform = choose_transform(panel, plan, settings)
    return screen_rows(replace(panel, values=transform(panel.values)) if transform else panel, plan.periods, covariates)
