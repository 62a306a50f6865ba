"""The readers of other people's files give the right value or a clear error: never a traceback, never a hang."""

import collections
import contextlib
import copy
import pickle
import random
import time

import gymnasium as gym
import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import job_config

from gr_runner import UserError
from gr_runner.agents.importing import inert_pickle
from gr_runner.agents.zoo import recipe as zoo_recipe
from gr_runner.config.job import JobConfig
from gr_runner.config.literals import parse_literal
from gr_runner.experiments.runs.plan import make_plan

MANY = settings(max_examples=1500, deadline=20_000, suppress_health_check=list(HealthCheck))
LONGEST_READ = 2  # Seconds.

NAMES = st.from_regex(r"[a-z]{1,5}_[a-z]{1,3}", fullmatch=True)
SCALARS = st.none() | st.booleans() | st.integers(-(10**12), 10**12) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.text(max_size=6), lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4)
)
PIECES = [
    *"()[]{},=:.'\"\\*-+ \n\0é9",
    "dict(",
    "nn.ReLU",
    "1e999",
    "lambda ",
    "**",
    "True",
    "a",
    "f'{",
    "9" * 400,
    "1j",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def as_zoo_writes(value):
    if isinstance(value, dict):
        return f"dict({', '.join(f'{name}={as_zoo_writes(item)}' for name, item in value.items())})"
    return f"[{', '.join(map(as_zoo_writes, value))}]" if isinstance(value, list) else repr(value)


@pytest.mark.slow
@MANY
@given(VALUES)
def test_a_zoo_value_is_read_as_it_was_written(value):
    assert repr(parse_literal(as_zoo_writes(value), "key")) == repr(value)


@pytest.mark.slow
@MANY
@given(TEXTS)
def test_any_text_is_plain_data_or_refused(text):
    try:
        value = parse_literal(text, "key")
    except UserError as error:
        assert str(error).startswith("key=") and len(str(error)) < 300
    else:
        assert yaml.safe_load(yaml.safe_dump(value)) == value


ENTRY_KEYS = [
    *("n_timesteps", "n_envs", "frame_stack", "normalize", "policy", "policy_kwargs", "env_wrapper", "env_kwargs"),
    *("noise_type", "noise_std", "replay_buffer_class", "replay_buffer_kwargs", "learning_rate", "train_freq"),
    *("ent_coef", "buffer_size", "use_sde", "action_noise", "target_entropy", "a.b", "", 3),
]
WORDS = st.sampled_from(
    [
        *("net_arch", "activation_fn", "optimizer_class", "optimizer_kwargs", "n_critics", "norm_obs", "clip_obs"),
        *("skip", "shape", "horizon", "std", "type", "pi", "qf", "episode", "normal", "lin_1", "auto", "${oops}"),
        *("HerReplayBuffer", "goal_selection_strategy", "a.FrameSkip", "a.HistoryWrapper", "a.TimeFeatureWrapper"),
    ]
)
ODD_VALUES = st.recursive(
    SCALARS | st.floats() | WORDS | TEXTS | st.dates() | st.integers(0, 3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def pendulum():
    """Composed once, since Hydra takes far longer than what is tested."""
    return job_config("env=gym", "env.id=Pendulum-v1", "algorithm=sac").values


@pytest.mark.slow
@MANY
@given(st.dictionaries(st.sampled_from(ENTRY_KEYS), ODD_VALUES, min_size=1, max_size=2))
def test_any_entry_gives_a_plan_or_is_refused(pendulum, tmp_path_factory, entry):
    path = tmp_path_factory.getbasetemp() / "sac.yml"
    path.write_text(yaml.safe_dump({"default": entry}, sort_keys=False))
    values = copy.deepcopy(pendulum)
    values["train"]["zoo_recipe"] = str(path)
    try:
        zoo_recipe.apply(values, [], set())
        checked = make_plan(JobConfig(values))
    except UserError as error:
        assert 0 < len(str(error)) < 1500
    else:
        assert checked.settings.recipe == "RL Zoo file sac.yml:default"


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
