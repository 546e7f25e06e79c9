"""The backtest: rolling origins in consecutive folds, each forecast by a model fitted on the rows before the fold."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from attncast.config.settings import ConfigGroup, Settings, declare_setting
from attncast.data.dataset import Dataset, encode_covariates
from attncast.data.panel import Origins, Panel
from attncast.data.plan import Plan, choose_plan
from attncast.data.splits import MIN_TRAINING_ROWS
from attncast.errors import DataError
from attncast.evaluation.backtest_forecasts import BacktestForecasts, build_backtest_forecasts
from attncast.evaluation.splitting import (
    FoldSplit,
    Partition,
    assign_folds,
    parse_cutoffs,
    partition_dataset,
    place_origins,
    select_origins,
)
from attncast.evaluation.vintages import Vintages
from attncast.pipeline.fit import FitResult, fit_model
from attncast.pipeline.forecast_table import format_series_list
from attncast.pipeline.predict import predict_columns
from attncast.pipeline.quantiles import QuantileColumns
from attncast.pipeline.trainer import Progress, ignore_progress
from attncast.translation import translate

type Columns = Mapping[str, np.ndarray]  # each shaped (origins, output_length)
type Predictor = Callable[[Panel, Origins], Columns]
type Fitter = Callable[[Dataset, Progress], Predictor]  # receives the training rows only


class BacktestConfig(ConfigGroup):
    folds: int | None = declare_setting(1, "Parts of the test part. Unset: one for each cutoff.", ge=1, le=1000)
    refit: bool = declare_setting(True, "Fit a new model before each fold.")
    sliding: int | None = declare_setting(None, "Training rows of each series. Unset: all.", ge=MIN_TRAINING_ROWS)
    every: int | None = declare_setting(None, "Steps between origins.", ge=1)


@dataclass(frozen=True, repr=False)
class Folds:
    dataset: Dataset  # with the categories of the first split's training rows
    settings: Settings
    plan: Plan  # from the rows before the first fold; it fixes the horizon and the baselines for all folds
    origins: Origins
    fold_numbers: np.ndarray  # (origins,) from 1
    test_starts: np.ndarray  # (series,)
    splits: list[FoldSplit]
    vintages: Vintages | None = None

    @property
    def notes(self) -> list[str]:
        panel, notes = self.dataset.panel, list(self.dataset.notes)
        if len(untested := np.setdiff1d(np.arange(panel.series_count), self.origins.series)):
            series = format_series_list(panel, untested)
            notes.append(translate(t"{series}: too few values in the test part to be tested."))
        return notes

    def run_backtest(self, settings: Settings, progress: Progress) -> BacktestForecasts:
        """Each fold chooses its own plan, for the horizon of the first."""
        settings = settings.model_copy(update={"horizon": self.plan.horizon})
        return self.add_baselines(self.forecast_with_ensemble(settings, progress)[0])

    def forecast_with_ensemble(
        self, settings: Settings, progress: Progress, plan: Plan | None = None
    ) -> tuple[Columns, FitResult]:
        """The forecasts of attncast's own model, and its last fit."""
        fits: list[FitResult] = []

        def fit_ensemble(training: Dataset, fit_progress: Progress) -> Predictor:
            training_progress, forecast_progress = (scale_progress(fit_progress, half, 2) for half in range(2))
            fits[:] = [fit_model(training.panel, settings, training.covariates, plan, training_progress)]
            columns = QuantileColumns.from_settings(settings)
            return partial(predict_columns, fits[0].model, columns=columns, progress=forecast_progress)

        return self.forecast_origins(fit_ensemble, settings, progress), fits[0]

    def forecast_origins(self, fit: Fitter, settings: Settings, progress: Progress = ignore_progress) -> Columns:
        """Call `fit` on each split's training rows, and its result on that split's origins."""
        parts, order = [], []
        for index, split in enumerate(self.splits):
            dataset = self._encode_dataset(split, settings)
            fit_progress = scale_progress(progress, index, len(self.splits))
            predict = fit(dataset._replace(panel=self._get_training_panel(dataset.panel, split)), fit_progress)
            for panel, indices in self._iterate_inputs(dataset, np.flatnonzero(split.origin_mask)):
                parts.append(predict(panel, self.origins.take(indices)))
                order.append(indices)
            fit_progress(1)
        restored = np.concatenate(order).argsort()
        return {name: np.concatenate([part[name] for part in parts])[restored] for name in parts[0]}

    def trains_networks(self, settings: Settings) -> bool:
        """Whether `run_backtest` would train a network in any fold. Nothing else depends on the seed."""
        settings = settings.model_copy(update={"horizon": self.plan.horizon})
        panels = (self._get_training_panel(self.dataset.panel, split) for split in reversed(self.splits))
        return any(choose_plan(panel, settings).network_count for panel in panels)

    def add_baselines(self, columns: Columns) -> BacktestForecasts:
        panel = self.dataset.panel
        return build_backtest_forecasts(columns, self.plan, panel, self.origins, self.test_starts, self.settings.gap)

    def keep_origins(self, mask: np.ndarray) -> Self:
        splits = [split._replace(origin_mask=split.origin_mask[mask]) for split in self.splits]
        splits = splits[:1] + [split for split in splits[1:] if split.origin_mask.any()]
        return replace(self, origins=self.origins.take(mask), fold_numbers=self.fold_numbers[mask], splits=splits)

    def validate_origins(self) -> None:
        panel, origins = self.dataset.panel, self.origins
        if not (origins.rows + self.plan.lead <= panel.lengths[origins.series]).any():
            step_count = np.diff(panel.bounds).max()
            raise DataError(
                t"No rows are left to score: the longest series has {step_count:,} steps. "
                t"Give more rows, a larger test share in `split`, or a smaller `gap` or `lead`."
            )

    def _encode_dataset(self, split: FoldSplit, settings: Settings) -> Dataset:
        """The dataset with the covariates of `settings`, and the categories of the rows before `split.stop`."""
        is_encoded = split is self.splits[0] or not _has_categories(self.dataset)
        if is_encoded and _get_covariate_names(settings) == _get_covariate_names(self.settings):
            return self.dataset
        return _encode_known_rows(self.dataset, settings, split.stop)

    def _get_training_panel(self, panel: Panel, split: FoldSplit) -> Panel:
        if self.vintages:  # the last training windows must not read the actual covariates after the cutoff
            return panel.slice_rows(split.start, split.stop)
        known = panel.mask_from(split.stop)
        return known.slice_rows(split.start, np.diff(panel.bounds)) if split.start.any() else known

    def _iterate_inputs(self, dataset: Dataset, indices: np.ndarray) -> Iterable[tuple[Panel, np.ndarray]]:
        """The panels to forecast from, each with the indices of its origins."""
        if self.vintages is None or not len(indices):
            yield dataset.panel, indices
            return
        positions = dataset.panel.to_positions(self.origins.take(indices))
        for position in np.unique(positions):
            group = indices[positions == position]
            yield self.vintages.build_panel(dataset, self.origins.take(group), self.plan.output_length), group


def scale_progress(progress: Progress, job_index: int, job_count: int) -> Progress:
    """The progress callback for one of `job_count` equal jobs."""
    return lambda fraction: progress((job_index + fraction) / job_count)


def split_test_part(
    dataset: Dataset, settings: Settings, config: BacktestConfig, cutoffs: Any = None, future_data: Any = None
) -> Folds:
    """The folds of a backtest. The origins are at `cutoffs`, or at those of `future_data`, or evenly spread."""
    panel, vintages = dataset.panel, None if future_data is None else Vintages.read(future_data, dataset)
    if cutoffs is not None:
        if config.every or settings.test_start is not None or not np.size(cutoffs):
            raise DataError("cutoffs takes at least one timestamp, and cannot go with `every` or `test_start`.")
        positions = parse_cutoffs(panel.calendar, cutoffs if np.ndim(cutoffs) else [cutoffs])
        partition = partition_dataset(dataset, settings, positions[0])
        origins = place_origins(panel, positions, partition.plan)
        unused = np.setdiff1d(positions, panel.to_positions(origins))
        for cutoff in panel.calendar.to_timestamps(unused - 1).astype(str):
            raise DataError(t"cutoffs holds {cutoff}, after which no row is left to score.")
    else:
        partition = partition_dataset(dataset, settings, refits=config.refit and config.folds != 1)
        first_rows = partition.test_starts + settings.gap
        if vintages and not config.every:
            origins = place_origins(panel, vintages.positions, partition.plan)
            origins = origins.take(origins.rows >= first_rows[origins.series])
            if not origins.size:
                raise DataError("No cutoff of future_data lies in the test part. Give `cutoffs` or `test_start`.")
        else:
            origins = select_origins(panel, first_rows, partition.plan, config.every)
    return replace(build_folds(dataset, settings, partition, origins, config), vintages=vintages)


def build_folds(
    dataset: Dataset, settings: Settings, partition: Partition, origins: Origins, config: BacktestConfig
) -> Folds:
    fold_indices, stops = assign_folds(dataset.panel, partition, origins, settings.gap, config.folds)
    splits = []
    for index, stop in enumerate(stops[: None if config.refit else 1] or [partition.training_stops]):
        stop = np.clip(stop, 0, dataset.panel.lengths)
        start = np.maximum(stop - (config.sliding or stop), 0)
        splits.append(FoldSplit(start, stop, (fold_indices == index) | (not config.refit)))
    if _has_categories(dataset):
        dataset = _encode_known_rows(dataset, settings, splits[0].stop)
    return Folds(dataset, settings, partition.plan, origins, fold_indices + 1, partition.test_starts, splits)


def _encode_known_rows(dataset: Dataset, settings: Settings, known_rows: np.ndarray) -> Dataset:
    """`encode_covariates`, with masked rows kept masked."""
    encoded = encode_covariates(dataset, settings, known_rows)
    return encoded._replace(panel=encoded.panel.mask_from(dataset.panel.lengths))


def _has_categories(dataset: Dataset) -> bool:
    return any(covariate.categories is not None for covariate in dataset.covariates)


def _get_covariate_names(settings: Settings) -> tuple[tuple[str, ...], ...]:
    return settings.future, settings.past, settings.static, settings.categorical
