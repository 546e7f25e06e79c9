import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import get_forecast_values, make_frame, make_wave

import attncast
from attncast.cli import COMMANDS, main

VALUES = make_wave(300, level=8_000_000_000.25)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    make_frame(VALUES).rename(columns={"ds": "Day", "y": "[bold]Load"}).to_csv(directory / "load.csv", index=False)
    command = [sys.executable, "-m", "attncast", "forecast", "load.csv", "--steps", "24", "--level", "50,90"]
    return directory, subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)


def test_forecast_prints_plan_and_scores(run):
    directory, process = run
    record = json.loads((directory / "run/run.json").read_text("utf-8"))
    assert process.stderr == ""
    for expected in ("300 steps of [bold]Load, daily", "7 (week)", "Horizon: 7", "seasonal-naive", record["verdict"]):
        assert expected in process.stdout
    assert [record["split"][part] for part in ("training", "validation", "test")] == [210, 45, 45]
    backtest = pd.read_csv(directory / "run/backtest.csv")
    assert record["scores"]["forecast"]["mae"] == pytest.approx(
        (backtest["y"] - backtest["forecast"]).abs().mean(), 1e-4
    )


def test_forecast_file_matches_predict_command_and_library(run, capsys):
    directory, _ = run
    written = pd.read_csv(directory / "run/forecast.csv")
    assert main(["predict", str(directory / "run/model.safetensors"), str(directory / "load.csv")]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    loaded = attncast.load(directory / "run/model.safetensors").predict(attncast.read(directory / "load.csv"))
    for other in (printed, loaded):
        np.testing.assert_allclose(get_forecast_values(other), get_forecast_values(written), rtol=0, atol=1e-4)
    np.testing.assert_allclose(written["forecast"], VALUES[-7:], rtol=0, atol=1.5)
    assert written["ds"][0] == "2020-10-27" and "forecast-lo-50" in written


def test_forecast_accepts_headerless_column(tmp_path, capsys):
    np.savetxt(tmp_path / "bare.txt", make_wave(120, 10))
    flags = ["--model", "gru", "--epochs", "2", "--verbose", "--out", str(tmp_path)]
    assert main(["forecast", str(tmp_path / "bare.txt"), *flags]) == 0
    assert pd.read_csv(tmp_path / "forecast.csv")["ds"].tolist() == list(range(120, 130))
    assert "gru: epoch 2, training loss" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("forecast absent.csv", "absent.csv"),
        ("forecast load.csv --horizon soon", "horizon"),
        ("forecast load.csv --target volts", "volts"),
        ("forecast load.csv --levl 3", "--levl"),
        ("forecast load.csv --out load.csv", "one name"),
        ("forecast run/forecast.csv", "replace an input"),
        ("predict load.csv", "not an attncast model"),
    ],
)
def test_bad_input_prints_message_and_exits_2(run, monkeypatch, capsys, arguments, expected):
    monkeypatch.chdir(run[0])
    assert main(arguments.split()) == 2
    assert expected in capsys.readouterr().err


def test_inspect_matches_plan_chosen_before_test_part(tmp_path, capsys):
    values = np.append(
        np.random.default_rng(0).normal(50, 0.1, 340), make_wave(60)
    )  # the season begins in the test part
    make_frame(values).to_csv(path := tmp_path / "late.csv", index=False)
    assert main(["inspect", str(path), "--json"]) == 0
    findings, plan = (
        json.loads(capsys.readouterr().out),
        attncast.Forecaster(model="linear").evaluate(path).tested.model.plan,
    )
    assert findings["seasons"] == [] and findings["window"] == plan.windows[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_describes_every_argument_and_flag(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    assert main([command, "--help"]) == 0
    rows = [re.sub(r"\[.*?\]", "", row) for row in capsys.readouterr().out.splitlines() if row.startswith("│")]
    assert rows and [row for row in rows if not re.search(r"[a-z] [a-z]+.*\.", row)] == []


def test_help_imports_neither_torch_nor_pandas():
    script = (
        "import sys; from attncast.cli import COMMANDS, main\n"
        "for name in COMMANDS: main([name, '--help'])\n"
        "sys.exit('torch' in sys.modules or 'pandas' in sys.modules)"
    )
    assert (
        "--weight-decay"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    )
