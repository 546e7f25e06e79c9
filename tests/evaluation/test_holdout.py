import numpy as np
import pandas as pd
import pytest
from samples import make_frame, make_wave

import attncast


@pytest.mark.parametrize("split", [(70, 15, 15), (80, 20, 0)])
def test_future_table_matches_inline_rows_and_is_not_saved(split):
    price = np.random.default_rng(0).uniform(1, 2, 107)
    table = make_frame(np.append((make_wave(107) - 5 * price)[:100], [np.nan] * 7), price=price)
    within, beside = (attncast.Forecaster(model="linear", future="price", horizon=7, split=split) for _ in range(2))
    expected = within.evaluate(table).forecast
    pd.testing.assert_frame_equal(beside.evaluate(table[:100], future=table[100:][["ds", "price"]]).forecast, expected)
    with pytest.raises(attncast.DataError, match="must be known ahead"):
        beside.predict()
