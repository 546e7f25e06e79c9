"""AdamW on one flat parameter vector, and the learning rate schedule.

`torch.optim` takes a second to import, and on a small network its per-tensor loop costs as much
as the backward pass.
"""

import math

import torch
from torch import Tensor, nn

from attncast.config.settings import TrainingSettings

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class Adam:
    def __init__(self, module: nn.Module, weight_decay: float, clip: float) -> None:
        self.parameters = list(module.parameters())
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)  # the parameters become views of `weights`
        self.weight_decay, self.clip = weight_decay, clip
        self.reset_state(self.weights)

    def reset_state(self, weights: Tensor) -> None:
        """Load `weights` and clear the moment estimates."""
        self.weights.copy_(weights)
        self.first_moment, self.second_moment, self.step_count = torch.zeros_like(weights), torch.zeros_like(weights), 0

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([tensor.reshape(-1) for tensor in gradients])
        if self.clip:
            gradient *= (self.clip / (gradient.norm() + 1e-6)).clamp(max=1)
        self.step_count += 1
        self.first_moment.lerp_(gradient, 1 - BETAS[0])
        self.second_moment.lerp_(gradient.square(), 1 - BETAS[1])
        denominator = (self.second_moment / (1 - BETAS[1] ** self.step_count)).sqrt_().add_(EPSILON)
        self.weights.mul_(1 - rate * self.weight_decay)
        self.weights.addcdiv_(self.first_moment, denominator, value=-rate / (1 - BETAS[0] ** self.step_count))


class Schedule:
    def __init__(self, settings: TrainingSettings) -> None:
        self.settings, self.peak_rate = settings, settings.rate

    def get_rate(self, progress: float) -> float:
        """The learning rate at `progress`, the completed fraction of training."""
        warmup = self.settings.warmup
        if progress < warmup:
            return self.peak_rate * progress / warmup
        if self.settings.schedule == "one-cycle":  # cosine decay to 2% of the peak
            return self.peak_rate * (0.51 + 0.49 * math.cos(math.pi * (progress - warmup) / (1 - warmup)))
        return self.peak_rate

    def end_epoch(self, epoch: int, plateau_epochs: int) -> None:
        count = {"step": epoch, "plateau": plateau_epochs}.get(self.settings.schedule, 0)
        if count and count % self.settings.decay_after == 0:
            self.peak_rate *= self.settings.decay
