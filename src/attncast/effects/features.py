"""The columns that depend on the clock and the covariates. Fitting and forecasting share this code."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.effects.calendar import DAYS_PER_YEAR
from attncast.effects.terms import ClockModulator, CovariateBasis
from attncast.pretrained.operations import compress

DAY_HARMONICS = 3


def compute_weekly_contrasts(weekly_profile: np.ndarray) -> tuple[Tensor, float]:
    """(slots in a week, 2): what turns each weekday into the rest day, and into the typical working day.

    The rest day is the weekday that differs most from the others. Both columns are divided by the unit, which is
    returned too, to a size of about 1.
    """
    typical = np.median(weekly_profile, 0)
    rest_day = weekly_profile[np.abs(weekly_profile - typical).sum(1).argmax()]
    contrasts = np.stack([rest_day - weekly_profile, typical - weekly_profile], -1)
    unit = float(np.abs(contrasts).mean(1).max()) or 1.0
    return torch.from_numpy(contrasts / unit).flatten(0, 1).float(), unit


def compute_modulator(modulator: ClockModulator, clock: Tensor, contrasts: Tensor) -> Tensor:
    """(windows, steps, columns) from `clock` (windows, steps)."""
    if modulator == "constant":
        return torch.ones_like(clock, dtype=torch.float32)[..., None]
    if modulator in ("time_of_day", "year"):
        period, count = (1, DAY_HARMONICS) if modulator == "time_of_day" else (DAYS_PER_YEAR, 1)
        harmonics, cycles = torch.arange(1, count + 1), clock / period
        angles = (cycles - cycles.floor()).float()[..., None] * (2 * math.pi * harmonics)
        return torch.cat([angles.sin(), angles.cos()], -1) / harmonics.repeat(2).sqrt()
    slot_count = len(contrasts)
    slots = ((clock + 3) * (slot_count // 7) + 1e-3).floor().long() % slot_count  # day 0 is a Thursday
    weekdays = torch.arange(slot_count)[:, None] * 7 // slot_count
    table = {
        "rest_day": contrasts[:, :1],
        "working_day": contrasts[:, 1:],
        "weekend": (weekdays >= 5).float() - 2 / 7,
        "weekday": (weekdays == torch.arange(7)).float(),
    }
    return F.embedding(slots, table[modulator])


def compute_covariate_basis(basis: CovariateBasis, covariates: Tensor) -> Tensor:
    """(windows, steps, columns) from the `covariates` of its role (windows, steps, covariates)."""
    values = covariates[..., basis.column]
    if basis.category_count:
        return (values[..., None] == torch.arange(basis.category_count)).float()
    if basis.knee:
        values = compress(values / basis.knee)
    values, steps = ((values - basis.center) / basis.unit).nan_to_num(0.0), torch.arange(values.shape[1])
    if basis.width > 1:
        sums = values.cumsum(1)
        values = (sums - F.pad(sums, (basis.width, 0))[:, : len(steps)]) / (steps + 1).clamp(max=basis.width)
    if basis.lag:
        values = values.index_select(1, (steps - basis.lag).clamp(0, len(steps) - 1))
    return apply_hinges(values.float()[..., None], basis.knots)


def apply_hinges(values: Tensor, knots: tuple[float, ...]) -> Tensor:
    """From standardised `values` (..., 1) to a hinge at each of `knots`, pointing away from 0; `values` if none."""
    if not knots:
        return values
    offsets = torch.tensor(knots)
    signs = torch.where(offsets < 0, -1.0, 1.0)
    return torch.addcmul(-offsets * signs, values, signs).relu_()


def extend_past_covariates(past: Tensor, period: int, step_count: int) -> tuple[Tensor, Tensor]:
    """Append `step_count` forecast steps to `past` (windows, steps, covariates), and give their standard errors.

    The forecast is the mean at each phase of `period`, plus an AR(1) decay of the newest deviation from it.
    """
    length = past.shape[1] // period * period
    observed, values = (~past.isnan()).double()[:, -length:], past.nan_to_num(0.0)[:, -length:]
    sums, counts = (part.unflatten(1, (-1, period)).sum(1) for part in (values, observed))
    means = (sums / counts.clamp(min=1)).index_select(1, torch.arange(length + step_count) % period)
    deviations = (values - means[:, :length]) * observed
    squares = deviations.square().sum(1, keepdim=True)
    persistence = (deviations[:, 1:] * deviations[:, :-1]).sum(1, keepdim=True) / (squares + 1e-300)
    decay = persistence.clamp(min=0) ** torch.arange(1, step_count + 1)[:, None]
    variance = squares / observed.sum(1, keepdim=True).clamp(min=1) * (1 - decay.square())
    return torch.cat([past, means[:, length:] + decay * deviations[:, -1:]], 1), variance.sqrt()
