"""From a tensor function to an ONNX graph, by recording the operators that it runs.

`torch.onnx.export` traces with symbolic shapes, which takes minutes for an ensemble. Here only the batch size
varies, so two eager runs reveal every shape, and whatever does not depend on the inputs becomes a constant.
"""

from collections.abc import Callable, Mapping, Sequence

import onnx
from torch import Tensor

from attncast.deploy.tracing.builder import GraphBuilder
from attncast.deploy.tracing.operators import CONVERTERS, DECOMPOSITIONS
from attncast.deploy.tracing.recorder import record_calls

__all__ = ["trace_to_onnx"]


def trace_to_onnx(
    function: Callable[..., Sequence[Tensor]], example: Mapping[str, Tensor], output_names: Sequence[str]
) -> onnx.ModelProto:
    """The graph of `function`, for any batch size. `example` holds its arguments by name, with a batch of one."""
    function(*example.values())  # fill any caches, so that both recordings hold the same calls
    smaller, trace = (
        record_calls(function, [tensor[[0] * size] for tensor in example.values()], CONVERTERS, DECOMPOSITIONS)
        for size in (GraphBuilder.BATCH_SIZE - 1, GraphBuilder.BATCH_SIZE)
    )
    builder = GraphBuilder(dict(zip(example, trace.inputs, strict=True)))
    for smaller_call, call in zip(smaller.calls, trace.calls, strict=True):
        builder.convert_call(call, smaller_call, CONVERTERS.get(call.name))
    return builder.build_model(dict(zip(output_names, trace.outputs, strict=True)))
