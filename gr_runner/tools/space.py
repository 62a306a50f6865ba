"""Explaining a write that failed because of a full disk, a quota or a limit on file size."""

import contextlib
import errno
import math
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

from gr_runner.errors import UserError

_NEARLY_NO_BYTES = 2**18
_LACK_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFullError(UserError, OSError):
    """A write ran out of space, so the file is incomplete."""


def out_of_space(error: BaseException, folder: Path | None = None) -> DiskFullError | None:
    """The error to show instead if `error` came from a lack of space. `folder` is named if the error has no path."""
    if isinstance(error, DiskFullError):
        return error
    for cause in _causes(error):
        if isinstance(cause, OSError) and cause.errno in _LACK_OF_ROOM:
            return _explained(cause.errno, cause.filename2 or cause.filename or folder)
        code = getattr(cause, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_FULL:
            return _explained(errno.ENOSPC, folder)
        if code == sqlite3.SQLITE_IOERR_WRITE and _largest_file() < math.inf:  # SQLite hides the system's cause.
            return _explained(errno.EFBIG, folder)
    if folder is not None:
        existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if os.path.isdir(place))
        if shutil.disk_usage(existing).free < _NEARLY_NO_BYTES:
            return _explained(errno.ENOSPC, folder)
    return None


@contextlib.contextmanager
def writing_to(place: Path, scratch: Path | None = None) -> Iterator[None]:
    """Raise DiskFullError, naming `place`, if the block runs out of space. `scratch` is the file really written."""
    try:
        yield
    except Exception as error:
        if scratch is not None and os.path.isfile(scratch) and scratch.stat().st_size >= _largest_file():
            raise _explained(errno.EFBIG, place) from error  # torch, for one, gives no error number.
        if lack_of_room := out_of_space(error, place):
            raise lack_of_room from None
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def _largest_file() -> float:
    """The limit on a file's size that `ulimit -f` sets, in bytes."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _explained(number: int | None, place: object) -> DiskFullError:
    where = f" at {place}" if place else ""
    if number != errno.EFBIG:
        problem = f"The disk is full or over its quota{where}. Free some space or choose another output_root"
    elif (limit := _largest_file()) < math.inf:
        problem = f"A file{where} needs more than the {limit:,} bytes that `ulimit -f` allows. Raise that limit"
    else:
        problem = f"A file{where} is too large for its file system. Choose an output_root on another"
    return DiskFullError(f"{problem}, and run the same command again.")
