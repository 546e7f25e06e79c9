"""ARIMA and ETS from statsforecast, backtested on the same origins as the other models."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from attncast.data.dataset import Dataset
from attncast.data.panel import Origins, Panel
from attncast.errors import import_extra
from attncast.evaluation.baselines import forecast_seasonal_naive
from attncast.evaluation.folds import Columns, Folds, Predictor
from attncast.pipeline.quantiles import QuantileColumns
from attncast.pipeline.trainer import Progress

STATISTICAL_MODELS = ("arima", "ets")
MAX_MODELLED_SEASON = 12  # seasonal ARIMA takes minutes beyond it, so STL removes longer seasons
HISTORY_ROWS, HISTORY_SEASONS = 1000, 6  # a model reads the longer of the two


def is_statistical(model: Any) -> bool:
    return isinstance(model, str) and model in STATISTICAL_MODELS


def import_statsforecast() -> ModuleType:
    return import_extra("statsforecast.models", "stats")


def forecast_statistical_model(name: str, folds: Folds, levels: tuple[float, ...]) -> tuple[Columns, int]:
    """Fit a model for each series and split, and apply it at every origin.

    Also returns the number of origins where that failed, and the naive forecast was used.
    """
    plan, columns = folds.plan, QuantileColumns.from_levels(levels).names
    row_count = max(HISTORY_ROWS, HISTORY_SEASONS * max(plan.periods, default=1))

    def fit_series(training: Dataset, _: Progress) -> Predictor:
        @cache
        def get_model(series: int) -> Any:
            values = training.panel.get_values(series)[-row_count:]
            with _ignore_failure():
                model = _build_model(name, [period for period in plan.periods if 2 * period < len(values)])
                return model.fit(_fill_gaps(values))
            return None

        def predict_origins(panel: Panel, origins: Origins) -> Columns:
            values = np.full((len(columns), origins.size, plan.output_length), np.nan)
            for index, (series, row) in enumerate(zip(*origins, strict=True)):
                with _ignore_failure():
                    history = _fill_gaps(panel.get_values(series)[:row][-row_count:])
                    forecast = get_model(series).forward(history, plan.output_length, level=sorted(levels) or None)
                    keys = ["mean", *(f"{side}-{level}" for level in sorted(levels) for side in ("lo", "hi"))]
                    values[:, index] = [forecast[key] for key in keys]
            return dict(zip(columns, values, strict=True))

        return predict_origins

    forecasts = folds.forecast_origins(fit_series, folds.settings)
    failed = ~np.isfinite(forecasts["forecast"]).all(1, keepdims=True)
    naive = forecast_seasonal_naive(folds.dataset.panel, folds.origins, 1, plan.output_length)
    return {column: np.where(failed, naive, values) for column, values in forecasts.items()}, int(failed.sum())


@contextmanager
def _ignore_failure() -> Iterator[None]:
    """statsforecast raises bare Exception, among others, for a series that it cannot fit."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        yield


def _build_model(name: str, periods: list[int]) -> Any:
    models = import_statsforecast()
    if len(periods) > 1 or max(periods, default=1) > MAX_MODELLED_SEASON:
        return models.MSTL(periods, models.AutoARIMA() if name == "arima" else models.AutoETS(model="ZZN"))
    model_class = models.AutoARIMA if name == "arima" else models.AutoETS
    return model_class(season_length=max(periods, default=1))


def _fill_gaps(values: np.ndarray) -> np.ndarray:
    """Interpolate within `values` only, so that no row after an origin affects its history."""
    observed = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), observed, values[observed])
