"""The network itself: from features to quantiles in units of the window's scale."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from attncast.pretrained.candidates import MOVE_COUNT, PROPOSAL_COUNT
from attncast.pretrained.features import LEVEL_COUNT, SLOPE_COUNT, Features
from attncast.pretrained.operations import compress

QUANTILE_LEVELS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99)

STEP_SIZE, QUERY_SIZE, KEY_SIZE = 61, 29, 42  # of the features
LSTM_WIDTH, STATE_WIDTH, KEY_WIDTH = 128, 256, 64
SURVEY_HEAD_COUNT, HEAD_COUNT = 4, 8
SPREAD_COUNT = 4  # the first proposals, whose spread under each head informs the intervals


class Prediction(NamedTuple):
    quantiles: Tensor  # (B, K, levels)
    negative_logit: Tensor  # (B, K) the log odds that a series that was never negative falls below 0
    attention: Tensor  # (B, K, C), summing to 1 over the candidates


class GatedBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(STATE_WIDTH)
        self.expansion = nn.Linear(STATE_WIDTH, 2 * STATE_WIDTH)
        self.projection = nn.Linear(STATE_WIDTH, STATE_WIDTH)

    def forward(self, state: Tensor) -> Tensor:
        gate, value = self.expansion(self.norm(state)).chunk(2, -1)
        return state + self.projection(F.silu(gate) * value)


class StepEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(STEP_SIZE, LSTM_WIDTH)
        self.lstm = nn.LSTM(LSTM_WIDTH, LSTM_WIDTH, batch_first=True)
        self.output = nn.Linear(LSTM_WIDTH + STEP_SIZE, STATE_WIDTH)

    def forward(self, steps: Tensor) -> Tensor:
        inputs = F.silu(self.embedding(steps))
        with torch.autocast(steps.device.type, enabled=False):  # cuDNN would use float16, whose gradients underflow
            states, _ = self.lstm(inputs.float())
        return self.output(torch.cat([states[:, -1], steps[:, -1]], -1))


class AdditiveAttention(nn.Module):
    """Scores the candidates for each head. Returns the weights (B, K, heads, C), and the updated keys."""

    def __init__(self, key_size: int, head_count: int) -> None:
        super().__init__()
        self.key = nn.Linear(key_size, KEY_WIDTH)
        self.query = nn.Linear(STATE_WIDTH, KEY_WIDTH)
        self.score = nn.Linear(KEY_WIDTH, head_count, bias=False)

    def forward(self, query: Tensor, keys: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        update = F.silu(self.key(keys) + self.query(query)[..., None, :])
        keys = keys + update if keys.shape[-1] == KEY_WIDTH else update
        return (self.score(keys).mT + mask).softmax(-1), keys


class PretrainedNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = StepEncoder()
        self.query_embedding = nn.Linear(QUERY_SIZE, STATE_WIDTH)
        # The first round of attention surveys the candidates, and the second chooses among them.
        self.survey = AdditiveAttention(KEY_SIZE, SURVEY_HEAD_COUNT)
        self.survey_readout = nn.Linear(SURVEY_HEAD_COUNT * KEY_WIDTH, STATE_WIDTH)
        self.survey_block = GatedBlock()
        self.choice = AdditiveAttention(KEY_WIDTH, HEAD_COUNT)
        attended_size = HEAD_COUNT * (PROPOSAL_COUNT + MOVE_COUNT + SPREAD_COUNT)
        self.choice_readout = nn.Linear(2 * KEY_WIDTH + attended_size + 1, STATE_WIDTH)
        self.final_blocks = nn.Sequential(GatedBlock(), GatedBlock(), nn.LayerNorm(STATE_WIDTH))
        self.output_sizes = {
            "mixture": HEAD_COUNT * PROPOSAL_COUNT + LEVEL_COUNT,
            "move_gains": HEAD_COUNT * MOVE_COUNT + SLOPE_COUNT,
            "log_spread": 1,
            "offsets": 2,
            "gaps": len(QUANTILE_LEVELS) - 1,
            "negative_logit": 1,
        }
        self.output = nn.Linear(STATE_WIDTH, sum(self.output_sizes.values()))
        self.output.weight.data *= 0.1

    def forward(self, features: Features) -> Prediction:
        mask = torch.where(features.is_valid, 0.0, -1e4)[..., None, :]
        state = self.encoder(features.steps)[:, None].float() + self.query_embedding(features.queries)
        weights, keys = self.survey(F.silu(state), features.keys, mask)
        state = self.survey_block(state + self.survey_readout((weights @ keys).flatten(-2)))
        weights, keys = self.choice(F.layer_norm(state, (STATE_WIDTH,)), keys, mask)
        chosen_keys = (weights.unflatten(-2, (2, -1)).mean(-2) @ keys).flatten(-2)

        # Values need float32, also when the layers train in half precision.
        with torch.autocast(state.device.type, enabled=False):
            proposals, moves, variances = _pool_values(weights, features.values.float())
        consensus = proposals.mean((-1, -2))[..., None]
        signed = compress(torch.cat([proposals - consensus[..., None], moves], -1))
        attended = torch.cat([signed, variances.log() / 4], -1).flatten(-2)
        readout = self.choice_readout(torch.cat([chosen_keys, attended, compress(consensus)], -1))
        state = self.final_blocks(state + readout)
        with torch.autocast(state.device.type, enabled=False):
            outputs = self.output(state).split(list(self.output_sizes.values()), -1)
        mixture, move_gains, log_spread, offsets, gaps, negative_logit = outputs

        levels, trends = features.baselines.split([LEVEL_COUNT, SLOPE_COUNT], -1)
        mixture, spread = mixture.softmax(-1), log_spread.clamp(-7, 7).exp()
        mixed = mixture * torch.cat([proposals.flatten(-2), levels], -1)
        moved = move_gains * torch.cat([0.1 * moves.flatten(-2), 0.3 * trends], -1)
        median = torch.cat([mixed, moved, offsets[..., :1] * spread, 0.3 * offsets[..., 1:]], -1).sum(-1, keepdim=True)
        below, above = ((F.softplus(side - 0.7) * spread).cumsum(-1) for side in gaps.chunk(2, -1))
        head_weights = mixture[..., : HEAD_COUNT * PROPOSAL_COUNT].unflatten(-1, (HEAD_COUNT, -1)).sum(-1) + 1e-9
        return Prediction(
            quantiles=torch.cat([median - below.flip(-1), median, median + above], -1),
            negative_logit=negative_logit[..., 0] - 4,
            attention=(head_weights[..., None] * weights).sum(-2) / head_weights.sum(-1, keepdim=True),
        )


def _pool_values(weights: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each head's mean proposals and moves, and the variance of its first proposals."""
    first = values[..., :1, :SPREAD_COUNT]
    pooled = weights @ torch.cat([values, (values[..., :SPREAD_COUNT] - first).square()], -1)
    proposals, moves, squares = pooled.split([PROPOSAL_COUNT, MOVE_COUNT, SPREAD_COUNT], -1)
    variances = (squares - (proposals[..., :SPREAD_COUNT] - first).square()).clamp(min=0)
    return proposals, moves, variances + 1e-3 * squares + 3e-3
