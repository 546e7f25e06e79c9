"""Training an RNN member: the step count, the batches and the device."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from attncast.config.settings import Settings
from attncast.data.panel import Panel
from attncast.data.splits import find_observed_indices, subsample_indices
from attncast.errors import DataError
from attncast.models.members.base import TrainingTask
from attncast.network import NetworkInput
from attncast.training.loop import Epoch, train_module
from attncast.training.losses import MEDIAN

if TYPE_CHECKING:
    from attncast.models.members.rnn import RNNMember

DEFAULT_STEPS = 400  # for one long series; a panel gets more
BLENDED_STEPS = 256  # for one series beside the pre-trained network, where time matters more
MIN_STEPS, MAX_STEPS = 80, 5000
VALIDATION_COUNT = 8  # epochs into which a step count is divided
VALIDATION_WINDOWS = 256
FINE_TUNING_RATE = 0.3  # relative to the training rate
FINE_TUNING_OVERRIDES = {"schedule": "one-cycle", "warmup": 0.15, "verbose": False}
POOL_WINDOWS = 2880
POOL_ELEMENTS = 12_000_000
POOL_PASSES = 7  # cutting and cleaning a window costs more than a training step on it, so it is reused
MIN_CUDA_MULTIPLICATIONS = 5e7  # in a training step, below which a GPU's overhead outweighs its speed


class Batch(NamedTuple):
    """The fields of `NetworkInput`, the offset and the factor of the network's outputs, and the targets."""

    history: Tensor
    future: Tensor
    segment_features: Tensor
    padding: Tensor
    baseline: Tensor  # (windows, 1 or steps)
    unit: Tensor  # (windows, 1)
    targets: Tensor  # (windows, steps)

    @property
    def inputs(self) -> NetworkInput:
        return NetworkInput(*self[:4])


def get_batch_size(settings: Settings, panel: Panel) -> int:
    return settings.batch or (48 if panel.series_count < 4 else 128)


def count_multiplications(member: RNNMember, panel: Panel) -> int:
    """The encoder's multiplications in one training step."""
    weight_count = sum(parameter.numel() for parameter in member.network.encoder.parameters())
    return get_batch_size(member.settings, panel) * member.network.shape.past_segments * weight_count


class RNNTrainer:
    def __init__(self, member: RNNMember, task: TrainingTask) -> None:
        self.member, self.task, self.settings, self.plan = member, task, member.settings, member.plan
        self.batch_size = get_batch_size(self.settings, task.panel)
        base_count = BLENDED_STEPS if self.settings.model == "auto" and task.panel.series_count == 1 else DEFAULT_STEPS
        by_size = min(base_count * task.panel.series_count**0.5, MAX_STEPS, 60 + len(task.flat_indices) // 4)
        # A long horizon gives more targets in each step, and overfits sooner.
        by_horizon = max(by_size / self.plan.horizon_factor**0.75, min(by_size, MIN_STEPS))
        self.step_count = self.settings.steps or int(by_horizon)

    def fit(self, validation_panel: Panel) -> list[Epoch]:
        panel, indices, settings = self.task.panel, self.task.flat_indices, self.settings
        validation_indices = subsample_indices(
            find_observed_indices(validation_panel, self.task.first_new_rows, validation_panel.lengths),
            round(VALIDATION_WINDOWS * min(panel.series_count, 8) / self.plan.horizon_factor**0.5),
        )
        validation = self._load_pool(validation_panel, validation_indices) if len(validation_indices) else None
        epoch_count = settings.epochs or min(VALIDATION_COUNT, self.step_count)
        epoch_steps = settings.steps / epoch_count if settings.steps else self.step_count // epoch_count
        if settings.epochs:
            epoch_steps = math.ceil(len(indices) / self.batch_size)
        epochs = self._train_network(indices, validation, settings, epoch_count, epoch_steps)
        if settings.loss != "quantile":
            pool = self._load_pool(panel, subsample_indices(indices, VALIDATION_WINDOWS))
            with torch.no_grad():
                errors = (self.member.run_network(pool).forecast[..., MEDIAN] - pool.targets).abs()
            self.member.half_width = errors.nanquantile(0.8, dim=0).nan_to_num(1.0)
        return epochs

    def fine_tune(self, step_fraction: float) -> None:
        """Train for `step_fraction` of the steps, with up to half of the windows reaching into the new rows."""
        indices, settings = self.task.flat_indices, self.settings
        origins = self.task.panel.to_origins(indices)
        new_indices = indices[origins.rows + self.plan.output_length > self.task.first_new_rows[origins.series]]
        step_count = math.ceil(step_fraction * self.step_count)
        max_count = min(len(indices), math.ceil(step_count * self.batch_size / 5))
        indices = np.concatenate([subsample_indices(part, max_count) for part in (indices, new_indices)])
        time_limit = settings.time_limit and settings.time_limit * step_fraction
        overrides = FINE_TUNING_OVERRIDES | {"rate": settings.rate * FINE_TUNING_RATE, "time_limit": time_limit}
        self._train_network(indices, None, settings.model_copy(update=overrides), 1, step_count)

    def _train_network(
        self, indices: np.ndarray, validation: Batch | None, settings: Settings, epoch_count: int, epoch_steps: float
    ) -> list[Epoch]:
        member, device = self.member, self._select_device()
        random = np.random.default_rng([settings.seed, self.task.member_index, len(indices)])
        generator = torch.Generator(device).manual_seed(int(random.integers(2**62)))

        def compute_loss(batch: Batch) -> Tensor:
            if device.type == "cpu":
                return member.compute_loss(batch, generator)
            with torch.autocast(device.type, torch.bfloat16, enabled=torch.cuda.is_bf16_supported()):
                return member.compute_loss(Batch(*(tensor.to(device) for tensor in batch)), generator)

        def print_epoch(epoch: Epoch) -> None:
            if settings.verbose:
                fields = (f"{name} {value:.5g}" for name, value in epoch._asdict().items() if value is not None)
                print(f"{member.spec.name}: {', '.join(fields).replace('_', ' ')}")

        batches, on_step = self._iterate_batches(indices, random), self.task.report_progress
        epochs = train_module(
            member.to(device),
            compute_loss,
            batches,
            validation,
            settings,
            epoch_count,
            epoch_steps,
            on_step,
            print_epoch,
        )
        member.cpu()
        return epochs

    def _load_pool(self, panel: Panel, indices: np.ndarray) -> Batch:
        batches = [self.member.build_batch(*example) for example in self.task.load_examples(panel, indices)]
        return Batch(*map(torch.cat, zip(*batches, strict=True)))

    def _iterate_batches(self, indices: np.ndarray, random: np.random.Generator) -> Iterator[Batch]:
        """Endless batches, cut one pool at a time. With `epochs` set, each epoch visits every window once."""
        shape, panel, shuffle = self.member.network.shape, self.task.panel, self.settings.shuffle
        element_count = shape.window * shape.channels + shape.horizon * (
            shape.known_channels + shape.future_channels + 1
        )
        pool_size = max(min(POOL_WINDOWS, POOL_ELEMENTS // element_count) // self.batch_size, 1) * self.batch_size
        only_pool = self._load_pool(panel, indices) if len(indices) <= pool_size else None
        while True:
            order = random.permutation(indices) if shuffle else indices
            for first in range(0, len(indices), pool_size):
                pool = only_pool or self._load_pool(panel, np.sort(order[first : first + pool_size]))
                for _ in range(POOL_PASSES if shuffle and not self.settings.epochs else 1):
                    rows = random.permutation(len(pool.targets)) if shuffle else np.arange(len(pool.targets))
                    for batch_rows in torch.from_numpy(rows).split(self.batch_size):
                        yield Batch(*(tensor.index_select(0, batch_rows) for tensor in pool))

    def _select_device(self) -> torch.device:
        device = self.settings.device
        if device == "cuda" and not torch.cuda.is_available():
            raise DataError("device=cuda was requested, but PyTorch finds no CUDA device.")
        if device == "auto":
            is_large = count_multiplications(self.member, self.task.panel) > MIN_CUDA_MULTIPLICATIONS
            device = "cuda" if is_large and torch.cuda.is_available() else "cpu"
        return torch.device(device)
