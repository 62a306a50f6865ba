"""Builds the vector environment that an SB3 model trains in."""

import copy
import functools
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gr_runner.agents.policy.inputs import TrainingInputs, Waves, shapes_of
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.envs.spaces import parts_of
from gr_runner.tools import console


class _InProcess(DummyVecEnv):
    """DummyVecEnv without its slow deep copies, which are needless as TrainingEnv makes a new `info` at each step."""

    def step_wait(self) -> VecEnvStepReturn:
        infos = []
        for index, env in enumerate(self.envs):
            observation, self.buf_rews[index], terminated, truncated, info = env.step(self.actions[index])
            self.buf_dones[index] = terminated or truncated
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                info["terminal_observation"] = copy.deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
            self._save_obs(index, observation)
            infos.append(info)
        return self._obs_from_buf(), self.buf_rews.copy(), self.buf_dones.copy(), infos

    def _obs_from_buf(self) -> VecEnvObs:
        """SB3 keeps an observation that is no dict under the key None."""
        copies = {key: values.copy() for key, values in self.buf_obs.items()}
        return copies.get(None, copies)  # type: ignore[call-overload]


def _with_waves(env: gym.Env, waves: Waves) -> gym.Env:
    state = gym.spaces.Box(-np.inf, np.inf, waves.shapes(shapes_of(env.observation_space))["observation"], np.float64)
    space = gym.spaces.Dict({**parts_of(env.observation_space), "observation": state})
    return gym.wrappers.TransformObservation(env, lambda observation: waves(observation, None), space)


def _training_env(spec: ModelSpec, inputs: TrainingInputs) -> gym.Env:
    env: gym.Env = TrainingEnv(spec)
    if inputs.waves:
        env = _with_waves(env, Waves(inputs.waves))
    if inputs.time_horizon is None:
        return env
    timed = TimeFeatureWrapper(env)
    # The wrapper's constructor would ignore our limit in favour of the environment's registered one.
    timed._max_steps = inputs.time_horizon / spec.learning.train.action_repeat
    return timed


def vector_env(spec: ModelSpec, inputs: TrainingInputs) -> VecEnv:
    train = spec.learning.train
    makers: list[Callable[[], gym.Env]] = [functools.partial(_training_env, spec, inputs)] * train.n_envs
    with console.silenced():
        return SubprocVecEnv(makers) if train.vec_env == "subprocess" else _InProcess(makers)
