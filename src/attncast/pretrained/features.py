"""The network's inputs, from one window. They are free of the data's unit, and read no target after the window."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from attncast.pretrained.candidates import build_candidates
from attncast.pretrained.history import MAX_VALUE, History, decode_day_types
from attncast.pretrained.operations import compress
from attncast.pretrained.periods import Periods
from attncast.pretrained.signals import compute_signals
from attncast.pretrained.steps import build_steps

LEVEL_COUNT, SLOPE_COUNT = 6, 2


class Features(NamedTuple):
    steps: Tensor  # (B, steps, features)
    queries: Tensor  # (B, K, features)
    keys: Tensor  # (B, K, C, features)
    values: Tensor  # (B, K, C, ...) as in `Candidates`
    is_valid: Tensor  # (B, K, C)
    baselines: Tensor  # (B, K, ...) levels, then trends


def build_features(history: History, periods: Periods, steps_ahead: Tensor) -> tuple[Features, Tensor]:
    """The features for `steps_ahead` (K,), which count from 1, and their scale (B, 1) in the data's units."""
    signals = compute_signals(history, periods)
    steps = build_steps(history, signals, periods)
    candidates = build_candidates(history, signals, periods, steps_ahead)

    zero = -history.level * history.is_nonnegative[:, :1]
    levels = torch.cat([*(level[:, :1] for level in signals.target[:4]), signals.long_average[:, :1], zero], 1)
    trends = steps.slopes[:, None] * steps_ahead[:, None]
    baselines = torch.cat([levels[:, None].expand(-1, len(steps_ahead), -1), trends], -1)
    baselines = baselines / signals.scale[:, :1, None]

    distance = steps_ahead.float()
    angle = 2 * math.pi * (steps_ahead % periods.short) / periods.short
    position = [distance.log() / 2, 1 / distance, (distance / periods.short).log() / 2, angle.cos(), angle.sin()]
    queries = [
        torch.stack(position, -1).expand(levels.shape[0], -1, -1),
        candidates.agreement,
        decode_day_types(history.future_day_type),
        compress(baselines.clamp(-1e5, 1e5)),
    ]
    features = Features(steps.features, torch.cat(queries, -1), *candidates[:3], baselines.clamp(-MAX_VALUE, MAX_VALUE))
    return features, history.unit * signals.scale[:, :1]
