"""Named random streams: each depends on the root seed and its own name, and on nothing else."""

import hashlib
import json

import numpy as np


def derive(seed: int, *name: object) -> int:
    """A 31-bit seed for the named purpose, for libraries that take an integer."""
    return _entropy(seed, name) % 2**31


def stream(seed: int, *name: object) -> np.random.Generator:
    """The generator for the named purpose, as in `stream(seed, "noise", episode)`."""
    return np.random.default_rng(_entropy(seed, name))


def _entropy(seed: int, name: tuple[object, ...]) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps([seed, *name]).encode()).digest()[:16])
