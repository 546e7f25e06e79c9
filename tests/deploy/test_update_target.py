from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import attncast
from attncast.io.schema import TableSchema

DATES = pd.date_range("2024-01-01", periods=100)
LEVEL, OTHER = np.random.default_rng(0).normal(50, 5, (2, 100)).round(2)


def fit_linear(data):
    return attncast.Forecaster(model="linear", horizon=3).fit(data)


def get_history(forecaster):
    return forecaster.fitted.panel.get_values(0)


@pytest.fixture
def write_rows(tmp_path):
    def write_csv(rows, **columns):
        path = tmp_path / f"{'-'.join(columns)}-{rows.start}-{rows.stop}.csv"
        pd.DataFrame({"date": DATES} | columns)[rows].to_csv(path, index=False)
        return path

    return write_csv


@pytest.mark.parametrize("source", ["y file", "read", "unnamed series", "named file"])
@pytest.mark.parametrize("rows", [slice(0, 100), slice(75, 100), slice(80, 100)])
@pytest.mark.parametrize("load_rows", [str, attncast.read])
def test_other_column_is_refused(write_rows, source, rows, load_rows):
    forecaster = fit_linear(
        {
            "y file": write_rows(slice(80), y=LEVEL),
            "read": attncast.read(write_rows(slice(80), level=LEVEL)),
            "unnamed series": pd.Series(LEVEL, DATES)[:80],
            "named file": write_rows(slice(80), level=LEVEL),
        }[source]
    )
    before, path = get_history(forecaster), write_rows(rows, humidity=OTHER)
    if load_rows is attncast.read and source in ("y file", "unnamed series") and rows.start:
        assert forecaster.update(load_rows(path)).rows == 20  # both columns are y, and the overlap is too short
        return
    with pytest.raises(attncast.DataError, match=r"humidity.*--target"):
        forecaster.update(load_rows(path))
    np.testing.assert_array_equal(get_history(forecaster), before)
    assert forecaster.update(load_rows(path), target="humidity").rows == 20


@pytest.mark.parametrize("other_columns", [{}, {"humidity": OTHER}])
def test_model_of_read_table_accepts_its_source(tmp_path, write_rows, other_columns):
    table = attncast.read(write_rows(slice(80), **other_columns, level=LEVEL), target="level")
    fit_linear(table[:-1]).save(tmp_path / "model.safetensors")
    forecaster = attncast.load(tmp_path / "model.safetensors")
    assert forecaster.update(write_rows(slice(79, 90), **other_columns, level=LEVEL)).rows == 11
    assert forecaster.update(attncast.read(write_rows(slice(90, 95), Level=LEVEL))).rows == 5
    assert forecaster.update(write_rows(slice(95, 100), y=LEVEL)).rows == 5
    np.testing.assert_array_equal(get_history(forecaster)[-30:], LEVEL[-30:])
    assert len(forecaster.fit(table).predict()) == 3


def test_renamed_column_is_accepted_if_it_repeats_saved_values(write_rows):
    forecaster, revised = fit_linear(pd.DataFrame({"ds": DATES, "y": LEVEL})[:80]), LEVEL.copy()
    revised[79] += 1
    result = forecaster.update(write_rows(slice(100), level=revised))
    assert (result.rows, result.revised) == (20, 1)


def test_common_zeros_do_not_identify_column(write_rows):
    sales, returns = (np.where(np.arange(100) % 25 == offset, 3, 0) for offset in (0, 1))
    with pytest.raises(attncast.DataError, match="returns"):
        fit_linear(write_rows(slice(80), y=sales)).update(write_rows(slice(100), returns=returns))


def test_model_without_target_name_refuses_contradicting_values(write_rows):
    forecaster = fit_linear(write_rows(slice(80), y=LEVEL))
    panel = forecaster.fitted.panel
    forecaster._fitted = replace(forecaster.fitted, panel=replace(panel, schema=TableSchema()))  # as in format 1
    with pytest.raises(attncast.DataError, match="differ from the model's history"):
        forecaster.update(write_rows(slice(100), humidity=OTHER))
    assert forecaster.update(write_rows(slice(80, 100), level=LEVEL)).rows == 20
