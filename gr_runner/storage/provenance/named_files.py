"""Finds the files whose names appear in the user's settings or source.

This adds what `opened_files` cannot see: files that compiled code reads, and files that are looked for but absent.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from gr_runner.storage.provenance.opened_files import (
    MISSING,
    as_they_are_now,
    digest_now,
    files_written_by,
    name_of,
    search_folders,
)
from gr_runner.storage.provenance.own_sources import Source, texts_in

_MOST_FOLDERS_JOINED = 3
_ASKS_WHETHER_A_FILE_EXISTS = re.compile(rb"\.(exists|is_file|isfile)\(")
_FILE_NAME = re.compile(r"[\w/.-]+\.[a-z]\w*")


class NamedFiles:
    """Create this before a run's work, and call `digests` afterwards. A file that changed in between is an output."""

    def __init__(self, settings: object, sources: Sequence[Source]) -> None:
        self._sources, self._folders = sources, search_folders(sources)
        paths, looked_for = _joined([Path(), *self._folders], set(texts_in(settings))), set()
        for source in sources:
            # A driving script is left out, since it also names the files that it writes between two runs.
            if source.path and source.module != "__main__":
                texts = set(source.string_constants())
                folders = _with_named_subfolders({Path.cwd(), source.path.parent}, texts)
                paths |= _joined(folders, texts)
                if _ASKS_WHETHER_A_FILE_EXISTS.search(source.content):
                    looked_for |= _joined(folders, list(filter(_FILE_NAME.fullmatch, texts)))
        self._change_times = {path: os.stat(path).st_mtime_ns for path in paths if os.path.isfile(path)}
        self._absent = looked_for - self._change_times.keys()

    def digests(self) -> dict[str, str]:
        no_inputs = files_written_by(self._sources) | {source.path for source in self._sources}
        absent_names = [name_of(path, self._folders) for path in sorted(self._absent - no_inputs)]
        absent = as_they_are_now(absent_names, self._sources)
        return {name: digest for name, digest in absent.items() if digest == MISSING} | {
            name_of(path, self._folders): digest_now(path)
            for path, time in sorted(self._change_times.items())
            if path not in no_inputs and path.is_file() and path.stat().st_mtime_ns == time
        }


def _with_named_subfolders(folders: set[Path], texts: Collection[str]) -> set[Path]:
    """Adds subfolders, because code often writes a path in parts, as in `HERE / "weights" / "best.onnx"`."""
    deepest = folders
    for _ in range(_MOST_FOLDERS_JOINED):
        deepest = set(filter(os.path.isdir, _joined(deepest, texts))) - folders
        folders = folders | deepest
    return folders


def _joined(folders: Iterable[Path], texts: Collection[str]) -> set[Path]:
    names = [os.path.expanduser(text) for text in texts if "\0" not in text]
    return {Path(os.path.abspath(folder / name)) for folder in folders for name in names}
