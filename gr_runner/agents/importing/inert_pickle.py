"""Reads a pickle without running anything that it names.

Only NumPy arrays of numbers and plain containers are built. Any other class or function becomes an `Inert` record,
which keeps the name, the arguments and the attributes that the pickle gives it.
"""

import collections
import io
import pickle
import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from gr_runner.agents.importing.pickle_bounds import check_bounds
from gr_runner.errors import describe

_MAX_REASON = 200  # Characters.


class Inert:
    """Stands in for a class or function that a pickle names. Calling it only keeps the arguments."""

    module = name = ""

    def __new__(cls, *arguments: object, **keywords: object) -> "Inert":
        record = super().__new__(cls)
        record.__dict__["arguments"] = arguments
        return record

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __call__(self, *arguments: object, **keywords: object) -> "Inert":
        return self

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.__dict__.update(state)

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def append(self, value: object) -> None:
        pass


class _NumberType:
    """NumPy's own `__setstate__` trusts its input, so a pickle gets to choose only a number type and a byte order."""

    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _array(content: bytes, kind: _NumberType, shape: tuple[int, ...] = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order).copy()


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        _, shape, kind, fortran, content = state
        # NumPy gets the state of an array that we built ourselves, never the pickle's own.
        safe = _array(content, kind, shape, "F" if fortran else "C")
        super().__setstate__(safe.__reduce__()[2])  # type: ignore[arg-type]


_SAFE_CONSTRUCTORS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): lambda *pairs: collections.OrderedDict(*pairs),
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),
    ("numpy", "dtype"): lambda *arguments: _NumberType(*arguments),
    ("numpy.core.multiarray", "_reconstruct"): lambda *arguments: _Array(0),
    ("numpy.core.multiarray", "scalar"): lambda kind, content: _array(content, kind)[()],
    ("numpy.core.numeric", "_frombuffer"): lambda *arguments: _array(*arguments),
}


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        known = _SAFE_CONSTRUCTORS.get((module.replace("numpy._core", "numpy.core"), name))
        return known or type("Inert", (Inert,), {"module": module, "name": name})

    def persistent_load(self, identifier: object) -> object:
        """torch refers to the storage of a tensor by such an identifier."""
        return identifier


def read(content: bytes) -> Any:
    """Read a pickle as data. Raises UnpicklingError if it is damaged, or would expand to far more than its size."""
    try:
        with warnings.catch_warnings(action="ignore"):
            check_bounds(content)
            return _InertUnpickler(io.BytesIO(content)).load()
    except pickle.UnpicklingError:
        raise
    except Exception as error:  # A damaged pickle can make the unpickler raise nearly anything.
        raise pickle.UnpicklingError(describe(error)[:_MAX_REASON]) from None


def origin(value: object) -> tuple[str, str]:
    """The module and name of a value's class, or of the class itself, whether inert or real."""
    kind = value if isinstance(value, type) else type(value)
    return (kind.module, kind.name) if issubclass(kind, Inert) else (kind.__module__, kind.__name__)


def is_inert(value: object) -> bool:
    return isinstance(value, Inert) or (isinstance(value, type) and issubclass(value, Inert))


def rebuild_space(record: Any) -> spaces.Space:
    """Build a space from one that any version of gym or Gymnasium pickled. Raises ValueError if that fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _space(record)
    except (AttributeError, TypeError, AssertionError, OverflowError) as error:
        raise ValueError(f"a space in it is damaged ({describe(error)[:_MAX_REASON]})") from None


def _space(record: Any) -> spaces.Space:
    module, name = origin(record)
    if module.partition(".")[0] in ("gym", "gymnasium"):
        match name:
            case "Box":
                return spaces.Box(np.array(record.low), np.array(record.high), dtype=np.dtype(record.dtype).type)
            case "Discrete":  # Early versions of gym had no `start`.
                return spaces.Discrete(int(record.n), start=int(getattr(record, "start", 0)))
            case "MultiBinary":
                return spaces.MultiBinary(np.asarray(record.n).tolist())
            case "MultiDiscrete":
                return spaces.MultiDiscrete(np.array(record.nvec), start=getattr(record, "start", None))
            case "Dict":  # A list keeps the saved order, which is the order of the network's inputs.
                return spaces.Dict([(key, _space(part)) for key, part in record.spaces.items()])
    raise ValueError(f"it uses the space {module}.{name}")
