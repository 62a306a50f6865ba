"""Careless environments repeat, and careful ones keep the very numbers that they always gave."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import plan, same_weights, train
from trials import DQN, PPO, TABLE, simulator, slow, trial

from gr_runner.agents.training.training_env import TrainingEnv


def scramble():
    random.seed(), np.random.seed(), torch.seed()


@pytest.mark.parametrize("name", ["GlobalDraws", slow("SamplesSpaces"), "Reseeds"])
def test_a_careless_environment_gives_the_same_weights_and_data(name, tmp_path):
    trials = []
    for root in ("one", "other", "other"):
        scramble()
        trials.append(trial(tmp_path / root, *simulator(name), *DQN))
    one, other, cached = trials
    assert same_weights(one.model, other.model) and one.data.digest == other.data.digest == cached.data.digest
    assert one.warnings == [] and one.metrics["rollout/distinct_episodes"] == 2


@pytest.mark.slow
def test_a_table_learns_the_same_from_the_same_seed(tmp_path):
    tables = []
    for root in ("one", "other"):
        scramble()
        tables.append(trial(tmp_path / root, *simulator("GlobalDie"), *TABLE).agent().table)
    assert tables[0] == tables[1] and len(tables[0]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        [*simulator("GlobalDraws"), *PPO, "train.vec_env=subprocess", "train.n_envs=2"],
        ["env=gym", "env.id=panda_gym:PandaPush-v3", *PPO, "env.max_steps=10"],
    ],
)
def test_worker_processes_and_panda_gym_repeat(overrides, tmp_path):
    assert same_weights(train(tmp_path / "one", *overrides), train(tmp_path / "other", *overrides))


@pytest.mark.parametrize("name", ["Drift", "Remembers"])
def test_training_goes_on_with_the_stream_of_an_environment_that_repeats(name):
    ours = TrainingEnv(plan(*simulator(name), *PPO).all_specs()[0])
    plain = gym.make(f"{name}-v0", disable_env_checker=True)
    for seed in (3, None, None):
        assert np.array_equal(ours.reset(seed=seed)[0], plain.reset(seed=seed)[0])


@pytest.mark.slow
def test_an_environment_that_seeds_the_global_generator_keeps_its_own_stream(tmp_path):
    starts = [episode.states[0, 0] for episode in trial(tmp_path, *simulator("SeedsGlobalsOnce"), *PPO).data]
    assert starts == pytest.approx(np.random.RandomState(42).random(2))


def test_the_callers_generators_are_left_alone(tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    trial(tmp_path, *simulator("GlobalDraws"), *PPO)
    assert states() == before


def test_each_episode_of_an_atari_game_is_a_new_game_and_pixels_have_no_distance(tmp_path):
    wrapper = "env.wrappers=[{_target_:stable_baselines3.common.atari_wrappers.AtariWrapper,noop_max:0}]"
    idle = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0", "rollout.episodes=3"]
    played = trial(tmp_path, *simulator("Arcade"), wrapper, *idle)
    assert [episode.states[[0, -1], 0, 0, 0].tolist() for episode in played.data] == [[0, 40]] * 3
    assert played.warnings == [] and "rollout/path_distance" not in played.metrics
