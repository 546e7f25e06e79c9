import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io

from attncast import DataError, read
from attncast.errors import AmbiguityError

DAYS = pd.date_range("2024-01-01", periods=20)
DATES, VALUES = DAYS.strftime("%Y-%m-%d").tolist(), (np.arange(20) + 0.5).tolist()
FRAME = pd.DataFrame({"date": DATES, "level": VALUES})
RECORDS = FRAME.to_dict("records")


def assert_expected_series(table):
    assert (list(table["ds"]), list(table["y"])) == (list(DAYS), VALUES)


@pytest.mark.parametrize("suffix", ["zip", "gz", "bz2", "xz"])
def test_compressed_csv_is_read(tmp_path, suffix):
    FRAME.to_csv(tmp_path / f"data.csv.{suffix}", index=False)
    assert_expected_series(read(tmp_path / f"data.csv.{suffix}"))


def test_archive_member_is_selected(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", "\0")
        archive.writestr("README.txt", "Levels")
        archive.writestr("data/a.csv", FRAME.to_csv(index=False))
    assert_expected_series(read(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", "1\n2\n3\n")
    with pytest.raises(AmbiguityError, match="--sheet") as error:
        read(path)
    assert_expected_series(read(path, sheet=error.value.choices[0]))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"data": RECORDS}),
        json.dumps({"meta": {"page": 1, "tags": ["a"]}, "result": {"count": 20, "items": RECORDS}}, indent=2),
        json.dumps({"unit": "m", "daily": {"date": DATES, "level": VALUES}}),
        json.dumps([{"date": row["date"], "values": {"level": row["level"]}, "tags": ["a", "b"]} for row in RECORDS]),
        json.dumps([{"station": "A", "points": RECORDS}]),
        json.dumps({"prices": [[day.value // 10**6, value] for day, value in zip(DAYS, VALUES, strict=True)]}),
        json.dumps(dict(zip(DATES, VALUES, strict=True))),
        *(FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table", "values")),
        *(FRAME.set_index("date").to_json(orient=orient) for orient in ("columns", "index", "split")),
    ],
    ids=lambda text: text[:25],
)
def test_json_table_is_found(read_text, text):
    assert_expected_series(read_text(text))


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME.assign(tags=[["a"], [], None, ["b", "c"]] * 5), {}),
        (FRAME.assign(embedding=[[0.1, 0.2]] * 20), {}),
        (pd.DataFrame({"id": ["A"], "timestamp": [list(DAYS)], "target": [VALUES]}), {}),
        (pd.DataFrame({"item_id": ["A"], "start": DAYS[:1], "target": [VALUES]}), {"freq": "D"}),
    ],
)
def test_parquet_list_column_is_read(tmp_path, frame, options):
    frame.to_parquet(tmp_path / "data.parquet")
    assert_expected_series(read(tmp_path / "data.parquet", **options))


def make_mat(**variables):
    scipy.io.savemat(buffer := io.BytesIO(), variables)
    return buffer.getvalue()


def make_object_mat(**variables):
    """MATLAB stores the contents of objects as a final byte vector with an empty name."""
    workspace = make_mat(w=np.arange(200, dtype=np.uint8))[128:]
    return make_mat(label="abc", **variables) + workspace.replace(b"\x01\0\x01\0w\0\0\0", b"\x01\0\0\0\0\0\0\0")


def test_matlab_function_workspace_is_never_data(tmp_path):
    (path := tmp_path / "data.mat").write_bytes(make_object_mat())
    assert "__function_workspace__" in scipy.io.loadmat(path)
    with pytest.raises(DataError, match="table2array"):
        read(path)
    path.write_bytes(make_object_mat(level=VALUES))
    assert list(read(path)["y"]) == VALUES


@pytest.mark.parametrize("size", [15, 127, 140, 250])
def test_truncated_matlab_file_raises_error(tmp_path, size):
    (tmp_path / "data.mat").write_bytes(make_mat(level=VALUES)[:size])
    with pytest.raises(DataError, match="incomplete"):
        read(tmp_path / "data.mat")


DATENUMS = np.array([day.toordinal() + 366.0 for day in DAYS])


@pytest.mark.parametrize(
    ("variables", "target"),
    [
        ({"t": DATENUMS, "level": VALUES}, None),
        ({"t": DATENUMS, "level": VALUES, "other": [1, 2]}, "level"),
        ({"data": np.column_stack([DATENUMS, VALUES])}, None),
        ({"log": {"time": DATENUMS, "level": VALUES}}, None),
    ],
)
def test_matlab_datenums_are_dates(tmp_path, variables, target):
    (tmp_path / "data.mat").write_bytes(make_mat(**variables))
    assert_expected_series(read(tmp_path / "data.mat", target=target))


def test_feather_file(tmp_path):
    FRAME.to_feather(tmp_path / "data.feather")
    assert_expected_series(read(tmp_path / "data.feather"))


def test_json_records_after_their_metadata(read_text):
    assert_expected_series(read_text(json.dumps([{"page": 1, "total": 20}, RECORDS])))
