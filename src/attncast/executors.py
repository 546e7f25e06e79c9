"""Running jobs in local processes or on a Dask cluster. Both yield `(job, result)` as each job finishes.

A job whose worker dies is retried. If that keeps happening, its result is None.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from importlib.metadata import PackageNotFoundError, version
from queue import Empty, SimpleQueue
from typing import Any

import loky

from attncast.allocator import WORKER_THRESHOLDS, set_process_thresholds
from attncast.errors import DataError, import_extra
from attncast.translation import bind_language

MAX_ATTEMPTS = 3
CONNECT_TIMEOUT = 10  # seconds
WORKER_TIMEOUT = 40  # seconds that a cluster may have no worker
POLL_INTERVAL = 5  # seconds
WORKER_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def run_on_local_cores[Job, Result](
    task: Callable[[Job], Result], jobs: Sequence[Job], worker_count: int | None = None
) -> Generator[tuple[Job, Result | None]]:
    """Each process is a pool of its own, so that a crash costs only the job that it was running."""
    if worker_count == 1:
        yield from ((job, task(job)) for job in jobs)
        return
    worker_count, queue = worker_count or loky.cpu_count(), deque((job, 1) for job in jobs)
    idle: list[Any] = []
    running: dict[Future[Result], tuple[Job, int, Any]] = {}

    def submit_jobs() -> None:
        while queue and len(running) < worker_count:
            (job, attempt), process = queue.popleft(), idle.pop() if idle else _start_process()
            running[process.submit(bind_language(task), job)] = job, attempt, process

    try:
        submit_jobs()
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            job, attempt, process = running.pop(future)
            has_crashed = isinstance(future.exception(), BrokenExecutor)
            if not has_crashed:
                idle.append(process)
            if is_retried := has_crashed and attempt < MAX_ATTEMPTS:
                queue.append((job, attempt + 1))
            submit_jobs()  # first, so that no process is idle while the caller handles the result
            if not is_retried:
                yield job, None if has_crashed else future.result()
    finally:
        for process in (*idle, *(process for *_, process in running.values())):
            process.shutdown(kill_workers=True)


def _start_process() -> Any:
    return loky.ProcessPoolExecutor(1, initializer=_initialize_worker, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT)


def _initialize_worker(parent_pid: int) -> None:
    """Tune malloc, leave SIGINT to the parent process, and exit when it does."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    set_process_thresholds(WORKER_THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent_pid:  # on Windows, the direct parent may be a launcher
        threading.Thread(target=watch_parent, daemon=True).start()


def run_on_cluster[Job, Result](
    task: Callable[[Job], Result], jobs: Sequence[Job], address: str
) -> Generator[tuple[Job, Result | None]]:
    """Jobs and results are sent over the connection, so the workers need no shared disk."""
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(t"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            _validate_workers(client, address)
            running = {client.submit(bind_language(task), job, pure=False): job for job in jobs}
            finished = SimpleQueue[Any]()
            for future in running:
                future.add_done_callback(finished.put)
            while running:
                try:
                    future = finished.get(timeout=POLL_INTERVAL)
                    result = future.result(timeout=WORKER_TIMEOUT)
                except Empty:
                    _wait_for_worker(client, address)
                    continue
                except TimeoutError:  # the result was lost with its worker, and is being computed again
                    _wait_for_worker(client, address, POLL_INTERVAL)
                    finished.put(future)
                    continue
                except distributed.KilledWorker:
                    result = None
                yield running.pop(future), result
                future.release()
        except OSError, CancelledError, distributed.client.ClosedClientError:
            raise DataError(t"Lost the Dask scheduler at {address}. Run again to resume.") from None


def _wait_for_worker(client: Any, address: str, timeout: float | None = None) -> None:
    try:
        client.wait_for_workers(1, timeout=timeout or WORKER_TIMEOUT)
    except TimeoutError:
        raise DataError(
            t"The Dask scheduler at {address} has no workers. Start some with `dask worker {address}`, "
            t"and run again to resume."
        ) from None


def _validate_workers(client: Any, address: str) -> None:
    _wait_for_worker(client, address)
    try:
        versions = set(client.run(version, "attncast").values())
    except PackageNotFoundError:
        versions = {"none"}
    expected = version("attncast")
    for actual in sorted(versions - {expected}):
        raise DataError(t"Every worker at {address} needs attncast {expected}, but one has {actual}.")
