"""One instance of the pre-trained network for each set of weights, however many models hold it."""

from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from attncast.pretrained.network import PretrainedNetwork


class SharedNetwork(PretrainedNetwork):
    """It is never trained, so a copy of a model refers to the same instance."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


@cache
def read_bundled_weights() -> bytes:
    return (files("attncast.pretrained") / "weights.safetensors").read_bytes()


@lru_cache(4)
def load_network(weights: bytes) -> SharedNetwork:
    with torch.random.fork_rng(devices=[]):  # or the first model of a process would draw other random numbers
        network = SharedNetwork()
    network.load_state_dict(safetensors.torch.load(weights))
    return network.requires_grad_(False)


def attach_network(member: nn.Module) -> None:
    """Give `member.network` the bundled weights. Loading a state replaces the network, and does not modify it."""
    member.network = load_network(read_bundled_weights())
    member.register_load_state_dict_pre_hook(_replace_network)


def _replace_network(member: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    prefix += "network."
    weights = {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
    current = member.network.state_dict()
    if current.keys() != weights.keys() or not all(current[name].equal(weights[name].float()) for name in current):
        member.network = load_network(safetensors.torch.save(weights))
    state.update(member.network.state_dict(prefix=prefix))  # so that nothing is copied into an instance that is in use
