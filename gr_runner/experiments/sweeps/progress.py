"""One progress bar for a whole sweep. It is read off the jobs' folders, so it works under every launcher."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from gr_runner.agents.cache import ModelCache
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.storage.layout import LOG_FILE
from gr_runner.tools import console

_SECONDS_BETWEEN_LOOKS = 0.5
_SHARE_OF_TIME_LOOKING = 0.05  # With thousands of jobs on a network disk, a look takes seconds.
_SECONDS_BETWEEN_LINES = 60
_LINE = "{n_fmt} of {total_fmt} jobs{postfix}, {elapsed} so far, {remaining} left"
_BAR = "{percentage:3.0f}%|{bar}| " + _LINE
_SMOOTHING = 0.1  # Trainings go first, so the latest jobs say most about the rest.


class _Progress:
    """A bar in a terminal. Anywhere else, a line each minute."""

    def __init__(self, jobs: Sequence[SweepJob], stream: TextIO) -> None:
        self._pending, self._stream, self._is_terminal = list(jobs), stream, stream.isatty()
        self._told: set[str] = set()
        self._untrained = {key: job.config for job in jobs for key in job.missing_models if job.config}
        self._models = len(self._untrained)
        self._last_line = time.monotonic()
        self._bar = tqdm(
            total=len(jobs),
            file=stream if self._is_terminal else console.null_stream(),
            bar_format=_BAR if self._is_terminal else _LINE,
            smoothing=_SMOOTHING,
            miniters=1,
            dynamic_ncols=self._is_terminal,
            leave=False,
        )

    def watch(self, stop: threading.Event) -> None:
        pause = _SECONDS_BETWEEN_LOOKS
        while not stop.wait(pause):
            started = time.monotonic()
            self._look()
            pause = max(_SECONDS_BETWEEN_LOOKS, (time.monotonic() - started) / _SHARE_OF_TIME_LOOKING)

    def close(self) -> None:
        self._look()
        self._bar.close()

    def _look(self) -> None:
        earlier, self._pending = self._pending, []
        for job in earlier:
            if job.is_ordered():
                self._pending.append(job)
            else:
                self._tell_warnings(job)
        self._count_models()
        self._bar.update(len(earlier) - len(self._pending))
        self._bar.refresh()
        if not self._is_terminal and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(self._bar, file=self._stream, flush=True)

    def _count_models(self) -> None:
        """Trainings go first, and may take long before any job ends."""
        for key, config in list(self._untrained.items()):
            if ModelCache(Path(config.values["output_root"])).manifest(key) is not None:
                del self._untrained[key]
        if self._models:
            self._bar.set_postfix_str(f"{self._models - len(self._untrained)} of {self._models} models", refresh=False)

    def _tell_warnings(self, job: SweepJob) -> None:
        """Each once, however many jobs give it."""
        with contextlib.suppress(OSError):
            for line in (job.directory / LOG_FILE).read_text(encoding="utf-8", errors="replace").splitlines():
                if line.startswith(console.WARNING) and line not in self._told:
                    self._told.add(line)
                    self._bar.clear()
                    print(f"{line} (job {job.number}, {job.name})", file=self._stream, flush=True)


@contextlib.contextmanager
def progress_of(jobs: Sequence[SweepJob]) -> Iterator[None]:
    """They must have been ordered."""
    with _own_stderr() as stream:
        progress, stop = _Progress(jobs, stream), threading.Event()
        watcher = threading.Thread(target=progress.watch, args=(stop,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
            progress.close()


def _own_stderr() -> contextlib.AbstractContextManager[TextIO]:
    """A job in this process silences the common one at times."""
    stream, is_replaced = sys.stderr, sys.stderr is not sys.__stderr__
    if is_replaced:
        return contextlib.nullcontext(stream)
    return open(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="backslashreplace")
