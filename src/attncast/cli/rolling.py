"""The flags and the output that `backtest`, `compare` and `tune` share."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from attncast.cli.terminal import print_lines, print_table
from attncast.formatting import METRIC_LABELS
from attncast.translation import translate

if TYPE_CHECKING:
    import pandas as pd

    from attncast.evaluation.folds import Folds

SlidingFlag = Annotated[int | None, Parameter(help="Train on only this many rows before each fold. Unset: on all.")]
EveryFlag = Annotated[int | None, Parameter(help="Steps between origins. Unset: evenly spread over the test part.")]
CutoffsFlag = Annotated[
    list[str] | None, Parameter(help="Forecast after each of these timestamps.", consume_multiple=True, negative=())
]
VintagesFlag = Annotated[str | None, Parameter(help="A table of the known-ahead columns as known at each cutoff.")]


def print_folds(folds: Folds, notes: list[str]) -> None:
    parsed, panel, *_ = folds.dataset
    value_count, calendar = parsed.frame["y"].count(), panel.calendar.describe()
    if panel.series_count > 1:
        title = t"Read {value_count:,} values in {panel.series_count:,} series, {calendar}."
    else:
        title = t"Read {value_count:,} values, {calendar}."
    print_lines(translate(title), style="bold")
    origins = translate(t"Origins: {folds.origins.size:,}.")
    print_lines(*(f"  {line}" for line in (*notes, *folds.plan.reasons[:2], origins)), "")


def print_frame(title: str, frame: pd.DataFrame) -> None:
    time_columns = frame.select_dtypes(["datetime", "datetimetz"]).columns
    frame = frame.astype(dict.fromkeys(time_columns, str)).reset_index().astype(object)
    print_lines(title, style="bold")
    headers = [METRIC_LABELS.get(name, name.replace("_", " ").replace("-mae", " MAE")) for name in frame.columns]
    print_table(headers, frame.where(frame.notna(), None).itertuples(index=False))
    print_lines("")
