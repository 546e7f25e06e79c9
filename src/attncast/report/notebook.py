"""The `plot()` and the HTML repr of the forecaster and of each result."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.evaluation.backtest import BacktestResult
from attncast.evaluation.comparison import ComparisonResult
from attncast.evaluation.holdout import HoldoutResult
from attncast.evaluation.scoring import ScoreResult
from attncast.evaluation.tuning import TuningResult
from attncast.explainability import Explanation
from attncast.formatting import format_list, format_number
from attncast.pipeline.update import UpdateResult
from attncast.report import charts
from attncast.report.charts import BLUE, GREY
from attncast.report.document import Table, render_template
from attncast.report.figures.attention import build_lag_figures
from attncast.report.figures.base import Figure, add_series_name
from attncast.report.figures.errors import get_forecast_labels
from attncast.report.figures.fan_chart import build_forecast_chart
from attncast.report.figures.forecasts import build_horizon_figure
from attncast.report.run_page import build_score_table
from attncast.report.score_report import ScoreReport
from attncast.report.study import Study
from attncast.report.study_table import build_table
from attncast.translation import translate

if TYPE_CHECKING:
    import altair

DEFAULT_SERIES_COUNT = 6
MAX_ROWS = 10


def plot_forecast(
    panel: Panel, forecast: pd.DataFrame, series: Hashable | Sequence[Hashable] = None
) -> altair.TopLevelMixin:
    """The history and the `forecast` of the ids in `series`, or of the first few series."""
    value_title = translate("Value") if panel.schema.target in (None, "y") else str(panel.schema.target)
    if panel.ids is None:
        if series is not None:
            raise DataError(t"series={series!r} was given, but the data has one series and no ids.")
        return Figure(translate("Forecast"), "", build_forecast_chart(panel, forecast, value_title)).to_chart()
    available = forecast["unique_id"].drop_duplicates().astype(str).tolist()
    names = available[:DEFAULT_SERIES_COUNT] if series is None else np.ravel(series).astype(str).tolist()
    if not names or not set(names) <= set(available):
        choices = format_list(available, "or")
        raise DataError(t"series={series!r} does not name a series with a forecast. Choose from {choices}.")
    ids = panel.ids.astype(str)
    cells = {name: build_forecast_chart(panel, forecast, value_title, ids.get_loc(name)) for name in names}
    if len(cells) == 1:
        return Figure(names[0], "", cells[names[0]]).to_chart()
    grid = charts.build_grid({name: spec | {"height": 160} for name, spec in cells.items()}, columns=2)
    return Figure(translate("Forecast"), "", grid).to_chart()


def plot_result(result: object) -> altair.TopLevelMixin:
    match result:
        case HoldoutResult(dataset=dataset):
            return plot_forecast(dataset.panel, result.forecast)
        case BacktestResult(folds=folds, trial=backtest):
            worst = backtest.compute_errors_by_series().index[0]
            figures = {"test": build_horizon_figure(folds.dataset, backtest, worst)}
            return add_series_name(figures, folds.dataset, worst)["test"].to_chart()
        case ComparisonResult():
            return Study(result).plot()
        case ScoreResult():
            return ScoreReport(result).plot()
        case Explanation():
            return next(iter(build_lag_figures(result).values())).to_chart()
        case TuningResult():
            return _build_tuning_figure(result.trials).to_chart()
        case UpdateResult():
            ratios = {translate("Recent error"): result.error_ratio, translate("Interval width"): result.widening}
            chart = charts.build_bar_chart(ratios, translate("Ratio to the fitted model's"))
            return Figure(translate("Update"), "", chart).to_chart()
    raise TypeError(f"Cannot plot a {type(result).__name__}.")


def render_result(result: object) -> str:
    """A sentence and the result's main tables, as an HTML fragment."""
    match result:
        case HoldoutResult(trial=backtest):
            summary, tables = backtest.verdict().text, [_format_frame(result.forecast)]
            tables += (
                [build_score_table(get_forecast_labels(backtest), backtest.scores())] if backtest.origins.size else []
            )
        case BacktestResult(trial=backtest):
            summary, tables = result.verdict, [build_score_table(get_forecast_labels(backtest), backtest.scores())]
        case ComparisonResult():
            summary, tables = result.verdict, [build_table(result)]
        case ScoreResult():
            summary, tables = result.verdict, [ScoreReport(result).build_score_table()]
        case Explanation():
            table = result.attention if len(result.attention) else result.masking
            summary, tables = result.summary, [_format_frame(table.nlargest(MAX_ROWS, table.columns[-1]))]
        case TuningResult():
            summary, tables = result.verdict, [_format_frame(result.trials.sort_values("error").reset_index())]
        case UpdateResult():
            names = "rows", "revised", "error_ratio", "drift", "widening", "old_error", "new_error", "kept"
            frame = pd.DataFrame([{name: getattr(result, name) for name in names}])
            summary, tables = translate("Update"), [_format_frame(frame)]
        case _:
            raise TypeError(f"Cannot display a {type(result).__name__}.")
    return render_template("result.html", summary=summary, tables=tables)


def _build_tuning_figure(trials: pd.DataFrame) -> Figure:
    points = pd.DataFrame({"x": trials.index, "error": trials["error"], "best": trials["error"].cummin().ffill()})
    trial, best = translate("Trial"), translate("Best so far")
    layers = [charts.draw_points("error", trial, size=40), charts.draw_line("best", best, interpolate="step-after")]
    x_axis = charts.build_integer_axis(trial, points["x"])
    y_axis = charts.build_value_axis(translate("Validation error"), points["error"])
    chart = charts.build_chart(points, layers, x_axis, y_axis, {trial: GREY, best: BLUE})
    return Figure(translate("Tuning"), "", chart)


def _format_frame(frame: pd.DataFrame) -> Table:
    """The first `MAX_ROWS` rows."""
    rows = [
        [format_number(cell) if cell is None or isinstance(cell, float) else str(cell) for cell in row]
        for row in frame[:MAX_ROWS].itertuples(index=False)
    ]
    return Table(list(map(str, frame)), rows + [["…"]] * (len(frame) > MAX_ROWS))
