"""Figures of a comparison: the ranking, the sensitivity to varied settings, training, cost and attention."""

import numpy as np
import pandas as pd

from attncast.data.splits import subsample_indices
from attncast.evaluation.comparison import ComparisonResult
from attncast.explainability import explain_forecasts
from attncast.report import charts
from attncast.report.figures.attention import build_heat_map
from attncast.report.figures.base import Figure
from attncast.report.figures.overlays import LineStyle, build_overlay
from attncast.report.figures.training import build_history_table, build_loss_chart
from attncast.translation import translate

MAX_LOSS_CHARTS = 12
MAX_HEAT_MAPS = 8
HEAT_MAP_ORIGINS = 50


def build_ranking_figure(result: ComparisonResult) -> Figure:
    table = result.table
    chart = charts.build_bar_chart(table["error"].to_dict(), result.error_name, table.index[0], table["spread"])
    caption = translate("The mean error in the test part. Whiskers span one standard deviation over the seeds.")
    return Figure(translate("Ranking"), caption, chart, wide=True)


def build_sensitivity_figures(result: ComparisonResult, styles: dict[str, LineStyle]) -> dict[str, Figure]:
    """For each varied setting, the error of each model that it affects, averaged over the other settings."""
    figures, models = {}, dict(zip(result.runs["label"], result.runs["model"], strict=True))
    for setting in result.varied:
        runs = result.runs.dropna(subset=[setting])
        model_styles = {models[label]: style for label, style in styles.items() if models[label] in set(runs["model"])}
        if not model_styles:
            continue
        is_numeric = pd.to_numeric(runs[setting], errors="coerce").notna().all()
        runs = runs.sort_values(setting, key=pd.to_numeric) if is_numeric else runs
        values = runs[setting].map(lambda value: f"{value:g}" if isinstance(value, float) else str(value))
        by_seed = runs["error"].groupby([values.rename("x"), runs["model"], runs["seed"]], dropna=False).mean()
        means, deviations = (
            by_seed.groupby(["x", "model"]).agg(name).unstack().loc[values.unique()] for name in ("mean", "std")
        )
        x_axis = {
            "type": "ordinal",
            "title": setting,
            "scale": {"type": "point", "domain": means.index.tolist(), "padding": 0.3},
            "axis": {"labelAngle": 0},
        }
        y_axis = charts.build_value_axis(result.error_name, means)
        spec = build_overlay(means, model_styles, x_axis, y_axis, deviations)
        figures[f"sensitivity-{setting}"] = Figure(
            translate(t"Sensitivity to {setting}"),
            translate("The mean over seeds and any other varied settings, with the standard deviation over seeds."),
            spec,
        )
    return figures


def build_training_figures(result: ComparisonResult) -> dict[str, Figure]:
    figures = {}
    cells: dict[str, charts.ChartSpec] = {}
    for label in result.table.index.intersection(list(result.fitted), sort=False):
        fitted = result.fitted[label]
        records = {name: [epoch._asdict() for epoch in epochs] for name, epochs in fitted.training_history.items()}
        history = build_history_table(records, fitted.model.settings)
        if len(history) and len(cells) < MAX_LOSS_CHARTS:
            cells[label] = build_loss_chart(history) | {"height": 130}
    if cells:
        caption = translate(
            "From the first seed. Validation loss that rises while training loss falls means overfitting."
        )
        figures["loss-curves"] = Figure(translate("Loss curves"), caption, charts.build_grid(cells), wide=True)
    costs = {
        "weights": (t"Weights", t"The number of weights in each model."),
        "seconds": (t"Seconds", t"The mean time of one run: fitting, and forecasting the test part."),
    }
    for column, (title, caption_text) in costs.items():
        if values := {label: value for label, value in result.table[column].dropna().items() if value > 0}:
            chart = charts.build_bar_chart(values, translate(title))
            figures[column] = Figure(translate(title), translate(caption_text), chart)
    return figures


def build_attention_figures(result: ComparisonResult) -> dict[str, Figure]:
    """The fitted models are those of the last fold, so they are explained on its origins."""
    backtest, figures = result.backtest, {}
    indices = subsample_indices(np.flatnonzero(result.folds.splits[-1].origin_mask), HEAT_MAP_ORIGINS)
    labels = [
        label for label in result.table.index if label in result.fitted and result.fitted[label].model.has_attention
    ]
    for rank, label in enumerate(labels[:MAX_HEAT_MAPS], 1):
        explanation = explain_forecasts(result.fitted[label].model, backtest.panel, backtest.origins.take(indices))
        figures[f"attention-map-{rank}"] = Figure(
            translate(t"Attention of {label}"), explanation.summary, build_heat_map(explanation)
        )
    return figures
