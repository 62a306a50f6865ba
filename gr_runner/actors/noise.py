"""Action noise, which changes the action that an actor intends before the simulator executes it."""

from collections.abc import Callable
from typing import Annotated, Protocol, TypeAlias

import numpy as np
from gymnasium import spaces
from pydantic import Field

from gr_runner.config.base import MAX_EPISODE_STEPS, Integer, NonNegative, Probability, Settings
from gr_runner.envs.spaces import ApplicableActions, Choices, has_whole_numbers
from gr_runner.errors import ConfigError
from gr_runner.types import Action

Perturbation: TypeAlias = Callable[[int, Action, np.ndarray | None], Action]
"""A function from the step's number, the intended action and any `Decision.scores` to the action to execute."""


class Noise(Protocol):
    """What the config group `noise` builds. A class of your own needs only the method `start`."""

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        """Begin one attempt in this action space. Draw only from `rng`, which is the attempt's own generator."""


class NoNoise(Settings):
    """Executes every action as it was intended."""

    name: str = "none"

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        return lambda step, action, scores: action


class RandomOptimalism(Settings):
    """Acts at random for `warmup_steps`, and then makes small errors, so that paths differ but stay near optimal."""

    name: str = "random_optimalism"
    warmup_steps: Annotated[Integer, Field(ge=0, le=MAX_EPISODE_STEPS)]
    jitter: Probability

    def start(self, space: spaces.Space, rng: np.random.Generator) -> Perturbation:
        """After the warm-up, a discrete action slips to the second best with probability `jitter`."""
        if isinstance(space, spaces.Box):
            return self._start_continuous(space, rng)

        def perturb(step: int, action: Action, scores: np.ndarray | None) -> Action:
            if step < self.warmup_steps:
                return _uniform(space, rng)
            if rng.random() >= self.jitter:
                return action
            if isinstance(space, ApplicableActions):  # A plan does not rank the other actions, so one is drawn.
                others = np.setdiff1d(space.numbers(), action)
                return rng.choice(others) if len(others) else action
            assert scores is not None, "a policy gives a score for each discrete action"
            return _second_best(Choices.of(space), scores)

        return perturb

    def _start_continuous(self, space: spaces.Box, rng: np.random.Generator) -> Perturbation:
        """Holds one random action through the warm-up, and then scales each component by up to ±`jitter`."""
        warmup_action = _uniform(space, rng)

        def perturb(step: int, action: Action, scores: np.ndarray | None) -> Action:
            if step < self.warmup_steps:
                return warmup_action
            return _clipped(action * rng.uniform(1 - self.jitter, 1 + self.jitter, space.shape), space)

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


def _uniform(space: spaces.Space, rng: np.random.Generator) -> Action:
    if isinstance(space, ApplicableActions):
        return rng.choice(space.numbers())
    if isinstance(space, spaces.Discrete):
        return space.start + rng.integers(space.n)
    if not isinstance(space, spaces.Box):
        choices = Choices.of(space)
        return choices.value(rng.integers(choices.counts))
    if has_whole_numbers(space):
        return np.asarray(rng.integers(space.low, space.high, endpoint=True), space.dtype)
    return np.asarray(rng.uniform(space.low, space.high), space.dtype)


def _second_best(choices: Choices, scores: np.ndarray) -> Action:
    """The action with the second-highest total score. It differs from the best in the component that costs least."""
    table = choices.padded(scores)
    ranked = np.argsort(-table, axis=1, kind="stable")
    options, open_choices = ranked[:, 0].copy(), np.flatnonzero(choices.counts > 1)
    if len(open_choices):
        best, second = np.take_along_axis(table, ranked[:, :2], axis=1)[open_choices].T
        closest = open_choices[np.argmin(best - second)]
        options[closest] = ranked[closest, 1]
    return choices.value(options)


def _clipped(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    clipped = np.minimum(np.maximum(action, space.low), space.high)
    return np.asarray(clipped if space.dtype.kind == "f" else np.rint(clipped), space.dtype)
