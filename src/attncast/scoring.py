"""The review of issued forecasts, and the files that it writes."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from attncast.config.keywords import ReadKeywords
from attncast.evaluation.archive import read_archive
from attncast.evaluation.scoring import ScoreResult, score_archive
from attncast.files import validate_output_paths, write_atomically
from attncast.io.csv_writer import encode_csv
from attncast.report import ScoreReport
from attncast.runtime import isolate_call
from attncast.translation import Language

FILE_NAMES = ("scores.csv", "by_step.csv", "by_period.csv", "by_group.csv", "scored.csv", "report.html")


@isolate_call
def score_forecasts(
    archive: str | PathLike[str],
    actuals: Any,
    out: str | PathLike[str] | None = None,
    *,
    period: str | None = None,
    group_by: str | Sequence[str] | None = None,
    language: Language | None = None,
    **read_options: Unpack[ReadKeywords],
) -> ScoreResult:
    """Score the forecasts that `predict(archive=)` stored against what happened, beside the naive forecasts.

    Args:
        archive: The directory of issued forecasts.
        actuals: A file or table like the training data. Its values are final: they override any seen earlier.
        out: A directory for the report and the tables. Unset: nothing is written.
        period: The frequency of `by_period`, such as "W". Unset: months, or days for data within a day.
        group_by: The id or static columns of `by_group`, or "all". Unset: each series.
        language: Of the notes and the report. Unset: the locale's.
        **read_options: Overrides of the options with which the training data was read.
    """
    paths = [Path(out, name) for name in FILE_NAMES] if out else []
    validate_output_paths(paths, [actuals])
    result = score_archive(read_archive(archive), actuals, period, group_by, read_options)
    if paths:
        breakdowns = (result.scores, result.by_step, result.by_period, result.by_group)
        contents = [encode_csv(table) for table in (*(frame.reset_index() for frame in breakdowns), result.table)]
        write_atomically(dict(zip(paths, [*contents, ScoreReport(result).html().encode()], strict=True)))
    return result
