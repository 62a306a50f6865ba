"""A folder of entries, each built once: lock its key, build beside it, rename."""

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
from gr_runner.tools.space import writing_to
from gr_runner.types import Json

Curve = list[tuple[int, dict[str, float]]]
"""The scalars of each evaluation, with the step count then."""

_NO_TIMEOUT = -1


@dataclass(frozen=True)
class ModelRecord:
    key: str
    path: Path
    timesteps: int
    source: Literal["trained", "resumed", "cache", "loaded"]

    def curve(self) -> Curve:
        path = self.path / entry.CURVES_FILE
        return [(step, scalars) for step, scalars in json.loads(path.read_text())] if path.is_file() else []


class ModelStore:
    def __init__(self, output_root: Path) -> None:
        self.folder = output_root / "models"
        self.seconds = 0.0
        """Spent in `obtain_entry`: building entries, or waiting for another process that does."""

    def has(self, key: str) -> bool:
        """Whoever asks may go on to rely on the answer, so the key is held against `clean`."""
        hold(self.folder.parent, [key])
        return (self.folder / key / entry.MANIFEST_FILE).is_file()

    def manifest(self, key: str) -> Json | None:
        """Unverified. None if it cannot be read."""
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((self.folder / key / entry.MANIFEST_FILE).read_text(encoding="utf-8")))
        return None

    def manifests(self) -> Iterator[Json]:
        return filter(None, (self.manifest(path.name) for path in sorted(self.folder.glob("[!.]*"))))

    def obtain_entry(self, key: str, build: Callable[[Path, Path], Json], wait: bool = True) -> ModelRecord:
        """`build(folder, checkpoint)` fills the folder and returns the facts for the manifest."""
        earlier, started = self.seconds, time.perf_counter()  # One build may obtain other entries.
        try:
            return self._obtain_entry(key, build, wait)
        finally:
            self.seconds = earlier + time.perf_counter() - started

    def _obtain_entry(self, key: str, build: Callable[[Path, Path], Json], wait: bool) -> ModelRecord:
        final, work = self.folder / key, self._work(key)
        hold(self.folder.parent, [key])
        with contextlib.suppress(ModelError):
            return ModelRecord(key, final, entry.verified_manifest(final)["timesteps"], "cache")
        with self._lock(key).acquire(timeout=_NO_TIMEOUT if wait else 0):
            hold(self.folder.parent, [key])  # In a new root, there was nowhere to hold it before.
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
        """Drops an unfinished build with its checkpoint, unless another process has taken it up."""
        with contextlib.suppress(Timeout), self._lock(key).acquire(timeout=0):
            shutil.rmtree(self._work(key), ignore_errors=True)

    def _work(self, key: str) -> Path:
        return self.folder / f".{key}.partial"

    def _lock(self, key: str) -> FileLock:
        (self.folder / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".locks" / key)
