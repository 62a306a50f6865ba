"""Noise between the policy and the simulator."""

from collections.abc import Callable
from typing import Annotated, Protocol, TypeAlias

import numpy as np
from gymnasium import spaces
from pydantic import Field

from gr_runner.config.base import MAX_EPISODE_STEPS, Integer, NonNegative, Probability, Settings
from gr_runner.errors import ConfigError
from gr_runner.types import Action

Perturbation: TypeAlias = Callable[[int, Action, np.ndarray | None], Action]
"""(step, the policy's action, its score for each discrete action or None) -> the action to execute."""


class Noise(Protocol):
    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        """Called once for each attempt, with that attempt's own generator."""


class NoNoise(Settings):
    name: str = "none"

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        return lambda step, action, scores: action


class RandomOptimalism(Settings):
    """A random opening, then small errors: plans differ, and stay near optimal."""

    name: str = "random_optimalism"
    warmup_steps: Annotated[Integer, Field(ge=0, le=MAX_EPISODE_STEPS)]
    jitter: Probability

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        if isinstance(space, spaces.Discrete):
            return self._start_discrete(space, rng)
        return self._start_continuous(_as_box(space), rng)

    def _start_discrete(self, space: spaces.Discrete, rng: np.random.Generator) -> Perturbation:
        """Opens with random actions; an error is the second-best action."""
        warmup_steps, jitter = self.warmup_steps, self.jitter

        def perturb(step: int, action: Action, scores: np.ndarray | None) -> Action:
            if step < warmup_steps:
                return rng.integers(space.n)
            if rng.random() >= jitter:
                return action
            assert scores is not None, "a policy gives a score for each discrete action"
            return np.argsort(-scores, kind="stable")[1] if len(scores) > 1 else action

        return perturb

    def _start_continuous(self, space: spaces.Box, rng: np.random.Generator) -> Perturbation:
        """Opens with one random action, held; an error scales each component."""
        warmup_steps, jitter = self.warmup_steps, self.jitter
        held, size = _uniform(space, rng), space.shape[0]

        def perturb(step: int, action: Action, scores: np.ndarray | None) -> Action:
            if step < warmup_steps:
                return held
            return _clipped(action * rng.uniform(1 - jitter, 1 + jitter, size), space)

        return perturb


class Gaussian(Settings):
    """Adds normal noise whose deviation is `std` times half the action range."""

    name: str = "gaussian"
    std: NonNegative

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        if not isinstance(space, spaces.Box):
            raise ConfigError("noise=gaussian needs continuous actions, and these are discrete. Use noise=epsilon.")
        scale = self.std * (space.high - space.low) / 2
        return lambda step, action, scores: _clipped(rng.normal(action, scale), space)


class Epsilon(Settings):
    """Takes a uniformly drawn action with probability `epsilon`."""

    name: str = "epsilon"
    epsilon: Probability

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        return lambda step, action, scores: _uniform(space, rng) if rng.random() < self.epsilon else action


def _as_box(space: spaces.Space) -> spaces.Box:
    assert isinstance(space, spaces.Box), "a run refuses every action space but Box and Discrete"
    return space


def _uniform(space: spaces.Space, rng: np.random.Generator) -> Action:
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n)
    box = _as_box(space)
    return rng.uniform(box.low, box.high).astype(box.dtype)


def _clipped(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    return np.minimum(np.maximum(action.astype(space.dtype), space.low), space.high)
