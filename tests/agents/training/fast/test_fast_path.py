"""The fast updates are the same algorithms as stock SB3's."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import TQC
from scipy import stats
from stable_baselines3 import DDPG, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import SMOKE, plan, train

from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.fast.batches import Batch
from gr_runner.agents.training.fast.mixin import FastUpdates
from gr_runner.agents.training.hindsight import HindsightBuffer, Relabelling
from gr_runner.agents.training.normalizer import Normalizer
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.agents.training.training_env import TrainingEnv


class Spaces(gym.Env):
    observation_space = gym.spaces.Box(-5, 5, (5,))
    action_space = gym.spaces.Box(-2, 2, (3,))


def batches(count, size=32):
    rng = np.random.default_rng(0)
    for _ in range(count):
        parts = [rng.normal(size=(size, 5)), rng.uniform(-1, 1, (size, 3)), rng.normal(size=(size, 5))]
        yield [
            part.astype(np.float32) for part in (*parts, rng.random((size, 1)) < 0.2, 2 * rng.normal(size=(size, 1)))
        ]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (SAC, {}),
        (TD3, {}),
        (DDPG, {}),
        (TQC, {}),
        (
            SAC,
            {
                "ent_coef": 0.2,
                "target_update_interval": 3,
                "policy_kwargs": {"net_arch": [16], "n_critics": 3, "activation_fn": torch.nn.Tanh},
            },
        ),
        (TD3, {"policy_delay": 3, "policy_kwargs": {"net_arch": {"pi": [], "qf": [8, 9, 10]}}}),
        (
            TQC,
            {
                "top_quantiles_to_drop_per_net": 0,
                "policy_kwargs": {"net_arch": [16, 16], "n_critics": 1, "n_quantiles": 7},
            },
        ),
    ],
)
def test_ten_updates_give_stock_weights(algorithm, settings, tmp_path):
    settings = {
        "policy_kwargs": {"net_arch": [32, 32]},
        "learning_rate": 3e-3,
        "tau": 0.1,
        "buffer_size": 10,
        "seed": 1,
        **settings,
    }
    stock, fast = (
        kind("MlpPolicy", Spaces(), **copy.deepcopy(settings))
        for kind in (algorithm, type("Fast", (FastUpdates, algorithm), {}))
    )
    before = copy.deepcopy(stock.policy.state_dict())
    fast.accelerate()
    theirs = (ReplayBufferSamples(*map(torch.from_numpy, parts)) for parts in batches(11))
    ours = (Batch(s.T, a.T, following.T, r[:, 0], d[:, 0]) for s, a, following, d, r in batches(10))
    stock.replay_buffer.sample, fast.table.sample = lambda *_, **__: next(theirs), lambda *_: next(ours)
    for model in (stock, fast):
        model.set_logger(Logger(None, []))
        torch.manual_seed(5)
        model.train(9, 32)
        model.train(1, 32)

    fast.save(tmp_path / "model.zip")
    loaded = algorithm.load(tmp_path / "model.zip")
    for name, expected in stock.policy.state_dict().items():
        assert (expected - before[name]).abs().max() > 2e-4
        torch.testing.assert_close(loaded.policy.state_dict()[name], expected, atol=2e-5, rtol=1e-4)
    states = (model.critic.optimizer.state_dict()["state"] for model in (loaded, stock))
    torch.testing.assert_close(*states, atol=1e-6, rtol=1e-3)
    if getattr(stock, "log_ent_coef", None) is not None:
        torch.testing.assert_close(loaded.log_ent_coef, stock.log_ent_coef)
    fast.record_losses()
    assert fast.logger.name_to_value["train/critic_loss"] == pytest.approx(
        stock.logger.name_to_value["train/critic_loss"], rel=1e-3
    )


def filled(buffer_class, **settings):
    """Two environments, uneven episodes, a buffer that has wrapped around, and an unfinished episode."""
    box = gym.spaces.Box(0, 1000, (1,))
    space = gym.spaces.Dict(dict.fromkeys(("observation", "achieved_goal", "desired_goal"), box))

    class Rewards:
        def env_method(self, name, achieved, desired, infos, indices):
            return [(achieved - desired)[:, 0]]

    buffer = buffer_class(24, space, box, Rewards(), "cpu", n_envs=2, **settings)
    for step in range(17):
        here = np.array([[step], [100 + step]], np.float32)
        parts = [
            {"observation": at, "achieved_goal": at, "desired_goal": np.full((2, 1), 999)} for at in (here, here + 1)
        ]
        buffer.add(*parts, here, np.array([7, 7]), np.array([step % 3 == 2, step % 5 == 4]), [{}, {}])
    return buffer


def pairs(buffer):
    batch = buffer.sample(40_000)
    states, goals = (batch.observations[key].numpy().ravel() for key in ("observation", "desired_goal"))
    assert np.array_equal(batch.rewards.numpy().ravel(), np.where(goals == 999, 7, states + 1 - goals))
    assert np.array_equal(batch.next_observations["desired_goal"].numpy().ravel(), goals)
    return dict(zip(*np.unique(states * 1000 + goals, return_counts=True), strict=True))


def ours(strategy):
    return filled(HindsightBuffer, strategy=strategy, reward=lambda achieved, desired: (achieved - desired)[:, 0])


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_relabelling_has_stock_distribution(strategy):
    np.random.seed(0)
    expected, found = pairs(filled(HerReplayBuffer, goal_selection_strategy=strategy)), pairs(ours(strategy))
    assert expected.keys() == found.keys()
    assert stats.chi2_contingency([list(expected.values()), list(found.values())]).pvalue > 0.01


def test_the_random_strategy_takes_goals_from_the_whole_buffer():
    np.random.seed(0)
    counts = {pair: count for pair, count in pairs(ours("random")).items() if pair % 1000 != 999}
    transitions = len({pair // 1000 for pair in counts})
    assert len(counts) == transitions**2 and stats.chisquare(list(counts.values())).pvalue > 0.01


def test_a_relabelled_crash_stays_a_crash():
    def reached(achieved, desired):
        return (achieved == desired)[:, 0]

    achieved, old, new = (np.array(rows)[:, None] for rows in ([1, 2, 3, 4], [9, 9, 3, 9], [1, 5, 5, 4]))
    rewards, dones = np.array([-1, -1, 0, -30.0]), np.array([0, 0, 1, 1.0])
    Relabelling(lambda *goals: reached(*goals) - 1.0, reached, can_fail=True).apply(achieved, old, new, rewards, dones)
    assert (rewards.tolist(), dones.tolist()) == ([0, -1, -1, -30], [1, 0, 0, 1])


@pytest.mark.parametrize("her", ["future", "null"])
def test_the_table_gives_the_batch_that_the_buffer_would(her):
    spec = plan(SMOKE, f"train.her.strategy={her}", "train.normalize.rewards=true").all_specs()[0]
    learner = Sb3Learner(spec, World(), 50, None)
    learner.learn(300, 10**9, lambda: True, lambda: None)
    model, normalizer = learner.model, learner.model.get_vec_normalize_env()
    np.random.seed(0)
    batch = model.table.sample(64, normalizer)
    np.random.seed(0)
    rows = (np.random.random_sample(64) * 300).astype(int)
    np.random.seed(0)
    expected = (
        model.replay_buffer.sample(64, normalizer)
        if her == "future"
        else model.replay_buffer._get_samples(rows, normalizer)
    )
    for found, parts in ((batch.states, expected.observations), (batch.next_states, expected.next_observations)):
        np.testing.assert_allclose(found.T, model.actor.features_extractor(parts), atol=1e-5)
    for found, column in (
        (batch.actions.T, expected.actions),
        (batch.rewards[:, None], expected.rewards),
        (batch.dones[:, None], expected.dones),
    ):
        np.testing.assert_allclose(found, column, atol=1e-6)


def test_the_normalizer_equals_vecnormalize():
    spec = plan("train.episode_steps=40").all_specs()[0]
    settings = {"clip_obs": 1.5, "clip_reward": 0.7, "gamma": 0.9}
    stock, lean = (
        VecNormalize(DummyVecEnv([lambda: TrainingEnv(spec)] * 3), **settings),
        Normalizer(DummyVecEnv([lambda: TrainingEnv(spec)] * 3), True, False, **settings),
    )
    for env in (stock, lean):
        env.seed(0), env.reset()
    for actions in np.random.default_rng(0).uniform(-1, 1, (30, 3, 2)):
        theirs, mine = stock.step(actions), lean.step(actions)
        for key in theirs[0]:
            np.testing.assert_allclose(mine[0][key], theirs[0][key], atol=1e-6)
            np.testing.assert_allclose(
                lean.unnormalize_obs(mine[0])[key], stock.unnormalize_obs(theirs[0])[key], atol=1e-5
            )
        np.testing.assert_allclose(mine[1], theirs[1], atol=1e-6)


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("algorithm.params.use_sde=true", "gSDE"),
        ("algorithm.params.policy_kwargs.activation_fn=ELU", "activations other"),
    ],
)
def test_what_it_does_not_cover_falls_back_and_says_so(override, reason, tmp_path, capsys):
    assert train(tmp_path, SMOKE, "train.timesteps=230", override).timesteps == 230
    assert f"the fast one does not cover {reason}" in capsys.readouterr().out
