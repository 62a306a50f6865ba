"""Pickles an object together with the user's code that it needs, so that a copy acts alike in any process.

These pickles go only from a process to its own workers. No run saves one.
"""

import contextlib
import functools
import io
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, BinaryIO

import cloudpickle

from gr_runner.storage.objects.own_modules import ModuleCopy, builtins_for_copies, is_own_module, late_imports
from gr_runner.types import Json


class CodePickler(cloudpickle.Pickler):
    """Also copies the user's modules, since a worker that imported them would miss changes made since the import."""

    def __init__(self, file: BinaryIO, saved_as: str | None) -> None:
        super().__init__(file, protocol=4)
        self._saved_as = saved_as
        self._cells: dict[int, CellType] = {}

    def reducer_override(self, value: Any) -> Any:
        if is_own_module(value):
            # The copied functions get this very dict as their globals, so they see what is assigned to the module.
            shared = self.globals_ref.setdefault(id(vars(value)), {})
            shared |= {name: vars(value).get(name) for name in ("__name__", "__package__", "__file__")}
            return ModuleCopy, (shared,), {name: each for name, each in vars(value).items() if name[:2] != "__"}
        if isinstance(value, functools.cached_property):  # It holds a lock.
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and _is_own_function(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, type) and _is_environment(value) and value.__module__ != "__main__":
            return NotImplemented  # The run imports this class itself, and `isinstance` must recognise its objects.
        if (reduced := super().reducer_override(value)) is NotImplemented or len(reduced) == 2:
            return reduced
        make, arguments, state, *_, set_state = reduced
        if isinstance(value, FunctionType):
            # cloudpickle would give each function its own cells, so that one would not see another's `nonlocal`.
            cells = tuple(self._cells.setdefault(id(cell), CellType()) for cell in value.__closure__ or ())
            parts = set_state, state, late_imports(value)
            return _function, (*arguments[:2], cells, self._saved_as), parts, None, None, _fill
        # Given its tracking id, cloudpickle would load the copied methods into the user's own class.
        return make, (*arguments[:-2], None, arguments[-1]), *reduced[2:]


def pickled(value: object, saved_as: str | None = None, pickler: type[CodePickler] = CodePickler) -> bytes:
    """Pickling may import a module of the user's. It is then repeated, so that the module's code is copied too."""
    modules = len(sys.modules)
    with io.BytesIO() as file, _own_modules_by_value():
        pickler(file, saved_as).dump(value)
        content = file.getvalue()
    return content if len(sys.modules) == modules else pickled(value, saved_as, pickler)


def _function(code: CodeType, names: Json, cells: tuple[CellType, ...], saved_as: str | None) -> FunctionType:
    names["__builtins__"] = builtins_for_copies(saved_as)
    return FunctionType(code, names, closure=cells or None)


def _fill(function: Any, parts: tuple[Callable[..., None], object, dict[str, object]]) -> None:
    set_state, state, modules = parts
    set_state(function, state)  # This puts Python's own builtins back.
    function.__globals__.update(modules, __builtins__=function.__builtins__)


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
