"""`attncast score`"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from attncast.cli.flags import NameListFlag, add_flags
from attncast.cli.output import print_written_files
from attncast.cli.summary import print_scores
from attncast.cli.terminal import print_lines
from attncast.config.read_options import ReadOptions
from attncast.translation import translate


@add_flags(ReadOptions)
def run_score(
    archive: Path,
    actuals: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    out: Path = Path("score"),
    period: str | None = None,
    group_by: NameListFlag = None,
    **options: Any,
) -> None:
    """Score archived forecasts against what happened.

    Args:
        archive: The directory that --archive named.
        actuals: A file like the training data, with the values since the forecasts.
        out: The directory for the results.
        period: The frequency of the breakdown by period. Unset: months, or days for data within a day.
        group_by: The id or static columns of the breakdown by group. Unset: each series.
    """
    from attncast.scoring import FILE_NAMES, score_forecasts

    result = score_forecasts(archive, actuals, out, period=period, group_by=group_by, **options)
    print_lines(translate(t"Archived forecasts: {result.forecast_count:,}."), style="bold")
    print_lines(*(f"  {note}" for note in result.notes), "")
    count, scores = len(result.table), result.scores.astype(object).where(result.scores.notna(), None)
    print_scores(translate(t"Error over {count:,} issued values:"), scores.to_dict("index"))
    print_lines(translate(t"Verdict: {result.verdict}"), style="bold")
    print_written_files(out, FILE_NAMES)
