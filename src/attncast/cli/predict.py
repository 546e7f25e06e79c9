"""`attncast predict`"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from attncast.cli.flags import (
    ArchiveFlag,
    FutureDataFlag,
    GroupByFlag,
    PeriodFlag,
    StatisticFlag,
    add_flags,
    get_totals_options,
)
from attncast.cli.output import validate_table_path, write_file, write_or_print
from attncast.cli.terminal import print_lines
from attncast.config.read_options import ReadOptions

NumberListFlag = Annotated[list[float] | None, Parameter(consume_multiple=True, negative=())]


@add_flags(ReadOptions)
def run_predict(
    model: Path,
    data: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    out: Path | None = None,
    future_data: FutureDataFlag = None,
    horizon: int | None = None,
    level: NumberListFlag = None,
    quantiles: NumberListFlag = None,
    mean: bool | None = None,
    cutoff: str | None = None,
    period: PeriodFlag = None,
    statistic: StatisticFlag = None,
    group_by: GroupByFlag = None,
    archive: ArchiveFlag = None,
    **options: Any,
) -> None:
    """Forecast from a saved model and newer history, with no training.

    Args:
        model: The model file, or the directory of a run.
        data: The whole history, or only the rows since the model was saved.
        out: Write to this .csv, .parquet, .json or .xlsx file, not to standard output.
        horizon: Steps to forecast, if not the model's own.
        level: Coverage of the intervals, in percent.
        quantiles: Quantiles to give in place of intervals.
        mean: Add the mean forecast.
        cutoff: Forecast after this timestamp, ignoring later values.
    """
    from attncast.data.loading import load_newer_rows
    from attncast.evaluation.archive import validate_archive_directory
    from attncast.per_series.model_directory import load_run

    validate_table_path(out, inputs=[model, data, future_data])
    if archive:
        validate_archive_directory(archive)
    forecaster, totals_options = load_run(model), get_totals_options(period, statistic, group_by)
    writes_workbook = out is not None and out.suffix.lower() == ".xlsx"
    source: Any = data
    if data and (writes_workbook or archive):  # read it once for both tables, as it may be standard input
        source = load_newer_rows(data, forecaster.read_options, forecaster.calendar, options)
    options |= {"future": future_data, "horizon": horizon, "cutoff": cutoff}
    options |= {"level": level, "quantiles": quantiles or (), "mean": mean}

    tables = []  # the totals come first, so that a request that they refuse is not archived
    if totals_options or writes_workbook:
        tables.append(forecaster.predict_totals(source, **totals_options, **options))
    if archive or writes_workbook or not totals_options:
        tables.append(forecaster.predict(source, archive=archive, **options))
    print_lines(*dict.fromkeys(note for table in tables for note in table.attrs["notes"]), stderr=True)
    if out and writes_workbook:
        from attncast.forecast_request import load_history
        from attncast.forecaster import Forecaster
        from attncast.report.workbook import encode_forecast_workbook

        history = load_history(forecaster, source)[0] if isinstance(forecaster, Forecaster) else None
        write_file(out, encode_forecast_workbook(tables[1], tables[0], history))
    else:
        write_or_print(out, tables[0])
