import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY, cli, job_config, plan, refusal

from gr_runner import UserError
from gr_runner.agents.training.sb3_arguments import constructor_arguments
from gr_runner.cli import main
from gr_runner.config.overrides import hydra_literal
from gr_runner.config.params import accepted_params, parse_literal

POCKET = "env.layout=['#######','#S.#..#','#######']"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["sed=1"], "Did you mean 'seed'"),
        (["+sed=1"], "Did you mean 'seed'"),
        (["++train.timestep=5"], "Did you mean 'train.timesteps'"),
        (["train.her.stratgy=final"], "Did you mean 'train.her.strategy'"),
        (["noise.jiter=0"], "Did you mean 'noise.jitter'"),
        (["env.goal=[[5,5]]"], "Did you mean 'env.goals'"),
        (["+algorithm.params.gama=0.9"], "Did you mean 'gamma'"),
        (["recognizer=draco", "recognizer.mesure=z_score"], "Did you mean 'recognizer.measure'"),
        (["recognizer=draco", "recognizer.agent.train.timestep=5"], "recognizer.agent.train.timesteps"),
        (["algorithm=sacc"], "Did you mean 'sac'"),
        (["env=CartPole-v1"], "env=gym env.id=CartPole-v1"),
        (["env.id=CartPole-v1"], "Add env=gym"),
        (["env=gym"], "needs an id"),
        (["env=gym", "env.id=Pendulm-v1"], "Pendulum"),
        (["env.task=L9"], "L1, L2, L3, L4, L5"),
        (["env.goals=[[3,3]]"], "[3, 3] is on a wall"),
        (["env.goals=[[11,3]]"], "outside the 11×11 map"),
        (["env.goals=[[-1,3]]"], "outside"),
        (["env.goals=[[1,1]]"], "start cell"),
        ([POCKET, "env.goals=[[4,1]]"], "unreachable"),
        (["env.goals=[[5,5],[5.0,5]]"], "repeated"),
        (["env.goals=[5,5]"], "wrong shape"),
        (["env.goals=[[5.5,5]]"], "whole numbers"),
        (["env.goals=[]"], "0 goals"),
        (["env=minigrid_lava", "env.goals=[[2,1]]"], "on lava"),
        (["env=parking", "env.goals=[28]"], "0 to 27"),
        (["env=parking", "env.parked=[11]"], "env.parked puts a car there"),
        (["env=panda_reach", "env.goals=[[0.9,0,0.1]]"], "unreachable"),
        (["env=panda_reach", "env.goals=[[0,0,0.5]]"], "env.goal_high"),
        (["env.layout=['###','#S.','###']"], "wall"),
        (["env.layout=[" + ",".join(["'###'"] * 201) + "]"], "at most 200"),
        (["observe.fractions=[0]"], "(0, 1]"),
        (["observe.fractions=[30]"], "write 0.3 or 30%"),
        (["observe.fractions=[0.5,50%]"], "twice"),
        (["observe.modes=[suffix]"], "'prefix', 'subset' or 'window'"),
        (["algorithm=dqn"], "does not fit the action space"),
        (["env=minigrid_lava", "algorithm=sac"], "does not fit the action space"),
        (["env=minigrid_lava", "noise=gaussian"], "noise=epsilon"),
        (["algorithm=ppo", "train.her.strategy=future"], "needs a replay buffer"),
        (["train.timesteps=1.5"], "train.timesteps=1.5: should be a whole number"),
        (["train.timesteps=true"], "should be a number"),
        (["train.timesteps=1e12"], "less than or equal"),
        (["rollout.episodes=2000000"], "less than or equal"),
        (["env.max_steps=1e9"], "less than or equal"),
        (["noise.jitter=nan"], "finite"),
        (["algorithm.params.batch_size=1.5"], "whole number"),
        (["algorithm.params.gamma=2"], "between 0 and 1"),
        (["algorithm.params.seed=2"], "train.seed"),
        (["algorithm.params.policy_kwargs=dict(a=__import__('os'))"], "nothing in a config is executed"),
        (["seed=0,1"], "Add -m"),
        (["seed"], "key=value"),
        (["train=5"], "train"),
        (["recipe=parking/sacc"], "does not exist"),
        (["rollout=transfer"], "rollout.env"),
        (["rollout=transfer", "rollout.env=parking"], "other spaces"),
        (["rollout=free", "env.goals=[[5,5]]"], "no effect"),
        (["env=gym", "env.id=Pendulum-v1", "rollout.require_success=true"], "env.success.min_return"),
        (["env=gym", "env.id=Pendulum-v1", "rollout=per_goal", "env.goals=[[1]]"], "rollout=free"),
        (["curiosity=forward"], "needs ppo"),
        (["env=minigrid_lava", "guidance.alpha=0.5"], "continuous actions"),
        (["tracking.mirrors=[neptune]"], "'tensorboard' or 'wandb'"),
        (["pair=x"], "not among"),
    ],
)
def test_a_mistake_is_named_with_its_fix(overrides, expected):
    message = refusal(*overrides)
    assert expected in message
    assert len(message.splitlines()) <= 5


def test_cuda_is_refused_where_there_is_none():
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    assert "device=auto" in refusal("device=cuda")
    assert plan("device=auto").actor_keys == plan().actor_keys


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "highway_env", None)
    assert 'pip install -c constraints.txt -e ".[parking]"' in refusal("env=parking")


def test_an_unwritable_folder_or_dead_server_is_refused_before_any_work(tmp_path, capsys):
    from support import free_port

    (tmp_path / "file").touch()
    assert main([f"output_root={tmp_path}/file/below"]) == 2
    assert "cannot be written" in capsys.readouterr().err
    assert main([f"output_root={tmp_path}", f"tracking.uri=http://me:secret@127.0.0.1:{free_port()}"]) == 2
    message = capsys.readouterr().err
    assert "cannot be reached" in message and "secret" not in message
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["sed=1"], ["algorithm=dqn"], ["algorithm.params.gama=1"]])
def test_help_list_and_mistakes_import_neither_torch_nor_mlflow(arguments, tmp_path):
    program = (
        "import sys; from gr_runner.cli import main; main(sys.argv[1:]); print({'torch', 'mlflow'} & set(sys.modules))"
    )
    _, output = cli(*arguments, command=[sys.executable, "-c", program], cwd=tmp_path)
    assert output.strip().endswith("set()")
    assert "Traceback" not in output


def test_a_terminal_without_unicode_does_not_end_a_command(tmp_path):
    code, output = cli("list", f"output_root={tmp_path}/é", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert code == 0 and r"\xe9" in output


@pytest.mark.parametrize(
    "flags", [["--cfg", "job", "--resolve"], ["--info", "defaults"], ["--hydra-help"], ["-c", "hydra"]]
)
def test_hydras_flags_work(flags, capsys):
    assert main([*flags, "env=parking"]) == 0
    assert "hydra" in (output := capsys.readouterr().out.lower()) or "spots_per_row" in output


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
    arguments = constructor_arguments(sb3.SAC, checked.settings.algorithm.params, checked)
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


EXPERIMENT = "# @package _global_\nseed: 7\nenv:\n  goals: [(5, 5), 7x4]\nobserve:\n  fractions: [30%, 1]\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.yaml", EXPERIMENT.encode()),
        ("mine.yml", EXPERIMENT.encode()),
        ("mine.yaml", EXPERIMENT.encode("utf-8-sig")),
        ("mine.yaml", EXPERIMENT.encode("utf-16")),
        ("mine.yaml", EXPERIMENT.replace("\n", "\r\n").encode()),
        ("mine.yaml", EXPERIMENT.replace("\n", "\r").encode()),
        ("mine.yaml", EXPERIMENT.replace("  ", "\t").encode()),
        ("mine.yaml", EXPERIMENT.replace(": ", ":\xa0").encode()),
        ("mine.yaml", ("# A title\n\n" + EXPERIMENT).encode()),
        ("mine.yaml", EXPERIMENT.partition("\n")[2].encode()),
    ],
)
def test_files_as_editors_save_them(tmp_path, name, content):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / name).write_bytes(content)
    checked = plan("experiment=mine", config_dir=tmp_path)
    assert (checked.settings.seed, checked.goals, checked.settings.observe.fractions) == (
        7,
        [(5, 5), (7, 4)],
        [0.3, 1.0],
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("seed: [1\n", "not valid YAML"),
        ("seed: 1\nseed: 2\n", "duplicate key"),
        ("train:\n\tseed: 1\n  fast: true\n", "tabs and spaces"),
        ("sed: 1\n", "Did you mean 'seed'"),
        ("algorithm: td3\n", "algorithm"),
        ("seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, expected):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(content)
    assert expected in refusal("experiment=mine", config_dir=tmp_path)


def test_a_shadowed_file_is_not_silently_ignored(tmp_path):
    (tmp_path / "noise").mkdir()
    (tmp_path / "noise" / "gaussian.yml").write_text("std: 5\n")
    assert "shadowed by the built-in noise/gaussian" in refusal("noise=gaussian", config_dir=tmp_path)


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
def test_parameters_read_from_source_are_the_constructors(path):
    import inspect

    from gr_runner.config.base import locate

    target = job_config(f"algorithm={path.stem}").values["algorithm"]["_target_"]
    assert list(accepted_params(target)) == list(inspect.signature(locate(target, "")).parameters)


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
