"""Measure time and peak memory on generated inputs, side by side with the peers and an older checkout.

python -m venv PEERS && PEERS/bin/pip install -r benchmarks/peers/requirements.txt
python benchmarks/performance.py --peers PEERS/bin/python --baseline OLD_CHECKOUT

This process imports pandas only after measuring, because a child process inherits its parent's peak memory.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BENCHMARKS = Path(__file__).parent.resolve()
COVARIATE_FLAGS = "--future " + " ".join(f"x{index}" for index in range(50))


class Input(NamedTuple):
    shape: str  # series, rows, frequency and covariates, for `workloads.write_table`
    horizon: int
    flags: str = ""


class Job(NamedTuple):
    """Commands by subject. The first word of a command selects its program; see `build_programs`."""

    input_name: str
    commands: dict[str, str]
    in_process: bool = False  # whether the commands print their own seconds


INPUTS = {
    "100 monthly rows": Input("1 100 MS 0", 12),
    "1,000 daily rows": Input("1 1000 D 0", 14),
    "26,304 hourly rows": Input("1 26304 h 0", 24),
    "26,304 hourly rows, 50 covariates": Input("1 26304 h 50", 24, COVARIATE_FLAGS),
    "300,000 hourly rows": Input("1 300000 h 0", 24),
    "300 monthly series": Input("300 120 MS 0", 18),
    "1,000 daily series": Input("1000 1000 D 0", 14),
    "10,000 daily series": Input("10000 1000 D 0", 14),
}
FORECAST = "forecast data.csv --horizon {horizon} {flags} --out {output}"
COMMANDS = {
    "inspect": "inspect data.csv",
    "forecast": FORECAST,
    "predict": "predict {model} data.csv --out {output}.csv",
    "update": "update {model} data.csv --out {output}.safetensors",
    "export": "export {model} {output}.onnx",
    "backtest": "backtest data.csv --horizon {horizon} {flags}",
    "anomalies": "anomalies data.csv {flags} --out {output}.csv",
    "forecast --per-series": f"{FORECAST} --per-series",
}
CHRONOS = "peer chronos_run data.csv --horizon {horizon}"


def list_jobs():
    def add_job(command, input_name, against=()):
        commands = {"attncast": f"attncast {COMMANDS[command]}", **dict(against)}
        jobs[f"`{command}`, {input_name}"] = Job(input_name, commands)

    jobs, hourly, panel = {}, "26,304 hourly rows", "10,000 daily series"
    for input_name in INPUTS:
        for command in ("inspect", "forecast", "predict", "update", "backtest", "anomalies"):
            if input_name != "300 monthly series":
                add_job(command, input_name)
    for input_name in (hourly, "1,000 daily rows", "100 monthly rows"):
        chronos = {"Chronos-2, forecast and 40 origins": f"{CHRONOS} --origins 40"}
        add_job("forecast", input_name, chronos | {"older checkout": f"baseline {FORECAST}"})
    add_job("predict", hourly, {"Chronos-2, one forecast": CHRONOS})
    for input_name in ("300,000 hourly rows", panel):
        add_job("anomalies", input_name, {"`forecast`": f"attncast {FORECAST}"})
    for command, input_name in ("forecast --per-series", "300 monthly series"), ("export", hourly):
        add_job(command, input_name, {"older checkout": f"baseline {COMMANDS[command]}"})
    for input_name, repeat_count, subject, script in (
        (hourly, 100, "Chronos-2", "chronos_warm"),
        (panel, 1, "Chronos-Bolt-small", "bolt_warm"),
    ):
        own, peer = f"workload predict {{model}} data.csv {repeat_count}", f"peer {script} data.csv {{horizon}}"
        jobs[f"`predict` within a process, {input_name}"] = Job(input_name, {"attncast": own, subject: peer}, True)
    return jobs


def build_programs(arguments):
    """By program name, its arguments and its PYTHONPATH. Programs that were not given are absent."""
    source = BENCHMARKS.parent / "src"
    programs = {
        "attncast": ([sys.executable, "-m", "attncast"], source),
        "workload": ([sys.executable, BENCHMARKS / "workloads.py"], source),
    }
    if arguments.baseline:
        programs["baseline"] = [sys.executable, "-m", "attncast"], arguments.baseline.resolve() / "src"
    for _, path in programs.values():
        compileall.compile_dir(path, quiet=1)  # as pip did for the peers; a checkout may have no bytecode
    if arguments.peers:
        programs["peer"] = [arguments.peers.absolute(), "-m"], BENCHMARKS / "peers"
    return programs


def measure_command(programs, command, directory):
    """The seconds, peak megabytes and standard output of one process."""
    program, *words = command.split()
    prefix, path = programs[program]
    with tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        environment = os.environ | {"PYTHONPATH": str(path)}
        with subprocess.Popen(
            [*prefix, *words], cwd=directory, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
        ) as process:
            stdout = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            stderr.seek(0)
            raise SystemExit(f"Failed: {command}\n{stderr.read()}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, stdout


def measure_job(job, programs, directory, repeat_count):
    """Yield each run. The subjects alternate, so that a slow period of the machine affects them all."""
    shape, horizon, flags = INPUTS[job.input_name]
    if not (directory / "data.csv").exists():
        directory.mkdir()
        measure_command(programs, f"workload write data.csv {shape}", directory)
    for repeat in range(repeat_count):
        for subject, template in job.commands.items():
            if (program := template.split()[0]) not in programs:
                continue
            owner = "baseline" if program == "baseline" else "attncast"
            if "{model}" in template and not (directory / owner).exists():
                setup = FORECAST.format(horizon=horizon, flags=flags, output=owner)
                measure_command(programs, f"{owner} {setup}", directory)
            output = Path(tempfile.mkdtemp(dir=directory)).name + "/output"  # a rerun must not resume an earlier one
            command = template.format(horizon=horizon, flags=flags, output=output, model=f"{owner}/model.safetensors")
            seconds, megabytes, stdout = measure_command(programs, command, directory)
            seconds = float(stdout.split()[-1]) if job.in_process else seconds
            yield {"subject": subject, "repeat": repeat, "seconds": seconds, "megabytes": megabytes}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the jobs whose names contain one of these")
    parser.add_argument("--compared", action="store_true", help="only the jobs that have a comparison")
    parser.add_argument("--list", action="store_true", help="print the selected jobs' names and exit")
    parser.add_argument("--peers", type=Path, help="the Python of the peers' environment")
    parser.add_argument("--baseline", type=Path, help="an older checkout of attncast")
    parser.add_argument("--hourly", type=Path, help="a CSV of ds and y that replaces the 26,304 generated hourly rows")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--results", type=Path, default=BENCHMARKS / "results", help="the directory of raw results")
    arguments = parser.parse_args()
    jobs = {
        name: job
        for name, job in list_jobs().items()
        if any(part in name for part in arguments.only) and len(job.commands) > arguments.compared
    }
    if arguments.list or not jobs:
        parser.exit(not jobs, "\n".join(jobs or ["No job matches."]) + "\n")
    programs, runs = build_programs(arguments), []
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.hourly:
            (directory := Path(scratch, "26,304 hourly rows")).mkdir()
            arguments.hourly.copy(directory / "data.csv")
        for name, job in jobs.items():
            for run in measure_job(job, programs, Path(scratch, job.input_name), arguments.repeats):
                print(f"{name}: {run['subject']}, {run['seconds']:.3g} s, {run['megabytes']:.0f} MB", flush=True)
                runs.append({"job": name, **run})

    from tables import save_results, summarise_performance

    for table in summarise_performance(save_results(arguments.results / "performance.csv", runs, ["job"])).values():
        print(table)


if __name__ == "__main__":
    main()
