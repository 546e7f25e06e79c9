import pytest
from deploy.generated import SHOP_OPTIONS, make_hourly, make_shop

import attncast


@pytest.fixture(scope="session")
def hourly_model(tmp_path_factory):
    """The file of a default blend, briefly trained on the first 600 hours."""
    path = tmp_path_factory.mktemp("hourly") / "model.safetensors"
    attncast.Forecaster(steps=40).fit(make_hourly(600)).save(path)
    return path


@pytest.fixture(scope="session")
def shop_model(tmp_path_factory):
    """The file of a blend with covariates, holidays, an almanac and a logarithm, fitted on 1,100 days."""
    path = tmp_path_factory.mktemp("shop") / "model.safetensors"
    attncast.Forecaster(steps=24, mean=True, **SHOP_OPTIONS).fit(make_shop(1200)[:1100]).save(path)
    return path
