"""Forecast a column of numbers with GRU and LSTM attention networks."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attncast.anomaly_detection import find_anomalies as anomalies
    from attncast.errors import AmbiguityError, DataError
    from attncast.evaluation.backtest import backtest
    from attncast.evaluation.comparison import compare
    from attncast.evaluation.tuning import tune
    from attncast.forecaster import Forecaster, load
    from attncast.io import read
    from attncast.per_series.model_directory import load_per_series
    from attncast.per_series.runner import fit_per_series
    from attncast.scoring import score_forecasts

__version__ = "0.2.0"
__all__ = [
    "AmbiguityError",
    "DataError",
    "Forecaster",
    "anomalies",
    "backtest",
    "compare",
    "fit_per_series",
    "load",
    "load_per_series",
    "read",
    "score_forecasts",
    "tune",
]

# Exports are imported on first use, so that `--help` and `inspect` never import torch.
_EXPORT_PATHS = {
    "AmbiguityError": "errors.AmbiguityError",
    "DataError": "errors.DataError",
    "Forecaster": "forecaster.Forecaster",
    "anomalies": "anomaly_detection.find_anomalies",
    "backtest": "evaluation.backtest.backtest",
    "compare": "evaluation.comparison.compare",
    "fit_per_series": "per_series.runner.fit_per_series",
    "load": "forecaster.load",
    "load_per_series": "per_series.model_directory.load_per_series",
    "read": "io.read",
    "score_forecasts": "scoring.score_forecasts",
    "tune": "evaluation.tuning.tune",
}

if not TYPE_CHECKING:  # a visible `__getattr__` would make a type checker accept any name

    def __getattr__(name: str) -> object:
        if name not in _EXPORT_PATHS:
            raise AttributeError(f"module 'attncast' has no attribute {name!r}")
        module_name, _, attribute = _EXPORT_PATHS[name].rpartition(".")
        return getattr(importlib.import_module(f"attncast.{module_name}"), attribute)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
