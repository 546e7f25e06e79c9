"""Store raw results, and regenerate the tables of docs/benchmarks.md from them: `python benchmarks/tables.py`.

A table replaces the text between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS_DIRECTORY = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
HELD_OUT_SET = "everyday"  # of which every third series by name was kept out of design decisions
TOTALS_METHODS = ("joint", "summed", "independent")


def save_results(path, rows, keys):
    """Write `rows` to `path`, replacing the saved rows that have the same `keys`. Returns `rows` as a frame."""
    results = pd.DataFrame(rows)
    saved = pd.read_csv(path) if path.exists() else results
    is_replaced = saved.set_index(keys).index.isin(results.set_index(keys).index)
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat([saved[~is_replaced], results]).to_csv(path, index=False, float_format="%.6g")
    return results


def format_table(rows, **formats):
    """Markdown for a list of dicts. `formats` maps the first word of a column to a format; the default is `.3f`."""

    def format_cell(column, value):
        if isinstance(value, str):
            return value
        return "" if pd.isna(value) else format(value, formats.get(column.split()[0], ".3f"))

    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([format_cell(*item) for item in row.items()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean())


def summarise_accuracy(scores):
    scores = scores.reindex(columns=scores.columns.union(["seasonal_naive", "chronos_pinball", "mase", "rmse"]))
    series = scores.dropna(subset="seasonal_naive").eval("ratio = pinball / chronos_pinball")
    is_held_out = (series["set"] == HELD_OUT_SET) & (series["variant"] == "default")
    held_out = series[is_held_out].sort_values("name")[2::3].assign(set=f"{HELD_OUT_SET}, the held-out third")
    summary = [
        {
            "set": name,
            "variant": f"`{variant}`",
            "series": len(group),
            "pinball over Chronos-2's": compute_geometric_mean(group["ratio"]),
            "median": group["ratio"].median(),
            "worst": group["ratio"].max(),
            "pinball over seasonal naive's MAE": compute_geometric_mean(group["pinball"] / group["seasonal_naive"]),
            "coverage of 80%": group["cover80"].mean(),
            "coverage of 95%": group["cover95"].mean(),
        }
        for (name, variant), group in pd.concat([series, held_out]).groupby(["set", "variant"], sort=False)
    ]
    by_series = [
        {
            "set": row["set"],
            "name": row["name"],
            "pinball over Chronos-2's": row["ratio"],
            "coverage of 80%": row["cover80"],
        }
        for row in series[series["variant"] == "default"].to_dict("records")
    ]
    panels = [
        {
            "panel": row["name"],
            "variant": f"`{row['variant']}`",
            "MASE": row["mase"],
            "RMSE of the mean": row["rmse"],
            "coverage of 80%": row["cover80"],
            "coverage of 95%": row["cover95"],
            "seconds to fit": row["seconds"],
        }
        for row in scores.dropna(subset="rmse").to_dict("records")
    ]
    tables = {"series": by_series, "accuracy": summary, "panels": panels}
    return {name: format_table(rows, series="d", coverage=".1%", seconds=".1f") for name, rows in tables.items()}


def summarise_totals(scores):
    rows = [
        {"task": task, "variant": f"`{variant}`", "data sets": len(group)}
        | {f"coverage of 80%, {method}": group[f"{method}_cover80"].mean() for method in TOTALS_METHODS}
        | {
            f"pinball over {method}": compute_geometric_mean(group["joint_pinball"] / group[f"{method}_pinball"])
            for method in TOTALS_METHODS[1:]
        }
        for (task, variant), group in scores.groupby(["task", "variant"], sort=False)
    ]
    return {"totals": format_table(rows, data="d", coverage=".1%")}


def summarise_performance(runs):
    """Each job's first subject is attncast; a second one is what it is compared with."""
    medians = runs.groupby(["job", "subject"], sort=False)[["seconds", "megabytes"]].median().reset_index()
    compared, alone = [], []
    for job, group in medians.groupby("job", sort=False):
        own, *others = group.itertuples()
        row = {"job": job, "seconds": own.seconds, "MB": own.megabytes}
        alone += [] if others else [row]
        compared += [
            row
            | {"against": other.subject, "seconds of that": other.seconds, "MB of that": other.megabytes}
            | {"times as fast": other.seconds / own.seconds}
            for other in others
        ]
    tables = {"comparisons": compared, "commands": alone}
    return {name: format_table(rows, seconds=".3g", MB=",.0f", times=",.2f") for name, rows in tables.items()}


def summarise_load(runs):
    counts = dict.fromkeys(["requests", "clients", "errors", "wrong", "median", "longest", "peak", "growth"], ",.0f")
    return {"load": format_table(runs.to_dict("records"), **counts)}


def render_page():
    """The page's text with every table regenerated. A table that has no saved results is empty."""
    tables = {}
    for name, summarise in (
        ("accuracy", summarise_accuracy),
        ("totals", summarise_totals),
        ("performance", summarise_performance),
        ("load", summarise_load),
    ):
        if (path := RESULTS_DIRECTORY / f"{name}.csv").exists():
            tables |= summarise(pd.read_csv(path))
    pattern = r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)"
    text = PAGE.read_text(encoding="utf-8")
    return re.sub(pattern, lambda match: f"{match[1]}{tables.get(match[2], '')}{match[3]}", text, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
