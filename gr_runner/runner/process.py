"""What a job changes about its process while it runs."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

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
    import torch

    earlier = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(earlier)
