"""The config folders and modules that the user's own configs have named on this machine.

A received folder can claim any path as its config folder, and may look just like one's own. So the proof that a path
is the user's is kept where no received folder reaches: in the user's state folder, as one small file for each path.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from gr_runner.trust.modules import FOUNDATIONS, module_files
from gr_runner.trust.named_code import Named


def remember(path: Path) -> None:
    with contextlib.suppress(OSError):  # With no writable home, the user is later asked for --config-dir instead.
        if not (note := _note_of(path)).exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(os.fsencode(path.resolve()))


def remember_modules(names: Iterable[Named]) -> None:
    for named in names:
        if named.package not in FOUNDATIONS:
            for file in module_files(named.name) or ():
                remember(file)


def is_remembered(path: Path) -> bool:
    return os.path.exists(_note_of(path))


def _note_of(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_state_path("gr-runner") / "own_paths" / name
