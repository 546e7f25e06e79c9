"""Multi-step decoding strategies. Each receives future inputs that are padded to whole segments."""

import torch
from torch import Generator, Tensor, nn

from attncast.config.settings import NetworkSettings
from attncast.network.encoder import Encoder
from attncast.network.readout import Readout
from attncast.network.shapes import NetworkInput, NetworkOutput, Shape

FEEDBACK_LIMIT = 50.0  # in scaled units; keeps a long recursion finite


class Decoder(nn.Module):
    def __init__(self, settings: NetworkSettings, shape: Shape, size: int) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape
        # Without copy attention, the direct strategy decodes the whole horizon from one query.
        self.single_query = settings.strategy == "direct" and settings.attention != "copy"
        segments_per_query = shape.future_segments if self.single_query else 1
        self.readout = Readout(settings, shape, size, shape.segment * segments_per_query)
        width = shape.segment * shape.known_channels + shape.segment_features
        self.future_projection = nn.Linear(width, size, bias=False) if width and not self.single_query else None

    def add_future_features(self, queries: Tensor, inputs: NetworkInput, offset: int) -> Tensor:
        """Add each query's calendar features and known-ahead covariates, starting at future segment `offset`."""
        if self.future_projection is None:
            return queries
        shape, selected = self.shape, slice(offset, offset + queries.shape[1])
        known = inputs.future[..., : shape.known_channels].unflatten(1, (shape.future_segments, shape.segment))
        features = inputs.segment_features[:, shape.past_segments :]
        return queries + self.future_projection(torch.cat([known.flatten(2)[:, selected], features[:, selected]], -1))

    def get_segment(self, steps: Tensor, index: int) -> Tensor:
        return steps[:, index * self.shape.segment : (index + 1) * self.shape.segment]

    def add_noise(self, values: Tensor, generator: Generator | None) -> Tensor:
        if not (self.training and self.settings.noise):
            return values
        return values + self.settings.noise * torch.randn(values.shape, generator=generator, device=values.device)


class DirectDecoder(Decoder):
    """Decodes all steps in one pass."""

    def __init__(self, settings: NetworkSettings, shape: Shape, size: int) -> None:
        super().__init__(settings, shape, size)
        count = shape.future_segments
        self.position_embedding = None if self.single_query else nn.Parameter(0.1 * torch.randn(count, size))

    def forward(
        self, encoder: Encoder, inputs: NetworkInput, targets: Tensor | None, generator: Generator | None
    ) -> NetworkOutput:
        encoded = encoder(inputs, generator)
        queries = encoded.last_state[:, None]
        if self.position_embedding is not None:
            queries = self.add_future_features(queries + self.position_embedding, inputs, 0)
        return self.readout(encoded, queries, inputs.future, 0, generator)


class RecursiveDecoder(Decoder):
    """Decodes one segment, appends it to the window, and encodes again.

    With `targets`, it decodes only the first segment, which is the one that it trains on.
    """

    def forward(
        self, encoder: Encoder, inputs: NetworkInput, targets: Tensor | None, generator: Generator | None
    ) -> NetworkOutput:
        shape, history, padding = self.shape, inputs.history, inputs.padding
        if targets is not None:  # at inference, the last `horizon` steps hold fed-back forecasts
            older, recent = history[:, : -shape.horizon], history[:, -shape.horizon :]
            recent = torch.cat([self.add_noise(recent[..., :1], generator), recent[..., 1:]], -1)
            history = torch.cat([older, recent], 1)
        outputs = []
        for index in range(shape.future_segments if targets is None else 1):
            window = NetworkInput(history, inputs.future, inputs.segment_features[:, index:], padding)
            encoded, future = encoder(window, generator), self.get_segment(inputs.future, index)
            queries = self.add_future_features(encoded.last_state[:, None], inputs, index)
            outputs.append(self.readout(encoded, queries, future, 0, generator))
            feedback = outputs[-1].forecast[..., :1].clamp(-FEEDBACK_LIMIT, FEEDBACK_LIMIT)
            past_only = history[:, -1:, 1 + shape.known_channels :].expand(-1, shape.segment, -1)
            appended = torch.cat([feedback, future[..., : shape.known_channels], past_only], -1)
            history = torch.cat([history[:, shape.segment :], appended], 1)
            padding = torch.cat([padding[:, 1:], torch.zeros_like(padding[:, :1])], 1)
        # Only the first pass attends to observed values alone.
        return NetworkOutput(torch.cat([output.forecast for output in outputs], 1), outputs[0].attention)


class Seq2SeqDecoder(Decoder):
    """A second recurrent cell produces one attention query per future segment."""

    def __init__(self, settings: NetworkSettings, shape: Shape, size: int) -> None:
        super().__init__(settings, shape, size)
        self.cell = (nn.GRUCell if settings.cell == "gru" else nn.LSTMCell)(shape.segment, size)

    def forward(
        self, encoder: Encoder, inputs: NetworkInput, targets: Tensor | None, generator: Generator | None
    ) -> NetworkOutput:
        encoded, feedback = encoder(inputs, generator), inputs.history[:, -self.shape.segment :, 0]
        hidden = cell_state = encoded.last_state
        outputs = []
        for index in range(self.shape.future_segments):
            if self.settings.cell == "gru":
                hidden = self.cell(feedback, hidden)
            else:
                hidden, cell_state = self.cell(feedback, (hidden, cell_state))
            queries = self.add_future_features(hidden[:, None], inputs, index)
            outputs.append(self.readout(encoded, queries, self.get_segment(inputs.future, index), index, generator))
            feedback = outputs[-1].forecast[..., 0].detach()
            if self.training and targets is not None:
                actual = self.get_segment(targets, index)
                draws = torch.rand(len(actual), 1, generator=generator, device=actual.device)
                feedback = torch.where((draws < self.settings.teacher_forcing) & ~actual.isnan(), actual, feedback)
            feedback = self.add_noise(feedback, generator)
        forecasts, weights = zip(*outputs, strict=True)
        return NetworkOutput(torch.cat(forecasts, 1), None if weights[0] is None else torch.cat(weights, 1))


DECODERS = {"direct": DirectDecoder, "recursive": RecursiveDecoder, "seq2seq": Seq2SeqDecoder}
