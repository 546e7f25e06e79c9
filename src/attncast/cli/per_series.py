"""`attncast forecast --per-series`"""

from pathlib import Path
from typing import Any

from attncast.cli.output import print_written_files
from attncast.cli.summary import print_scores, print_test_scores, print_verdict
from attncast.cli.terminal import print_lines, show_progress
from attncast.translation import translate

FILE_NAMES = ("forecast.csv", "backtest.csv", "run.json", "report.html", "models/")
SHOWN_SERIES_COUNT = 5


def forecast_per_series(
    data: str, out: Path, future_data: str | None, scheduler: str | None, options: dict[str, Any]
) -> None:
    from attncast.per_series.runner import fit_per_series

    with show_progress(translate("Fitting each series")) as progress:
        run = fit_per_series(data, out, future_data=future_data, scheduler=scheduler, progress=progress, **options)
    record, count = run.run_record, len(run.run_record.series)
    print_lines(translate(t"Read {record.data.rows:,} steps in {record.data.series:,} series."), style="bold")
    models = (
        t"Models: {count:,}, {run.resumed:,} of them from an earlier run." if run.resumed else t"Models: {count:,}."
    )
    horizon = t"Horizon: {record.settings.horizon}."
    print_lines(*(f"  {line}" for line in (*record.notes, translate(models), translate(horizon))), "")
    print_test_scores(record)
    scores = {series_id: series.scores["forecast"] for series_id, series in record.series.items()}
    mases = {series_id: mase for series_id, row in scores.items() if (mase := row["mase"]) is not None}
    if worst := sorted(mases, key=lambda series_id: -mases[series_id])[:SHOWN_SERIES_COUNT]:
        print_scores(translate("The series with the highest MASE:"), {key: scores[key] for key in worst})
    print_verdict(record)
    file_names = [*FILE_NAMES, *["totals.csv"] * (run.totals is not None)]
    print_written_files(out, file_names, ["model.safetensors", "figures/", "totals.csv"])
