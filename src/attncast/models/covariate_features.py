"""Encoding covariates and the calendar as features for the members."""

import math

import torch
from torch import Tensor, nn

from attncast.data.covariates import Role
from attncast.effects.calendar import DAYS_PER_YEAR
from attncast.models.specification import Specification

FOURIER_TERMS = {"hour": (1 / 24, 1), "day": (1.0, 3), "year": (DAYS_PER_YEAR, 2)}  # period in days, harmonics
MAX_Z_SCORE = 6.0  # at which a covariate far outside its training range is clipped


def build_calendar_features(clock: Tensor, cycles: tuple[str, ...]) -> Tensor:
    """Add a feature axis to `clock`: a one-hot weekday, and Fourier terms for the other `cycles`."""
    clock = clock[..., None]
    features = [clock[..., :0].float()]
    for cycle in cycles:
        if cycle == "week":
            features.append((clock.floor().long() % 7 == torch.arange(7)).float())
        else:
            period, harmonics = FOURIER_TERMS[cycle]
            phase = (clock.floor() if cycle == "year" else clock) / period
            angles = (phase - phase.floor()).float() * (2 * math.pi * torch.arange(1, harmonics + 1))
            features += [angles.sin(), angles.cos()]
    return torch.cat(features, -1)


class CovariateFeatures(nn.Module):
    """The covariates of one role: numeric ones standardised, categorical ones one-hot."""

    scales: Tensor  # (columns, 2) mean and standard deviation

    def __init__(self, specification: Specification, role: Role, flag_count: int = 0) -> None:
        """`flag_count` binary columns follow the covariates, and are passed through."""
        super().__init__()
        covariates = specification.covariates
        self.indices = [index for index, covariate in enumerate(covariates) if covariate.role == role]
        categories = dict(enumerate([covariates[index].categories for index in self.indices] + [None] * flag_count))
        self.register_buffer("scales", torch.tensor([0.0, 1.0], dtype=torch.float64).repeat(len(categories), 1))
        for column, index in enumerate(self.indices):
            if covariates[index].name in specification.hidden_covariates:
                del categories[column]
        self.numeric = [column for column, labels in categories.items() if labels is None]
        self.categorical = [(column, len(labels)) for column, labels in categories.items() if labels is not None]
        self.feature_count = len(self.numeric) + sum(count for _, count in self.categorical)

    def fit(self, scales: Tensor) -> None:
        self.scales[: len(self.indices)] = scales[self.indices]

    def forward(self, columns: Tensor) -> Tensor:
        if not self.feature_count:
            return columns[..., :0].float()
        features = [(columns[..., column, None] == torch.arange(count)).float() for column, count in self.categorical]
        if self.numeric:
            mean, deviation = self.scales[self.numeric].T
            z_scores = (columns[..., self.numeric] - mean).div_(deviation).float()
            features.insert(0, z_scores.nan_to_num_(0.0).clamp_(-MAX_Z_SCORE, MAX_Z_SCORE))
        return torch.cat(features, -1)
