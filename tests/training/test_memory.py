import platform
import subprocess
import sys

import pytest

SCRIPT = """
import psutil
from attncast.allocator import retain_freed_memory

def measure_megabytes_after_free():
    block = b"x" * 100_000_000
    del block
    return psutil.Process().memory_info().rss / 1e6

before = measure_megabytes_after_free()
with retain_freed_memory():
    print(measure_megabytes_after_free() - before)
print(measure_megabytes_after_free() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_retained_then_released():
    during, after = map(float, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())
    assert during > 90
    assert after < 10
