"""Attention mechanisms. A subclass scores the encoder states; `Attention.forward` normalizes and applies the scores."""

import math

import torch
from torch import Tensor, nn

from attncast.config.settings import NetworkSettings
from attncast.network.shapes import Shape

BIAS_GAIN = 8.0  # Adam moves all weights at a similar rate, and the lag biases need larger updates
SEASONAL_BIAS = 1.5  # initial logit added to each lag that is a multiple of a seasonal period


class Attention(nn.Module):
    def compute_scores(self, queries: Tensor, states: Tensor, offset: int) -> Tensor:
        """Logits of shape (batch, queries, past_segments). `offset` is the first query's future segment index."""
        raise NotImplementedError

    def forward(self, queries: Tensor, states: Tensor, padding: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
        """The context (batch, queries, size) and the weights (batch, queries, past_segments)."""
        weights = _apply_masked_softmax(self.compute_scores(queries, states, offset), padding[:, None])
        return weights @ states.contiguous(), weights


def _apply_masked_softmax(scores: Tensor, padding: Tensor) -> Tensor:
    return scores.masked_fill(padding, -1e9).softmax(-1)


class AdditiveAttention(Attention):
    """v · tanh(W state + U query + b). The query term is optional."""

    def __init__(self, size: int, inner_size: int, use_query: bool, scaled: bool) -> None:
        super().__init__()
        self.key = nn.Linear(size, inner_size)
        self.query = nn.Linear(size, inner_size, bias=False) if use_query else None
        self.vector = nn.Linear(inner_size, 1, bias=False)
        self.divisor = math.sqrt(inner_size) if scaled else 1.0

    def compute_scores(self, queries: Tensor, states: Tensor, offset: int) -> Tensor:
        energy = self.key(states)[:, None]
        if self.query:
            energy = energy + self.query(queries)[:, :, None]
        return self.vector(energy.tanh())[..., 0] / self.divisor


class DotProductAttention(Attention):
    """query · state, or query · W state if `bilinear`."""

    def __init__(self, size: int, bilinear: bool, scaled: bool) -> None:
        super().__init__()
        self.query = nn.Linear(size, size, bias=False) if bilinear else nn.Identity()
        self.divisor = math.sqrt(size) if scaled else 1.0

    def compute_scores(self, queries: Tensor, states: Tensor, offset: int) -> Tensor:
        return self.query(queries) @ states.mT / self.divisor


class CopyAttention(DotProductAttention):
    """A scaled bilinear score plus a learned bias per lag. `Readout` also applies its weights to the past values."""

    def __init__(self, size: int, shape: Shape) -> None:
        super().__init__(size, bilinear=True, scaled=True)
        lags = torch.arange(shape.future_segments)[:, None] + torch.arange(shape.past_segments, 0, -1)
        bias = -torch.log(lags.float())
        for period in shape.periods:
            bias += SEASONAL_BIAS * (lags * shape.segment % period == 0)
        self.bias = nn.Parameter(bias / BIAS_GAIN)

    def compute_scores(self, queries: Tensor, states: Tensor, offset: int) -> Tensor:
        bias = self.bias[offset : offset + queries.shape[1]]
        return super().compute_scores(queries, states, offset) + BIAS_GAIN * bias


class MultiHeadAttention(Attention):
    """Scaled dot-product attention in `head_count` subspaces. Returns the mean of the heads' weights."""

    def __init__(self, size: int, head_count: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(size, size) for _ in range(4))
        self.head_count = head_count

    def forward(self, queries: Tensor, states: Tensor, padding: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
        query, key, value = (
            projection.unflatten(-1, (self.head_count, -1)).transpose(1, 2)
            for projection in (self.query(queries), self.key(states), self.value(states))
        )
        weights = _apply_masked_softmax(query @ key.mT / math.sqrt(key.shape[-1]), padding[:, None, None])
        return self.output((weights @ value).transpose(1, 2).flatten(2)), weights.mean(1)


def build_attention(settings: NetworkSettings, size: int, shape: Shape) -> Attention | None:
    """The attention over the encoder states, or None if `settings.attention` has none."""
    match settings.attention:
        case "additive" | "additive-query":
            return AdditiveAttention(size, size, settings.attention == "additive-query", settings.scaled)
        case "dot":
            return DotProductAttention(size, bilinear=False, scaled=True)
        case "bilinear":
            return DotProductAttention(size, bilinear=True, scaled=settings.scaled)
        case "multihead":
            return MultiHeadAttention(size, settings.heads)
        case "copy":
            return CopyAttention(size, shape)
    return None
