"""`attncast.compare`: a study of several models and settings on the same origins."""

from attncast.evaluation.comparison.result import ComparisonResult
from attncast.evaluation.comparison.study import compare

__all__ = ["ComparisonResult", "compare"]
