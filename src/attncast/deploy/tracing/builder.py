"""Assembling an ONNX graph from recorded calls."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.utils._pytree import tree_leaves

from attncast.deploy.tracing.recorder import Call

type Value = str  # the name of a value in the graph
type Operand = Value | Tensor | int | Sequence[int]  # Python integers become int64 constants
type Converter = Callable[..., Value | Sequence[Value]]  # takes the builder, then the operator's arguments

OPSET_VERSION, IR_VERSION = 20, 9


def get_onnx_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(str(dtype).removeprefix("torch.")))


def _get_tensors(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class GraphBuilder:
    BATCH_SIZE = 3  # of the recording; a batch of one would broadcast, and take other code paths

    result: Tensor  # the first result of the call that is being converted

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        self.inputs = inputs
        self.nodes: list[onnx.NodeProto] = []
        self._values: dict[int, Value | None] = {id(tensor): name for name, tensor in inputs.items()}
        self._aliases: dict[int, list[Tensor]] = defaultdict(list)  # by the address of their storage
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._batch_size = self.add_node("Shape", next(iter(inputs)), end=1)

    def convert_call(self, call: Call, smaller: Call, converter: Converter | None) -> None:
        """Add `call` unless its result is constant. `smaller` is the same call with a batch one smaller."""
        results, smaller_results = _get_tensors(call.result), _get_tensors(smaller.result)
        for result in results:
            self._aliases[result.untyped_storage().data_ptr()].append(result)
        has_batch = any(first.shape != second.shape for first, second in zip(results, smaller_results, strict=True))
        if not has_batch and not any(id(tensor) in self._values for tensor in _get_tensors(call.args, call.kwargs)):
            return
        if converter is None or call.name != smaller.name:
            raise NotImplementedError(f"aten.{call.name} has no ONNX converter")
        self.result = results[0]
        self._growth = np.subtract(self.result.shape, smaller_results[0].shape).astype(np.int64)  # for each batch item
        if self.result.numel() == 0 and len(results) == 1:
            values: Value | Sequence[Value] = self.expand(self.cast(0))
        else:
            values = converter(self, *call.args, **call.kwargs)
        if call.name == "copy_":  # the graph has no mutation, so other views of this storage are now out of date
            self._values |= dict.fromkeys(map(id, self._aliases[self.result.untyped_storage().data_ptr()]))
        self._values |= zip(map(id, results), [values] if isinstance(values, str) else values, strict=True)

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        return self.add_multiple_outputs(operator, 1, *operands, **attributes)[0]

    def add_multiple_outputs(self, operator: str, count: int, *operands: Operand, **attributes: Any) -> list[Value]:
        inputs = [self._resolve_operand(operand) for operand in operands]
        outputs = [f"{operator}_{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def cast(self, operand: Tensor | float, dtype: torch.dtype | None = None) -> Value:
        """`operand` with `dtype`; by default, that of the current result."""
        dtype = dtype or self.result.dtype
        if id(operand) not in self._values:
            return self._resolve_operand(torch.as_tensor(operand, dtype=dtype))
        assert isinstance(operand, Tensor)
        value = self._resolve_operand(operand)
        return value if operand.dtype == dtype else self.add_node("Cast", value, to=get_onnx_type(dtype))

    def expand(self, operand: Operand) -> Value:
        """Broadcast `operand` to the shape of the current result."""
        return self.add_node("Expand", operand, self.get_result_shape())

    def reshape(self, operand: Operand) -> Value:
        """Give `operand` the shape of the current result."""
        if np.count_nonzero(self._growth) == 1:  # a constant shape lets the runtime fuse more nodes
            return self.add_node("Reshape", operand, np.where(self._growth, -1, self.result.shape).tolist())
        return self.add_node("Reshape", operand, self.get_result_shape())

    def get_result_shape(self) -> Operand:
        """The shape of the current result, as a linear function of the batch size."""
        offset = (np.array(self.result.shape, np.int64) - self.BATCH_SIZE * self._growth).tolist()
        if not self._growth.any():
            return offset
        return self.add_node("Add", self.add_node("Mul", self._batch_size, self._growth.tolist()), offset)

    def build_model(self, outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        def describe_tensors(tensors: Mapping[str, Tensor]) -> list[onnx.ValueInfoProto]:
            return [
                helper.make_tensor_value_info(name, get_onnx_type(tensor.dtype), ["batch", *tensor.shape[1:]])
                for name, tensor in tensors.items()
            ]

        # From the outputs back, keep only the nodes and constants that they depend on.
        nodes, required = [], set(outputs)
        renames = [helper.make_node("Identity", [self._resolve_operand(outputs[name])], [name]) for name in outputs]
        for node in reversed(self.nodes + renames):
            if required.intersection(node.output):
                nodes.append(node)
                required.update(node.input)
        constants = [constant for constant in self._constants.values() if constant.name in required]
        graph = helper.make_graph(
            nodes[::-1], "forecast", describe_tensors(self.inputs), describe_tensors(outputs), constants
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET_VERSION)], ir_version=IR_VERSION)

    def _resolve_operand(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        if id(operand) in self._values:
            if (value := self._values[id(operand)]) is None:
                raise NotImplementedError("a tensor is read after a view of it was modified in place")
            return value
        array = operand.detach().numpy() if isinstance(operand, Tensor) else np.array(operand, np.int64)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return self._constants[key].name
