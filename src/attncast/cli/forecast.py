"""`attncast forecast`"""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from attncast.cli.flags import (
    ALL_GROUPS,
    ArchiveFlag,
    ConfigFlag,
    DataArgument,
    FutureDataFlag,
    GroupByFlag,
    PeriodFlag,
    StatisticFlag,
    add_flags,
    get_totals_options,
)
from attncast.cli.output import print_written_files
from attncast.cli.summary import print_summary
from attncast.cli.terminal import show_progress
from attncast.errors import DataError
from attncast.files import validate_output_paths, write_atomically
from attncast.translation import translate

FILE_NAMES = ("forecast.csv", "backtest.csv", "model.safetensors", "run.json", "report.html")
TOTALS_NAME = "totals.csv"
OPTIONAL_NAMES = (TOTALS_NAME, "figures/", "models/")


@add_flags(*ALL_GROUPS)
def run_forecast(
    data: DataArgument,
    /,
    *,
    out: Path = Path("run"),
    figures: Literal["png", "svg", "pdf"] | None = None,
    future_data: FutureDataFlag = None,
    per_series: Annotated[bool, Parameter(negative=())] = False,
    scheduler: str | None = None,
    period: PeriodFlag = None,
    statistic: StatisticFlag = None,
    group_by: GroupByFlag = None,
    archive: ArchiveFlag = None,
    config: ConfigFlag = None,
    **options: Any,
) -> None:
    """Train on a file, test the model against naive forecasts, and forecast.

    Args:
        out: The directory for the results.
        figures: Also write every figure of the report, with attention.csv and history.csv, under figures/.
        per_series: Fit one model for each series, on all local cores.
        scheduler: Fit one model for each series, on the Dask cluster at this address.
    """
    from attncast.evaluation.archive import validate_archive_directory

    totals_options, options = get_totals_options(period, statistic, group_by), options | {"config": config}
    if archive:
        validate_archive_directory(archive)
    if not (per_series or scheduler):
        _forecast_shared(data, out, future_data, figures, archive, totals_options, options)
        return

    from attncast.cli.per_series import forecast_per_series
    from attncast.per_series.model_directory import load_per_series

    if figures:
        raise DataError("--figures draws the report of one shared model, so it cannot go with --per-series.")
    forecast_per_series(data, out, future_data, scheduler, options | totals_options)
    if archive:
        load_per_series(out).predict(future=future_data, archive=archive)


def _forecast_shared(
    data: Any,
    out: Path,
    future_data: str | None,
    figures: str | None,
    archive: Path | None,
    totals_options: dict[str, Any],
    options: dict[str, Any],
) -> None:
    from attncast.data.loading import load_dataset
    from attncast.evaluation.archive import archive_forecast
    from attncast.evaluation.backtest_forecasts import get_default_id
    from attncast.forecaster import Forecaster
    from attncast.io.csv_writer import encode_csv
    from attncast.planning import TotalsSpec

    file_names = [*FILE_NAMES, *[TOTALS_NAME] * bool(totals_options)]
    figure_names = [f"figures/{name}" for name in (f"forecast.{figures}", "attention.csv", "history.csv") if figures]
    validate_output_paths(
        [out / name for name in file_names + figure_names], inputs=[data, future_data, options["config"]]
    )
    forecaster = Forecaster(**options)
    if totals_options:  # refuse them before training
        dataset = load_dataset(data, forecaster.settings, forecaster.read_options)
        TotalsSpec.from_arguments(**totals_options).validate_panel(dataset.panel)
        data = dataset.parsed
    with show_progress(translate("Training")) as progress:
        holdout = forecaster.evaluate(data, future=future_data, progress=progress)
    report = forecaster.report(**totals_options)
    contents: list[bytes | str] = [
        encode_csv(holdout.forecast),
        encode_csv(holdout.trial.to_frame(get_default_id(holdout.dataset))),
        forecaster.to_bytes(),
        report.record.to_json(),
        report.html(),
        *([encode_csv(report.totals[1])] if report.totals else []),
    ]
    files = {out / name: content for name, content in zip(file_names, contents, strict=True)}
    if figures:
        files |= {out / "figures" / name: content for name, content in report.files(figures).items()}
        file_names.append("figures/")
    write_atomically(files)
    if archive:
        archive_forecast(archive, holdout.forecast, holdout.fitted, holdout.forecast_input, forecaster.read_options)

    print_summary(report.record)
    print_written_files(out, file_names, OPTIONAL_NAMES)
