"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from attncast.config.settings import TrainingSettings
from attncast.errors import DataError
from attncast.training.optimizer import Adam, Schedule

MAX_RESTARTS = 4  # after a non-finite loss, each at a tenth of the learning rate


class Epoch(NamedTuple):
    epoch: int
    training_loss: float | None  # None if the loss was not finite and the epoch was rolled back
    validation_loss: float | None
    rate: float
    step: int | None = None  # optimizer steps so far


def train_module[Batch](
    module: nn.Module,
    compute_loss: Callable[[Batch], Tensor],
    batches: Iterator[Batch],
    validation_batch: Batch | None,
    settings: TrainingSettings,
    epoch_count: int,
    steps_per_epoch: float,
    on_step: Callable[[float], None],
    on_epoch: Callable[[Epoch], None],
) -> list[Epoch]:
    """Train `module`, restore the weights with the lowest validation loss, and return one record per epoch."""
    optimizer, schedule = Adam(module, settings.weight_decay, settings.clip), Schedule(settings)
    best_weights, best_loss, plateau_epochs, failure_count = optimizer.weights.clone(), math.inf, 0, 0
    start_time, time_limit, progress = time.monotonic(), settings.time_limit or math.inf, 0.0
    history, step_count = [], 0

    for epoch in range(1, epoch_count + 1):
        module.train()
        losses = []
        epoch_steps = round(epoch * steps_per_epoch) - round((epoch - 1) * steps_per_epoch)
        for step in range(1, epoch_steps + 1):
            elapsed = time.monotonic() - start_time
            progress = min(1, max((epoch - 1 + step / epoch_steps) / epoch_count, elapsed / time_limit))
            rate = schedule.get_rate(progress)
            loss = compute_loss(next(batches))
            optimizer.step(loss, rate)
            losses.append(loss.item())
            on_step(progress)
            if progress == 1 or not math.isfinite(losses[-1]):
                break

        module.eval()
        training_loss, step_count = sum(losses) / len(losses), step_count + len(losses)
        with torch.no_grad():
            validation_loss = None if validation_batch is None else compute_loss(validation_batch).item()

        if math.isfinite(training_loss + (validation_loss or 0)) and optimizer.weights.isfinite().all():
            history.append(Epoch(epoch, training_loss, validation_loss, rate, step_count))
            improved = validation_loss is None or validation_loss < best_loss - settings.min_gain
            plateau_epochs = 0 if improved else plateau_epochs + 1
            if improved:
                best_weights, best_loss = optimizer.weights.clone(), validation_loss or 0
            schedule.end_epoch(epoch, plateau_epochs)
        else:
            history.append(Epoch(epoch, None, None, rate, step_count))
            optimizer.reset_state(best_weights)
            schedule.peak_rate /= 10
            failure_count += 1
        on_epoch(history[-1])
        if progress == 1 or plateau_epochs == settings.patience or failure_count > MAX_RESTARTS:
            break

    if failure_count == len(history):
        raise DataError(
            t"Training diverged: the loss was not finite in any of {failure_count} epochs, down to rate={rate:.3g}. "
            t"Lower `rate`, or use scaling=window if the values are extreme."
        )
    optimizer.reset_state(best_weights)
    return history
