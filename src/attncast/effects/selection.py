"""Fits the effects in stages: named terms, then recurring days and curves, then whole families of terms."""

from collections import Counter

import numpy as np

from attncast.effects.candidates import (
    TIE_BREAK,
    UNNAMED_PENALTY,
    build_covariate_bases,
    list_scales,
    propose_adjacent_days,
    propose_calendar_curves,
    propose_day_terms,
    propose_holiday_family,
    propose_named_terms,
    propose_response_terms,
)
from attncast.effects.countries import match_country
from attncast.effects.discovery import find_leading_lags, find_recurring_days
from attncast.effects.regression import Regression
from attncast.effects.sample import Sample
from attncast.effects.terms import CovariateBasis, DayBasis, FittedEffects, Term

MIN_ROWS = 16
MAX_CLOSURE_P_VALUE = 1e-4
MAX_EXTRA_PASSES = 4
CONVERGED_LOG_CHANGE = 0.05
UNSEEN_DAY_FRACTIONS = {  # of the way to the rest day, and to a working day
    Term(basis=DayBasis(kind="holiday"), modulator="rest_day"): 0.7,
    Term(basis=DayBasis(kind="make_up_day"), modulator="working_day"): 0.95,
}
MAX_REST_DAY_ERROR = 2.0  # in units of the rest day's effect
MAX_RESPONSE_COVARIATES = 8  # with more columns, half as many, since the other columns cost time too
SMOOTH_ANNUAL_BASES = (DayBasis(kind="annual", index=0), DayBasis(kind="annual", index=1))
ANNUAL_HALF_WEIGHT_YEARS = 2.0  # of daily rows: a curve from few years includes their noise
MIN_LAG_PENALTY = 8.0
MIN_LAG_VARIANCE = 0.04  # fraction that a lag must explain, since the covariate must be forecast beyond its lead


def fit_effects(sample: Sample) -> FittedEffects:
    if not sample.is_observed.any():
        return FittedEffects()
    closures = find_closures(sample)
    is_observed = mask_closures(sample, closures)
    if is_observed.sum() < MIN_ROWS or not np.ptp(sample.target[sample.is_observed]):
        return FittedEffects(day_range=sample.day_range)
    fits, inferred_country, has_seen_holidays = [], None, sample.year_count >= 1
    for is_multiplicative in (True, False) if np.nanmin(sample.target) >= 0 else (False,):
        fits.append(Regression(sample, is_observed, is_multiplicative))
        # Within the first year every holiday is new, and the network, given flags, errs less than a shared effect.
        if len(fits) == 1 and (inferred_country := _infer_country(fits[0])) and has_seen_holidays:
            sample.set_country(inferred_country)
        _select_terms(fits[-1])
        if not any(is_applied(term, sample) for term in fits[-1].coefficients):
            break
    scale = sum(fit.scale for fit in fits)
    best = min(fits, key=lambda fit: np.abs(fit.errors / scale).sum())
    _complete_families(best)
    if inferred_country and has_seen_holidays and not any(term.family == "holidays" for term in best.coefficients):
        sample.set_country(inferred_country := None)
    best.coefficients |= _assume_unseen_days(best)
    if sample.has_weekdays:
        weight = sample.year_count / (sample.year_count + ANNUAL_HALF_WEIGHT_YEARS)
        best.coefficients |= {term: weight * values for term, values in best.coefficients.items() if term.is_annual}
    terms = [term for term in best.coefficients if is_applied(term, sample)]
    covariate_effect = best.compute_effect([term for term in terms if term.covariates])[is_observed]
    future = sample.windows.future[~np.isnan(sample.windows.history)]
    ranges = np.nan_to_num([np.fmin.reduce(future), np.fmax.reduce(future)]).T
    return FittedEffects(
        terms=tuple((term, tuple(best.coefficients[term].tolist())) for term in terms),
        is_multiplicative=best.is_multiplicative,
        closures=closures,
        weekly_profile=best.weekly_profile.tolist(),
        covariate_ranges=ranges.tolist(),
        max_covariate_effect=covariate_effect.max(),
        day_range=sample.day_range,
        inferred_country=inferred_country,
        has_seen_holidays=has_seen_holidays,
    )


def _infer_country(regression: Regression) -> str | None:
    """Paydays are fitted first, since some country has holidays on any day of the month."""
    sample = regression.sample
    if sample.settings.holidays or not (sample.settings.calendar and sample.has_weekdays):
        return None
    paydays = [basis for basis in find_recurring_days(regression) if basis.kind in ("day_of_month", "month_end")]
    regression.fit_terms(propose_day_terms(sample, paydays, UNNAMED_PENALTY))
    return match_country(regression)


def _select_terms(regression: Regression) -> None:
    sample = regression.sample
    past_bases = [basis for basis in build_covariate_bases(sample, "past").values() if not basis.category_count]

    lag_penalty = max(MIN_LAG_PENALTY, MIN_LAG_VARIANCE * regression.observed.sum() / 2)

    def search_residuals() -> dict[Term, float]:
        days = find_recurring_days(regression) if sample.settings.calendar else []
        lags = [term for basis in past_bases for term in find_leading_lags(regression, basis)]
        return propose_day_terms(sample, days, UNNAMED_PENALTY) | dict.fromkeys(lags, lag_penalty)

    # A past-only covariate's simultaneous value is a control, so that a lag cannot stand in for it.
    regression.fit_terms(propose_named_terms(sample) | {Term(basis=basis): UNNAMED_PENALTY for basis in past_bases})
    curves = propose_calendar_curves(sample)
    regression.fit_terms(search_residuals() | curves | propose_adjacent_days(sample, list(regression.coefficients)))
    for _ in range(MAX_EXTRA_PASSES if regression.coefficients else 0):
        effect, tried = regression.effect, regression.penalties
        candidates = {term: penalty for term, penalty in search_residuals().items() if term not in tried}
        regression.fit_terms(candidates | _propose_level_terms(regression))
        if not regression.is_multiplicative or np.abs(regression.effect - effect).max() < CONVERGED_LOG_CHANGE:
            break


def _complete_families(regression: Regression) -> None:
    """Refit with every form of the holidays' and the known-ahead covariates' effects, averaged instead of selected."""
    sample, selected = regression.sample, list(regression.coefficients)
    if terms := propose_response_terms(sample, _choose_response_covariates(regression)):
        # The annual curve keeps the season from being taken for a seasonal covariate's effect.
        terms += [term for term in propose_calendar_curves(sample) if term.basis in SMOOTH_ANNUAL_BASES]
    if not (terms := terms + propose_holiday_family(sample, selected)):
        return
    untested = {term.family for term in terms} - {term.family for term in selected}
    regression.fit_families(list(dict.fromkeys(selected + terms)), untested)
    if regression.coefficients:  # again, with the weights and the linearisation of the better fit
        regression.fit_families(list(regression.coefficients))


def _choose_response_covariates(regression: Regression) -> list[CovariateBasis]:
    """Each known-ahead covariate on each scale if these are few; otherwise those with the largest effects."""
    sample, variances = regression.sample, Counter[tuple[int, float]]()
    scales = (
        scale for basis in build_covariate_bases(sample, "future").values() for scale in list_scales(sample, basis)
    )
    bases = {(basis.column, basis.knee): basis for basis in scales}
    if len(bases) <= MAX_RESPONSE_COVARIATES:
        return list(bases.values())
    for term in regression.coefficients:
        if isinstance(basis := term.basis, CovariateBasis) and basis.role == "future":
            variances[basis.column, basis.knee] += regression.compute_effect([term])[regression.observed > 0].var()
    return [bases[key] for key, _ in variances.most_common(MAX_RESPONSE_COVARIATES // 2)]


def _assume_unseen_days(regression: Regression) -> dict[Term, np.ndarray]:
    """Coefficients for the country's holidays and make-up days, if the data has none to learn from."""
    if not (regression.sample.settings.holidays and regression.weekly_profile.any()):
        return {}
    return {
        term: np.array([fraction * regression.contrast_unit])
        for term, fraction in UNSEEN_DAY_FRACTIONS.items()
        if not regression.sample.get_basis(term.basis)[0][regression.observed > 0].any()
    }


def _propose_level_terms(regression: Regression) -> dict[Term, float]:
    """Favour a change of level for each day that is too far from the rest day to be one, such as a closure."""
    candidates: dict[Term, float] = {}
    for term, coefficients in regression.coefficients.items():
        if (
            term.modulator == "rest_day"
            and np.abs(coefficients / regression.contrast_unit - 1).max() > MAX_REST_DAY_ERROR
        ):
            candidates |= {Term(basis=term.basis): UNNAMED_PENALTY - TIE_BREAK, term: UNNAMED_PENALTY + TIE_BREAK}
    return candidates


def is_applied(term: Term, sample: Sample) -> bool:
    """Whether a forecast uses `term`. The others only keep their share of the variance from the applied ones."""
    match term.basis:
        case DayBasis(kind="annual"):  # the members model a year of months, and the recent level of a year of hours
            return sample.steps_per_year > 50 and "day" not in sample.cycles
        case CovariateBasis(role="past", lag=0):
            return False
    return True


def find_closures(sample: Sample) -> tuple[tuple[int, float], ...]:
    """The values of known-ahead flags and categories at which the target is always 0, beyond chance."""
    closures, is_zero = [], sample.target[sample.is_observed] == 0
    for column, covariate in enumerate(sample.covariates["future"] if is_zero.any() else ()):
        values, indices = np.unique(sample.get_covariate("future", column)[sample.is_observed], return_inverse=True)
        if covariate.categories is None and np.count_nonzero(~np.isnan(values)) > 2:
            continue
        counts, zero_counts = np.bincount(indices), np.bincount(indices, is_zero)
        zero_fractions = (is_zero.sum() - zero_counts + 1) / (len(is_zero) - counts + 1)
        is_closure = (zero_counts == counts) & (zero_fractions**counts < MAX_CLOSURE_P_VALUE) & ~np.isnan(values)
        closures += [(column, float(value)) for value in values[is_closure]]
    return tuple(closures)


def mask_closures(sample: Sample, closures: tuple[tuple[int, float], ...]) -> np.ndarray:
    """The observed rows at which no closure applies."""
    is_open = [sample.get_covariate("future", column) != value for column, value in closures]
    return np.all([sample.is_observed, *is_open], 0)
