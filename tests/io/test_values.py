"""Suffixes, currencies, missing-value codes, and the roles of columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from attncast import DataError, read
from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError
from attncast.io import read_table

DAYS = pd.date_range("2024-01-01", periods=80)
NOISE = np.random.default_rng(0).normal(50, 3, len(DAYS)).round(1)


def read_cells(cells, name="v"):
    return read(pd.DataFrame({"date": DAYS[: len(cells)], name: cells}))["y"].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["994B", "1.0T", "1.2T"], [994e9, 1e12, 1.2e12]),
        (["9990万", "1.1亿", "1.2万亿"], [9.99e7, 1.1e8, 1.2e12]),
        (["9800元", "1.5万元", "2万元"], [9800, 15_000, 20_000]),
        (["900k", "1.2m", "2.5bn"], [9e5, 1.2e6, 2.5e9]),
        (["$1.5m", "$2m", "$3m"], [1.5e6, 2e6, 3e6]),
        (["1.5M", "2M", "3M"], [1.5e6, 2e6, 3e6]),
        (["20m", "35m", "5m"], [20, 35, 5]),
        (["300 K", "301 K", "299 K"], [300, 301, 299]),
        (["12.5", "13 p", "14", "15 e", "16"], [12.5, 13, 14, 15, 16]),
        (["12%", "0.13", "14%"], [12, 13, 14]),
        (["$5.00", " $ -   ", "$7.00", "$-"], [5, 0, 7, 0]),
        (["5.5 €", "- €", "EUR 7"], [5.5, 0, 7]),
    ],
)
def test_suffixes_and_currencies(cells, expected):
    assert read_cells(cells) == pytest.approx(expected)


@pytest.mark.parametrize(
    "cells",
    [["$100", "$101", "¥15000"], ["5 €", "6 €", "£7"], ["900 kWh", "950 kWh", "1.2 MWh"], ["900M", "950M", "1.2 xx"]],
)
def test_mixed_units_are_rejected(cells):
    with pytest.raises(DataError, match=r"one unit|another scale"):
        read_cells(cells)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sales", [0, 999, 0, 0, 999]),
        ("price", [499, 999, 499, 499, 999]),
        ("price", [49, 999, 29, 49, 999]),
        ("v", [999] * 5),
        ("sales", [*NOISE, -100, 52, -100][-40:]),
        ("sales", [9.99, 25, 31, 12, 40, 18, -9.99, 22]),
        ("temperature", [5, 2, -3, 8, -6, -9.9, 1]),
    ],
)
def test_real_values_that_resemble_codes_are_kept(name, values):
    assert read_cells(values, name) == values


@pytest.mark.parametrize("code", [9999, 999, -99.99, -200, -9999, 65535])
@pytest.mark.parametrize("rows", [[0], [50], [10, 11, 79]])
def test_codes_are_missing(code, rows):
    values, expected = NOISE.copy(), NOISE.copy()
    values[rows], expected[rows] = code, np.nan
    np.testing.assert_array_equal(read_cells(values), expected)


def test_codes_are_judged_within_each_series():
    with_code = np.where(np.arange(len(DAYS)) % 30 == 5, 999, NOISE)
    table = pd.DataFrame({"date": DAYS, "low": with_code, "constant": 999, "high": 20 * NOISE.round() - 1})
    missing_counts = read(table, target=["low", "constant", "high"]).groupby("unique_id")["y"].count().rsub(len(DAYS))
    assert missing_counts.to_dict() == {"constant": 0, "high": 0, "low": 3}


@pytest.mark.parametrize("seed", range(20))
def test_later_rows_do_not_change_how_a_code_is_read(seed):
    random = np.random.default_rng(seed)
    values = NOISE * random.choice([1, 8, 20])
    values[random.integers(len(DAYS), size=3)] = values[49] = random.choice([999, 9999, -200, -99.9])
    changed = np.append(values[:50], random.permutation(values)[50:] * random.choice([1, -3, 1000]))
    np.testing.assert_array_equal(read_cells(changed)[:50], read_cells(values[:50]))


@pytest.mark.parametrize(
    ("names", "target"),
    [
        (["units_sold", "price"], "units_sold"),
        (["Price", "Sales"], "Sales"),
        (["Price", "Open", "High", "Vol."], "Price"),
        (["widgets", "price"], None),
        (["quantity", "price"], None),
    ],
)
def test_price_is_not_preferred_to_what_it_explains(names, target):
    table = pd.DataFrame({"date": DAYS} | {name: NOISE + index for index, name in enumerate(names)})
    if target:
        assert read_table(table, ReadOptions()).target == target
    else:
        with pytest.raises(AmbiguityError) as raised:
            read(table)
        assert (raised.value.option, raised.value.choices) == ("target", names)


def test_target_is_no_named_covariate_and_may_be_constant():
    table = pd.DataFrame({"date": DAYS, "widgets": NOISE, "Price": NOISE[::-1]})
    assert read_table(table, ReadOptions(), covariates=["price"]).target == "widgets"
    for sales in (100, range(100, 180)):
        assert read_table(table.assign(sales=sales), ReadOptions()).target == "sales"


def test_id_columns_are_recovered_from_unique_id():
    labels = pd.DataFrame({"store": [1, 1, 20], "item": ["a/b", "c", "007"], "size": ["s", "m/l", "s"]})
    table = labels.merge(pd.DataFrame({"date": DAYS, "v": NOISE}), "cross")
    parsed = read_table(table, ReadOptions(id=list(labels)))
    pd.testing.assert_frame_equal(parsed.schema.split_ids(parsed.frame["unique_id"].unique()), labels)


def test_two_numeric_columns_together_tell_series_apart():
    table = pd.MultiIndex.from_product([range(1, 21), [10, 55], [1885, 1993, 2539]]).to_frame(False)
    table = table.set_axis(["week", "center", "meal"], axis=1).assign(sales=np.tile(NOISE[:60], 2))
    assert read(table).groupby("unique_id").size().tolist() == [20] * 6


def test_ids_that_would_collide_are_rejected():
    table = pd.DataFrame({"date": DAYS[0], "a": ["x/y", "x"], "b": ["z", "y/z"], "v": [1, 2]})
    with pytest.raises(DataError, match="'x/y/z'"):
        read(table, id=["a", "b"])


def test_result_shares_no_memory_with_the_input():
    table = pd.DataFrame({"ds": DAYS.as_unit("us"), "y": NOISE, "heat": NOISE})
    assert not any(np.shares_memory(column, table[name]) for name, column in read(table).items())


def test_many_targets_do_not_repeat_unused_columns():
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 3, (len(DAYS), 200)), DAYS).add_prefix("c")
    tracemalloc.start()
    frame = read_table(table, ReadOptions(target=list(table)[:100]), covariates=["C150"]).frame
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(frame.query("unique_id == 'c7'")[["y", "c150"]], table[["c7", "c150"]])
    assert peak_bytes < 20 * table.memory_usage().sum()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9990萬", "1.1億"], [9.99e7, 1.1e8]),
        (["9990만", "1.1억"], [9.99e7, 1.1e8]),
        (["950 Tsd.", "1.2 Mio.", "1.5 Mrd"], [9.5e5, 1.2e6, 1.5e9]),
        (["950 тыс.", "1.2 млн"], [9.5e5, 1.2e6]),
        (["$950MM", "$1.2B"], [9.5e8, 1.2e9]),
        (["15 µg/m³", "20 µg/m³"], [15, 20]),
        (["15 zł", "20 zł"], [15, 20]),
        (["Rs. 15", "Rs. 20"], [15, 20]),
    ],
)
def test_foreign_multipliers_and_units(cells, expected):
    assert read_cells(cells) == pytest.approx(expected)


def test_unknown_suffix_after_a_currency_is_not_dropped():
    with pytest.raises(DataError, match="mixes values"):
        read_cells(["$950", "$980", "$1.2 bil"])


@pytest.mark.parametrize("code", [9.96921e36, -3.4028235e38, 1e20, -(2**31), float(np.float32(1e30))])
def test_fill_values_of_binary_formats_are_missing(code):
    is_code = np.arange(len(DAYS)) % 30 == 9
    np.testing.assert_array_equal(read_cells(np.where(is_code, code, NOISE)), np.where(is_code, np.nan, NOISE))


@pytest.mark.parametrize("cents", [0, 0.99])
def test_price_of_999_continues_lower_prices(cents):
    prices = np.resize([299, 349, 399, 449, 479, 999], len(DAYS)) + cents
    assert read_cells(prices, "price") == prices.tolist()


@pytest.mark.parametrize("labels", [["A", "B"], [101, 102]])
def test_label_on_the_first_row_of_its_group_fills_the_group(read_text, labels):
    stores = [cell for label in labels for cell in (label, *[""] * (len(DAYS) - 1))]
    table = read_text(pd.DataFrame({"store": stores, "date": DAYS.append(DAYS), "sales": 5}).to_csv(index=False))
    assert table.groupby("unique_id")["y"].sum().to_dict() == dict.fromkeys(labels, 5 * len(DAYS))


@pytest.mark.parametrize("spelling", ["SÜD", "Su\u0308d", "Ｓüd"])
def test_one_row_with_another_spelling_stays_in_its_series(read_text, spelling):
    stores = ["Nord", spelling] + ["Nord", "Süd"] * (len(DAYS) - 1)
    table = read_text(pd.DataFrame({"date": DAYS.repeat(2), "store": stores, "y": 1}).to_csv(index=False))
    assert table.groupby("unique_id").size().to_dict() == {"Nord": len(DAYS), "Süd": len(DAYS)}


def test_ids_that_differ_in_case_and_share_dates_are_two_series(read_text):
    table = read_text(pd.DataFrame({"date": DAYS.repeat(2), "sku": ["a", "A"] * len(DAYS), "y": 1}).to_csv(index=False))
    assert table.groupby("unique_id").size().to_dict() == {"a": len(DAYS), "A": len(DAYS)}
