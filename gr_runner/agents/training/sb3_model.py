"""Builds the SB3 model that a spec describes, as a subclass of its algorithm with our mixins."""

import functools
from typing import Any, ClassVar

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.vec_env import VecEnv

from gr_runner.agents.spec import CHANGED_BY_TRAINING, ModelSpec
from gr_runner.agents.training.compact_buffer import CompactBuffer
from gr_runner.agents.training.fast.mixin import RULES, FastUpdates
from gr_runner.agents.training.fast.ppo import FastPpo
from gr_runner.agents.training.hindsight import HindsightBuffer
from gr_runner.agents.training.sb3_arguments import constructor_arguments
from gr_runner.agents.training.training_env import goal_reward
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json

_TRAINING_ONLY = ("replay_buffer_class", "replay_buffer_kwargs", "action_noise", "random_actions", "train")


class _Portable:
    """Mixin: leaves our own classes out of a saved model, so that stock SB3 loads it without gr_runner."""

    gr_runner_asked: ClassVar[Json] = {}
    """The configured values of CHANGED_BY_TRAINING. They are saved with the model, for a child to inherit."""

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_TRAINING_ONLY]  # type: ignore[misc]


class _RandomActions:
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


def build_model(spec: ModelSpec, env: VecEnv, params: Json, episode_steps: int) -> Any:
    """Returns a `BaseAlgorithm`. It is typed `Any` because its attributes depend on the algorithm and the mixins."""
    train, name = spec.learning.train, spec.learning.algorithm.name
    algorithm = spec.algorithm.load()
    arguments = constructor_arguments(algorithm, params, env)
    mixins: list[type] = [_Portable, _RandomActions] if train.random_actions else [_Portable]
    if train.fast and algorithm in RULES:
        mixins.append(FastUpdates)
    if train.fast and spec.is_ppo:
        mixins.append(FastPpo)
    if spec.algorithm.is_off_policy:
        mixins.append(_buffer_fitter(spec, episode_steps))
        arguments |= _buffer_arguments(spec, params)
    try:
        model_class = type(algorithm.__name__, (*mixins, algorithm), {})
        model = model_class(env=env, seed=train.seed, device=spec.device, **arguments)
    except (TypeError, ValueError, AssertionError, AttributeError, RuntimeError) as error:
        raise ConfigError(f"algorithm={name} does not accept algorithm.params={params}: {error}") from None
    if train.random_actions:
        model.random_actions = train.random_actions
    model.gr_runner_asked = {key: params[key] for key in CHANGED_BY_TRAINING if key in params} | model.gr_runner_asked
    return model


def _buffer_fitter(spec: ModelSpec, episode_steps: int) -> type:
    """A mixin that shrinks the replay buffer to what the training can fill, and makes HER wait for a whole episode.

    It acts after the constructor and before the allocation, because a user's subclass may choose its own sizes.
    """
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
