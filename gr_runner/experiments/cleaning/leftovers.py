"""What is safe to delete: work that was never finished, and copies and cached models that nothing names.

A folder goes only if gr_runner wrote every file in it, and no link is followed.
"""

import contextlib
import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from gr_runner.agents.store import entry
from gr_runner.data.tables import MANIFEST_FILE
from gr_runner.errors import UserError
from gr_runner.experiments.cleaning.usage import names_by_folder
from gr_runner.storage import layout
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.directories import run_directories
from gr_runner.storage.tracking.store import Store
from gr_runner.tools.files import file_digest, is_locked, read_versioned_json
from gr_runner.tools.processes import is_dead

_KINDS = {
    "unused model": r"models/([0-9a-f]{16})",
    "partial model": r"models/\.([0-9a-f]{16})\.partial",
    "damaged model": r"models/(\.[0-9a-f]{16}\.damaged-\w+)",
    "partial import": r"imports/\.([0-9a-f]{16})\.\w+",
    "unfinished run": r"runs/([^.].*)",
    "old reproduction": r"reproductions/(.*_\w{8})",
    "old download": r"downloads/([0-9a-f]{32})",
}
"""The folders of each kind of leftover. A pattern's group is the name by which a record would refer to the folder."""
_TRAINING_FILES = re.compile(
    r"\.[0-9a-f]{8}\.checkpoint\.pt|entry/(best/)?"
    r"(model\.zip|q_table\.npz|normalization\.npz|(dynamics|metric)\.pt|visits\.npy|(curves|probes|manifest)\.json)"
)
_BOOKKEEPING_FILES = re.compile(
    r"\.lock|\.reserve|\.fetched-.*|own_code\.json|\.hydra/(config|hydra|overrides)\.yaml"
    r"|\.held/\.lock|models/\.locks/\w+|tensorboard/events\.out\.tfevents\..*"
)
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Leftover:
    kind: str
    folder: Path
    name: str
    files: dict[Path, tuple[int, float]]
    """The size of each file, and when it was written."""

    @property
    def lock_file(self) -> Path:
        if self.kind == "old download":
            return self.folder.with_name(f"{self.name}.lock")
        is_cached = self.folder.parent.name in ("models", layout.IMPORTS_FOLDER)
        return self.folder.parent / ".locks" / self.name if is_cached else self.folder / layout.LOCK_FILE

    def delete(self) -> bool:
        """Deletes the folder unless it has changed or come into use since the survey. Returns whether it is gone."""
        with contextlib.suppress(OSError):  # filelock's Timeout is one too.
            with FileLock(self.lock_file).acquire(timeout=0):
                if _files_in(self.folder) != self.files:
                    return False
                # The files at the top say what the folder is, so they go last, in case this is interrupted.
                for path in sorted(self.files, key=lambda path: (-len(path.parts), path.suffix == ".json")):
                    path.unlink()
            (self.folder / layout.LOCK_FILE).unlink(missing_ok=True)
            for folder in (*sorted(self.folder.rglob("*"), reverse=True), self.folder):
                folder.rmdir()
        return not self.folder.exists()


class Survey:
    """Finds the leftovers under an output root, and lists those that can go in `deletable`."""

    def __init__(self, store: Store, days: float) -> None:
        """Raises UserError or OSError if it cannot be known what is in use."""
        self._root, self._old_before = store.output_root.resolve(), time.time() - days * _SECONDS_A_DAY
        self._runs_by_store = {each: run_directories(each) for each in (Store(store.output_root, None), store)}
        run_folders = [folder for runs in self._runs_by_store.values() for folder in runs.values()]
        self._names = names_by_folder(self._root, run_folders)
        self.kept: dict[Path, str] = {}
        """What a user might expect to go, with the reason why it stays."""

        unnamed = self._unnamed(self._leftovers())
        # An unfinished run stays if it is the only record of a model, which may have taken days to train,
        # or if it has the config that would resume a checkpoint.
        models = {leftover.name for leftover in unnamed if leftover.kind == "unused model"}
        models |= {path.parent.stem[1:] for path in self._root.glob("models/.*.partial/checkpoint.pt")}
        for run in (leftover.folder for leftover in unnamed if leftover.kind == "unfinished run"):
            if trained := models & self._names.get(run, set()):
                self.kept[run] = f"It has the config of the model or checkpoint {min(trained)}."
        self.deletable = self._unnamed(leftover for leftover in unnamed if leftover.folder not in self.kept)

    def _leftovers(self) -> Iterator[Leftover]:
        for kind, pattern in _KINDS.items():
            for folder in sorted(self._root.glob(f"{pattern.partition('/')[0]}/*")):
                found = re.fullmatch(pattern, folder.relative_to(self._root).as_posix())
                with contextlib.suppress(UserError, OSError, ValueError, KeyError):  # What cannot be judged stays.
                    if found and folder.is_dir() and folder.resolve() == folder:
                        leftover = Leftover(kind, folder, found[1], _files_in(folder))
                        if self._is_expendable(leftover) and not is_locked(leftover.lock_file):
                            yield leftover

    def _is_expendable(self, leftover: Leftover) -> bool:
        if (expendable := self._expendable_files(leftover)) is None:
            return False
        for path in sorted(leftover.files):
            name = path.relative_to(leftover.folder).as_posix()
            if path.is_symlink() or not (path in expendable or _BOOKKEEPING_FILES.fullmatch(name)):
                self.kept[leftover.folder] = f"It holds {name}, which may be the only copy."
                return False
        return True

    def _expendable_files(self, leftover: Leftover) -> set[Path] | None:
        """The files that gr_runner wrote and that are worthless or kept elsewhere. None if the folder must stay."""
        kind, folder = leftover.kind, leftover.folder
        if kind.startswith("old") and any(written > self._old_before for _, written in leftover.files.values()):
            return None
        if kind in ("unused model", "damaged model"):
            return _files_of_model(folder)
        if kind == "partial model" and (folder / "checkpoint.pt").exists():
            self.kept[folder] = "Its checkpoint lets the same command go on training."
            return None
        if kind == "partial model":
            return {path for path in leftover.files if _TRAINING_FILES.fullmatch(path.relative_to(folder).as_posix())}
        if kind == "partial import":
            return {folder / "dataset" / name for name in layout.DATASET_FILES}
        if kind == "old download":
            stores = [store for store, runs in self._runs_by_store.items() if leftover.name in runs]
            return {path for store in stores for path in store.copies_in(folder, leftover.name)}
        summary, run = Summary.read(folder), layout.RunFolder(folder)
        if _is_unfinished(run, summary) or (kind == "old reproduction" and self._has_original(run, summary)):
            return set(run.written_files()).union(*map(_files_of_model, folder.glob("models/[!.]*")))
        return None

    def _has_original(self, run: layout.RunFolder, summary: Summary) -> bool:
        """Whether a stored run has the same episodes and scores as this reproduction."""
        scores = [file_digest(path) for path in run.results.glob(layout.QUERIES_FILE)]
        copies = [self._root / layout.REPRODUCTIONS_FOLDER, self._root / "downloads"]
        originals = (names for folder, names in self._names.items() if not any(map(folder.is_relative_to, copies)))
        return summary.status == "finished" and any({summary.dataset_digest, *scores} <= names for names in originals)

    def _unnamed(self, leftovers: Iterable[Leftover]) -> list[Leftover]:
        """The leftovers that no remaining record names. A run keeps its model, and that model keeps its parent."""
        free = {leftover.folder: leftover for leftover in leftovers}
        while True:
            staying = (folder for folder in self._names if free.keys().isdisjoint([folder, *folder.parents]))
            needed = {name for folder in staying for name in self._names[folder]}
            if not (named := [folder for folder, each in free.items() if json.dumps(each.name)[1:-1] in needed]):
                return list(free.values())
            for folder in named:
                del free[folder]


def _files_in(folder: Path) -> dict[Path, tuple[int, float]]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path: (path.lstat().st_size, path.lstat().st_mtime) for path in paths if path != folder / layout.LOCK_FILE}


def _files_of_model(folder: Path) -> set[Path]:
    manifest = read_versioned_json(folder / entry.MANIFEST_FILE, entry.FORMAT_VERSION)
    return {folder / name for name in (entry.MANIFEST_FILE, *manifest["files"])}


def _is_unfinished(run: layout.RunFolder, summary: Summary) -> bool:
    """Whether it ended before it had either all of its episodes or any scores."""
    if summary.status == "finished" or (summary.status == "running" and not is_dead(summary.process)):
        return False
    manifest = run.dataset / MANIFEST_FILE
    has_episodes = manifest.exists() and json.loads(manifest.read_bytes())["complete"]
    return not has_episodes and not (run.results / layout.QUERIES_FILE).exists()
