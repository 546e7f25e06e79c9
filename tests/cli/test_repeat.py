"""A command recognises its own outputs, so it can be repeated."""

import pytest
from samples import make_frame, make_wave

from attncast.cli import main


@pytest.mark.parametrize(
    "command_line",
    [
        "forecast a.csv --model gru --steps 2 --figures svg --period W",
        "backtest a.csv --model linear --folds 1",
        "compare a.csv --models linear --seeds 1 --figures svg",
        "tune a.csv --model gru --steps 2 --trials 1",
        "anomalies a.csv --model linear --out anomalies.json",
        "anomalies a.csv --model linear --threshold 100 --out anomalies.csv",
    ],
)
def test_command_replaces_its_earlier_outputs(tmp_path, monkeypatch, command_line):
    monkeypatch.chdir(tmp_path)
    make_frame(make_wave(100)).to_csv("a.csv", index=False)
    assert [main(command_line.split()) for _ in range(2)] == [0, 0]
    assert [path.suffix for path in tmp_path.rglob(".*")] == [".sha256"]
    assert not list(tmp_path.rglob("attncast-replaced-*"))
