"""Refuses, before it is read, a pickle that would take far more memory or time than its size suggests.

A few bytes can claim a string of gigabytes, or build a list of two references to a list of two references, fifty levels
deep. So this module follows the unpickler's stack without building anything, and counts each object as often as the
pickle refers to it.
"""

import pickle
import pickletools
from dataclasses import dataclass

_MAX_OPERATIONS = 100_000
_MAX_DEPTH = 60
# References to earlier objects may add up to this many bytes, plus this many for each byte of the pickle.
_FREE_BYTES, _BYTES_PER_BYTE = 1_000_000, 10
_STORES = ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE")
_FETCHES = ("GET", "BINGET", "LONG_BINGET", "DUP")
_CHANGES = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD")
_NAMES = ("GLOBAL", "STACK_GLOBAL")


@dataclass
class _Object:
    size: int = 1
    depth: int = 0
    is_shared: bool = False
    """A shared object must not change, since the sizes of its holders would be wrong. This also rules out cycles."""


def check_bounds(content: bytes) -> None:
    """Raises UnpicklingError, or another exception if the pickle is malformed."""
    stacks: list[list[_Object]] = [[]]  # Each MARK opcode starts a new stack.
    memo: dict[object, _Object] = {}
    allowance = _FREE_BYTES + _BYTES_PER_BYTE * len(content)
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        if opcode.name == "MARK":
            stacks.append([])
        elif opcode.name in _STORES:
            index = len(memo) if argument is None else argument
            _require(0 <= index <= _MAX_OPERATIONS, "it numbers more objects than it holds")
            memo[index] = stacks[-1][-1]
        elif opcode.name in _FETCHES:
            fetched = stacks[-1][-1] if argument is None else memo[argument]
            fetched.is_shared = True
            allowance -= fetched.size
            stacks[-1].append(fetched)
        else:
            _apply(opcode, argument, stacks)
        _require(count < _MAX_OPERATIONS and allowance >= 0, "it expands to far more than any model's settings")


def _apply(opcode: pickletools.OpcodeInfo, argument: object, stacks: list[list[_Object]]) -> None:
    """Replace the opcode's operands on the stack by one object that is as large as all of them together."""
    taken, parts = opcode.stack_before, []
    if pickletools.markobject in taken:
        parts, taken = stacks.pop(), taken[: taken.index(pickletools.markobject)]
    parts = [*reversed([stacks[-1].pop() for _ in taken]), *parts]
    if not opcode.stack_after:
        return
    if opcode.name in _CHANGES:
        result, *parts = parts
        _require(not result.is_shared, "it holds an object that refers to itself")
    else:
        own_size = len(argument) if isinstance(argument, str | bytes | bytearray) else 0
        if isinstance(argument, int):
            own_size = argument.bit_length() // 8
        result = _Object(1 + own_size, is_shared=opcode.name in _NAMES)
    result.size += sum(part.size for part in parts)
    result.depth = max([result.depth, *(part.depth + 1 for part in parts)])
    _require(result.depth <= _MAX_DEPTH, "it is nested too deeply")
    stacks[-1].append(result)


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise pickle.UnpicklingError(reason)
