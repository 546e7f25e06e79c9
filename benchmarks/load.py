"""Load a real `attncast serve` on loopback; count errors and wrong responses, and measure latency and memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
from tables import RESULTS_DIRECTORY, save_results, summarise_load

import attncast

TRAINING_ROWS = 1000
HISTORY_COUNT = 97  # distinct histories, each with a different expected forecast
MAX_GROWTH_MB = 20  # after the first fifth of the requests
TOLERANCE = 1e-3


def build_cases():
    """A fitted forecaster, and pairs of a request body and its expected forecast."""
    hours = np.arange(TRAINING_ROWS + HISTORY_COUNT)
    values = 100 + 10 * np.sin(hours * 2 * np.pi / 24) + np.random.default_rng(0).normal(size=len(hours))
    table = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=len(hours), freq="h"), "y": values})
    forecaster = attncast.Forecaster(steps=80).fit(table[:TRAINING_ROWS])
    histories = [table[TRAINING_ROWS : TRAINING_ROWS + 1 + index] for index in range(HISTORY_COUNT)]
    return forecaster, [
        ({"history": history.astype({"ds": str}).to_dict("records")}, forecaster.predict(history)["forecast"])
        for history in histories
    ]


def send_request(client, body, expected):
    """The request's outcome and its seconds."""
    started = time.perf_counter()
    try:
        rows = client.post("/forecast", json=body).raise_for_status().json()["forecast"]
    except httpx.HTTPError:
        return "error", time.perf_counter() - started
    is_correct = np.allclose([row["forecast"] for row in rows], expected, rtol=0, atol=TOLERANCE)
    return "correct" if is_correct else "wrong", time.perf_counter() - started


def run_load(url, process, cases, arguments, replace_model):
    """After each tenth of the requests, the server's memory is sampled and its model file is replaced."""
    clients = [httpx.Client(base_url=url, timeout=60, trust_env=False) for _ in range(arguments.clients)]
    results, megabytes, started = [], [], time.perf_counter()
    with ThreadPoolExecutor(len(clients)) as executor:
        for result in executor.map(
            lambda index: send_request(clients[index % len(clients)], *cases[index % len(cases)]),
            range(arguments.requests),
        ):
            results.append(result)
            if len(results) % (arguments.requests // 10) == 0:
                megabytes.append(process.memory_info().rss / 1e6)
                replace_model()
    outcomes, seconds = zip(*results, strict=True)
    return {
        "requests": len(results),
        "clients": len(clients),
        "requests a second": len(results) / (time.perf_counter() - started),
        "errors": outcomes.count("error"),
        "wrong responses": outcomes.count("wrong"),
        "median ms": 1000 * statistics.median(seconds),
        "longest ms": 1000 * max(seconds),
        "peak MB": max(megabytes),
        "growth MB": max(megabytes[1:]) - megabytes[1],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="at least 10")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY, help="the directory of raw results")
    arguments = parser.parse_args()
    forecaster, cases = build_cases()
    with tempfile.TemporaryDirectory() as directory:
        forecaster.save(model_path := Path(directory, "model.safetensors"))
        command = [sys.executable, "-m", "attncast", "serve", model_path, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[-1]
                ThreadPoolExecutor(1).submit(sys.stderr.writelines, server.stderr)
                run = run_load(url, psutil.Process(server.pid), cases, arguments, lambda: forecaster.save(model_path))
            finally:
                server.terminate()
    print(summarise_load(save_results(arguments.results / "load.csv", [run], ["requests", "clients"]))["load"])
    sys.exit(bool(run["errors"] or run["wrong responses"] or run["growth MB"] > MAX_GROWTH_MB))


if __name__ == "__main__":
    main()
