import platform
import subprocess
import sys

import pytest

SCRIPT = """
import psutil
from attncast.allocator import COMMAND_THRESHOLDS, retain_freed_memory, set_process_thresholds
from attncast.executors import run_on_local_cores

def measure_retained_megabytes(megabytes):
    before = psutil.Process().memory_info().rss
    blocks = [b"x" * 20_000_000 for _ in range(megabytes // 20)]
    del blocks
    return (psutil.Process().memory_info().rss - before) / 1e6

set_process_thresholds(COMMAND_THRESHOLDS)
with retain_freed_memory():
    pass
print(measure_retained_megabytes(20), next(run_on_local_cores(measure_retained_megabytes, [100], 2))[1])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_command_releases_large_blocks_after_training_and_worker_retains_them():
    in_command, in_worker = map(float, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())
    assert in_command < 5
    assert in_worker > 90
