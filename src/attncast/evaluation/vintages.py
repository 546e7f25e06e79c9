"""Known-ahead values as they were known at each cutoff, such as archived weather forecasts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from attncast.data.dataset import Dataset
from attncast.data.future import add_future_covariates, describe_missing_future
from attncast.data.loading import load_future_table
from attncast.data.panel import Origins, Panel
from attncast.errors import DataError
from attncast.io import find_column
from attncast.io.sources import open_source


@dataclass(frozen=True)
class Vintages:
    positions: np.ndarray  # sorted; the first step after each vintage's cutoff
    tables: list[pd.DataFrame]  # each vintage's rows, not yet parsed

    @classmethod
    def read(cls, source: Any, dataset: Dataset) -> Self:
        """`source` is a future table with an additional column `cutoff`."""
        if not any(covariate.role == "future" for covariate in dataset.covariates):
            raise DataError("future_data was given, but no column is known ahead. Name its columns in `future`.")
        options = dataset.parsed.options.model_copy(update=dict.fromkeys(("encoding", "separator", "header", "sheet")))
        frame, calendar = pd.DataFrame(open_source(source, options).columns), dataset.panel.calendar
        cutoffs = frame.pop(find_column("cutoff", frame.columns))
        # Of several vintages within one step, the last is kept.
        groups = sorted(
            ((calendar.parse_timestamp(cutoff), rows) for cutoff, rows in frame.groupby(cutoffs)), key=lambda x: x[0]
        )
        tables = {int(calendar.to_positions([cutoff])[0]) + 1: rows for cutoff, rows in groups}
        return cls(np.array(list(tables), int), list(tables.values()))

    def build_panel(self, dataset: Dataset, origins: Origins, step_count: int) -> Panel:
        """The panel as it was known at `origins`, which share one position: the latest vintage fills the future."""
        panel, position = dataset.panel, dataset.panel.to_positions(origins)[0]
        cutoff = panel.calendar.to_timestamps([position - 1]).astype(str)[0]
        if (index := np.searchsorted(self.positions, position, side="right") - 1) < 0:
            raise DataError(t"future_data has no rows whose cutoff is {cutoff} or earlier.")
        table = load_future_table(self.tables[index], dataset.parsed.options, panel.calendar)
        assert table is not None
        # A column that the vintages lack, such as a holiday flag, keeps its actual values.
        columns = [column.role == "future" and column.has_column(table) for column in dataset.covariates]
        if not any(columns):
            raise DataError("future_data holds none of the columns that `future` names.")
        sizes, covariates = np.diff(panel.bounds), panel.covariates.copy()
        rows = position - panel.starts
        covariates[np.ix_(panel.get_flat_indices(rows.clip(0), sizes), columns)] = np.nan
        table = table[panel.calendar.to_positions(table["ds"]) >= position]
        panel = add_future_covariates(replace(panel, covariates=covariates), sizes, table, dataset.covariates)
        is_complete = origins.rows + step_count <= sizes[origins.series]
        messages = describe_missing_future(panel, origins.take(is_complete), step_count, dataset.covariates)
        for message in messages.values():
            raise DataError(t"In future_data, at the cutoff {cutoff}: {message}.")
        return panel
