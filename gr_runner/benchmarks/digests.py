"""The digests of a benchmark's files and folders, which come out the same from a disk as from a git repository."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from gr_runner.tools.files import json_digest, reading

PINNED_FILE = Path(__file__).with_name("pinned.json")
"""For the commit of each built-in benchmark, the digest of each path. `benchmarks/pin_sources.py` writes it."""

_STRAY_NAMES = ("Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__")

Hashes = Mapping[str, str]
"""Git's hash of each file under a path, by the file's name relative to that path. A lone file is named `.`."""


def pinned_digests(commit: str) -> dict[str, str]:
    return dict(json.loads(PINNED_FILE.read_bytes()).get(commit, {}))


def digest_of(hashes: Hashes) -> str:
    return json_digest(hashes)


def is_stray(name: str) -> bool:
    """Whether a file or folder is hidden, or of a kind that file managers and Python leave behind."""
    return name.startswith(".") or name in _STRAY_NAMES


def hashes_on_disk(path: Path) -> Hashes:
    """Empty if there is no such path. Links are followed, since a reader would follow them too."""
    files = [path]
    for folder, children, names in os.walk(path, followlinks=True):
        children[:] = [name for name in children if not is_stray(name)]
        files += [Path(folder, name) for name in names if not is_stray(name)]
    return {file.relative_to(path).as_posix(): _blob_hash(file) for file in files if os.path.isfile(file)}


def hashes_in_commit(files: Hashes, path: str) -> Hashes:
    """Those of a commit's `files` that lie under `path`."""
    start = f"{PurePosixPath(path)}/".removeprefix("./")
    inside = {name[len(start) :]: blob for name, blob in files.items() if f"{name}/".startswith(start)}
    return {name or ".": blob for name, blob in inside.items() if not any(map(is_stray, name.split("/")))}


def _blob_hash(path: Path) -> str:
    with reading(path, "Make it readable, or restore it."), path.open("rb") as file:
        header = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: header).hexdigest()
