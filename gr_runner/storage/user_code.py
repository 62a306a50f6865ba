"""Telling the user's own classes from those of installed libraries."""

import functools
import site
import sysconfig
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


@functools.cache
def is_outside_libraries(path: Path) -> bool:
    """Whether the file is no part of gr_runner, of Python or of an installed library. This says nothing about trust."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE)]
    return not any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in installed)
