"""Recording the ATen operators that a function runs."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class Call(NamedTuple):
    name: str  # of the operator, without its overload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class Trace(NamedTuple):
    inputs: Sequence[Tensor]
    calls: list[Call]
    outputs: Sequence[Tensor]


class Recorder(TorchDispatchMode):
    """Decomposes each operator until it reaches `primitives`, and records those calls."""

    def __init__(self, primitives: Container[str], decompositions: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__()
        self.primitives, self.decompositions = primitives, decompositions
        self.calls: list[Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes longer than the export

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        if name not in self.primitives:
            with self:
                if name.endswith("_") and not name.startswith("_") and hasattr(torch.ops.aten, name[:-1]):
                    # An in-place operator reads a snapshot, since its operand's recorded value will change.
                    return args[0].copy_(getattr(torch.ops.aten, name[:-1])(args[0].clone(), *args[1:], **kwargs))
                result = self.decompositions.get(name, operator.decompose)(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = operator(*args, **kwargs)
        self.calls.append(Call(name, args, kwargs, result))
        return result


def record_calls(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    primitives: Container[str],
    decompositions: Mapping[str, Callable[..., Any]],
) -> Trace:
    """Run `function` with `torch.compiler.is_exporting()` true, so that it does not branch on its inputs' values."""
    # Inference mode leaves composite operators, such as `lstm`, whole.
    with (
        patch("torch.compiler.is_exporting", lambda: True),
        torch.inference_mode(),
        Recorder(primitives, decompositions) as recorder,
    ):
        return Trace(inputs, recorder.calls, function(*inputs))
