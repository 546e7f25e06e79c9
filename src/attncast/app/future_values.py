"""The editable grid of the known-ahead columns' values in the steps to forecast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.data.covariates import Covariate
from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.io.numbers import parse_numbers
from attncast.io.table import RawTable
from attncast.pipeline.forecast_table import ForecastInput, build_forecast_timestamps
from attncast.report.time_axis import format_coordinates, locate_timestamps


@dataclass(frozen=True)
class FutureGrid:
    timestamps: pd.Index
    labels: list[str]  # of the timestamps
    columns: dict[Covariate, list[str]]  # the cells; "" where a value is missing
    last_cells: dict[Covariate, str]  # of the latest row with a value

    @classmethod
    def from_series(cls, panel: Panel, covariates: tuple[Covariate, ...], series_index: int, step_count: int) -> Self:
        origins = panel.get_end_origins().take(np.array([series_index]))
        forecast_input = ForecastInput(panel, origins, panel.latest, {})
        timestamps, steps = build_forecast_timestamps(forecast_input, 0, step_count)
        rows = pd.DataFrame(panel.covariates[panel.bounds[series_index] : panel.bounds[series_index + 1]])
        future, last = rows.reindex(origins.rows[0] + steps[0]), rows.ffill().iloc[-1]
        indices = {covariate: index for index, covariate in enumerate(covariates) if covariate.role == "future"}
        return cls(
            timestamps,
            format_coordinates(panel.calendar, locate_timestamps(panel.calendar, timestamps)),
            {item: [_format_cell(item, value) for value in future[index]] for item, index in indices.items()},
            {item: _format_cell(item, last[index]) for item, index in indices.items()},
        )

    def select_incomplete_columns(self) -> Self:
        return replace(self, columns={covariate: cells for covariate, cells in self.columns.items() if "" in cells})

    def parse_cells(self, cells: list[str]) -> pd.DataFrame:
        """The submitted `cells`, row by row, as a future table with no id."""
        if len(cells) != (cell_count := len(self.labels) * len(self.columns)):
            raise DataError(t"The table must have {cell_count:,} cells.")
        table = pd.DataFrame({"ds": self.timestamps})
        for index, covariate in enumerate(self.columns):
            values = pd.Series(cells[index :: len(self.columns)], dtype=object)
            if covariate.categories is None:
                is_valid = np.isfinite(values := _parse_cells_as_numbers(values))
            else:
                is_valid = values.isin(covariate.categories)
            for row in np.flatnonzero(~is_valid)[:1]:
                date = self.labels[row]
                raise DataError(t"Give {covariate.name!r} a valid value for {date}.")
            table[covariate.name] = values
        return table


def _parse_cells_as_numbers(texts: pd.Series) -> pd.Series:
    """Pasted cells have a spreadsheet's format, and prefilled ones a decimal point. NaN where those conflict."""
    plain = pd.to_numeric(texts, errors="coerce")
    if plain.notna().all():
        return plain
    try:
        formatted = pd.Series(parse_numbers(RawTable({"": texts}, texts.index, ReadOptions.model_validate({})), ""))
    except DataError:
        return plain
    return formatted.where(plain.isna() | np.isclose(plain, formatted))


def _format_cell(covariate: Covariate, value: float) -> str:
    if np.isnan(value):
        return ""
    if covariate.categories is None:
        return str(value).removesuffix(".0")
    return covariate.categories[int(value)] if value >= 0 else ""
