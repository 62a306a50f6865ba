"""Which of the code that a stored folder names may run unasked. The folder may be a stranger's."""

import functools
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata, util
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from gr_runner.config.base import locate
from gr_runner.config.constructors import SB3_PACKAGES, sb3_constructor
from gr_runner.config.overrides import GROUPS
from gr_runner.config.own_code import is_own_file, make_importable
from gr_runner.trust.named_code import Named

_FOUNDATIONS = ("gr_runner", "gymnasium", *SB3_PACKAGES)
_REQUIRES_A_FOUNDATION = re.compile(r"(gr.runner|gym(nasium)?|stable.baselines3)(?![\w.-])", re.IGNORECASE)
_DOTTED_NAME = re.compile(r"\w+(?:\.\w+)+")
_TABULAR = "gr_runner.agents.tabular.QLearning"  # A table of parameters, with no methods.
_LEAD_ANYWHERE = ("/proc", "/dev")  # Through /proc/self/cwd, a stranger need not know where the folder was put.
_INSTALLED_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Trust:
    """The user's own code may run, and a library's class of the right kind. Nothing in `foreign` may."""

    foreign: Sequence[Path]
    config_dirs: Sequence[str] = ()
    """As a record names them. One becomes importable only if it holds a module that is needed."""

    def objections(self, names: Iterable[Named]) -> list[str]:
        """A name is imported only once its place is known to be safe."""
        judged = ((named, self._objection(named)) for named in dict.fromkeys(names))
        return list(dict.fromkeys(f"{named.key}={named.name} {why}" for named, why in judged if why))

    def is_foreign(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in self.foreign)

    def usable_dirs(self) -> list[str]:
        plain = [Path(folder) for folder in self.config_dirs if ".." not in Path(folder).parts]
        return [
            str(folder)
            for folder in plain
            if folder.anchor not in ("", "//")
            and not any(map(folder.is_relative_to, _LEAD_ANYWHERE))
            and folder.is_dir()
            and not self.is_foreign(folder)
        ]

    @functools.cached_property
    def _named_by_user(self) -> set[str]:
        """In the options of their own config folder."""
        groups = [Path(folder, group) for folder in self.usable_dirs() for group in (*GROUPS, "mode", "recipe")]
        files = [file for group in groups for file in group.rglob("*.yaml") if not self.is_foreign(file)]
        texts = (re.sub("#.*", "", file.read_text("utf-8", "replace")) for file in files if file.is_file())
        return {name for text in texts for name in _DOTTED_NAME.findall(text)}

    def _objection(self, named: Named) -> str | None:
        package, _, rest = named.name.partition(".")
        is_stock = named.name == _TABULAR or (package in SB3_PACKAGES and sb3_constructor(rest) is not None)
        if is_stock and named.methods == ("learn",):  # Known without the seconds that importing it takes.
            return None
        found_in, files = self._find(named.name)
        if files is None:
            return "is in no module that is installed, or in your own config folder"
        if any(map(self.is_foreign, files)):
            return "lies in the folder itself"
        if named.name in self._named_by_user:
            make_importable(found_in)
            return None
        is_own = bool(files) and all(map(_is_users, files))
        if not is_own and (not _is_library(package) or "__main__" in rest):
            return "is neither your own code nor a library for Gymnasium or SB3"
        make_importable(found_in)
        if named.methods is None or _may_be_called(locate(named.name, named.key), named.methods):
            return None
        return "is no class of the kind that belongs there"

    def _find(self, name: str) -> tuple[str | None, list[Path] | None]:
        """The config folder that it takes, if any, and the files that importing it would run."""
        for folder in (None, *self.usable_dirs()):
            if (files := _module_files(name, folder)) is not None:
                return folder, files
        return None, None


def _module_files(name: str, folder: str | None) -> list[Path] | None:
    """Of each package on the way, without importing any. None if even the first is not found."""
    package, *parts = name.split(".")
    if (module := sys.modules.get(package)) is not None:
        origin, search_path = getattr(module, "__file__", None), getattr(module, "__path__", None)
    elif spec := _first_spec(package, folder):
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


def _first_spec(package: str, folder: str | None) -> ModuleSpec | None:
    if not package:
        return None
    return util.find_spec(package) if folder is None else PathFinder.find_spec(package, [*sys.path, folder])


def _is_users(path: Path) -> bool:
    """Not a part of any other Python on this machine, either."""
    folders = path.resolve().parents
    is_pythons = any(folder.name in _INSTALLED_FOLDERS or (folder / "os.py").is_file() for folder in folders)
    return is_own_file(path) and not is_pythons


def _may_be_called(target: object, methods: Sequence[str]) -> bool:
    """By where it is defined, since a module's attributes lead to all that it imports."""
    module = inspect.getmodule(target)
    if (source := getattr(module, "__file__", None)) and _is_users(Path(source)):
        return True
    is_right_kind = inspect.isclass(target) and any(hasattr(target, method) for method in methods)
    return is_right_kind and module is not None and _is_library(module.__name__.partition(".")[0])


@functools.cache
def _is_library(package: str) -> bool:
    """One that a run is built on, or an installed one that builds on those."""
    if package in _FOUNDATIONS or package in sys.stdlib_module_names:
        return package in _FOUNDATIONS
    distributions = metadata.packages_distributions().get(package, ())
    requirements = [text for name in distributions for text in metadata.requires(name) or () if "extra ==" not in text]
    return any(map(_REQUIRES_A_FOUNDATION.match, requirements))
