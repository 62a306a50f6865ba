"""Decides which of the names in a stored folder may run without `--trust-code`."""

import functools
import inspect
import itertools
import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from gr_runner.config.algorithms import STOCK_ALGORITHMS
from gr_runner.config.base import locate
from gr_runner.config.composing.composer import make_importable
from gr_runner.storage.provenance.own_sources import own_sources
from gr_runner.storage.trust.named_code import CORE_PACKAGES, Named, named_code
from gr_runner.storage.trust.own_paths import is_remembered, remember
from gr_runner.storage.trust.stored_folder import StoredFolder, option_files
from gr_runner.storage.user_code import is_in_this_python, is_outside_libraries, modules_along, passed_object

_DOTTED_NAME = re.compile(r"\w+(?:\.\w+)+")
_REQUIRES_A_CORE_PACKAGE = re.compile(r"(gr.runner|gym(nasium)?|stable.baselines3)(?![\w.-])", re.IGNORECASE)
_Q_LEARNING = "gr_runner.agents.tabular.QLearning"  # This class only lists parameters, so it has no `learn` method.


class Judge:
    """Judges each name twice: by the location of its module before any import, and then by the kind of object."""

    def __init__(self, folder: StoredFolder, given_dir: str | None, own_dirs: Sequence[Path]) -> None:
        """`given_dir` is this command's --config-dir. `own_dirs` are those config folders that are the user's."""
        self._folder, self._own_dirs = folder, own_dirs
        self._given_dirs = [Path(given_dir)] if given_dir else []
        options = [file for place in (*self._given_dirs, *own_dirs) for file in option_files(place)]
        texts = [file.read_text("utf-8", "replace") for file in options if not self._is_received(file)]
        self._named_in_own_options = {name for text in texts for name in _DOTTED_NAME.findall(re.sub("#.*", "", text))}

    def objections(self, stored: object) -> list[str]:
        """A reason for each name in `stored` that may not run.

        Nothing is imported until every location has passed. If there is no objection, the user's modules among the
        names are also added to this machine's list of the user's own paths.
        """
        names = [named for named in named_code(stored) if not (_is_stock_algorithm(named) or passed_object(named.name))]
        found = {named: self._find(named.name) for named in names}
        if objections := _listed({named: self._objection_to_location(named, *found[named]) for named in names}):
            return objections
        make_importable(*(str(own_dir) for own_dir, _ in found.values() if own_dir))
        # Follow the imports of the user's code. Received files are followed too, even if they look like a library.
        sources = own_sources(stored, lambda file: is_outside_libraries(file) or self._is_received(file))
        if reached := [source.path for source in sources if source.path and self._is_received(source.path)]:
            return [f"{path} would be imported by your own code" for path in reached]
        if objections := _listed({named: self._objection_to_kind(named) for named in names}):
            return objections
        self._remember([file for _, files in found.values() for file in files or ()])
        return []

    def _find(self, name: str) -> tuple[Path | None, list[Path] | None]:
        """The config folder needed to import `name`, if any, and the files that would run, if the module exists."""
        for own_dir in (None, *self._own_dirs):
            modules = list(modules_along(name, own_dir))
            files = [module.file for module in modules if module.file]
            # Python takes any folder for a namespace package, so a package without a file does not count as found.
            if files or (modules and not modules[0].is_package):
                return own_dir, files
        return None, None

    def _objection_to_location(self, named: Named, own_dir: Path | None, files: list[Path] | None) -> str | None:
        if files is None:
            return "is in no module that is installed, or in a config folder of yours"
        if any(map(self._is_received, files)):
            return "lies in the folder itself"
        if named.package == "__main__" or (files and all(map(is_remembered, files))):
            return None
        is_not_yet_imported = any(not is_in_this_python(file) and not _is_imported(file) for file in files)
        if is_not_yet_imported and self._may_have_come_along(named.package, own_dir, files):
            return f"lies in {files[-1]}, which no config of yours has named"
        is_allowed = named.name in self._named_in_own_options or _is_library(named.package)
        if all(map(_is_installed, files)) and (not is_allowed or "__main__" in named.name):
            return "is neither your own code nor a library for Gymnasium or SB3"
        return None

    def _may_have_come_along(self, package: str, own_dir: Path | None, files: list[Path]) -> bool:
        """Whether a module may have been unpacked together with the stored folder."""
        around = [place.parent for place in self._folder.path.resolve().parents if place.name == package]
        if any(_is_imported_from(place, package, files) and str(place) in sys.path for place in around):
            return True  # The package is a folder that contains the stored one.
        if any(_is_imported_from(given, package, files) for given in self._given_dirs):
            return False
        if own_dir or any(_is_imported_from(folder, package, files) for folder in _automatic_import_folders()):
            is_in_own_dir = any(_is_imported_from(folder, package, files) for folder in self._own_dirs)
            return not (is_in_own_dir and self._folder.arrived_separately_from(files))
        return False

    def _objection_to_kind(self, named: Named) -> str | None:
        """Refuses a library's object unless it is a class with a method that its key needs, such as `score`.

        The module that defines the object is what counts. The name `mine.os.system` starts in the user's module, but
        leads to a function of the standard library.
        """
        is_only_a_module = named.methods is None
        if is_only_a_module or named.name in self._named_in_own_options:
            return None
        target = locate(named.name, named.key)
        module = inspect.getmodule(target)
        source = getattr(module, "__file__", None)
        if (source and not _is_installed(Path(source))) or (module and module.__name__ == "__main__"):
            return None
        has_method = inspect.isclass(target) and any(hasattr(target, method) for method in named.methods or ())
        package = module.__name__.partition(".")[0] if module else ""
        if has_method and package and (package == named.package or _is_library(package)):
            return None
        return "is no class of the kind that this key takes"

    def _is_received(self, file: Path) -> bool:
        """Whether the file came as a part of the stored folder. A part that the user gave as --config-dir is exempt."""
        is_in_given_dir = any(self._folder.holds(given) and file.is_relative_to(given) for given in self._given_dirs)
        return self._folder.holds(file) and not is_in_given_dir and not is_in_this_python(file)

    def _remember(self, modules: list[Path]) -> None:
        """Adds to the list of the user's own paths the modules that were trusted because of their file times.

        File times are consulted only for folders of releases 0.1 and 0.2. A new run on such a folder's episodes names
        the same classes, and would be refused later unless they are on the list.
        """
        for own_dir, module in itertools.product(self._own_dirs, modules):
            if module.is_relative_to(own_dir) and self._folder.arrived_separately_from([module]):
                remember(own_dir)
                remember(module)


def _listed(reasons: dict[Named, str | None]) -> list[str]:
    """One sentence for each name that was refused, with the first key that holds the name."""
    sentences: dict[str, str] = {}
    for named, reason in reasons.items():
        if reason:
            sentences.setdefault(named.name, f"{named.key}={named.name} {reason}")
    return list(sentences.values())


def _is_stock_algorithm(named: Named) -> bool:
    """Whether the name is one of SB3's algorithms, or our Q-learning. This spares the check the import of torch."""
    return named.methods == ("learn",) and (named.name in STOCK_ALGORITHMS or named.name == _Q_LEARNING)


def _is_imported_from(folder: Path, package: str, files: list[Path]) -> bool:
    """Links are not resolved, because a link in the folder may lead anywhere."""
    file = files[-1].absolute()
    return file.is_relative_to(folder / package) or (file.parent == folder and file.name.startswith(f"{package}."))


def _is_imported(file: Path) -> bool:
    return any(getattr(module, "__dict__", {}).get("__file__") == str(file) for module in list(sys.modules.values()))


def _automatic_import_folders() -> list[Path]:
    """The current folder and the script's, where Python has put them on `sys.path` without being asked."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    chosen = {os.path.realpath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    automatic = {os.getcwd(), os.path.realpath(os.path.dirname(script))} - chosen
    return [Path(entry).absolute() for entry in sys.path if os.path.realpath(entry) in automatic]


def _is_installed(file: Path) -> bool:
    """Whether the file looks like a part of a library, or of any Python on this machine.

    Such code is trusted less than the user's own, because libraries hold functions such as `os.system`.
    """
    return not is_outside_libraries(file) or any((folder / "os.py").is_file() for folder in file.resolve().parents)


@functools.cache
def _is_library(package: str) -> bool:
    """Whether the package is a core package, or an installed one that requires a core package."""
    if package in CORE_PACKAGES or package in sys.stdlib_module_names:
        return package in CORE_PACKAGES
    distributions = metadata.packages_distributions().get(package, ())
    requirements = [text for name in distributions for text in metadata.requires(name) or () if "extra ==" not in text]
    return any(map(_REQUIRES_A_CORE_PACKAGE.match, requirements))
