"""Forecast evaluation: baselines, metrics, backtests, model comparison and hyperparameter search."""
