"""Training examples: windows of generated series, as the network's features and targets."""

import math
import random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.features import Features, build_features
from attncast.pretrained.history import MAX_VALUE, Window, build_history
from pretraining.generator import draw_regime, generate_series

STEP_COUNT = 16  # steps ahead in each example
MAX_WINDOWS_PER_SERIES = 4
INCOMPLETE_PROBABILITY = 0.025  # that the newest value is a partial count, or a reading that has not come in


class Targets(NamedTuple):
    """Each field is (B, K)."""

    values: Tensor  # in the window's scaled units; NaN where missing
    is_censored: Tensor  # 0 in a series that was never negative, so every quantile below it is right
    is_negative: Tensor
    was_nonnegative: Tensor


def generate_examples(example_count: int) -> list[Tensor]:
    """The fields of `Features`, then those of `Targets`, for windows of one regime."""
    regime = draw_regime()
    length = round(math.exp(random.uniform(math.log(regime.min_length), math.log(regime.max_length))))
    horizon = regime.horizon * random.choices([0.25, 0.5, 1, 3, 12], [3, 5, 5, 1, 0.3])[0]
    horizon = max(2, min(math.ceil(horizon), length + 4))
    window_count = MAX_WINDOWS_PER_SERIES if length > 300 else 2 if length > 30 else 1
    series = generate_series(regime.periods, example_count // window_count, length + horizon)
    context_length = min(length, regime.periods.context_length)
    padded = [F.pad(part, (context_length, 0), value=fill) for part, fill in zip(series, (math.nan, 0), strict=True)]
    starts = [length - index * (length // 11) for index in range(window_count)]
    target, day_type = (
        torch.cat([part[:, start : start + context_length + horizon] for start in starts]) for part in padded
    )

    # One step from each of STEP_COUNT equal parts of the horizon.
    steps_ahead = ((torch.arange(STEP_COUNT) + torch.rand(STEP_COUNT)) / STEP_COUNT) ** 1.2 * horizon
    steps_ahead = steps_ahead.long().clamp(max=horizon - 1) + 1
    actual, target = target[:, context_length - 1 + steps_ahead], target[:, :context_length]
    fraction = (torch.rand(len(target)) - 0.3).clamp(min=0)
    target[:, -1] *= torch.where(torch.rand(len(target)) < INCOMPLETE_PROBABILITY, fraction, 1)

    history = build_history(Window(target, day_type), regime.periods, steps_ahead)
    features, scale = build_features(history, regime.periods, steps_ahead)
    scaled = ((actual - history.center) / scale).clamp(-MAX_VALUE, MAX_VALUE).float()
    is_informative = history.values.abs().amax(1, keepdim=True) > 0  # a constant window has no scale
    was_nonnegative = (history.is_nonnegative[:, :1] > 0).expand_as(actual)
    targets = Targets(
        scaled.masked_fill(~is_informative, math.nan), was_nonnegative & (actual == 0), actual < 0, was_nonnegative
    )
    half_precision = {name: getattr(features, name).bfloat16() for name in ("steps", "queries", "keys")}
    features = features._replace(**half_precision, values=features.values.half())
    return [*(part.nan_to_num(0, 0, 0) if part.is_floating_point() else part for part in features), *targets]


class ExamplePool:
    """The newest chunks of examples, from which each batch mixes all regimes."""

    def __init__(self, chunk_size: int, chunk_count: int) -> None:
        self.chunk_size, self.size, self.start = chunk_size, chunk_size * chunk_count, 0
        self.fields = [part.new_empty(self.size, *part.shape[1:]) for part in generate_examples(MAX_WINDOWS_PER_SERIES)]
        for _ in range(chunk_count):
            self.replace_oldest_chunk(generate_examples(chunk_size))

    def replace_oldest_chunk(self, chunk: list[Tensor]) -> None:
        for field, part in zip(self.fields, chunk, strict=True):
            field[self.start : self.start + self.chunk_size] = part
        self.start = (self.start + self.chunk_size) % self.size

    def draw_batch(self, batch_size: int) -> tuple[Features, Targets]:
        indices = torch.randint(self.size, (batch_size,))
        parts = [field[indices] for field in self.fields]
        return Features(*parts[: len(Features._fields)]), Targets(*parts[len(Features._fields) :])
