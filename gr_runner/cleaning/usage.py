"""Who uses what: the records of stored runs, and the processes that are alive.

Every text in a record counts as a reference, with every part of it if it is a path. So a key, an id or a folder's name
is found under whichever field it stands, and a mistake can only keep too much.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gr_runner.cleaning.contents import is_locked
from gr_runner.cleaning.leftovers import HALF_DELETED
from gr_runner.dataset.tables import MANIFEST_FILE
from gr_runner.records import layout
from gr_runner.records.holds import HOLDS_FOLDER, read_hold
from gr_runner.records.record import RECORD_FILE
from gr_runner.records.summary import FORMAT_VERSION, SUMMARY_FILE
from gr_runner.records.sweep_index import SWEEP_FILE
from gr_runner.tools.processes import is_dead
from gr_runner.types import Json

_RECORDS = (RECORD_FILE, SUMMARY_FILE, MANIFEST_FILE, layout.LINK_FILE, SWEEP_FILE, "job.json", "recognizer.json")
_LOCKS_OVER_JOBS = (".sweep.lock", layout.SEARCH_LOCK_FILE)
_OWN_IDS = ("mlflow_run_id", "parent_run_id")  # A run has no need of a download of itself.
_WITHOUT_RECORDS = ("mlartifacts", "finished", ".running", HOLDS_FOLDER, layout.IMPORTS_FOLDER)
_HOMES_OF_RUNS = ("runs", "sweeps", layout.SEARCHES_FOLDER)
_KEY_OR_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{16}")


class Usage:
    def __init__(self, root: Path, tracked_folders: Collection[Path]) -> None:
        self._root = root
        self.references: dict[Path, set[str]] = {}
        """The names that the records in each folder hold."""
        self.held: set[str] = set()
        """By live processes."""
        self.live_folders: set[Path] = set()
        self.doubts: list[str] = []
        """Reasons why anything at all might be needed."""
        self._seen: set[Path] = set()
        self._elsewhere = list(tracked_folders)

        # In this order, since a job lets go of what it held only after it has written its records.
        self._read_holds()
        self._read_indexes()
        self._walk(root)
        while self._elsewhere:
            if _holds_records(folder := self._elsewhere.pop()):
                self._walk(folder)
        for folder, names in self.references.items():
            if self.live_folders.intersection([folder, *folder.parents]):
                self.held |= names

    def _read_holds(self) -> None:
        for path in sorted((self._root / HOLDS_FOLDER).glob("*.jsonl")):
            try:
                process, references = read_hold(path)
                if not is_dead(process):
                    self.held |= _names([*references, *map(os.path.realpath, filter(os.path.isabs, references))])
            except FileNotFoundError:
                pass
            except (OSError, ValueError):
                self.doubts.append(f"{path} cannot be read. Delete it if no job is running.")

    def _read_indexes(self) -> None:
        for path in [*self._root.glob(".running/[!.]*.json"), *self._root.glob("finished/[!.]*.json")]:
            if isinstance((content := self._read(path)).get("directory"), str):
                folder = Path(os.path.realpath(self._root / content["directory"]))
                self._elsewhere += [folder, *(place for place in folder.parents if (place / SWEEP_FILE).is_file())]
                if path.parent.name == ".running" and _is_alive(content):
                    self.live_folders.add(folder)

    def _walk(self, top: Path) -> None:
        for place, children, files in os.walk(os.path.realpath(top), onerror=self._cannot_read):
            if (folder := Path(place)) in self._seen:
                children.clear()
                continue
            self._seen.add(folder)
            skipped = _WITHOUT_RECORDS if folder == self._root else ()
            children[:] = [name for name in children if name not in skipped and not HALF_DELETED.fullmatch(name)]
            self._note_links(folder, [*children, *files])
            for name in (name for name in files if name in _RECORDS):
                self._read_record(folder / name)
            if any(name in _LOCKS_OVER_JOBS and is_locked(folder / name) for name in files):
                self._note_pending_jobs(folder)

    def _note_links(self, folder: Path, names: list[str]) -> None:
        """A link's target is wanted. Runs behind a link are read for their references, and never listed."""
        for link in (folder / name for name in names if os.path.islink(folder / name)):
            target = Path(os.path.realpath(link))
            self.references.setdefault(folder, set()).update(target.parts)
            if folder == self._root and link.name in _HOMES_OF_RUNS:
                self._walk(target)
            else:
                self._elsewhere.append(target)

    def _read_record(self, path: Path) -> None:
        content, folder = self._read(path), path.parent
        self.references.setdefault(folder, set()).update(_names(_texts(content)))
        if path.name == SUMMARY_FILE and content.get("status") == "running" and _is_alive(content):
            self.live_folders.add(folder)
        if path.name == SWEEP_FILE:
            jobs = [job for job in content.get("jobs") or () if isinstance(job, dict)]
            folders = [Path(os.path.realpath(folder / str(job.get("directory")))) for job in jobs]
            self._elsewhere += folders
            if self.live_folders.intersection(folders):  # A lock does not always reach another machine.
                self._note_pending_jobs(folder)

    def _note_pending_jobs(self, folder: Path) -> None:
        self.doubts.append(f"{folder} is running, and its further jobs may need them.")

    def _read(self, path: Path) -> Json:
        try:
            text = path.read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            self._cannot_read(error)
            return {}
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            return {"what is left": _KEY_OR_ID.findall(text)}
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION and path.name != MANIFEST_FILE:
            self.doubts.append(f"{path} is from a later release, and may refer to them. Upgrade gr_runner.")
        return content

    def _cannot_read(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.doubts.append(f"{error.filename} cannot be read ({error.strerror}), and may refer to them.")


def _holds_records(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (*_RECORDS, *_LOCKS_OVER_JOBS, ".earlier"))


def _is_alive(content: Json) -> bool:
    """A process on another machine counts as alive."""
    try:
        return not is_dead(content["process"])
    except (KeyError, ValueError, AttributeError):
        return True


def _texts(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for item in content:
            yield from _texts(item)
    elif isinstance(content, dict):
        for key, item in content.items():
            yield from () if key in _OWN_IDS else (key, *_texts(item))


def _names(texts: Iterable[str]) -> set[str]:
    return {part for text in texts for part in text.replace(os.sep, "/").split("/")}
