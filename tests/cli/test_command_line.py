import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from samples import make_panel, make_wave

from attncast.cli import build_app, main
from attncast.cli.arguments import detach_paths

IDS = ["北京", "Größe", "a\x1b[2Jb"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ids")
    table = make_panel(**{name: make_wave(60, seed=seed) for seed, name in enumerate(IDS)})
    table.rename(columns={"y": "销量\x1b[31m"}).to_csv(directory / "shops.csv", index=False)
    assert main(["forecast", str(directory / "shops.csv"), "--model", "linear", "--out", str(directory / "run")]) == 0
    return directory


def run_with_encoding(monkeypatch, encoding, command_line):
    """The exit status, and the bytes of standard output and standard error."""
    streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    return main(command_line.split()), *(stream.buffer.getvalue() for stream in streams)


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "ascii"])
@pytest.mark.parametrize(
    ("command_line", "expected_status"),
    [
        ("inspect shops.csv", 0),
        ("forecast shops.csv --model linear --out again", 0),
        ("forecast shops.csv --target absent", 2),
        ("forecast --help", 0),
    ],
)
def test_output_survives_any_encoding_and_escapes_controls(
    directory, monkeypatch, encoding, command_line, expected_status
):
    monkeypatch.chdir(directory)
    status, stdout, stderr = run_with_encoding(monkeypatch, encoding, command_line)
    assert status == expected_status
    assert (stdout + stderr).decode(encoding) and b"\x1b" not in stdout + stderr


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_piped_forecast_keeps_ids_that_the_encoding_lacks(directory, monkeypatch, encoding):
    _, stdout, _ = run_with_encoding(monkeypatch, encoding, f"predict {directory}/run/model.safetensors")
    assert set(pd.read_csv(io.BytesIO(stdout))["unique_id"]) == {"北京", "Größe", r"a\x1b[2Jb"}


@pytest.mark.parametrize(
    ("command_line", "expected_positionals", "expected_keywords"),
    [
        ("forecast --target sales file.csv", ["file.csv"], {"target": ["sales"]}),
        ("forecast --future a b export --level 80", ["export"], {"future": ["a", "b"], "level": ["80"]}),
        ("forecast --target=sales - --mean", ["-"], {"target": ["sales"], "mean": True}),
        ("forecast a.csv --past b export --missing x -", ["a.csv"], {"past": ["b", "export"], "missing": ["x", "-"]}),
        ("predict --level 80 90 export --mean new.xlsx", ["export", "new.xlsx"], {"level": [80, 90], "mean": True}),
        ("predict model --target sales new.csv", ["model", "new.csv"], {"target": ["sales"]}),
        ("predict --mean model new.csv", ["model", "new.csv"], {"mean": True}),
    ],
)
def test_list_flag_does_not_consume_path(tmp_path, monkeypatch, command_line, expected_positionals, expected_keywords):
    monkeypatch.chdir(tmp_path)
    Path("export").touch()
    app = build_app()
    _, bound, _ = app.parse_args(detach_paths(app, command_line.split()), exit_on_error=False)
    assert (list(map(str, bound.args)), bound.kwargs) == (expected_positionals, expected_keywords)


@pytest.mark.parametrize(("typed", "expected"), [("--learning-rate", "--rate"), ("--batch_size", "--batch")])
def test_unknown_flag_suggests_replacement(capsys, typed, expected):
    assert main(["forecast", "file.csv", typed, "1"]) == 2
    assert f"Did you mean {expected}?" in capsys.readouterr().err


def run_process(*arguments, **options):
    """With buffered output, which the process must flush itself before it skips the interpreter's teardown."""
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.run([sys.executable, *arguments], env=environment, stderr=subprocess.PIPE, text=True, **options)


def test_process_flushes_output_and_returns_status(directory):
    command = "-m", "attncast", "inspect"
    process = run_process(*command, directory / "shops.csv", "--json", stdout=subprocess.PIPE)
    assert (process.returncode, json.loads(process.stdout)["series"]) == (0, 3)
    process = run_process(*command, directory / "absent.csv")
    assert process.returncode == 2 and "absent.csv" in process.stderr


@pytest.mark.parametrize(("statement", "expected_status"), [("return 0", 0), ("1 / 0", 1), ("sys.exit(3)", 3)])
def test_process_runs_exit_handlers(statement, expected_status):
    script = f"""
import atexit, sys
from attncast import __main__
def main(**options):
    atexit.register(print, "handler ran", file=sys.stderr)
    {statement}
__main__.main = main
__main__.run_command()"""
    process = run_process("-c", script)
    assert process.returncode == expected_status and "handler ran" in process.stderr


def test_home_directory_is_expanded_in_every_path(directory, monkeypatch):
    monkeypatch.setenv("HOME", str(directory))
    assert main(["predict", "~/run/model.safetensors", "~/shops.csv", "--out=~/next.parquet"]) == 0
    assert len(pd.read_parquet(directory / "next.parquet")) == 3 * 7


@pytest.mark.parametrize("name", ["report.html", "forecast.csv", "run.json"])
def test_users_file_in_output_directory_is_refused_before_reading(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["forecast", "absent.csv", "--out", str(tmp_path)]) == 2
    assert "did not write it" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("forcast a.csv", "no command named forcast. Choose from forecast"),
        ("forecast", "DATA needs a value."),
        ("forecast a.csv --out", "--out needs a value."),
        ("forecast a.csv --figures gif", "--figures cannot take the value 'gif'."),
        ("forecast a.csv --figurs png", "Did you mean --figures?"),
        ("forecast a.csv --zzz", "no flag named --zzz."),
        ("forecast a.csv --horizon 0", "horizon='0': Input should be greater than or equal to 1."),
        ("predict model --language fr", "--language takes one of en, zh"),
    ],
)
def test_usage_error_names_its_cause(capsys, command_line, expected):
    assert main(command_line.split()) == 2
    assert expected in capsys.readouterr().err
