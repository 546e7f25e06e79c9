"""Figures of the fitted model: its loss curves and its blend weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from attncast.config.settings import Settings
from attncast.evaluation.run_record import ModelRunRecord
from attncast.report import charts
from attncast.report.charts import BLACK, ChartSpec
from attncast.report.figures.base import Figure
from attncast.translation import translate


def build_history_table(history: Mapping[str, Sequence[Any]], settings: Settings) -> pd.DataFrame:
    """One row for each network and evaluation. Only with `epochs` set are evaluations an epoch apart."""
    rows = [{"network": name} | dict(record) for name, records in history.items() for record in records]
    counters = ["epoch", "step"] if settings.epochs else ["step"]
    return pd.DataFrame(rows, columns=["network", *counters, "training_loss", "validation_loss", "rate"])


def build_loss_chart(history: pd.DataFrame) -> ChartSpec:
    """`history` is a table from `build_history_table`."""
    counter, title = ("epoch", t"Epoch") if "epoch" in history else ("step", t"Training step")
    points = history.rename(columns={counter: "x"})
    losses = {"training_loss": translate("Training"), "validation_loss": translate("Validation")}
    colors = dict(zip(losses.values(), (BLACK, "#5b9bf5"), strict=True))
    layers = charts.draw_curves(losses, points["x"].nunique())
    for layer in layers:
        layer["encoding"]["detail"] = {"field": "network"}
    x_axis = charts.build_integer_axis(translate(title), points["x"])
    y_axis = charts.build_value_axis(translate("Loss"), points[list(losses)])
    return charts.build_chart(
        points, [layer for layer in layers if points[layer["encoding"]["y"]["field"]].count()], x_axis, y_axis, colors
    )


def build_training_figures(record: ModelRunRecord) -> dict[str, Figure]:
    figures = {}
    if len(history := build_history_table(record.history, record.settings)):
        caption = translate("Validation loss that rises while training loss falls means overfitting.")
        if len(record.history) > 1:
            caption += " " + translate("Each network has its own pair of curves.")
        figures["training"] = Figure(translate("Training"), caption, build_loss_chart(history))
    if len(record.blend) > 1:
        percentages = (100 * pd.Series(record.blend)).sort_values(ascending=False, kind="stable").round(1)
        figures["blend"] = Figure(
            translate("The blend"),
            translate("The forecast is a weighted mean of these members, weighted on rows they had not trained on."),
            charts.build_bar_chart(percentages.to_dict(), translate("Weight in %")),
        )
    return figures
