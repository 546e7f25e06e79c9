import io
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from samples import make_frame, make_wave

import attncast
from attncast.report import study_table
from attncast.report.study import STUDY_FILES, Study

FIGURE_NAMES = [
    *("ranking", "sensitivity-window", "forecasts", "forecasts-zoom", "error-by-step", "error-distribution"),
    *("predicted-actual", "loss-curves", "weights", "seconds", "attention-map-1", "attention-map-2"),
]


def compute_seed_errors(result, label):
    """The MAE of each seed, from the forecasts alone."""
    columns = [name for name in result.forecasts if name == label or name.startswith(f"{label} seed=")]
    return result.forecasts[columns].sub(result.forecasts["y"], axis=0).abs().mean()


def test_files_contain_page_tables_and_figures(study):
    files = study.files("svg")
    assert list(files) == [*STUDY_FILES, *(f"figures/{name}.svg" for name in FIGURE_NAMES)]
    assert all("role-mark" in files[f"figures/{name}.svg"] for name in FIGURE_NAMES)
    assert "<img src=x" not in files["report.html"] + files["figures/ranking.svg"]
    assert list(study.files()) == list(STUDY_FILES)


def test_markdown_table_matches_forecasts(study):
    lines = study.files()["table.md"].split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    table = pd.DataFrame(rows, columns=header, index=study.result.table.index)
    assert [re.sub(r"\\(.)", r"\1", label) for label in table["Model"]] == list(table.index)
    errors = {label: compute_seed_errors(study.result, label) for label in table.index}
    for label, cell in table["MAE"].items():
        expected = errors[label].agg(["mean", "std"]).dropna().tolist()
        assert [float(number) for number in cell.strip("*").split(" ± ")] == pytest.approx(expected, abs=1e-3)
    assert list(table.index[table["MAE"].str.startswith("**")]) == [min(errors, key=lambda name: errors[name].mean())]
    assert list(table.index[table["R²"].str.startswith("**")]) == [study.result.table["r2"].idxmax()]


def test_workbook_holds_numbers_and_text(study):
    sheet = openpyxl.load_workbook(io.BytesIO(study.files()["table.xlsx"])).worksheets[0]
    columns = {column[0].value: column[1:] for column in sheet.columns}
    labels = list(study.result.table.index)
    assert [(cell.value, cell.data_type) for cell in columns["Model"]] == [(label, "s") for label in labels]
    errors = [compute_seed_errors(study.result, label) for label in labels]
    assert [cell.value for cell in columns["MAE"]] == pytest.approx([each.mean() for each in errors])
    assert [cell.value or np.nan for cell in columns["MAE (SD)"]] == pytest.approx(
        [each.std() for each in errors], nan_ok=True
    )
    assert [cell.font.b for cell in columns["MAE"]] == [True] + [False] * (len(labels) - 1)
    bias = next(cells for title, cells in columns.items() if title.startswith("Bias"))
    assert min(bias, key=lambda cell: abs(cell.value)).font.b


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("source", ["table.tex", "thesis.tex"])
def test_latex_table_compiles_alone_and_as_input(study, tmp_path, source):
    (tmp_path / "table.tex").write_text(study.files()["table.tex"], "utf-8")
    (tmp_path / "thesis.tex").write_text(r"\documentclass{report}\begin{document}\input{table}\end{document}")
    run = subprocess.run(["pdflatex", "-halt-on-error", source], cwd=tmp_path, input="", capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-1000:]
    assert "(1 page" in run.stdout


def test_latex_table_escapes_commands_and_selects_engine():
    table = study_table.Table(["Model", "A", "B"], [[r"[\input{x}] 5% & a_b", "1 ± 2", "3"]], frozenset({(0, 1)}))
    text = study_table.format_latex(table, "")
    assert r"{[}\textbackslash{}input\{x\}{]} 5\% \& a\_b & \textbf{1 $\pm$ 2} \\" in text
    assert "xelatex" not in text and "xelatex" in study_table.format_latex(table, "误差")


def test_overlay_draws_each_models_forecasts(study, parse_chart_data):
    result, drawn = study.result, parse_chart_data(study.html())["forecasts"]
    labels = study.figures["forecasts"].to_dict()["layer"][0]["encoding"]["color"]["scale"]["domain"]
    models = result.runs.set_index("label")["model"]
    assert set(models[labels[1:-1]]) == set(models) - set(result.backtest.baselines)
    drawn["ds"] = pd.to_datetime(drawn["x"], unit="ms")
    assert set(drawn["ds"]) == set(result.forecasts["ds"])
    for index, column in enumerate(["y", *labels[1:]]):
        issued = set(zip(result.forecasts["ds"], result.forecasts[column], strict=True))
        assert set(zip(drawn["ds"], drawn[f"y{index}"], strict=True)) <= issued


def test_long_overlay_draws_daily_means(parse_chart_data):
    table = make_frame(make_wave(3200, season=24), "h")
    study = Study(attncast.compare(table, models=["linear"], workers=1))
    drawn = parse_chart_data(study.html())["forecasts"]
    assert study.figures["forecasts"].title.endswith("means over 1 day")
    assert list(drawn["y0"][-10:]) == pytest.approx(table["y"][-240:].to_numpy().reshape(10, 24).mean(1))


def test_sensitivity_chart_matches_forecasts(study, parse_chart_data):
    drawn = parse_chart_data(study.html())["sensitivity-window"].set_index("x")
    assert list(drawn.index) == ["48", "120"]
    expected = [compute_seed_errors(study.result, f"attention-gru window={size}").mean() for size in drawn.index]
    assert any(list(values) == pytest.approx(expected) for _, values in drawn.items())
