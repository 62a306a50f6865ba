"""Which of the names in a stored folder may run unasked."""

import inspect
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.algorithms import STOCK_ALGORITHMS
from gr_runner.config.base import locate
from gr_runner.config.composer import make_importable
from gr_runner.storage.provenance.own_sources import own_sources
from gr_runner.storage.trust.modules import (
    automatic_import_folders,
    is_imported,
    is_installed,
    is_library,
    module_files,
)
from gr_runner.storage.trust.named_code import Named, named_code
from gr_runner.storage.trust.own_paths import is_remembered, remember
from gr_runner.storage.trust.stored_folder import StoredFolder, option_files
from gr_runner.storage.user_code import is_outside_libraries

_DOTTED_NAME = re.compile(r"\w+(?:\.\w+)+")
_TABULAR = "gr_runner.agents.tabular.QLearning"  # This class only lists parameters, so it has no `learn` method.


class Judge:
    """Judges each name twice: by the place of its module before any import, and then by the kind of object."""

    def __init__(self, folder: StoredFolder, typed_dir: str | None, own_dirs: Sequence[Path]) -> None:
        """`typed_dir` is the --config-dir of this command.

        `own_dirs` are the config folders that `folder` was made from, as far as they are known to be the user's.
        """
        self._folder, self._own_dirs = folder, own_dirs
        self._typed = [Path(typed_dir)] if typed_dir else []
        options = [file for place in (*self._typed, *own_dirs) for file in option_files(place)]
        texts = (
            re.sub("#.*", "", file.read_text("utf-8", "replace")) for file in options if not self._is_received(file)
        )
        self._named_in_own_options = {name for text in texts for name in _DOTTED_NAME.findall(text)}

    def objections(self, stored: object) -> list[str]:
        """A reason for each name in `stored` that may not run. Nothing is imported until every location has passed.

        Once they have, the user's config folders that hold these modules are put on `sys.path`.
        """
        found = {named: self._find(named.name) for named in named_code(stored) if not _is_stock_algorithm(named)}
        reasons = {named: self._objection_to_location(named, *place) for named, place in found.items()}
        if not any(reasons.values()):
            make_importable(*(str(own_dir) for own_dir, _ in found.values() if own_dir))
            reached = [source.path for source in own_sources(stored) if source.path and self._is_received(source.path)]
            if reached:
                return [f"{path} would be imported by your own code" for path in reached]
            reasons = {named: self._objection_to_kind(named) for named in found}
        if not any(reasons.values()):
            self._remember([file for _, files in found.values() for file in files or ()])
        by_name = {named.name: f"{named.key}={named.name} {why}" for named, why in reversed(reasons.items()) if why}
        return list(reversed(by_name.values()))

    def _remember(self, modules: list[Path]) -> None:
        """Notes modules as the user's that only their files' times have shown to be so, for a folder of 0.1 or 0.2.

        A new run on that folder's episodes names the same classes, and its own record will be judged by the notes.
        """
        for own_dir, module in itertools.product(self._own_dirs, modules):
            if module.is_relative_to(own_dir) and self._folder.arrived_separately_from([module]):
                remember(own_dir)
                remember(module)

    def _find(self, name: str) -> tuple[Path | None, list[Path] | None]:
        """The config folder that it takes to import `name`, if any, and the files that would run."""
        for own_dir in (None, *self._own_dirs):
            if (files := module_files(name, own_dir)) is not None:
                return own_dir, files
        return None, None

    def _objection_to_location(self, named: Named, own_dir: Path | None, files: list[Path] | None) -> str | None:
        if files is None:
            return "is in no module that is installed, or in a config folder of yours"
        if any(map(self._is_received, files)):
            return "lies in the folder itself"
        if named.package == "__main__" or (files and all(map(is_remembered, files))):
            return None
        is_not_yet_imported = any(is_outside_libraries(file) and not is_imported(file) for file in files)
        if is_not_yet_imported and self._may_have_come_along(named.package, own_dir, files):
            return f"lies in {files[-1]}, which no config of yours has named"
        is_allowed = named.name in self._named_in_own_options or is_library(named.package)
        if all(map(is_installed, files)) and (not is_allowed or "__main__" in named.name):
            return "is neither your own code nor a library for Gymnasium or SB3"
        return None

    def _may_have_come_along(self, package: str, own_dir: Path | None, files: list[Path]) -> bool:
        """Whether a module may have been unpacked together with the stored folder."""
        around = [place.parent for place in self._folder.path.resolve().parents if place.name == package]
        if any(_is_found_in(place, package, files) and str(place) in sys.path for place in around):
            return True  # The package is a folder around the stored one.
        if any(_is_found_in(typed, package, files) for typed in self._typed):
            return False
        if own_dir or any(_is_found_in(folder, package, files) for folder in automatic_import_folders()):
            is_in_own_dir = any(_is_found_in(folder, package, files) for folder in self._own_dirs)
            return not (is_in_own_dir and self._folder.arrived_separately_from(files))
        return False

    def _objection_to_kind(self, named: Named) -> str | None:
        """Why the named object may not be called, or None.

        The module that defines the object is judged, and not the one in the name, which `mine.os.system` would hide.
        """
        if named.methods is None or named.name in self._named_in_own_options:
            return None
        target = locate(named.name, named.key)
        module = inspect.getmodule(target)
        source = getattr(module, "__file__", None)
        if (source and not is_installed(Path(source))) or (module and module.__name__ == "__main__"):
            return None
        has_method = inspect.isclass(target) and any(hasattr(target, method) for method in named.methods)
        package = module.__name__.partition(".")[0] if module else ""
        if has_method and package and (package == named.package or is_library(package)):
            return None
        return "is no class of the kind that belongs there"

    def _is_received(self, file: Path) -> bool:
        """Whether the file came as a part of the stored folder. A part that the user gave as --config-dir is exempt."""
        is_typed = any(self._folder.holds(typed) and file.is_relative_to(typed) for typed in self._typed)
        return self._folder.holds(file) and not is_typed and is_outside_libraries(file)


def _is_found_in(folder: Path, package: str, files: list[Path]) -> bool:
    """Whether the package is imported from this folder. Links are not resolved, as a link there may lead anywhere."""
    file = files[-1].absolute()
    return file.is_relative_to(folder / package) or (file.parent == folder and file.name.startswith(f"{package}."))


def _is_stock_algorithm(named: Named) -> bool:
    """Whether the name is one of SB3's algorithms, or our Q-learning. This spares the check the import of torch."""
    return named.methods == ("learn",) and (named.name in STOCK_ALGORITHMS or named.name == _TABULAR)
