"""Building the vector environment and the SB3 model that a spec describes."""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gr_runner.agents.policy.inputs import TrainingInputs, Waves, shapes_of
from gr_runner.agents.spec import CHANGED_BY_TRAINING, ModelSpec
from gr_runner.agents.training.compact_buffer import CompactBuffer
from gr_runner.agents.training.fast.mixin import RULES, FastUpdates
from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.hindsight import HindsightBuffer
from gr_runner.agents.training.sb3_arguments import constructor_arguments
from gr_runner.agents.training.training_env import TrainingEnv, goal_reward
from gr_runner.config.base import locate
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json

_TRAINING_ONLY = ("replay_buffer_class", "replay_buffer_kwargs", "action_noise", "random_actions", "train")


class _Portable:
    """Mixin: stock SB3 loads each zip, a callback's too, without gr_runner, an environment or a large buffer."""

    gr_runner_asked: ClassVar[Json] = {}
    """Those of CHANGED_BY_TRAINING that were asked for, which the zip would otherwise not tell."""

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_TRAINING_ONLY]  # type: ignore[misc]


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


def _with_waves(env: gym.Env, waves: Waves) -> gym.Env:
    state = gym.spaces.Box(-np.inf, np.inf, waves.shapes(shapes_of(env.observation_space))["observation"], np.float64)
    space = gym.spaces.Dict({**parts_of(env.observation_space), "observation": state})
    return gym.wrappers.TransformObservation(env, lambda observation: waves(observation, None), space)


def _training_env(spec: ModelSpec, inputs: TrainingInputs) -> gym.Env:
    env: gym.Env = TrainingEnv(spec)
    time_horizon = inputs.time_horizon
    if inputs.waves:
        env = _with_waves(env, Waves(inputs.waves))
    if time_horizon is None:
        return env
    timed = TimeFeatureWrapper(env)
    timed._max_steps = time_horizon / spec.learning.train.action_repeat  # It prefers the registered limit to any given.
    return timed


def vector_env(spec: ModelSpec, inputs: TrainingInputs) -> VecEnv:
    train = spec.learning.train
    makers: list[Callable[[], gym.Env]] = [functools.partial(_training_env, spec, inputs)] * train.n_envs
    with console.silenced():
        return SubprocVecEnv(makers) if train.vec_env == "subprocess" else _InProcess(makers)


def build_model(spec: ModelSpec, env: VecEnv, params: Json, episode_steps: int) -> Any:
    """A `BaseAlgorithm`, but typed `Any`: its class is made here, and its attributes depend on the algorithm."""
    train, name = spec.learning.train, spec.learning.algorithm.name
    algorithm = locate(spec.learning.algorithm.target, "algorithm._target_")
    arguments = constructor_arguments(algorithm, params, env)
    mixins: list[type] = [_Portable, RandomActions] if train.random_actions else [_Portable]
    if train.fast and algorithm in RULES:
        mixins.append(FastUpdates)
    if train.fast and spec.is_ppo:
        mixins.append(FastPpo)
    if issubclass(algorithm, OffPolicyAlgorithm):
        mixins.append(_buffer_fitter(spec, episode_steps))
        arguments |= _buffer_arguments(spec, params)
    try:
        model_class = type(algorithm.__name__, (*mixins, algorithm), {})
        model = model_class(env=env, seed=train.seed, device=spec.device, **arguments)
    except (TypeError, ValueError, AssertionError, NotImplementedError, RuntimeError) as error:
        raise ConfigError(f"algorithm={name} does not accept algorithm.params={params}: {error}") from None
    if train.random_actions:
        model.random_actions = train.random_actions
    model.gr_runner_asked = {
        **{key: params[key] for key in CHANGED_BY_TRAINING if key in params},
        **model.gr_runner_asked,
    }
    return model


def why_idle(spec: ModelSpec, model: Any) -> str | None:
    timesteps = spec.learning.train.timesteps
    if timesteps <= getattr(model, "learning_starts", 0) * spec.processes:
        return (
            f"train.timesteps={timesteps} ends before learning_starts={model.learning_starts}, "
            "so this agent learns nothing."
        )
    if getattr(model, "gradient_steps", None) == 0:
        return "algorithm.params.gradient_steps=0 makes no update, so this agent learns nothing."
    return None


def _buffer_fitter(spec: ModelSpec, episode_steps: int) -> type:
    """A mixin that acts between the constructor and the allocation, since a subclass may choose its own sizes."""
    train = spec.learning.train
    first_episodes = episode_steps * train.n_envs

    class BufferFitter:
        def _setup_model(self: Any) -> None:
            self.gr_runner_asked = {"buffer_size": self.buffer_size}
            self.buffer_size = min(self.buffer_size, spec.largest_buffer(episode_steps))
            if train.her.strategy is not None and self.learning_starts < first_episodes:
                console.say(
                    f"  learning_starts raised from {self.learning_starts} to {first_episodes}: "
                    "HER needs a finished episode."
                )
                self.learning_starts = first_episodes
            super()._setup_model()  # type: ignore[misc]

    return BufferFitter


def _buffer_arguments(spec: ModelSpec, params: Json) -> dict[str, object]:
    train = spec.learning.train
    if train.her.strategy is None:
        return {"replay_buffer_class": CompactBuffer} if params.get("optimize_memory_usage") else {}
    buffer_arguments: dict[str, object] = {"n_sampled_goal": train.her.n_sampled_goal}
    if train.fast or train.her.strategy == "random" or train.her.end_at_goal or train.reward != "simulator":
        buffer_arguments |= {
            "strategy": train.her.strategy,
            "reward": None if train.reward == "simulator" else functools.partial(goal_reward, spec.domain, train),
            "reached": spec.domain.reached if train.her.end_at_goal else None,
            "can_fail": train.failure_reward is not None,
        }
        return {"replay_buffer_class": HindsightBuffer, "replay_buffer_kwargs": buffer_arguments}
    buffer_arguments["goal_selection_strategy"] = train.her.strategy
    return {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": buffer_arguments}
