"""Algorithms, the cache, and training that survives a kill."""

import itertools
import json
import random
import signal

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from support import (
    COMMAND,
    ENVIRONMENT,
    REPOSITORY,
    SMOKE,
    cli,
    client,
    plan,
    same_weights,
    started,
    summary,
    train,
    weights,
)

import gr_runner
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.rollout.episode import Stage
from gr_runner.rollout.noise import NoNoise

ALGORITHMS = sorted(path.stem for path in (REPOSITORY / "conf/algorithm").glob("*.yaml"))
ENVS = sorted(path.stem for path in (REPOSITORY / "conf/env").glob("*.yaml"))
DISCRETE = ("minigrid_crossing", "minigrid_lava", "bit_flipping")
ON_POLICY = ("ppo", "a2c", "trpo", "recurrent_ppo")
MISHAP = "train.callbacks=[{_target_:plugins.Mishap,step:%d}]"


def tiny(env, algorithm):
    overrides = [
        f"env={env}",
        f"algorithm={algorithm}",
        "train.timesteps=32",
        "train.n_envs=1",
        "train.action_repeat=1",
    ]
    overrides += ["train.episode_steps=10", "train.eval.episodes=1", "train.eval.max_steps=5", "env.max_steps=12"]
    overrides += ["env.id=Pendulum-v1"] if env == "gym" else []
    if algorithm == "q_learning":
        return overrides
    overrides.append("algorithm.params.policy_kwargs.net_arch=[8]")
    if algorithm in ON_POLICY:
        overrides += ["algorithm.params.n_steps=16"] + ["algorithm.params.batch_size=16"] * (algorithm != "a2c")
        return overrides + ["algorithm.params.policy_kwargs.lstm_hidden_size=8"] * (algorithm == "recurrent_ppo")
    return [*overrides, "algorithm.params.learning_starts=20", "algorithm.params.batch_size=8"]


@pytest.mark.parametrize(("env", "algorithm"), list(itertools.product(ENVS, ALGORITHMS)))
def test_every_pair_runs_or_is_refused_with_a_reason(env, algorithm, tmp_path):
    fits = algorithm in ON_POLICY or (algorithm in ("dqn", "qrdqn", "q_learning")) == (env in DISCRETE)
    try:
        checked = plan(*tiny(env, algorithm))
        record = ModelCache(tmp_path).obtain(checked.all_specs()[:1])[0]
    except gr_runner.UserError as error:
        assert not fits or algorithm == "crossq", error
        assert "Use " in str(error)
        return
    assert fits and record.timesteps == 32 and ModelCache(tmp_path).obtain(checked.all_specs()[:1])[0].source == "cache"
    agent = gr_runner.load_agent(record.path)
    with checked.domain.make() as simulator:
        episode = Stage(checked.domain, simulator, checked.noise, 0).attempt(agent, checked.goals[0], 0)
    assert all(checked.action_space.contains(action) for action in episode.policy_actions)
    distribution = agent.action_distribution(episode.states)
    if env in DISCRETE:
        assert distribution.probabilities.sum(axis=1) == pytest.approx(np.ones(len(episode) + 1))
    else:
        assert distribution.mean.shape == distribution.std.shape == (len(episode) + 1, *checked.action_space.shape)
        assert (distribution.std > 0).all()


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "q_learning"])
def test_stock_sb3_loads_our_models_and_gives_the_same_actions(algorithm, tmp_path):
    import zipfile

    overrides = tiny(
        "bit_flipping" if "dqn" in algorithm else "gym" if algorithm == "crossq" else "panda_reach", algorithm
    )
    record, checked = train(tmp_path, *overrides), plan(*overrides)
    classes = {name.lower(): getattr(module, name) for module in (sb3, sb3_contrib) for name in module.__all__}
    stock, agent = (
        classes[algorithm.replace("_", "")].load(record.path / "model.zip"),
        gr_runner.load_agent(record.path),
    )
    assert b"gr_runner." not in zipfile.ZipFile(record.path / "model.zip").read("data")
    with checked.domain.make() as env:
        episode = Stage(checked.domain, env, NoNoise(), 0, deterministic=True).attempt(agent, checked.goals[0], 0)
    memory, path = None, record.path / "normalization.npz"
    for step, action in enumerate(episode.policy_actions):
        observation = (
            {k: v[step] for k, v in episode.states.items()}
            if isinstance(episode.states, dict)
            else episode.states[step]
        )
        if path.exists():
            s = np.load(path)
            observation = {
                k: np.clip((v - s[f"mean.{k}"]) / np.sqrt(s[f"var.{k}"] + s["epsilon"]), -s["clip"], s["clip"])
                for k, v in observation.items()
            }
        expected, memory = stock.predict(observation, memory, deterministic=True)
        np.testing.assert_allclose(action, expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["sac", "ppo"])
def test_the_distribution_is_that_of_sampled_actions_in_the_environments_units(algorithm, tmp_path):
    agent, rng = gr_runner.load_agent(train(tmp_path, *tiny("gym", algorithm)).path), np.random.default_rng(0)
    observation = np.array([1, 0, 0.5], np.float32)
    samples = np.array([agent.act(observation, rng) for _ in range(4000)])
    assert agent.action_distribution(observation).std == pytest.approx(samples.std(axis=0), rel=0.05)
    assert 1 < np.abs(samples).max() <= 2


def test_dqn_with_her_solves_ten_bits(run):
    assert (
        run("env=bit_flipping", "env.task=L5", "noise=none", "rollout.episodes=20").metrics[
            "rollout/first_attempt_success_rate"
        ]
        >= 0.9
    )


def test_q_learning_finds_shortest_paths_and_amplification_sharpens(run):
    result = run("env=minigrid_lava", "noise=none", "rollout.deterministic=true", "rollout.episodes=1")
    assert [result.metrics[f"goal/{goal}/mean_length"] for goal in ("1_3", "6_5", "4_7")] == [11, 8, 8]
    agent = gr_runner.load_agent(result.models[2].path)
    ahead = {"observation": np.array([4, 6, 1]), "achieved_goal": np.array([4, 6]), "desired_goal": np.array([4, 7])}
    probabilities, rng = agent.action_distribution(ahead).probabilities, np.random.default_rng(0)
    assert agent.q_values(ahead)[[2, 3, 0]] == pytest.approx([1, 0.95, 0.95**2]) and probabilities[2] > 0.9
    assert np.mean([agent.act(ahead, rng) == 2 for _ in range(3000)]) == pytest.approx(probabilities[2], abs=0.02)


@pytest.mark.parametrize(
    "overrides",
    [
        *(
            [*tiny("point_maze_obstacles", "td3"), f"train.her.strategy={s}", "train.fast=false"]
            for s in ("final", "episode", "random")
        ),
        [*tiny("gym", "sac"), "env.id=PointMaze_UMaze-v3", "train.her.strategy=future", "train.fast=false"],
        [*tiny("gym", "tqc"), "env.id=PointMaze_UMaze-v3", "train.her.strategy=future", "train.time_feature=true"],
        [*tiny("bit_flipping", "dqn"), "env.discrete_observations=true", "env.bits=4", "train.random_actions=0.5"],
        [*tiny("bit_flipping", "sac"), "env.continuous=true", "train.random_actions=0.5"],
        [*tiny("minigrid_lava", "ppo"), "env.image=true"],
        [
            *tiny("gym", "ppo"),
            "train.frame_stack=3",
            "train.normalize.observations=true",
            "train.normalize.rewards=true",
        ],
        [
            *tiny("gym", "ddpg"),
            "algorithm.params.action_noise.type=ornstein-uhlenbeck",
            "algorithm.params.learning_rate=lin_1e-3",
        ],
        [*tiny("gym", "sac"), "algorithm.params.n_steps=3", "algorithm.params.ent_coef=0.1"],
    ],
)
def test_training_options(overrides, tmp_path):
    record, checked = train(tmp_path, *overrides), plan(*overrides)
    assert any("loss" in name for name in record.curve()[-1][1])
    with checked.domain.make() as env:
        assert len(
            Stage(checked.domain, env, checked.noise, 0).attempt(gr_runner.load_agent(record.path), checked.goals[0], 0)
        )


def test_subprocess_environments_give_the_same_weights(tmp_path):
    overrides = [*tiny("point_maze_obstacles", "sac"), "train.n_envs=2"]
    assert same_weights(
        train(tmp_path / "a", *overrides), train(tmp_path / "b", *overrides, "train.vec_env=subprocess")
    )


def test_a_short_learning_starts_is_raised_visibly(tmp_path, capsys):
    train(tmp_path, *tiny("point_maze_obstacles", "sac"), "algorithm.params.learning_starts=1", "train.n_envs=2")
    assert "learning_starts raised from 1 to 20" in capsys.readouterr().out


def test_training_holds_actions_and_shapes_rewards():
    held = TrainingEnv(plan("train.random_starts=0", "algorithm=ppo", "train.goals=[[9,1]]").all_specs()[0])
    plain, push = plan().domain.make(), np.array([1, 0], np.float32)
    held.reset(seed=0), plain.reset(options={"goal": (9, 1)})
    steps = [held.step(push) for _ in range(5)]
    assert np.array_equal(steps[-1][0]["observation"], [plain.step(push) for _ in range(40)][-1][0]["observation"])
    assert sum(step[1] for step in steps) == pytest.approx(steps[-1][0]["observation"][0] + 4, abs=0.2)


def test_early_stopping_on_a_reward_threshold(tmp_path):
    overrides = [*tiny("gym", "sac"), "train.timesteps=200", "train.eval.every=20"]
    assert train(tmp_path, *overrides, "train.stop_at_reward=-1000").timesteps == 20
    assert train(tmp_path, *overrides, "train.stop_at_reward=1").timesteps == 200


def test_training_leaves_the_global_random_streams_alone(tmp_path):
    before = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    train(tmp_path, *tiny("gym", "sac"))
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


@pytest.mark.parametrize(
    ("override", "trains_anew"),
    [
        *(
            (o, True)
            for o in (
                "train.timesteps=5",
                "algorithm.params.tau=0.1",
                "train.seed=1",
                "env.max_steps=50",
                "train.fast=false",
            )
        ),
        *(
            (o, True)
            for o in ("train.normalize.observations=false", "train.stop_at_success=0.5", "train.her.strategy=final")
        ),
        *(
            (o, False)
            for o in ("seed=1", "noise=gaussian", "observe.fractions=[0.1]", "env.task=L5", "rollout.episodes=1")
        ),
        *(
            (o, False)
            for o in ("output_root=elsewhere", "recognizer=nearest_goal", "train.checkpoint_seconds=1", "rollout=free")
        ),
        ("algorithm.params.batch_size=256.0", False),
    ],
)
def test_the_key_holds_what_decides_the_weights_and_nothing_else(override, trains_anew):
    assert (plan("train.seed=0", override).actor_keys != plan().actor_keys) == trains_anew


@pytest.mark.parametrize("damaged", ["model.zip", "normalization.npz", "manifest.json"])
def test_a_damaged_entry_is_noticed_and_trained_again(damaged, tmp_path, capsys):
    overrides = tiny("point_maze_obstacles", "sac")
    path = train(tmp_path, *overrides).path / damaged
    path.unlink() if damaged == "normalization.npz" else path.write_bytes(
        path.read_bytes().replace(b"32", b"33") + b" "
    )
    with pytest.raises(gr_runner.UserError, match="damaged"):
        gr_runner.load_agent(path.parent)
    assert train(tmp_path, *overrides).source == "trained" and "damaged" in capsys.readouterr().err


def test_an_entry_from_a_later_release_is_left_alone(tmp_path):
    overrides = tiny("gym", "sac")
    path = train(tmp_path, *overrides).path / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(gr_runner.UserError, match="Upgrade"):
        train(tmp_path, *overrides)
    assert path.is_file()


def test_two_processes_wanting_one_model_train_it_once(tmp_path):
    arguments = [SMOKE, "train.timesteps=2500", "video.episodes=0", f"output_root={tmp_path}"]
    with (
        started(*arguments, f"hydra.run.dir={tmp_path}/a") as one,
        started(*arguments, f"hydra.run.dir={tmp_path}/b") as other,
    ):
        assert [one.wait(300), other.wait(300)] == [0, 0]
    facts = [summary(tmp_path / name) for name in "ab"]
    assert sorted(fact["models"][0]["source"] for fact in facts) == ["cache", "trained"]
    assert facts[0]["dataset_digest"] == facts[1]["dataset_digest"]


RESUMABLE = [
    "train.timesteps=192",
    "train.eval.every=32",
    "train.checkpoint_seconds=0",
    "train.stop_at_success=null",
    MISHAP % 110,
]


@pytest.mark.parametrize(
    "overrides",
    [
        [
            *tiny("point_maze_obstacles", "sac"),
            "train.n_envs=2",
            "algorithm.params.learning_rate=lin_1e-3",
            "train.normalize.rewards=true",
        ],
        [
            *tiny("point_maze_obstacles", "td3"),
            "algorithm.params.buffer_size=50",
            "guidance.alpha=0.5",
            "guidance.final_alpha=0",
            "dynamics.batch_size=8",
        ],
        [*tiny("gym", "tqc"), "train.fast=false"],
        [*tiny("bit_flipping", "dqn"), "algorithm.params.target_update_interval=25"],
        [*tiny("point_maze_obstacles", "ppo"), "curiosity=forward"],
        tiny("gym", "recurrent_ppo"),
    ],
)
def test_a_resumed_training_equals_an_unbroken_one(overrides, tmp_path, monkeypatch):
    unbroken = train(tmp_path / "unbroken", *overrides, *RESUMABLE)
    with monkeypatch.context() as armed, pytest.raises(RuntimeError, match="broke"):
        armed.setenv("MISHAP", "raise")
        train(tmp_path, *overrides, *RESUMABLE)
    resumed = train(tmp_path, *overrides, *RESUMABLE)
    assert (resumed.source, resumed.timesteps) == ("resumed", 192)
    assert resumed.curve() == unbroken.curve() and same_weights(resumed, unbroken)


def test_q_learning_resumes_and_a_damaged_checkpoint_starts_again(tmp_path):
    specs = plan(
        "env=minigrid_lava", "train.timesteps=3000", "train.eval.every=1000", "train.checkpoint_seconds=0"
    ).all_specs()[:1]

    def interrupt(spec, curve):
        if len(curve) == 2:
            raise KeyboardInterrupt

    tables = []
    for name, source in (("whole", "trained"), ("resumed", "resumed"), ("damaged", "trained")):
        cache = ModelCache(tmp_path / name)
        if name != "whole":
            with pytest.raises(KeyboardInterrupt):
                cache.obtain(specs, interrupt)
        if name == "damaged":
            checkpoint = next(cache.folder.glob(".*/checkpoint.pt"))
            checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
        record = cache.obtain(specs)[0]
        assert record.source == source
        tables.append(gr_runner.load_agent(record.path).table)
    assert tables[0] == tables[1] == tables[2]


@pytest.mark.parametrize(
    ("how", "code", "status"),
    [
        ("SIGKILL", -signal.SIGKILL, "killed"),
        ("SIGTERM", 143, "killed"),
        ("SIGINT", 130, "killed"),
        ("raise", 1, "failed"),
    ],
)
def test_however_a_run_ends_its_status_is_true_and_the_same_command_goes_on(how, code, status, tmp_path, run):
    overrides = [
        *tiny("point_maze_obstacles", "sac"),
        *RESUMABLE,
        "rollout.require_success=false",
        f"output_root={tmp_path}",
    ]
    assert (
        cli(*overrides, f"hydra.run.dir={tmp_path}/first", command=COMMAND, env={**ENVIRONMENT, "MISHAP": how})[0]
        == code
    )
    if how != "SIGKILL":
        assert summary(tmp_path / "first")["status"] == status
    result = run(*overrides)
    assert (result.models[0].source, result.models[0].timesteps) == ("resumed", 192)
    first, store = summary(tmp_path / "first"), client(tmp_path)
    assert first["status"] == status and store.get_run(first["mlflow_run_id"]).info.status == status.upper()
    assert sorted(point.step for point in store.get_metric_history(result.mlflow_run_id, "eval/mean_return")) == list(
        range(32, 193, 32)
    )


def test_a_finished_model_trains_further_on_another_environment_as_a_new_entry(tmp_path):
    parent = train(tmp_path, *tiny("point_maze_obstacles", "sac"))
    overrides = [
        *tiny("point_maze_four_rooms", "sac"),
        f"train.init_from={parent.path}",
        "algorithm.params.policy_kwargs.net_arch=[99]",
    ]
    child = train(tmp_path, *overrides, "algorithm.params.learning_rate=1e-5")
    distance = max(
        np.abs(weights(child)[name] - value).max() for name, value in weights(parent).items() if "target" not in name
    )
    assert child.key != parent.key and 0 < distance < 1e-3
    assert gr_runner.load_agent(child.path).inputs.normalization.count["observation"] > 60
    with pytest.raises(gr_runner.UserError, match="does not fit"):
        train(tmp_path, *tiny("gym", "sac"), f"train.init_from={parent.path}")


def test_an_image_observation_gets_a_cnn(tmp_path):
    agent = gr_runner.load_agent(train(tmp_path, *tiny("minigrid_lava", "ppo"), "env.image=true").path)
    assert any(isinstance(module, torch.nn.Conv2d) for module in agent.policy.modules())
    assert isinstance(agent.observation_space["image"], gym.spaces.Box)
