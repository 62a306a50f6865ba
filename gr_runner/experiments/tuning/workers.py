"""The processes that run a search's trials. Each takes one trial at a time, so a crash costs only that trial."""

import contextlib
import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from gr_runner.errors import Killed, UserError
from gr_runner.tools.processes import guard_descendants

_SECONDS_TO_END = 10
_POLL_SECONDS = 1  # Waiting on the pipes is not enough, since a dead worker's own children may keep its pipe open.


@dataclass(frozen=True)
class _Worker:
    process: BaseProcess
    pipe: Connection


class Workers:
    """Calls `work(trial number)` in up to `count` processes, or with a count of 0 in this one.

    A `ProcessPoolExecutor` would not do: one dead process breaks the whole pool, and a busy one cannot be stopped.
    """

    def __init__(self, count: int, work: Callable[[int], None]) -> None:
        self._count, self._work = count, work
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker | None] = {}

    @property
    def has_room(self) -> bool:
        return len(self._busy) < max(self._count, 1)

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def start(self, number: int) -> None:
        worker = self._busy[number] = (self._idle.pop() if self._idle else self._new_worker()) if self._count else None
        if worker is not None:
            with contextlib.suppress(OSError):  # If it has died, `next_ended` finds out.
                worker.pipe.send(number)

    def next_ended(self) -> int:
        """Wait until a trial ends or its worker dies, and return the trial's number."""
        while True:
            for number, worker in self._busy.items():
                if worker is None:
                    self._work(number)
                elif worker.pipe.poll() or not worker.process.is_alive():
                    self._collect(worker)
                else:
                    continue
                del self._busy[number]
                return number
            wait([worker.pipe for worker in self._busy.values() if worker], _POLL_SECONDS)

    def close(self) -> None:
        """End the workers. A busy one first gets SIGTERM, so that it can record that its run was killed."""
        busy = [worker for worker in self._busy.values() if worker]
        for worker in busy:
            worker.process.terminate()
        for worker in (*busy, *self._idle):
            worker.pipe.close()
        for worker in (*busy, *self._idle):
            _reap(worker)

    def _new_worker(self) -> _Worker:
        guard_descendants()
        context = multiprocessing.get_context("spawn")  # A fork would inherit threads and open databases.
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._work))
        process.start()
        theirs.close()
        return _Worker(process, ours)

    def _collect(self, worker: _Worker) -> None:
        with contextlib.suppress(EOFError, OSError):
            if worker.pipe.poll():
                if (problem := worker.pipe.recv()) is not None:
                    raise UserError(problem)
                self._idle.append(worker)
                return
        _reap(worker)


def _reap(worker: _Worker) -> None:
    worker.process.join(_SECONDS_TO_END)
    worker.process.kill()
    worker.process.join()


def _serve(pipe: Connection, work: Callable[[int], None]) -> None:
    """A worker's loop. It answers each trial's number with None, or with an error that must stop the search."""
    signal.signal(signal.SIGINT, lambda number, frame: None)  # On Ctrl-C, the search itself stops its workers.
    with contextlib.suppress(EOFError, ConnectionError, Killed):
        while True:
            number = pipe.recv()
            try:
                work(number)
            except (UserError, OSError) as error:
                pipe.send(str(error))
            else:
                pipe.send(None)
