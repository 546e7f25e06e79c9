import datetime
import io

import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from attncast import DataError, read
from attncast.io.xlsx import rewrite_worksheets

DAYS = pd.date_range("2024-01-01", periods=30)
VALUES = [100.5 + index for index in range(30)]
ROWS = [["date", "sales"], *zip(DAYS, VALUES, strict=True)]


def make_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


@pytest.fixture
def read_workbook(tmp_path):
    def save_and_read(workbook, **options):
        workbook.save(tmp_path / "data.xlsx")
        return read(tmp_path / "data.xlsx", **options)

    return save_and_read


def assert_expected_series(table):
    assert (list(table["ds"]), list(table["y"])) == (list(DAYS), VALUES)


SUMMARY = [["Sales by day"], ["Updated", "2024-02-01"], ["Rows", 30], ["Mean", 115.0]]
STRUCTURE = [["Dimension", "Position", "Label"], *(["Region", index + 7, f"Area {index}"] for index in range(40))]


@pytest.mark.parametrize("covers", [[SUMMARY, STRUCTURE], [[], [["Read me"]]], [[["year", "sales"], [2024, 3450]]]])
def test_data_sheet_follows_cover_sheets(read_workbook, covers):
    sheets = {f"Cover{index}": rows for index, rows in enumerate(covers)}
    assert_expected_series(read_workbook(make_workbook(**sheets, Data=ROWS)))


def test_statistical_export_with_flag_columns_is_read(read_workbook):
    years = [str(year) for year in range(2000, 2024)]
    structure = [["Structure"], [], [None, "Dimension", "Position", "Label"], [None, "Unit", "Unit", "Tonnes"]]
    structure += [[None, "Time", year, year] for year in years]
    data = [
        ["Data extracted on 01/02/2024 10:00:00"],
        ["Last updated:", "15/01/2024 23:00"],
        [],
        ["TIME", *(cell for year in years for cell in (year, None))],
        ["GEO (Labels)"],
        ["Peru", *(cell for value in VALUES[:24] for cell in (value, "p" * (value > 122)))],
        [],
        ["Special value"],
        [":", "not available"],
    ]
    table = read_workbook(make_workbook(Summary=SUMMARY, Structure=structure, Sheet1=data))
    assert (list(table["ds"].dt.year.astype(str)), list(table["y"])) == (years, VALUES[:24])


def test_dated_summary_sheet_is_skipped(read_workbook):
    summary = [["month", "total"], *((month, 3000) for month in pd.date_range("2024", periods=12, freq="MS"))]
    assert_expected_series(read_workbook(make_workbook(Summary=summary, Data=ROWS)))


def test_wide_data_sheet_follows_cover_sheets(read_workbook):
    data = [["Sales"], [], ["TIME", *map(str, range(2000, 2024))], ["Peru", *VALUES[:24]], [], ["Special value"]]
    assert list(read_workbook(make_workbook(Summary=SUMMARY, Structure=STRUCTURE, Data=data))["y"]) == VALUES[:24]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(read_workbook, state):
    workbook = make_workbook(Old=[ROWS[0], *((day, 1.5) for day in pd.date_range("2020", periods=200))], Data=ROWS)
    workbook["Old"].sheet_state, workbook.active = state, 1
    assert_expected_series(read_workbook(workbook))
    assert len(read_workbook(workbook, sheet="Old")) == 200


def test_sheets_that_continue_in_time_are_concatenated(read_workbook):
    swapped = [row[::-1] for row in [ROWS[0], *ROWS[15:29]]]
    workbook = make_workbook(Third=[ROWS[0], *ROWS[29:]], First=ROWS[:15], Second=swapped, Notes=SUMMARY)
    assert_expected_series(read_workbook(workbook))


def test_sheet_names_supply_the_year(read_workbook):
    months = pd.date_range("2022", periods=24, freq="MS")
    rows = list(zip(months.strftime("%b"), VALUES, strict=False))
    table = read_workbook(
        make_workbook(FY2022=[["month", "sales"], *rows[:12]], FY2023=[["month", "sales"], *rows[12:]])
    )
    assert (list(table["ds"]), list(table["y"])) == (list(months), VALUES[:24])


def test_sheets_that_overlap_in_time_are_not_merged(read_workbook):
    assert_expected_series(read_workbook(make_workbook(North=ROWS, South=[ROWS[0], *((day, 1.5) for day in DAYS)])))


@pytest.mark.parametrize(
    ("number_format", "step", "count"),
    [("h:mm", "1h", 24), ("hh:mm:ss", "30min", 48), ("[h]:mm", "1h", 24), ("[h]:mm:ss", "10s", 360)],
)
def test_time_cells_keep_midnight_and_seconds(read_workbook, number_format, step, count):
    times = [(day, (index + 1) * pd.Timedelta(step)) for day in DAYS[:2] for index in range(count)]
    workbook = make_workbook(Data=[["date", "time", "load"], *((d, t / pd.Timedelta("1D"), 1.5) for d, t in times)])
    for cell in workbook["Data"]["B"]:
        cell.number_format = number_format
    assert list(read_workbook(workbook)["ds"]) == [day + time for day, time in times]


@pytest.mark.parametrize(("name", "freq"), [("month", "MS"), ("Week", "W"), ("月份", "ME")])
def test_serial_numbers_under_a_calendar_name_are_dates(read_workbook, name, freq):
    dates = pd.date_range("2020", periods=30, freq=freq)
    rows = zip((dates - datetime.datetime(1899, 12, 30)).days, VALUES, strict=True)
    assert list(read_workbook(make_workbook(Data=[[name, "sales"], *rows]))["ds"]) == list(dates)


@pytest.mark.parametrize("ids", [["North", "South"], [101, 102]])
def test_merged_id_fills_its_rows(read_workbook, ids):
    workbook = make_workbook(Data=[["store", *ROWS[0]], *([label, *row] for label in ids for row in ROWS[1:])])
    workbook["Data"].merge_cells("A2:A31")
    workbook["Data"].merge_cells("A32:A61")
    assert list(read_workbook(workbook)["unique_id"]) == [ids[0]] * 30 + [ids[1]] * 30


def test_merged_amount_is_counted_once(read_workbook):
    workbook = make_workbook(Data=ROWS)
    workbook["Data"].merge_cells("B2:B4")
    assert read_workbook(workbook)["y"][:3].sum() == VALUES[0]


def test_uncalculated_formulas_raise_error_unless_another_target_is_named(read_workbook):
    workbook = make_workbook(Data=[["date", "units", "sales"], *([*row, "=B2*2"] for row in ROWS[1:])])
    for target in (None, "sales"):
        with pytest.raises(DataError, match="'sales' holds formulas"):
            read_workbook(workbook, target=target)
    assert_expected_series(read_workbook(workbook, target="units"))
    with pytest.raises(DataError, match="formulas"):
        read_workbook(make_workbook(Data=[["sales"], *[["=1+1"]] * 9]))
    assert_expected_series(read_workbook(make_workbook(Data=[*ROWS, ["Total", "=SUM(B2:B31)"]])))


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ([1.101, 2.5, 3], ",", [1.101, 2.5, 3]),
        ([1.101, "2,5", 3.25], None, [1.101, 2.5, 3.25]),
        ([987, 1.023, 990], None, [987, 1.023, 990]),
    ],
)
def test_numeric_cells_ignore_the_decimal_mark(read_workbook, cells, decimal, expected):
    workbook = make_workbook(Data=[ROWS[0], *zip(DAYS, cells, strict=False)])
    assert list(read_workbook(workbook, decimal=decimal)["y"]) == expected


@pytest.mark.parametrize("reference", ["Z1048576", "XFD9000", "XFD1048576"])
def test_far_off_note_does_not_enlarge_the_sheet(read_workbook, reference):
    workbook = make_workbook(Data=ROWS)
    workbook["Data"][reference] = "note"
    workbook.save(buffer := io.BytesIO())
    compacted = CalamineWorkbook.from_filelike(io.BytesIO(rewrite_worksheets(buffer.getvalue())))
    sheet = compacted.get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.height * sheet.width < 20_000
    assert_expected_series(read_workbook(workbook))


def test_scattered_cells_raise_error(read_workbook):
    workbook = make_workbook(Data=ROWS)
    for index in range(1, 150):
        workbook["Data"].cell(1000 * index, 100 * index, "note")
    with pytest.raises(DataError, match="scattered"):
        read_workbook(workbook)


def test_large_lookup_sheet_is_not_the_data(read_workbook):
    products = [["sku", "price"], *([index, index / 7] for index in range(1000))]
    assert list(read_workbook(make_workbook(Products=products, Data=ROWS))["y"]) == VALUES


@pytest.mark.parametrize("heading_format", ["%Y-%m-%d", "%b"])
def test_one_wide_sheet_a_year_is_one_table(read_workbook, heading_format):
    months = pd.date_range("2021", periods=24, freq="MS")
    sheets = {
        str(year[0].year): [["store", *year.strftime(heading_format)], ["A", *year.day_of_year], ["B", *year.year]]
        for year in (months[:12], months[12:])
    }
    table = read_workbook(make_workbook(**sheets))
    assert (list(table["ds"]), list(table["y"])) == ([*months, *months], [*months.day_of_year, *months.year])


def test_merged_numbers_under_an_unknown_name_are_ids(read_workbook):
    workbook = make_workbook(Data=[["Filiale", *ROWS[0]], *([store, *row] for store in (101, 102) for row in ROWS[1:])])
    for cells in ("A2:A31", "A32:A61"):
        workbook["Data"].merge_cells(cells)
    assert read_workbook(workbook).groupby("unique_id").size().to_dict() == {101: 30, 102: 30}


def test_formulas_with_placeholder_zeros_raise_error(tmp_path):
    frame = pd.DataFrame({"date": DAYS, "units": 3, "sales": [f"=B{row}*2" for row in range(2, 32)]})
    frame.to_excel(tmp_path / "data.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(DataError, match="'sales' holds formulas"):
        read(tmp_path / "data.xlsx")
