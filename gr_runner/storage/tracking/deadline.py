"""Giving up on a call that hangs. MLflow's own timeouts and retries would add up to minutes."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Returned = TypeVar("Returned")

PATIENCE_VARIABLE = "GR_RUNNER_TRACKING_TIMEOUT"
_DEFAULT_SECONDS = 8


class NoAnswerError(Exception):
    """The store hangs, so it is no use asking again."""


def within_time(work: Callable[[], Returned], extra_seconds: float) -> Returned:
    """The work runs in a thread, which is left behind if it takes too long."""
    seconds = float(os.environ.get(PATIENCE_VARIABLE, _DEFAULT_SECONDS)) + extra_seconds
    outcome: Future[Returned] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise NoAnswerError(f"no answer in {seconds:.0f} s; {PATIENCE_VARIABLE} sets the seconds to wait")
    return outcome.result()
