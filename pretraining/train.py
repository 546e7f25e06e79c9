"""Pre-train the network: `python -m pretraining.train DIRECTORY --seconds 1200`.

The directory holds a checkpoint, from which the same command resumes, and weights.safetensors.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from attncast.pretrained.features import Features
from attncast.pretrained.network import QUANTILE_LEVELS, PretrainedNetwork
from pretraining.examples import ExamplePool, Targets, generate_examples
from pretraining.optimizer import Optimizer

# Examples in a batch and in a chunk, chunks in the pool, and training steps for each new chunk.
SIZES = {"cuda": (2048, 4096, 128, 8), "cpu": (192, 192, 128, 2)}
WARMUP_STEPS = 100
DECAY_FRACTION = 0.7  # of the time, over which the learning rate falls to 0
CHECKPOINT_SECONDS = 30


def compute_loss(
    network: PretrainedNetwork, features: Features, targets: Targets, levels: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss to minimise, and the mean logarithm of each window's pinball loss.

    Each window's pinball loss is divided by its predicted spread, so that easy and hard series count alike.
    The divisor does not depend on the outcome, which keeps the quantiles calibrated.
    """
    on_gpu = features.keys.is_cuda
    with torch.autocast(features.keys.device.type, torch.bfloat16, enabled=on_gpu, cache_enabled=False):
        inputs = (part if on_gpu or part.dtype == torch.bool else part.float() for part in features)
        quantiles, negative_logit, _ = network(Features(*inputs))
    observed = ~targets.values.isnan()
    weights = observed / observed.sum(1, keepdim=True).clamp(min=1)
    errors = targets.values.nan_to_num()[..., None] - quantiles
    errors = torch.where(targets.is_censored[..., None], errors.clamp(max=0), errors)
    pinball = (2 * (errors * levels - errors.clamp(max=0)).mean(-1) * weights).sum(1)
    width = (quantiles[..., -2] - quantiles[..., 1]).detach()
    divisor = 0.1 * (width.mean(1, keepdim=True) * weights).sum(1) + 0.01
    sign_loss = F.binary_cross_entropy_with_logits(negative_logit, targets.is_negative.float(), reduction="none")
    loss = (pinball / divisor).mean() + 0.5 * (sign_loss * targets.was_nonnegative * weights).sum(1).mean()
    return loss, (pinball.detach() + 0.01).log().mean()


def capture_step(train_step: Callable[[], None]) -> Callable[[], None]:
    """`train_step` as one CUDA graph, which leaves the processor free to launch the generator's kernels."""
    graph = torch.cuda.CUDAGraph()
    for _ in range(3):
        train_step()
    with torch.cuda.graph(graph):
        train_step()
    return graph.replay


def train_network(
    network: PretrainedNetwork, directory: Path, seconds: float, learning_rate: float = 2e-3
) -> Iterator[str]:
    """Train until `seconds` have been spent over all runs in `directory`. Yields a log line at each checkpoint."""
    device, checkpoint = torch.get_default_device(), directory / "checkpoint.safetensors"
    state = load_file(checkpoint) if checkpoint.exists() else {}
    seconds_before = float(state.pop("seconds", 0))
    network.load_state_dict(state or network.state_dict())
    batch_size, chunk_size, chunk_count, steps_per_chunk = SIZES[device.type]
    pool, optimizer = ExamplePool(chunk_size, chunk_count), Optimizer(network)
    levels, mean_log_loss = torch.tensor(QUANTILE_LEVELS), torch.tensor(0.0)

    def train_step() -> None:
        network.zero_grad()
        loss, log_loss = compute_loss(network, *pool.draw_batch(batch_size), levels)
        loss.backward()
        for parameter in network.parameters():
            assert parameter.grad is not None
            parameter.grad.nan_to_num_(0, 0, 0)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        mean_log_loss.lerp_(log_loss.nan_to_num(), 0.002)

    backend = torch.get_device_module(device)
    stream = backend.Stream()
    backend.synchronize()
    with backend.stream(stream):
        run_step = capture_step(train_step) if device.type == "cuda" else train_step
    start = saved = time.monotonic()
    step_count, elapsed = 0, seconds_before
    while elapsed < seconds:
        rate = learning_rate * min(1, (step_count + 1) / WARMUP_STEPS, (1 - elapsed / seconds) / DECAY_FRACTION)
        with backend.stream(stream):  # trains while the next chunk is generated
            optimizer.learning_rate.fill_(rate)
            for _ in range(steps_per_chunk):
                run_step()
        chunk = generate_examples(chunk_size)
        backend.synchronize()
        pool.replace_oldest_chunk(chunk)
        backend.synchronize()
        step_count, elapsed = step_count + steps_per_chunk, seconds_before + time.monotonic() - start
        if elapsed >= seconds or time.monotonic() - saved > CHECKPOINT_SECONDS:
            weights = {name: part.to("cpu", copy=True) for name, part in network.state_dict().items()}
            save_file(weights | {"seconds": torch.tensor(elapsed, device="cpu")}, checkpoint)
            save_file({name: part.half() for name, part in weights.items()}, directory / "weights.safetensors")
            yield f"{elapsed:.0f} s, {step_count:,} steps in this run, mean log loss {mean_log_loss:.4f}"
            saved = time.monotonic()


def select_device() -> None:
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_flush_denormal(True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seconds", type=float, required=True, help="training time over all runs in the directory")
    parser.add_argument("--initial-weights", type=Path, help="start from these weights, not from random ones")
    parser.add_argument("--learning-rate", type=float, default=2e-3, help="the peak; lower it for --initial-weights")
    arguments = parser.parse_args()
    select_device()
    initial = PretrainedNetwork()
    if arguments.initial_weights:
        initial.load_state_dict(load_file(arguments.initial_weights))
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for line in train_network(initial, arguments.directory, arguments.seconds, arguments.learning_rate):
        print(line, flush=True)
