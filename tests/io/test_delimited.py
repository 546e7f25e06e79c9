import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from attncast import DataError, read
from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError
from attncast.io import fast_csv
from attncast.io.csv_writer import encode_csv, format_csv

DAYS = pd.date_range("2024-01-01", periods=40)
SALES = pd.DataFrame({"date": DAYS, "sales": np.arange(40) + 900, "price": np.arange(40) / 4 + 1})


def to_csv(frame, **options):
    return frame.to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *(("cp1252", name) for name in ("Größe", "Conceição", "créé", "Preis €", "süß", "Price (£)")),
        *(("gbk", name) for name in ("销量", "量", "PM2.5浓度", "電量")),
        *(("utf-8", name) for name in ("Größe", "值", "°C", "Цена")),
        ("utf-16", "Größe"),
        ("utf-16-le", "销量"),
    ],
)
def test_encoding_is_detected_from_one_word(read_text, encoding, name):
    table = read_text(to_csv(SALES.rename(columns={"price": name})), encoding, target="sales")
    assert list(table) == ["ds", "y", name]


@pytest.mark.parametrize(
    ("encoding", "name"), [("gbk", "值"), ("gbk", "水位"), ("gbk", "元"), ("gbk", "小时"), ("big5", "銷售額")]
)
def test_unclear_encoding_raises_ambiguity_error(read_text, encoding, name):
    text = to_csv(SALES.rename(columns={"price": name}))
    with pytest.raises(AmbiguityError, match="--encoding") as error:
        read_text(text, encoding, target="sales")
    assert encoding in error.value.choices
    assert name in read_text(text, encoding, target="sales", encoding=encoding)


@pytest.mark.parametrize("order", [["date", "price", "sales"], ["price", "sales", "date"], ["date", "sales", "price"]])
@pytest.mark.parametrize("between", ["", "\ufeff", "\nExport 2\n"])
@pytest.mark.parametrize("split", [5, 37])
def test_joined_exports_are_matched_by_name(read_text, order, between, split):
    table = read_text(to_csv(SALES[:split]) + between + to_csv(SALES[split:][order]), target="sales")
    assert table.to_numpy().tolist() == SALES.to_numpy().tolist()


def test_joined_export_may_add_a_column(read_text):
    table = read_text(to_csv(SALES[:20][["date", "sales"]]) + to_csv(SALES[20:]).upper(), target="sales")
    assert list(table["y"]) == list(SALES["sales"])
    np.testing.assert_array_equal(table["PRICE"], SALES["price"].where(SALES.index >= 20))


@pytest.mark.parametrize("header", ["date,returns", "Day,refunds"])
def test_another_table_is_never_merged(read_text, header):
    first, second = to_csv(SALES[["date", "sales"]]), to_csv(SALES[["date", "price"]], header=header.split(","))
    with pytest.raises(AmbiguityError, match=r"row 1 .*row 42 ") as error:
        read_text(first + second)
    assert (error.value.option, list(error.value.choices)) == ("header", [1, 42])
    assert list(read_text(first + second, target="sales")["y"]) == list(SALES["sales"])
    assert list(read_text(first + second, header=42)["y"]) == list(SALES["price"])
    assert list(read_text(first + "".join(second.splitlines(True)[:4]))["y"]) == list(SALES["sales"])


def test_utf_16_may_start_with_chinese(read_text):
    table = read_text(to_csv(SALES, header=["数据库日期", "销量", "价格"]), "utf-16", target="销量")
    assert list(table["y"]) == list(SALES["sales"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.arange(1000.0).tobytes(), "encoding|no rows"),
        (np.random.default_rng(0).bytes(1000), "is not text, a workbook"),
    ],
    ids=["floats", "compressed"],
)
def test_binary_file_raises_error(tmp_path, content, message):
    (tmp_path / "data.bin").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "data.bin")


def test_metadata_table_and_remarks_do_not_split_the_data(read_text):
    lines = to_csv(SALES[["date", "sales"]]).splitlines(True)
    text = "latitude,longitude\n52.5,13.4\n\n" + "".join([*lines[:9], "Note,stocktaking\n", *lines[9:]])
    assert list(read_text(text)["y"]) == list(SALES["sales"])


@pytest.mark.parametrize(
    ("header", "row", "split_row"),
    [
        ("date,sales,note", "950,", "1,050,"),
        ("date,sales,note", "950,", "1,250"),
        ("date,sales,note", "950", "12,500.75"),
        ("date,sales,note", "1,100", "1,050"),
        ("date,sales,price,note", "950,2.5", "1,250,2.5"),
    ],
)
def test_unquoted_thousands_separator_raises_error(read_text, header, row, split_row):
    text = header + "".join(f"\n{day.date()},{split_row if day.day == 20 else row}" for day in DAYS)
    with pytest.raises(DataError, match="split at its comma"):
        read_text(text, target="sales")


def test_three_digit_neighbour_is_a_column_of_its_own(read_text):
    text = "date,sales,discount" + "".join(
        f"\n{day.date()},{40 + day.day},{'150' * (day.day % 9 == 0)}" for day in DAYS
    )
    assert list(read_text(text, target="sales")["y"]) == list(40 + DAYS.day)


@pytest.mark.parametrize("ids", [["#1001", "#1002"], ["#a", "b"], ["# 1", "# 2"]])
@pytest.mark.parametrize("comment", ["", "# exported, by hand\n"])
def test_ids_may_start_with_a_hash(read_text, ids, comment):
    frame = pd.DataFrame({"store": ids * 40, "date": DAYS.repeat(2), "sales": range(100, 180)})
    assert read_text(comment + to_csv(frame)).groupby("unique_id")["y"].last().to_dict() == {ids[0]: 178, ids[1]: 179}


IDS = ["-A", "+44 line", "a;=1+1", "北京", "'=quoted", "O'Brien", "@home", "b\t-1", 'c;"=1', "-5"]


def test_written_ids_are_read_back_unchanged(tmp_path):
    frame = pd.DataFrame({"unique_id": IDS * 3, "ds": DAYS[:3].repeat(len(IDS)), "y": -1.5})
    (tmp_path / "forecast.csv").write_bytes(encode_csv(frame))
    assert sorted(read(tmp_path / "forecast.csv")["unique_id"].unique()) == sorted(IDS)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_written_text_starts_a_formula(separator):
    text = format_csv(pd.DataFrame({"=n": 1, "unique_id": IDS[:-1]}))
    cells = [cell.strip(' "') for line in text.splitlines() for cell in line.split(separator)]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_only_non_ascii_files_get_a_byte_order_mark():
    assert encode_csv(pd.DataFrame({"id": ["a"], "y": [-1.5]})) == b"id,y\na,-1.5\n"
    data = encode_csv(pd.DataFrame({"id": ["北京"]}))
    assert data.startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(io.BytesIO(data))["id"][0] == "北京"


def read_or_get_error(path, **options):
    try:
        return read(path, **options)
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(60))
def test_fast_path_matches_general_reader(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    ids = [["1.1", "1.10"], ["07", "7"], ["1", "2"], ["#a", "'-b"], ["NA", " x "], ["1.5"]][seed % 6]
    id_name, row_count = str(rng.choice(["store", "version"])), 120 * len(ids)
    times = pd.date_range("2024", periods=120, freq=str(rng.choice(["h", "D"])))
    values = rng.normal(900, 50, row_count).round(rng.choice([0, 2]))
    frame = pd.DataFrame({"time": times.repeat(len(ids)), id_name: ids * 120, "level": [f"{v:g}" for v in values]})
    extras = {"note": "", "price": rng.random(row_count).round(2), "loaded_at": "2025-01-01 03:00:00"}
    frame = frame.assign(**{name: cells for name, cells in extras.items() if rng.random() < 0.3})
    lines = to_csv(frame.sort_values(str(rng.choice(["time", id_name])), kind="stable")).splitlines()
    if seed % 5 == 0:  # a fault after the sample from which the fast path infers its types
        cells = lines[-9].split(",")
        faults = [[*cells[:2], "NA", *cells[3:]], [*cells[:2], "1", "050"], ["Total", *cells[1:]], lines[0].split(",")]
        lines[-9] = ",".join(faults[seed // 5 % 4])
    (path := tmp_path / "data.csv").write_text("\n".join(lines) + "\n")
    options = {name: value for name, value in (("id", id_name), ("target", "level")) if rng.random() < 0.5}
    expected = read_or_get_error(path, **options)
    monkeypatch.setattr(fast_csv, "MIN_BYTES", 0)
    monkeypatch.setattr(fast_csv, "SAMPLE_BYTES", 1500)
    assert seed % 5 == 0 or fast_csv.read_clean_csv(path.read_bytes(), ReadOptions(**options)) is not None
    actual = read_or_get_error(path, **options)
    if isinstance(expected, str):
        assert actual == expected
    else:
        pd.testing.assert_frame_equal(actual, expected)


def test_decimal_ids_stay_distinct_in_a_large_file(read_text):
    minutes = pd.date_range("2024", periods=40_000, freq="min")
    frame = pd.DataFrame(
        {"time": minutes.repeat(2), "version": ["1.1", "1.10"] * 40_000, "load": np.arange(80_000) / 7}
    )
    assert len(text := to_csv(frame)) > fast_csv.MIN_BYTES
    assert list(read_text(text, target="load")["unique_id"].unique()) == ["1.1", "1.10"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_small_file_is_read_under_a_memory_limit(tmp_path):
    SALES[:10].to_csv(tmp_path / "data.csv.gz", index=False)
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2); import attncast;"
        "print(len(attncast.read(sys.argv[1], target='sales')))"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "data.csv.gz"], capture_output=True, text=True)
    assert result.stdout.strip() == "10", result.stderr


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("date,v,note", "{date},{value}.5,{tags}"),
        ("date,v,note", '{date},{value}.5,"{tags}"'),
        ("date;v;note", '{date};{value},5;"{tags}"'),
        ("date|v|note", "{date}|{value},5|{tags}"),
    ],
)
def test_separator_is_found_when_notes_hold_another(read_text, header, row):
    rows = [row.format(date=f"2024-01-{day:02}", value=day, tags="a;" * (1 + day % 3)) for day in range(1, 21)]
    assert read_text("\n".join([header, *rows]))["y"].tolist() == [day + 0.5 for day in range(1, 21)]


@pytest.mark.parametrize("separators", [",;", ";,"])
def test_joined_exports_with_two_separators_raise_error(read_text, separators):
    with pytest.raises(DataError, match="separator"):
        read_text(to_csv(SALES[:30], sep=separators[0]) + to_csv(SALES[30:], sep=separators[1]), target="sales")
