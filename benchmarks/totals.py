"""Score the deciles of horizon totals, daily peaks and group totals, and save the raw scores.

The directories and the protocol for series are those of accuracy.py, with every second origin. The series of a panel
are shifted to end on one date, and grouped in the order of their ids. They are fitted once without their last
horizons, which are then forecast one after another. The two alternatives use the same quantiles of each step, and
either add them up or assume independent errors.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import DECILES, TEST_FRACTION, select_origins
from tables import RESULTS_DIRECTORY, TOTALS_METHODS, save_results, summarise_totals

import attncast

LEVELS = (np.arange(200) + 0.5) / 200
GROUP_SIZES = {"large": 32, "small": 4}


def predict_alternatives(forecaster, history, cutoff, table):
    """The rows of `table` after `cutoff`; and for each its actual, its sorted quantiles, then the same shuffled."""
    forecast = forecaster.predict(history, cutoff=cutoff, quantiles=LEVELS)
    rows = forecast[forecast.columns.intersection(table.columns)].merge(table, how="left")
    quantiles = forecast[[f"{level:g}" for level in LEVELS]].to_numpy()
    return rows, np.column_stack([rows["y"], quantiles, np.random.default_rng(0).permuted(quantiles, axis=1)])


def join_methods(totals, alternatives):
    """A row for each total: its actual value, then the deciles of each of TOTALS_METHODS."""
    deciles = (np.quantile(paths, DECILES, axis=1, method="hazen").T for paths in np.hsplit(alternatives[:, 1:], 2))
    return np.hstack([alternatives[:, :1], totals[[f"{level:g}" for level in DECILES]], *deciles])


def score_comparisons(comparisons):
    values = np.concatenate(comparisons)
    values = values[~np.isnan(values[:, 0])]
    scores = {"count": len(values)}
    for method, errors in zip(TOTALS_METHODS, np.hsplit(values[:, :1] - values[:, 1:], 3), strict=True):
        scores[f"{method}_pinball"] = 2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean()
        scores[f"{method}_cover80"] = ((errors[:, 0] >= 0) & (errors[:, -1] <= 0)).mean()
    return scores


def compare_series(table, settings):
    table, horizon = table[["ds", "y"]], settings["horizon"]
    if horizon == 1:
        return
    origins = select_origins(len(table), horizon)[::2]
    forecaster = attncast.Forecaster(**settings).fit(table[: origins[0]])

    def compare_origin(row, period=None, statistic="sum"):
        history, cutoff = table[origins[0] - 1 : row], table["ds"][row - 1]
        rows, values = predict_alternatives(forecaster, history, cutoff, table[row : row + horizon])
        totals = forecaster.predict_totals(
            history, cutoff=cutoff, quantiles=DECILES, period=period, statistic=statistic
        )
        labels = rows["ds"].dt.floor(period) if period else np.zeros(len(rows))
        alternatives = pd.DataFrame(values).groupby(labels).agg(statistic, skipna=False).to_numpy()
        return join_methods(totals, alternatives)[totals["complete"]]

    yield "horizon total", [compare_origin(row) for row in origins]
    days = table["ds"].dt.floor("D")
    if 1 < days.value_counts().max() <= horizon:  # each origin moves to the start of its day
        yield "daily peak", [compare_origin(row, "D", "max") for row in days.searchsorted(days[origins].unique()[1:])]


def compare_panel(table, settings):
    horizon, codes = settings["horizon"], pd.factorize(table["unique_id"], sort=True)[0]
    timestamps = table["ds"].to_numpy()[codes == np.bincount(codes).argmax()]  # of the longest series
    keys = {name: codes // size for name, size in GROUP_SIZES.items()} | {"series": codes}
    shifted = timestamps[-1 - table.groupby(codes).cumcount(ascending=False)]
    table = pd.DataFrame(keys | {"ds": shifted, "y": table["y"]})
    cutoffs = timestamps[-1 - horizon * np.arange(max(int(TEST_FRACTION * len(timestamps)) // horizon, 1), 0, -1)]
    forecaster = attncast.Forecaster(**settings, id=list(keys), target="y").fit(table[table["ds"] <= cutoffs[0]])
    history = table[table["ds"] >= cutoffs[0]]
    forecasts = {cutoff: predict_alternatives(forecaster, history, cutoff, table) for cutoff in cutoffs}

    def compare_groups(cutoff, name):
        rows, values = forecasts[cutoff]
        totals = forecaster.predict_totals(history, cutoff=cutoff, quantiles=DECILES, group_by=name)
        return join_methods(totals, pd.DataFrame(values).groupby(rows[name]).sum(skipna=False).loc[totals[name]].values)

    yield "horizon total", [compare_groups(cutoff, "series") for cutoff in cutoffs]
    for name, size in GROUP_SIZES.items():
        yield f"group of {size}", [compare_groups(cutoff, name) for cutoff in cutoffs]


def score_directory(directory, arguments):
    for entry in pd.read_csv(directory / "INDEX.tsv", sep="\t").to_dict("records"):
        path = directory / entry.get("file", f"{entry.get('name')}.csv")
        if not any(part in path.stem for part in arguments.only):
            continue
        settings = {"horizon": entry["horizon"]} | tomllib.loads("\n".join(arguments.set))
        if "file" in entry:
            tasks = compare_panel(pd.read_parquet(path), settings)
        else:
            tasks = compare_series(pd.read_csv(path, parse_dates=["ds"]), settings)
        for task, comparisons in tasks:
            scores = score_comparisons(comparisons)
            print(f"{path.stem:36} {task:14} covers {scores['joint_cover80']:.0%} of {scores['count']}", flush=True)
            variant = " ".join(arguments.set) or "default"
            yield {"set": directory.name, "variant": variant, "name": path.stem, "task": task, **scores}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the entries whose names contain one of these")
    parser.add_argument("--set", nargs="+", default=[], help="settings in TOML, such as seed=1")
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY, help="the directory of raw results")
    arguments = parser.parse_args()
    rows = [row for path in arguments.directories for row in score_directory(path.resolve(), arguments)]
    if not rows:
        parser.error("no entry matches")
    results = save_results(arguments.results / "totals.csv", rows, ["set", "variant", "name", "task"])
    print(summarise_totals(results)["totals"])


if __name__ == "__main__":
    main()
