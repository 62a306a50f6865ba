"""Noise between the policy and the simulator."""

from collections.abc import Callable
from typing import Annotated, Any, Protocol

import numpy as np
from gymnasium import spaces
from pydantic import Field

from gr_runner.config.base import MAX_EPISODE_STEPS, Integer, NonNegative, Probability, Settings
from gr_runner.errors import ConfigError

Perturbation = Callable[[int, Any, Any], Any]
"""(step, the policy's action, its score for each discrete action or None) -> the action to execute."""


class Noise(Protocol):
    def start(self, space: Any, rng: np.random.Generator) -> Perturbation:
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

    def start(self, space: Any, rng: np.random.Generator) -> Perturbation:
        warmup_steps, jitter = self.warmup_steps, self.jitter
        if isinstance(space, spaces.Discrete):

            def perturb_discrete(step: int, action: Any, scores: np.ndarray) -> Any:
                if step < warmup_steps:
                    return rng.integers(space.n)
                slips = rng.random() < jitter and len(scores) > 1
                return np.argsort(-scores, kind="stable")[1] if slips else action

            return perturb_discrete

        held = _uniform(space, rng)

        def perturb(step: int, action: np.ndarray, scores: None) -> np.ndarray:
            if step < warmup_steps:
                return held
            return _clipped(action * rng.uniform(1 - jitter, 1 + jitter, len(action)), space)

        return perturb


class Gaussian(Settings):
    """Adds normal noise whose deviation is `std` times half the action range."""

    name: str = "gaussian"
    std: NonNegative

    def start(self, space: Any, rng: np.random.Generator) -> Perturbation:
        if not isinstance(space, spaces.Box):
            raise ConfigError("noise=gaussian needs continuous actions, and these are discrete. Use noise=epsilon.")
        scale = self.std * (space.high - space.low) / 2
        return lambda step, action, scores: _clipped(rng.normal(action, scale), space)


class Epsilon(Settings):
    """Takes a uniformly drawn action with probability `epsilon`."""

    name: str = "epsilon"
    epsilon: Probability

    def start(self, space: Any, rng: np.random.Generator) -> Perturbation:
        return lambda step, action, scores: _uniform(space, rng) if rng.random() < self.epsilon else action


def _uniform(space: Any, rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n)
    return rng.uniform(space.low, space.high).astype(space.dtype)


def _clipped(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    return np.minimum(np.maximum(action.astype(space.dtype), space.low), space.high)
