"""The fitted regression as data. An effect is a sum of terms, each a basis times a modulator."""

from collections.abc import Hashable
from typing import Literal

from pydantic import BaseModel, Field

from attncast.config.settings import MAX_WINDOW


class DayBasis(BaseModel, frozen=True):
    """Columns that depend only on the date. `DayCalendar.compute_basis` defines each `kind`."""

    kind: str
    index: int = 0  # the label of a recurring day, or the resolution of a curve
    names: tuple[str, ...] = ()  # of holidays, an event or a festival
    lag: int = 0  # in days


class CovariateBasis(BaseModel, frozen=True):
    """Columns computed from one covariate: its standardised value, hinges at `knots`, or one-hot categories."""

    role: Literal["future", "past"]
    column: int = Field(ge=0)  # among the covariates of `role`
    knee: float = Field(0.0, ge=0)  # if positive, log(1 + value / knee) stands for the value
    center: float = 0.0
    unit: float = 1.0
    knots: tuple[float, ...] = ()
    category_count: int = Field(0, ge=0, le=MAX_WINDOW)
    width: int = Field(1, ge=1, le=MAX_WINDOW)  # of a trailing mean, in steps
    lag: int = Field(0, ge=-MAX_WINDOW, le=MAX_WINDOW)  # in steps


type ClockModulator = Literal["constant", "rest_day", "working_day", "time_of_day", "weekend", "weekday", "year"]


class Term(BaseModel, frozen=True):
    """Every product of a column of `basis` and a column of `modulator`. Their coefficients share one prior."""

    basis: DayBasis | CovariateBasis
    modulator: ClockModulator | CovariateBasis = "constant"

    @property
    def is_named(self) -> bool:
        """Whether it is the main effect of something that the user named, rather than the result of a search."""
        if isinstance(self.basis, DayBasis):
            return self.basis.kind in ("event", "holiday", "holiday_names", "make_up_day")
        return self.modulator in ("constant", "rest_day") and not self.basis.lag

    @property
    def is_annual(self) -> bool:
        return isinstance(self.basis, DayBasis) and self.basis.kind == "annual"

    @property
    def family(self) -> Hashable:
        """Terms of one family have similar prior variances: one column's on one scale, pairs', or holidays'."""
        match self.basis:
            case CovariateBasis(role="future", column=column, knee=knee):
                return (column, knee) if isinstance(self.modulator, str) else "pairs"
            case DayBasis(kind="holiday" | "holiday_names" | "bridge_day"):
                return "holidays"
        return self

    @property
    def complexity(self) -> int:
        """How far it departs from its family's main effect, which is constant, linear, immediate and shared."""
        match basis := self.basis:
            case CovariateBasis(role="future"):
                is_modulated = self.modulator not in ("constant", "rest_day")
                return is_modulated + bool(basis.lag) + bool(basis.knots) + (basis.width > 1)
            case DayBasis() if self.family == "holidays":
                return 2 if basis.lag or basis.kind == "bridge_day" else int(basis.kind == "holiday_names")
        return 0

    @property
    def covariates(self) -> list[CovariateBasis]:
        return [part for part in (self.basis, self.modulator) if isinstance(part, CovariateBasis)]


class FittedEffects(BaseModel, frozen=True):
    terms: tuple[tuple[Term, tuple[float, ...]], ...] = ()  # with their coefficients
    is_multiplicative: bool = False  # whether the terms add up to the logarithm of a factor, or to an offset
    closures: tuple[tuple[int, float], ...] = ()  # a known-ahead column, and its value at which the target is 0
    weekly_profile: tuple[tuple[float, ...], ...] = ((0.0,),) * 7  # (weekday, time of day), in the terms' units
    covariate_ranges: tuple[tuple[float, float], ...] = ()  # of each known-ahead column in training
    max_covariate_effect: float = 0.0  # in training
    day_range: tuple[int, int] | None = None  # the first and last training day
    inferred_country: str | None = None  # which stands in for the setting `holidays`
    has_seen_holidays: bool = False  # whether training covered a year, so that a holiday with no term has no effect
