"""The `forecast` command's job: a one-fold backtest, then a refit on the test rows and the forecast."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attncast.config.settings import Settings
from attncast.data.dataset import Dataset
from attncast.data.panel import Origins
from attncast.data.plan import choose_plan
from attncast.display import Displayable
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.folds import BacktestConfig, split_test_part
from attncast.pipeline.fit import FitResult, calibrate_and_refit, fit_model
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_input, build_forecast_table
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.runtime import isolate_call
from attncast.translation import translate


@dataclass(frozen=True, repr=False)
class HoldoutResult(Displayable):
    dataset: Dataset
    known_rows: np.ndarray  # (series,) rows before the test part, which ends the training rows of all on one date
    tested: FitResult  # fitted on `known_rows` only
    trial: BacktestForecasts
    fitted: FitResult  # fitted on all rows
    forecast_input: ForecastInput
    forecast: pd.DataFrame

    @isolate_call
    def forecast_test_curve(self, series_index: int, step_count: int, row_count: int) -> pd.DataFrame:
        """The tested model's forecasts of a series' last `row_count` test rows, from origins `step_count` apart.

        Indexed by row, with `y` and the forecast's columns.
        """
        model, panel = self.tested.model, self.trial.panel
        gap, end = model.plan.gap, panel.lengths[series_index]
        first = max(self.known_rows[series_index] + model.settings.gap + gap, end - max(row_count, step_count))
        starts = np.arange(first, end, step_count)
        origins = Origins(np.full(len(starts), series_index), starts - gap)
        origins = origins.take(panel.find_last_observed(origins) > 0)
        columns = QuantileColumns.from_levels(model.settings.level)
        forecast = predict_columns(model, panel, origins, columns, gap + step_count)
        curve = pd.DataFrame(
            {name: values[:, gap:].ravel() for name, values in forecast.items()},
            index=(origins.rows[:, None] + gap + np.arange(step_count)).ravel(),
        ).loc[: end - 1]
        return curve.assign(y=panel.get_values(series_index)[curve.index])

    def __repr__(self) -> str:
        return f"HoldoutResult(forecast_rows={len(self.forecast)}, verdict={self.trial.verdict().text!r})"


def run_holdout(
    dataset: Dataset, settings: Settings, future: pd.DataFrame | None = None, progress: Progress = ignore_progress
) -> HoldoutResult:
    folds = split_test_part(dataset, settings, BacktestConfig())
    dataset, plan, known_rows = folds.dataset, folds.plan, folds.splits[0].stop
    # A season that shows only with the test rows needs a new model, since fine-tuning keeps the plan.
    full_plan = choose_plan(dataset.panel, settings)
    has_same_seasons = (full_plan.periods, full_plan.network_periods) == (plan.periods, plan.network_periods)
    final_plan = plan if has_same_seasons else full_plan
    # Built first, so that a bad `future` is refused before training. The last training windows read its rows.
    forecast_input = build_forecast_input(dataset.panel, dataset.covariates, final_plan.output_length, future)
    panel, test_fraction = forecast_input.panel, 0.85 if final_plan is plan else 0.5

    def report_refit(fraction: float) -> None:
        progress(test_fraction + (1 - test_fraction) * fraction)

    folds = replace(folds, dataset=dataset._replace(panel=panel))
    test_columns, tested = folds.forecast_with_ensemble(
        settings, lambda fraction: progress(test_fraction * fraction), plan
    )
    if final_plan is not plan:
        fitted = fit_model(panel, settings, dataset.covariates, final_plan, report_refit)
        note = translate("The rows before the test part show other seasons, so the final model was fitted anew.")
        dataset = dataset._replace(notes=[*dataset.notes, note])
    elif (known_rows < panel.lengths).any():
        fitted = calibrate_and_refit(tested, panel, folds.test_starts, report_refit)
    else:
        fitted = tested
    fitted = replace(fitted, panel=dataset.panel)  # the rows of `future` are not saved with the model
    columns = QuantileColumns.from_settings(settings)
    forecast = build_forecast_table(fitted.model, forecast_input, columns, final_plan.output_length, panel)
    return HoldoutResult(
        dataset, known_rows, tested, folds.add_baselines(test_columns), fitted, forecast_input, forecast
    )
