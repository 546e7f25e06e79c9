"""The record of a run, as run.json stores it, and the fingerprints that identify a run's inputs."""

import hashlib
import json
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from attncast.config.settings import Settings
from attncast.data.plan import Plan
from attncast.evaluation.holdout import HoldoutResult
from attncast.evaluation.metrics import Scores

get_version = cache(version)


class Diagnosis(BaseModel, defer_build=True):
    code: str
    message: str  # the evidence
    advice: str


class DataRecord(BaseModel, defer_build=True):
    target: str | None
    time: str | None
    id: str | None
    calendar: str
    frequency: str | None
    series: int
    rows: int
    fingerprint: str


class SplitRecord(BaseModel, defer_build=True):
    """Row counts over all series. A `gap` counts towards the part after it."""

    training: int
    validation: int
    test: int
    test_origins: int
    sampled: bool = False  # not every test row was scored


class RunRecord(BaseModel, defer_build=True):
    """The fields that a shared-model run and a per-series run have in common."""

    verdict: str
    scores: dict[str, Scores]
    data: DataRecord
    diagnoses: list[Diagnosis]
    notes: list[str]
    skipped: dict[str, str]
    split: SplitRecord
    seed: int
    settings: Settings
    versions: dict[str, str]

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)


class ModelRunRecord(RunRecord):
    plan: Plan
    log: bool
    blend: dict[str, float]
    history: dict[str, list[dict[str, int | float | None]]]
    attention: str


def build_run_record(holdout: HoldoutResult, attention_summary: str, diagnoses: list[Diagnosis]) -> ModelRunRecord:
    parsed, panel, _, notes = holdout.dataset
    model, history = holdout.fitted.model, holdout.tested.training_history
    training, known, total = (
        int(rows.sum()) for rows in (holdout.tested.training_rows, holdout.known_rows, panel.lengths)
    )
    digest = hashlib.sha256()
    for array in (panel.starts, panel.bounds, panel.values, panel.covariates):
        digest.update(np.ascontiguousarray(array).data)
    return ModelRunRecord(
        verdict=holdout.trial.verdict().text,
        scores=holdout.trial.scores(),
        data=DataRecord(
            target=parsed.target,
            time=parsed.time,
            id=parsed.id,
            calendar=parsed.calendar.describe(),
            frequency=parsed.calendar.freq,
            series=panel.series_count,
            rows=total,
            fingerprint=f"sha256:{digest.hexdigest()}",
        ),
        diagnoses=diagnoses,
        notes=notes + holdout.forecast.attrs["notes"],
        skipped=holdout.forecast.attrs["skipped"],
        split=SplitRecord(
            training=training,
            validation=known - training,
            test=total - known,
            test_origins=holdout.trial.origins.size,
            sampled=holdout.trial.is_sample,
        ),
        seed=model.settings.seed,
        settings=model.settings,
        versions={"python": platform.python_version()}
        | {name: get_version(name) for name in ("attncast", "torch", "numpy", "pandas")},
        plan=model.plan,
        log=model.specification.transform is not None,
        blend=model.member_weights,
        history={name: [epoch._asdict() for epoch in epochs] for name, epochs in history.items()},
        attention=attention_summary,
    )


def compute_fingerprint(*parts: Any) -> str:
    """A digest of tables, settings and plain values, and of the attncast and torch versions."""
    values = [get_version("attncast"), get_version("torch").partition("+")[0], *map(_to_json_value, parts)]
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def _to_json_value(part: Any) -> Any:
    if isinstance(part, pd.DataFrame):
        as_text = {name: str for name, dtype in part.dtypes.items() if dtype == "object"}  # lists are unhashable
        row_hashes = pd.util.hash_pandas_object(part.astype(as_text), index=False).to_numpy()
        return [list(part.columns), hashlib.sha256(row_hashes.tobytes()).hexdigest()]
    return part.model_dump() if isinstance(part, BaseModel) else part
