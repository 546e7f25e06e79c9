"""The network: an encoder and a decoder, built from `NetworkSettings`."""

import torch
from torch import Tensor, nn

from attncast.config.settings import NetworkSettings
from attncast.network.decoders import DECODERS
from attncast.network.encoder import Encoder
from attncast.network.shapes import NetworkInput, NetworkOutput, Shape


class Network(nn.Module):
    """A GRU or LSTM with optional attention, as a plain module.

    >>> network = Network(Shape(window=48, horizon=12), NetworkSettings(cell="gru", attention="additive"))
    >>> network(torch.randn(8, 48, 1)).forecast.shape
    torch.Size([8, 12, 1])
    """

    def __init__(self, shape: Shape, settings: NetworkSettings | None = None) -> None:
        super().__init__()
        if shape.window % shape.segment:
            raise ValueError(f"window={shape.window} must be a multiple of segment={shape.segment}.")
        self.shape, self.settings = shape, settings or NetworkSettings()
        self.encoder = Encoder(self.settings, shape)
        self.decoder = DECODERS[self.settings.strategy](self.settings, shape, self.encoder.size)

    def forward(
        self, inputs: NetworkInput | Tensor, targets: Tensor | None = None, generator: torch.Generator | None = None
    ) -> NetworkOutput:
        """Forecast from a `NetworkInput`, or from a history tensor of shape (batch, window, channels).

        The recursive and seq2seq strategies use `targets` (batch, horizon) in training.
        """
        shape = self.shape
        if isinstance(inputs, Tensor):
            batch = inputs.shape[0]
            future = inputs.new_zeros(batch, shape.horizon, 0)
            features = inputs.new_zeros(batch, shape.past_segments + shape.future_segments, 0)
            inputs = NetworkInput(inputs, future, features, inputs.new_zeros(batch, shape.past_segments).bool())
        if pad_length := -shape.horizon % shape.segment:
            inputs = inputs._replace(future=nn.functional.pad(inputs.future, (0, 0, 0, pad_length)))
            targets = None if targets is None else nn.functional.pad(targets, (0, pad_length), value=torch.nan)
        forecast, attention = self.decoder(self.encoder, inputs, targets, generator)
        return NetworkOutput(forecast[:, : shape.horizon], attention)
