"""`attncast inspect`"""

import os
from json import dumps
from string.templatelib import Template
from types import SimpleNamespace
from typing import Any

from rich.cells import set_cell_size

from attncast.cli.flags import DataArgument, add_flags
from attncast.cli.terminal import print_lines
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import validate_config
from attncast.formatting import format_number
from attncast.translation import translate


@add_flags(ReadOptions)
def run_inspect(data: DataArgument, /, *, horizon: int | None = None, json: bool = False, **options: Any) -> None:
    """Show how a file is read, with no training.

    Args:
        horizon: The steps ahead to choose a window for.
        json: Print the findings as JSON.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting NumPy's threads costs more than they save here
    summary = _build_summary(
        data, validate_config(ReadOptions, options), validate_config(Settings, {"horizon": horizon})
    )
    if json:
        print(dumps(summary, indent=2))
    else:
        lines = _format_summary(summary).items()
        print_lines(*(set_cell_size(translate(label), 10) + text for label, text in lines), *summary["notes"])


def _build_summary(data: str, options: ReadOptions, settings: Settings) -> dict[str, Any]:
    from attncast.calendar.timestamps import format_timestamp
    from attncast.data.panel import build_panel
    from attncast.data.plan import choose_plan_and_split
    from attncast.data.profile import compute_profile
    from attncast.io import read_table

    parsed = read_table(data, options, covariates=())
    frame, calendar = parsed.frame, parsed.calendar
    panel = build_panel(frame, calendar)
    plan, _ = choose_plan_and_split(panel, settings)
    return {
        "target": parsed.target,
        "additive": parsed.schema.is_additive,
        "aggregate": parsed.schema.aggregate,
        "absent_is_zero": parsed.schema.absent_is_zero,
        "unit": parsed.schema.unit or None,
        "time": parsed.time,
        "id": parsed.id,
        "columns": [name for name in frame if name not in ("unique_id", "ds", "y")],
        "rows": len(frame),
        "series": panel.series_count,
        "first": format_timestamp(frame["ds"].min()),
        "last": format_timestamp(frame["ds"].max()),
        "frequency": calendar.freq,
        "calendar": calendar.describe(),
        "timezone": calendar.zone,
        "repeats": parsed.duplicate_count,
        **compute_profile(panel, plan.periods),
        "seasons": [season._asdict() for season in plan.seasons],
        "horizon": plan.horizon,
        "window": max(plan.windows),
        "notes": parsed.notes,
    }


def _format_summary(summary: dict[str, Any]) -> dict[Template, str]:
    values, gaps, outliers = (SimpleNamespace(**summary[name]) for name in ("values", "gaps", "outliers"))
    data, none = SimpleNamespace(**summary), translate("none")
    low, high, mean, trend = map(format_number, (values.min, values.max, values.mean, data.trend))
    target, first_outlier = data.target or "y", next(iter(outliers.first), None)
    seasons = [
        f"{season['length']} ({translate(season['name'])})" if season["name"] else str(season["length"])
        for season in data.seasons
    ]
    return {
        t"Target": translate(t"{target}: {values.count:,} values from {low} to {high}, mean {mean}"),
        t"Meaning": translate("an amount" if data.additive else "a reading") + f" ({data.unit})" * bool(data.unit),
        t"Time": data.time or (translate("the headings") if data.frequency else none),
        t"Series": translate(t"{data.series:,}, by {data.id}") if data.id else f"{data.series:,}",
        t"Others": ", ".join(data.columns) or none,
        t"Span": translate(t"{data.first} to {data.last}, {data.rows:,} rows"),
        t"Calendar": ", ".join(filter(None, [data.calendar, data.timezone])),
        t"Gaps": translate(t"{gaps.count:,}; {gaps.steps:,} steps in all, the longest {gaps.longest:,}")
        if gaps.count
        else none,
        t"Repeats": translate(t"{data.repeats:,} merged") if data.repeats else none,
        t"Seasons": ", ".join(seasons) or none,
        t"Trend": translate("too few rows" if data.trend is None else t"{trend} a step"),
        t"Outliers": translate(t"{outliers.count:,}, from {first_outlier}") if outliers.count else none,
        t"Window": translate(t"{data.window:,} steps, for a horizon of {data.horizon:,}"),
    }
