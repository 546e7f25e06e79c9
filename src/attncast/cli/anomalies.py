"""`attncast anomalies`"""

from pathlib import Path
from typing import Any

from attncast.cli.flags import ALL_GROUPS, ConfigFlag, DataArgument, add_flags
from attncast.cli.output import validate_table_path, write_or_print
from attncast.cli.terminal import print_lines, show_progress
from attncast.translation import translate


@add_flags(*ALL_GROUPS, exclude=("horizon", "lead", "mean"))
def run_anomalies(
    data: DataArgument, /, *, out: Path | None = None, threshold: float = 4.0, config: ConfigFlag = None, **options: Any
) -> None:
    """List the rows that lie far from their one-step forecast.

    Args:
        out: Write the rows to this file, not to standard output.
        threshold: How many standard deviations from its forecast make a row an anomaly.
    """
    from attncast.anomaly_detection import find_anomalies

    validate_table_path(out, inputs=[data, config])
    with show_progress(translate("Training")) as progress:
        table = find_anomalies(data, threshold=threshold, progress=progress, config=config, **options)
    anomaly_count, row_count = len(table), table.attrs["judged"]
    summary = t"Anomalies: {anomaly_count:,} of {row_count:,} rows judged, over {threshold:g} standard deviations out."
    print_lines(*table.attrs["notes"], translate(summary), stderr=True)
    write_or_print(out, table)
