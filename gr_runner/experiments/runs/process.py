"""What a job changes about its process while it runs."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

import psutil
from threadpoolctl import threadpool_limits

from gr_runner.errors import Killed


@contextlib.contextmanager
def sigterm_raises() -> Iterator[None]:
    """Unless someone else handles it: under Slurm, submitit does, in order to requeue the job."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise Killed

    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Rounding may depend on the number of threads, and the data must not. Training sets its own."""
    with threadpool_limits(1), _one_torch_thread() if "torch" in sys.modules else _one_thread_if_torch_comes():
        yield


@contextlib.contextmanager
def _one_torch_thread() -> Iterator[None]:
    import torch

    earlier = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


@contextlib.contextmanager
def _one_thread_if_torch_comes() -> Iterator[None]:
    """Importing it takes seconds, and many runs never do. It reads these variables when it loads."""
    earlier = {name: os.environ.get(name) for name in ("MKL_NUM_THREADS", "OMP_NUM_THREADS")}
    os.environ.update(dict.fromkeys(earlier, "1"))
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        if torch := sys.modules.get("torch"):
            asked = next((int(value) for value in earlier.values() if value and value.isdigit()), 0)
            torch.set_num_threads(asked or psutil.cpu_count(logical=False) or 1)
