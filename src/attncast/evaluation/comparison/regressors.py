"""scikit-learn regressors as forecasters: from the networks' window and the covariates to every step ahead."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from attncast.config.settings import Settings
from attncast.data.covariates import Covariate
from attncast.data.dataset import Dataset
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan, choose_plan
from attncast.data.splits import find_observed_indices, subsample_indices
from attncast.data.windows import cut_values
from attncast.errors import DataError
from attncast.evaluation.folds import Columns, Predictor
from attncast.evaluation.metrics import compute_variances

REGRESSOR_NAMES = ("svr", "random-forest")
MAX_WINDOWS = {"svr": 1500, "random-forest": 5000}  # their time grows faster than the number of windows
MAX_FEATURE_VALUES = 20_000_000


def build_regressor(model: Any) -> Any:
    """An unfitted copy of `model`, or the built-in regressor of that name."""
    from sklearn.base import clone

    if not isinstance(model, str):
        return clone(model, safe=False)
    if model == "svr":
        from sklearn.svm import SVR

        return SVR()
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(max_features="sqrt", min_samples_leaf=2)


def list_seed_parameters(regressor: Any) -> list[str]:
    """The `random_state` parameters that are unset, those of a pipeline's steps included."""
    parameters = regressor.get_params() if hasattr(regressor, "get_params") else {}
    return [name for name, value in parameters.items() if name.endswith("random_state") and value is None]


def fit_regressor(model: Any, settings: Settings, training: Dataset) -> Predictor:
    """Fit on windows of `training` that are centred on their mean, in units of their series' standard deviation."""
    panel, plan = training.panel, choose_plan(training.panel, settings)
    deviations = np.sqrt(compute_variances(panel))
    known = pd.DataFrame(panel.covariates[panel.get_visible_indices()])
    moments = known.mean().to_numpy(), known.std().replace(0, 1).to_numpy()

    def build_features(source: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        windows = _cut_filled_windows(source, origins, plan.windows[-1])
        levels, scales = windows.mean(1, keepdims=True), deviations[origins.series, None]
        scales = np.where(scales > 0, scales, windows.std(1, keepdims=True))
        scales[scales == 0] = 1
        covariates = _cut_covariates(source, origins, plan, training.covariates, *moments)
        return np.hstack([(windows - levels) / scales, *covariates]), levels, scales

    indices = find_observed_indices(
        panel, np.ones_like(panel.lengths), panel.lengths - plan.output_length + 1, settings.stride
    )
    if len(complete := indices[panel.to_origins(indices).rows >= plan.windows[-1]]) >= len(indices) / 2:
        indices = complete
    max_count = MAX_FEATURE_VALUES // (plan.windows[-1] + plan.output_length * (1 + len(training.covariates)))
    origins = panel.to_origins(subsample_indices(indices, MAX_WINDOWS[model] if isinstance(model, str) else max_count))
    targets = pd.DataFrame(cut_values(panel, origins, plan.output_length)).interpolate(axis=1).to_numpy()
    if origins.size < 2:
        raise DataError(t"A regressor needs more training rows than the {plan.output_length} steps that it forecasts.")
    features, levels, scales = build_features(panel, origins)
    regressor = _adapt_regressor(model, settings.seed, plan.horizon)
    scaled = (targets[:, plan.gap :] - levels) / scales
    regressor.fit(features, scaled if plan.horizon > 1 else scaled[:, 0])

    def predict_origins(source: Panel, test_origins: Origins) -> Columns:
        if not test_origins.size:
            return {"forecast": np.zeros((0, plan.output_length))}
        test_features, test_levels, test_scales = build_features(source, test_origins)
        forecast = np.reshape(regressor.predict(test_features), (-1, plan.horizon)) * test_scales + test_levels
        return {"forecast": np.pad(forecast, ((0, 0), (plan.gap, 0)))}

    return predict_origins


def _adapt_regressor(model: Any, seed: int, horizon: int) -> Any:
    """A seeded copy, with one regressor for each step if it has a single output."""
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.utils import get_tags

    regressor = build_regressor(model)
    if names := list_seed_parameters(regressor):
        regressor.set_params(**dict.fromkeys(names, seed))
    if horizon == 1 or not hasattr(regressor, "__sklearn_tags__") or get_tags(regressor).target_tags.multi_output:
        return regressor
    return MultiOutputRegressor(regressor)


def _cut_filled_windows(panel: Panel, origins: Origins, length: int) -> np.ndarray:
    """The `length` values before each origin, with gaps filled from within the window, or by the last value."""
    windows = pd.DataFrame(cut_values(panel, Origins(origins.series, origins.rows - length), length))
    filled = windows.ffill(axis=1).bfill(axis=1).to_numpy()
    last_values = cut_values(panel, Origins(origins.series, panel.find_last_observed(origins) - 1), 1)
    return np.where(np.isnan(filled), last_values, filled)


def _cut_covariates(
    panel: Panel,
    origins: Origins,
    plan: Plan,
    covariates: Sequence[Covariate],
    means: np.ndarray,
    deviations: np.ndarray,
) -> list[np.ndarray]:
    """Each covariate in the last row before the origin and, if known ahead, in the rows to forecast."""
    features = []
    for column, covariate in enumerate(covariates):
        offsets = np.array([-1, *range(plan.gap, plan.output_length)] if covariate.role == "future" else [-1])
        rows = np.minimum(origins.rows[:, None] + offsets, np.diff(panel.bounds)[origins.series, None] - 1)
        values = panel.filled_covariates[panel.bounds[origins.series, None] + rows, column]
        if covariate.categories is None:
            features.append(np.nan_to_num((values - means[column]) / deviations[column]))
        else:
            features += [values == code for code in range(len(covariate.categories))]
    return features
