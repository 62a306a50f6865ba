"""Builds the SB3 model that a spec describes, as a subclass of its algorithm with our mixins."""

import functools
import re
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from gr_runner.agents.class_names import CLASS_ARGUMENTS
from gr_runner.agents.policy.classes import named_class
from gr_runner.agents.spec import CHANGED_BY_TRAINING, ModelSpec
from gr_runner.agents.training.compact_buffer import CompactBuffer
from gr_runner.agents.training.fast.mixin import RULES, FastUpdates
from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.hindsight import HindsightBuffer
from gr_runner.agents.training.training_env import goal_reward
from gr_runner.config.base import locate
from gr_runner.config.params import SCHEDULED, linear_start, noise_type
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json

_TRAINING_ONLY = ("replay_buffer_class", "replay_buffer_kwargs", "action_noise", "train")


def build_model(spec: ModelSpec, env: VecEnv, params: Json, episode_steps: int) -> Any:
    """Returns a `BaseAlgorithm`. It is typed `Any` because its attributes depend on the algorithm and the mixins."""
    train, name = spec.learning.train, spec.learning.algorithm.name
    algorithm = spec.algorithm.load()
    arguments = constructor_arguments(algorithm, params, env)
    mixins: list[type] = [_Portable]
    if spec.algorithm.is_off_policy:
        mixins.append(_off_policy_mixin(spec, episode_steps))
        arguments |= _buffer_arguments(spec, params)
    if train.fast and algorithm in RULES:
        mixins.append(FastUpdates)
    if train.fast and spec.is_ppo:
        mixins.append(FastPpo)
    try:
        model_class = type(algorithm.__name__, (*mixins, algorithm), {})
        model = model_class(env=env, seed=train.seed, device=spec.device, **arguments)
    except (TypeError, ValueError, AssertionError, AttributeError, RuntimeError) as error:
        raise ConfigError(f"algorithm={name} does not accept algorithm.params={params}: {error}") from None
    # The configured values are saved with the model, for a child to inherit.
    asked = {key: params[key] for key in CHANGED_BY_TRAINING if key in params}
    model.gr_runner_asked = asked | getattr(model, "gr_runner_asked", {})
    return model


class _Portable:
    """Mixin: leaves our own classes out of a saved model, so that stock SB3 loads it without gr_runner."""

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_TRAINING_ONLY]  # type: ignore[misc]


def _off_policy_mixin(spec: ModelSpec, episode_steps: int) -> type:
    train = spec.learning.train
    first_episodes = episode_steps * train.n_envs

    class OffPolicy:
        def _setup_model(self: Any) -> None:
            """Shrinks the replay buffer to what the training can fill, and makes HER wait for a whole episode.

            This comes after the constructor and before the allocation, as a user's subclass may choose its own sizes.
            """
            self.gr_runner_asked = {"buffer_size": self.buffer_size}
            self.buffer_size = min(self.buffer_size, spec.largest_buffer(episode_steps))
            if train.her.strategy is not None and self.learning_starts < first_episodes:
                console.say(
                    f"  learning_starts raised from {self.learning_starts} to {first_episodes}: "
                    "HER needs a finished episode."
                )
                self.learning_starts = first_episodes
            super()._setup_model()  # type: ignore[misc]

        def _sample_action(self: Any, *arguments: Any, **keywords: Any) -> tuple[np.ndarray, np.ndarray]:
            """Each environment takes a uniformly drawn action with probability `train.random_actions`."""
            actions, stored = super()._sample_action(*arguments, **keywords)  # type: ignore[misc]
            if train.random_actions:
                for index in np.flatnonzero(np.random.random_sample(len(actions)) < train.random_actions):
                    actions[index] = self.action_space.sample()
                    if stored is not actions:
                        stored[index] = self.policy.scale_action(actions[index])
            return actions, stored

    return OffPolicy


def _buffer_arguments(spec: ModelSpec, params: Json) -> dict[str, object]:
    """Chooses the replay buffer. With `train.fast=false`, HER gets SB3's own where that can do what is asked."""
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


def constructor_arguments(algorithm: type[BaseAlgorithm], params: Json, env: VecEnv) -> dict[str, Any]:
    """Turns plain config values into the objects that SB3's constructors take."""
    arguments = {**params, "policy": _policy(algorithm, params.get("policy"), env.observation_space)}
    for name in SCHEDULED:
        if (start := linear_start(params.get(name))) is not None:
            arguments[name] = LinearSchedule(start, 0.0, 1.0)
    if isinstance(params.get("train_freq"), list):
        arguments["train_freq"] = tuple(params["train_freq"])
    if params.get("action_noise") is not None:
        arguments["action_noise"] = _action_noise(params["action_noise"], env.action_space)
    if isinstance(params.get("rollout_buffer_class"), str):
        key = "algorithm.params.rollout_buffer_class"
        arguments["rollout_buffer_class"] = locate(params["rollout_buffer_class"], key)
    arguments["policy_kwargs"] = {
        name: named_class(name, value) if name in CLASS_ARGUMENTS and isinstance(value, str) else value
        for name, value in (params.get("policy_kwargs") or {}).items()
    }
    return arguments


def _policy(algorithm: type[BaseAlgorithm], name: str | type | None, space: spaces.Space) -> str | type:
    """The policy class or SB3's name for it. Without a `name`, it follows from the observations."""
    is_dict, has_image = isinstance(space, spaces.Dict), any(map(is_picture, parts_of(space).values()))
    if name is None:
        kind = "MultiInput" if is_dict else "Cnn" if has_image else "Mlp"
        name = next((alias for alias in algorithm.policy_aliases if alias.startswith(kind)), None)
        if name is None:
            raise ConfigError(f"{algorithm.__name__} has no policy for the observations {space}. Use sac or tqc.")
    elif isinstance(name, str) and is_dict and not has_image:
        name = re.sub("^Mlp", "MultiInput", name)  # The same MLP, on the entries side by side.
    return locate(name, "algorithm.params.policy") if isinstance(name, str) and "." in name else name


def _action_noise(settings: Json, space: spaces.Space) -> ActionNoise:
    mean, sigma = np.zeros(space.shape or ()), np.full(space.shape or (), float(settings["std"]))
    if noise_type(settings) == "normal":
        return _ClippedNormalNoise(mean, sigma, settings.get("clip") or np.inf)
    return OrnsteinUhlenbeckActionNoise(mean, sigma)


class _ClippedNormalNoise(NormalActionNoise):
    def __init__(self, mean: np.ndarray, sigma: np.ndarray, limit: float) -> None:
        super().__init__(mean, sigma)
        self._limit = limit

    def __call__(self) -> np.ndarray:
        return super().__call__().clip(-self._limit, self._limit)
