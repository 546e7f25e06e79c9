"""The page of `attncast score`: issued forecasts against the values that followed."""

import numpy as np
import pandas as pd

from attncast.evaluation.scoring import ScoreResult
from attncast.formatting import format_count, format_number
from attncast.report import charts
from attncast.report.document import Document, Sections, Table
from attncast.report.downsampling import downsample
from attncast.report.figures.base import Figure
from attncast.report.figures.errors import build_step_chart
from attncast.report.figures.fan_chart import build_fan_chart
from attncast.report.run_page import build_coverage_tiles, build_score_table
from attncast.report.time_axis import format_coordinates, format_date_range, locate_timestamps
from attncast.runtime import isolate_call
from attncast.translation import translate

MAX_BARS = 12
MAX_TABLE_ROWS = 1000


class ScoreReport(Document):
    def __init__(self, result: ScoreResult) -> None:
        self.result = result

    @isolate_call
    def html(self) -> str:
        result, scores = self.result, self.result.scores.loc["forecast"]
        name, value_count = result.target, len(result.table)
        forecasts = format_count(result.forecast_count, "forecast")
        dates = format_date_range(result.calendar, locate_timestamps(result.calendar, result.table["ds"]))
        tiles = [
            (format_number(scores["mae"], 3), translate("mean error")),
            (f"{format_number(scores['wape'], 3)}%", translate("of the actual total was missed (WAPE)")),
            (f"{format_number(scores['bias'], 3)}%", translate("bias; above 0, the forecasts were too high")),
        ]
        return self._render_page(
            "score.html",
            title=translate(t"Issued forecasts of {name}") if name else translate("Issued forecasts"),
            subtitle=translate(t"{forecasts}, with {value_count:,} values scored: {dates}."),
            verdict=result.verdict,
            tone="unknown",
            tiles=tiles[: 3 if np.isfinite(scores["wape"]) else 1] + build_coverage_tiles(scores.dropna().to_dict()),
            scores=self.build_score_table(),
            breakdowns={
                translate("By period"): _build_breakdown(result.by_period, self._format_periods()),
                translate("By group, worst first"): _build_breakdown(result.by_group, result.by_group.index),
            },
            notes=result.notes,
        )

    def build_score_table(self) -> Table:
        return build_score_table(self._labels, self.result.scores.to_dict("index"))

    @property
    def _labels(self) -> dict[str, str]:
        return {"forecast": translate("The issued forecasts")} | self.result.baselines

    def _format_periods(self) -> list[str]:
        calendar = self.result.calendar
        return format_coordinates(calendar, locate_timestamps(calendar, self.result.by_period.index), with_time=False)

    def _build_sections(self) -> Sections:
        result, metric = self.result, translate("Mean absolute error")
        figures = {"forecasts": self._build_forecast_figure()}
        errors = {label: result.scores["mae"][name] for name, label in self._labels.items()}
        figures["baselines"] = Figure(
            translate("Against the naive forecasts"),
            translate("The error over every issued value."),
            charts.build_bar_chart(
                {label: error for label, error in errors.items() if error >= 0}, metric, self._labels["forecast"]
            ),
        )
        if len(result.by_step) > 1:
            by_step = result.by_step.rename(
                columns={"mae": "forecast"} | {f"{name}-mae": name for name in result.baselines}
            )
            figures["error-by-step"] = Figure(
                translate("Error by step ahead"),
                translate("Error that grows no faster than the naive forecasts' is normal."),
                build_step_chart(by_step[list(self._labels)], self._labels, result.calendar, metric),
            )
        breakdowns = {
            "error-by-period": (
                t"Error in the latest periods",
                result.by_period["mae"].set_axis(self._format_periods())[-MAX_BARS:],
            ),
            "error-by-group": (t"The groups with the most error", result.by_group["mae"][:MAX_BARS]),
        }
        for name, (title, values) in breakdowns.items():
            if len(values) > 1:
                figures[name] = Figure(translate(title), "", charts.build_bar_chart(values.to_dict(), metric))
        return {"scores": figures}

    def _build_forecast_figure(self) -> Figure:
        result = self.result
        rows = result.table.sort_values("cutoff").drop_duplicates(["unique_id", "ds"], keep="last")
        caption = translate("Each value beside the last forecast that was issued for it.")
        if (series_count := rows["unique_id"].nunique()) > 1:  # quantiles do not add up, so the bands are dropped
            rows = rows.groupby("ds", as_index=False)[["y", "forecast"]].sum()
            caption += " " + translate(t"These are the sums over {series_count:,} series.")
        rows = rows.sort_values("ds")
        points = rows.iloc[downsample(rows["y"].to_numpy())]
        points = points.assign(x=locate_timestamps(result.calendar, points["ds"]))
        chart = build_fan_chart(result.calendar, points, result.target or translate("Value"), 280)
        return Figure(translate("Forecasts and actual values"), caption, chart, wide=True)


def _build_breakdown(scores: pd.DataFrame, labels: pd.Index | list[str]) -> Table:
    return build_score_table(
        dict(zip(scores.index[:MAX_TABLE_ROWS], map(str, labels), strict=False)), scores.to_dict("index")
    )
