"""Copies of the user's modules, also of those that a function imports only when it is called.

A copied function must not import such a module itself: a worker would read the file, and miss the changes in memory.
"""

import builtins
import contextlib
import dis
import functools
import os
from collections.abc import Iterator, Sequence
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from gr_runner.storage.user_code import SAVED_AS, is_outside_libraries, modules_along
from gr_runner.tools import console


class ModuleCopy:
    def __init__(self, names: dict[str, object]) -> None:
        self.__dict__ = names


def is_own_module(value: object) -> bool:
    """Whether this is an imported Python file or folder of the user's, other than the running script, or its copy."""
    if type(value) is not ModuleType or value.__name__ in ("__main__", "__mp_main__"):
        return type(value) is ModuleCopy
    file = vars(value).get("__file__")
    places = [file] if file else list(vars(value).get("__path__", ()))
    return bool(places) and all(map(_is_own_place, places))


@functools.cache
def _is_own_place(place: str | Path) -> bool:
    return (Path(place).suffix == ".py" or os.path.isdir(place)) and is_outside_libraries(Path(place))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of a function, and of the functions and classes inside it."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner)


def late_imports(function: FunctionType) -> dict[str, object]:
    """The user's modules that the function's own import statements give. This imports them.

    Put among the globals of a function that has `builtins_for_copies`, they are what those statements give instead.
    """
    steps, names, found = list(instructions(function.__code__)), function.__globals__, {}
    # An import statement loads its number of leading dots, and then the names after `import`.
    for first, second, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            level, members, name = first.argval, second.argval, step.argval
            with contextlib.suppress(Exception, SystemExit):  # The function will meet the error itself, or never.
                absolute = resolve_name("." * level + name, names.get("__package__"))
                along = modules_along(f"{absolute}.{members[0]}" if members else absolute)
                if any(each.file and _is_own_place(each.file) for each in along):
                    with console.silenced():
                        found[_key(name, members, level)] = _import(name, names, None, members, level)
    return {key: module for key, module in found.items() if is_own_module(module)}


def builtins_for_copies(saved_as: str | None) -> dict[str, object]:
    return vars(builtins) | {"__import__": _import, SAVED_AS: saved_as}


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> object:
    return (globals or {}).get(_key(name, fromlist, level)) or __import__(name, globals, locals, fromlist, level)


def _key(name: str, members: Sequence[str] | None, level: int) -> str:
    return f"__import {'.' * level}{name} {members}__"
