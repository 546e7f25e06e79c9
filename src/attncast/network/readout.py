"""From the encoder output to a forecast: attention, then the head, then a per-step refinement."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from attncast.config.settings import NetworkSettings
from attncast.network.attention import build_attention
from attncast.network.encoder import Dropout
from attncast.network.shapes import EncoderOutput, NetworkOutput, Shape

REFINER_SIZE = 32


class Readout(nn.Module):
    """Decodes `step_count` forecast steps from each query."""

    def __init__(self, settings: NetworkSettings, shape: Shape, size: int, step_count: int) -> None:
        super().__init__()
        self.shape, self.step_count = shape, step_count
        self.use_copy = settings.attention == "copy"
        self.attention = build_attention(settings, size, shape)
        self.concatenate_query = settings.join and self.attention is not None
        self.dropout = Dropout(settings.dropout)

        widths = [size * (1 + self.concatenate_query) + self.use_copy * 2 * shape.segment, *settings.head]
        self.head = nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())))
        self.output = nn.Linear(widths[-1], step_count * shape.output_channels)
        if self.use_copy:  # the initial forecast is the copied values alone
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

        self.refiner = None
        if future_size := shape.known_channels + shape.future_channels:
            step_size = future_size + shape.output_channels + self.use_copy * (1 + shape.known_channels)
            self.refiner = Refiner(step_size, widths[-1], shape.output_channels)

    def forward(
        self, encoded: EncoderOutput, queries: Tensor, future: Tensor, offset: int, generator: torch.Generator | None
    ) -> NetworkOutput:
        """`queries` has shape (batch, queries, size), and `future` holds the features of all their steps."""
        context, weights = queries, encoded.input_weights
        if self.attention:
            context, weights = self.attention(queries, encoded.states, encoded.padding, offset)
        if encoded.convolution_output is not None:
            context = context + encoded.convolution_output[:, None]
        if self.concatenate_query:
            context = torch.cat([context, queries], -1)
        context = self.dropout(context, generator)

        future = future.unflatten(1, (-1, self.step_count))
        if self.use_copy and weights is not None:
            copied, residual = self._copy_segments(encoded.segments, weights)
            context = torch.cat([context, copied[..., 0], residual], -1)
            future = torch.cat([future, copied], -1)
        features = self.head(context)
        forecast = self.output(features).unflatten(2, (self.step_count, -1))
        if self.use_copy:
            forecast = forecast + nn.functional.pad(copied[..., :1], (0, self.shape.output_channels - 1))
        if self.refiner:
            forecast = forecast + self.refiner(torch.cat([future, forecast], -1), features)
        return NetworkOutput(forecast.flatten(1, 2), weights)

    def _copy_segments(self, segments: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum of `segments`, and the last segment minus the weighted sum of their predecessors."""
        values = segments[..., :1]
        previous = torch.cat([values[:, :1], values[:, :-1]], 1)
        copied = (weights @ torch.cat([previous, segments], -1).flatten(2)).unflatten(2, (self.step_count, -1))
        residual = values[:, -1:, :, 0] - copied[:, :1, :, 0]
        return copied[..., 1:], residual.expand(-1, weights.shape[1], -1)


class Refiner(nn.Module):
    """An MLP shared by all steps, so that the effect of a covariate or an hour is learned once."""

    def __init__(self, step_size: int, context_size: int, output_size: int) -> None:
        super().__init__()
        self.step_projection = nn.Linear(step_size, REFINER_SIZE)
        self.context_projection = nn.Linear(context_size, REFINER_SIZE)
        self.output = nn.Linear(REFINER_SIZE, output_size)
        nn.init.zeros_(self.output.weight)

    def forward(self, steps: Tensor, context: Tensor) -> Tensor:
        hidden = self.step_projection(steps) + self.context_projection(context)[:, :, None]
        return self.output(nn.functional.silu(hidden))
