import numpy as np
import pandas as pd
import pytest
from deploy.generated import make_items

from attncast import DataError, fit_per_series, load_per_series

OPTIONS = {"id": ["store", "item"], "model": "linear", "horizon": 1, "workers": 1}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("items")
    fit_per_series(make_items(300), path, group_by="store", **OPTIONS)
    return path


def test_group_totals_add_means_and_learn_dependence(directory):
    totals, forecast = pd.read_csv(directory / "totals.csv"), load_per_series(directory).predict(mean=True)
    np.testing.assert_allclose(totals["forecast-mean"], forecast.groupby("store")["forecast-mean"].sum())
    # A store's noise is 3 * 5, plus its items' own. With independent items it would be 8.8.
    deviations = (totals["forecast-hi-80"] - totals["forecast-lo-80"]) / (2 * 1.2816)
    np.testing.assert_allclose(deviations, np.hypot(15, 3**0.5), rtol=0.25)


def test_totals_of_one_series_equal_its_own_model(directory):
    models = load_per_series(directory)
    totals = models.predict_totals(horizon=7, statistic="max")
    pd.testing.assert_frame_equal(totals[:1], models["north/1"].predict_totals(horizon=7, statistic="max"))


def test_paths_correlate_within_store(directory):
    paths = load_per_series(directory).sample_paths(500).pivot(index="path", columns=["store", "item"], values="y")
    correlations = paths.corr().loc["north", 1]
    assert correlations["north", 2] > 0.7 > 0.3 > abs(correlations["south", 1])


def test_outputs_have_id_columns(directory):
    assert list(pd.read_csv(directory / "forecast.csv").columns[:4]) == ["unique_id", "store", "item", "ds"]


def test_respelled_id_finds_its_model(directory):
    rows = make_items(301).query("store == 'north' and item == 2")[-1:].assign(store="North ", item="002")
    forecast = load_per_series(directory).predict(rows)
    assert forecast["unique_id"].tolist() == ["north/2"]
    assert "fallback" not in forecast
    assert "'south/3'" in " ".join(forecast.attrs["notes"])


def test_unknown_group_is_refused_before_training(tmp_path):
    with pytest.raises(DataError, match="group_by"):
        fit_per_series(make_items(30), tmp_path, group_by="region", **OPTIONS)
    assert not list(tmp_path.iterdir())
