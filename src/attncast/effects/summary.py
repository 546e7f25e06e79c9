"""The table of effects, in the target's units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.data.panel import Origins, Panel
from attncast.effects.candidates import build_covariate_bases, is_flag, propose_calendar_curves, propose_named_terms
from attncast.effects.model import EffectModel
from attncast.effects.naming import describe_recurring_day
from attncast.effects.regression import Regression
from attncast.effects.sample import Sample
from attncast.effects.selection import MIN_ROWS, is_applied, mask_closures
from attncast.effects.terms import DayBasis, Term
from attncast.translation import translate

COLUMNS = ["name", "kind", "effect", "standard_error", "lower", "upper", "basis", "count", "used"]
KINDS = ("event", "covariate", "holiday", "calendar")
Z_SCORE_95 = 1.96
WEAK_PRIOR = 1e3  # the prior variance, over the variance of a coefficient's estimate
PASS_COUNT = 3
MIN_EXTRAPOLATION = 0.05  # of the training range, for a note
SLOPE_STEP = 0.1  # in standard deviations of the covariate


class Cause(NamedTuple):
    """One row of the table: `terms` as they are on `rows`, against `counterfactual` or else their absence."""

    name: str
    kind: str
    terms: list[Term]
    rows: np.ndarray
    counterfactual: Sample | None = None
    step: float | None = None  # for an effect per unit, the covariate's value minus its counterfactual


def tabulate_effects(effects: EffectModel, panel: Panel) -> pd.DataFrame:
    """The mean effect of each holiday, event, recurring day and covariate, with its 95% interval.

    The terms are refitted on `panel` with a weak prior, together with the named terms that the forecast does not use.
    """
    sample, fitted = effects.build_sample(panel), effects.fitted
    if sample.is_observed.sum() < MIN_ROWS:
        return pd.DataFrame(columns=COLUMNS)
    if fitted.inferred_country:
        sample.set_country(fitted.inferred_country)
    used = {term: np.array(values) for term, values in fitted.terms}
    past = [Term(basis=basis.model_copy(update={"lag": 1})) for basis in build_covariate_bases(sample, "past").values()]
    named = [term for term in [*propose_named_terms(sample), *past] if _is_main_effect(term, used)]
    if not (terms := list(dict.fromkeys([*used, *named]))):
        return pd.DataFrame(columns=COLUMNS)
    if sample.calendar.kind == "month":  # without the annual curve, the other terms would take up the season
        terms += [term for term in propose_calendar_curves(sample) if not is_applied(term, sample)]
    regression = Regression(sample, mask_closures(sample, fitted.closures), fitted.is_multiplicative)
    regression.set_coefficients(used)
    for _ in range(PASS_COUNT if fitted.is_multiplicative else 2):
        covariance, groups = regression.fit_families(terms, min_signal=WEAK_PRIOR)

    rows = list(_tabulate_closures(regression, fitted.closures))
    for cause in [
        *_list_day_causes(sample, terms, fitted.inferred_country),
        *_list_covariate_causes(regression, terms),
    ]:
        if (mask := cause.rows & (regression.observed > 0)).any():
            effect, gradients = _estimate_effect(regression, cause, mask)
            gradient = np.concatenate(
                [gradients.get(term, np.zeros(np.sum(groups == index))) for index, term in enumerate(terms)]
            )
            error, basis = (
                np.sqrt(max(gradient @ covariance @ gradient, 0)),
                "per unit" if cause.step else "when it occurs",
            )
            is_used = any(term in used and gradients[term].any() for term in cause.terms)
            rows.append((cause.name, cause.kind, effect, error, basis, int(mask.sum()), is_used))
    table = pd.DataFrame(rows, columns=[name for name in COLUMNS if name not in ("lower", "upper")])
    margin = Z_SCORE_95 * table["standard_error"]
    table = table.assign(lower=table["effect"] - margin, upper=table["effect"] + margin)
    order = np.lexsort([-table["effect"].abs(), table["kind"].map(KINDS.index)])
    return table[COLUMNS].iloc[order].drop_duplicates(["name", "kind"], ignore_index=True)


def _is_main_effect(term: Term, used: dict[Term, np.ndarray]) -> bool:
    """Whether the table needs `term`: a named day, or the plain form of a covariate that has no term in use."""
    if isinstance(basis := term.basis, DayBasis):
        return not basis.lag and term.modulator != "rest_day"
    is_covered = any(
        (part.role, part.column) == (basis.role, basis.column) for other in used for part in other.covariates
    )
    return not (is_covered or basis.knee or basis.knots or basis.width > 1 or term.modulator != "constant")


def _estimate_effect(regression: Regression, cause: Cause, mask: np.ndarray) -> tuple[float, dict[Term, np.ndarray]]:
    """The mean change in the fitted values on `mask`, and its gradient with respect to each term's coefficients."""
    changes = {term: regression.get_design(term)[:, mask].astype(float) for term in cause.terms}
    if cause.counterfactual:
        for term in cause.terms:
            changes[term] -= cause.counterfactual.compute_design(term, regression.contrasts)[:, mask]
    change = sum(regression.coefficients[term] @ columns for term, columns in changes.items())
    slope = regression.fitted[mask] if regression.is_multiplicative else np.ones(mask.sum())
    difference = -slope * np.expm1(-change) if regression.is_multiplicative else change
    step = cause.step or 1.0
    return float(np.mean(difference)) / step, {
        term: columns @ slope / len(slope) / step for term, columns in changes.items()
    }


def _tabulate_closures(regression: Regression, closures: tuple[tuple[int, float], ...]) -> Iterator[tuple]:
    """A closure's effect is minus the mean of the open rows."""
    sample, open_values = regression.sample, regression.target[regression.observed > 0]
    for column, value in closures:
        covariate, rows = sample.covariates["future"][column], sample.get_covariate("future", column) == value
        label = f"{value:g}" if covariate.categories is None else covariate.categories[int(value)]
        error = open_values.std() / np.sqrt(len(open_values))
        count = int((rows & sample.is_observed).sum())
        yield f"{covariate.name} = {label}", "covariate", -open_values.mean(), error, "when it occurs", count, True


def _list_day_causes(sample: Sample, terms: list[Term], inferred_country: str | None) -> Iterator[Cause]:
    by_basis = {term: term.basis for term in terms if isinstance(term.basis, DayBasis) and term.basis.kind != "annual"}
    events = {term: basis for term, basis in by_basis.items() if basis.kind == "event"}
    for name in dict.fromkeys(basis.names[0] for basis in events.values()):
        own = [term for term, basis in events.items() if basis.names[0] == name]
        yield Cause(name, "event", own, sample.get_basis(own[0].basis)[0] > 0)
    # A day's effect includes every calendar term that covers it, such as a festival's curve.
    calendar_terms = [term for term in by_basis if term not in events]
    for basis in dict.fromkeys(by_basis[term] for term in calendar_terms):
        columns = sample.get_basis(basis)
        if basis.kind == "holiday_names" and not basis.lag:
            yield from (
                Cause(f"{name} ({inferred_country})" if inferred_country else name, "holiday", calendar_terms, rows > 0)
                for name, rows in zip(basis.names, columns, strict=True)
            )
        elif label := describe_recurring_day(basis):
            own = [term for term in calendar_terms if term.basis == basis]
            if basis.kind == "festival_curve":
                yield Cause(label, "calendar", calendar_terms, columns.sum(0) > 0)
            else:
                yield Cause(
                    label,
                    "calendar",
                    own if basis.kind in ("month_length", "working_day") else calendar_terms,
                    columns[0] > 0,
                )


def _list_covariate_causes(regression: Regression, terms: list[Term]) -> Iterator[Cause]:
    sample = regression.sample
    for role in ("future", "past"):
        for column, basis in build_covariate_bases(sample, role).items():
            covariate, values = sample.covariates[role][column], sample.get_covariate(role, column)
            own = [
                term for term in terms if any((part.role, part.column) == (role, column) for part in term.covariates)
            ]
            if not own or not np.nanstd(values[regression.observed > 0]):
                continue
            if covariate.categories is not None:  # against the most frequent label
                reference = int(np.bincount(values[values >= 0].astype(int)).argmax())
                counterfactual = sample.replace_covariate(role, column, reference)
                for index, label in enumerate(covariate.categories):
                    if index != reference:
                        yield Cause(f"{covariate.name} = {label}", "covariate", own, values == index, counterfactual)
            elif role == "future" and is_flag(sample, role, column):  # its high value against its low one
                low = np.nanmin(values)
                counterfactual = sample.replace_covariate(role, column, low)
                yield Cause(covariate.name, "covariate", own, values > low, counterfactual)
            else:
                step = SLOPE_STEP * basis.unit
                counterfactual = sample.replace_covariate(
                    role, column, getattr(sample.windows, role)[..., column] - step
                )
                yield Cause(covariate.name, "covariate", own, sample.is_observed, counterfactual, step)


def describe_extrapolation(effects: EffectModel, panel: Panel, origins: Origins, step_count: int) -> Iterator[str]:
    """A note for each known-ahead covariate in use whose values ahead lie well outside its training range."""
    covariates = [covariate for covariate in effects.covariates if covariate.role == "future"]
    rows = (panel.bounds[origins.series] + origins.rows)[:, None] + np.arange(step_count)
    for column in sorted(column for column in effects.future_columns if covariates[column].categories is None):
        (low, high), values = (
            effects.fitted.covariate_ranges[column],
            panel.covariates[:, column].take(rows, mode="clip"),
        )
        distances = np.nan_to_num(np.abs(values - values.clip(low, high)))
        if distances.max() > MIN_EXTRAPOLATION * (high - low):
            name, value = covariates[column].name, values.flat[distances.argmax()]
            yield translate(
                t"Column {name!r} reaches {value:g}, outside its training range of {low:g} to {high:g}, "
                t"so its effect is extrapolated, with wider intervals."
            )
