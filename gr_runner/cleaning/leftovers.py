"""What may be deleted, judged folder by folder, before asking who uses it. Only names that we gave are looked at."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from gr_runner.agents.store import entry
from gr_runner.cleaning.contents import Contents, real_folders
from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.tables import FORMAT_VERSION as DATASET_VERSION
from gr_runner.dataset.tables import MANIFEST_FILE
from gr_runner.errors import ModelError, UserError
from gr_runner.records import layout
from gr_runner.records.layout import RunFolder
from gr_runner.records.record import RECORD_FILE, read_record
from gr_runner.records.results import verify_results
from gr_runner.records.summary import SUMMARY_FILE, Summary
from gr_runner.tools.files import NewerFormatError, read_versioned_json

HALF_DELETED = re.compile(r"\.deleting-[0-9a-f]{32}")
_KEY = "[0-9a-f]{16}"
_OF_A_RUN = (*layout.FILES, *layout.FOLDERS, layout.LOCK_FILE, ".hydra", ".reserve")
_SCRATCH_FILE = re.compile(r"\.[0-9a-f]{8}\..+")
_SECONDS_A_DAY = 86_400
_SECONDS_TO_START = 3600  # Hydra makes a run's folder before the job says that it is running.


class Kind(Enum):
    PARTIAL_MODEL = "partial model"
    DAMAGED_MODEL = "damaged model"
    UNUSED_MODEL = "unused model"
    PARTIAL_IMPORT = "partial import"
    DAMAGED_IMPORT = "damaged import"
    UNFINISHED_RUN = "unfinished run"
    DAMAGED_RUN = "damaged run"
    REPRODUCTION = "old reproduction"
    DOWNLOAD = "old download"
    HALF_DELETED = "half deleted"


Verdict = tuple[Kind, str] | None
"""With a note for the user. None for what must stay."""


@dataclass(frozen=True)
class Leftover:
    path: Path
    name: str
    """By which others would refer to it."""
    lock_file: Path | None
    contents: Contents
    kind: Kind
    note: str


class Inspector:
    """Remembers its verdicts, so that a second look hashes only what has changed."""

    def __init__(self, root: Path, days: float, uploaded_runs: Collection[str]) -> None:
        self._root, self._uploaded_runs = root, uploaded_runs
        self._old_before = time.time() - days * _SECONDS_A_DAY
        self._verdicts: dict[tuple[Path, Contents], Verdict] = {}
        self.spared: dict[Path, str] = {}
        """What looks like a leftover and is none, with the reason."""

    def leftovers(self) -> list[Leftover]:
        found = []
        for path, name, lock_file, judge in self._candidates():
            try:
                contents = Contents.of(path)
                if (path, contents) not in self._verdicts:
                    self._verdicts[path, contents] = judge(path, contents)
            except NewerFormatError:
                self.spared[path] = "A later release wrote it."
            except FileNotFoundError:
                pass  # Some process is at work in it.
            except (OSError, UserError, ValueError, KeyError, TypeError, AttributeError) as error:
                self.spared[path] = f"It cannot be judged: {str(error).partition('. ')[0]}."
            else:
                if verdict := self._verdicts[path, contents]:
                    found.append(Leftover(path, name, lock_file, contents, *verdict))
        return found

    def _candidates(self) -> Iterator[tuple[Path, str, Path | None, Callable[[Path, Contents], Verdict]]]:
        """Each area's patterns, with the name in the first group, and where its locks lie."""
        areas = {
            "models": {
                f"({_KEY})": _model,
                rf"\.({_KEY})\.partial": _partial_model,
                rf"\.({_KEY})\.damaged-\w+": lambda *_: (Kind.DAMAGED_MODEL, "It was set aside."),
            },
            layout.IMPORTS_FOLDER: {f"({_KEY})": _import, rf"\.({_KEY})\.\w+": lambda *_: (Kind.PARTIAL_IMPORT, "")},
            "runs": {"([^.].*)": self._run},
            "reproductions": {r"(.*_\w{8})": self._reproduction},
            "downloads": {"([0-9a-f]{32})": self._download},
        }
        for area, judges in areas.items():
            for path in real_folders(self._root / area):
                if HALF_DELETED.fullmatch(path.name):
                    yield path, path.name, None, lambda *_: (Kind.HALF_DELETED, "")
                for pattern, judge in judges.items():
                    if match := re.fullmatch(pattern, path.name):
                        yield path, match[1], _lock_file(path, match[1]), judge

    def _run(self, path: Path, contents: Contents) -> Verdict:
        others = [inside.name for inside in path.iterdir() if not _is_a_runs_own(inside.name)]
        if (path / RECORD_FILE).is_file():
            read_record(path)  # For its version.
        if not (path / SUMMARY_FILE).exists():
            is_bare = {inside.name for inside in path.iterdir()} - {layout.LOCK_FILE} == {".hydra"}
            is_late = time.time() - contents.modified > _SECONDS_TO_START
            return (Kind.UNFINISHED_RUN, "It never started.") if is_bare and is_late else None
        summary = Summary.read(path)
        if summary.status == "finished":
            return self._finished_run(path, summary, others)
        if others or _is_complete(path / "dataset"):
            return None
        return Kind.UNFINISHED_RUN, f"It {'failed' if summary.status == 'failed' else 'was killed'}, with no dataset."

    def _finished_run(self, path: Path, summary: Summary, others: list[str]) -> Verdict:
        is_damaged = not (path / layout.LINK_FILE).exists() and _is_damaged(path / "dataset")
        try:
            verify_results(RunFolder.found(path), summary)
        except UserError:
            is_damaged = True
        if not is_damaged:
            return None
        if others:
            self.spared[path] = f"It is damaged, but also holds {min(others)}."
        elif summary.upload != "complete" or summary.mlflow_run_id not in self._uploaded_runs:
            self.spared[path] = "It is damaged, and MLflow is not known to have a whole copy."
        else:
            return Kind.DAMAGED_RUN, f"MLflow has a whole copy: run {summary.mlflow_run_id}."
        return None

    def _reproduction(self, path: Path, contents: Contents) -> Verdict:
        if (path / SUMMARY_FILE).is_file():
            Summary.read(path)  # For its version.
        is_ours = all(_is_a_runs_own(inside.name) or inside.name in ("models", ".held") for inside in path.iterdir())
        return (Kind.REPRODUCTION, "") if is_ours and self._is_old(path, contents) else None

    def _download(self, path: Path, contents: Contents) -> Verdict:
        if not self._is_old(path, contents):
            return None
        if (path / layout.SCORES_FOLDER).exists():
            self.spared[path] = f"It holds {layout.SCORES_FOLDER}, which MLflow lacks."
            return None
        return Kind.DOWNLOAD, ""

    def _is_old(self, path: Path, contents: Contents) -> bool:
        return (contents.modified or path.stat().st_mtime) <= self._old_before


def _lock_file(path: Path, name: str) -> Path:
    if path.parent.name in ("models", layout.IMPORTS_FOLDER):
        return path.parent / ".locks" / name
    return path.with_name(f"{name}.lock") if path.parent.name == "downloads" else path / layout.LOCK_FILE


def _is_a_runs_own(name: str) -> bool:
    return name in _OF_A_RUN or name == "tensorboard" or bool(_SCRATCH_FILE.fullmatch(name))


def _model(path: Path, contents: Contents) -> Verdict:
    try:
        return Kind.UNUSED_MODEL, str(entry.verified_manifest(path).get("label", ""))
    except ModelError as error:
        return Kind.DAMAGED_MODEL, str(error).partition("is damaged: ")[2]


def _partial_model(path: Path, contents: Contents) -> Verdict:
    has_checkpoint = (path / "checkpoint.pt").is_file()
    return Kind.PARTIAL_MODEL, "Its checkpoint would let the same command go on training." * has_checkpoint


def _import(path: Path, contents: Contents) -> Verdict:
    """A whole one stays, since it may be the last copy of a table."""
    return (Kind.DAMAGED_IMPORT, "") if _is_damaged(path) else None


def _is_complete(dataset: Path) -> bool:
    path = dataset / MANIFEST_FILE
    return path.exists() and read_versioned_json(path, DATASET_VERSION)["complete"] is not False


def _is_damaged(dataset: Path) -> bool:
    """Only lost or changed bytes count. Raises UserError if it cannot be opened for any other reason."""
    try:
        json.loads((dataset / MANIFEST_FILE).read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return True
    opened = Dataset(dataset, verify=False)
    try:
        opened.verify()
    except UserError:
        return True
    return False
