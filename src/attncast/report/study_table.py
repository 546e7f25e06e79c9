"""The metrics of a comparison, as mean and deviation over seeds with the best in bold: in four formats."""

import io
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from attncast.evaluation.comparison import ComparisonResult
from attncast.formatting import METRIC_LABELS, format_p_value
from attncast.report.document import Table
from attncast.report.figures.base import has_chinese
from attncast.report.run_page import choose_decimals
from attncast.translation import translate

# Each maps a metric's values to numbers of which the lowest is best. The other metrics are errors.
METRIC_LOSSES: dict[str, Callable[[pd.Series], pd.Series]] = {"r2": pd.Series.__neg__, "bias": pd.Series.abs}
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row's first character could be an argument of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "²": r"$^2$", "–": "--"}
)
# A document class defines \section, so the file is a whole document alone, and only a table under \input.
LATEX_TEMPLATE = r"""% !TeX program = {engine}
% Compile this file alone, or \input it after \usepackage{{booktabs,graphicx}}.
\ifdefined\section
  \def\attncastend{{}}
\else
  \documentclass{{{document_class}}}
  \usepackage{{booktabs,graphicx}}
  \def\attncastend{{\end{{document}}}}
  \begin{{document}}
\fi
\begin{{table}}[htbp]
\providecommand\toprule{{\hline}}\providecommand\midrule{{\hline}}\providecommand\bottomrule{{\hline}}
\providecommand\resizebox[3]{{#3}}
\centering
\caption{{{caption}}}
\label{{tab:comparison}}
\medskip
\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{%
\begin{{tabular}}{{l{alignment}}}
\toprule
{body}
\bottomrule
\end{{tabular}}}}
\end{{table}}
\attncastend
"""


class Column(NamedTuple):
    """Every array has one value for each model."""

    title: str
    values: np.ndarray
    decimals: int
    deviations: np.ndarray | None = None  # NaN for a model that ran once
    best_mask: np.ndarray | None = None

    def format_cell(self, row: int) -> str:
        if np.isnan(value := self.values[row]):
            return "–"
        if self.title == "p":
            return format_p_value(value)
        numbers = (
            [value] if self.deviations is None or np.isnan(self.deviations[row]) else [value, self.deviations[row]]
        )
        return " ± ".join(f"{number:z,.{self.decimals}f}" for number in numbers)


def build_table(result: ComparisonResult) -> Table:
    columns = list(_iterate_columns(result))
    rows = [[label, *(column.format_cell(row) for column in columns)] for row, label in enumerate(result.table.index)]
    bold = frozenset(
        (row, index)
        for index, column in enumerate(columns, 1)
        if column.best_mask is not None
        for row in np.flatnonzero(column.best_mask).tolist()
    )
    return Table([translate("Model"), *(column.title for column in columns)], rows, bold)


def format_caption(result: ComparisonResult) -> str:
    extent = t"Errors on a sample of the test part." if result.backtest.is_sample else t"Errors in the test part."
    return (
        translate(extent)
        + " "
        + translate(
            t"The best is in bold. A model that ran with several seeds has the mean ± the "
            t"standard deviation over them. p is the Holm-adjusted p-value of the difference in {result.error_name} "
            t"from the best model."
        )
    )


def format_markdown(table: Table, caption: str) -> str:
    def escape_text(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", " ".join(text.split()))

    header, *rows = _format_rows(table, escape_text, "**{}**")
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{escape_text(caption)}\n"


def format_latex(table: Table, caption: str) -> str:
    """The columns are stacked in two panels, since one would be too wide for a page."""

    def escape_text(text: str) -> str:
        return " ".join(text.split()).translate(LATEX_ESCAPES)

    rows, width = _format_rows(table, escape_text, r"\textbf{{{}}}"), math.ceil((len(table.headers) - 1) / 2)
    panels = []
    for start in (1, 1 + width):
        header, *lines = (" & ".join([row[0], *row[start : start + width]]) + r" \\" for row in rows)
        panels.append("\n".join([header, r"\midrule", *lines]))
    body = "\n\\midrule\n".join(panels)
    engine, document_class = ("xelatex", "ctexart") if has_chinese(body + caption) else ("pdflatex", "article")
    return LATEX_TEMPLATE.format(
        engine=engine, document_class=document_class, caption=escape_text(caption), alignment="r" * width, body=body
    )


def encode_workbook(result: ComparisonResult) -> bytes:
    """Numbers stay numbers, at full precision, so each deviation has a column of its own."""
    import xlsxwriter

    columns = []
    for column in _iterate_columns(result):
        columns.append(column)
        if column.deviations is not None and not np.isnan(column.deviations).all():
            columns.append(Column(translate(t"{column.title} (SD)"), column.deviations, column.decimals))
    labels, buffer = result.table.index.tolist(), io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        workbook.set_properties({"author": "attncast"})
        sheet = workbook.add_worksheet(translate("Metrics"))
        sheet.freeze_panes(1, 1)
        sheet.set_column(0, 0, min(max(map(len, labels)) + 4, 60))
        sheet.set_column(1, len(columns), 14)
        sheet.write_string(0, 0, translate("Model"), workbook.add_format({"bottom": 1}))
        for row, label in enumerate(labels, 1):
            sheet.write_string(row, 0, label)
        for index, column in enumerate(columns, 1):
            sheet.write_string(0, index, column.title, workbook.add_format({"bottom": 1, "align": "right"}))
            number_format = f"#,##{0:.{column.decimals}f}"
            for row in np.flatnonzero(np.isfinite(column.values)):
                style = {"num_format": number_format, "bold": column.best_mask is not None and column.best_mask[row]}
                sheet.write_number(row + 1, index, column.values[row], workbook.add_format(style))
        sheet = workbook.add_worksheet(translate("Methods"))
        sheet.set_column(0, 0, 110, workbook.add_format({"text_wrap": True, "valign": "top"}))
        sheet.write_column(0, 0, [format_caption(result), result.methods])
    return buffer.getvalue()


def _iterate_columns(result: ComparisonResult) -> Iterator[Column]:
    """The metrics that are defined for any model, then the p-value, the weight count and the time."""
    table, runs = result.table, result.runs
    tests = (table["against_best"] == "best").cumsum()  # varying `horizon`, for one, gives several tests
    for metric, title in METRIC_LABELS.items():
        if (means := table[metric].astype(float)).count():
            deviations = runs[metric].astype(float).groupby(runs["label"]).std()[table.index].to_numpy()
            losses = METRIC_LOSSES.get(metric, pd.Series.copy)(means)
            best_mask = np.isclose(losses, losses.groupby(tests).transform("min"), rtol=1e-9, atol=0)
            title = title.replace("R2", "R²")
            yield Column(title, means.to_numpy(), choose_decimals(means, metric), deviations, best_mask)
    for name, header, decimals in (("p", t"p", 3), ("weights", t"Weights", 0), ("seconds", t"Seconds", 1)):
        yield Column(translate(header), table[name].to_numpy(float, na_value=np.nan), decimals)


def _format_rows(table: Table, escape_text: Callable[[str], str], bold_format: str) -> list[list[str]]:
    """The header and the rows, escaped, with `bold_format` around each bold cell."""
    return [
        [
            (bold_format if (row, column) in table.bold else "{}").format(escape_text(cell))
            for column, cell in enumerate(cells)
        ]
        for row, cells in enumerate([table.headers, *table.rows], -1)
    ]
