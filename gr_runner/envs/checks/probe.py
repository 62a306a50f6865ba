"""Walks of fixed actions, to see how an environment behaves. They are compared, and never recorded."""

import contextlib
import copy
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gr_runner.envs.checks.values import ValueChecks
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import global_generators_kept, independent_episode
from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.types import Action, Goal, States, state_parts

MOST_STEPS = 24
_ACTION_SEED = 0
_LATER_EPISODES, _LATER_STEPS = 6, 10

_needs_every_seed: dict[tuple[object, ...], bool] = {}


class Walk(NamedTuple):
    states: States
    rewards: list[float]
    ended: bool
    """Whether the last state ends the episode, and so is in no view."""

    def same_as(self, other: "Walk") -> bool:
        own, others = state_parts(self.states), state_parts(other.states)
        return self.rewards == other.rewards and all(np.array_equal(own[key], others[key]) for key in own)


class Probe:
    """Every walk takes the same actions: those given, or else random ones."""

    def __init__(
        self, domain: Domain, env: gym.Env, actions: Sequence[Action] = (), ends_at_errors: bool = False
    ) -> None:
        """With `ends_at_errors`, a walk ends before a move that the simulator refuses."""
        self.domain, self.env, self._checks = domain, env, ValueChecks(domain, env)
        space = copy.deepcopy(env.action_space)
        space.seed(_ACTION_SEED)
        self._actions = actions or [space.sample() for _ in range(MOST_STEPS)]
        self._ends_at_errors = ends_at_errors

    def walk(self, goal: Goal, seed: int, steps: int) -> Walk:
        """As an episode of a rollout would go."""
        with independent_episode(self.env, seed):
            return self._walk(goal, seed, steps)

    def walks_after_one_seed(self, goal: Goal, random_start: bool) -> list[Walk]:
        """As the episodes of a training would go."""
        with independent_episode(self.env, 0):
            return [self._walk(goal, seed, _LATER_STEPS, random_start) for seed in [0, *[None] * _LATER_EPISODES]]

    def _walk(self, goal: Goal, seed: int | None, steps: int, random_start: bool = False) -> Walk:
        domain, ended = self.domain, False
        states, rewards = [copy.deepcopy(domain.reset(self.env, goal, seed, random_start))], []
        for step, action in enumerate(self._actions[: min(steps, domain.step_limit(self.env))], start=1):
            try:
                observation, reward, terminated, truncated, info = self.env.step(copy.copy(action))
            except Exception as error:
                if isinstance(error, UserError) or not self._ends_at_errors:
                    raise
                break
            states.append(copy.deepcopy(observation))
            self._checks.state(observation, step)
            rewards.append(self._checks.reward(reward, step))
            arrived = domain.is_success(info, rewards[-1], terminated, sum(rewards)) and goal is not None
            if ended := bool(terminated or truncated or arrived):
                break
        return Walk(self._checks.stacked(states), rewards, ended)


def memory_key(domain: Domain, env: gym.Env) -> tuple[object, ...]:
    """With the classes themselves, since a notebook may define them anew."""
    return type(domain), type(env.unwrapped), domain.model_dump_json(exclude={"task", "tasks", "goals"})


def needs_every_seed(domain: Domain, env: gym.Env, goal: Goal, random_start: bool) -> bool:
    """Whether `reset(seed=None)` reseeds from entropy, as panda-gym's does, where it should go on with its stream.

    Only such an environment is given a seed at every reset: any other would get other weights under the same cache
    key. `env` is left untouched.
    """
    key = (*memory_key(domain, env), goal, random_start)
    if key not in _needs_every_seed:
        with global_generators_kept(), console.silenced():
            _needs_every_seed[key] = not _repeats_after_one_seed(domain, goal, random_start)
    return _needs_every_seed[key]


def _repeats_after_one_seed(domain: Domain, goal: Goal, random_start: bool) -> bool:
    with contextlib.closing(domain.make()) as env:
        probe = Probe(domain, env)
        first = probe.walks_after_one_seed(goal, random_start)
        if all(map(Walk.same_as, first, probe.walks_after_one_seed(goal, random_start))):
            return True
    with contextlib.closing(domain.make()) as fresh:  # One that remembers earlier episodes repeats from new.
        return all(map(Walk.same_as, first, Probe(domain, fresh).walks_after_one_seed(goal, random_start)))
