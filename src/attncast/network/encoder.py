"""The encoder: one recurrent state per segment of the window."""

import torch
from torch import Generator, Tensor, nn

from attncast.config.settings import NetworkSettings
from attncast.network.attention import AdditiveAttention
from attncast.network.gru import GRU
from attncast.network.shapes import EncoderOutput, NetworkInput, Shape

FILTER_COUNT = 32


class Encoder(nn.Module):
    def __init__(self, settings: NetworkSettings, shape: Shape) -> None:
        super().__init__()
        self.shape, self.directions = shape, 1 + settings.bidirectional
        self.size = settings.layer_sizes[-1] * self.directions

        width, hidden = shape.segment * shape.channels + shape.segment_features, settings.layer_sizes[0]
        # A narrow segment needs no embedding: the cell's input weights are one.
        self.embedding = nn.Linear(width, hidden) if width > hidden else nn.Identity()
        width = min(width, hidden)
        self.gate = AdditiveAttention(width, hidden, False, settings.scaled) if settings.attention == "input" else None
        self.convolution = Convolution(width, shape.past_segments, self.size) if settings.convolution else None

        layer_type = GRU if settings.cell == "gru" else nn.LSTM
        input_sizes = [width, *(size * self.directions for size in settings.layer_sizes[:-1])]
        self.layers = nn.ModuleList(
            layer_type(input_size, size, batch_first=True, bidirectional=settings.bidirectional)
            for input_size, size in zip(input_sizes, settings.layer_sizes, strict=True)
        )
        self.dropout = Dropout(settings.dropout)

    def embed_segments(self, inputs: NetworkInput) -> tuple[Tensor, Tensor | None]:
        """The input of the first recurrent layer, and the input attention weights, if any."""
        count = self.shape.past_segments
        segments = inputs.history.reshape(-1, count, self.shape.segment * self.shape.channels)
        tokens = self.embedding(torch.cat([segments, inputs.segment_features[:, :count]], -1))
        if self.gate is None:
            return tokens, None
        _, weights = self.gate(tokens, tokens, inputs.padding)
        return tokens * weights.mT * count, weights  # uniform weights leave the tokens unchanged

    def forward(self, inputs: NetworkInput, generator: Generator | None = None) -> EncoderOutput:
        tokens, input_weights = self.embed_segments(inputs)
        states = tokens
        for depth, layer in enumerate(self.layers):
            states, _ = layer(self.dropout(states, generator) if depth else states)
        last_state = states[:, -1]
        if self.directions == 2:  # the backward direction ends at the first segment
            last_state = torch.cat([last_state[:, : self.size // 2], states[:, 0, self.size // 2 :]], -1)
        segments = inputs.history[..., : 1 + self.shape.known_channels].unflatten(1, (self.shape.past_segments, -1))
        convolved = self.convolution(tokens.mT) if self.convolution else None
        return EncoderOutput(states, last_state, segments, inputs.padding, convolved, input_weights)


class Convolution(nn.Sequential):
    """Maps (batch, width, segment_count) to local features of shape (batch, size)."""

    def __init__(self, width: int, segment_count: int, size: int) -> None:
        super().__init__(
            nn.Conv1d(width, FILTER_COUNT, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool1d(2, ceil_mode=True),
            nn.Flatten(),
            nn.Linear(FILTER_COUNT * ((segment_count + 1) // 2), size),
        )


class Dropout(nn.Module):
    """Dropout with an explicit generator, so that networks train reproducibly in parallel threads.

    In eval mode it is active only with a `generator`, and then applies one mask to the whole batch.
    """

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, values: Tensor, generator: Generator | None) -> Tensor:
        if not self.probability or not (self.training or generator):
            return values
        draws = torch.empty_like(values if self.training else values[0], dtype=torch.float32)
        mask = draws.uniform_(generator=generator).ge_(self.probability)  # twice as fast as bernoulli_ on a CPU
        return values * mask.div_(1 - self.probability)
