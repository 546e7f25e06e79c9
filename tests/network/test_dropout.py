import pytest
import torch

from attncast.network.encoder import Dropout


@pytest.mark.parametrize("probability", [0.05, 0.2, 0.7])
def test_dropout_zeroes_fraction_and_preserves_mean(probability):
    dropped = Dropout(probability)(torch.ones(400, 500), torch.Generator().manual_seed(0))
    assert (dropped == 0).float().mean() == pytest.approx(probability, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - probability)])


def test_eval_mode_needs_generator_and_shares_mask_across_batch():
    dropout, values = Dropout(0.5).eval(), torch.ones(3, 100)
    assert dropout(values, None).equal(values)
    dropped = dropout(values, torch.Generator().manual_seed(0))
    assert 0 < dropped[0].count_nonzero() < 100
    assert (dropped == dropped[0]).all()
