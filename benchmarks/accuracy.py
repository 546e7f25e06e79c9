"""Score attncast on directories of series or panels, and save the raw scores.

A directory of series holds NAME.csv files (ds, y, covariates) and an INDEX.tsv with the columns name, season,
horizon, future and past. Each model is fitted once on the first 85% of a series. It then forecasts from up to 40
evenly spread origins in the remainder, with all earlier rows as history and no refit.

A directory of panels holds Parquet files (unique_id, ds, y) and an INDEX.tsv with the columns file, season, horizon
and future. The test part is each series' last `horizon` rows.
"""

import argparse
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from tables import RESULTS_DIRECTORY, save_results, summarise_accuracy

import attncast

DECILES = np.arange(1, 10) / 10
QUANTILES = [*DECILES, 0.025, 0.975]
TEST_FRACTION = 0.15
MAX_ORIGINS = 40


def select_origins(row_count, horizon):
    first = row_count - max(int(TEST_FRACTION * row_count), 2 * horizon)
    return np.unique(np.linspace(first, row_count - horizon, MAX_ORIGINS).astype(int))


def score_quantiles(actual, quantiles):
    """Scores in the data's units, of `quantiles` shaped (*actual.shape, QUANTILES). Missing actuals are ignored."""
    observed = ~np.isnan(actual)
    errors = actual[observed][:, None] - quantiles[observed]
    return {
        "mae": np.abs(errors[:, 4]).mean(),
        "pinball": 2 * np.maximum(DECILES * errors[:, :9], (DECILES - 1) * errors[:, :9]).mean(),
        "cover80": ((errors[:, 0] >= 0) & (errors[:, 8] <= 0)).mean(),
        "cover95": ((errors[:, 9] >= 0) & (errors[:, 10] <= 0)).mean(),
    }


def fit_forecaster(training, settings):
    started = time.perf_counter()
    return attncast.Forecaster(**settings).fit(training), time.perf_counter() - started


def score_series(table, season, settings):
    steps = np.arange(settings["horizon"])
    origins = select_origins(len(table), len(steps))
    forecaster, seconds = fit_forecaster(table[: origins[0]], settings)
    forecasts = [forecaster.predict(table, cutoff=table["ds"][row - 1], quantiles=QUANTILES) for row in origins]
    quantiles = np.stack([forecast.iloc[:, -len(QUANTILES) :].to_numpy() for forecast in forecasts])
    actual = table["y"].to_numpy(float)[origins[:, None] + steps]
    seasonal_naive = table["y"].ffill().to_numpy()[origins[:, None] - season + steps % season]
    baseline_mae = np.abs(actual - seasonal_naive)[~np.isnan(actual)].mean()
    return score_quantiles(actual, quantiles) | {"seasonal_naive": baseline_mae, "seconds": seconds}


def score_panel(table, season, settings):
    is_test = table.groupby("unique_id", observed=True).cumcount(ascending=False) < settings["horizon"]
    training, test, keys = table[~is_test], table[is_test], ["unique_id", "ds"]
    forecaster, seconds = fit_forecaster(training, settings)
    future = test[[*keys, *settings["future"]]] if settings["future"] else None
    forecast = forecaster.predict(future=future, quantiles=QUANTILES, mean=True)
    forecast = test[keys].merge(forecast, how="left", validate="one_to_one").set_index(test.index)
    if forecast["forecast"].isna().any():
        raise SystemExit("Some test rows have no forecast.")
    mean = forecast.pop("forecast-mean")
    scales = training.groupby("unique_id", observed=True)["y"].agg(lambda values: values.diff(season).abs().mean())
    errors = (test["y"] - forecast["forecast"]).abs().groupby(test["unique_id"], observed=True).mean()
    return score_quantiles(test["y"].to_numpy(float), forecast.iloc[:, -len(QUANTILES) :].to_numpy()) | {
        "mase": (errors / scales[scales > 0]).mean(),
        "rmse": ((test["y"] - mean) ** 2).mean() ** 0.5,
        "seconds": seconds,
    }


def score_directory(directory, arguments):
    """Yield a row of scores for each selected entry of the directory's index."""
    roles = ["future"] * arguments.covariates + ["past"] * arguments.past
    peer = "chronos-2" + "+covariates" * arguments.covariates + f"@{arguments.horizon}" * bool(arguments.horizon)
    peers_path = arguments.peer_scores or directory.parent / "peers.csv"
    peer_losses = pd.read_csv(peers_path).set_index(["model", "name"])["pinball"] if peers_path.exists() else {}
    for entry in pd.read_csv(directory / "INDEX.tsv", sep="\t", keep_default_na=False).to_dict("records"):
        path = directory / entry.get("file", f"{entry.get('name')}.csv")
        columns = {role: entry[role].split(",") for role in roles if entry.get(role)}
        if (roles and not columns) or not any(part in path.stem for part in arguments.only):
            continue
        settings = {"horizon": arguments.horizon or entry["horizon"], "future": [], **columns}
        settings |= tomllib.loads("\n".join(arguments.set))
        names = ["ds", "y", *(name for role in columns for name in columns[role])]
        if "file" in entry:
            scores = score_panel(pd.read_parquet(path)[["unique_id", *names]], entry["season"], settings)
        else:
            scores = score_series(pd.read_csv(path, parse_dates=["ds"])[names], entry["season"], settings)
            scores["chronos_pinball"] = peer_losses.get((peer, path.stem), np.nan)
        ratio = scores["pinball"] / scores.get("chronos_pinball", np.nan)
        print(f"{path.stem:36} pinball over Chronos-2's {ratio:.3f}, fitted in {scores['seconds']:.1f} s", flush=True)
        yield {"set": directory.name, "variant": describe_variant(arguments), "name": path.stem, **scores}


def describe_variant(arguments):
    flags = ["--covariates"] * arguments.covariates + ["--past"] * arguments.past
    return " ".join([*flags, *[f"horizon={arguments.horizon}"] * bool(arguments.horizon), *arguments.set]) or "default"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the entries whose names contain one of these")
    parser.add_argument("--set", nargs="+", default=[], help="settings in TOML, such as seed=1")
    parser.add_argument("--horizon", type=int, help="overrides each entry's horizon")
    parser.add_argument("--covariates", action="store_true", help="the entries with known-ahead columns, using them")
    parser.add_argument("--past", action="store_true", help="the entries with past-only columns, using them")
    parser.add_argument(
        "--peer-scores", type=Path, help="a CSV of model, name, pinball; default: DIRECTORY/../peers.csv"
    )
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY, help="the directory of raw results")
    arguments = parser.parse_args()
    rows = [row for path in arguments.directories for row in score_directory(path.resolve(), arguments)]
    if not rows:
        parser.error("no entry matches")
    tables = summarise_accuracy(save_results(arguments.results / "accuracy.csv", rows, ["set", "variant", "name"]))
    print(tables["accuracy"], tables["panels"], sep="\n")


if __name__ == "__main__":
    main()
