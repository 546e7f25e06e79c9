import pytest
import torch

from attncast.network.gru import GRU


@pytest.mark.parametrize(("steps", "batch", "bidirectional"), [(7, 3, False), (5, 2, True), (1, 1, False)])
def test_states_and_gradients_match_torch_gru(steps, batch, bidirectional):
    torch.manual_seed(0)
    layer, reference = (
        kind(2, 4, batch_first=True, bidirectional=bidirectional).double() for kind in (GRU, torch.nn.GRU)
    )
    reference.load_state_dict(layer.state_dict())
    inputs = torch.randn(batch, steps, 2, dtype=torch.float64, requires_grad=True)
    weights = torch.randn(batch, steps, 4 * (1 + bidirectional))

    def compute_states_and_gradients(layer):
        states = layer(inputs)[0]
        return states, *torch.autograd.grad((states * weights).sum(), [inputs, *layer.parameters()])

    torch.testing.assert_close(*map(compute_states_and_gradients, (layer, reference)))
