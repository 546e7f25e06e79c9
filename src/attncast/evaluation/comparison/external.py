"""Forecasts that were made elsewhere, given as a table in Nixtla's layout."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.config.read_options import ReadOptions
from attncast.data.panel import Panel
from attncast.data.windows import cut_values
from attncast.errors import DataError
from attncast.evaluation.folds import Folds
from attncast.formatting import format_list
from attncast.io.sources import open_source

KEY_COLUMNS = re.compile(r"unique_id|ds|cutoff|y|index|.*-(lo|hi)-[\d.]+")


@dataclass(frozen=True)
class ForecastTable:
    values: pd.Series  # indexed by series index, position of the origin, and step from 0

    @classmethod
    def read(cls, name: str, source: Any, panel: Panel) -> Self:
        """`source` has [unique_id], ds, [cutoff], and a column `name` or one other forecast column.

        With no `cutoff`, it holds one forecast of each series, which starts at its first `ds`.
        """
        frame = pd.DataFrame(open_source(source, ReadOptions.model_validate({})).columns).reset_index(drop=True)
        columns = [column for column in frame.columns if not KEY_COLUMNS.fullmatch(column)]
        columns = [name] if name in columns else columns
        if "ds" not in frame or len(columns) != 1 or (panel.series_count > 1 and "unique_id" not in frame):
            found = format_list(frame.columns)
            raise DataError(
                t"The table for {name!r} needs unique_id, ds, cutoff, and one forecast column or one named {name!r}. "
                t"It has {found}."
            )
        series = np.zeros(len(frame), int)
        if "unique_id" in frame and panel.ids is not None:
            series = panel.ids.astype(str).get_indexer(frame["unique_id"].astype(str))
        positions = _parse_positions(frame["ds"], panel.calendar)
        if "cutoff" in frame:
            origins = _parse_positions(frame["cutoff"], panel.calendar) + 1
        else:
            origins = pd.Series(positions).groupby(series).transform("min").to_numpy()
        index = pd.MultiIndex.from_arrays([series, origins, positions - origins], names=["series", "origin", "step"])
        values = pd.Series(pd.to_numeric(frame[columns[0]], errors="coerce").to_numpy(float), index)
        values = values[(series >= 0) & (positions >= origins) & np.isfinite(values)]
        if values.empty or (values.index.has_duplicates and panel.calendar.zone is None):
            raise DataError(
                t"The table for {name!r} must hold one number for each series, cutoff and later ds of the data."
            )
        return cls(values.groupby(level=[0, 1, 2]).mean())  # a clock change repeats an hour

    @property
    def positions(self) -> np.ndarray:
        return self.values.index.unique("origin").to_numpy()

    @property
    def output_length(self) -> int:
        return int(self.values.index.unique("step").max()) + 1

    def get_forecasts(self, folds: Folds) -> np.ndarray:
        """(origins, output_length), NaN where the table has none."""
        length, origins = folds.plan.output_length, folds.origins
        positions = folds.dataset.panel.to_positions(origins)
        keys = [origins.series.repeat(length), positions.repeat(length), np.tile(np.arange(length), origins.size)]
        return self.values.reindex(pd.MultiIndex.from_arrays(keys)).to_numpy().reshape(-1, length)

    def find_covered_origins(self, folds: Folds) -> np.ndarray:
        """A mask of the origins for which the table forecasts every step that is scored."""
        actual = cut_values(folds.dataset.panel, folds.origins, folds.plan.output_length)
        return ~(np.isnan(self.get_forecasts(folds)) & ~np.isnan(actual))[:, folds.plan.gap :].any(1)


def _parse_positions(column: pd.Series, calendar: Calendar) -> np.ndarray:
    codes, timestamps = pd.factorize(column, use_na_sentinel=False)
    return calendar.to_positions([calendar.parse_timestamp(timestamp) for timestamp in timestamps])[codes]
