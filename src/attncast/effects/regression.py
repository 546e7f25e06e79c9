"""The regression of the target on the terms, around a local baseline that absorbs the level and the seasons.

The model is `target = baseline + effect` or `target = baseline * exp(effect)`. The baseline is a moving mean of the
rows at the same phase, so it is profiled out by applying that filter to the design too. Each pass is one
Gauss-Newton step with robust, heteroscedastic weights, after removing the residuals' AR(1) correlation.
"""

from collections.abc import Container, Hashable

import numpy as np

from attncast.data.seasonality import smooth_cycles
from attncast.effects.features import compute_weekly_contrasts
from attncast.effects.hierarchical_bayes import FamilyPrior, fit_group_families
from attncast.effects.sample import Sample
from attncast.effects.sparse_bayes import fit_sparse_groups
from attncast.effects.terms import Term

BASELINE_CYCLES = 3  # on each side of a row
SCALE_CYCLES = 15
HUBER_THRESHOLD = 1.5  # in standard deviations
MAX_PERSISTENCE = 0.9
# Full whitening would learn only from step-to-step changes, which understate a noisy or slow covariate's effect.
MAX_COVARIATE_PERSISTENCE = 0.3
VARIANCE_INFLATION = 1.2  # tempers the likelihood, since no real effect is exactly constant over time
MIN_SLOPE = 0.25  # of the log link, so that a closure keeps its evidence as its factor goes to 0
MAX_LOG_FACTOR = 12.0
FOLD_COUNT = 5  # consecutive periods
MAX_HELD_OUT_LOSS = 0.25  # of a named term, which may occur in one fold only; any other must recur
MIN_HELD_OUT_GAIN = 2.5  # in log likelihood, of a term that was searched for
BLOCK_DAYS = 3  # or steps if those are longer, over which the whitened residuals may stay correlated
MAE_TO_SIGMA = 1.25
COMPLEXITY_RATIO = 0.35  # of the prior variance, for each unit of `Term.complexity`
MIN_FAMILY_EVIDENCE = 1.0  # a log Bayes factor


class Regression:
    """The current fit: `coefficients` by term, and the residuals that they leave."""

    def __init__(self, sample: Sample, is_observed: np.ndarray, is_multiplicative: bool) -> None:
        self.sample, self.is_multiplicative = sample, is_multiplicative
        self.observed = is_observed.astype(float)
        self.target = np.where(is_observed, sample.target, 0)
        self.weekly_profile = sample.compute_weekly_profile(is_multiplicative)
        self.contrasts, self.contrast_unit = compute_weekly_contrasts(self.weekly_profile)
        self.coefficients: dict[Term, np.ndarray] = {}
        self.penalties: dict[Term, float] = {}
        self._designs: dict[Term, np.ndarray] = {}
        self.robust_weights = self.observed
        self.set_coefficients({})

    def get_design(self, term: Term) -> np.ndarray:
        if term not in self._designs:
            self._designs[term] = self.sample.compute_design(term, self.contrasts)
        return self._designs[term]

    def compute_effect(self, terms: list[Term]) -> np.ndarray:
        parts = (np.tensordot(self.coefficients[term], self.get_design(term), 1) for term in terms)
        return sum(parts, np.zeros(self.target.shape))

    def set_coefficients(self, coefficients: dict[Term, np.ndarray]) -> None:
        self.coefficients = coefficients
        self.effect = self.compute_effect(list(coefficients))
        for _ in range(2):  # the second baseline ignores the outliers that the first one revealed
            self._update_residuals()

    def _update_residuals(self) -> None:
        period, observed = self.sample.period, self.observed
        factor = np.exp(self.effect.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)) if self.is_multiplicative else 1.0
        offset = 0.0 if self.is_multiplicative else self.effect
        self.baseline_weights = self.robust_weights * factor
        self.baseline = smooth_cycles((self.target - offset) / factor, self.baseline_weights, period, BASELINE_CYCLES)
        self.fitted = self.baseline * factor + offset
        self.errors = (self.target - self.fitted) * observed

        sizes = np.abs(self.errors)
        by_phase = smooth_cycles(sizes, observed, period, SCALE_CYCLES)
        by_time = smooth_cycles(sizes, observed, 1, max(SCALE_CYCLES, 7 * period))
        by_series = sizes.sum(1, keepdims=True) / np.maximum(observed.sum(1, keepdims=True), 1)
        rounding = 1e-14 * np.abs(self.target).max(1, keepdims=True) + 1e-300
        self.scale = 0.6 * by_phase + 0.3 * by_time + 0.1 * by_series + rounding
        if self.is_multiplicative:
            # log((y + scale) / (fitted + scale)) is linear where the noise dominates, and stays finite at y = 0.
            fitted, baseline = self.fitted.clip(min=0), self.baseline.clip(min=0)
            precision = ((fitted + baseline) / 2 + self.scale) / self.scale
            self.residuals = np.log1p((self.errors / (fitted + self.scale)).clip(min=1e-12 - 1)) * precision
            slope = np.maximum(fitted / (fitted + self.scale), MIN_SLOPE * baseline / (baseline + self.scale))
            self.sensitivity = slope * precision * observed
        else:
            self.residuals, self.sensitivity = self.errors / self.scale, observed / self.scale
        self.robust_weights = observed / np.maximum(np.abs(self.residuals) / (1.5 * HUBER_THRESHOLD), 1)

    def whiten_design(
        self, design: np.ndarray, max_persistence: float = MAX_PERSISTENCE
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The filtered `design` (columns, series, steps), the residuals of unit variance, and the design's unit."""
        clipped = self.residuals.clip(-4, 4)
        persistence = np.vdot(clipped[:, 1:], clipped[:, :-1]) / (np.vdot(clipped, clipped) + 1e-300)
        persistence = float(np.clip(persistence, 0, max_persistence))
        residuals = _remove_persistence(self.residuals.copy(), persistence) * self.observed
        sigma = MAE_TO_SIGMA * np.abs(residuals).sum() / self.observed.sum() + 1e-3
        weights = self.observed / np.maximum(np.abs(residuals) / (HUBER_THRESHOLD * sigma), 1)
        variance = np.vdot(weights, residuals**2) / weights.sum() + 1e-6
        weights = np.sqrt(
            weights
            / (variance * VARIANCE_INFLATION * self._estimate_design_effect(residuals.clip(-3 * sigma, 3 * sigma)))
        )

        unit = float(self.sensitivity.max()) or 1.0  # keeps float32 in range
        design = design - smooth_cycles(design, self.baseline_weights, self.sample.period, BASELINE_CYCLES)
        design *= (self.sensitivity / unit).astype(np.float32)
        design = _remove_persistence(design, persistence)
        design *= weights.astype(np.float32)
        return design, (residuals * weights).astype(np.float32), unit

    def _estimate_design_effect(self, residuals: np.ndarray) -> float:
        """How many rows count as one, given the correlation within a block of days and across series."""
        days, sample = self.sample.days[self.observed > 0], self.sample
        block = BLOCK_DAYS * (sample.day_calendar.step_days if sample.steps_per_year else 1)
        sums = np.bincount((days - days.min()) // block, residuals[self.observed > 0])
        return max(np.vdot(sums, sums) / (np.vdot(residuals, residuals) + 1e-300), 1.0)

    def build_normal_equations(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each fold's X'X and X'y, linearised at the current coefficients, and each column's term index."""
        designs = [self.get_design(term) for term in terms]
        sizes = list(map(len, designs))
        current = np.concatenate(
            [self.coefficients.get(term, np.zeros(size)) for term, size in zip(terms, sizes, strict=True)]
        )
        has_future = any(basis.role == "future" for term in terms for basis in term.covariates)
        max_persistence = MAX_COVARIATE_PERSISTENCE if has_future else MAX_PERSISTENCE
        design, residuals, unit = self.whiten_design(np.concatenate(designs), max_persistence)
        folds = [
            [part.reshape(len(part), -1) for part in fold]
            for fold in zip(*(np.array_split(part, FOLD_COUNT, -1) for part in (design, residuals[None])), strict=True)
        ]
        grams = np.array([columns @ columns.T for columns, _ in folds], float) * unit**2
        moments = np.array([columns @ values[0] for columns, values in folds], float) * unit
        return grams, moments + grams @ current, np.repeat(range(len(terms)), sizes)

    def fit_terms(self, candidates: dict[Term, float]) -> None:
        """Refit with `candidates` added, and keep each term whose log Bayes factor exceeds its penalty."""
        self.penalties |= candidates
        if terms := list(self.coefficients | candidates):
            grams, moments, groups = self.build_normal_equations(terms)
            penalties = np.array([self.penalties[term] for term in terms])
            min_gains = np.where([term.is_named for term in terms], -MAX_HELD_OUT_LOSS, MIN_HELD_OUT_GAIN)
            coefficients, is_kept = fit_sparse_groups(grams, moments, groups, penalties, min_gains)
            self._keep_terms(terms, coefficients, groups, is_kept)

    def fit_families(
        self, terms: list[Term], untested: Container[Hashable] = (), min_signal: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Refit `terms` with priors that are shared by family. Returns the covariance, and each row's term index.

        Args:
            terms: All the terms of the new fit.
            untested: The families that need evidence to be kept.
            min_signal: A lower bound on the prior variance, over the variance of an estimate, for all but a covariate's
                complex terms. If it is positive, no term is removed.
        """
        grams, moments, groups = self.build_normal_equations(terms)
        indices = {family: index for index, family in enumerate(dict.fromkeys(term.family for term in terms))}
        prior = FamilyPrior(
            families=np.array([indices[term.family] for term in terms]),
            ratios=COMPLEXITY_RATIO ** np.array([term.complexity for term in terms]),
            min_signals=min_signal * np.array([not (term.covariates and term.complexity) for term in terms]),
            min_evidence=np.array([MIN_FAMILY_EVIDENCE if family in untested else -np.inf for family in indices]),
        )
        coefficients, covariance, is_kept = fit_group_families(grams.sum(0), moments.sum(0), groups, prior)
        self._keep_terms(terms, coefficients, groups, is_kept | (min_signal > 0))
        return covariance, groups

    def _keep_terms(self, terms: list[Term], coefficients: np.ndarray, groups: np.ndarray, is_kept: np.ndarray) -> None:
        if is_kept.any() or self.coefficients:
            self.set_coefficients({terms[index]: coefficients[groups == index] for index in np.flatnonzero(is_kept)})
        self._designs = {term: self._designs[term] for term in self.coefficients}


def _remove_persistence(values: np.ndarray, persistence: float) -> np.ndarray:
    values[..., 1:] -= persistence * values[..., :-1]
    return values
