"""What each process is using under an output root, so that `clean` leaves it alone before any file refers to it."""

import atexit
import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from gr_runner.tools.files import json_digest
from gr_runner.tools.processes import process_identity

HOLDS_FOLDER = ".held"
_SIGNS_OF_USE = (".running", "models/.locks")

_held: dict[tuple[int, Path], set[str]] = {}
"""By process id too, since a forked child inherits this."""


def gate(output_root: Path) -> FileLock:
    """`clean` has it while it decides and moves things away. So what is held is either gone already, or stays."""
    (output_root / HOLDS_FOLDER).mkdir(exist_ok=True)
    return FileLock(output_root / HOLDS_FOLDER / ".lock")


def hold(output_root: Path, references: Iterable[str]) -> None:
    """Keys, paths or run ids. They are held until this process's next job has ended, or the process itself."""
    place = (os.getpid(), output_root)
    new = set(references) - _held.get(place, set())
    if not new or not any(os.path.isdir(output_root / sign) for sign in _SIGNS_OF_USE):
        return
    # A root that cannot be written to can still be read from.
    with contextlib.suppress(OSError), gate(output_root), _own_file(output_root).open("a", encoding="utf-8") as file:
        lines = sorted(new) if file.tell() else [process_identity(), *sorted(new)]
        file.writelines(f"{json.dumps(line)}\n" for line in lines)
        _held.setdefault(place, set()).update(new)


@atexit.register
def release() -> None:
    for process, output_root in list(_held):
        if process == os.getpid():
            del _held[process, output_root]
            with contextlib.suppress(OSError):
                _own_file(output_root).unlink()


def read_hold(path: Path) -> tuple[str, list[str]]:
    """The process, and what it holds."""
    process, *references = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return process, references


def _own_file(output_root: Path) -> Path:
    return output_root / HOLDS_FOLDER / f"{json_digest(process_identity())}.jsonl"
