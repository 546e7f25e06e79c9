"""`attncast tune`"""

from pathlib import Path
from typing import Any

from attncast.cli.flags import ALL_GROUPS, ConfigFlag, DataArgument, add_flags
from attncast.cli.rolling import print_folds, print_frame
from attncast.cli.terminal import print_lines, show_progress
from attncast.files import validate_output_paths
from attncast.translation import translate

PRINTED_TRIALS = 5


@add_flags(*ALL_GROUPS)
def run_tune(
    data: DataArgument,
    /,
    *,
    out: Path = Path("tuned.toml"),
    time_limit: float = 120,
    trials: int | None = None,
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Search for better settings, on validation only. Settings given as flags are held fixed.

    Args:
        out: The TOML file for the best settings. The trials are saved beside it, so the same command resumes.
        time_limit: Seconds for this search.
        trials: Stop at this many trials, counting those of earlier runs.
    """
    from attncast.evaluation import tuning

    state_path = tuning.get_state_path(out)
    validate_output_paths([out, state_path], inputs=[data, config])
    options |= {"out": out, "time_limit": time_limit, "trials": trials, "config": config}
    with show_progress(translate("Tuning")) as progress:
        result = tuning.tune(data, progress=progress, **options)
    resumed = [translate(t"Resumed after {result.resumed:,} earlier trials.")] if result.resumed else []
    print_folds(result.folds, result.folds.notes + resumed)
    table = result.trials.loc[sorted({0, *result.trials.nsmallest(PRINTED_TRIALS, "error").index})]
    table = table.sort_values("error").round({"seconds": 1}).rename(columns={"error": result.error_name})
    print_frame(translate("The best trials on the validation part; trial 0 has the starting settings:"), table)
    print_lines(result.verdict, style="bold")
    if result.changes:
        command = f"attncast backtest DATA --config {out}"
        print_lines(translate(t"Part of such a gain is chance. Check it on the test part: {command}"))
    print_lines(translate(t"Wrote {out} and {state_path}"))
