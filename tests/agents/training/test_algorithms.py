import itertools
import random

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from support import (
    ON_POLICY,
    REPOSITORY,
    plan,
    same_weights,
    tiny,
    train,
    weights,
)

import gr_runner
from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import NoNoise
from gr_runner.actors.protocol import PolicyActor
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.types import take_states

ALGORITHMS = sorted(path.stem for path in (REPOSITORY / "conf/algorithm").glob("*.yaml"))
ENVS = sorted(path.stem for path in (REPOSITORY / "conf/env").glob("*.yaml") if path.stem not in ("none", "pddl"))
DISCRETE = ("minigrid_crossing", "minigrid_lava", "bit_flipping", "map")


@pytest.mark.slow
@pytest.mark.parametrize(("env", "algorithm"), list(itertools.product(ENVS, ALGORITHMS)))
def test_every_pair_runs_or_is_refused_with_a_reason(env, algorithm, tmp_path):
    fits = algorithm in ON_POLICY or (algorithm in ("dqn", "qrdqn", "q_learning")) == (env in DISCRETE)
    if algorithm == "crossq":
        fits = env == "gym"  # Every other has Dict observations, for which it has no policy.
    try:
        checked = plan(*tiny(env, algorithm))
        record = ModelCache(tmp_path).obtain(checked.all_specs()[:1])[0]
    except gr_runner.UserError as error:
        assert not fits, error
        assert "Use " in str(error)
        return
    assert fits and record.timesteps == 32 and ModelCache(tmp_path).obtain(checked.all_specs()[:1])[0].source == "cache"
    agent = gr_runner.load_agent(record.path)
    with checked.domain.make() as simulator:
        episode = EpisodeLoop(checked.domain, simulator, checked.episodes.noise, 0).attempt(
            PolicyActor(agent), checked.goals[0], 0
        )
    assert all(checked.facts.action_space.contains(action) for action in episode.policy_actions)
    distribution = agent.action_distribution(episode.states)
    if env in DISCRETE:
        assert distribution.probabilities.sum(axis=1) == pytest.approx(np.ones(len(episode) + 1))
    else:
        assert (
            distribution.mean.shape == distribution.std.shape == (len(episode) + 1, *checked.facts.action_space.shape)
        )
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
        episode = EpisodeLoop(checked.domain, env, NoNoise(), 0, deterministic=True).attempt(
            PolicyActor(agent), checked.goals[0], 0
        )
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


@pytest.mark.slow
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


U_MAZE = "env.id=PointMaze_UMaze-v3"
STOCK_TD3 = [*tiny("point_maze_obstacles", "td3"), "train.fast=false", "train.her.strategy=future"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "options"),
    [
        (STOCK_TD3, [f"train.her.strategy={strategy}" for strategy in ("final", "episode", "random")]),
        ([*tiny("gym", "sac"), U_MAZE, "train.fast=false"], ["train.her.strategy=future"]),
        ([*tiny("gym", "tqc"), U_MAZE], ["train.her.strategy=future", "train.time_feature=true"]),
        ([*tiny("bit_flipping", "dqn"), "env.discrete_observations=true", "env.bits=4"], ["train.random_actions=0.5"]),
        ([*tiny("bit_flipping", "sac"), "env.continuous=true"], ["train.random_actions=0.5"]),
        (tiny("minigrid_lava", "ppo"), ["env.image=true"]),
        (
            tiny("gym", "ppo"),
            ["train.frame_stack=3", "train.normalize.observations=true", "train.normalize.rewards=true"],
        ),
        (
            tiny("gym", "ddpg"),
            ["algorithm.params.action_noise.type=ornstein-uhlenbeck", "algorithm.params.learning_rate=lin_1e-3"],
        ),
        (tiny("gym", "sac"), ["algorithm.params.n_steps=3", "algorithm.params.ent_coef=0.1"]),
    ],
)
def test_each_training_option_changes_the_weights_and_the_agent_plays(base, options, tmp_path):
    """Each option is added to those before it."""
    learned = []
    for count in range(len(options) + 1):
        record = train(tmp_path, *base, *options[:count])
        learned.append(b"".join(values.tobytes() for values in weights(record).values()))
    assert len(set(learned)) == len(learned)
    assert any("loss" in name for name in record.curve()[-1][1])

    checked, agent = plan(*base, *options), gr_runner.load_agent(record.path)
    with checked.domain.make() as env:
        loop = EpisodeLoop(checked.domain, env, NoNoise(), 0, deterministic=True)
        episode = loop.attempt(PolicyActor(agent), checked.goals[0], 0)
    agent.reset()
    for step, action in enumerate(episode.actions):
        assert checked.facts.action_space.contains(action)
        np.testing.assert_allclose(agent.act(take_states(episode.states, step)), action, atol=1e-6)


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
