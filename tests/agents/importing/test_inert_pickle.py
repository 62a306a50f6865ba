"""Any pickle gives the right data or a clear error: never a traceback, never a hang."""

import collections
import contextlib
import pickle
import random
import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gr_runner.agents.importing import inert_pickle

MANY = settings(max_examples=1500, deadline=20_000, suppress_health_check=list(HealthCheck))
LONGEST_READ = 2  # Seconds.

NAMES = st.from_regex(r"[a-z]{1,5}_[a-z]{1,3}", fullmatch=True)
SCALARS = st.none() | st.booleans() | st.integers(-(10**12), 10**12) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.text(max_size=6), lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4)
)


@pytest.mark.slow
@MANY
@given(VALUES, st.integers(2, 5))
def test_plain_data_are_unpickled_as_they_were(value, protocol):
    assert repr(inert_pickle.read(pickle.dumps(value, protocol))) == repr(value)


SPACE = gym.spaces.Dict(
    collections.OrderedDict(
        z=gym.spaces.Box(-1, 2, (2, 3)),
        a=gym.spaces.Discrete(4, start=2),
        m=gym.spaces.MultiDiscrete([2, 3]),
        b=gym.spaces.MultiBinary(3),
    )
)


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start, other = rng.randrange(len(content)), rng.randrange(len(content))
        pieces = (rng.randbytes(1), b"", b"\xff\xff\xff\x7f", content[other : other + rng.randint(1, 30)])
        content[start : start + rng.randint(0, 2)] = rng.choice(pieces)
    return bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", range(2, 6))
def test_a_damaged_pickle_is_read_or_refused_at_once(protocol):
    whole, rng, refused = pickle.dumps([SPACE, np.arange(5.0)], protocol), random.Random(protocol), 0
    assert inert_pickle.rebuild_space(inert_pickle.read(whole)[0]) == SPACE
    for _ in range(4000):
        content, started = damaged(whole, rng), time.process_time()
        try:
            found = inert_pickle.read(content)
        except pickle.UnpicklingError:
            refused += 1
        else:
            with contextlib.suppress(ValueError):
                space = inert_pickle.rebuild_space(found[0] if isinstance(found, list) and found else found)
                assert isinstance(space, gym.Space)
        assert time.process_time() - started < LONGEST_READ, content
    assert 0 < refused < 4000


def doubled(times):
    value = ()
    for _ in range(times):
        value = (value, value)
    return value


def containing_itself():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(doubled(50)),
        pickle.dumps(containing_itself()),
        b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b".",
        b"\x80\x04Nr\xff\xff\xff\x7f.",
        b"\x80\x04)" + b"\x85" * 50_000 + b".",
    ],
    ids=["doubling", "cycle", "a terabyte", "a vast memo", "deep"],
)
def test_a_pickle_far_larger_than_it_looks_is_refused(content):
    with pytest.raises(pickle.UnpicklingError):
        inert_pickle.read(content)
