"""Training an ensemble's members in place, in parallel."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from threading import Event

import numpy as np
import torch

from attncast.allocator import retain_freed_memory
from attncast.data.panel import Panel
from attncast.models.ensemble import Ensemble
from attncast.models.members import Member, TrainingTask
from attncast.models.members.rnn_trainer import count_multiplications
from attncast.pipeline.dataloader import iterate_examples, select_training_indices
from attncast.training.loop import Epoch
from attncast.training.parallel import run_parallel

type Progress = Callable[[float], None]  # receives the completed fraction

MIN_ENSEMBLE_WINDOWS = 8
MIN_THREADED_MULTIPLICATIONS = 1e8  # in a training step, above which a single network gains from several threads
MAX_THREADS = 4


def ignore_progress(fraction: float) -> None:
    pass


def fit_members(
    model: Ensemble, panel: Panel, validation_panel: Panel, first_validation_rows: np.ndarray, progress: Progress
) -> dict[str, list[Epoch]]:
    """Train every member on `panel`, and return the epochs of those that have any."""
    return _run_members(
        model, panel, first_validation_rows, progress, lambda member, task: member.fit(task, validation_panel)
    )


def fine_tune_members(
    model: Ensemble,
    panel: Panel,
    first_new_rows: np.ndarray,
    step_fraction: float,
    refit: bool = True,
    progress: Progress = ignore_progress,
) -> None:
    """Train the networks for `step_fraction` of their steps. With `refit`, also repeat the closed-form fits."""
    if refit:
        model.effects.fit(panel)
    _run_members(
        model, panel, first_new_rows, progress, lambda member, task: member.fine_tune(task, step_fraction, refit)
    )


def _run_members[Result](
    model: Ensemble,
    panel: Panel,
    first_new_rows: np.ndarray,
    progress: Progress,
    train: Callable[[Member, TrainingTask], Result | None],
) -> dict[str, Result]:
    indices, networks, stop_event = select_training_indices(model, panel), list(model.networks.values()), Event()
    if len(indices) < (MIN_ENSEMBLE_WINDOWS if model.settings.is_ensemble else 1):
        return {}

    def train_member(index: int, member: Member) -> Result | None:
        def report_progress(fraction: float) -> None:
            if stop_event.is_set():
                raise KeyboardInterrupt
            if member in networks[:1]:
                progress(fraction)

        load_examples = partial(iterate_examples, model, raw_length=member.context_length)
        return train(member, TrainingTask(panel, indices, first_new_rows, load_examples, index, report_progress))

    jobs = [partial(train_member, *item) for item in enumerate(model.members.values())]
    is_large = len(networks) == 1 and count_multiplications(networks[0], panel) > MIN_THREADED_MULTIPLICATIONS
    with retain_freed_memory() if is_large else nullcontext():
        results = run_parallel(jobs, stop_event, min(torch.get_num_threads(), MAX_THREADS) if is_large else 1)
    return {name: result for name, result in zip(model.members, results, strict=True) if result}
