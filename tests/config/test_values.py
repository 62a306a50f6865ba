import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY, job_config, plan, refusal

from gr_runner import UserError
from gr_runner.agents.training.sb3_model import constructor_arguments
from gr_runner.config.algorithms import STOCK_ALGORITHMS, algorithm_class, types_in
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.config.literals import parse_literal


@pytest.mark.parametrize(
    "typed", ["[[5,5],[7,4]]", "[(5,5),(7,4)]", "(5,5),(7,4)", "[5x5,7x4]", "5x5,7x4", "[ [5, 5], [7, 4] ]\r"]
)
def test_goals_as_people_write_them(typed):
    assert plan(f"env.goals={typed}").goals == [(5, 5), (7, 4)]


def test_values_as_people_write_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = plan(
        "env=Parking",
        "algorithm=SAC",
        "noise=Random-Optimalism",
        "train.timesteps=1e5",
        "observe.fractions=[29%,1]",
        "output_root=~/my runs/é=1",
        "algorithm.params.buffer_size=1e6",
        "+algorithm.params.gamma=0.5",
    ).settings
    assert (settings.train.timesteps, settings.observe.fractions) == (100_000, [0.29, 1.0])
    assert settings.output_root == tmp_path / "my runs" / "é=1"
    assert (settings.algorithm.params["buffer_size"], settings.algorithm.params["gamma"]) == (1_000_000, 0.5)
    assert plan("env.goals=(5,5)").goals == plan("env.goals=5x5").goals == [(5, 5)]


def test_zoo_spellings_are_parsed():
    import stable_baselines3 as sb3
    import torch

    checked = plan(
        "algorithm.params.learning_rate=lin_1e-3",
        "algorithm.params.policy_kwargs=dict(net_arch=[8,9], activation_fn=nn.ELU)",
    )
    arguments = constructor_arguments(sb3.SAC, checked.settings.algorithm.params, checked.facts)
    assert arguments["learning_rate"](0.5) == pytest.approx(0.0005)
    assert arguments["policy_kwargs"] == {"net_arch": [8, 9], "activation_fn": torch.nn.ELU}


def test_a_zoo_entry_serves_as_a_recipe_and_the_user_still_wins(tmp_path):
    (tmp_path / "td3.yml").write_text(
        "Pendulum-v1:\n  n_timesteps: 1e5\n  policy: MlpPolicy\n  gamma: 0.98\n  learning_rate: 1e-3\n"
        "  normalize: \"{'norm_obs': True, 'norm_reward': False}\"\n  noise_type: normal\n  noise_std: 0.2\n"
        '  env_wrapper: sb3_contrib.common.wrappers.TimeFeatureWrapper\n  policy_kwargs: "dict(net_arch=[40, 30])"\n'
    )
    settings = plan(
        "env=gym",
        "env.id=Pendulum-v1",
        "algorithm=td3",
        f"train.zoo_recipe={tmp_path}/td3.yml",
        "algorithm.params.gamma=0.5",
    ).settings
    train, params = settings.train, settings.algorithm.params
    assert (train.timesteps, train.time_feature, train.normalize.observations, train.normalize.rewards) == (
        100_000,
        True,
        True,
        False,
    )
    assert (params["gamma"], params["learning_rate"], params["policy_kwargs"]) == (0.5, 0.001, {"net_arch": [40, 30]})
    assert params["action_noise"]["std"] == 0.2
    assert "FILE:ENTRY" in refusal(f"train.zoo_recipe={tmp_path}/td3.yml")


def test_an_environment_brings_its_algorithm_and_what_is_typed_wins():
    lava = job_config("env=minigrid_lava").values
    assert (lava["algorithm"]["name"], lava["rollout"]["name"], lava["recipe"]) == (
        "q_learning",
        "per_goal",
        "minigrid_lava/q_learning",
    )
    typed = job_config("env=minigrid_lava", "algorithm=a2c", "train.timesteps=7").values
    assert (typed["algorithm"]["name"], typed["recipe"], typed["train"]["timesteps"]) == ("a2c", None, 7)
    assert job_config("algorithm=ppo", "rollout=per_goal").values["recipe"] == "per_goal/point_maze_obstacles/ppo"


@pytest.mark.parametrize("path", sorted((REPOSITORY / "conf" / "algorithm").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_listed_parameters_are_those_of_the_constructor(path):
    target = job_config(f"algorithm={path.stem}").values["algorithm"]["_target_"]
    assert target in STOCK_ALGORITHMS or path.stem == "q_learning"
    algorithm, plain = algorithm_class(target), {int, float, str, bool, dict, tuple, type(None)}
    for name, annotation in STOCK_ALGORITHMS.get(target, {}).items():
        assert types_in(annotation) & plain == types_in(algorithm.parameters[name].annotation) & plain, name
    assert algorithm.is_off_policy == ("buffer_size" in algorithm.parameters)
    assert algorithm.is_on_policy == ("gae_lambda" in algorithm.parameters)


PLAIN = st.recursive(
    st.integers() | st.booleans() | st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.text("ab '=,\\("),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=6,
)


@given(PLAIN)
def test_literals_survive_both_parsers(value):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    assert parse_literal(repr(value), "key") == value
    assert json.dumps(OverridesParser.create().parse_override(f"key={hydra_literal(value)}").value()) == json.dumps(
        value
    )


@given(st.text(max_size=30))
def test_any_text_is_read_or_refused_cleanly(text):
    try:
        assert isinstance(
            parse_literal(text, "key"), int | float | complex | str | bytes | list | dict | set | type(None) | type(...)
        )
    except UserError as error:
        assert "key=" in str(error)
