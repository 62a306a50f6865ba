"""Writing files so that a kill never leaves half of one, and naming content by digest."""

import contextlib
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gr_runner.errors import ConfigError, UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended well."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} cannot be read ({error}). Restore it, or run the job again.") from None
    if version > newest_version:
        raise NewerFormatError(
            f"{path} has format version {version}, and this gr_runner reads up to {newest_version}. Upgrade gr_runner."
        )
    return content


class NewerFormatError(UserError):
    """Written by a later release: whole, but not for us to read or replace."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def require_writable(folder: Path, key: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{uuid.uuid4().hex}"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise ConfigError(
            f"{key}={folder} cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from None


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Moves those that exist into a new folder under `.earlier/`, and returns that."""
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
    """For a CSV cell: a spreadsheet would run text that starts like a formula."""
    if text[:1] not in tuple("=+-@\t\r") or text == "-":
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
