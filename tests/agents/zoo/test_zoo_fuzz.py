"""Any RL Zoo file gives the right values or a clear error: never a traceback, never a hang."""

import copy

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import job_config

from gr_runner import UserError
from gr_runner.agents.zoo import recipe as zoo_recipe
from gr_runner.config.job import JobConfig
from gr_runner.config.literals import parse_literal
from gr_runner.experiments.runs.plan import make_plan

MANY = settings(max_examples=1500, deadline=20_000, suppress_health_check=list(HealthCheck))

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
