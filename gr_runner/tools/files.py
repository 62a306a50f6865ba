"""Atomic writes, versioned JSON, digests, file locks and safe names."""

import contextlib
import hashlib
import json
import lzma
import os
import re
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gr_runner.errors import ConfigError, UserError, describe
from gr_runner.tools.space import writing_to

_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3)
_TEXT_OR_CONSTANT = re.compile(r'"(?:\\.|[^"\\])*"|NaN|Infinity')
_VALID_SPELLINGS = {"NaN": "null", "Infinity": "1e999"}
_READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What the standard library raises for a file that is missing, cut short, damaged or encrypted."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, so that a kill never leaves half a file."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        with writing_to(path, scratch):
            yield scratch
        replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """`os.replace` with retries, since Windows refuses it while another process has the target open."""
    for pause in _RETRY_SECONDS:
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(source, target)


def write_json(path: Path, content: object) -> None:
    """Write strict JSON atomically. NaN becomes null, and infinity 1e999, which parsers read as infinity."""
    text = _TEXT_OR_CONSTANT.sub(lambda found: _VALID_SPELLINGS.get(found[0], found[0]), json.dumps(content, indent=2))
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


@contextlib.contextmanager
def reading(file: object, fix: str, *further_errors: type[Exception], form: str = "") -> Iterator[None]:
    """Turn a failure to read the file into a UserError that ends with `fix`. `form` is as in "a workbook"."""
    errors: tuple[type[Exception], ...] = (*_READ_ERRORS, *further_errors)
    try:
        yield
    except errors as error:
        cause = getattr(error, "strerror", None) or describe(error)
        raise UserError(f"{file} cannot be read{form and f' as {form}'} ({cause}). {fix}") from None


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    """Read a JSON file that has a `format_version`. Raises UserError if it is unreadable or too new."""
    with reading(path, "Restore it, or run the job again.", KeyError, TypeError):
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    if version > newest_version:
        raise NewerFormatError(
            f"{path} has format version {version}, and this gr_runner reads up to {newest_version}. Upgrade gr_runner."
        )
    return content


class NewerFormatError(UserError):
    """A file that a later release wrote. It is not damaged, so it must be neither read nor replaced."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_digests(folder: Path, digests: Mapping[str, str]) -> None:
    """Raise UserError unless each named file in the folder has the given digest."""
    for name, digest in digests.items():
        path = folder / name
        if not path.is_file():
            raise UserError(f"{path} is missing. Restore it, or run the job again.")
        if file_digest(path) != digest:
            raise UserError(f"{path} is damaged: it does not match its digest. Restore it, or run the job again.")


def json_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def require_writable(folder: Path, key: str) -> None:
    """Create the folder, and raise ConfigError if it cannot be written. `key` is the setting that named it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{uuid.uuid4().hex}"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise ConfigError(
            f"{key}={folder} cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from None


@contextlib.contextmanager
def sole_use(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a file lock during the block. Raises ConfigError(refusal) at once if another process holds it."""
    try:
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise ConfigError(refusal) from None
    with lock:
        yield


def is_locked(lock_file: Path) -> bool:
    """Whether a process holds the lock. True also if that cannot be found out."""
    if not os.path.lexists(lock_file):
        return False
    try:
        with FileLock(lock_file).acquire(timeout=0):
            return False
    except OSError:
        return True


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move the named files into a new folder under `.earlier/`. Returns that folder, or None if none of them exists."""
    present = [folder / name for name in names if (folder / name).exists()]
    if not present:
        return None
    taken = [int(earlier.name) for earlier in folder.glob(".earlier/*") if earlier.name.isdigit()]
    aside = folder / ".earlier" / str(max(taken, default=0) + 1)
    aside.mkdir(parents=True)
    for path in present:
        path.rename(aside / path.name)
    return aside


def slug(text: str) -> str:
    """Text made safe for a file name or an MLflow metric name."""
    return re.sub(r"[^A-Za-z0-9.-]+", "_", text).strip("_.") or "_"


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell. A quote precedes text that a spreadsheet would otherwise run as a formula."""
    if text[:1] not in tuple("=+-@\t\r") or text == "-":
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
