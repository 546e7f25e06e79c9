"""An uploaded file. It is held in memory, and is on disk only while the reader runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from attncast.config.options import resolve_options
from attncast.config.settings import Settings
from attncast.data.dataset import Dataset, build_dataset
from attncast.data.loading import load_dataset
from attncast.errors import DataError
from attncast.io import read_table
from attncast.io.csv_writer import encode_csv
from attncast.translation import get_language, translate

MAX_UPLOAD_BYTES = 100 * 1024**2
EXAMPLE_ROW_COUNT, EXAMPLE_HORIZON = 1095, 28


@dataclass(eq=False)
class Upload:
    name: str
    content: bytes
    is_on_disk: bool = True  # False for pasted cells and the example, which the user has no file of
    _previews: dict[object, Dataset] = field(default_factory=dict)

    def read_preview(self, options: Mapping[str, Any]) -> Dataset:
        """The target as `options` read it. `parsed` keeps every other column, and `notes` list only the repairs."""
        _, read_options = resolve_options(options)
        key = read_options.model_dump_json(), get_language()
        if (dataset := self._previews.get(key)) is None:
            with self._write_temporary_file() as path:
                parsed = read_table(path, read_options)
            dataset = build_dataset(parsed.drop_covariates(), Settings())
            dataset = dataset._replace(parsed=parsed)
            self._previews = {key: dataset}
        return dataset

    def read_dataset(self, options: Mapping[str, Any]) -> Dataset:
        """As the `forecast` command reads the file with `options`."""
        with self._write_temporary_file() as path:
            return load_dataset(path, *resolve_options(options))

    @contextmanager
    def _write_temporary_file(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="attncast-") as directory:
            (path := Path(directory, "upload")).write_bytes(self.content)
            try:
                yield path
            except DataError as error:
                error.args = (str(error).replace(str(path), self.name),)
                raise


def generate_example() -> Upload:
    """A shop's simulated daily sales, with weekly and yearly seasons, and promotions that are planned ahead."""
    generator, days = np.random.default_rng(0), np.arange(EXAMPLE_ROW_COUNT + EXAMPLE_HORIZON)
    dates = pd.Timestamp.today().normalize() + pd.to_timedelta(days - EXAMPLE_ROW_COUNT, "D")
    promotion = ((generator.random(len(days)) < 0.06) | (days == EXAMPLE_ROW_COUNT + 3)).astype(int)
    weekly = np.array([0.86, 0.82, 0.88, 0.95, 1.14, 1.38, 1.16])[dates.day_of_week]
    level = 200 + 0.04 * days + 24 * np.sin(2 * np.pi * days / 365.25)
    sales = pd.Series(generator.poisson(level * weekly * (1 + 0.45 * promotion)), dtype="Int64")
    columns = {
        translate("date"): dates,
        translate("sales"): sales.where(days < EXAMPLE_ROW_COUNT),
        translate("promotion"): promotion,
    }
    return Upload("example.csv", encode_csv(pd.DataFrame(columns)), is_on_disk=False)
