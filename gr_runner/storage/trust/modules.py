"""Where a dotted name leads and whose code lies there, found out without importing it."""

import functools
import os
import re
import sys
from importlib import metadata, util
from importlib.machinery import PathFinder
from pathlib import Path

from gr_runner.config.algorithms import SB3_PACKAGES
from gr_runner.storage.user_code import is_outside_libraries

FOUNDATIONS = ("gr_runner", "gymnasium", *SB3_PACKAGES)
_REQUIRES_A_FOUNDATION = re.compile(r"(gr.runner|gym(nasium)?|stable.baselines3)(?![\w.-])", re.IGNORECASE)
_INSTALLED_FOLDERS = {"site-packages", "dist-packages"}


def module_files(name: str, folder: Path | None = None) -> list[Path] | None:
    """The files that importing `name` would run, with `folder` last on `sys.path`. None if there is no such module."""
    package, *parts = name.split(".")
    if (module := sys.modules.get(package)) is not None:
        origin, search_path = getattr(module, "__file__", None), getattr(module, "__path__", None)
    elif package and (
        spec := PathFinder.find_spec(package, [*sys.path, str(folder)]) if folder else util.find_spec(package)
    ):
        origin, search_path = spec.origin if spec.has_location else None, spec.submodule_search_locations
    else:
        return None
    origins, is_namespace = [origin], origin is None and search_path is not None
    for part in parts:
        # By its last name alone: a namespace package would look for its parent among the imported modules.
        if not search_path or not (spec := PathFinder.find_spec(part, list(search_path))):
            break
        origins.append(spec.origin)
        search_path = spec.submodule_search_locations and [str(Path(place, part)) for place in search_path]
    files = [Path(origin) for origin in origins if origin]
    return None if is_namespace and not files else files


def is_imported(file: Path) -> bool:
    return any(getattr(module, "__dict__", {}).get("__file__") == str(file) for module in list(sys.modules.values()))


def automatic_import_folders() -> list[Path]:
    """The current folder and the script's, where Python has put them on `sys.path` without being asked."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    chosen = {os.path.realpath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    automatic = {os.getcwd(), os.path.realpath(os.path.dirname(script))} - chosen
    return [Path(entry).absolute() for entry in sys.path if os.path.realpath(entry) in automatic]


def is_installed(file: Path) -> bool:
    """Whether it is a part of this Python or its packages, or of any other Python on this machine."""
    folders = file.resolve().parents
    is_pythons = any(folder.name in _INSTALLED_FOLDERS or (folder / "os.py").is_file() for folder in folders)
    return is_pythons or not is_outside_libraries(file)


@functools.cache
def is_library(package: str) -> bool:
    """Whether a run is built on this package, or it is an installed one that builds on those."""
    if package in FOUNDATIONS or package in sys.stdlib_module_names:
        return package in FOUNDATIONS
    distributions = metadata.packages_distributions().get(package, ())
    requirements = [text for name in distributions for text in metadata.requires(name) or () if "extra ==" not in text]
    return any(map(_REQUIRES_A_FOUNDATION.match, requirements))
