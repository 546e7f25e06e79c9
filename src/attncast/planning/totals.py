"""Sums, means and extremes over periods and groups of series, as quantiles of their sample paths."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.pipeline.fit import FitResult
from attncast.pipeline.forecast_table import ForecastInput, describe_forecast, format_series_list
from attncast.pipeline.quantiles import QuantileColumns
from attncast.planning.groups import Groups, assign_groups, get_group_keys, sum_groups
from attncast.planning.paths import MIN_POOL_SIZE, QuantilePredictor, iterate_paths
from attncast.planning.periods import Periods, assign_periods, build_period_calendar, parse_period
from attncast.translation import translate

type Statistic = Literal["sum", "mean", "max", "min"]

# The reduction over steps, and its identity element.
REDUCTIONS = {"sum": ("sum", 0.0), "mean": ("sum", 0.0), "max": ("amax", -np.inf), "min": ("amin", np.inf)}
MAX_PATHS = 4000
MIN_JOINT_PATHS = 250
TARGET_ELEMENTS = 30_000_000  # in the paths of all series, which sets their count


class TotalsSpec(NamedTuple):
    """Series are summed within each group, and `statistic` is then taken over the steps of each period."""

    period: str | None = None
    statistic: Statistic = "sum"
    group_by: tuple[str, ...] = ()

    @classmethod
    def from_arguments(
        cls, period: str | None = None, statistic: str = "sum", group_by: str | Sequence[str] | None = None
    ) -> Self:
        if period is not None:
            parse_period(period)
        if str(statistic) not in REDUCTIONS:
            choices = format_list(REDUCTIONS, "or")
            raise DataError(t"statistic must be {choices}, not {statistic!r}.")
        names = () if group_by is None else np.asarray(group_by, str).ravel().tolist()
        return cls(period, cast(Statistic, statistic), tuple(names))

    def validate_panel(self, panel: Panel) -> None:
        """Raise the errors that `build_totals_table` would, before any training."""
        if self.period is not None:
            build_period_calendar(self.period, panel.calendar)
        get_group_keys(panel, self.group_by)


def build_totals_table(
    fitted: FitResult,
    forecast_input: ForecastInput,
    columns: QuantileColumns,
    step_count: int,
    spec: TotalsSpec,
    predict: QuantilePredictor | None = None,
) -> pd.DataFrame:
    """The groups' key columns, ds, `columns` with the mean, and `complete`, with notes in `attrs`."""
    model, columns = fitted.model, columns._replace(mean=True)
    groups = assign_groups(forecast_input, spec.group_by, model.specification.covariates, step_count)
    periods, forecast_input = assign_periods(groups, spec.period, model.plan.gap, step_count), groups.forecast_input
    actuals, actual_counts = _reduce_actuals(groups, periods, spec.statistic)

    joint = len(groups.keys) < forecast_input.origins.size
    min_paths = MIN_JOINT_PATHS if joint else MIN_POOL_SIZE
    path_count = min(max(TARGET_ELEMENTS // periods.steps.size, min_paths), MAX_PATHS)
    paths = iterate_paths(fitted, forecast_input, periods.steps, path_count, model.settings.seed, joint, predict)
    paths = sum_groups(paths, groups.indices) if joint else paths
    totals = _reduce_periods(paths, periods.step_rows, actuals, spec.statistic)
    values = np.concatenate([_summarise_paths(chunk, columns.probabilities, spec.statistic) for chunk in totals])
    if spec.statistic == "mean":
        values /= (np.bincount(periods.step_rows[periods.step_rows >= 0]) + actual_counts)[:, None]

    gap_origins = [index for indices, history in periods.actuals for index in indices[np.isnan(history).any(1)]]
    is_complete = ~(periods.is_unfinished | groups.lacks_series[periods.groups])
    is_complete[periods.groups.searchsorted(groups.indices[gap_origins])] = False
    indices = columns.get_indices(model.specification.is_intermittent)
    table = groups.keys.iloc[periods.groups].reset_index(drop=True).assign(ds=periods.labels)
    table = table.join(
        pd.DataFrame({name: values[:, index] for name, index in indices.items()} | {"complete": is_complete})
    )
    table.attrs = describe_forecast(model, forecast_input, step_count, fitted.panel)
    if periods.is_unfinished.any():
        table.attrs["notes"].append(translate("The horizon ends within the last period, so its total is not complete."))
    if gap_origins:
        series = format_series_list(forecast_input.panel, forecast_input.origins.series[gap_origins])
        table.attrs["notes"].append(
            translate(t"{series}: values are missing in the period that has begun, so its total is not complete.")
        )
    return table


def _reduce_actuals(groups: Groups, periods: Periods, statistic: Statistic) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the totals: the reduction of its actuals, and their count."""
    reduction, identity = REDUCTIONS[statistic]
    reduced, counts = np.full(len(periods.groups), identity), np.zeros(len(periods.groups))
    for origin_indices, values in periods.actuals:
        first_rows = periods.groups.searchsorted(groups.indices[origin_indices])
        sums = pd.DataFrame(values).groupby(first_rows).sum(min_count=1)
        reduced[sums.index] = getattr(np, reduction)(sums.fillna(identity).to_numpy(), axis=1)
        counts[sums.index] = sums.count(axis=1)
    return reduced, counts


def _reduce_periods(
    chunks: Iterable[Tensor], rows: np.ndarray, initial: np.ndarray, statistic: Statistic
) -> Iterator[np.ndarray]:
    """Reduce each step into its one of `rows` (groups, steps), or drop it if that is -1: (rows, paths + 1)."""
    first_group = first_row = 0
    for paths in chunks:
        own_rows = torch.from_numpy(rows[first_group : first_group + len(paths)]).flatten()
        stop_row = int(own_rows[-1]) + 1
        # Row 0 receives the dropped steps.
        totals = torch.from_numpy(np.append(0, initial[first_row:stop_row]))[:, None].repeat(1, paths.shape[2])
        indices = (own_rows + 1 - first_row).clamp(min=0)[:, None].expand(-1, paths.shape[2])
        yield totals.scatter_reduce_(0, indices, paths.flatten(0, 1), REDUCTIONS[statistic][0])[1:].numpy()
        first_group, first_row = first_group + len(paths), stop_row


def _summarise_paths(totals: np.ndarray, probabilities: np.ndarray, statistic: Statistic) -> np.ndarray:
    """The quantiles, then the mean. That of a sum is the sum of the steps' means, so that means add up exactly."""
    paths = np.sort(totals[:, :-1])
    mean = paths.mean(1) if statistic in ("max", "min") else totals[:, -1]
    return np.column_stack([np.quantile(paths, probabilities, axis=1, method="hazen").T, mean])
