"""The network's dimensions, inputs and outputs.

The window is split into `past_segments` segments of `segment` steps, and the horizon into `future_segments`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Shape:
    window: int
    horizon: int
    segment: int = 1
    channels: int = 1  # history channels: the target, then the known-ahead channels, then the rest
    known_channels: int = 0  # known-ahead channels, present in both the history and the future
    future_channels: int = 0  # channels that only the future steps have
    segment_features: int = 0  # features of a whole segment, such as its calendar position
    output_channels: int = 1  # per future step; channel 0 is the point forecast
    periods: tuple[int, ...] = ()  # seasonal periods, whose lags get a higher initial bias in `CopyAttention`

    @property
    def past_segments(self) -> int:
        return self.window // self.segment

    @property
    def future_segments(self) -> int:
        return math.ceil(self.horizon / self.segment)


class NetworkInput(NamedTuple):
    history: Tensor  # (batch, window, channels)
    future: Tensor  # (batch, horizon, known_channels + future_channels)
    segment_features: Tensor  # (batch, past_segments + future_segments, segment_features)
    padding: Tensor  # (batch, past_segments), true for segments before the start of the series


class EncoderOutput(NamedTuple):
    states: Tensor  # (batch, past_segments, size)
    last_state: Tensor  # (batch, size)
    segments: Tensor  # (batch, past_segments, segment, 1 + known_channels), the values that `CopyAttention` copies
    padding: Tensor
    convolution_output: Tensor | None  # (batch, size)
    input_weights: Tensor | None  # (batch, 1, past_segments), with attention="input"


class NetworkOutput(NamedTuple):
    forecast: Tensor  # (batch, horizon, output_channels)
    attention: Tensor | None  # (batch, queries, past_segments); each row sums to 1
