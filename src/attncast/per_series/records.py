"""The record of a per-series run, as run.json holds it."""

from collections import defaultdict

import pandas as pd
from pydantic import BaseModel

from attncast.data.dataset import Dataset
from attncast.data.plan import Plan
from attncast.evaluation.backtest_forecasts import BacktestForecasts
from attncast.evaluation.metrics import Scores
from attncast.evaluation.run_record import Diagnosis, ModelRunRecord, RunRecord, SplitRecord, compute_fingerprint
from attncast.per_series.model_directory import MODEL_DIRECTORY
from attncast.translation import translate


class SeriesRecord(BaseModel):
    """The fields of a `ModelRunRecord` that differ between series."""

    model: str  # its file, relative to the output directory
    verdict: str
    scores: dict[str, Scores]
    notes: list[str]
    split: SplitRecord
    plan: Plan
    log: bool
    blend: dict[str, float]
    diagnoses: list[Diagnosis]


class PerSeriesRunRecord(RunRecord):
    series: dict[str, SeriesRecord]


def merge_records(
    records: dict[str, ModelRunRecord],
    files: dict[str, str],
    dataset: Dataset,
    backtest: BacktestForecasts,
    forecast: pd.DataFrame,
) -> PerSeriesRunRecord:
    first, panel = next(iter(records.values())), dataset.panel
    fingerprint = compute_fingerprint([record.data.fingerprint for record in records.values()])
    data = {"series": panel.series_count, "rows": int(panel.lengths.sum()), "fingerprint": fingerprint}
    split = {name: sum(getattr(record.split, name) for record in records.values()) for name, _ in first.split}
    return PerSeriesRunRecord(
        verdict=backtest.verdict().text,
        scores=backtest.scores(),
        data=first.data.model_copy(update=data),
        diagnoses=_merge_diagnoses(records),
        notes=dataset.notes + forecast.attrs["notes"],
        skipped=forecast.attrs["skipped"],
        split=SplitRecord.model_validate(
            split | {"test_origins": backtest.origins.size, "sampled": backtest.is_sample}
        ),
        seed=first.seed,
        settings=first.settings,
        versions=first.versions,
        series={
            key: SeriesRecord(model=f"{MODEL_DIRECTORY}/{files[key]}", **dict(record))
            for key, record in records.items()
        },
    )


def _merge_diagnoses(records: dict[str, ModelRunRecord]) -> list[Diagnosis]:
    """Each code once, with the number of series that have it and the first one's message."""
    by_code = defaultdict(list)
    for series_id, record in records.items():
        for diagnosis in record.diagnoses:
            by_code[diagnosis.code].append((series_id, diagnosis))
    merged = []
    for matches in by_code.values():
        (series_id, diagnosis), count, total = matches[0], len(matches), len(records)
        message = translate(t"In {count:,} of {total:,} series. For {series_id!r}: {diagnosis.message}")
        merged.append(diagnosis.model_copy(update={"message": message}))
    return merged
