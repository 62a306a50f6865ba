"""Python's garbage collector, in a process that is ours to set up."""

import atexit
import functools
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # At Python's 700, the collector takes a quarter of the time of imports.


@functools.cache
def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Or Python would search all of memory for garbage, only to end.
