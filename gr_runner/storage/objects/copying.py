"""Pickles an object together with the user's code that it needs, so that a copy acts alike in any process.

These pickles go only from a process to its own workers. No run saves one.
"""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any, BinaryIO

import cloudpickle

from gr_runner.storage.user_code import is_outside_libraries


def pickled(value: object) -> bytes:
    with io.BytesIO() as file:
        CodePickler(file).dump(value)
        return file.getvalue()


def is_own_module(value: object) -> bool:
    """Whether this is an imported Python file or folder of the user's, other than the running script."""
    if type(value) is not ModuleType or value.__name__ in ("__main__", "__mp_main__"):
        return False
    file = vars(value).get("__file__")
    places = [file] if file else list(vars(value).get("__path__", ()))
    return bool(places) and all(map(_is_own_place, places))


@functools.cache
def _is_own_place(place: str) -> bool:
    return (place.endswith(".py") or os.path.isdir(place)) and is_outside_libraries(Path(place))


class CodePickler(cloudpickle.Pickler):
    """Also copies the user's modules, since a worker that imported them would miss changes made since the import."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, protocol=4)
        self._cells: dict[int, CellType] = {}

    def dump(self, value: object) -> None:
        with _own_modules_by_value():
            super().dump(value)

    def reducer_override(self, value: Any) -> Any:
        if is_own_module(value):
            # The copied functions get this very dict as their globals, so they see what is assigned to the module.
            shared = self.globals_ref.setdefault(id(vars(value)), {})
            shared |= {name: vars(value).get(name) for name in ("__name__", "__package__", "__file__")}
            return _ModuleCopy, (shared,), {name: each for name, each in vars(value).items() if name[:2] != "__"}
        if isinstance(value, functools.cached_property):  # It holds a lock.
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and _is_own_function(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, type) and _is_environment(value) and value.__module__ != "__main__":
            return NotImplemented  # The run imports this class itself, and `isinstance` must recognise its objects.
        if (reduced := super().reducer_override(value)) is NotImplemented or len(reduced) == 2:
            return reduced
        make, arguments, *rest = reduced
        if isinstance(value, FunctionType):
            # cloudpickle would give each function its own cells, so that one would not see another's `nonlocal`.
            cells = tuple(self._cells.setdefault(id(cell), CellType()) for cell in value.__closure__ or ())
            return make, (*arguments[:-1], cells or None), *rest
        # Given its tracking id, cloudpickle would load the copied methods into the user's own class.
        return make, (*arguments[:-2], None, arguments[-1]), *rest


class _ModuleCopy:
    def __init__(self, names: dict[str, object]) -> None:
        self.__dict__ = names


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _is_own_function(function: Any) -> bool:
    module = sys.modules.get(function.__module__)
    return module is None or function.__module__ == "__main__" or is_own_module(module)


def _is_environment(kind: type) -> bool:
    return hasattr(kind, "build_simulator") or hasattr(kind, "unwrapped")


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            is_new = is_own_module(module) and name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and name == module.__name__:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
