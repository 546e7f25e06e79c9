"""The interface between the ensemble and its members."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from attncast.config.settings import Settings
from attncast.data.panel import Panel
from attncast.data.plan import Plan
from attncast.models.preprocessing import ScaledWindows
from attncast.models.quantile_grid import MEDIAN_INDEX, expand_deciles
from attncast.models.specification import MemberSpec, Specification
from attncast.training.loop import Epoch

TRAINED_PRIOR_WEIGHT = 0.8  # of all the networks together, and the most for any other trained member

type Examples = Iterator[tuple[ScaledWindows, Tensor]]  # chunks of windows, with their scaled targets


class TrainingTask(NamedTuple):
    panel: Panel  # masked after the training rows
    flat_indices: np.ndarray  # of the training origins
    first_new_rows: np.ndarray  # (series,) where validation starts in `fit`, and the new rows in `fine_tune`
    load_examples: Callable[[Panel, np.ndarray], Examples]  # from a panel and the flat indices of origins
    member_index: int
    report_progress: Callable[[float], None]  # raises KeyboardInterrupt once training is cancelled


class Attention(NamedTuple):
    weights: Tensor  # (windows, steps, candidates), summing to 1 over the candidates
    lags: Tensor  # (steps, candidates) steps back from the origin; the newest value has lag 1


class Member(nn.Module, ABC):
    """One forecaster in the blend. Its fitted state is its `state_dict`."""

    kind: ClassVar[str]  # the key in the registry and in model files
    model_names: ClassVar[tuple[str, ...]] = ("auto", "linear")  # the values of `model` that include it
    context_length = 0  # past steps of `ScaledWindows.raw` (history, clock and future) that `forward` reads
    has_attention = False
    reads_smoother = True  # whether `forward` needs `ScaledWindows.smoother_forecast`
    is_leader = False  # whether it gives the blend its shape, and limits how far other members may differ

    def __init__(self, spec: MemberSpec, specification: Specification, example: ScaledWindows) -> None:
        super().__init__()
        self.spec, self.settings, self.plan = spec, specification.settings, specification.plan

    @classmethod
    def propose_specs(cls, settings: Settings, plan: Plan) -> list[MemberSpec]:
        """The members of this class that a new model includes."""
        return [MemberSpec(name=cls.kind, kind=cls.kind)] if settings.model in cls.model_names else []

    @abstractmethod
    def forward(self, windows: ScaledWindows) -> Tensor:
        """The scaled quantiles at QUANTILE_GRID, then the mean: (windows, steps, grid + 1)."""

    @abstractmethod
    def get_prior_weight(self, training_weight: float) -> float:
        """The unnormalised blend weight before validation. `training_weight` rises to 1 with the training windows."""

    def fit(self, task: TrainingTask, validation_panel: Panel) -> list[Epoch]:
        """Train from scratch, and return the epochs, if any."""
        return []

    def fine_tune(self, task: TrainingTask, step_fraction: float, refit: bool) -> None:
        """Learn from new rows in `step_fraction` of `fit`'s steps. Closed-form fits are repeated only if `refit`."""

    def compute_attention(self, windows: ScaledWindows) -> Attention:
        """By default, all weight is on the newest value. It is read only if `has_attention` is set."""
        lags = torch.ones(self.plan.output_length, 1, dtype=torch.long)
        return Attention(lags.float().expand(len(windows.values), -1, -1), lags)


def add_smoother_spread(point_forecast: Tensor, windows: ScaledWindows) -> Tensor:
    """Shift the smoother's quantiles so that `point_forecast` is their median."""
    grid = expand_deciles(windows.get_smoother_forecast())
    return grid + (point_forecast - grid[..., MEDIAN_INDEX])[..., None]
