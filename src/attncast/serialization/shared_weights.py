"""The pre-trained weights as a file of their own, to which the models of one directory refer by its digest."""

import hashlib
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path

import safetensors.torch
from torch import Tensor

from attncast.errors import DataError
from attncast.files import write_atomically
from attncast.models.members.shared_network import read_bundled_weights

TENSOR_PREFIX = "model.members.pretrained.network."
SUFFIX = ".weights"
DIGEST_PATTERN = r"^[0-9a-f]{64}$"
MAX_BYTES = 64 * 1024**2


def compute_checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


@cache
def get_bundled_digest() -> str:
    return compute_checksum("", _parse_weights(read_bundled_weights()))


def write_bundled_weights(directory: Path) -> None:
    write_atomically({directory / f"{get_bundled_digest()}{SUFFIX}": read_bundled_weights()}, check_ownership=False)


def list_shared_digests(directory: Path) -> set[str]:
    return {path.stem for path in directory.glob(f"*{SUFFIX}")}


def remove_shared_weights(tensors: dict[str, Tensor], digests: Collection[str]) -> tuple[dict[str, Tensor], str | None]:
    """If the pre-trained weights' digest is among `digests`: the other tensors, and that digest."""
    weights = {name: tensor for name, tensor in tensors.items() if name.startswith(TENSOR_PREFIX)}
    if digests and (digest := compute_checksum("", weights)) in digests:
        return {name: tensor for name, tensor in tensors.items() if name not in weights}, digest
    return tensors, None


@lru_cache(4)
def read_shared_weights(directory: Path, digest: str) -> dict[str, Tensor]:
    """The tensors with `digest`. The bundled ones serve a model that was copied out of its directory."""
    if digest == get_bundled_digest():
        return _parse_weights(read_bundled_weights())
    path = directory / f"{digest}{SUFFIX}"
    if not path.is_file():
        raise DataError(
            t"This model of a --per-series run shares its pre-trained weights with the others, and {path} is missing. "
            t"Copy that file from the run's models directory too."
        )
    with path.open("rb") as file:
        tensors = _parse_weights(file.read(MAX_BYTES))
    if compute_checksum("", tensors) != digest:
        raise DataError(t"{path} was altered or damaged after it was saved: its checksum does not match.")
    return tensors


def _parse_weights(content: bytes) -> dict[str, Tensor]:
    return {TENSOR_PREFIX + name: tensor for name, tensor in safetensors.torch.load(content).items()}
