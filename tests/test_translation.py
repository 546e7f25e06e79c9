import ast
import gettext
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from samples import make_frame, make_wave

import attncast
from attncast.cli import COMMANDS, main
from attncast.executors import run_on_local_cores
from attncast.translation import bind_language, select_language, translate, use_language
from tools import update_catalogue

PLACEHOLDER = re.compile(r"\{[^{}]+\}|%\(\w+\)[sd]")
FLAG = re.compile(r"--[a-z]+(?:-[a-z]+)*")
CHINESE = re.compile("[\u4e00-\u9fff]")


@pytest.fixture(scope="module")
def catalogue():
    return update_catalogue.read_catalogue()


@pytest.fixture
def missed_lookups(monkeypatch):
    """The English texts that are looked up in the Chinese catalogue, and not found."""
    missed, get_text = set(), gettext.GNUTranslations.gettext

    def record_lookup(self, message):
        if message not in self._catalog and not CHINESE.search(message) and re.search("[a-z]", message):
            missed.add(message)
        return get_text(self, message)

    monkeypatch.setattr(gettext.GNUTranslations, "gettext", record_lookup)
    return missed


def get_last_form(text):
    return text if isinstance(text, str) else text[-1]


def test_every_message_has_a_translation(catalogue):
    translated = {get_last_form(message.id) for message in catalogue if any(message.string) and not message.fuzzy}
    expected = {get_last_form(message.id) for message in update_catalogue.extract_messages() if message.id}
    assert len(expected) > 1000
    assert expected - translated == set(), "Run ./dev translate, and translate what it lists."


@pytest.mark.parametrize("pattern", [PLACEHOLDER, FLAG])
def test_translations_keep_placeholders_and_flags(catalogue, pattern):
    for message in catalogue:
        english, chinese = get_last_form(message.id), get_last_form(message.string)
        if english and chinese:
            assert set(pattern.findall(chinese)) == set(pattern.findall(english)), english


def test_compiled_catalogue_is_current(catalogue):
    with update_catalogue.CATALOGUE_PATH.with_suffix(".mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    for message in catalogue:
        if message.id and not message.pluralizable:
            assert compiled.gettext(message.id) == (message.string or message.id), "Run ./dev translate."


def test_no_message_id_is_assembled_at_run_time():
    for path in update_catalogue.SOURCE_DIRECTORY.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case (
                    ast.BinOp(left=ast.TemplateStr())
                    | ast.BinOp(right=ast.TemplateStr())
                    | ast.Call(func=ast.Name(id="DataError"), args=[ast.JoinedStr(values=[ast.Constant(), *_])])
                ):
                    pytest.fail(f"{path}:{node.lineno} must use one template string.")


def test_values_are_formatted_and_never_reinterpreted():
    name, count = "{count} %s", 12345
    with use_language("zh"):
        assert translate(t"Forecast of {name} in {count:,} series") == "{count} %s预测（12,345 条序列）"
        assert translate("") == ""
    assert translate(t"Forecast of {name} in {count:,} series") == "Forecast of {count} %s in 12,345 series"


@pytest.mark.parametrize(
    ("preferences", "expected"),
    [("zh_CN.UTF-8", "zh"), ("en_US:zh_CN", "en"), ("fr-FR, zh-CN;q=0.9, en;q=0.8", "zh"), ("C.UTF-8", None)],
)
def test_first_supported_language_is_selected(preferences, expected):
    assert select_language(preferences) == expected


def test_default_follows_the_locale():
    environment = os.environ | {"LANGUAGE": "", "LC_ALL": "zh_CN.UTF-8", "PYTHONUTF8": "1"}
    run_command = partial(subprocess.run, env=environment, capture_output=True, encoding="utf-8", check=True)
    assert "显示版本号" in run_command([sys.executable, "-m", "attncast", "--help"]).stdout
    assert not CHINESE.search(run_command([sys.executable, "-m", "attncast", "--help", "--language", "en"]).stdout)


def test_threads_and_worker_processes_keep_the_language():
    with use_language("zh"), ThreadPoolExecutor(1) as executor:
        assert executor.submit(bind_language(translate), "Cancel").result() == "取消"
        assert list(run_on_local_cores(translate, ["Cancel"], 2)) == [("Cancel", "取消")]


def test_help_pages_hold_no_english_sentence():
    # Flags are built on import, so this needs a process that starts in Chinese.
    script = "from attncast.cli import *\nfor name in COMMANDS: main([name, '--help', '--language', 'zh'])"
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], encoding="utf-8")
    assert output.count("Usage:") == len(COMMANDS)
    assert re.findall(r"(?:\b[A-Za-z][a-z]+ ){3}[a-z]+", output) == []


def test_forecast_is_translated_and_its_columns_are_not(missed_lookups, tmp_path, capsys):
    make_frame(make_wave(90)).drop(index=[20, 21]).to_csv(path := tmp_path / "data.csv", index=False)
    assert main(["inspect", str(path), "--language", "zh"]) == 0
    assert main(["forecast", str(path), "--out", str(tmp_path / "run"), "--language", "zh"]) == 0
    assert "结论：" in capsys.readouterr().out
    assert "注意力权重" in (tmp_path / "run/report.html").read_text("utf-8")
    assert (tmp_path / "run/forecast.csv").read_text("utf-8").startswith("ds,forecast,forecast-lo-")
    assert missed_lookups == set()


def test_language_keyword_translates_errors():
    with pytest.raises(attncast.DataError, match="模型尚未训练"):
        attncast.Forecaster(language="zh").predict()
    with pytest.raises(attncast.DataError, match="has not been fitted"):
        attncast.Forecaster().predict()
