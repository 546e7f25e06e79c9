"""Everything that is decided before training, from which the ensemble's modules are built."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from attncast.calendar import Calendar
from attncast.config.settings import MAX_HORIZON, MAX_WINDOW, Settings
from attncast.data.covariates import Covariate
from attncast.data.plan import Plan
from attncast.data.scalers import AsinhTransform
from attncast.errors import DataError

MAX_LENGTH = 4 * MAX_WINDOW  # of a season or a context
MAX_LENGTH_COUNT = 32  # of seasons, and of windows
MAX_MEMBER_COUNT = 128
MAX_WINDOW_VALUES = 20_000_000  # in one window's features, and in its table of lags


class MemberSpec(BaseModel, frozen=True):
    name: str
    kind: str  # of a registered Member class
    options: dict[str, int | str] = {}


class Specification(BaseModel, frozen=True):
    settings: Settings
    calendar: Calendar
    plan: Plan
    covariates: tuple[Covariate, ...]
    transform: AsinhTransform | None
    fallback_spread: float  # for a constant window
    members: tuple[MemberSpec, ...]  # stored, so that a saved model does not change with the default members
    hidden_covariates: tuple[str, ...] = ()  # by name, those that no member reads
    is_intermittent: bool = False  # most values are 0, so `forecast` is the mean: the median would be 0
    is_percent: bool = False  # a series that has stayed within 100 is capped there

    def __init__(self, **fields: Any) -> None:
        """The same limits hold before training and on loading, so that every model that is saved can be loaded."""
        super().__init__(**fields)
        for name, value, minimum, maximum in self._iterate_limits():
            if not minimum <= value <= maximum:
                raise DataError(
                    t"The model's {name} must be from {minimum:,} to {maximum:,}, not {value:,}. "
                    t"Choose a shorter window, season or horizon, or fewer covariates."
                )

    def _iterate_limits(self) -> Iterator[tuple[str, float, int, int]]:
        """Each size's name, value and bounds. A size is computed only once those before it have passed."""
        plan, short = self.plan, self.plan.network_periods[0]
        yield "horizon", plan.horizon, 1, MAX_HORIZON
        yield "lead", plan.lead, 1, MAX_HORIZON
        yield "window count", len(plan.windows), 1, MAX_LENGTH_COUNT
        yield "season count", len(plan.periods), 0, MAX_LENGTH_COUNT
        yield "cycle count", len(plan.cycles), 0, len(set(plan.cycles))
        yield "member count", len(self.members), 1, MAX_MEMBER_COUNT
        yield "context", plan.context, 1, MAX_LENGTH
        yield "segment", plan.segment, 1, MAX_LENGTH
        yield from (("window", window, 1, plan.context) for window in plan.windows)
        yield from (("season", period, 1, MAX_LENGTH) for period in (*plan.periods, short))
        for member in self.members:
            yield from (
                (name, value, 1, MAX_LENGTH) for name, value in member.options.items() if isinstance(value, int)
            )
        feature_count = 1 + len(plan.periods) + sum(len(column.categories or "1") for column in self.covariates)
        lag_count = math.ceil(plan.output_length / plan.segment) * max(plan.windows) // plan.segment
        yield "input size", max(feature_count * (plan.context + plan.output_length), lag_count), 0, MAX_WINDOW_VALUES
