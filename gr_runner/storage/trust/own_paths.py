"""Remembers the config folders, modules and MLflow addresses that the user's own configs have named on this machine.

A received folder can claim any path as its config folder, and may look just like one's own. So the proof that a path
is the user's is kept where no received folder reaches: in the user's state folder, as one small file for each path.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from gr_runner.storage.trust.named_code import CORE_PACKAGES, Named
from gr_runner.storage.user_code import modules_along


def remember(place: Path | str) -> None:
    """`place` is a path, or the address of an MLflow store without its password."""
    with contextlib.suppress(OSError):  # With no writable home, the user is later asked to name the place again.
        if not (note := _note_of(place)).exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(_text_of(place))


def remember_modules(names: Iterable[Named]) -> None:
    for named in names:
        for module in () if named.package in CORE_PACKAGES else modules_along(named.name):
            if module.file:
                remember(module.file)


def is_remembered(place: Path | str) -> bool:
    return os.path.exists(_note_of(place))


def _note_of(place: Path | str) -> Path:
    return platformdirs.user_state_path("gr-runner") / "own_paths" / hashlib.sha256(_text_of(place)).hexdigest()


def _text_of(place: Path | str) -> bytes:
    return os.fsencode(place.resolve() if isinstance(place, Path) else f"tracking.uri={place}")
