"""The names of a forecast's columns, and the quantiles that they hold."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from attncast.config.settings import Settings, validate_levels
from attncast.errors import DataError

MEAN_COLUMN = "forecast-mean"
_LOWER_PREFIX, _UPPER_PREFIX = "forecast-lo-", "forecast-hi-"


def format_interval_names(level: float) -> tuple[str, str]:
    return f"{_LOWER_PREFIX}{level:g}", f"{_UPPER_PREFIX}{level:g}"


class QuantileColumns(NamedTuple):
    """The columns to forecast: the probability of each quantile column, and whether the mean follows them."""

    quantiles: dict[str, float]
    mean: bool

    @classmethod
    def from_levels(cls, level: Sequence[float], quantiles: Sequence[float] = (), mean: bool = False) -> Self:
        validate_levels(tuple(level))
        probabilities = {"forecast": 0.5}
        for percent in sorted(level):
            lower, upper = format_interval_names(percent)
            probabilities |= {lower: (100 - percent) / 200, upper: (100 + percent) / 200}
        for quantile in quantiles:
            if not 0 < quantile < 1:
                raise DataError(t"A quantile lies between 0 and 1, such as 0.9, not {quantile:g}.")
            probabilities[f"{quantile:g}"] = quantile
        return cls(probabilities, mean)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls.from_levels(settings.level, mean=settings.mean)

    @property
    def probabilities(self) -> np.ndarray:
        return np.array(list(self.quantiles.values()))

    @property
    def names(self) -> list[str]:
        return [*self.quantiles, MEAN_COLUMN] if self.mean else list(self.quantiles)

    def get_indices(self, is_intermittent: bool) -> dict[str, int]:
        """Each column's index among the quantiles at `probabilities` and the mean."""
        indices = {name: index for index, name in enumerate(self.names)}
        return indices | {"forecast": len(self.quantiles)} if is_intermittent else indices


class QuantileForecast(dict[str, np.ndarray]):
    """A forecast's values by column name."""

    @property
    def median(self) -> np.ndarray:
        return self["forecast"]

    @property
    def levels(self) -> list[float]:
        """The levels of the intervals, in percent."""
        return [float(name.removeprefix(_LOWER_PREFIX)) for name in self if name.startswith(_LOWER_PREFIX)]

    def get_interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = format_interval_names(level)
        return self[lower], self[upper]

    def map_values(self, function: Callable[[np.ndarray], np.ndarray]) -> QuantileForecast:
        return QuantileForecast({name: function(values) for name, values in self.items()})
