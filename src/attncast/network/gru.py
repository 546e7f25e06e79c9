"""`nn.GRU` with a faster training pass on CPUs.

PyTorch fuses only the LSTM there, and records about twenty operations per GRU step. This explicit
backward pass runs three operations per step, and the rest once for the whole window.
"""

from typing import Any

import torch
from torch import Tensor, nn


class GRU(nn.GRU):
    """One batch-first layer with a zero initial state. Like `nn.GRU`, it returns the states first."""

    def forward(self, inputs: Tensor) -> tuple[Tensor, Any]:  # type: ignore[override]
        if not self.training or inputs.device.type != "cpu":
            return super().forward(inputs)
        inputs, outputs = inputs.transpose(0, 1), []
        for reverse, (input_weight, state_weight, input_bias, state_bias) in enumerate(self.all_weights):
            projected = nn.functional.linear(inputs.flip(0) if reverse else inputs, input_weight, input_bias)
            states = _Recurrence.apply(projected, state_weight, state_bias)
            outputs.append(states.flip(0) if reverse else states)
        return torch.cat([states.transpose(0, 1) for states in outputs], -1), None


class _Recurrence(torch.autograd.Function):
    """Maps the projected inputs (steps, batch, 3 * size) to the states (steps, batch, size)."""

    @staticmethod
    def forward(context: Any, projected: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, batch, size = *projected.shape[:2], weight.shape[1]
        states = projected.new_zeros(steps + 1, batch, size)
        # Three contiguous blocks: the reset gate, the update gate, and the candidate's recurrent term.
        gates = bias.view(3, 1, size).repeat(steps, 1, batch, 1)
        gates[:, :2] += projected[..., : 2 * size].unflatten(2, (2, size)).transpose(1, 2)
        candidates = projected[..., 2 * size :].clone(memory_format=torch.contiguous_format)
        weights = weight.view(3, size, size).mT.contiguous()
        views = (states.expand(3, -1, -1, -1).unbind(1), states, states[1:], gates, gates[:, :2], *gates.unbind(1))
        for expanded, state, next_state, blocks, sigmoid_blocks, reset, update, recurrent, candidate in zip(
            *views, candidates, strict=False
        ):
            blocks.baddbmm_(expanded, weights)
            sigmoid_blocks.sigmoid_()
            torch.lerp(candidate.addcmul_(reset, recurrent).tanh_(), state, update, out=next_state)
        context.save_for_backward(states, gates, candidates, weight)
        return states[1:]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, gates, candidates, weight = context.saved_tensors
        (reset, update, recurrent), previous = gates.unbind(1), states[:-1]
        # Derivatives of each state by its gates' inputs. The loop multiplies them by the state's gradient.
        d_candidate = (1 - update).mul_(1 - candidates * candidates)
        d_recurrent = d_candidate * reset
        d_reset, d_update = (1 - reset).mul_(recurrent).mul_(d_recurrent), (previous - candidates).mul_(update)
        d_gates = torch.stack([d_reset, d_update.mul_(1 - update), d_recurrent], 2)
        d_states = torch.cat([torch.zeros_like(gradient[:1]), gradient])
        steps = zip(d_states[1:], d_states[1:, :, None], d_states, d_gates, d_gates.flatten(2), update, strict=False)
        for d_state, broadcast, d_previous, d_gate, flat, update_gate in reversed(list(steps)):
            d_gate.mul_(broadcast)
            d_previous.addcmul_(d_state, update_gate).addmm_(flat, weight)
        rows = d_gates.flatten(2).flatten(0, 1)
        d_weight, d_bias = rows.T @ previous.flatten(0, 1), rows.sum(0)
        torch.mul(d_candidate, d_states[1:], out=d_gates[:, :, 2])
        return d_gates.flatten(2), d_weight, d_bias
