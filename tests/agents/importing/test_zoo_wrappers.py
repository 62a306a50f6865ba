"""A saved agent's wrappers are rebuilt inside it, and give it what the real ones would."""

import json

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from support import refusal

import gr_runner

NOISY = ["noise=epsilon", "noise.epsilon=0.6"]


@pytest.fixture
def played(run, tmp_path):
    """A model for the wrapped environment, and one noisy episode of it as a Zoo agent in the bare one."""

    def played(env_id, wrapped, wrapper):
        model = sb3.PPO("MlpPolicy", wrapped, seed=0)
        model.policy.action_net.weight.data *= 30  # A fresh policy's actions hardly depend on its inputs.
        (tmp_path / "agent").mkdir()
        model.save(tmp_path / "agent.zip")
        (tmp_path / "agent/config.yml").write_text(json.dumps({"env_wrapper": [wrapper]}))
        overrides = ["env=gym", f"env.id={env_id}", "env.max_steps=9", "rollout.episodes=1"]
        result = run(*overrides, f"model.path={tmp_path}", "rollout.deterministic=true", *NOISY)
        return model, gr_runner.load_dataset(result.directory).trajectory(0)

    return played


def assert_acts_as_in(env, model, episode):
    observation, _ = env.reset(seed=episode.reset_seed)
    assert not np.allclose(episode.actions, episode.policy_actions)
    for intended, executed in zip(episode.policy_actions, episode.actions, strict=True):
        np.testing.assert_allclose(intended, model.predict(observation, deterministic=True)[0], atol=1e-5)
        observation = env.step(executed)[0]


def test_a_flattened_dict_keeps_the_order_of_its_space(played):
    env = gym.wrappers.FlattenObservation(gym.make("training_plugins:Unsorted-v0"))
    assert_acts_as_in(env, *played("training_plugins:Unsorted-v0", env, "gym.wrappers.FlattenObservation"))


@pytest.mark.parametrize("test_mode", [True, False])
def test_the_time_feature_honours_test_mode(played, test_mode):
    env = TimeFeatureWrapper(gym.make("Pendulum-v1"), test_mode=test_mode)
    wrapper = {"sb3_contrib.common.wrappers.TimeFeatureWrapper": {"test_mode": test_mode}}
    assert_acts_as_in(env, *played("Pendulum-v1", env, wrapper))


def test_a_history_holds_the_executed_actions(played):
    from gr_runner.agents.importing.simulator_wrappers import HistoryWrapper

    env = HistoryWrapper(gym.make("Pendulum-v1"), horizon=2)
    model, episode = played("Pendulum-v1", env, {"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}})
    assert_acts_as_in(env, model, episode)
    for step in range(2, len(episode)):
        inputs = np.concatenate([*episode.states[step - 1 : step + 1], *episode.actions[step - 2 : step]])
        np.testing.assert_allclose(
            episode.policy_actions[step], model.predict(inputs, deterministic=True)[0], atol=1e-5
        )


def test_an_agent_that_does_not_fit_is_refused_by_the_plan(tmp_path):
    sb3.PPO("MlpPolicy", "Pendulum-v1").save(tmp_path / "agent.zip")
    for key in ("model.path", "train.init_from"):
        overrides = ["env=gym", "env.id=MountainCarContinuous-v0", "algorithm=ppo", f"{key}={tmp_path}/agent.zip"]
        assert "does not fit this environment" in refusal(*overrides)
