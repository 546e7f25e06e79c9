"""A run's record, printed in the terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from attncast.cli.terminal import print_lines, print_table
from attncast.formatting import METRIC_LABELS, get_coverage_by_level
from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.evaluation.run_record import ModelRunRecord, RunRecord

MIN_SHOWN_WEIGHT = 0.005


def print_summary(record: ModelRunRecord) -> None:
    """What was read, what was chosen and why, the held-out error, and the verdict."""
    data, split = record.data, record.split
    if data.series > 1:
        title = t"Read {data.rows:,} steps in {data.series:,} series, {data.calendar}."
        if data.target:
            title = t"Read {data.rows:,} steps of {data.target} in {data.series:,} series, {data.calendar}."
    elif data.target:
        title = t"Read {data.rows:,} steps of {data.target}, {data.calendar}."
    else:
        title = t"Read {data.rows:,} steps, {data.calendar}."
    print_lines(translate(title), style="bold")

    weights = ", ".join(f"{name} {weight:.0%}" for name, weight in record.blend.items() if weight >= MIN_SHOWN_WEIGHT)
    lines = [*record.notes, *record.plan.reasons]
    if record.log and record.settings.log:
        lines.append(translate("Scale: logarithmic, as given."))
    elif record.log:
        lines.append(translate("Scale: logarithmic, since the spread grows with the level."))
    lines += [
        translate(t"Split: {split.training:,} training, {split.validation:,} validation and {split.test:,} test rows."),
        translate(t"Model: {weights}."),
        record.attention,
    ]
    print_lines(*(f"  {line}" for line in lines), "")
    print_test_scores(record)
    print_verdict(record)


def print_test_scores(record: RunRecord) -> None:
    if origin_count := record.split.test_origins:
        title = t"Error on the test part, over {origin_count:,} forecasts:"
        if record.split.sampled:
            title = t"Error on a sample of the test part, over {origin_count:,} forecasts:"
        print_scores(translate(title), record.scores)


def print_verdict(record: RunRecord) -> None:
    print_lines(translate(t"Verdict: {record.verdict}"), style="bold")
    print_lines(*(f"  [{diagnosis.code}] {diagnosis.message} {diagnosis.advice}" for diagnosis in record.diagnoses))


def print_scores(title: str, scores: Mapping[str, Mapping[str, float | None]]) -> None:
    print_lines(title, style="bold")
    print_table(["", *METRIC_LABELS.values()], ([name, *map(row.get, METRIC_LABELS)] for name, row in scores.items()))
    for level, coverage in get_coverage_by_level(scores.get("forecast", {})).items():
        print_lines("  " + translate(t"The {level}% interval held {coverage:.0f}% of the values."))
    print_lines("")
