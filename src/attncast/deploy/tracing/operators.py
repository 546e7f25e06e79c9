"""The ATen operators of a forecast as ONNX nodes. Arguments have the order and defaults of the ATen schemas."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from attncast.deploy.tracing.builder import Converter, GraphBuilder, Value, get_onnx_type

type Scalar = Tensor | float

MAX_INDEX = 2**62
# By ATen name. The operands are cast to the result's type.
ELEMENTWISE = {
    **{name: name.title() for name in ("abs", "neg", "sign", "floor", "ceil", "round", "sqrt", "exp", "log", "pow")},
    **{name: name.title() for name in ("sin", "cos", "tanh", "sigmoid", "relu", "gelu", "mul", "reciprocal")},
    **{"maximum": "Max", "minimum": "Min", "bitwise_not": "Not", "bitwise_and": "And", "bitwise_or": "Or"},
    **{"logical_not": "Not", "logical_and": "And", "logical_or": "Or", "matmul": "MatMul"},
}
COMPARISONS = {"eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "prod": "ReduceProd", "amax": "ReduceMax", "amin": "ReduceMin"}
CASTS = ("to", "_to_copy", "clone", "contiguous", "alias", "detach", "lift_fresh")
RESHAPES = ("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
FILLS = {"zeros": 0, "new_zeros": 0, "zeros_like": 0, "ones": 1, "new_ones": 1, "ones_like": 1}
GATE_ORDERS = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}  # PyTorch's index of each of ONNX's gates


def _convert_elementwise(operator: str, graph: GraphBuilder, *operands: Scalar) -> Value:
    return graph.add_node(operator, *map(graph.cast, operands))


def _convert_comparison(operator: str, graph: GraphBuilder, left: Tensor, right: Scalar) -> Value:
    dtype = torch.result_type(left, right)
    return graph.add_node(operator, graph.cast(left, dtype), graph.cast(right, dtype))


def _convert_reduction(
    operator: str, graph: GraphBuilder, tensor: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    axes = [dim] if isinstance(dim, int) else list(dim or range(tensor.ndim))
    return graph.add_node(operator, graph.cast(tensor), [axis % tensor.ndim for axis in axes], keepdims=int(keepdim))


def _convert_fill(value: float, graph: GraphBuilder, *args: Any, **kwargs: Any) -> Value:
    return graph.expand(graph.cast(value))


def _convert_addition(graph: GraphBuilder, left: Tensor, right: Scalar) -> Value:
    """ONNX Runtime removes an Add whose constant is 0 in float32, such as the 1e-300 that guards a division."""
    return _convert_elementwise("Sum" if graph.result.dtype == torch.float64 else "Add", graph, left, right)


def _convert_division(graph: GraphBuilder, left: Tensor, right: Scalar, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _convert_elementwise("Div", graph, left, right)
    quotient = graph.add_node("Div", graph.cast(left, torch.float64), graph.cast(right, torch.float64))
    rounded = graph.add_node({"floor": "Floor"}[rounding_mode], quotient)
    return graph.add_node("Cast", rounded, to=get_onnx_type(graph.result.dtype))


def _convert_clamp(graph: GraphBuilder, tensor: Tensor, min: Any = None, max: Any = None) -> Value:
    value = graph.cast(tensor)
    for operator, bound in (("Max", min), ("Min", max)):
        value = value if bound is None else graph.add_node(operator, value, graph.cast(bound))
    return value


def _convert_where(graph: GraphBuilder, condition: Tensor, first: Scalar, second: Scalar) -> Value:
    dtype = torch.uint8 if graph.result.dtype == torch.bool else None  # ONNX Runtime cannot select booleans
    value = graph.add_node("Where", condition, graph.cast(first, dtype), graph.cast(second, dtype))
    return graph.add_node("Cast", value, to=get_onnx_type(torch.bool)) if dtype else value


def _convert_slice(
    graph: GraphBuilder, tensor: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    return graph.add_node("Slice", tensor, [start or 0], [MAX_INDEX if end is None else end], [dim], [step])


def _convert_flip(graph: GraphBuilder, tensor: Tensor, dims: list[int]) -> Value:
    count = len(dims)
    return graph.add_node("Slice", tensor, [-1] * count, [-MAX_INDEX] * count, dims, [-1] * count)


def _convert_index(graph: GraphBuilder, tensor: Tensor, indices: Sequence[Tensor | None]) -> Value:
    *skipped, index = indices
    if index is None or index.dtype == torch.bool or any(item is not None for item in skipped):
        raise NotImplementedError("aten.index has an ONNX converter only for one integer index")
    return graph.add_node("Gather", tensor, index, axis=len(skipped))


def _convert_scatter(
    reduction: str, graph: GraphBuilder, tensor: Tensor, dim: int, index: Tensor, src: Tensor
) -> Value:
    return graph.add_node("ScatterElements", tensor, index, src, axis=dim, reduction=reduction)


def _convert_cat(graph: GraphBuilder, tensors: Sequence[Tensor], dim: int = 0) -> Value:
    return graph.add_node("Concat", *(graph.cast(tensor) for tensor in tensors if tensor.numel()), axis=dim)


def _convert_pad(
    graph: GraphBuilder, tensor: Tensor, pad: list[int], mode: str = "constant", value: Any = None
) -> Value:
    axes = [-1 - axis for axis in range(len(pad) // 2)]
    mode = "edge" if mode == "replicate" else mode
    return graph.add_node("Pad", tensor, [*pad[::2], *pad[1::2]], graph.cast(value or 0), axes, mode=mode)


def _convert_topk(
    graph: GraphBuilder, tensor: Tensor, k: int, dim: int = -1, largest: bool = True, *_: bool
) -> list[Value]:
    return graph.add_multiple_outputs("TopK", 2, tensor, [k], axis=dim, largest=int(largest))


def _convert_linear(graph: GraphBuilder, tensor: Tensor, weight: Tensor, bias: Tensor | None = None) -> Value:
    product = graph.add_node("MatMul", tensor, graph.add_node("Transpose", weight))
    return product if bias is None else graph.add_node("Add", product, bias)


def _convert_layer_norm(
    graph: GraphBuilder,
    tensor: Tensor,
    shape: list[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: bool,
) -> Value:
    weight = tensor.new_ones(shape) if weight is None else weight
    bias = tensor.new_zeros(shape) if bias is None else bias
    return graph.add_node("LayerNormalization", tensor, weight, bias, axis=-len(shape), epsilon=eps)


def _convert_conv1d(
    graph: GraphBuilder, tensor: Tensor, weight: Tensor, bias: Tensor, stride: Any = (1,), padding: Any = (0,)
) -> Value:
    return graph.add_node("Conv", tensor, weight, bias, strides=stride, pads=[*padding] * 2)


def _convert_max_pool1d(
    graph: GraphBuilder, tensor: Tensor, kernel: Any, stride: Any = (), padding: Any = (0,), *options: Any
) -> Value:
    dilation, ceil_mode = options or ([1], False)
    attributes = {"kernel_shape": kernel, "strides": stride or kernel, "pads": [*padding] * 2, "dilations": dilation}
    return graph.add_node("MaxPool", tensor, ceil_mode=int(ceil_mode), **attributes)


def _convert_rnn(
    operator: str, graph: GraphBuilder, tensor: Tensor, state: Any, parameters: list[Tensor], *options: Any
) -> list[Value]:
    has_biases, layer_count, _, _, is_bidirectional, batch_first = options
    if not (has_biases and batch_first and layer_count == 1):
        raise NotImplementedError(f"{operator} has an ONNX converter only for one batch-first layer with biases")
    order, states = GATE_ORDERS[operator], [state] if isinstance(state, Tensor) else state
    reordered = [torch.cat([parameter.chunk(len(order))[gate] for gate in order]) for parameter in parameters]
    input_weight, hidden_weight, input_bias, hidden_bias = (torch.stack(reordered[index::4]) for index in range(4))
    sequence, *last_states = graph.add_multiple_outputs(
        operator,
        1 + len(states),
        graph.add_node("Transpose", tensor, perm=[1, 0, 2]),
        input_weight,
        hidden_weight,
        torch.cat([input_bias, hidden_bias], 1),
        "",  # every sequence has the full length
        *states,
        hidden_size=hidden_weight.shape[-1],
        direction="bidirectional" if is_bidirectional else "forward",
        linear_before_reset=1 if operator == "GRU" else None,
    )
    return [graph.reshape(graph.add_node("Transpose", sequence, perm=[2, 0, 1, 3])), *last_states]


CONVERTERS: dict[str, Converter] = {
    **{name: partial(_convert_elementwise, operator) for name, operator in ELEMENTWISE.items()},
    **{name: partial(_convert_comparison, operator) for name, operator in COMPARISONS.items()},
    **{name: partial(_convert_reduction, operator) for name, operator in REDUCTIONS.items()},
    **{name: partial(_convert_fill, value) for name, value in FILLS.items()},
    **dict.fromkeys(CASTS, lambda graph, tensor, *_, **__: graph.cast(tensor)),
    **dict.fromkeys(RESHAPES, lambda graph, tensor, *_: graph.reshape(tensor)),
    **dict.fromkeys(("full", "full_like"), lambda graph, _, value, **__: _convert_fill(value, graph)),
    **dict.fromkeys(
        ("softmax", "_softmax"), lambda graph, tensor, dim, *_: graph.add_node("Softmax", tensor, axis=dim)
    ),
    "add": _convert_addition,
    "sub": partial(_convert_elementwise, "Sub"),
    "div": _convert_division,
    "clamp": _convert_clamp,
    "where": _convert_where,
    "isnan": lambda graph, tensor: graph.add_node("IsNaN", tensor),
    "cumsum": lambda graph, tensor, dim, dtype=None: graph.add_node("CumSum", graph.cast(tensor), dim),
    "argmax": lambda graph, tensor, dim, keep=False: graph.add_node("ArgMax", tensor, axis=dim, keepdims=int(keep)),
    "topk": _convert_topk,
    "copy_": lambda graph, _, source, *__: graph.expand(graph.cast(source)),
    "expand": lambda graph, tensor, *_, **__: graph.expand(tensor),
    "permute": lambda graph, tensor, dims: graph.add_node("Transpose", tensor, perm=[dim % len(dims) for dim in dims]),
    "slice": _convert_slice,
    "flip": _convert_flip,
    "select": lambda graph, tensor, dim, index: graph.add_node("Gather", tensor, index, axis=dim),
    "index_select": lambda graph, tensor, dim, index: graph.add_node("Gather", tensor, index, axis=dim),
    "index": _convert_index,
    "gather": lambda graph, tensor, dim, index: graph.add_node("GatherElements", tensor, index, axis=dim),
    "scatter": partial(_convert_scatter, "none"),
    "scatter_add": partial(_convert_scatter, "add"),
    "cat": _convert_cat,
    "pad": _convert_pad,
    "linear": _convert_linear,
    "layer_norm": _convert_layer_norm,
    "conv1d": _convert_conv1d,
    "max_pool1d": _convert_max_pool1d,
    "lstm": partial(_convert_rnn, "LSTM"),
    "gru": partial(_convert_rnn, "GRU"),
}


def _decompose_split(tensor: Tensor, sizes: int | list[int], dim: int = 0) -> list[Tensor]:
    length = tensor.shape[dim]
    if isinstance(sizes, int):
        sizes = [min(sizes, length - start) for start in range(0, length, sizes)]
    return [tensor.narrow(dim, sum(sizes[:index]), size) for index, size in enumerate(sizes)]


def _decompose_transpose(tensor: Tensor, first: int, second: int) -> Tensor:
    dims = list(range(tensor.ndim))
    dims[first], dims[second] = dims[second], dims[first]
    return tensor.permute(dims)


def _decompose_cell(function: Callable[..., Any], tensor: Tensor, state: Any, *parameters: Tensor) -> Any:
    """A recurrent cell, as a sequence of one step."""
    state = state[None] if isinstance(state, Tensor) else [part[None] for part in state]
    _, *states = function(tensor[:, None], state, parameters, True, 1, 0.0, False, False, True)
    return states[0][0] if len(states) == 1 else tuple(part[0] for part in states)


def _decompose_nan_to_num(tensor: Tensor, nan: float | None = None) -> Tensor:
    limit = torch.finfo(tensor.dtype).max
    return torch.where(tensor.isnan(), nan or 0.0, tensor).clamp(-limit, limit)


# Operators that are written in terms of others. PyTorch decomposes its composite operators itself.
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "rsub": lambda tensor, other: -tensor + other,
    "ne": lambda left, right: ~(left == right),
    "square": lambda tensor: tensor * tensor,
    "rsqrt": lambda tensor: 1 / tensor.sqrt(),
    "log1p": lambda tensor: (tensor.double() + 1).log().to(torch.result_type(tensor, math.e)),
    "expm1": lambda tensor: (tensor.double().exp() - 1).to(tensor.dtype),
    "silu": lambda tensor: tensor * tensor.sigmoid(),
    "softplus": lambda tensor: tensor.clamp(min=0) + (-tensor.abs()).exp().log1p(),
    "addcmul": lambda tensor, left, right: tensor + left * right,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "floor_divide": partial(torch.div, rounding_mode="floor"),
    "remainder": lambda left, right: left - right * torch.div(left, right, rounding_mode="floor"),
    "clamp_min": lambda tensor, bound: tensor.clamp(min=bound),
    "clamp_max": lambda tensor, bound: tensor.clamp(max=bound),
    "nan_to_num": _decompose_nan_to_num,
    "masked_fill": lambda tensor, mask, value: torch.where(mask, value, tensor),
    "any": lambda tensor, *args: tensor.bool().sum(*args) > 0,
    "all": lambda tensor, *args: (~tensor.bool()).sum(*args) == 0,
    "sort": lambda tensor, dim=-1, descending=False: tuple(tensor.topk(tensor.shape[dim], dim, descending)),
    "embedding": lambda weight, indices, *_: weight[indices],
    "stack": lambda tensors, dim=0: torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim),
    "unbind": lambda tensor, dim=0: [tensor.select(dim, index) for index in range(tensor.shape[dim])],
    "transpose": _decompose_transpose,
    **dict.fromkeys(("split", "split_with_sizes"), _decompose_split),
    "lstm_cell": partial(_decompose_cell, torch.lstm),
    "gru_cell": partial(_decompose_cell, torch.gru),
}
