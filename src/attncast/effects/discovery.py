"""Searches the residuals for recurring days, and for lags of the past-only covariates, that deserve a term."""

import numpy as np
import torch

from attncast.effects.features import compute_modulator
from attncast.effects.regression import MAE_TO_SIGMA, Regression
from attncast.effects.terms import CovariateBasis, DayBasis, Term

MIN_DAY_Z_SCORE = 4.0  # among about 1,500 recurring days
MIN_LAG_Z_SCORE = 4.5
MAX_DAYS = 40  # in one search
MAX_LAG = 400
MAX_LAGS = 3  # of one covariate, in one search
WEEKDAY_RULE_WEIGHT = 0.7  # rules such as "the fourth Thursday" are less likely a priori than dates
MAX_STEP_DAYS = 7


def find_recurring_days(regression: Regression) -> list[DayBasis]:
    """The days whose residuals agree from one occurrence to the next, strongest first."""
    sample = regression.sample
    if not sample.steps_per_year or (calendar := sample.day_calendar).step_days > MAX_STEP_DAYS:
        return []
    days, daily_scores = score_days(regression)
    covered = calendar.step_bounds[0][days] + np.arange(calendar.step_days)[:, None]
    scores = {
        rule: np.max([_score_labels(labels[covered], *daily) for daily in daily_scores], 0)
        for rule, labels in calendar.recurring_labels.items()
    }
    candidates = [
        (-weighted[label], rule, int(label))
        for rule, weighted in (scores | _weight_weekday_rules(scores)).items()
        for label in np.flatnonzero(weighted > MIN_DAY_Z_SCORE**2)
    ]

    bases: list[DayBasis] = []
    is_taken = np.zeros(len(days), bool)
    for _, rule, label in sorted(candidates):
        is_active = (calendar.recurring_labels[rule][covered] == label).any(0)
        if len(bases) < MAX_DAYS and is_taken[is_active].mean() < 0.5:
            is_taken |= is_active
            bases.append(DayBasis(kind=rule, index=label))
    return bases


def _weight_weekday_rules(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The weekday rules' `scores` times their priors, which decide between rules that agree in the observed years.

    Public holidays favour "the last" for a Monday and "the fourth" for other weekdays. "The day after" is favoured
    only where the day before is special too.
    """
    nth, after, last = (scores[rule] for rule in ("nth_weekday", "after_nth_weekday", "last_weekday"))
    is_monday = np.arange(len(last)) % 7 == 0
    return {
        "nth_weekday": WEEKDAY_RULE_WEIGHT * nth,
        "after_nth_weekday": WEEKDAY_RULE_WEIGHT * after * np.where(np.resize(nth, len(after)) > after / 3, 1.1, 0.8),
        "last_weekday": WEEKDAY_RULE_WEIGHT * last * np.where(is_monday, 1.02, 0.98),
    }


def score_days(regression: Regression) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The observed days' indices, and their scores for a change of level and, given weekdays, for a rest day."""
    sample, gains = regression.sample, [regression.sensitivity]
    days = np.unique(sample.day_indices[regression.observed > 0])
    if sample.has_weekdays:  # a day off changes little on a day that is off anyway
        contrast = compute_modulator("rest_day", torch.tensor(sample.clock), regression.contrasts)[..., 0]
        gains.append(regression.sensitivity * contrast.numpy())
    return days, [_project_residuals(regression, gain, days) for gain in gains]


def _project_residuals(regression: Regression, gain: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `days`: the z-score of its residuals along `gain`, and the square root of its weight."""
    indices, gain = regression.sample.day_indices.ravel(), gain.ravel() / (np.abs(gain).max() or 1)
    weights, sums = (np.bincount(indices, gain * part)[days] for part in (gain, regression.residuals.ravel()))
    roots = np.sqrt(weights) * (weights > 0.02 * weights.mean())
    scores = np.divide(sums, roots, out=np.zeros_like(sums), where=roots > 0)
    return scores / (MAE_TO_SIGMA * np.abs(scores).sum() / max(np.count_nonzero(roots), 1) + 1e-3), roots


def _score_labels(labels: np.ndarray, scores: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Each label's squared t-statistic. Its variance includes the disagreement between the label's occurrences."""
    parts = roots > 0, roots**2, roots * scores, scores**2
    count, weight, total, squares = (np.bincount(labels.ravel() + 1, np.tile(part, len(labels))) for part in parts)
    explained = total**2 / (weight + 1e-300)
    disagreement = np.maximum(squares - explained, 0) / np.maximum(count - 1, 1)
    return (explained / (1 + disagreement) * (1 - 1 / np.maximum(count, 1)))[1:]


def find_leading_lags(regression: Regression, basis: CovariateBasis) -> list[Term]:
    """Terms for the lags at which a past-only covariate correlates with the whitened residuals."""
    sample = regression.sample
    (values,), residuals, _ = regression.whiten_design(sample.get_basis(basis))
    lags = np.arange(1, min(sample.plan.lookback // 2, MAX_LAG, values.shape[1] // 4) // sample.stride + 1)
    z_scores = np.abs([np.einsum("st,st", residuals[:, lag:], values[:, :-lag]) for lag in lags])
    z_scores = z_scores / (np.linalg.norm(values) + 1e-30)
    strongest = [index for index in np.argsort(-z_scores)[:MAX_LAGS] if z_scores[index] > MIN_LAG_Z_SCORE]
    return [Term(basis=basis.model_copy(update={"lag": int(lags[index]) * sample.stride})) for index in strongest]
