"""The entry point of the `attncast` process, with the process-wide settings that a library must not make."""

import atexit
import gc
import os
import sys

from attncast.cli import main


def run_command() -> None:
    exit_status: int | None = None

    @atexit.register  # before any library's handler, so it runs after them all
    def skip_teardown() -> None:
        """Unloading torch would take 0.2 s, and page in 100 MB of its libraries."""
        if exit_status is not None:
            os._exit(exit_status)

    gc.disable()
    try:
        status = main(prepare=prepare_process)
        print(end="", flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        status = 0
    sys.exit(exit_status := status)


def prepare_process() -> None:
    """Configure the allocators, import the forecaster, and exempt its half a million objects from collection."""
    from attncast.allocator import COMMAND_THRESHOLDS, set_process_thresholds, use_single_arena

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that Arrow and NumPy share one heap
    use_single_arena()
    set_process_thresholds(COMMAND_THRESHOLDS)

    os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")  # `device` is the CPU or CUDA, which need no plug-in
    import torch  # noqa: F401 - first, because registering its operators scans every imported module

    import attncast.forecaster  # noqa: F401

    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    run_command()
