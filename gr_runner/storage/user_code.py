"""Finds the modules that a dotted name leads to, without importing them, and tells the user's from libraries'."""

import functools
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib import util
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}

OBJECT_TARGET = re.compile(r"\w+_v(?P<version>[0-9a-f]{8})_[0-9a-f]{8}\.\w+")
"""The `_target_` of a recognizer that was passed as an object. `storage/objects/` explains it."""
SAVED_AS = "__saved_as__"
"""The built-in name under which the code of such an object finds the module of that target."""


class FoundModule(NamedTuple):
    name: str
    file: Path | None
    """None for a namespace package, and for a module that is built into Python."""
    is_package: bool


def passed_object(target: object) -> Any:
    """The `RecognizerObject` behind a `_target_`, if the user passed it to this process. Otherwise None."""
    module = sys.modules.get(str(target).partition(".")[0]) if OBJECT_TARGET.fullmatch(str(target)) else None
    return getattr(module, "passed_object", None)


def modules_along(dotted_name: str, folder: Path | None = None) -> Iterator[FoundModule]:
    """The modules that importing the name would run, outermost first, if `folder` were last on `sys.path`."""
    name, search_path = "", None
    for part in dotted_name.split("."):
        name = f"{name}.{part}" if name else part
        if (module := sys.modules.get(name)) is not None:
            origin, folders = getattr(module, "__file__", None), getattr(module, "__path__", None)
        else:
            if search_path is None and folder is None:
                spec = util.find_spec(part) if part else None
            else:  # By its last name alone, since a namespace package would look for its parent in `sys.modules`.
                spec = PathFinder.find_spec(part, search_path or [*sys.path, str(folder)])
            if spec is None:
                return
            origin, folders = spec.origin if spec.has_location else None, spec.submodule_search_locations
        yield FoundModule(name, Path(origin) if origin else None, folders is not None)
        if not (search_path := list(folders or ())):
            return


@functools.cache
def is_outside_libraries(path: Path) -> bool:
    """Whether the file is no part of gr_runner, of Python or of a library, wherever that library was installed.

    This goes by the names of folders and files, which a received folder can imitate. So it is no reason for trust.
    """
    path = path.resolve()
    if is_in_this_python(path) or _LIBRARY_FOLDERS.intersection(path.parts):
        return False
    return not any(place.name in _installed_in(place.parent) for place in (path, *path.parents))


@functools.cache
def is_in_this_python(path: Path) -> bool:
    """Whether the file is a part of gr_runner, of the running Python or of that Python's own site-packages."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE)]
    return any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in installed)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The names of the modules and packages that `pip install --target` has put into this folder."""
    try:
        records = [record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD")]
    except OSError:
        return set()
    paths = [line.partition(",")[0] for record in records for line in record.splitlines()]
    return {path.partition("/")[0] for path in paths if path.endswith(".py")}
