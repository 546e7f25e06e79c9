import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io

from attncast import DataError, read
from attncast.cli import main

DAYS = pd.date_range("2023-01-01", periods=40)
FORMATS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%Y%m%d", "%d-%b-%y", "%B %d, %Y", "%Y年%m月%d日",
           "%a, %d %b %Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]  # fmt: skip


def make_daily_csv(cells, separator=";"):
    return f"date{separator}v\n" + "".join(f"{d.date()}{separator}{c}\n" for d, c in zip(DAYS, cells, strict=False))


@pytest.mark.parametrize("seed", range(80))
def test_random_dialects_round_trip(read_text, seed):
    rng = np.random.default_rng(seed)
    values, date_format = rng.normal(500, 900, 40).round(2), FORMATS[seed % len(FORMATS)]
    separator, end = str(rng.choice(list(",;\t|"))), str(rng.choice(["\n", "\r\n", "\r"]))
    cells = [format(value, str(rng.choice([",.2f"] if seed % 3 else [".2f"]))) for value in values]
    if rng.random() < 0.5:
        cells = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
    table = pd.DataFrame({"日期": DAYS.strftime(date_format), "负荷": cells}).iloc[:: rng.choice([1, -1])]
    text = table.to_csv(index=False, sep=separator, lineterminator=end)
    text = rng.choice(["", f"Load report{end}{end}"]) + text + rng.choice(["", f"{end}Source: meter"])
    actual = read_text(text, str(rng.choice(["utf-8", "utf-8-sig", "utf-16", "gbk"])))
    assert list(actual["ds"]) == list(DAYS)
    assert list(actual["y"]) == list(values)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "($3.00)", "-$4.5"], [1200.5, -3, -4.5]),
        (["1 234,5 €", "2,25 €", "−3 €"], [1234.5, 2.25, -3]),
        (["1.5K", "2M", "7"], [1500, 2e6, 7]),
        (["5%", "NA", "?", "***", "-", "inf", "6%"], [5, *[np.nan] * 5, 6]),
        ([5, -999, 6, -999, 7], [5, np.nan, 6, np.nan, 7]),
        ([20, -37.63, 10, -37.63, 18], [20, -37.63, 10, -37.63, 18]),
        ([990, 999, 995, 999, 980], [990, 999, 995, 999, 980]),
    ],
)
def test_number_formats_are_parsed(read_text, cells, values):
    np.testing.assert_array_equal(read_text(make_daily_csv(cells))["y"], values)


def test_extreme_values_raise_error_unless_listed_as_missing(read_text):
    with pytest.raises(DataError, match="3e-200"):
        read_text(make_daily_csv(["1e-200", "3e-200", "2e-200"]))
    with pytest.raises(DataError, match=r"-1\.79e\+308.*--missing"):
        read_text(make_daily_csv([1, "-1.79E308", 2]))
    np.testing.assert_array_equal(
        read_text(make_daily_csv([1, "-1.79E308", 2]), missing=["-1.79e+308"])["y"], [1, np.nan, 2]
    )


@pytest.mark.parametrize(
    ("text", "timestamps"),
    [
        ("t,v\n2020Q4,1\nQ1 2021,5", ["2020-10-01", "2021-01-01"]),
        ("Month,v\nDec-49,1\nJan-50,5", ["1949-12-01", "1950-01-01"]),
        ("year,v\n1990,1\n1991,5", ["1990", "1991"]),
        ("week,v\n2021-W01,1\n2021-W02,5", ["2021-01-04", "2021-01-11"]),
        ("time,v\n1700000000,1\n1700000060,5", ["2023-11-14 22:13:20", "2023-11-14 22:14:20"]),
        ("year,week,v\n2021,1,1\n2021,2,5", ["2021-01-04", "2021-01-11"]),
        ("month,v\n2020.12,1\n2021.01,5", ["2020-12-01", "2021-01-01"]),
        ("date,period,v\n2024-01-01,47,1\n2024-01-01,48,5", ["2024-01-01 23:00", "2024-01-01 23:30"]),
        ("date,v\n45292,1\n45293,5", ["2024-01-01", "2024-01-02"]),
        ("date,time,v\n2024-01-01,23:00,1\n2024-01-01,24:00,5", ["2024-01-01 23:00", "2024-01-02"]),
        ("year,month,day,hour,v\n2024,1,1,3,1\n2024,1,1,4,5", ["2024-01-01 03:00", "2024-01-01 04:00"]),
        ("date,v\nunit,kW\n2024-01-01,1\n# note\n2024-01-02,5\nTotal,6", ["2024-01-01", "2024-01-02"]),
        ("time v\n2024-01-01 03:00  1\n2024-01-01 04:00  5", ["2024-01-01 03:00", "2024-01-01 04:00"]),
    ],
)
def test_date_formats_are_parsed(read_text, text, timestamps):
    table = read_text(text)
    assert list(table["ds"]) == [pd.Timestamp(timestamp) for timestamp in timestamps]
    assert list(table["y"]) == [1, 5]


def test_regularity_determines_day_first(read_text):
    months = pd.date_range("2023-02-01", "2024-12-01", freq="MS")
    assert list(read_text("d,v\n" + "".join(f"{month:%d/%m/%Y},1\n" for month in months))["ds"]) == list(months)


@pytest.mark.parametrize("text", ["1.5\n2.5\n4", "1.5,2.5,4", "v\n1,5\n2,5\n4", "1.5 2.5 4"])
def test_undated_numbers_are_indexed_from_zero(read_text, text):
    assert read_text(text).to_dict("list") == {"ds": [0, 1, 2], "y": [1.5, 2.5, 4]}


def test_hour_columns_are_melted(read_text):
    wide = pd.DataFrame(np.arange(72).reshape(3, 24), DAYS[:3].date, [f"{hour}:00" for hour in range(24)])
    table = read_text(wide.to_csv())
    assert list(table["ds"]) == list(pd.date_range(DAYS[0], periods=72, freq="h"))
    assert list(table["y"]) == list(range(72))


def test_duplicates_are_merged_within_each_series(read_text):
    text = "date,v\n2024-01-01,4\n2024-01-01,8\n2024-01-02,1"
    assert list(read_text(text)["y"]) == [6, 1]
    assert list(read_text(text, aggregate="sum")["y"]) == [12, 1]
    stores = read_text("date,store,v\n2024-01-01,07,4\n2024-01-01,08,8\n2024-01-02,07,5\n2024-01-02,08,9")
    assert list(zip(stores["unique_id"], stores["y"], strict=True)) == [("07", 4), ("07", 5), ("08", 8), ("08", 9)]


def test_target_accepts_name_position_or_list(read_text):
    text = "date,North ,South\n2024-01-01,4,7\n2024-01-02,6,3"
    assert list(read_text(text, target="north")["y"]) == [4, 6]
    assert list(read_text(text, target=3)["y"]) == [7, 3]
    assert list(read_text(text, target=["North", "South"])["unique_id"]) == ["North", "North", "South", "South"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("date,v\n", "no rows"),
        ("date,a,b\n2024-01-01,4,7\n2024-01-02,6,3", "'a' and 'b'.*--target"),
        ("date,v\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3", "--day-first"),
        ("date,v\n2024-01-01,4,7\n2024-01-02,6,3", "2 names.*3 fields"),
        ("date,v\n2023-02-27,1\n2023-02-28,2\n2023-02-30,3", "row 4"),
        (make_daily_csv(["987", "1.023", "1.100"]), "--decimal"),
    ],
)
def test_errors_name_the_cause(read_text, text, message):
    with pytest.raises(DataError, match=message):
        read_text(text)


def test_file_formats_produce_equal_tables(tmp_path):
    data = pd.DataFrame({"when": DAYS, "v": np.linspace(1, 9, 40).round(2)})
    data.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    data.to_excel(tmp_path / "a.ods", index=False)
    data.to_parquet(tmp_path / "a.parquet")
    data.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    (tmp_path / "a.gz").write_bytes(gzip.compress(data.to_csv().encode()))
    for source in (*tmp_path.iterdir(), pl.from_pandas(data), pa.table(data), data.set_index("when")["v"]):
        table = read(source)
        assert (list(table["ds"]), list(table["y"])) == (list(DAYS), list(data["v"])), source
    scipy.io.savemat(tmp_path / "a.mat", {"level": data["v"].to_numpy(), "count": 40})
    assert list(read(tmp_path / "a.mat")["y"]) == list(data["v"])


def test_inspect_reports_gaps_seasons_trend_and_outliers(tmp_path, capsys):
    steps = np.arange(480)
    values = 10 * np.sin(steps * np.pi / 12) + 0.1 * steps + np.random.default_rng(0).normal(0, 0.5, 480)
    values[100] += 30
    table = pd.DataFrame({"time": pd.date_range("2024", periods=480, freq="h"), "load": values})
    table.drop([7, 8]).to_csv(tmp_path / "a.csv", index=False)
    assert main(["inspect", str(tmp_path / "a.csv"), "--json"]) == 0
    actual = json.loads(capsys.readouterr().out)
    assert actual["gaps"] == {"count": 1, "steps": 2, "longest": 2}
    assert actual["seasons"][0] == {"length": 24, "name": "day"}
    assert actual["trend"] == pytest.approx(0.1, abs=0.01)
    assert actual["outliers"]["first"] == ["2024-01-05 04:00:00"]


HOURS = pd.date_range("2023-01-01", periods=48, freq="h")
MONTHS = pd.date_range("2020-01-01", periods=30, freq="MS")
YEARS = pd.date_range("2000-01-01", periods=12, freq="YS")


@pytest.mark.parametrize(
    ("header", "timestamps", "format_date"),
    [
        ("time", HOURS, lambda t: f"{t:%d.%m.%Y %H:%M} - {t + pd.Timedelta('1h'):%d.%m.%Y %H:%M}"),
        ("time", HOURS, lambda t: f"{t:%Y-%m-%d %H:%M} - {t + pd.Timedelta('1h'):%H:%M}"),
        ("time", HOURS, lambda t: f"{t:%Y/%m/%d} {'上午' if t.hour < 12 else '下午'} {t:%I:%M:%S}"),
        ("time", HOURS.tz_localize("UTC"), lambda t: f"{t:%a %b %d %Y %H:%M:%S} GMT+0000 (Greenwich Mean Time)"),
        ("Year,Period", MONTHS, lambda t: f"{t.year},M{t:%m}"),
        ("Year,Month", MONTHS, lambda t: f"{t.year if t.month == 1 else ''},{t:%B}"),
        ("Year", YEARS, lambda t: f"{t.year}/{t.year % 100 + 1:02}"),
        ("Year", YEARS, lambda t: f"{t.year}-{t.year + 1}"),
    ],
)
def test_exported_date_formats_are_parsed(read_text, header, timestamps, format_date):
    table = read_text(
        f"{header},v\n" + "".join(f"{format_date(timestamp)},{n}.5\n" for n, timestamp in enumerate(timestamps))
    )
    assert list(table["ds"]) == list(timestamps)
    assert list(table["y"]) == list(np.arange(len(timestamps)) + 0.5)


@pytest.mark.parametrize(
    ("format_date", "message"),
    [
        (lambda t: f"{t:%d-%b}", "no year"),
        (lambda t: f"{t:%b %d}", "no year"),
        (lambda t: f"{t:%m/%d/%Y}" if t.day <= 12 else f"{t:%d/%m/%Y}", "swapped"),
    ],
)
def test_yearless_or_swapped_dates_raise_error(read_text, format_date, message):
    with pytest.raises(DataError, match=message):
        read_text("date,v\n" + "".join(f"{format_date(day)},1.5\n" for day in pd.date_range("2023-01-01", periods=365)))


def test_date_columns_are_melted(read_text):
    table = read_text(f"date,{','.join(DAYS.astype(str))}\nsales,{','.join(['1.5'] * 40)}\n")
    assert list(table["ds"]) == list(DAYS)


def test_json_keys_are_parsed_as_dates(read_text):
    assert list(read_text(json.dumps({"v": dict.fromkeys(DAYS.astype(str), 1.5)}))["ds"]) == list(DAYS)
