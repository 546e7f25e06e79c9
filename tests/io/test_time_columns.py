import numpy as np
import pandas as pd
import pytest

from attncast import DataError, read
from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError
from attncast.io import read_source_rows, read_table

DAYS = pd.date_range("2025-01-01", "2025-12-31")
MONTHS = pd.date_range("2001-01-01", periods=60, freq="MS")
WEEKS = pd.date_range("2023-01-02", periods=60, freq="W-MON")
RNG = np.random.default_rng(0)


def make_csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize("date_format", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%d/%m/%y"])
@pytest.mark.parametrize("days", [DAYS, DAYS[DAYS.day_of_week < 5], DAYS[:100][::-1]], ids=len)
def test_two_digit_years_take_the_regular_order(read_text, date_format, days):
    assert list(read_text(make_csv(date=days.strftime(date_format), level=1.5))["ds"]) == sorted(days)


def test_dates_sorted_as_text_take_the_regular_order(read_text):
    assert list(read_text(make_csv(date=sorted(DAYS.strftime("%d/%m/%y")), level=1.5))["ds"]) == list(DAYS)


def test_year_first_order_is_remembered_for_newer_rows(tmp_path):
    (tmp_path / "old.csv").write_text(make_csv(date=DAYS.strftime("%y/%m/%d"), level=1.5))
    (tmp_path / "new.csv").write_text("date,level\n26/01/01,2.5\n")
    old = read_table(tmp_path / "old.csv", ReadOptions())
    assert list(read_source_rows(tmp_path / "new.csv", old.options, old.calendar).frame["ds"]) == [
        pd.Timestamp("2026-01-01")
    ]


def test_two_regular_orders_raise_ambiguity_error(read_text):
    text = make_csv(date=[f"25/{month:02}/01" for month in range(1, 13)], level=1.5)
    with pytest.raises(AmbiguityError, match="day first and year first") as error:
        read_text(text)
    assert error.value.option == "day_first"
    assert read_text(text, day_first=False)["ds"][1] == pd.Timestamp("2025-02-01")
    assert read_text(text, day_first=True)["ds"][1] == pd.Timestamp("2001-02-25")


@pytest.mark.parametrize("template", ["{}-{}-{}", "{1}-{1}-20{1}", "2025-{2}", "{1}.{1}.{1}"])
def test_invoice_numbers_are_not_dates(read_text, template):
    hours = pd.date_range("2025-01-13", periods=60, freq="12h")
    invoices = [template.format(512 + 7 * index, 32 + index, 1789 + 99 * index) for index in range(60)]
    text = make_csv(Invoice=invoices, Date=hours.strftime("%m/%d/%Y"), Time=hours.strftime("%H:%M"), level=1.5)
    assert list(read_text(text, target="level")["ds"]) == list(hours)


@pytest.mark.parametrize("name", ["loaded_at", "written"])
@pytest.mark.parametrize("is_nightly", [False, True])
@pytest.mark.parametrize("is_first", [False, True])
def test_load_timestamps_are_not_the_time(read_text, name, is_nightly, is_first):
    days = DAYS[:40].repeat(2)
    seconds = pd.to_timedelta(np.arange(80), "s")
    audit = {name: (days + pd.Timedelta("26h") if is_nightly else pd.Timestamp("2025-03-01 02:00")) + seconds}
    columns = {"date": days, "store": ["A", "B"] * 40, "sales": np.arange(80)}
    table = read_text(make_csv(**(audit | columns if is_first else columns | audit)))
    assert list(table["unique_id"]) == ["A"] * 40 + ["B"] * 40
    assert list(table["ds"]) == list(DAYS[:40]) * 2


@pytest.mark.parametrize(("name", "steps"), [("year", range(1981, 2021)), ("week", range(1, 41))])
@pytest.mark.parametrize("date_name", ["updated", "released"])
def test_constant_date_is_not_the_time(read_text, name, steps, date_name):
    table = read_text(make_csv(**{name: steps, date_name: "2025-05-01"}, sales=np.arange(40) + 0.5))
    assert list(table["y"]) == list(np.arange(40) + 0.5)


@pytest.mark.parametrize(("name", "unit", "limit"), [("created_at", "s", 86_400), ("ship_date", "D", 15)])
def test_later_date_column_needs_a_finer_grid(read_text, name, unit, limit):
    days = DAYS[:40].repeat(2)
    later = days + pd.to_timedelta(RNG.integers(1, limit, 80), unit)
    table = read_text(make_csv(date=days, store=["A", "B"] * 40, level=1.5, **{name: later}))
    assert list(table["ds"]) == list(DAYS[:40]) * 2


def test_finer_timestamps_take_precedence_over_their_dates(read_text):
    hours = pd.date_range("2025", periods=200, freq="h")
    assert list(read_text(make_csv(date=hours.date, recorded=hours, level=1.5))["ds"]) == list(hours)


@pytest.mark.parametrize("labels", [["north", "south"], [55, 13], [3, 4, 9]])
@pytest.mark.parametrize("order", ["week", "center"])
def test_repeated_week_numbers_form_series(read_text, labels, order):
    weeks = np.arange(1, 31).repeat(len(labels))
    frame = pd.DataFrame({"week": weeks, "center": labels * 30, "sales": RNG.integers(100, 900, len(weeks))})
    table = read_text(frame.sort_values(order, kind="stable").to_csv(index=False))
    expected = frame.sort_values(["center", "week"])
    assert table[["unique_id", "ds", "y"]].to_numpy().tolist() == expected[["center", "week", "sales"]].values.tolist()


@pytest.mark.parametrize(("name", "steps"), [("month", range(60, 0, -1)), ("week_no", RNG.permutation(40))])
def test_unsorted_counters_are_sorted(read_text, name, steps):
    table = read_text(make_csv(**{name: steps}, sales=np.array(steps) + 0.5))
    assert list(table["y"]) == [step + 0.5 for step in sorted(steps)]


def test_month_of_year_is_not_a_counter(read_text):
    table = read_text(make_csv(month=list(range(1, 13)) * 3, sales=np.arange(36) + 0.5))
    assert list(table["y"]) == list(np.arange(36) + 0.5)


@pytest.mark.parametrize(("name", "date_format"), [("week", "%G%V"), ("yearweek", "%G-%V"), ("period", "%G%V")])
def test_year_week_numbers_are_weekly(read_text, name, date_format):
    mondays = pd.date_range("2023-01-02", periods=60, freq="W-MON")
    assert list(read_text(make_csv(**{name: mondays.strftime(date_format)}, sales=7))["ds"]) == list(mondays)


@pytest.mark.parametrize(
    "formats",
    [
        {"date": "%Y-%m-%d", "hour": "%I", "ampm": "%p"},
        {"date": "%Y-%m-%d", "half": "%p", "time": "%I:%M"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%I", "ampm": "%p"},
        {"date": "%Y-%m-%d", "hour": "%H", "ampm": "%p"},
    ],
)
def test_meridiem_column_completes_the_hour(read_text, formats):
    hours = pd.date_range("2025", periods=72, freq="h")
    table = read_text(make_csv(**{name: hours.strftime(code) for name, code in formats.items()}, load=range(100, 172)))
    assert table.to_dict("list") == {"ds": list(hours), "y": list(range(100, 172))}


@pytest.mark.parametrize(
    ("month_count", "head", "tail"),
    [(55, "", ""), (59, "", ""), (50, " 2001 2005\n", "  -99.99\n  Index from a buoy\n")],
)
def test_year_and_twelve_values_form_a_monthly_series(read_text, month_count, head, tail):
    values = np.append(RNG.normal(0, 2, month_count).round(2), [-99.99] * (60 - month_count))
    lines = [f" {2001 + index}" + "".join(f"{v:8.2f}" for v in row) for index, row in enumerate(values.reshape(5, 12))]
    table = read_text(head + "\n".join(lines) + "\n" + tail).dropna()
    assert table.to_dict("list") == {"ds": list(MONTHS[:month_count]), "y": list(values[:month_count])}


@pytest.mark.parametrize(("names", "step"), [(range(1, 13), 1), (["Q1", "Q2", "Q3", "Q4"], 3)])
def test_numbered_months_and_quarters_are_melted(read_text, names, step):
    values = np.arange(60 // step) + 0.5
    text = pd.DataFrame(values.reshape(5, -1), range(2001, 2006), names).to_csv(index_label="year")
    assert read_text(text).to_dict("list") == {"ds": list(MONTHS[::step]), "y": list(values)}


INDICATORS = """country,indicator,2019,2020,2021,2022
Peru,Imports,1.5,2.5,3.5,4.5
Peru,Exports,11.5,12.5,13.5,14.5
Peru,GDP,21.5,22.5,23.5,24.5
"""


def test_target_selects_a_row_of_a_wide_table(read_text):
    table = read_text(INDICATORS, target="exports")
    assert (list(table["ds"].dt.year), list(table["y"])) == ([2019, 2020, 2021, 2022], [11.5, 12.5, 13.5, 14.5])
    assert list(read_text(INDICATORS, target=["GDP", "Imports"])["unique_id"].unique()) == ["GDP", "Imports"]
    panel = read_text(INDICATORS + "Chile,Exports,5,6,7,8\nChile,GDP,1,1,1,2\n", target="Exports")
    assert panel.groupby("unique_id")["y"].last().to_dict() == {"Chile": 8, "Peru": 14.5}


def test_absent_target_of_a_wide_table_raises_error(read_text):
    with pytest.raises(DataError, match=r"'debt'.*'Exports'"):
        read_text(INDICATORS, target="debt")
    with pytest.raises(DataError, match="Omit --target"):
        read(pd.DataFrame(np.ones((3, 24)), DAYS[:3], [f"{hour}:00" for hour in range(24)]), target="debt")


@pytest.mark.parametrize(
    ("name", "timestamps", "date_format"),
    [
        *(("date", DAYS, spelling) for spelling in ("%y%m%d", "%d%m%Y", "%Y. %m. %d.", "%Y년 %m월 %d일", "%Y_%m_%d")),
        ("fecha", DAYS, "%d de %B de %Y"),
        *(("Monat", MONTHS, spelling) for spelling in ("%m.%Y", "%b%y", "%Y년 %m월")),
        *(("week", WEEKS, spelling) for spelling in ("%V/%G", "W%V %G", "KW %V/%G", "%G Week %V", "%G年第%V周")),
    ],
)
def test_regional_date_spellings(read_text, name, timestamps, date_format):
    table = read_text(make_csv(**{name: timestamps.strftime(date_format)}, sales=RNG.normal(50, 3, len(timestamps))))
    assert list(table["ds"]) == list(timestamps)


@pytest.mark.parametrize("names", [("año", "mes"), ("Année", "Mois"), ("Год", "Месяц"), ("order_year", "order_month")])
def test_year_and_month_columns_by_other_names(read_text, names):
    parts = dict(zip(names, (MONTHS.year, MONTHS.month), strict=True))
    assert list(read_text(make_csv(**parts, x=RNG.normal(50, 3, len(MONTHS))))["ds"]) == list(MONTHS)


@pytest.mark.parametrize("name", ["Woche", "semana", "day_idx", "周次"])
def test_counter_by_other_names_is_sorted(read_text, name):
    table = read_text(make_csv(**{name: range(30, 0, -1)}, sales=np.arange(30, 0, -1) ** 2))
    assert list(table["y"]) == list(np.arange(1, 31) ** 2)


@pytest.mark.parametrize(
    ("name", "freq", "convert"),
    [
        ("heure", "h", lambda times: times.hour),
        ("time", "h", lambda times: times.hour / 24),
        ("hour", "15min", lambda times: times.hour + times.minute / 60),
        ("hour", "15min", lambda times: times.hour + times.minute / 100),
    ],
)
def test_time_of_day_as_a_number(read_text, name, freq, convert):
    times = pd.date_range("2024-01-01", periods=192, freq=freq)
    table = read_text(make_csv(date=times.date, **{name: convert(times)}, load=RNG.normal(50, 3, len(times))))
    assert list(table["ds"]) == list(times)


@pytest.mark.parametrize("year_format", ["{}", "FY{}", "{0} [YR{0}]"])
@pytest.mark.parametrize("month_format", ["%b", "%B", "%m"])
def test_months_in_rows_and_years_in_columns_are_one_series(read_text, year_format, month_format):
    values = np.arange(60.0).reshape(5, 12)
    years = {year_format.format(2001 + index): row for index, row in enumerate(values)}
    table = read_text(make_csv(Month=MONTHS[:12].strftime(month_format), **years))
    assert (list(table["ds"]), list(table["y"])) == (list(MONTHS), list(range(60)))


@pytest.mark.parametrize(
    "names",
    [
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "一月 二月 三月 四月 五月 六月 七月 八月 九月 十月 十一月 十二月",
        "Январь Февраль Март Апрель Май Июнь Июль Август Сентябрь Октябрь Ноябрь Декабрь",
    ],
)
def test_month_columns_in_other_languages(read_text, names):
    months = dict(zip(names.split(), np.arange(60.0).reshape(5, 12).T, strict=True))
    table = read_text(make_csv(Year=range(2001, 2006), **months))
    assert (list(table["ds"]), list(table["y"])) == (list(MONTHS), list(range(60)))


@pytest.mark.parametrize(
    ("old_cells", "name", "cell", "expected"),
    [
        (WEEKS.strftime("%G%V"), "period", 202409, pd.Timestamp("2024-02-26")),
        (pd.date_range("2000", periods=25, freq="YS"), "ds", 2025, pd.Timestamp("2025")),
        (range(1990), "step", 1990, 1990),
    ],
)
def test_saved_calendar_decides_what_a_number_means(old_cells, name, cell, expected):
    old = read_table(pd.DataFrame({name: old_cells, "y": RNG.normal(size=len(old_cells))}), ReadOptions())
    assert list(read_source_rows(pd.DataFrame({name: [cell], "y": 1}), old.options, old.calendar).frame["ds"]) == [
        expected
    ]
