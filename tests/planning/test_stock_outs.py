import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_wave

from attncast import Forecaster


@pytest.fixture(scope="module")
def sales():
    """A demand of about 50, sold on four days in five and not on the last three days."""
    in_stock = np.random.default_rng(0).random(300) < 0.8
    in_stock[-3:] = False
    return make_frame(make_wave(300) * in_stock, in_stock=in_stock.astype(int))


def test_stock_outs_are_neither_learned_from_nor_scored(sales):
    holdout = Forecaster(model="linear", available="in_stock").evaluate(sales)
    np.testing.assert_allclose(holdout.forecast["forecast"], make_wave(307)[300:], atol=1.5)
    assert holdout.forecast["ds"][0] == sales["ds"].iloc[-1] + pd.Timedelta(days=1)
    assert holdout.trial.to_frame()["y"].min() > 40


def test_value_in_a_stock_out_has_no_effect(sales):
    changed = sales.assign(y=sales["y"].where(sales["in_stock"] == 1, 7))
    first, second = (Forecaster(model="linear", available="in_stock").fit(table) for table in (sales, changed))
    pd.testing.assert_frame_equal(first.predict_totals(), second.predict_totals(), check_exact=True)
