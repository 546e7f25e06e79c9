"""`attncast backtest`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from attncast.cli.flags import ALL_GROUPS, ConfigFlag, DataArgument, add_flags
from attncast.cli.output import print_written_files
from attncast.cli.rolling import CutoffsFlag, EveryFlag, SlidingFlag, VintagesFlag, print_folds, print_frame
from attncast.cli.terminal import print_lines, show_progress
from attncast.files import validate_output_paths, write_atomically
from attncast.translation import translate

if TYPE_CHECKING:
    from attncast.evaluation.backtest import BacktestResult

FILE_NAMES = ("backtest.csv", "scores.csv", "by_step.csv", "by_fold.csv", "by_series.csv")
PRINTED_STEPS = 8
PRINTED_COLUMNS = "cutoff$|^origins$|mae$|^mase$|^coverage"


@add_flags(*ALL_GROUPS)
def run_backtest(
    data: DataArgument,
    /,
    *,
    out: Path = Path("backtest"),
    folds: int | None = None,
    refit: bool = True,
    sliding: SlidingFlag = None,
    every: EveryFlag = None,
    cutoffs: CutoffsFlag = None,
    future_data: VintagesFlag = None,
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Evaluate a model from rolling origins.

    Args:
        out: The directory for the results.
        folds: Consecutive parts that the test part is split into. Unset: 3, or one for each cutoff.
        refit: Fit a new model before each fold. Otherwise the first model forecasts all folds.
    """
    from attncast.evaluation.backtest import backtest
    from attncast.io.csv_writer import encode_csv

    paths = [out / name for name in FILE_NAMES]
    validate_output_paths(paths, inputs=[data, future_data, config])
    options |= {"folds": folds, "refit": refit, "sliding": sliding, "every": every, "config": config}
    with show_progress(translate("Backtesting")) as progress:
        result = backtest(data, cutoffs=cutoffs, future_data=future_data, progress=progress, **options)
    breakdowns = (result.scores, result.by_step, result.by_fold, result.by_series)
    tables = result.table, *(frame.reset_index() for frame in breakdowns)
    write_atomically(dict(zip(paths, map(encode_csv, tables), strict=True)))
    _print_result(result)
    print_written_files(out, FILE_NAMES)


def _print_result(result: BacktestResult) -> None:
    by_step = result.by_step
    steps = sorted({round(index * (len(by_step) - 1) / (PRINTED_STEPS - 1)) for index in range(PRINTED_STEPS)})
    print_folds(result.folds, result.notes)
    print_frame(
        translate(t"On a sample of the test part:" if result.trial.is_sample else t"Over all origins:"), result.scores
    )
    print_frame(translate("By step ahead:"), by_step.iloc[steps].filter(regex=PRINTED_COLUMNS))
    print_frame(translate("By fold:"), result.by_fold.filter(regex=PRINTED_COLUMNS))
    print_lines(translate(t"Verdict: {result.verdict}"), style="bold")
