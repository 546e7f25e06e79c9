"""Limits on the resources that a model file may request.

Anyone can write a file with a valid checksum, so the sizes in its header are validated against its tensors before
memory or time is spent on them.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from attncast.calendar import Calendar
from attncast.calendar.timestamps import WEEK
from attncast.data.panel import Panel

MAX_OPEN_SLOTS = 10_000_000  # steps in a week of business hours


def validate_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise ValueError(f"{name} must be from {minimum:,} to {maximum:,}, got {value:,}")


def validate_calendar(calendar: Calendar) -> None:
    for start, stop in calendar.opening:
        validate_range("opening time", start, 0, min(stop, WEEK) - 1)
        validate_range("closing time", stop, 1, WEEK)
    validate_range("open slot count", sum(stop - start for start, stop in calendar.opening), 0, MAX_OPEN_SLOTS)


@contextmanager
def limit_parameters(weights: dict[str, Tensor]) -> Iterator[None]:
    """Stop building modules once they exceed `weights`. A layer registers a parameter before initialising it."""
    limits = len(weights), sum(map(Tensor.numel, weights.values()))
    totals, thread_id = np.zeros(2, int), threading.get_ident()

    def count_parameter(module: nn.Module, name: str, parameter: Tensor) -> None:
        if threading.get_ident() == thread_id:
            totals[:] += 1, parameter.numel()
            validate_range("parameter count", totals[0], 0, limits[0])
            validate_range("weight count", totals[1], 0, limits[1])

    with register_module_parameter_registration_hook(count_parameter):
        yield


def validate_panel(panel: Panel, scalers: np.ndarray, covariate_count: int) -> None:
    count, row_count = panel.series_count, len(panel.values)
    integer_shapes = dict.fromkeys(("starts", "lengths", "first_negative"), (count,)) | {"bounds": (count + 1,)}
    float_shapes = {"values": (row_count,), "covariates": (row_count, covariate_count), "scalers": (count, 2)}
    for shapes, dtype in ((integer_shapes, "int64"), (float_shapes, "float64")):
        for name, shape in shapes.items():
            array = scalers if name == "scalers" else getattr(panel, name)
            if array.shape != shape or array.dtype != dtype:
                raise ValueError(f"panel.{name} must be {dtype} {shape}, got {array.dtype} {array.shape}")
    validate_range("panel id count", 1 if panel.ids is None else panel.ids.nunique(), max(count, 1), count)
    validate_range("panel.bounds[0]", panel.bounds[0], 0, 0)
    validate_range("panel.bounds[-1]", panel.bounds[-1], row_count, row_count)
    if ((panel.lengths < 0) | (panel.lengths > np.diff(panel.bounds))).any():
        raise ValueError("panel.lengths must be from 0 to each series' row count")
