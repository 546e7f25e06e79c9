import io
import json
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from attncast import DataError, files
from attncast.files import lock_output, validate_output_paths, write_atomically
from attncast.io.table_writer import encode_table

OLD, NEW = (f"ds,forecast,forecast-lo-80,forecast-hi-80\n0,{value},0,9\n" for value in (1, 2))
MODEL = b"\x20\0\0\0\0\0\0\0" + b'{"__metadata__":{"attncast":"{}"}}'
INDEX = json.dumps({"models": {"a": f"a_{'0' * 32}.safetensors"}}, indent=2)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file() and path.suffix != ".sha256"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("forecast.csv", "month,forecast\nMay,12\n"),
        ("forecast.csv", "ds,forecast\n2024-01-01,12\n"),
        ("scores.csv", "model,mae,rmse\nmine,1,2\n"),
        ("report.html", "<html>My notes on attncast</html>"),
        ("run.json", '{"verdict": "mine"}'),
        ("model.safetensors", "weights of another model"),
    ],
)
@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_users_file_is_never_replaced(tmp_path, name, content, has_earlier_run):
    paths = [tmp_path / name, tmp_path / "backtest.csv"]
    paths[0].write_text(content)
    if has_earlier_run:
        write_atomically({paths[1]: OLD})
    before = read_directory(tmp_path)
    with pytest.raises(DataError, match="did not write it"):
        validate_output_paths(paths)
    with pytest.raises(DataError, match="did not write it"):
        write_atomically(dict.fromkeys(paths, NEW))
    assert read_directory(tmp_path) == before


def test_figure_without_checksum_is_replaced_only_beside_earlier_run(tmp_path):
    (tmp_path / "figures").mkdir()
    (figure := tmp_path / "figures/forecast.png").write_text("old")
    contents = {tmp_path / "forecast.csv": NEW, figure: "new"}
    with pytest.raises(DataError, match="did not write it"):
        validate_output_paths(contents)
    (tmp_path / "forecast.csv").write_text(OLD)
    write_atomically(contents)
    assert figure.read_text() == "new"
    assert [path.read_text() for path in tmp_path.glob("attncast-replaced-*/figures/forecast.png")] == ["old"]


def test_table_without_signature_can_be_rewritten(tmp_path):
    for value in (1, 2):
        write_atomically({tmp_path / "next.csv": f"ds,forecast\n0,{value}\n"})
    assert read_directory(tmp_path) == {"next.csv": b"ds,forecast\n0,2\n"}


@pytest.mark.parametrize("other_names", [[], ["forecast.csv", "run.json"]])
@pytest.mark.parametrize("name", ["next.csv", "report.html", "tuned.toml", "figures/forecast.svg"])
def test_edited_output_is_refused(tmp_path, other_names, name):
    contents, edited = {tmp_path / each: OLD for each in (*other_names, name)}, OLD.replace("0,1,", "0,5,")
    write_atomically(contents)
    status = (path := tmp_path / name).stat()
    path.write_text(edited)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    for write_or_validate in (validate_output_paths, write_atomically):
        with pytest.raises(DataError, match=f"{name} was modified after"):
            write_or_validate(contents)
    assert path.read_text() == edited


def test_copied_and_updated_run_is_replaced_without_backup(tmp_path):
    contents = {"forecast.csv": OLD, "figures/forecast.png": "old", "model.safetensors": MODEL}
    write_atomically({tmp_path / "run" / name: content for name, content in contents.items()})
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy", copy_function=shutil.copyfile)
    write_atomically({copy / "model.safetensors": MODEL + b"updated"})
    write_atomically({copy / "forecast.csv": NEW})
    write_atomically({copy / name: content for name, content in contents.items()})
    assert read_directory(copy) == read_directory(tmp_path / "run")
    assert not list(copy.glob("attncast-replaced-*"))


def test_commands_that_share_file_name_can_alternate(tmp_path):
    for _ in range(2):
        write_atomically({tmp_path / "forecast.csv": OLD, tmp_path / "backtest.csv": OLD})
        write_atomically({tmp_path / "backtest.csv": NEW, tmp_path / "scores.csv": NEW})
    assert not list(tmp_path.glob("attncast-replaced-*"))


def test_table_saved_by_spreadsheet_is_refused(tmp_path):
    (tmp_path / "next.csv").write_text(OLD, newline="\r\n")
    with pytest.raises(DataError, match="did not write it"):
        validate_output_paths([tmp_path / "next.csv"])


@pytest.mark.parametrize("content", [MODEL, INDEX.encode()])
def test_table_does_not_replace_another_kind_of_output(tmp_path, content):
    (path := tmp_path / "index.json").write_bytes(content)
    with pytest.raises(DataError, match="another kind"):
        write_atomically({path: NEW})
    assert read_directory(tmp_path) == {"index.json": content}


@pytest.mark.parametrize("spelling", ["~/input.csv", "symbolic.csv", "hard.csv", "directory/../input.csv"])
def test_input_is_recognised_by_any_spelling(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("input.csv").write_text(OLD)
    Path("symbolic.csv").symlink_to("input.csv")
    Path("hard.csv").hardlink_to("input.csv")
    Path("directory").mkdir()
    for output, source in ((spelling, "input.csv"), ("input.csv", spelling)):
        with pytest.raises(DataError, match="replace an input"):
            validate_output_paths([output], [source])


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_atomically({Path("~/new/a.csv"): NEW})
    assert (tmp_path / "new/a.csv").read_text() == NEW


def test_named_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    validate_output_paths([pipe])
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        write_atomically({pipe: NEW})
    assert received.result() == NEW and pipe.is_fifo()


def test_redirected_descriptor_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        write_atomically({Path(f"/dev/fd/{file.fileno()}"): NEW})
    assert log.read_text() == "earlier\n" + NEW


def test_replaced_file_keeps_its_mode_and_leaves_no_other_file(tmp_path):
    (path := tmp_path / "model.safetensors").touch(0o600)
    write_atomically({path: MODEL, tmp_path / "forecast.csv": NEW})
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert set(read_directory(tmp_path)) == {"model.safetensors", "forecast.csv"}


@pytest.mark.parametrize("locked_name", ["a.csv", "b.csv", "c.csv"])
def test_run_is_kept_elsewhere_when_one_file_cannot_be_replaced(tmp_path, monkeypatch, locked_name):
    write_atomically({tmp_path / name: OLD for name in ("a.csv", "c.csv")})
    before, replace = read_directory(tmp_path), Path.replace

    def replace_unless_locked(source, target):
        if target.name == locked_name:
            raise PermissionError(13, "Permission denied", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(DataError, match=f"{locked_name}: Permission denied") as raised:
        write_atomically({tmp_path / name: NEW for name in ("a.csv", "b.csv", "c.csv")})
    (kept,) = tmp_path.glob("attncast-unsaved-*")
    assert str(kept) in str(raised.value)
    assert read_directory(tmp_path) == before
    assert read_directory(kept) == dict.fromkeys(("a.csv", "b.csv", "c.csv"), NEW.encode())


@pytest.mark.parametrize("function_name", ["fsync", "replace"])
def test_interrupted_write_keeps_previous_files(tmp_path, monkeypatch, function_name):
    paths, calls, function = [tmp_path / "a", tmp_path / "b"], [], getattr(os, function_name)
    write_atomically(dict.fromkeys(paths, OLD))

    def interrupt_second_call(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(files.os, function_name, interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(dict.fromkeys(paths, NEW))
    assert read_directory(tmp_path) == dict.fromkeys("ab", OLD.encode())


def test_lock_serialises_read_modify_write(tmp_path):
    write_atomically({(path := tmp_path / "model"): MODEL})
    barrier = threading.Barrier(4)

    def append_bytes():
        barrier.wait()
        for _ in range(5):
            with lock_output(path):
                write_atomically({path: path.read_bytes() + b"."})

    with ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(append_bytes) for _ in range(4)]:
            future.result()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model", MODEL + b"." * 20)]


READERS = {
    ".csv": pd.read_csv,
    ".tsv": lambda path: pd.read_csv(path, sep="\t"),
    ".PARQUET": pd.read_parquet,
    ".feather": pd.read_feather,
    ".json": lambda path: pd.DataFrame(json.loads(path.read_text("utf-8"))),
    ".jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines())),
    ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "": pd.read_csv,
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("bound_name", ["forecast-lo-80", "0.9"])
def test_suffix_selects_format_and_file_can_be_rewritten(tmp_path, suffix, bound_name):
    timestamps = pd.to_datetime(["2024-03-01 06:00", "2024-03-02 06:00"])
    table = pd.DataFrame(
        {"unique_id": ["北京", "a, b"], "ds": timestamps, "forecast": [1.25e-20, np.nan], bound_name: 0.5}
    )
    path = tmp_path / f"next{suffix}"
    for _ in range(2):
        validate_output_paths([path])
        write_atomically({path: encode_table(table, path)})
    read = READERS[suffix](path)
    pd.testing.assert_frame_equal(read.assign(ds=pd.to_datetime(read["ds"])), table, check_dtype=False, atol=0)


@pytest.mark.parametrize("name", ["next.xls", "next.csv.gz", "next.html", "next.safetensors"])
def test_suffix_of_another_format_is_refused(name):
    with pytest.raises(DataError, match=r"\.parquet"):
        encode_table(pd.DataFrame({"forecast": [1.0]}), Path(name))


def test_workbook_keeps_text_as_text_and_local_times_as_dates():
    texts = ["=1+1", "{=1+1}", "007", "http://example.org"]
    timestamps = pd.date_range("2024-07-01 12:00", periods=4, tz="Europe/Berlin")
    content = encode_table(pd.DataFrame({"=id": texts, "ds": timestamps}), Path("next.xlsx"))
    ids, dates = openpyxl.load_workbook(io.BytesIO(content)).worksheets[0].columns
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in ids] == [
        (text, "s", None) for text in ["=id", *texts]
    ]
    assert [cell.value for cell in dates[1:]] == list(timestamps.tz_localize(None))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("next.csv", "ds,forecast,0.1,0.9\n"),
        ("forecasts.csv", "unique_id,ds,cutoff,y,naive,seasonal-naive,linear\n"),
        ("by_step.csv", "step,mae,rmse,mape,smape,r2,mase,coverage-80,coverage-95,naive-mae\n"),
        ("run.json", '{\n  "verdict": "No better than repeating the last value.",\n  "scores": {'),
        ("tuned.toml.trials.json", '{\n  "fingerprint": "4d7cbbd6584d15a5cbea8b6a8e833fdb",\n  "attempts": ['),
        ("report.html", """style-src 'unsafe-inline'; img-src data:">\n<link rel="icon" href="data:,">\n"""),
    ],
)
def test_outputs_of_version_0_1_are_backed_up_once(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    for suffix in ("1", "2"):
        write_atomically({tmp_path / name: content + suffix})
    (backup_directory,) = tmp_path.glob("attncast-replaced-*")
    assert (tmp_path / name).read_text() == content + "2"
    assert read_directory(backup_directory) == {name: content.encode()}
