"""Explanations of a forecast: attention, gates, masking and covariate importance."""

from attncast.explainability.explanation import Explanation, explain_forecasts

__all__ = ["Explanation", "explain_forecasts"]
