"""What a folder holds, looked at without following any link."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from gr_runner.records.layout import LOCK_FILE


class File(NamedTuple):
    path: str
    inode: tuple[int, int]
    links: int
    size: int
    modified: float


@dataclass(frozen=True)
class Contents:
    """Two are equal only if nothing was added, removed or written in between."""

    files: tuple[File, ...]
    modified: float

    @classmethod
    def of(cls, folder: Path) -> "Contents":
        """Raises OSError if any of it cannot be read: that must not pass for damage."""
        files = tuple(sorted(_files(folder)))
        return cls(files, max(file.modified for file in files) if files else 0.0)


def _files(folder: Path) -> Iterator[File]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(Path(entry.path))
            elif entry.name != LOCK_FILE:
                if not entry.is_symlink() and not os.access(entry.path, os.R_OK):
                    raise PermissionError(f"{entry.path} cannot be read")
                facts = entry.stat(follow_symlinks=False)
                yield File(entry.path, (facts.st_dev, facts.st_ino), facts.st_nlink, facts.st_size, facts.st_mtime)


def freed_bytes(folders: Sequence[Contents]) -> list[int]:
    """By each, if all are deleted. A file with several names counts once, and only if it loses them all."""
    lost: Counter[tuple[int, int]] = Counter()
    sizes = []
    for contents in folders:
        sizes.append(0)
        for file in contents.files:
            lost[file.inode] += 1
            sizes[-1] += file.size * (lost[file.inode] == file.links)
    return sizes


def real_folders(parent: Path) -> list[Path]:
    """Neither they nor `parent` are links."""
    if parent.is_symlink() or not parent.is_dir():
        return []
    return sorted(path for path in parent.iterdir() if not path.is_symlink() and path.is_dir())


def is_locked(lock_file: Path) -> bool:
    """True also where that cannot be found out."""
    if not os.path.lexists(lock_file):
        return False
    try:
        with FileLock(lock_file).acquire(timeout=0):
            return False
    except (Timeout, OSError):
        return True
