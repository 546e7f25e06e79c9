"""Scoring issued forecasts against what happened, beside the naive forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from attncast.calendar import Calendar
from attncast.calendar.timestamps import DAY
from attncast.data.history import join_history
from attncast.data.loading import load_newer_rows
from attncast.data.panel import MAX_POSITION, Origins
from attncast.data.windows import cut_values
from attncast.display import Displayable
from attncast.errors import DataError
from attncast.evaluation.archive import Archive, ArchiveHeader
from attncast.evaluation.metrics import ScoredValues
from attncast.evaluation.verdict import Verdict, build_verdict
from attncast.formatting import format_list
from attncast.planning import TotalsSpec
from attncast.planning.groups import get_group_keys
from attncast.planning.periods import build_period_calendar
from attncast.translation import translate


@dataclass(frozen=True, repr=False)
class ScoreResult(Displayable):
    """Every issued value counts once, so a date that two forecasts covered counts twice."""

    table: pd.DataFrame  # the scored values: unique_id, ds, cutoff, y, step, then the forecasts
    scores: pd.DataFrame  # one row for `forecast`, then one for each naive forecast
    by_step: pd.DataFrame
    by_period: pd.DataFrame
    by_group: pd.DataFrame  # the highest error first
    baselines: dict[str, str]  # the label of each naive forecast's column
    best_baseline: str
    verdict: str
    notes: list[str]
    target: str | None
    calendar: Calendar
    forecast_count: int

    def __repr__(self) -> str:
        return f"{self.scores.round(3)}\n{self.verdict}"


def score_archive(
    archive: Archive,
    actuals: Any,
    period: str | None = None,
    group_by: str | Sequence[str] | None = None,
    overrides: Mapping[str, Any] = {},
) -> ScoreResult:
    """`actuals` are read like newer rows for the model, with `overrides` of its read options."""
    header, history = archive.header, archive.history
    spec = TotalsSpec.from_arguments(period or _choose_period(header.calendar), group_by=group_by)
    spec.validate_panel(history)
    values, notes = _read_actuals(archive, actuals, overrides)
    if archive.hindcast_count:
        notes.append(
            translate(
                t"{archive.hindcast_count:,} of the forecasts came from a model that had learned from rows after "
                t"their cutoff, so their scores are too good."
            )
        )
    table = archive.table.assign(y=values)[~np.isnan(values)].reset_index(drop=True)
    table["series"] = 0 if history.ids is None else history.ids.get_indexer(table["unique_id"])
    target = header.table_schema.target
    if history.ids is None:
        table["unique_id"] = target or "y"

    periods = table["ds"]
    if spec.period:
        calendar = build_period_calendar(spec.period, header.calendar)
        periods = calendar.to_timestamps(calendar.bin_ticks(calendar.to_ticks(periods)))
    groups = table["unique_id"]
    if history.ids is not None:
        groups = get_group_keys(history, spec.group_by)["unique_id"].to_numpy()[table["series"]]

    names = list(header.baselines)
    interval_names = [name for name in table if name.startswith("forecast")]
    forecasts = {name: table[name].to_numpy() for name in (*interval_names, *names)}
    scored = ScoredValues(table["y"].to_numpy(), forecasts, table["mase_scale"].to_numpy(), table["series"].to_numpy())
    scores = pd.DataFrame.from_dict(scored.compute_scores(["forecast", *names]), "index", float).rename_axis("model")
    scores.insert(0, "count", len(table))

    def score_groups(labels: Any, name: str) -> pd.DataFrame:
        breakdown = scored.compute_breakdown(index := pd.Index(labels, name=name), names)
        breakdown.insert(0, "count", index.value_counts())
        return breakdown

    verdict = _judge_forecasts(table, header)
    quantile_names = [name for name in table if name.startswith("0.")]
    return ScoreResult(
        table=table[["unique_id", "ds", "cutoff", "y", "step", *interval_names, *quantile_names, *names]],
        scores=scores,
        by_step=score_groups(table["step"], "step"),
        by_period=score_groups(periods, "period"),
        by_group=score_groups(groups, "group").sort_values("mae", ascending=False),
        baselines={name: baseline.label for name, baseline in header.baselines.items()},
        best_baseline=str(verdict.baseline),
        verdict=verdict.text,
        notes=notes,
        target=target,
        calendar=header.calendar,
        forecast_count=archive.forecast_count,
    )


def _choose_period(calendar: Calendar) -> str | None:
    """Days for data within a day, months up to weekly data, and otherwise the steps themselves."""
    if not calendar.is_dated or calendar.duration > 7 * DAY:
        return None
    return "D" if calendar.duration < DAY else "MS"


def _read_actuals(archive: Archive, actuals: Any, overrides: Mapping[str, Any]) -> tuple[np.ndarray, list[str]]:
    """The actual value for each row of the archive, NaN if there is none, and notes on those that are missing."""
    table, header, history, *_ = archive
    parsed = load_newer_rows(actuals, header.read_options, header.calendar, overrides)
    panel, _ = join_history(history, parsed, (), MAX_POSITION)
    series = np.zeros(len(table), int)
    if history.ids is not None:
        if panel.ids is None and history.series_count > 1:
            raise DataError("The actuals need the column that tells the series apart. Name it with --id.")
        series = history.match_series(panel)[history.ids.get_indexer(table["unique_id"])]
    elif panel.series_count > 1:
        raise DataError(t"The forecasts are of one series, and the actuals hold {panel.series_count:,}.")
    rows = panel.calendar.to_positions(table["ds"]) - panel.starts[series]
    values = np.where(series >= 0, cut_values(panel, Origins(np.maximum(series, 0), rows), 1)[:, 0], np.nan)

    is_missing, notes = np.isnan(values), list(parsed.notes)
    if is_missing.all():
        first, last = table["ds"].min(), table["ds"].max()
        raise DataError(t"The actuals hold no value for the archived forecasts' series from {first} to {last}.")
    if is_missing.any():
        missing_count, count = is_missing.sum(), len(values)
        notes.append(translate(t"{missing_count:,} of {count:,} issued values have no actual, and are not scored."))
    if len(absent := pd.Index(table["unique_id"].unique()).difference(table["unique_id"][~is_missing].unique())):
        absent_names = format_list(absent)
        notes.append(translate(t"No actuals for the series {absent_names}."))
    return values, notes


def _judge_forecasts(table: pd.DataFrame, header: ArchiveHeader) -> Verdict:
    power = 2 if header.is_intermittent else 1
    losses = {
        name: (table[name] - table["y"]).abs().to_numpy()[:, None] ** power for name in ("forecast", *header.baselines)
    }
    origins = Origins(table["series"].to_numpy(), header.calendar.to_positions(table["cutoff"]))
    return build_verdict(losses, header.baselines, origins, table["step"].max(), header.is_intermittent)
