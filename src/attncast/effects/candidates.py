"""The terms that may enter the regression, each with the log Bayes factor that it needs."""

import math
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from attncast.effects.calendar import ANNUAL_BANDS
from attncast.effects.sample import Sample
from attncast.effects.terms import ClockModulator, CovariateBasis, DayBasis, Term

NAMED_PENALTY = 0.0  # for an event or a flag that the user named
HOLIDAY_PENALTY = 4.0
PENALTY = 1.5
UNNAMED_PENALTY = 2.5  # for a term that nobody asked for
TIE_BREAK = 1.0
KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
MIN_SKEWNESS = 1.5
MIN_ANNUAL_YEARS = 1.9
MIN_MODULATED_YEARS = 1.5
MEAN_WIDTH_EXPONENTS = range(-3, 7)  # of 2, in days, or in steps if those are longer
MAX_MEAN_YEARS = 0.7
FESTIVAL_CURVES = {  # by festival, the spacings in days of its smooth curves
    "chinese_new_year": (4, 14),
    "new_year": (4, 12),
    "easter": (7,),
    "eid_al_fitr": (7,),
}

type Candidates = dict[Term, float]


def build_covariate_bases(sample: Sample, role: str) -> dict[int, CovariateBasis]:
    """By column, the plain basis of each covariate of `role` that varies in the sample."""
    bases = {}
    for column, covariate in enumerate(sample.covariates[role]):
        values = sample.get_covariate(role, column)[sample.is_observed]
        values = values[~np.isnan(values)]
        if not len(values) or not (value_range := np.ptp(values)):
            continue
        fields = {"center": values.mean(), "unit": values.std()}
        if covariate.categories is not None:
            fields = {"category_count": len(covariate.categories)}
        elif is_flag(sample, role, column):  # 0 at its usual value, and 1 at the other
            is_usually_high = values.mean() > values.min() + value_range / 2
            fields = (
                {"center": values.max(), "unit": -value_range}
                if is_usually_high
                else {"center": values.min(), "unit": value_range}
            )
        bases[column] = CovariateBasis.model_validate({"role": role, "column": column, **fields})
    return bases


def is_flag(sample: Sample, role: str, column: int) -> bool:
    values = sample.get_covariate(role, column)[sample.is_observed]
    return not ((values > np.nanmin(values)) & (values < np.nanmax(values))).any()


def propose_named_terms(sample: Sample) -> Candidates:
    """The main effects of the events, the country's holidays and the known-ahead covariates."""
    candidates: Candidates = {}
    if sample.steps_per_year:
        names, lags = sample.day_calendar.events, _list_label_lags(sample)
        events = [DayBasis(kind="event", names=(name,), lag=lag) for name in names for lag in lags]
        candidates |= propose_day_terms(sample, events, NAMED_PENALTY) | _propose_holiday_terms(sample)
    bases = build_covariate_bases(sample, "future")
    selection_penalty = math.log(max(len(bases), 1)) / 2
    for column, basis in bases.items():
        if basis.category_count:
            candidates[Term(basis=basis)] = NAMED_PENALTY + selection_penalty
        elif is_flag(sample, "future", column):
            candidates |= propose_day_terms(sample, [basis], NAMED_PENALTY + selection_penalty)
        else:
            widths, scales = (1, *_list_mean_widths(sample)[::2]), list_scales(sample, basis)
            variants = [scale.model_copy(update={"width": width}) for width in widths for scale in scales]
            for variant in (*variants, _add_knots(sample, basis)):
                candidates[Term(basis=variant)] = PENALTY + selection_penalty
    return candidates


def _propose_holiday_terms(sample: Sample) -> Candidates:
    """The effect that all holidays share, each name's difference from it, and the make-up working days."""
    calendar, lags = sample.day_calendar, _list_label_lags(sample)
    names = tuple(np.unique(calendar.holiday_names[calendar.is_holiday]).tolist())
    if not names or sample.steps_per_year < 50:  # a month's holidays count only through its working days
        return {}
    bases = [DayBasis(kind="holiday", lag=lag) for lag in lags]
    bases += [DayBasis(kind="holiday_names", names=names, lag=lag) for lag in lags]
    candidates = propose_day_terms(sample, bases, HOLIDAY_PENALTY)
    if sample.has_weekdays:
        candidates[Term(basis=DayBasis(kind="make_up_day"), modulator="working_day")] = HOLIDAY_PENALTY
    return candidates


def _list_label_lags(sample: Sample) -> tuple[int, ...]:
    """In days. A weekly label can be the week's first day or its last."""
    return (0, 6) if sample.day_calendar.step_days == 7 else (0,)


def propose_calendar_curves(sample: Sample) -> Candidates:
    """The annual curve, smooth curves around the festivals and, for months, their length and working days."""
    if not sample.settings.calendar or sample.year_count < MIN_ANNUAL_YEARS:
        return {}
    max_harmonic = 6 if "day" in sample.cycles else sample.steps_per_year / 2
    bases = [DayBasis(kind="annual", index=band) for band, (low, _) in enumerate(ANNUAL_BANDS) if low <= max_harmonic]
    bases += [
        DayBasis(kind="festival_curve", names=(festival,), index=spacing)
        for festival, spacings in FESTIVAL_CURVES.items()
        for spacing in spacings
        if sample.steps_per_year >= (50 if festival == "new_year" else 12)  # else it only repeats the annual season
    ]
    if sample.calendar.kind == "month":
        bases += [DayBasis(kind="month_length"), DayBasis(kind="working_day")]
    return {Term(basis=basis): UNNAMED_PENALTY for basis in bases}


def propose_adjacent_days(sample: Sample, terms: list[Term]) -> Candidates:
    """The days before and after a holiday, and bridge days, if `terms` has an effect of the holidays."""
    if not (sample.has_weekdays and any(term.family == "holidays" for term in terms)):
        return {}
    adjacent = [DayBasis(kind="holiday", lag=-1), DayBasis(kind="holiday", lag=1), DayBasis(kind="bridge_day")]
    return propose_day_terms(sample, adjacent, PENALTY)


def propose_holiday_family(sample: Sample, terms: list[Term]) -> list[Term]:
    """Every form of the holidays' effect, if `terms` has one of them."""
    if not (adjacent := propose_adjacent_days(sample, terms)):
        return []
    return [term for term in _propose_holiday_terms(sample) | adjacent if term.family == "holidays"]


def propose_response_terms(sample: Sample, plain_bases: list[CovariateBasis]) -> list[Term]:
    """The delayed, nonlinear and interacting forms of the known-ahead numbers and flags among `plain_bases`."""
    bases, day = [basis for basis in plain_bases if not basis.category_count], sample.steps_per_day
    modulators: list[ClockModulator] = ["constant"]
    if day > 1:
        modulators.append("time_of_day")
    if sample.year_count > MIN_MODULATED_YEARS:
        modulators.append("year")
    pairs = combinations((basis for basis in bases if not basis.knee), 2)
    terms = [Term(basis=first, modulator=second) for first, second in pairs]
    for basis in bases:
        if is_flag(sample, "future", basis.column):
            variants = [basis]
            weekly: list[ClockModulator] = ["rest_day", "weekday"]
            terms += [Term(basis=basis.model_copy(update={"lag": lag})) for lag in (-day, day)]
        else:
            variants = [basis.model_copy(update={"width": width}) for width in (1, *_list_mean_widths(sample))]
            weekly = ["weekend"]
            terms += [Term(basis=_add_knots(sample, variant)) for variant in variants]
        terms += [
            Term(basis=variant, modulator=modulator)
            for variant in variants
            for modulator in modulators + weekly * sample.has_weekdays
            if modulator != "time_of_day" or variant.width <= day
        ]
    return terms


def propose_day_terms(sample: Sample, bases: Iterable[DayBasis | CovariateBasis], penalty: float) -> Candidates:
    """A special day changes the level, or turns its weekday into the rest day, or both.

    Where its occurrences cannot tell the two apart, the calendar's days are taken to be days off, which change little
    on a weekend, and the user's events and flags to change the level.
    """
    candidates: Candidates = {}
    for basis in bases:
        is_day_off = isinstance(basis, DayBasis) and basis.kind != "event" and sample.has_weekdays
        candidates[Term(basis=basis)] = penalty + TIE_BREAK * is_day_off
        if sample.has_weekdays:
            candidates[Term(basis=basis, modulator="rest_day")] = penalty + TIE_BREAK * (not is_day_off)
    return candidates


def _list_mean_widths(sample: Sample) -> tuple[int, ...]:
    """Widths of the trailing means that stand for a delayed response, such as a building's to the temperature."""
    widths = {round(sample.steps_per_day * 2.0**exponent) for exponent in MEAN_WIDTH_EXPONENTS}
    limit = min(sample.plan.lookback, sample.steps_per_year * MAX_MEAN_YEARS or math.inf)
    return tuple(width for width in sorted(widths) if 1 < width <= limit)


def list_scales(sample: Sample, basis: CovariateBasis) -> list[CovariateBasis]:
    """`basis` and, for a skewed amount such as rain, its logarithm, in which no downpour hides a drizzle's effect."""
    values = sample.get_covariate(basis.role, basis.column)[sample.is_observed]
    if basis.category_count or is_flag(sample, basis.role, basis.column) or np.nanmin(values) < 0:
        return [basis]
    if np.nanmean(((values - basis.center) / basis.unit) ** 3) <= MIN_SKEWNESS:
        return [basis]
    logarithms = np.log1p(values / (knee := np.median(values[values > 0]) / 2))
    fields = {"knee": knee, "center": np.nanmean(logarithms), "unit": np.nanstd(logarithms)}
    return [basis, basis.model_copy(update={name: float(value) for name, value in fields.items()})]


def _add_knots(sample: Sample, basis: CovariateBasis) -> CovariateBasis:
    knots = np.quantile(sample.get_basis(basis)[0][sample.is_observed], KNOT_QUANTILES)
    return basis.model_copy(update={"knots": tuple(np.unique(knots.astype(float).round(3)).tolist())})
