"""A few rows for a saved model must be read as its whole file was."""

import numpy as np
import pandas as pd
import pytest

from attncast import DataError
from attncast.calendar import infer_calendar
from attncast.config.read_options import ReadOptions
from attncast.io import align_table, read_future_table, read_source_rows, read_table

DAYS = pd.date_range("2024-01-01", periods=60)


def make_rows(timestamps, **columns):
    return pd.DataFrame({"date": timestamps, "y": np.arange(len(timestamps), dtype=float), **columns})


def read_newer_rows(first, newer):
    parsed = read_table(first, ReadOptions())
    return align_table(read_source_rows(newer, parsed.options, parsed.calendar)).frame


@pytest.mark.parametrize(
    ("date_format", "text", "expected"),
    [
        ("%d/%m/%Y", "03/04/2024", "2024-04-03"),
        ("%m/%d/%Y", "03/04/2024", "2024-03-04"),
        ("%d/%m/%Y", "04/23/2024", "2024-04-23"),
        ("%d/%m/%Y", "2024-03-04", "2024-03-04"),
    ],
)
def test_day_first_is_remembered(date_format, text, expected):
    assert read_newer_rows(make_rows(DAYS.strftime(date_format)), make_rows([text]))["ds"].item() == pd.Timestamp(
        expected
    )


def test_id_column_is_remembered():
    first = make_rows(DAYS.repeat(2), shop=["a", "b"] * 60)
    assert read_newer_rows(first, make_rows(["2024-03-01"], shop="b"))["unique_id"].item() == "b"


def test_hour_column_is_remembered():
    first = make_rows(DAYS[:3].repeat(24), hour=list(range(24)) * 3)
    assert read_newer_rows(first, make_rows(["2024-01-04"], hour=5))["ds"].item() == pd.Timestamp("2024-01-04 05:00")


def test_partial_day_of_numbered_periods_is_rejected():
    first = make_rows(DAYS[:3].repeat(48), period=list(range(1, 49)) * 3)
    with pytest.raises(DataError, match="whole day"):
        read_newer_rows(first, make_rows(["2024-01-04"], period=5))


@pytest.mark.parametrize(
    ("trained", "given", "count"),
    [("W-MON", "W-TUE", 2), ("W-MON", "W-SUN", 8), ("MS", "ME", 1), ("ME", "MS", 3), ("D", "h", 3)],
)
def test_different_calendar_is_rejected(trained, given, count):
    first = make_rows(pd.date_range("2020-01-01", periods=40, freq=trained))
    with pytest.raises(DataError, match="model's calendar"):
        read_newer_rows(first, make_rows(pd.date_range("2024-01-01", periods=count, freq=given)))


def test_week_shifted_by_holiday_is_accepted():
    first = make_rows(pd.date_range("2020-01-06", periods=40, freq="W-MON"))
    newer = read_newer_rows(first, make_rows(["2024-01-02", "2024-01-08"]))
    assert list(newer["ds"]) == list(pd.to_datetime(["2024-01-01", "2024-01-08"]))


@pytest.mark.parametrize("value", [np.nan, -999])
def test_rows_with_no_value_are_kept(value):
    first = make_rows(DAYS.repeat(2), shop=["a", "b"] * 60)
    newer = read_newer_rows(first, make_rows(["2024-03-01"], shop="b", y=value))
    assert newer["unique_id"].item() == "b"
    assert np.isnan(newer["y"].item())


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_ambiguous_decimal_mark_is_rejected(tmp_path, cell):
    (tmp_path / "new.csv").write_text(f"date;y\n2024-03-01;{cell}\n")
    with pytest.raises(DataError, match="--decimal"):
        read_newer_rows(make_rows(DAYS), tmp_path / "new.csv")


def test_future_table_needs_id_only_for_duplicate_dates():
    options, calendar = ReadOptions(id="shop"), infer_calendar(DAYS)
    assert list(read_future_table(make_rows(DAYS, heat=1.5), options, calendar)) == ["ds", "heat"]
    with pytest.raises(DataError, match="'shop'"):
        read_future_table(make_rows(DAYS.repeat(2), heat=np.arange(120.0)), options, calendar)


def test_cutoff_must_start_with_year():
    with pytest.raises(DataError, match="year first"):
        infer_calendar(DAYS).parse_timestamp("03/04/2024")


def test_repeated_date_expands_to_hours():
    first = make_rows(DAYS[:3].repeat(24))
    assert list(read_newer_rows(first, make_rows(["2024-01-04"] * 24))["ds"].dt.hour) == list(range(24))
    with pytest.raises(DataError, match="no time of day"):
        read_newer_rows(first, make_rows(["2024-01-04"] * 5))
