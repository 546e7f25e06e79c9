"""Model internals: attention by step and lag, and the gates of the recurrent networks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from attncast.data.panel import Origins, Panel
from attncast.models.ensemble import Ensemble
from attncast.models.preprocessing import ScaledWindows

GATE_NAMES = {"gru": "update", "lstm": "forget"}


def iterate_scaled_windows(model: Ensemble, panel: Panel, origins: Origins) -> Iterator[ScaledWindows]:
    for chunk in model.split_origins(origins):
        yield model.preprocess(model.cut_windows(panel, chunk))


@torch.no_grad()
def compute_attention(model: Ensemble, panel: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
    """The weights (origins, horizon, candidates) and the lags (horizon, candidates); no origins without attention."""
    if not (model.has_attention and origins.size):
        return np.zeros((0, model.plan.horizon, 0)), np.zeros((model.plan.horizon, 0), int)
    parts = [model.compute_attention(scaled) for scaled in iterate_scaled_windows(model, panel, origins)]
    gap = model.plan.gap
    return torch.cat([part.weights[:, gap:] for part in parts]).numpy(), parts[0].lags[gap:].numpy()


def pool_weights(weights: np.ndarray, bins: np.ndarray, bin_count: int) -> np.ndarray:
    """Sum each origin's `weights` (origins, ...) into `bins` (...): (origins, bin_count)."""
    sums = [np.bincount(bins.ravel(), row.ravel(), bin_count) for row in weights]
    return np.reshape(sums, (len(weights), bin_count))


def normalize_weights(weights: np.ndarray) -> np.ndarray:
    """Scale the last axis to a sum of 1, unless it is all 0."""
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


@torch.no_grad()
def compute_gates(model: Ensemble, scaled: ScaledWindows) -> Tensor:
    """The first layer's memory gate, averaged over units and by blend weight over networks: (windows, segments)."""
    segment_count = model.plan.windows[-1] // model.plan.segment
    total, weight_sum = torch.zeros(len(scaled.values), segment_count), torch.zeros(segment_count)
    for name, member in model.networks.items():
        encoder, weight = member.network.encoder, model.member_weights[name] + 1e-12
        tokens, _ = encoder.embed_segments(member.build_batch(scaled).inputs)
        gate = compute_memory_gate(encoder.layers[0], tokens).mean(-1)
        total[:, -gate.shape[1] :] += weight * gate  # a shorter window ends where the longest does
        weight_sum[-gate.shape[1] :] += weight
    return (total / weight_sum).double()


def compute_memory_gate(layer: nn.Module, tokens: Tensor) -> Tensor:
    """A GRU's update gate or an LSTM's forget gate, in the forward direction: (windows, segments, units).

    PyTorch exposes no gates, but each is a function of a segment's input and the previous hidden state.
    """
    weights = layer.state_dict()
    unit_count = weights["weight_hh_l0"].shape[1]
    previous_states = nn.functional.pad(layer(tokens)[0][:, :-1, :unit_count], (0, 0, 1, 0))
    logits = nn.functional.linear(tokens, weights["weight_ih_l0"], weights["bias_ih_l0"])
    logits = logits + nn.functional.linear(previous_states, weights["weight_hh_l0"], weights["bias_hh_l0"])
    return logits[..., unit_count : 2 * unit_count].sigmoid()  # the second gate, in either cell
