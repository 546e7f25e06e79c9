"""The fitted day terms as lookup tables, so that a forecast needs no calendar arithmetic."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.calendar import Calendar
from attncast.config.settings import Settings
from attncast.effects.calendar import CURVE_KINDS, DayCalendar
from attncast.effects.features import compute_modulator
from attncast.effects.terms import ClockModulator, DayBasis, FittedEffects
from attncast.pretrained.history import encode_day_types

DAYS_BEFORE, DAYS_AFTER = 366, 10_000  # around the training days
MAX_TRAINING_DAYS = 20_000


class DayTables:
    def __init__(self, fitted: FittedEffects, calendar: Calendar, settings: Settings) -> None:
        self.first_day, self.day_types = 0, None
        self.effects: dict[ClockModulator, Tensor] = {}
        terms = [(term.basis, term.modulator, values) for term, values in fitted.terms if not term.covariates]
        settings = settings.model_copy(update={"holidays": settings.holidays or fitted.inferred_country})
        if not fitted.day_range or not (terms or settings.holidays):
            return
        first_day, last_day = fitted.day_range
        first_day = max(first_day, last_day - MAX_TRAINING_DAYS) - DAYS_BEFORE
        days = DayCalendar(calendar, settings, first_day, last_day + DAYS_AFTER)
        self.first_day, has_term = days.first_day, np.zeros(len(days.days), bool)
        for basis, modulator, values in terms:
            assert isinstance(basis, DayBasis) and isinstance(modulator, str)
            columns = days.compute_basis(basis)
            has_term |= columns.any(1) & (basis.kind not in CURVE_KINDS)
            table = F.pad(torch.from_numpy(columns @ np.reshape(values, (columns.shape[1], -1))), (0, 0, 1, 1))
            self.effects[modulator] = self.effects.get(modulator, 0) + table
        if settings.holidays:  # a day is an ordinary one once its effect is removed, or shown to be absent
            is_ordinary = has_term | fitted.has_seen_holidays
            flags = np.where(is_ordinary, days.is_weekend, days.is_day_off), days.is_holiday & ~is_ordinary
            self.day_types = encode_day_types(*map(torch.from_numpy, flags))

    def sum_terms(self, clock: Tensor, contrasts: Tensor) -> Tensor:
        """A row of zeros at each end of a table serves the days outside it."""
        effect, rows = torch.zeros_like(clock), clock.floor().long() - self.first_day + 1
        for modulator, table in self.effects.items():
            columns = F.embedding(rows.clamp(0, len(table) - 1), table)
            effect = effect + (columns * compute_modulator(modulator, clock, contrasts)).sum(-1)
        return effect

    def get_day_types(self, clock: Tensor) -> Tensor | None:
        """The country's days off and the holidays whose effect is unknown, for the pre-trained network; else None."""
        if self.day_types is None:
            return None
        rows = clock.floor().long() - self.first_day
        return self.day_types[torch.where((rows >= 0) & (rows < len(self.day_types)), rows, rows % 7 + 7)]
