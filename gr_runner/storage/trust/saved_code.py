"""The copy of its author's files that a run holds, made importable once the user has said that it may run."""

import contextlib
import functools
import hashlib
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from gr_runner.errors import UserError
from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.trust.stored_folder import StoredFolder


def verified_copy(folder: StoredFolder) -> Path | None:
    """A scratch folder with just the files that the record lists, so that no other file or bytecode runs."""
    contents = tuple((name, _verified(folder.path, name, digest)) for name, digest in folder.saved_files.items())
    return Path(_scratch_folder(contents).name) if contents else None


def _verified(run: Path, name: str, digest: str) -> bytes:
    path = run / OWN_FOLDER / name
    if Path(name).anchor or ".." in Path(name).parts:
        raise UserError(f"{run / RECORD_FILE} lists {name}, which lies outside {OWN_FOLDER}. It is not run.")
    content = path.read_bytes() if path.is_file() else None
    if content is None or hashlib.sha256(content).hexdigest() != digest:
        problem = "is missing" if content is None else "is not what the run saved: it does not match its digest"
        raise UserError(f"{path} {problem}. Restore it, or give the code as --config-dir without --trust-code.")
    return content


@functools.cache  # The folder must outlive its caller, since the workers of a sweep import from it.
def _scratch_folder(contents: tuple[tuple[str, bytes], ...]) -> "tempfile.TemporaryDirectory[str]":
    scratch = tempfile.TemporaryDirectory(prefix="gr_runner-code-")
    for name, content in contents:
        (path := Path(scratch.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return scratch


def start_importing(copy: Path, comes_first: bool, cleanup: contextlib.ExitStack) -> None:
    """Until `cleanup` closes. A copy that comes first also takes the place of modules that are imported already."""
    packages = {file.relative_to(copy).parts[0].removesuffix(".py") for file in copy.rglob("*.py")} - {"__main__"}
    if comes_first:
        cleanup.callback(sys.modules.update, _forget(packages))
    cleanup.callback(_forget, packages)
    sys.path.insert(0 if comes_first else len(sys.path), str(copy))
    cleanup.callback(sys.path.remove, str(copy))


def _forget(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
