"""Scoring rows by the model's one-step forecast, so that one anomaly does not make the next row look like one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from attncast.anomaly_detection.screen import ABSOLUTE_Z_90, MIN_DEVIATION, Screen
from attncast.data.panel import Panel
from attncast.data.plan import Plan
from attncast.data.splits import subsample_indices
from attncast.evaluation.metrics import compute_mase_scale
from attncast.explainability import explain_forecasts
from attncast.models.ensemble import Ensemble
from attncast.models.quantile_grid import DECILE_Z_SCORE
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns

MIN_HISTORY = 8
CALIBRATION_ROWS = 250
PRIOR_ERROR_COUNT = 30  # the weight of the model's own calibration
BATCH_ROWS = 150  # at least; batches grow with the rows that have been forecast
MIN_YIELD = 0.01  # the search ends after a batch with a lower fraction of anomalies
MAX_PASSES = 5  # also the longest run of anomalies that is sure to be masked completely


@dataclass(frozen=True)
class AnomalyScorer:
    """Scores rows that `model` was not trained on. Tables are indexed by flat index into `panel.values`."""

    model: Ensemble
    panel: Panel
    threshold: float
    screen: Screen

    def find_anomalies(self, indices: np.ndarray) -> pd.DataFrame:
        sample = self._forecast_rows(self._clean_panel, subsample_indices(indices, CALIBRATION_ROWS))
        # The model was calibrated on other rows, so its deviations are rescaled on these.
        spread = (sample["error"].abs() / sample["deviation"]).quantile(0.9) / ABSOLUTE_Z_90
        correction = (len(sample) * spread + PRIOR_ERROR_COUNT) / (len(sample) + PRIOR_ERROR_COUNT)
        rows = self._search_rows(indices, sample, correction)
        rows = self._discount_neighbours(rows, correction)
        rows["score"] = self._compute_scores(rows, correction)
        rows, panel = rows[rows["score"].abs() > self.threshold], self.panel

        origins = panel.to_origins(rows.index.to_numpy())
        keys = {} if panel.ids is None else {"unique_id": panel.ids[origins.series]}
        keys |= {"ds": panel.calendar.to_timestamps(panel.to_positions(origins)), "y": panel.values[rows.index]}
        following = origins._replace(rows=origins.rows + 1)
        masked = self._clean_panel.mask_values(rows.index.to_numpy())
        before, after = (explain_forecasts(self.model, history, following).mean_weights for history in (panel, masked))
        shifts = np.abs(before - after).sum(1) / 2 if len(before) else np.nan
        columns = [*QuantileColumns.from_settings(self.model.settings).names, "score"]
        return pd.DataFrame(keys).set_axis(rows.index).join(rows[columns]).assign(**{"attention-shift": shifts})

    def _search_rows(self, indices: np.ndarray, sample: pd.DataFrame, correction: float) -> pd.DataFrame:
        """Forecast rows in the order of the screen's score while that finds anomalies, then follow each run."""
        is_pending = np.zeros(len(self.panel.values) + 1, bool)  # by flat index
        is_pending[indices] = self.screen.max_scores[indices] > self.threshold
        is_pending[sample.index] = False
        indices = np.flatnonzero(is_pending)
        queue, batches, count = indices[np.argsort(-self.screen.scores[indices], kind="stable")], [sample], 0
        while count < len(queue):
            batches.append(self._forecast_rows(self._clean_panel, queue[count : count + max(BATCH_ROWS, count // 4)]))
            count += len(batches[-1])
            has_low_yield = len(self._find_flagged(batches[-1], correction)) < MIN_YIELD * len(batches[-1])
            if has_low_yield and self.screen.scores[batches[-1].index[-1]] < self.threshold:
                break
        new = pd.concat(batches)
        while len(new):
            is_pending[new.index] = False
            following = self._find_flagged(new, correction) + 1
            batches.append(new := self._forecast_rows(self._clean_panel, following[is_pending[following]]))
        return pd.concat(batches).sort_index()

    def _discount_neighbours(self, rows: pd.DataFrame, correction: float) -> pd.DataFrame:
        """Forecast the rows after an anomaly with it visible, masked and imputed, and keep the nearest forecast.

        A visible anomaly suits a level shift, and a masked or imputed one a spike. The smallest deviation counts,
        since both spikes and gaps widen the interval.
        """
        best, indices = rows.copy(), rows.index.to_numpy()

        def forecast_again(history: Panel, selected: np.ndarray, narrows: bool = False) -> pd.DataFrame:
            new, deviations = self._forecast_rows(history, selected), best.loc[selected, "deviation"]
            new["deviation"] = np.minimum(new["deviation"], deviations) if narrows else deviations
            best.loc[selected, "deviation"] = new["deviation"]
            is_nearer = new["error"].abs() < best.loc[selected, "error"].abs()
            best.loc[selected[is_nearer]] = new[is_nearer]
            return new

        suspects = np.union1d(
            self._find_flagged(rows, correction / 2), indices[self.screen.scores[indices] > self.threshold]
        )
        extremes = np.flatnonzero(self.screen.is_extreme)
        forecast_again(self.panel, self._find_followers(suspects, extremes))
        masked, flagged = extremes, self._find_flagged(rows, correction)
        for _ in range(MAX_PASSES):
            changed, masked = np.setxor1d(masked, np.union1d(flagged, extremes)), np.union1d(flagged, extremes)
            if not len(selected := self._find_followers(suspects, changed)):
                break
            new = forecast_again(self.panel.mask_values(masked), selected, narrows=True)
            flagged = np.union1d(np.setdiff1d(flagged, selected), self._find_flagged(new, correction))
        flagged = self._find_flagged(best, correction)
        if len(selected := self._find_followers(flagged, firsts := np.setdiff1d(flagged, flagged + 1))):
            history = self.panel.mask_values(np.setdiff1d(extremes, selected))
            forecast_again(history.mask_values(firsts, best.loc[firsts, "0.5"].to_numpy()), selected)
        return best

    def _find_flagged(self, rows: pd.DataFrame, correction: float) -> np.ndarray:
        return rows.index[self._compute_scores(rows, correction).abs() > self.threshold].to_numpy()

    def _find_followers(self, indices: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """Those of `indices` that lie shortly after one of `earlier`, or one or two seasons after it."""
        periods = np.array(self.model.plan.periods, int)
        lags = np.concatenate([np.arange(1, get_min_history(self.model.plan) + 2), periods, periods + 1, 2 * periods])
        return indices[np.isin(indices[:, None] - lags, earlier).any(1)]

    def _compute_scores(self, rows: pd.DataFrame, correction: float) -> pd.Series:
        limits = self.screen.max_scores[rows.index]
        min_deviations = self._min_deviations[self.panel.to_origins(rows.index.to_numpy()).series]
        deviations = np.maximum(correction * rows["deviation"], min_deviations)
        return np.sign(rows["error"]) * np.fmin(rows["error"].abs() / deviations, limits)

    def _forecast_rows(self, history: Panel, indices: np.ndarray) -> pd.DataFrame:
        """The forecast's columns; the `error`, and the standard `deviation` on its side, after any transform."""
        origins = self.panel.to_origins(indices)
        columns = QuantileColumns.from_levels(self.model.settings.level, (0.1, 0.5, 0.9))
        forecast = predict_columns(self.model, history, origins, columns).map_values(lambda values: values[:, 0])
        lower, median, upper = (self._transform_values(forecast[name]) for name in ("0.1", "0.5", "0.9"))
        errors = self._transform_values(self.panel.values[indices]) - median
        deviations = np.where(errors < 0, median - lower, upper - median) / DECILE_Z_SCORE
        # The model was calibrated on full windows, so its intervals are too narrow in a series' first cycles.
        deviations *= np.hypot(1, 2.5 * get_min_history(self.model.plan) / self._earlier_counts[indices])
        deviations = np.maximum(deviations, self._min_deviations[origins.series])
        return pd.DataFrame({**forecast, "error": errors, "deviation": deviations}, indices)

    @cached_property
    def _clean_panel(self) -> Panel:
        return self.panel.mask_values(np.flatnonzero(self.screen.is_extreme))

    @cached_property
    def _earlier_counts(self) -> np.ndarray:
        return count_earlier_values(self.panel)

    @cached_property
    def _min_deviations(self) -> np.ndarray:
        """A lower bound for each series, so that rounding errors on an exact pattern are not anomalies."""
        clean, full = (
            compute_mase_scale(replace(panel, values=self._transform_values(panel.values)), 1)
            for panel in (self._clean_panel, self.panel)
        )
        return MIN_DEVIATION * np.select([clean > 0, full > 0], [clean, full], np.inf)

    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        transform = self.model.specification.transform
        return transform(values) if transform else values


def get_min_history(plan: Plan) -> int:
    """The number of values that must precede a row for it to be scored."""
    return max([MIN_HISTORY, *plan.periods[:1]])


def count_earlier_values(panel: Panel) -> np.ndarray:
    """By flat index, the number of observed values before each row in its series."""
    counts = np.cumulative_sum(~np.isnan(panel.values), dtype=np.int32, include_initial=True)
    return counts[:-1] - np.repeat(counts[panel.bounds[:-1]], np.diff(panel.bounds))
