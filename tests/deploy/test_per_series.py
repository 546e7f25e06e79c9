import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from attncast import DataError, Forecaster, executors, load
from attncast.cli import main
from attncast.per_series import series_job
from attncast.per_series.model_directory import load_per_series, load_run
from attncast.per_series.runner import fit_per_series

# Ids that would escape the directory, clash on a disk that ignores case, or be too long for a file name.
IDS = ["../../up", "Shop", "shop", "门店/" + "x" * 300, "tiny", "no prices"]
OPTIONS = {"model": "attention-lstm", "steps": 4, "batch": 16, "future": "price"}
HORIZON = 7


def make_shop(name, row_count, seed):
    random, steps = np.random.default_rng(seed), np.arange(row_count + HORIZON)
    price = random.uniform(1, 2, len(steps))
    sales = 10.0**seed * (50 + 10 * np.sin(2 * np.pi * steps / 7) - 5 * price + random.normal(size=len(steps)))
    timestamps = pd.date_range("2020-01-01", periods=len(steps), freq="D")
    return pd.DataFrame(
        {"unique_id": name, "ds": timestamps, "y": np.where(steps < row_count, sales, np.nan), "price": price}
    )


def run_fit(data, out, **options):
    return fit_per_series(data, out, **{"workers": 1} | OPTIONS | options)


def read_files(directory):
    """Every file but the zip archives, which hold the time at which they were made."""
    files = (path for path in directory.rglob("*.*") if path.suffix != ".zip")
    return {path.relative_to(directory): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def shops():
    sizes = [120, 100, 90, 110, 3, 80]
    parts = [make_shop(name, row_count, seed) for seed, (name, row_count) in enumerate(zip(IDS, sizes, strict=True))]
    return pd.concat([*parts[:-1], parts[-1][:-HORIZON]], ignore_index=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("per-series") / "deep" / "run"


@pytest.fixture(scope="module")
def run(shops, directory):
    return run_fit(shops, directory)


@pytest.fixture
def run_copy(run, directory, tmp_path):
    return shutil.copytree(directory, tmp_path / "run")


def select_series(table, name):
    return table[table["unique_id"] == name].reset_index(drop=True)


def test_results_equal_single_series_fit(shops, run):
    expected = Forecaster(**OPTIONS).evaluate(select_series(shops, "shop"))
    pd.testing.assert_frame_equal(select_series(run.forecast, "shop").drop(columns="fallback"), expected.forecast)
    pd.testing.assert_frame_equal(select_series(run.backtest, "shop"), expected.trial.to_frame())
    assert run.record["series"]["shop"]["scores"] == expected.trial.scores()
    errors = (run.backtest["y"] - run.backtest["forecast"]).abs()
    assert run.record["scores"]["forecast"]["mae"] == pytest.approx(errors.mean())


def test_run_lists_skipped_series_and_marks_fallback(run):
    assert list(run.record["skipped"]) == ["no prices"]
    assert "'price' must be known ahead" in run.record["skipped"]["no prices"]
    assert run.forecast.groupby("unique_id").size().to_dict() == dict.fromkeys(IDS[:-1], HORIZON)
    assert set(run.forecast[run.forecast["fallback"] == "smoothing"]["unique_id"]) == {"tiny"}


def test_report_plots_worst_series_with_its_own_model(run, directory):
    page, scores = (directory / "report.html").read_text("utf-8"), run.record["series"]
    worst = max(IDS[:4], key=lambda name: scores[name]["scores"]["forecast"]["mase"])
    specs = json.loads(re.search(r'id="specs">(.*?)</script>', page, re.DOTALL)[1])
    plotted = pd.DataFrame(specs["series-1"]["data"]["values"])["forecast"][-HORIZON:]
    np.testing.assert_allclose(plotted, select_series(run.forecast, worst)["forecast"], rtol=1e-3)
    assert f"<h3>{worst}</h3>" in page and run.record["verdict"] in page and "no prices: " in page


def test_ids_are_sanitized_in_file_names(run, directory):
    written = [path for path in directory.parents[1].rglob("*") if path.is_file()]
    assert {path.parent for path in written} == {directory, directory / "models"}
    assert len({path.name.lower() for path in written if path.suffix == ".safetensors"}) == 5
    assert json.loads((directory / "run.json").read_text("utf-8")) == json.loads(json.dumps(run.record))


def test_local_processes_write_identical_files(shops, run, directory, tmp_path):
    run_fit(shops, tmp_path, workers=2)
    assert read_files(tmp_path) == read_files(directory)


def test_cluster_writes_identical_files_after_worker_crash(shops, run, directory, tmp_path):
    layout = {"n_workers": 2, "threads_per_worker": 2, "local_directory": str(tmp_path / "dask")}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None, **layout) as cluster,
        cluster.get_client() as client,
    ):
        processes, killed = client.run(os.getpid), []

        def kill_worker(fraction):
            if not killed:
                busy = next(address for address, tasks in client.processing().items() if tasks)
                killed.append(processes[busy])
                os.kill(processes[busy], getattr(signal, "SIGKILL", signal.SIGTERM))

        run_fit(shops, tmp_path / "run", scheduler=cluster.scheduler_address, progress=kill_worker)
        assert killed[0] not in client.run(os.getpid).values()
    assert read_files(tmp_path / "run") == read_files(directory)


def test_crashed_process_fails_only_its_job():
    results = executors.run_on_local_cores(lambda job: 10 * job if job else os._exit(1), [1, 0, 2, 3], worker_count=2)
    assert dict(results) == {0: None, 1: 10, 2: 20, 3: 30}


def test_rerun_resumes_after_interrupt(shops, run, directory, tmp_path):
    def raise_interrupt(fraction):
        if fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_fit(shops, tmp_path, progress=raise_interrupt)
    finished = len(list(tmp_path.glob("models/*.safetensors")))
    assert 0 < finished < 5
    assert run_fit(shops, tmp_path).resumed == finished
    assert read_files(tmp_path) == read_files(directory)


def test_rerun_refits_only_changed_or_damaged_series(shops, run, run_copy):
    changed = shops.assign(y=shops["y"].mask((shops["unique_id"] == "shop") & (shops["ds"] == "2020-03-20"), 0))
    model = run_copy / run.record["series"]["tiny"]["model"]
    model.write_bytes(model.read_bytes()[:-1])
    (run_copy / "models" / "mine.safetensors").write_text("kept")
    rerun = run_fit(changed, run_copy)
    assert rerun.resumed == 3
    differs = (rerun.forecast["forecast"] != run.forecast["forecast"]).groupby(run.forecast["unique_id"]).any()
    assert differs[differs].index.tolist() == ["shop"]
    model_files = {Path(series["model"]).name for series in rerun.record["series"].values()}
    assert {path.name for path in run_copy.glob("models/*.safetensors")} == model_files | {"mine.safetensors"}


def test_interrupted_run_preserves_earlier_results(shops, directory, run_copy):
    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_fit(shops, run_copy, seed=1, progress=raise_interrupt)
    assert read_files(directory).items() < read_files(run_copy).items()


def update_one_model(directory, record, row_count=97):
    path = directory / record["series"]["shop"]["model"]
    forecaster = load(path)
    forecaster.update(make_shop("shop", row_count, 2)[90:])
    forecaster.save(path)
    return forecaster.predict()


def test_rerun_keeps_updated_model(shops, run, run_copy):
    expected = update_one_model(run_copy, run.record)
    rerun = run_fit(shops, run_copy)
    assert rerun.resumed == 5
    assert any("updated models of 'shop'" in note for note in rerun.record["notes"])
    pd.testing.assert_frame_equal(load_per_series(run_copy)["shop"].predict(), expected)


@pytest.mark.parametrize("change", ["settings", "series", "archive"])
def test_rerun_refuses_to_discard_update(shops, run, run_copy, change):
    update_one_model(run_copy, run.record)
    if change == "archive":
        (run_copy / run.record["series"]["shop"]["model"]).with_suffix(".zip").unlink()
    before = read_files(run_copy)
    with pytest.raises(DataError, match="discard the updates of 'shop'"):
        run_fit(
            shops[shops["unique_id"] != "shop"] if change == "series" else shops,
            run_copy,
            seed=int(change == "settings"),
        )
    assert read_files(run_copy) == before


def test_rerun_replaces_update_whose_rows_it_has(shops, run, run_copy):
    update_one_model(run_copy, run.record)
    rerun = run_fit(pd.concat([shops[shops["unique_id"] != "shop"], make_shop("shop", 97, 2)]), run_copy)
    assert (rerun.fitted, rerun.resumed) == (1, 4)


def test_rerun_keeps_model_of_skipped_series(shops, run, run_copy):
    rerun = run_fit(shops[(shops["unique_id"] != "shop") | shops["y"].notna()], run_copy)
    assert "shop" in rerun.record["skipped"]
    pd.testing.assert_frame_equal(
        select_series(load_per_series(run_copy).predict(), "shop"), select_series(run.forecast, "shop")
    )


def test_directory_predicts_with_its_last_run(shops, tmp_path):
    data, out = tmp_path / "shops.csv", tmp_path / "run"
    shops[shops["unique_id"].isin(["Shop", "shop"])].dropna().drop(columns="price").to_csv(data, index=False)
    for horizon, per_series in ((2, True), (3, False), (4, True)):
        if per_series:
            fit_per_series(data, out, workers=1, model="linear", horizon=horizon)
        else:
            assert main(["forecast", str(data), "--model", "linear", "--horizon", "3", "--out", str(out)]) == 0
            with pytest.raises(DataError, match="shared model"):
                load_per_series(out)
        assert len(load_run(out).predict()) == 2 * horizon


def test_run_stops_when_every_worker_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "WORKER_TIMEOUT", 1)
    monkeypatch.setattr(executors, "POLL_INTERVAL", 0.1)
    layout = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "local_directory": str(tmp_path)}
    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(**layout, **addresses) as cluster:
        results = executors.run_on_cluster(time.sleep, [0.2] * 50, cluster.scheduler_address)
        next(results)
        cluster.scale(0)
        with pytest.raises(DataError, match="no workers"):
            list(results)
        cluster.scale(1)
        assert dict(executors.run_on_cluster(abs, [-1], cluster.scheduler_address)) == {-1: 1}


def test_run_supports_future_table_and_lead(shops, tmp_path):
    two = shops[shops["unique_id"].isin(["Shop", "shop"])]
    history, future = two.dropna(), two[two["y"].isna()].drop(columns="y")
    options = {"model": "linear", "lead": 3, "horizon": 2, "future": "price"}
    run = fit_per_series(history, tmp_path, future_data=future, workers=1, **options)
    expected = Forecaster(**options).evaluate(select_series(two, "shop"))
    pd.testing.assert_frame_equal(select_series(run.forecast, "shop"), expected.forecast)
    pd.testing.assert_frame_equal(select_series(run.backtest, "shop"), expected.trial.to_frame())


def test_diagnosis_names_its_series(tmp_path):
    walk = make_shop("walk", 400, 0).dropna().assign(y=np.random.default_rng(1).normal(size=400).cumsum())
    data = pd.concat([make_shop("good", 400, 0), walk])
    record = fit_per_series(data, tmp_path, workers=1, model="linear", horizon=1).record
    messages = {diagnosis["code"]: diagnosis["message"] for diagnosis in record["diagnoses"]}
    assert messages["no-skill"].startswith("In 1 of 2 series. For 'walk'")


def test_exception_becomes_skip_reason(shops, run_copy, monkeypatch):
    monkeypatch.setattr(series_job, "_fit_series", lambda job: 1 / 0)
    assert run_fit(shops, run_copy).record["skipped"] == {"no prices": "ZeroDivisionError: division by zero"}
    with pytest.raises(DataError, match=r"division by zero.*other 5 failed too"):
        run_fit(shops, run_copy, seed=1)


def test_moved_directory_predicts(shops, run, run_copy):
    models = load_per_series(run_copy)
    pd.testing.assert_frame_equal(models.predict(), run.forecast)
    newer = pd.concat([make_shop("shop", 97, 2)[90:], make_shop("unheard of", 100, 1)])
    table = models.predict(newer, quantiles=[0.9])
    expected = models["shop"].predict(select_series(newer, "shop"), quantiles=[0.9])
    pd.testing.assert_frame_equal(select_series(table, "shop").drop(columns="fallback"), expected)
    assert set(select_series(table, "unheard of")["fallback"]) == {"linear"}
    assert select_series(table, "unheard of")["forecast"].between(250, 600).all()


def test_index_rejects_paths_outside_directory(run_copy):
    (run_copy / "models" / "index.json").write_text('{"models": {"a": "../other.safetensors"}}')
    with pytest.raises(DataError, match="damaged"):
        load_per_series(run_copy)


def test_cli_fits_and_predicts(shops, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(executors.loky, "cpu_count", lambda: 1)
    data, out = tmp_path / "shops.csv", tmp_path / "run"
    shops[shops["unique_id"].isin(["Shop", "no prices"])].to_csv(data, index=False)
    flags = ["--per-series", "--model", "linear", "--future", "price", "--out", str(out)]
    assert main(["forecast", str(data), *flags]) == 0
    assert "No forecast for series 'no prices'" in capsys.readouterr().out
    assert main(["predict", str(out), str(data), "--out", str(tmp_path / "rerun.csv")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "rerun.csv"), pd.read_csv(out / "forecast.csv"))


def test_run_rejects_missing_id_and_invalid_address(shops, tmp_path):
    with pytest.raises(DataError, match="--id"):
        run_fit(select_series(shops, "shop").drop(columns="unique_id"), tmp_path)
    with pytest.raises(DataError, match="Cannot reach a Dask scheduler"):
        run_fit(shops, tmp_path, scheduler="nonsense://127.0.0.1:0")
    assert not list(tmp_path.iterdir())
