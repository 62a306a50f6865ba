"""Building the vector environment and the SB3 model that a spec describes."""

import copy
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.training.fast.mixin import RULES, FastUpdates
from gr_runner.agents.training.hindsight import HindsightBuffer, Relabelling
from gr_runner.agents.training.sb3_arguments import constructor_arguments
from gr_runner.agents.training.training_env import TrainingEnv, goal_reward
from gr_runner.config.base import locate
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json


class RandomActions:
    """Mixin: each environment takes a uniformly drawn action with probability `random_actions`."""

    random_actions = 0.0

    def _sample_action(
        self: Any, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, stored = super()._sample_action(learning_starts, action_noise, n_envs)  # type: ignore[misc]
        for index in np.flatnonzero(np.random.random_sample(n_envs) < self.random_actions):
            actions[index] = self.action_space.sample()
            if stored is not actions:
                stored[index] = self.policy.scale_action(actions[index])
        return actions, stored


class _InProcess(DummyVecEnv):
    """Without the deep copies of every observation and `info`: TrainingEnv gives out a new `info` at each step."""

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


def _training_env(spec: ModelSpec, time_horizon: int | None) -> gym.Env:
    env = TrainingEnv(spec)
    if time_horizon is None:
        return env
    timed = TimeFeatureWrapper(env)
    timed._max_steps = time_horizon / spec.learning.train.action_repeat  # It prefers the registered limit to any given.
    return timed


def vector_env(spec: ModelSpec, time_horizon: int | None) -> VecEnv:
    train = spec.learning.train
    makers: list[Callable[[], gym.Env]] = [functools.partial(_training_env, spec, time_horizon)] * train.n_envs
    with console.silenced():
        return SubprocVecEnv(makers) if train.vec_env == "subprocess" else _InProcess(makers)


def build_model(spec: ModelSpec, env: VecEnv, params: Json, episode_steps: int) -> Any:
    """A `BaseAlgorithm`, but typed `Any`: its class is made here, and its attributes depend on the algorithm."""
    train, name = spec.learning.train, spec.learning.algorithm.name
    algorithm = locate(spec.learning.algorithm.target, "algorithm._target_")
    arguments = constructor_arguments(algorithm, params, env)
    mixins: list[type] = [RandomActions] if train.random_actions else []
    if train.fast and algorithm in RULES:
        mixins.append(FastUpdates)
    if issubclass(algorithm, OffPolicyAlgorithm):
        _fit_buffer(spec, env, algorithm, arguments, episode_steps)
    try:
        model_class = type(algorithm.__name__, (*mixins, algorithm), {})
        model = model_class(env=env, seed=train.seed, device=spec.device, **arguments)
    except (TypeError, ValueError, AssertionError, NotImplementedError, RuntimeError) as error:
        raise ConfigError(f"algorithm={name} does not accept algorithm.params={params}: {error}") from None
    if train.random_actions:
        model.random_actions = train.random_actions
    if train.timesteps <= getattr(model, "learning_starts", 0) * spec.processes:
        console.warn(
            f"train.timesteps={train.timesteps} ends before learning_starts={model.learning_starts}, "
            "so this agent learns nothing."
        )
    model.set_logger(Logger(None, []))
    return model


def _fit_buffer(
    spec: ModelSpec, env: VecEnv, algorithm: type[OffPolicyAlgorithm], arguments: dict[str, Any], episode_steps: int
) -> None:
    train, defaults = spec.learning.train, inspect.signature(algorithm).parameters
    size = arguments.get("buffer_size", defaults["buffer_size"].default)
    starts = arguments.get("learning_starts", defaults["learning_starts"].default)
    first_episodes = episode_steps * train.n_envs
    # A buffer that can never fill costs memory and start-up time for nothing.
    arguments["buffer_size"] = min(size, math.ceil(train.timesteps / spec.processes) + 4 * first_episodes)
    if train.her.strategy is None:
        return
    if size < 2 * first_episodes:
        raise ConfigError(
            f"algorithm.params.buffer_size={size} is too small for HER. Use {2 * first_episodes} or more."
        )
    if starts < first_episodes:
        arguments["learning_starts"] = first_episodes
        console.say(f"  learning_starts raised from {starts} to {first_episodes}: HER needs a finished episode.")
    buffer_arguments: dict[str, object] = {"n_sampled_goal": train.her.n_sampled_goal}
    if train.fast or train.her.strategy == "random" or train.her.end_at_goal or train.reward != "simulator":
        buffer_arguments |= {"strategy": train.her.strategy, "relabelling": _relabelling(spec, env)}
        arguments |= {"replay_buffer_class": HindsightBuffer, "replay_buffer_kwargs": buffer_arguments}
    else:
        buffer_arguments["goal_selection_strategy"] = train.her.strategy
        arguments |= {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": buffer_arguments}


def _relabelling(spec: ModelSpec, env: VecEnv) -> Relabelling:
    train, shape = spec.learning.train, parts_of(env.observation_space)["achieved_goal"].shape
    local = env.unwrapped.envs[0] if isinstance(env.unwrapped, DummyVecEnv) else None

    def simulator_reward(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        rows = (len(achieved), *(shape or (1,)))
        arguments: tuple[object, ...] = (achieved.reshape(rows), desired.reshape(rows), [{}] * len(achieved))
        if local is None:
            return env.env_method("compute_reward", *arguments, indices=[0])[0]
        return local.get_wrapper_attr("compute_reward")(*arguments)

    reward = simulator_reward if train.reward == "simulator" else functools.partial(goal_reward, spec.domain, train)
    return Relabelling(reward, spec.domain.reached if train.her.end_at_goal else None, train.failure_reward is not None)
