"""Building a torch optimiser imports torch's compiler, which takes as long as torch itself, and compiles nothing."""

import contextlib
import sys
from collections.abc import Iterator

from torch.optim import Optimizer

_PREPARED = "__dynamo_disable"
"""Where torch keeps a method once it has hidden it from the compiler. It imports the compiler if this is unset."""


@contextlib.contextmanager
def compiler_unimported() -> Iterator[None]:
    """Only a stock optimiser's `step` still imports it. A torch that works otherwise is merely slower to start."""
    methods = [] if "torch._dynamo" in sys.modules else list(vars(Optimizer).values())
    bare = [method.__wrapped__ for method in methods if hasattr(method, "__wrapped__")]
    unprepared = [function for function in bare if not hasattr(function, _PREPARED)]
    for function in unprepared:
        setattr(function, _PREPARED, function)
    try:
        yield
    finally:
        for function in unprepared:
            delattr(function, _PREPARED)
