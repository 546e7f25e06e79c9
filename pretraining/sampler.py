"""Random parameters, shaped (series, 1), and random processes, shaped (series, length)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

Value = Tensor | float


def standardize(values: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(values, 1, keepdim=True, correction=0)
    return (values - mean) / (deviation + 1e-6)


def delay(values: Tensor, step_count: int) -> Tensor:
    return values.roll(step_count, 1)


def interpolate_cycle(table: Tensor, phase: Tensor) -> Tensor:
    """Read one cycle per series, `table`, at `phase`, which counts cycles."""
    size = table.shape[1]
    position = phase.remainder(1).expand(len(table), -1) * size
    index = position.long()
    return torch.lerp(table.gather(1, index % size), table.gather(1, (index + 1) % size), position - index)


class Sampler:
    """Linear filters run in the frequency domain, so that no process needs a loop over time."""

    def __init__(self, series_count: int, length: int) -> None:
        self.series_count, self.length = series_count, length
        self.steps = torch.arange(length)
        self.fft_length = 1 << (2 * length - 1).bit_length()
        self.frequencies = 2 * math.pi * torch.fft.rfftfreq(self.fft_length)
        self.unit_lag = self.get_lag_response(1)

    def uniform(self, low: float, high: float) -> Tensor:
        return torch.empty(self.series_count, 1).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def bernoulli(self, probability: Value) -> Tensor:
        return self.draw_events(probability, 1)

    def draw_sign(self, positive_probability: float) -> Tensor:
        return 2.0 * self.bernoulli(positive_probability) - 1

    def draw_size(self, probability: float, low: float, high: float) -> Tensor:
        """A component's size: log-uniform with `probability`, otherwise 0."""
        return self.bernoulli(probability) * self.log_uniform(low, high)

    def draw_gain(self, probability: float, max_exponent: float, driver: Tensor) -> Tensor:
        """A positive factor that follows `driver` with `probability`, and is otherwise 1."""
        return (self.bernoulli(probability) * self.uniform(0, max_exponent) * driver).exp()

    def draw_noise(self, length: int | None = None) -> Tensor:
        return torch.randn(self.series_count, length or self.length)

    def draw_events(self, rate: Value, length: int | None = None) -> Tensor:
        return torch.rand(self.series_count, length or self.length) < rate

    def draw_runs(self, rate: Value, duration: Tensor, length: int | None = None) -> Tensor:
        """True in runs that start at `rate` and last about `duration` steps."""
        starts = self.draw_events(rate, length)
        steps = torch.arange(starts.shape[1])
        stops = starts * (steps + duration * (0.5 * self.draw_noise(length)).exp())
        return steps < stops.cummax(1).values

    def draw_plateaus(self, rate: Value) -> Tensor:
        """A constant that is drawn anew at `rate`."""
        return self.draw_noise().gather(1, self.draw_events(rate).cumsum(1).clamp(max=self.length - 1))

    def draw_process(self, memory: Tensor, smoothness: Tensor | None = None, shocks: Tensor | None = None) -> Tensor:
        """An autoregression of variance 1, with the time constants `memory` and `smoothness`."""
        response = self.get_decay_response(memory)
        if smoothness is not None:
            response = response * self.get_decay_response(smoothness)
        power = torch.view_as_real(response).square().sum(-1).mean(1, keepdim=True)
        return self.apply_filter(self.draw_noise() if shocks is None else shocks, response) * power.rsqrt()

    def draw_cycle(self, period: int, roughness: tuple[float, float] = (0.4, 2.4)) -> Tensor:
        """(series, period) one standardized cycle, whose harmonics fall by a power within `roughness`."""
        harmonics = torch.arange(1, period // 2 + 1)
        amplitudes = harmonics ** -self.uniform(*roughness) * (-harmonics / self.log_uniform(3, 60)).exp()
        spectrum = amplitudes * torch.complex(self.draw_noise(len(harmonics)), self.draw_noise(len(harmonics)))
        cycle = standardize(torch.fft.irfft(F.pad(spectrum, (1, 0)), period))
        skew = self.bernoulli(0.45) * self.uniform(-0.6, 1.1) + 1e-3
        cycle = standardize((skew * cycle).expm1() / skew)
        squared = (self.log_uniform(1, 8) * (cycle - self.uniform(-0.7, 0.7))).tanh() + self.uniform(0, 0.4) * cycle
        cycle = standardize(torch.where(self.bernoulli(0.3), squared, cycle))
        return cycle + self.draw_size(0.25, 0.02, 0.3) * self.draw_noise(period)

    def get_lag_response(self, lag: int) -> Tensor:
        return torch.exp(-1j * lag * self.frequencies)

    def get_decay_response(self, time_constant: Tensor) -> Tensor:
        return (1 - (-1 / time_constant).exp() * self.unit_lag).reciprocal()

    def apply_filter(self, values: Tensor, response: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(values.float(), self.fft_length)
        return torch.fft.irfft(spectrum * response, self.fft_length)[:, : self.length]

    def decay(self, impulses: Tensor, time_constant: Tensor) -> Tensor:
        return self.apply_filter(impulses, self.get_decay_response(time_constant))

    def smooth(self, values: Tensor, time_constant: Tensor) -> Tensor:
        first = values[:, :1].float()
        return first + self.decay(values.float() - first, time_constant) * -(-1 / time_constant).expm1()
