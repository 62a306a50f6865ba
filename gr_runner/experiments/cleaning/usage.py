"""What stored runs, saved recognizers and live processes refer to.

Records are read as plain text. Every string in one counts as a name, and so does every part of a path. So a model's key
or a run id is found in any field, also in a file that was cut short, and a mistake can only keep too much.
"""

import collections
import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from gr_runner.data.tables import MANIFEST_FILE
from gr_runner.errors import UserError
from gr_runner.storage import holds, layout
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import SUMMARY_FILE
from gr_runner.storage.sweep_index import SWEEP_FILE
from gr_runner.tools.files import NewerFormatError, is_locked

_RECORDS = (RECORD_FILE, SUMMARY_FILE, MANIFEST_FILE, layout.LINK_FILE, SWEEP_FILE, "job.json", "recognizer.json")
_SWEEP_AND_SEARCH_LOCKS = (".sweep.lock", layout.SEARCH_LOCK_FILE)
_SEPARATOR = re.compile(r'"(?:mlflow|parent)_run_id": "\w*|["/]|\\\\')
"""Splits JSON into names. A run's own MLflow id is dropped, since a run does not need a download of itself."""


def names_by_folder(root: Path, run_folders: Iterable[Path]) -> dict[Path, set[str]]:
    """The names in the records below `root` and in `run_folders`. Raises UserError if more may be in use."""
    names: dict[Path, set[str]] = collections.defaultdict(set)
    # The holds are read first, since a job releases them only after it has written its records.
    names[root] = _names_in(json.dumps(holds.held(root)))
    to_walk, seen = [root, *run_folders], {(root / name).resolve() for name in ("mlartifacts", layout.SOURCES_FOLDER)}
    for index in [*root.glob(".running/[!.]*.json"), *root.glob("finished/[!.]*.json")]:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            to_walk.append(root / json.loads(index.read_bytes())["directory"])
    while to_walk:
        top = Path(os.path.realpath(to_walk.pop()))
        for place, children, files in os.walk(top, onerror=_refuse_unless_gone):
            if (folder := Path(place)) in seen:
                children.clear()
                continue
            seen.add(folder)
            for path in (folder / name for name in (*children, *files)):
                if path.is_symlink():
                    to_walk.append(path)
                    names[folder] |= _names_in(json.dumps(os.path.realpath(path)))
                if path.name in _RECORDS and path.is_file():
                    names[folder] |= _names_in_record(path)
    for folder in seen | {folder.parent for folder in seen}:
        if any(is_locked(folder / name) for name in _SWEEP_AND_SEARCH_LOCKS):
            raise UserError(f"{folder} is running, and its further jobs may need any model. Wait for its end.")
    return dict(names)


def _names_in(json_text: str) -> set[str]:
    return set(_SEPARATOR.split(json_text))


def _names_in_record(path: Path) -> set[str]:
    try:
        if path.name == RECORD_FILE:
            read_record(path.parent)
    except NewerFormatError:
        raise  # A later release may name its models in another way.
    except (UserError, KeyError):
        pass
    return _names_in(path.read_text(encoding="utf-8", errors="replace"))


def _refuse_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
