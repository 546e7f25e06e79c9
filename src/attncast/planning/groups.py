"""Assigning series to groups by their id and static columns."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from attncast.data.covariates import Covariate
from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.io.names import find_columns
from attncast.io.schema import ID_SEPARATOR
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_input
from attncast.translation import translate

ALL_SERIES = "all"


class Groups(NamedTuple):
    """Without `group_by`, each series is a group."""

    forecast_input: ForecastInput  # with its origins sorted by group
    indices: np.ndarray  # (origins,) each origin's group
    first_origins: np.ndarray  # (groups,)
    keys: pd.DataFrame  # a row for each group
    lacks_series: np.ndarray  # (groups,) whether a series of the group was skipped


def get_series_labels(panel: Panel) -> pd.DataFrame:
    """A row for each series, with unique_id and its id and static columns. No columns if it has no id."""
    if panel.ids is None:
        return pd.DataFrame(index=range(1))
    labels = panel.schema.get_labels(panel.ids).drop(columns="unique_id", errors="ignore")
    return pd.DataFrame({"unique_id": panel.ids}).join(labels)


def get_group_keys(panel: Panel, group_by: tuple[str, ...]) -> pd.DataFrame:
    """For each series, the key columns of its group: unique_id, then those of `group_by`."""
    labels = get_series_labels(panel)
    if not group_by:
        return labels.iloc[:, :1]
    if group_by == (ALL_SERIES,):
        return labels.iloc[:, :1].map(lambda _: ALL_SERIES)
    try:
        keys = labels[find_columns(group_by, labels.columns)]
    except DataError as error:
        raise DataError(t'group_by takes id or static columns, or "all". {error}') from None
    if "unique_id" not in keys:
        keys.insert(0, "unique_id", [ID_SEPARATOR.join(map(str, row)) for row in keys.itertuples(index=False)])
    return keys


def assign_groups(
    forecast_input: ForecastInput, group_by: tuple[str, ...], covariates: tuple[Covariate, ...], step_count: int
) -> Groups:
    keys = get_group_keys(forecast_input.panel, group_by)
    codes = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy() if keys.size else np.zeros(1, int)
    if group_by:
        forecast_input = _align_origins(forecast_input, covariates, step_count)
    origins = forecast_input.origins.take(np.argsort(codes[forecast_input.origins.series], kind="stable"))
    group_codes, first_origins, indices = np.unique(codes[origins.series], return_index=True, return_inverse=True)
    return Groups(
        forecast_input=forecast_input._replace(origins=origins),
        indices=indices,
        first_origins=first_origins,
        keys=keys.iloc[origins.series[first_origins]],
        lacks_series=np.isin(group_codes, codes[list(forecast_input.skipped)]),
    )


def _align_origins(forecast_input: ForecastInput, covariates: tuple[Covariate, ...], step_count: int) -> ForecastInput:
    """Start every series at the latest origin, but skip those whose own forecast would end before it."""
    panel, origins = forecast_input.panel, forecast_input.origins
    positions = panel.to_positions(origins)
    if not np.ptp(positions):
        return forecast_input
    cutoff = forecast_input.last_timestamp or panel.calendar.to_timestamps([positions.max() - 1])[0]
    aligned = build_forecast_input(panel, covariates, step_count, cutoff=cutoff, notes=forecast_input.notes)
    reason = translate(t"its last value is over one horizon before {cutoff}, so it is left out of its group")
    ended = origins.series[positions + step_count < positions.max()]
    skipped = aligned.skipped | dict.fromkeys(ended.tolist(), reason)
    return aligned._replace(origins=aligned.origins.take(~np.isin(aligned.origins.series, ended)), skipped=skipped)


def sum_groups(chunks: Iterable[Tensor], group_indices: np.ndarray) -> Iterator[Tensor]:
    """From chunks of series to chunks of groups. `group_indices` is sorted, and a group may span several chunks."""
    first, carry = 0, torch.zeros(())
    for paths in chunks:
        stop = first + len(paths)
        indices = torch.from_numpy(group_indices[first:stop] - group_indices[first])
        sums = paths.new_zeros(int(indices[-1]) + 1, *paths.shape[1:]).index_add_(0, indices, paths)
        sums[0] += carry
        continues = stop < len(group_indices) and group_indices[stop] == group_indices[stop - 1]
        first, carry, sums = (stop, sums[-1], sums[:-1]) if continues else (stop, torch.zeros(()), sums)
        if len(sums):
            yield sums
