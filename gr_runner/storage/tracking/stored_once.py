"""Keeping one copy of what many runs log alike: a model, or a dataset.

In a folder of artifacts, equal files are hard links to one copy, so each run's artifacts stay whole when another
run is deleted. A server has no links, so each run has a copy there.
"""

import contextlib
import os
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

from gr_runner.tools.files import file_digest, replacing

MODEL_FOLDER = "model"
COPIES_FOLDER = ".stored-once"
"""Beside the runs' own folders. Deleting it loses nothing."""


def local_folder(artifact_uri: str) -> Path | None:
    """None for a server or a bucket."""
    parts = urllib.parse.urlsplit(artifact_uri)
    if parts.scheme == "file" and not parts.netloc:
        return Path(urllib.request.url2pathname(parts.path))
    return Path(artifact_uri) if artifact_uri.startswith("/") else None


def store_locally(source: Path, artifacts: Path, folder: str, is_shared: bool) -> None:
    """One file, into a folder of a run's `artifacts`."""
    target = artifacts / folder / source.name
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as scratch:
        if is_shared:
            _link(source, artifacts.parents[1] / COPIES_FOLDER, scratch)
        else:
            shutil.copy2(source, scratch)


def _link(source: Path, copies: Path, link: Path) -> None:
    """Never to `source` itself, which may be edited. A file system without links gets a copy."""
    copy = copies / file_digest(source)
    with contextlib.suppress(OSError):  # There is none yet, or it has as many links as a file can have.
        if file_digest(copy) == copy.name:
            os.link(copy, link)
            return
    shutil.copy2(source, link)
    with contextlib.suppress(OSError):
        copies.mkdir(exist_ok=True)
        with replacing(copy) as scratch:
            os.link(link, scratch)
