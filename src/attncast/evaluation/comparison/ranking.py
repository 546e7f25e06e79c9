"""Ranking the models of one test, and testing each against the best."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.evaluation.folds import Folds
from attncast.evaluation.metrics import adjust_p_values, compute_z_score
from attncast.translation import translate

SIGNIFICANCE_LEVEL = 0.05


class ModelLosses(NamedTuple):
    """One model's losses in a backtest."""

    values: np.ndarray  # (origins, horizon), averaged over seeds
    seed_means: list[float]

    @property
    def error(self) -> float:
        return float(np.mean(self.seed_means))

    @property
    def spread(self) -> float:
        """The standard deviation of the error between seeds; NaN for a single run."""
        return float(pd.Series(self.seed_means).std())


def rank_models(losses: Mapping[str, ModelLosses], folds: Folds) -> pd.DataFrame:
    """`error`, `spread`, `p` and `against_best` by label, with the lowest error first."""
    ranked = dict(sorted(losses.items(), key=lambda item: item[1].error))
    best, *others = ranked.values()
    p_values = adjust_p_values(np.array([compute_p_value(other, best, folds) for other in others]))
    # Erratic errors widen a test's variance, which must not make a model look better than one with less error.
    p_values = np.minimum.accumulate(p_values)
    is_significant = [p_values < SIGNIFICANCE_LEVEL, p_values >= SIGNIFICANCE_LEVEL]
    columns = {
        "error": [model.error for model in ranked.values()],
        "spread": [model.spread for model in ranked.values()],
        "p": [np.nan, *p_values],
        "against_best": ["best", *np.select(is_significant, ["worse", "may be chance"], "untested")],
    }
    return pd.DataFrame(columns, pd.Index(ranked, name="model"))


def compute_p_value(first: ModelLosses, second: ModelLosses, folds: Folds) -> float:
    """The two-sided p-value of the difference in error, from the variance over test rows and over seeds."""
    z_score = compute_z_score(first.values - second.values, folds.origins, folds.plan.output_length)
    if z_score is None:
        return math.nan
    if not z_score or math.isclose(first.error, second.error):
        return 1.0
    difference = abs(first.error - second.error)
    seed_variance = np.nansum([model.spread**2 / len(model.seed_means) for model in (first, second)])
    return math.erfc(difference / math.sqrt(2 * ((difference / z_score) ** 2 + seed_variance)))


def describe_ranking(ranking: pd.DataFrame) -> str:
    best, labels = ranking.index[0], ranking["against_best"]
    if (labels == "untested").any():
        return translate(t"The test is too short to be sure: {best} has the least error.")
    if others := ", ".join(ranking.index[labels == "may be chance"]):
        return translate(t"{best} has the least error, but its lead over {others} may be chance.")
    return translate(t"{best} has the least error, by more than noise.")
