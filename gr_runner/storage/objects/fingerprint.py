"""A digest of an object's state, and of the user's code and variables that it reaches.

A pickle's bytes would not do: they hold line numbers, the names of cells, addresses, and sets in a random order.
"""

import bisect
import dis
import hashlib
import inspect
import sys
from types import CodeType, FunctionType
from typing import Any, BinaryIO

import numpy as np
from pydantic import BaseModel

from gr_runner.storage.objects.copying import CodePickler, pickled
from gr_runner.storage.objects.own_modules import instructions, is_own_module, late_imports

_IMMUTABLE = (str, bytes, int, float, type(None), tuple, frozenset, CodeType, np.dtype, np.generic)
_WITHOUT_EFFECT = ("NOP", "PUSH_NULL", "EXTENDED_ARG")
_FLAGS_OF_SIGNATURE = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def fingerprint(value: object) -> str:
    return hashlib.sha256(pickled(value, pickler=_Describer)).hexdigest()


class _Describer(CodePickler):
    """Writes a pickle that is never loaded, with a stable description in place of whatever would vary."""

    def __init__(self, file: BinaryIO, saved_as: str | None) -> None:
        super().__init__(file, saved_as)
        self.fast = True  # Pickle's own memo would tell equal strings apart.
        self._seen: dict[int, tuple[int, object]] = {}

    def persistent_id(self, value: Any) -> object:
        if not isinstance(value, _IMMUTABLE):
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value  # Holding the value keeps its id from being reused.
        if isinstance(value, CodeType):
            return _code(value)
        if type(value) in (set, frozenset):
            return type(value).__name__, sorted(value, key=repr)
        if isinstance(value, BaseModel):  # Without the note of which fields were left to their defaults.
            return type(value), vars(value), value.__pydantic_private__, value.__pydantic_extra__
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            content = value.detach().cpu().to_dense().flatten().contiguous().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), value.requires_grad, content
        if type(value).__module__ == "numba.core.registry":
            return value.py_func, value.targetoptions
        if is_own_module(value):
            return _members(value)
        reduced = self.reducer_override(value) if isinstance(value, type | FunctionType) else NotImplemented
        if reduced is NotImplemented or len(reduced) == 2:  # Data, or code that is pickled by its name.
            return None
        return _function(value) if isinstance(value, FunctionType) else _class(value)


def _class(kind: type) -> object:
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    return kind.__name__, kind.__bases__, _members(kind), {name: field.default for name, field in fields.items()}


def _members(owner: object) -> list[tuple[str, object]]:
    """Without the bookkeeping that Python and libraries keep under special names."""
    return [
        (name, member)
        for name, member in sorted(vars(owner).items())
        if name != "_abc_impl" and (name[:2] != "__" or inspect.isroutine(member) or name[-2:] != "__")
    ]


def _function(function: FunctionType) -> object:
    code, known = function.__code__, function.__globals__
    names = (step.argval for step in instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    used = {name: known[name] for name in names if name in known and name != "__name__"} | late_imports(function)
    return code, function.__defaults__, function.__kwdefaults__, vars(function), function.__closure__, used


def _code(code: CodeType) -> object:
    """The instructions, in a form that is the same for a cell and a file. Those compile `np.exp(x)` differently."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _WITHOUT_EFFECT]
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> object:
        if step.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, step.argval)
        return code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval

    handlers = [[bisect.bisect_left(offsets, offset) for offset in entry[:3]] for entry in bytecode.exception_entries]
    signature = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_flags & _FLAGS_OF_SIGNATURE
    return signature, [(step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(step)) for step in steps], handlers
