"""A value that gives fresh copies of itself. For a DictConfig, unpickling is many times quicker than `deepcopy`."""

import io
import pickle
from collections.abc import Callable
from typing import Generic, TypeVar, cast

Value = TypeVar("Value")

_classes: dict[int, type] = {}


class Frozen(Generic[Value]):
    def __init__(self, value: Value) -> None:
        _Pickler(content := io.BytesIO()).dump(value)
        self._content = content.getvalue()

    def copy(self) -> Value:
        return cast(Value, pickle.loads(self._content))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> tuple[Callable[[int], type], tuple[int]]:
        """Classes go by identity. Their names may lead elsewhere, since Hydra imports its plugins a second time."""
        if not isinstance(value, type):
            return NotImplemented
        _classes[id(value)] = value
        return _class_of, (id(value),)


def _class_of(identity: int) -> type:
    return _classes[identity]
