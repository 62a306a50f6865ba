"""Leftovers that nobody uses, and their deletion."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from gr_runner.cleaning.contents import Contents, is_locked
from gr_runner.cleaning.leftovers import Inspector, Kind, Leftover
from gr_runner.cleaning.usage import Usage
from gr_runner.errors import ConfigError, UserError
from gr_runner.records import holds
from gr_runner.records.layout import IMPORTS_FOLDER
from gr_runner.tools.processes import is_dead
from gr_runner.tracking.directories import run_directories
from gr_runner.tracking.store import Store

_SIGNS_OF_A_ROOT = ("models/.locks", f"{IMPORTS_FOLDER}/.locks", ".running")
_OF_NO_USE_TO_A_RECORD = (Kind.PARTIAL_MODEL, Kind.DAMAGED_MODEL, Kind.PARTIAL_IMPORT, Kind.HALF_DELETED)
_OF_NO_USE_TO_ANYONE = (Kind.DAMAGED_MODEL, Kind.PARTIAL_IMPORT, Kind.HALF_DELETED)


@dataclass(frozen=True)
class Survey:
    deletable: list[Leftover]
    spared: dict[Path, str]
    """What a user might expect among them, with the reason why it is not."""
    doubts: list[str]
    """Why no more is deletable."""


class Cleaner:
    def __init__(self, store: Store, days: float) -> None:
        self.root = Path(os.path.realpath(store.output_root))
        _require_ours(self.root, store.output_root)
        self._stores = list(dict.fromkeys([Store(store.output_root, None), store]))
        self._tracked_folders: set[Path] = set()
        self._uploaded_runs: set[str] = set()
        self._store_doubts: list[str] = []
        self._inspector = Inspector(self.root, days, self._uploaded_runs)

    def survey(self) -> Survey:
        self._ask_stores()
        return self._choose(self._inspector.leftovers())

    def delete(self, listed: Sequence[Leftover]) -> list[Leftover]:
        """Those that are still unchanged and unused. Each is renamed first, so that nobody ever sees half of it."""
        self._ask_stores()
        wanted, moved = {leftover.path: leftover for leftover in listed}, {}
        with holds.gate(self.root):
            for leftover in self._choose(self._inspector.leftovers()).deletable:
                if wanted.get(leftover.path) == leftover and (aside := _move_aside(leftover)):
                    moved[aside] = leftover
            _forget_dead_holds(self.root)
        for aside in moved:
            shutil.rmtree(aside, ignore_errors=True)
        return [leftover for aside, leftover in moved.items() if not aside.exists()]

    def _ask_stores(self) -> None:
        self._store_doubts.clear()
        for store in self._stores:
            try:
                folders, run_ids = run_directories(store)
            except UserError as error:
                self._store_doubts.append(f"MLflow may know of runs that refer to them. {str(error).splitlines()[0]}")
            else:
                self._tracked_folders |= folders
                self._uploaded_runs |= run_ids

    def _choose(self, leftovers: list[Leftover]) -> Survey:
        usage, spared = Usage(self.root, self._tracked_folders), dict(self._inspector.spared)
        doubts = list(dict.fromkeys([*self._store_doubts, *usage.doubts]))
        free = [leftover for leftover in leftovers if not _is_in_use(leftover, usage)]
        free = _unreferenced(free, usage)
        if doubts:
            useless = [leftover for leftover in free if leftover.kind in _OF_NO_USE_TO_ANYONE]
            return Survey(useless, spared, doubts if len(useless) < len(free) else [])

        # A run that failed after its training is all that refers to its model, and that may have taken days.
        unused_models = {leftover.name for leftover in free if leftover.kind is Kind.UNUSED_MODEL}
        for run in [leftover for leftover in free if leftover.kind in (Kind.UNFINISHED_RUN, Kind.DAMAGED_RUN)]:
            if keys := usage.references.get(run.path, set()) & unused_models:
                spared[run.path] = f"This {run.kind.value} alone refers to the whole model {min(keys)}."
                free.remove(run)
        return Survey(_unreferenced(free, usage), spared, [])


def _require_ours(root: Path, typed: Path) -> None:
    has_index = any(re.fullmatch("[0-9a-f]{16}", path.stem) for path in root.glob("finished/*.json"))
    if not has_index and not any((root / sign).is_dir() for sign in _SIGNS_OF_A_ROOT):
        problem = "is no output root: no run of gr_runner has used it" if root.exists() else "does not exist"
        raise ConfigError(f"{typed} {problem}. Give the one that your runs had, as output_root=...")
    if (root / holds.HOLDS_FOLDER).is_symlink():
        raise ConfigError(f"{root / holds.HOLDS_FOLDER} is a link, which gr_runner did not make. Remove it.")


def _is_in_use(leftover: Leftover, usage: Usage) -> bool:
    if leftover.name in usage.held or leftover.path in usage.live_folders:
        return True
    return leftover.lock_file is not None and (leftover.lock_file.parent.is_symlink() or is_locked(leftover.lock_file))


def _unreferenced(leftovers: list[Leftover], usage: Usage) -> list[Leftover]:
    """What stays keeps what it refers to, and so on: a run its model, and that model its parent."""
    free = {leftover.path: leftover for leftover in leftovers}
    names_within: dict[Path | None, set[str]] = {}
    for folder, names in usage.references.items():
        owner = next((place for place in (folder, *folder.parents) if place in free), None)
        names_within.setdefault(owner, set()).update(names)
    needed = names_within.get(None, set())
    while kept := [each for each in free.values() if each.name in needed and each.kind not in _OF_NO_USE_TO_A_RECORD]:
        needed = {name for leftover in kept for name in names_within.get(free.pop(leftover.path).path, ())}
    return list(free.values())


def _move_aside(leftover: Leftover) -> Path | None:
    lock = None if leftover.lock_file is None else FileLock(leftover.lock_file)
    try:
        with contextlib.nullcontext() if lock is None else lock.acquire(timeout=0):
            if Contents.of(leftover.path) != leftover.contents:
                return None
            return leftover.path.rename(leftover.path.with_name(f".deleting-{uuid.uuid4().hex}"))
    except (Timeout, OSError):
        return None


def _forget_dead_holds(root: Path) -> None:
    for path in (root / holds.HOLDS_FOLDER).glob("*.jsonl"):
        with contextlib.suppress(OSError, ValueError):
            if is_dead(holds.read_hold(path)[0]):
                path.unlink()
