"""`attncast compare`"""

from pathlib import Path
from typing import Any, Literal

from attncast.cli.flags import ALL_GROUPS, ConfigFlag, DataArgument, NameListFlag, add_flags
from attncast.cli.output import print_written_files
from attncast.cli.rolling import CutoffsFlag, EveryFlag, SlidingFlag, VintagesFlag, print_folds, print_frame
from attncast.cli.terminal import print_lines, show_progress
from attncast.files import validate_output_paths, write_atomically
from attncast.formatting import format_p_value
from attncast.translation import translate

TABLE_FILES = ("compare.csv", "runs.csv", "forecasts.csv")
CHECKPOINT_DIRECTORY = "checkpoints"


@add_flags(*ALL_GROUPS, exclude=["model"])
def run_compare(
    data: DataArgument,
    /,
    *,
    out: Path = Path("compare"),
    models: NameListFlag = None,
    vary: NameListFlag = None,
    seeds: int = 3,
    figures: Literal["png", "svg", "pdf"] | None = None,
    folds: int = 1,
    sliding: SlidingFlag = None,
    every: EveryFlag = None,
    cutoffs: CutoffsFlag = None,
    future_data: VintagesFlag = None,
    workers: int | None = None,
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Compare models and settings on the same origins, and write the study.

    Args:
        out: The directory for the results. After an interruption, the same command resumes.
        models: Model names, svr, random-forest or recipe:NAME. Unset: arima, ets and attncast's main models.
        vary: A setting and its values, such as window=48,168, to cross with the models. Repeatable.
        seeds: Runs of each network.
        figures: Also write every figure of the report, under figures/.
        folds: Consecutive parts that the test part is split into.
        workers: Processes to run in. Unset: one for each core.
    """
    from attncast.evaluation import comparison
    from attncast.io.csv_writer import encode_csv
    from attncast.report.study import STUDY_FILES, Study

    file_names = (*TABLE_FILES, *STUDY_FILES)
    validate_output_paths([out / name for name in file_names], inputs=[data, future_data, config])
    options |= {"seeds": seeds, "folds": folds, "sliding": sliding, "every": every, "cutoffs": cutoffs}
    options |= {"future_data": future_data, "workers": workers, "config": config}
    if models:
        options["models"] = models
    with show_progress(translate("Comparing")) as progress:
        result = comparison.compare(
            data, vary=vary or (), checkpoint_directory=out / CHECKPOINT_DIRECTORY, progress=progress, **options
        )
    tables = zip(TABLE_FILES, (result.table.reset_index(), result.runs, result.forecasts), strict=True)
    files = {name: encode_csv(table) for name, table in tables} | Study(result).files(figures)
    write_atomically({out / name: content for name, content in files.items()})

    table = result.table.loc[:, "error":"seconds"].round({"seconds": 1})
    table["p"] = table["p"].astype(float).map(format_p_value)
    print_folds(result.folds, result.notes)
    if result.backtest.is_sample:
        title = t"Error on a sample of the test part, and its spread between seeds:"
    else:
        title = t"Error, and its spread between seeds:"
    print_frame(translate(title), table.rename(columns={"error": result.error_name}))
    print_lines(translate(t"Verdict: {result.verdict}"), style="bold")
    print_written_files(out, [*file_names, *["figures/"] * bool(figures)], ["figures/"])
