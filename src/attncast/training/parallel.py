"""Threads. Small networks scale poorly across threads, so each core runs its own job."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import torch

from attncast.translation import bind_language


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread, which also makes results independent of the core count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def run_parallel[Result](
    jobs: Sequence[Callable[[], Result]],
    stop_event: Event | None = None,
    thread_count: int = 1,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Result]:
    """Run `jobs` concurrently with `thread_count` torch threads each. An error or Ctrl-C sets `stop_event`."""
    with use_single_thread():
        if len(jobs) <= 1:
            torch.set_num_threads(thread_count)
            return [job() for job in jobs]
        executor = ThreadPoolExecutor(os.cpu_count(), initializer=torch.set_num_threads, initargs=(thread_count,))
        try:
            results = []
            for future in [executor.submit(bind_language(job)) for job in jobs]:
                results.append(future.result())
                progress(len(results) / len(jobs))
            return results
        except BaseException:
            if stop_event:
                stop_event.set()
            raise
        finally:
            executor.shutdown(cancel_futures=True)
