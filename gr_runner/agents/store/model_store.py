"""The folder of stored models. An entry is built under a lock in a temporary folder, and then renamed into place."""

import contextlib
import json
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from gr_runner.agents.store import entry
from gr_runner.errors import ModelError
from gr_runner.storage.holds import hold
from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json
from gr_runner.tools.space import writing_to
from gr_runner.types import Json

Curve = list[tuple[int, dict[str, float]]]
"""A learning curve: the step count and the scalars of each evaluation."""

_LEARNED = 0.9  # The success rate behind `steps_to_90`.


@dataclass(frozen=True)
class ModelRecord:
    """A model that a run uses, and how the run came by it."""

    key: str
    path: Path
    timesteps: int
    source: Literal["trained", "resumed", "cache", "loaded"]

    def curve(self) -> Curve:
        path = self.path / entry.CURVES_FILE
        return [(step, scalars) for step, scalars in json.loads(path.read_text())] if path.is_file() else []

    def warnings(self) -> list[str]:
        """The warnings of its training, which every run that uses this model repeats."""
        path = self.path / entry.MANIFEST_FILE
        return list(read_versioned_json(path, entry.FORMAT_VERSION).get("warnings", [])) if path.is_file() else []


def steps_to_learn(curve: Curve, name: str) -> int | None:
    """The first step at which the success rate `name` reaches 90%, and does so again at the next evaluation, if any."""
    good = [(step, scalars[name] >= _LEARNED) for step, scalars in curve if name in scalars]
    next_is_good = [*(is_good for _, is_good in good[1:]), True]
    return next((step for (step, is_good), holds in zip(good, next_is_good, strict=False) if is_good and holds), None)


class ModelStore:
    def __init__(self, output_root: Path) -> None:
        self.folder = output_root / "models"
        self.seconds = 0.0
        """The time spent on building entries, or on waiting for another process that builds them."""

    def has(self, key: str) -> bool:
        """Also protects the entry from `clean`, since the caller may go on to rely on the answer."""
        hold(self.folder.parent, [key])
        return (self.folder / key / entry.MANIFEST_FILE).is_file()

    def manifest(self, key: str) -> Json | None:
        """The entry's manifest, without a check of its checksums. None if it cannot be read."""
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((self.folder / key / entry.MANIFEST_FILE).read_text(encoding="utf-8")))
        return None

    def manifests(self) -> Iterator[Json]:
        return filter(None, (self.manifest(path.name) for path in sorted(self.folder.glob("[!.]*"))))

    def obtain_entry(self, key: str, build: Callable[[Path, Path], Json], wait: bool = True) -> ModelRecord:
        """Returns the entry, and builds it first if it is missing or damaged.

        `build(folder, checkpoint)` must fill the folder and return the facts for the manifest. If another process is
        building the entry, this waits for it, or raises filelock's Timeout if `wait` is false.
        """
        earlier, started = self.seconds, time.perf_counter()  # A build may nest others, which must not count twice.
        try:
            return self._obtain_entry(key, build, wait)
        finally:
            self.seconds = earlier + time.perf_counter() - started

    def _obtain_entry(self, key: str, build: Callable[[Path, Path], Json], wait: bool) -> ModelRecord:
        final, work = self.folder / key, self._unfinished_folder(key)
        hold(self.folder.parent, [key])
        with contextlib.suppress(ModelError):
            return ModelRecord(key, final, entry.verified_manifest(final)["timesteps"], "cache")
        with self._lock(key).acquire(blocking=wait):
            hold(self.folder.parent, [key])  # The first hold does nothing if the output root is new.
            if final.exists():
                try:
                    return ModelRecord(key, final, entry.verified_manifest(final)["timesteps"], "cache")
                except ModelError as error:
                    aside = final.rename(self.folder / f".{key}.damaged-{uuid.uuid4().hex[:6]}")
                    console.warn(f"{error} It was moved to {aside.name}, and is trained again.")
            folder = work / "entry"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / entry.MANIFEST_FILE).unlink(missing_ok=True)
            with writing_to(work):
                facts = build(folder, work / "checkpoint.pt")
            entry.seal(folder, {"key": key, **facts})
            folder.rename(final)
            shutil.rmtree(work)
            return ModelRecord(key, final, facts["timesteps"], "resumed" if facts.get("resumed_at") else "trained")

    def abandon(self, key: str) -> None:
        """Deletes an unfinished build and its checkpoint, unless another process is continuing it."""
        with contextlib.suppress(Timeout), self._lock(key).acquire(timeout=0):
            shutil.rmtree(self._unfinished_folder(key), ignore_errors=True)

    def _unfinished_folder(self, key: str) -> Path:
        return self.folder / f".{key}.partial"

    def lock_file(self, key: str) -> Path:
        """The file that a process keeps locked while it builds this entry."""
        return self.folder / ".locks" / key

    def _lock(self, key: str) -> FileLock:
        self.lock_file(key).parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.lock_file(key))
