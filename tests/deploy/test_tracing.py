import numpy as np
import pytest
import torch
from torch.nn import functional as F

onnxruntime = pytest.importorskip("onnxruntime")

from attncast.deploy.tracing import trace_to_onnx  # noqa: E402

FUNCTIONS = {
    "batch_in_shapes": lambda x: (x.reshape(-1, 2) + torch.ones(len(x) * 3, 1)).view(len(x), -1),
    "batch_not_first": lambda x: torch.stack([x, x.new_zeros(x.shape), torch.arange(6).expand_as(x)]).movedim(0, -1),
    "integer_division": lambda x: (9 * x).long() // 4 + (9 * x).long() % 4 + x % 0.7,
    "missing_values": lambda x: x.log().nan_to_num(7.0) + x.sqrt().clamp(max=0.5).isnan(),
    "in_place": lambda x: (x + 1).abs_().div_(3) + torch.zeros(len(x), 6).add_(x),
    "selection": lambda x: x.flip(1).gather(1, x.topk(3).indices) + x.sort().values[:, [4, 0, 2]],
    "padding": lambda x: F.pad(x, (2, -1), value=3.0) + F.pad(x[:, None], (0, 1), mode="replicate")[:, 0],
    "booleans": lambda x: torch.where(x > 0, x != 1, (x < -1).any(1, True)).double(),
    "activations": lambda x: F.softplus(40 * x.float()) + F.silu(x.float()) + x.float().softmax(1),
    "empty": lambda x: torch.cat([x[:, :0] * 2, *x.split(4, 1)[::-1]], 1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_graph_matches_function_for_any_batch_size(name):
    function, values = FUNCTIONS[name], torch.from_numpy(np.random.default_rng(0).normal(size=(7, 6)))
    graph = trace_to_onnx(lambda x: [function(x)], {"x": values[:1]}, ["y"])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for batch in (values[1:2], values):
        np.testing.assert_allclose(session.run(None, {"x": batch.numpy()})[0], function(batch), rtol=1e-5, atol=1e-6)


def assign_to_slice(values):
    values = values + 1
    values[:, 0] = values[:, 1]
    return values


@pytest.mark.parametrize("function", [assign_to_slice, lambda x: x if x.sum() > 0 else -x, torch.lgamma])
def test_untraceable_function_raises_instead_of_exporting_wrong_graph(function):
    with pytest.raises(NotImplementedError):
        trace_to_onnx(lambda x: [function(x)], {"x": torch.ones(1, 6)}, ["y"])
