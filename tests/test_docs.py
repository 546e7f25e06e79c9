"""The manual's examples run, its command lines parse, and its links resolve."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from samples import make_frame, make_panel, make_wave

import attncast
from attncast.cli import COMMANDS, build_app
from attncast.cli.arguments import extract_language
from attncast.config.options import resolve_options
from attncast.config.settings import Settings
from attncast.models.members import rnn_trainer
from attncast.per_series import runner

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (*sorted(ROOT.glob("[CR]*.md")), *sorted((ROOT / "docs").glob("*.md")))}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NEEDS_EXPORT = "import onnxruntime"  # deploy/test_graph.py runs that example


def read_page(name):
    return PAGES[name].read_text("utf-8")


def find_examples(name):
    return [code for kind, code in FENCE.findall(read_page(name)) if kind == "python" and NEEDS_EXPORT not in code]


def find_command_lines(name):
    """Those in blocks, and those in the text that give more than a command's name."""
    blocks = "".join(code for kind, code in FENCE.findall(read_page(name)) if kind in ("", "sh"))
    inline = re.findall(r"`attncast (\w+ [^`\n]+)`", FENCE.sub("", read_page(name)))
    return re.findall(r"^attncast (.+)$", blocks, re.MULTILINE) + inline


def find_anchors(path):
    headings = re.findall(r"^#+ (.+)$", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def history():
    return make_frame(make_wave(160))


@pytest.fixture(scope="module")
def model(history):
    return attncast.Forecaster(steps=2).fit(history[:150])


@pytest.fixture
def example_files(history, model, tmp_path, monkeypatch):
    """The files that the examples name. Training is brief, and stays in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rnn_trainer, "DEFAULT_STEPS", 2)
    run_on_local_cores = runner.run_on_local_cores
    monkeypatch.setattr(runner, "run_on_local_cores", lambda task, jobs, _: run_on_local_cores(task, jobs, 1))
    shutil.copytree(ROOT / "examples", "examples")
    history.rename(columns={"ds": "时间", "y": "负荷"}).to_excel("load.xlsx", index=False)
    history[150:].to_csv("new.csv", index=False)
    model.save("run/model.safetensors")


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize("name", [name for name in PAGES if find_examples(name)])
def test_page_examples_run_in_order(name, history, model):
    names = {"attncast": attncast, "model": model, "table": history}
    if name == "many-series.md":
        shops = make_panel(Leeds=make_wave(160), York=make_wave(160, seed=1))
        names |= {"table": shops.groupby("unique_id").head(150), "newer": shops}
    for code in find_examples(name):
        exec(compile(code, name, "exec"), names)


@pytest.mark.parametrize("line", sorted({line for name in PAGES for line in find_command_lines(name)}))
def test_command_line_parses_and_validates(line):
    _, tokens = extract_language(shlex.split(line, comments=True))
    assert tokens[0] in COMMANDS
    _, bound, _ = build_app().parse_args(tokens, exit_on_error=False)
    # The parser takes any word for a setting: only the settings' own rules know the choices.
    values = {name: value for name, value in bound.kwargs.items() if isinstance(value, str)}
    resolve_options({name: value for name, value in values.items() if name in Settings.model_fields})


@pytest.mark.parametrize("name", PAGES)
def test_relative_links_resolve(name):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", FENCE.sub("", read_page(name))):
        file, _, anchor = link.partition("#")
        target = PAGES[name].parent / (file or name)
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken.append(link)
    assert broken == []
