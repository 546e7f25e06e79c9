"""Forecasts from past origins, beside the actual values and the baselines' forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd

from attncast.data.dataset import Dataset
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan
from attncast.data.scalers import is_intermittent
from attncast.data.windows import cut_values
from attncast.evaluation.baselines import Baseline, get_baselines
from attncast.evaluation.metrics import ScoredValues, Scores, compute_mase_scale
from attncast.evaluation.verdict import Verdict, build_verdict
from attncast.pipeline.quantiles import MEAN_COLUMN, QuantileForecast, format_interval_names

ROUNDING_ERROR = 1e-12  # as a fraction of the actual value


@dataclass(frozen=True, repr=False)
class BacktestForecasts:
    panel: Panel
    origins: Origins
    lead: int
    actual: np.ndarray  # (origins, horizon), NaN where missing
    forecasts: dict[str, np.ndarray]  # the model's columns, then the baselines, shaped like `actual`
    baselines: dict[str, Baseline]
    mase_scale: np.ndarray  # (origins, 1)
    squared_scale: np.ndarray | None  # (origins, 1) its analogue for squared errors; None unless most values are 0
    test_starts: np.ndarray  # (series,) the first row from which a forecast could start

    @property
    def loss_name(self) -> str:
        """The name of the mean of `compute_losses`."""
        is_scaled = self.panel.series_count > 1
        if self.squared_scale is None:
            return "MASE" if is_scaled else "MAE"
        return "MSSE" if is_scaled else "MSE"

    @property
    def is_sample(self) -> bool:
        """Whether a tested series has test rows that no forecast covers."""
        panel, (series, rows) = self.panel, self.origins
        is_unscored = np.zeros(len(panel.values), bool)
        first_rows = panel.lengths.copy()
        first_rows[series] = self.test_starts[series] + self.lead - 1
        is_unscored[panel.get_flat_indices(first_rows, panel.lengths)] = True
        origins, steps = np.nonzero(~np.isnan(self.actual))
        is_unscored[(panel.bounds[series] + rows + self.lead - 1)[origins] + steps] = False
        return bool((is_unscored & ~np.isnan(panel.values)).any())

    def scores(self) -> dict[str, Scores]:
        """The metrics of `forecast` and of each baseline."""
        return self._select_scored_values().compute_scores(["forecast", *self.baselines])

    def compute_breakdown(self, labels: pd.Index, axis: int = 0) -> pd.DataFrame:
        """The forecast's metrics and each baseline's MAE, by the `labels` of the origins, or of the steps on axis 1."""
        return self._select_scored_values().compute_breakdown(labels, self.baselines, axis)

    def _select_scored_values(self) -> ScoredValues:
        return ScoredValues(self.actual, self.forecasts, self.mase_scale, self.origins.series[:, None])

    def verdict(self) -> Verdict:
        """How the forecast compares with the best baseline."""
        losses = {name: self.compute_losses(name) for name in ("forecast", *self.baselines)}
        length = self.lead - 1 + self.actual.shape[1]
        return build_verdict(losses, self.baselines, self.origins, length, self.squared_scale is not None)

    def select(self, origins: np.ndarray | slice, steps: slice = slice(None)) -> Self:
        """The forecasts from a subset of the origins, at a range of the steps."""
        return replace(
            self,
            origins=self.origins.take(origins),
            actual=self.actual[origins, steps],
            forecasts={name: values[origins, steps] for name, values in self.forecasts.items()},
            mase_scale=self.mase_scale[origins],
            squared_scale=None if self.squared_scale is None else self.squared_scale[origins],
        )

    def compute_errors(self, name: str = "forecast") -> np.ndarray:
        """Absolute errors. For several series they are divided by `mase_scale`, so that none dominates."""
        return self._scale_errors(name, 1, self.mase_scale)

    def compute_losses(self, name: str = "forecast") -> np.ndarray:
        """`compute_errors`; but squared errors where most values are 0, since absolute ones reward a forecast of 0."""
        if self.squared_scale is None:
            return self.compute_errors(name)
        return self._scale_errors(name, 2, self.squared_scale)

    def _scale_errors(self, name: str, power: int, scale: np.ndarray) -> np.ndarray:
        errors = np.abs(self.actual - self.forecasts[name])
        errors = np.where(errors <= ROUNDING_ERROR * np.abs(self.actual), 0, errors) ** power
        if self.panel.series_count == 1 or not scale.any():
            return errors
        return errors / np.where(scale > 0, scale, np.nan)

    def compute_errors_by_step(self) -> pd.DataFrame:
        """The mean of `compute_errors` for the forecast and each baseline, indexed by step ahead."""
        names = "forecast", *self.baselines
        errors = pd.DataFrame({name: pd.DataFrame(self.compute_errors(name)).mean() for name in names})
        return errors.set_axis(errors.index + self.lead)

    def compute_errors_by_series(self) -> pd.DataFrame:
        """Each tested series' `mae` and `mase`, and the best baseline's MAE as `baseline`; highest error first."""
        observed = np.nonzero(~np.isnan(self.actual))
        names = {"mae": "forecast", "baseline": self.verdict().baseline or "naive"}
        columns = {column: np.abs(self.actual - self.forecasts[name])[observed] for column, name in names.items()}
        errors = pd.DataFrame(columns | {"mase": self.compute_errors()[observed]})
        return errors.groupby(self.origins.series[observed[0]]).mean().sort_values(["mase", "mae"], ascending=False)

    def to_frame(self, default_id: str = "y") -> pd.DataFrame:
        """Nixtla's layout: unique_id, ds, cutoff, y, then the forecasts. `default_id` names a series with no id."""
        origins, steps = observed = np.nonzero(~np.isnan(self.actual))
        calendar, ids, positions = self.panel.calendar, self.panel.ids, self.panel.to_positions(self.origins)[origins]
        keys = {
            "unique_id": default_id if ids is None else ids[self.origins.series[origins]],
            "ds": calendar.to_timestamps(positions + self.lead - 1 + steps),
            "cutoff": calendar.to_timestamps(positions - 1),
            "y": self.actual[observed],
        }
        columns = self.forecasts | self._compute_bounds()
        return pd.DataFrame(keys | {name: values[observed] for name, values in columns.items()})

    def _compute_bounds(self) -> dict[str, np.ndarray]:
        """Intervals for the other point forecasts, since Nixtla's tools expect each level for every one."""
        forecast, training = QuantileForecast(self.forecasts), self.panel.mask_from(self.test_starts)
        bounds: dict[str, np.ndarray] = {}
        for name, baseline in self.baselines.items() if forecast.levels else ():
            deviations = baseline.estimate_deviations(
                training, self.origins.series, self.lead - 1 + self.actual.shape[1]
            )
            for level in forecast.levels:
                half_widths = NormalDist().inv_cdf(0.5 + level / 200) * deviations[:, self.lead - 1 :]
                lower, upper = _format_bound_names(name, level)
                bounds |= {lower: forecast[name] - half_widths, upper: forecast[name] + half_widths}
        for level in forecast.levels if MEAN_COLUMN in forecast else ():
            bounds |= zip(_format_bound_names(MEAN_COLUMN, level), forecast.get_interval(level), strict=True)
        return bounds

    def __repr__(self) -> str:
        return f"BacktestForecasts(origins={self.origins.size}, verdict={self.verdict().text!r})"


def get_default_id(dataset: Dataset) -> str:
    """The `unique_id` of a series that has no id: the name of its column."""
    return str(dataset.parsed.target or "y")


def build_backtest_forecasts(
    forecasts: Mapping[str, np.ndarray],
    plan: Plan,
    panel: Panel,
    origins: Origins,
    known_rows: np.ndarray,
    gap: int = 0,
) -> BacktestForecasts:
    """Add the actuals and baselines to `forecasts` (origins, output_length).

    The test part starts `gap` rows after each series' `known_rows`.
    """
    known, length = panel.mask_from(known_rows), plan.output_length
    is_squared = is_intermittent(known)
    baselines = get_baselines(plan, with_mean=is_squared)
    naive = {name: baseline.forecast(panel, origins, length) for name, baseline in baselines.items()}
    return BacktestForecasts(
        panel=panel,
        origins=origins,
        lead=plan.lead,
        actual=cut_values(panel, origins, length)[:, plan.gap :],
        forecasts={name: values[:, plan.gap :] for name, values in {**forecasts, **naive}.items()},
        baselines=baselines,
        mase_scale=compute_mase_scale(known, plan.season)[origins.series, None],
        squared_scale=compute_mase_scale(known, plan.season, 2)[origins.series, None] if is_squared else None,
        test_starts=known_rows + gap,
    )


def _format_bound_names(column: str, level: float) -> list[str]:
    return [name.replace("forecast", column) for name in format_interval_names(level)]
