"""Selects the covariate columns and encodes their values as numbers."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from attncast.config.settings import Settings
from attncast.errors import DataError
from attncast.io import find_column
from attncast.io.names import normalize_name

type Role = Literal["future", "past", "static"]
ROLES: tuple[Role, ...] = ("future", "past", "static")
MAX_CATEGORIES = 128  # rarer labels are encoded as unknown
KEY_COLUMNS = ("unique_id", "ds", "y")


class Covariate(BaseModel, frozen=True):
    name: str
    role: Role
    categories: tuple[str, ...] | None = None
    is_sparse: bool = False  # whether a blank means 0, or no label, rather than an unknown value

    def has_column(self, table: pd.DataFrame) -> bool:
        return normalize_name(self.name) in map(normalize_name, table.columns)

    def get_column(self, table: pd.DataFrame) -> pd.Series:
        return table[find_column(self.name, _list_candidates(table))]

    def encode_column(self, table: pd.DataFrame) -> np.ndarray:
        """The column as floats: its values, or its category indices, with -1 for an unknown label."""
        column = self.get_column(table)
        if self.categories is None:
            numbers = pd.to_numeric(column, errors="coerce")
            for invalid in column[numbers.isna() & column.notna()][:1]:
                raise DataError(t"Column {self.name!r} must hold numbers, but it holds {invalid!r}.")
            values = numbers.to_numpy(float, na_value=np.nan)
            return np.where(np.isfinite(values), values, 0.0 if self.is_sparse else np.nan)
        codes, labels = _factorize_labels(column)
        blank_index = len(self.categories) - 1 if self.is_sparse else np.nan
        return np.append(pd.Index(self.categories).get_indexer(labels), blank_index)[codes]


def _list_candidates(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in KEY_COLUMNS]


def _factorize_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's label index, and the labels normalised so that 1 equals 1.0 and "Sun" equals "sun"."""
    codes, values = pd.factorize(column)
    return codes, [str(value).strip().casefold().removesuffix(".0") for value in values]


def choose_covariates(table: pd.DataFrame, settings: Settings) -> tuple[Covariate, ...]:
    """The covariates that `settings` names, with the categories that `table` holds."""
    columns, covariates = _list_candidates(table), []
    categorical = {find_column(name, columns) for name in settings.categorical}
    for role in ROLES:
        for name in (find_column(name, columns) for name in getattr(settings, role)):
            categories, is_sparse = None, role != "static" and _is_sparse(table[name][table["y"].notna()])
            if name in categorical or not pd.api.types.is_numeric_dtype(table[name]):
                codes, labels = _factorize_labels(table[name])
                counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(labels)), labels)
                categories = tuple(counts.groupby(level=0).sum().nlargest(MAX_CATEGORIES).index) + ("",) * is_sparse
            covariates.append(Covariate(name=str(name), role=role, categories=categories, is_sparse=is_sparse))
    return tuple(covariates)


def _is_sparse(column: pd.Series) -> bool:
    """Whether `column` is written only where something happens: a flag, or the names of occasional events."""
    written = column.dropna()
    if len(written) in (0, len(column)):
        return False
    if pd.api.types.is_numeric_dtype(column):
        return written.nunique() == 1 or (written.isin([0, 1]).all() and written.mean() < 0.5)
    return written.nunique() == 1 or len(written) < len(column) / 2


def find_unused_columns(table: pd.DataFrame, covariates: tuple[Covariate, ...]) -> list[str]:
    used = {normalize_name(covariate.name) for covariate in covariates}
    return [str(name) for name in _list_candidates(table) if normalize_name(name) not in used]
