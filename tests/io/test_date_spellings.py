"""Dates as other languages, statistics offices and accountants write them."""

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date, format_skeleton

from attncast import DataError
from attncast.config.read_options import ReadOptions
from attncast.io import read_source_rows, read_table

LANGUAGES = "de fr es pt it nl pl cs sv da fi hu tr ru el ro id ja ko"
DAYS = pd.date_range("2023-01-01", periods=73, freq="5D")  # every month and weekday
HOURS = pd.date_range("2024-01-08", periods=72, freq="h")
WEEKS = pd.date_range("2023-06-05", periods=100, freq="W-MON")
MONTHS = pd.date_range("2020-01-01", periods=36, freq="MS")
FISCAL_MONTHS = pd.date_range("2020-04-01", periods=36, freq="MS")
QUARTERS = pd.date_range("2015-01-01", periods=20, freq="QS")
YEARS = pd.date_range("2001-01-01", periods=20, freq="YS")


def format_rows(header, timestamps, format_time):
    """Tab-separated rows, newest first, whose values count the `timestamps` from 0.5."""
    lines = [f"{format_time(timestamp)}\t{index + 0.5}" for index, timestamp in enumerate(timestamps)]
    return "\n".join([f"{header}\tlevel", *reversed(lines)])


def assert_timestamps_equal(table, expected):
    assert table[["ds", "y"]].to_dict("list") == {"ds": list(expected), "y": list(np.arange(len(expected)) + 0.5)}


@pytest.mark.parametrize("language", LANGUAGES.split())
def test_dates_match_cldr(read_text, language):
    for style in ("medium", "full"):
        text = format_rows("d", DAYS, lambda day, style=style: format_date(day, style, language))
        assert_timestamps_equal(read_text(text, encoding="utf-8"), DAYS)
    text = format_rows("d", MONTHS, lambda month: format_skeleton("yMMMM", month, locale=language))
    assert_timestamps_equal(read_text(text, encoding="utf-8"), MONTHS)


@pytest.mark.parametrize(
    ("timestamps", "template"),
    [
        *((QUARTERS, template) for template in ("Q{q} FY{t:%y}", "FY{t:%Y}-Q{q}", "{t:%Y}-T{q}", "{t:%Y}K{q}")),
        (QUARTERS, "{q}. Quartal {t:%Y}"),
        (QUARTERS[::2], "{t:%Y} H{half}"),
        *((YEARS, template) for template in ("FY{t:%Y}", "FY{t:%y}")),
        (MONTHS, "{t:%b %Y} [p]"),
        *((WEEKS, template) for template in ("w/c {t:%d/%m/%Y}", "Week of {t:%b %d, %Y}", "{t:%F}/{end:%F}")),
        (WEEKS, "{t:%b %d, %Y} - {end:%b %d, %Y}"),
        *((HOURS, template) for template in ("{t:%B %d, %Y at %I:%M %p}", "{t:%F %T} America/New_York")),
        (HOURS, "{t:%Y/%m/%d}(月) {t:%H:%M}"),
    ],
)
def test_period_spellings(read_text, timestamps, template):
    def format_time(time):
        return template.format(t=time, q=time.quarter, half=1 + time.month // 7, end=time + pd.Timedelta("6D"))

    assert_timestamps_equal(read_text(format_rows("period", timestamps, format_time), encoding="utf-8"), timestamps)


@pytest.mark.parametrize(
    ("header", "timestamps", "format_time"),
    [
        ("Year\tNote", YEARS, lambda time: f"{time.year}{' (p)' * (time.year > 2018)}\tnone"),
        ("Datum\tUhrzeit", HOURS, lambda time: f"{time:%d.%m.%Y\t%H:%M} Uhr"),
        ("Date\tHour", HOURS, lambda time: f"{time:%F\t%H}-{time.hour + 1:02}"),
        ("Date\tHour", HOURS, lambda time: f"{time:%F\t%I%p} - {time + pd.Timedelta('1h'):%I%p}"),
        ("date\tsunrise", DAYS, lambda day: f"{day:%F}\t7:{day.day:02}"),
        ("\t", MONTHS, lambda month: f"{month:%Y\t%B}"),
        ("Year\tPeriod", MONTHS, lambda month: f"{month.year}\t{month.month}"),
        ("Year\tQuarter", QUARTERS, lambda time: f"{time.year}\t{['I', 'II', 'III', 'IV'][time.quarter - 1]}"),
        ("Year\tWeek", WEEKS, lambda monday: f"{monday:%Y\t%V}"),  # 30 December 2024 is in week 1
        ("Year\tMonth", FISCAL_MONTHS, lambda t: f"{(year := t.year - (t.month < 4))}/{year % 100 + 1}\t{t:%b}"),
    ],
)
def test_time_in_two_columns(read_text, header, timestamps, format_time):
    assert_timestamps_equal(read_text(format_rows(header, timestamps, format_time)), timestamps)


@pytest.mark.parametrize(("header", "template"), [("Year\tPeriod", "{0.year}\t{0.month}"), ("\t", "{:%Y\t%B}")])
def test_one_newer_row_keeps_its_month(tmp_path, header, template):
    for name, months in {"old": MONTHS[:-1], "new": MONTHS[-1:]}.items():
        (tmp_path / name).write_text(format_rows(header, months, template.format))
    old = read_table(tmp_path / "old", ReadOptions())
    assert list(read_source_rows(tmp_path / "new", old.options, old.calendar).frame["ds"]) == [MONTHS[-1]]


def test_fiscal_years_with_one_number_are_rejected(read_text):
    with pytest.raises(DataError, match="years are fiscal"):
        read_text(format_rows("Year\tMonth", FISCAL_MONTHS, lambda time: f"{time.year + (time.month > 3)}\t{time:%b}"))


def test_unknown_spelling_is_not_counted_backwards(read_text):
    with pytest.raises(DataError, match="newest to oldest, but '2022-P12'"):
        read_text(format_rows("Period", MONTHS, lambda month: f"{month:%Y-P%m}"))


def test_months_without_a_day_continue_full_dates(read_text):
    text = format_rows("month", MONTHS, lambda month: month.strftime("%F" if month < MONTHS[-3] else "%b %Y"))
    assert_timestamps_equal(read_text(text), MONTHS)


def test_labels_that_resemble_months_are_ids(read_text):
    lines = [f"{model},{month:%Y,%m},7" for model in ("Set 15", "Mac 13") for month in MONTHS]
    table = read_text("\n".join(["model,year,month,units", *lines]))
    assert (list(table["unique_id"].unique()), list(table["ds"])) == (["Mac 13", "Set 15"], [*MONTHS] * 2)
