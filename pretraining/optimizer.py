"""Muon for the hidden matrices and AdamW for the rest, with a learning rate that a CUDA graph can read."""

import torch
from torch import Tensor, nn

MOMENTUM = 0.92
WEIGHT_DECAY = 0.03
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al., 2024


def orthogonalize(matrix: Tensor) -> Tensor:
    """Approximately the nearest matrix whose singular values are all 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    first, third, fifth = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


class Optimizer:
    """`torch.optim.Muon` is not used, since it cannot be captured, and needs bfloat16, which is slow on many CPUs."""

    def __init__(self, network: nn.Module) -> None:
        parameters = dict(network.named_parameters())
        is_hidden = {name: part.ndim == 2 and min(part.shape) > 16 for name, part in parameters.items()}
        is_hidden["output.weight"] = False
        self.matrices, other = ([parameters[name] for name in parameters if is_hidden[name] == flag] for flag in (1, 0))
        self.momenta = [torch.zeros_like(matrix) for matrix in self.matrices]
        self.learning_rate = torch.tensor(0.0)
        self.adam = torch.optim.AdamW(
            other, self.learning_rate, (0.9, 0.98), weight_decay=0.01, fused=True, capturable=self.learning_rate.is_cuda
        )

    @torch.no_grad()
    def step(self) -> None:
        self.adam.step()
        for matrix, momentum in zip(self.matrices, self.momenta, strict=True):
            assert matrix.grad is not None
            direction = orthogonalize(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM))
            matrix.sub_(self.learning_rate * (0.2 * max(matrix.shape) ** 0.5 * direction + WEIGHT_DECAY * matrix))
