"""Tuning glibc's malloc. With any other C library, these functions do nothing."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # the parameters of mallopt


class Thresholds(NamedTuple):
    """When freed memory returns to the system, after which its next use takes page faults."""

    mmap_megabytes: int  # a block of this size returns at once
    trim_megabytes: int  # the free top of the heap returns once it has this size


GLIBC_THRESHOLDS = Thresholds(32, 64)  # the upper limits of glibc's adaptive ones
COMMAND_THRESHOLDS = Thresholds(4, 64)  # a large table's arrays return, and a forward pass's tensors are reused
WORKER_THRESHOLDS = Thresholds(32, 256)  # each job reuses the memory of the last
TRAINING_THRESHOLDS = Thresholds(256, 512)

_process_thresholds = GLIBC_THRESHOLDS


def set_process_thresholds(thresholds: Thresholds) -> None:
    """Only for a process that attncast owns: the command's, or a worker's."""
    global _process_thresholds
    _process_thresholds = thresholds
    _apply_thresholds(thresholds)


def use_single_arena() -> None:
    """Let each thread reuse the memory that the others have freed."""
    _call_glibc("mallopt", M_ARENA_MAX, 1)


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep large freed blocks, then restore the process's thresholds.

    An LSTM with `segment=1` allocates such blocks in every batch, and would spend half its time on page faults.
    """
    _apply_thresholds(TRAINING_THRESHOLDS)
    try:
        yield
    finally:
        _apply_thresholds(_process_thresholds)
        _call_glibc("malloc_trim", 0)


def _apply_thresholds(thresholds: Thresholds) -> None:
    _call_glibc("mallopt", M_MMAP_THRESHOLD, thresholds.mmap_megabytes << 20)
    _call_glibc("mallopt", M_TRIM_THRESHOLD, thresholds.trim_megabytes << 20)


def _call_glibc(function_name: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function_name)(*arguments)
