"""One progress bar for a whole sweep. It is read off the jobs' folders, so it works under every launcher."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TextIO

from tqdm import tqdm

from gr_runner.agents.cache import ModelCache
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.storage.layout import LOG_FILE
from gr_runner.tools import console

_SECONDS_BETWEEN_LINES = 60
_FILES_POLLED_PER_SECOND = 200  # The disk may be a slow one on the network.
_LINE = "{n_fmt} of {total_fmt} jobs{postfix}, {elapsed} so far, {remaining} left"


@contextlib.contextmanager
def showing_progress(jobs: Sequence[SweepJob], cache: ModelCache) -> Iterator[None]:
    """Shows a bar in a terminal, and anywhere else a line each minute. The jobs must have been enqueued."""
    with contextlib.ExitStack() as stack:
        stream: TextIO = sys.stderr
        if stream is sys.__stderr__:  # A job in this process silences that descriptor at times, so use a duplicate.
            duplicate = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
            stream = stack.enter_context(duplicate)
        progress = _Progress(jobs, cache, stream)
        progress.start()
        stack.callback(progress.stop)
        yield


class _Progress(threading.Thread):
    def __init__(self, jobs: Sequence[SweepJob], cache: ModelCache, stream: TextIO) -> None:
        super().__init__(daemon=True)
        self._pending, self._stream, self._stopping = list(jobs), stream, threading.Event()
        self._shown_warnings: set[str] = set()
        self._cache, self._models = cache, {key for job in jobs for key in job.missing_models}
        self._last_line = time.monotonic()
        self._bar = tqdm(
            total=len(jobs),
            file=stream if stream.isatty() else console.null_stream(),
            bar_format="{percentage:3.0f}%|{bar}| " + _LINE if stream.isatty() else _LINE,
            smoothing=0.1,  # Trainings go first, so the latest jobs say most about the time that is left.
            miniters=1,
            dynamic_ncols=stream.isatty(),
            leave=False,
        )

    def run(self) -> None:
        while not self._stopping.wait(1 + (len(self._pending) + len(self._models)) / _FILES_POLLED_PER_SECOND):
            self._poll()

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        self._poll()
        self._bar.close()

    def _poll(self) -> None:
        earlier, self._pending = self._pending, []
        for job in earlier:
            if job.is_pending():
                self._pending.append(job)
            else:
                self._show_new_warnings(job)
        if self._models:  # Trainings go first, and may take long before any job ends.
            trained = sum(self._cache.manifest(key) is not None for key in self._models)
            self._bar.set_postfix_str(f"{trained} of {len(self._models)} models", refresh=False)
        self._bar.update(len(earlier) - len(self._pending))
        self._bar.refresh()
        if not self._stream.isatty() and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(self._bar, file=self._stream, flush=True)

    def _show_new_warnings(self, job: SweepJob) -> None:
        with contextlib.suppress(OSError):
            for line in (job.directory / LOG_FILE).read_text(encoding="utf-8", errors="replace").splitlines():
                if line.startswith(console.WARNING) and line not in self._shown_warnings:
                    self._shown_warnings.add(line)
                    self._bar.clear()
                    print(f"{line} (job {job.number}, {job.name})", file=self._stream, flush=True)
