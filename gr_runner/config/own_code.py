"""Telling the user's own classes from those of installed libraries."""

import functools
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from gr_runner.config.base import locate
from gr_runner.errors import ConfigError
from gr_runner.types import Json

_PACKAGE = Path(__file__).resolve().parents[1]


def make_importable(*config_dirs: str | None) -> None:
    """The classes that a user's YAML names may lie beside it."""
    for config_dir in config_dirs:
        if config_dir is not None and config_dir not in sys.path:
            sys.path.append(config_dir)


@functools.cache
def is_own_file(path: Path) -> bool:
    """Neither ours, nor Python's, nor an installed library's."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE)]
    return not any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in installed)


def refuse_foreign_calls(components: Iterable[Json | str], method: str, origin: Path) -> None:
    """A dataset may be a stranger's. It may name classes of the right kind and the user's own code, nothing else."""
    for component in components:
        name = component if isinstance(component, str) else component.get("_target_", "")
        target = locate(name, f"{origin}: _target_")
        source = getattr(inspect.getmodule(target), "__file__", None)
        if not (inspect.isclass(target) and hasattr(target, method)) and not (source and is_own_file(Path(source))):
            raise ConfigError(f"{origin} names {name}, which is no class with a method `{method}`. It is not called.")
