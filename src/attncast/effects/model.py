"""The fitted effects as a module, from a window's clock and covariates to an adjustment of its target."""

import math
from collections import Counter
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from attncast.calendar import Calendar
from attncast.config.settings import Settings
from attncast.data.covariates import Covariate
from attncast.data.events import mask_excluded
from attncast.data.panel import Panel
from attncast.data.plan import Plan
from attncast.effects.day_tables import DayTables
from attncast.effects.features import (
    apply_hinges,
    compute_covariate_basis,
    compute_modulator,
    compute_weekly_contrasts,
    extend_past_covariates,
)
from attncast.effects.sample import Sample
from attncast.effects.selection import fit_effects
from attncast.effects.terms import ClockModulator, CovariateBasis, DayBasis, FittedEffects

MIN_FACTOR = 0.03  # below which a step counts as closed
EXTRAPOLATION_ERROR = 0.3  # standard error, as a fraction of the effect that lies beyond the training range


class RawWindows(Protocol):
    """The fields of `data.windows.Windows` that the effects read."""

    @property
    def clock(self) -> Tensor: ...
    @property
    def future(self) -> Tensor: ...
    @property
    def past(self) -> Tensor: ...
    @property
    def skipped(self) -> Tensor: ...


class Adjustment(NamedTuple):
    """target = adjusted * factor + offset. The fields are (windows, steps); `factor` is 0 at a closed step."""

    factor: Tensor
    offset: Tensor

    def remove_from(self, target: Tensor) -> Tensor:
        """The adjusted `target`, which is NaN at closed steps."""
        return torch.where(self.factor > 0, (target - self.offset) / self.factor, torch.nan)

    def apply_to(self, quantiles: Tensor) -> Tensor:
        return quantiles * self.factor[..., None] + self.offset[..., None]


class WindowEffects(NamedTuple):
    history: Adjustment
    future: Adjustment
    # (windows, steps ahead) from the unknown values of past-only covariates, and from known-ahead values beyond their
    # training range. It is relative to the forecast if the effects are multiplicative.
    standard_error: Tensor | None


class EffectModel(nn.Module):
    """Its state is `fitted`, stored as JSON. The lookup tables are derived from it."""

    def __init__(self, calendar: Calendar, settings: Settings, plan: Plan, covariates: tuple[Covariate, ...]) -> None:
        super().__init__()
        self.calendar, self.settings, self.plan, self.covariates = calendar, settings, plan, covariates
        self.set_fitted(FittedEffects())
        self.register_load_state_dict_pre_hook(_supply_empty_state)

    @property
    def reads_clock(self) -> bool:
        return any(isinstance(term.basis, DayBasis) or term.modulator != "constant" for term, _ in self.fitted.terms)

    @property
    def reads_past(self) -> bool:
        return any(part.role == "past" for term, _ in self.fitted.terms for part in term.covariates)

    @property
    def future_columns(self) -> set[int]:
        """The known-ahead columns that have a term."""
        return {part.column for term, _ in self.fitted.terms for part in term.covariates if part.role == "future"}

    def list_minor_covariates(self, max_major_count: int) -> tuple[str, ...]:
        """The names of the known-ahead and past-only covariates, but for those with the largest coefficients."""
        sizes = Counter[tuple[str, int]]()
        for term, values in self.fitted.terms:
            sizes.update({(part.role, part.column): math.hypot(*values) for part in term.covariates})
        major = dict(sizes.most_common(max_major_count))
        return tuple(
            covariate.name
            for role in ("future", "past")
            for column, covariate in enumerate(item for item in self.covariates if item.role == role)
            if (role, column) not in major
        )

    def build_sample(self, panel: Panel) -> Sample:
        return Sample(panel, self.settings, self.plan, self.covariates)

    def fit(self, panel: Panel) -> None:
        """Fit on the visible rows of `panel`. A named network models the covariates by itself."""
        settings, sample = self.settings, self.build_sample(panel)
        if not (settings.is_ensemble or settings.model == "pretrained"):
            sample.covariates = {"future": [], "past": []}
        self.set_fitted(fit_effects(sample))

    def get_extra_state(self) -> Tensor:
        return torch.frombuffer(
            bytearray(self.fitted.model_dump_json(exclude_defaults=True), "utf-8"), dtype=torch.uint8
        )

    def set_extra_state(self, state: Tensor) -> None:
        self.set_fitted(FittedEffects.model_validate_json(state.numpy().tobytes()))

    def set_fitted(self, fitted: FittedEffects) -> None:
        self.fitted = fitted
        self.contrasts, _ = compute_weekly_contrasts(np.array(fitted.weekly_profile))
        self.unit = max((abs(value) for _, values in fitted.terms for value in values), default=0) or 1.0  # for float32
        self.covariate_terms = [  # the knots are apart, so that terms which differ only in them share their input
            (
                basis.model_copy(update={"knots": ()}),
                basis.knots,
                term.modulator,
                torch.tensor(np.divide(values, self.unit)).float(),
            )
            for term, values in fitted.terms
            if isinstance(basis := term.basis, CovariateBasis)
        ]
        self.day_tables = DayTables(fitted, self.calendar, self.settings)

    def forward(self, windows: RawWindows, is_training: bool = False) -> WindowEffects | None:
        """None if there is no effect. Training needs no standard error, which would take most of the time."""
        if not (self.fitted.terms or self.fitted.closures):
            return None
        step_count, future = self.plan.output_length, windows.future[..., : len(self.fitted.covariate_ranges)]
        past, past_errors = windows.past, windows.past[:, :0]
        if self.reads_past:
            period = self.plan.periods[0] if self.plan.periods else 1
            past, past_errors = extend_past_covariates(past, period if 2 * period <= past.shape[1] else 1, step_count)
        effect, error = self._sum_covariate_terms(windows.clock, future, past), None
        length = self.plan.lookback + step_count
        recent = future[:, -length:]
        low, high = torch.tensor(self.fitted.covariate_ranges, dtype=torch.float64).reshape(-1, 2).T
        # An exported graph cannot branch on its input.
        needs_error = self.covariate_terms and not is_training
        if needs_error and (
            self.reads_past or torch.compiler.is_exporting() or ((recent < low) | (recent > high)).any()
        ):
            # The error is the change in the effect when each uncertain input moves by its standard error.
            recent = recent + EXTRAPOLATION_ERROR * (recent.maximum(low).minimum(high) - recent)
            shifted = past[:, -length:] + F.pad(past_errors, (0, 0, self.plan.lookback, 0)) if self.reads_past else past
            error = self._sum_covariate_terms(windows.clock[:, -length:], recent, shifted)[:, -step_count:]
            error = (error - effect[:, -step_count:]).abs()
        factor, offset = self._to_adjustment(effect, windows.clock, future)

        # The history ends `skipped` steps before the origin. Steps before the clock's first have no effect.
        length = factor.shape[1] - step_count
        steps = (torch.arange(1, length + 1) - windows.skipped.long()[:, None]).clamp(min=0)
        history = Adjustment(F.pad(factor, (1, 0), value=1.0).gather(1, steps), F.pad(offset, (1, 0)).gather(1, steps))
        return WindowEffects(history, Adjustment(factor[:, length:], offset[:, length:]), error)

    def compute_total(self, clock: Tensor, future: Tensor, past: Tensor) -> Adjustment:
        """Every effect, on steps whose covariates are all known."""
        return self._to_adjustment(self._sum_covariate_terms(clock, future, past), clock, future)

    def mask_panel(self, panel: Panel) -> Panel:
        """`panel` without its closed and excluded rows, so that a window reaches back past a long run of them."""
        columns = [index for index, covariate in enumerate(self.covariates) if covariate.role == "future"]
        for column, value in self.fitted.closures:
            panel = panel.mask_values(np.flatnonzero(panel.filled_covariates[:, columns[column]] == value))
        return mask_excluded(panel, self.settings)

    def _sum_covariate_terms(self, clock: Tensor, future: Tensor, past: Tensor) -> Tensor:
        @cache
        def compute_columns(part: CovariateBasis | ClockModulator) -> Tensor:
            if not isinstance(part, CovariateBasis):
                return compute_modulator(part, clock, self.contrasts)
            return _fit_length(compute_covariate_basis(part, future if part.role == "future" else past), clock.shape[1])

        sums: dict[CovariateBasis | ClockModulator, Tensor] = {}
        for basis, knots, modulator, coefficients in self.covariate_terms:
            columns = apply_hinges(compute_columns(basis), knots)
            weights = coefficients.view(columns.shape[-1], -1)
            product = columns * weights if len(weights) == 1 else columns @ weights  # a matmul of rank 1 is slow
            sums[modulator] = sums.get(modulator, 0) + product
        parts = ((total * compute_columns(modulator)).sum(-1) for modulator, total in sums.items())
        return sum(parts, torch.zeros_like(clock)) * self.unit

    def _to_adjustment(self, covariate_effect: Tensor, clock: Tensor, future: Tensor) -> Adjustment:
        effect = covariate_effect + self.day_tables.sum_terms(clock, self.contrasts)
        factor, offset = torch.ones_like(effect), effect
        if self.fitted.is_multiplicative:  # past its training range, the factor grows linearly, not exponentially
            excess = (covariate_effect - self.fitted.max_covariate_effect).clamp(min=0)
            factor, offset = (effect - excess).exp() * (1 + excess), torch.zeros_like(effect)
            factor = factor * (factor >= MIN_FACTOR)
        for column, value in self.fitted.closures:
            is_open = _fit_length(future[..., column] != value, clock.shape[1])
            factor, offset = factor * is_open, offset * is_open
        return Adjustment(factor, offset)


def _supply_empty_state(module: EffectModel, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A model file of format 1 has no effects."""
    state.setdefault(f"{prefix}_extra_state", module.get_extra_state())


def _fit_length(values: Tensor, length: int) -> Tensor:
    """The last `length` steps of `values`. The oldest step stands in for those before it."""
    if values.shape[1] >= length:
        return values[:, -length:]
    return torch.cat([values[:, :1].expand(-1, length - values.shape[1], *values.shape[2:]), values], 1)
