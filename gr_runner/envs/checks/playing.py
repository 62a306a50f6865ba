"""Playing test episodes: short ones with fixed actions, which the checks compare. None of them is recorded."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gr_runner.envs.checks.values import ValueChecks
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode
from gr_runner.errors import UserError
from gr_runner.types import Action, Goal, States, state_parts

MAX_STEPS = 24
_UNSEEDED_EPISODES, _STEPS_PER_TRAINING_EPISODE = 6, 10


class TestEpisode(NamedTuple):
    states: States
    rewards: list[float]
    ended: bool
    """Whether the last state ends the episode. No observer sees such a state."""

    def same_as(self, other: "TestEpisode") -> bool:
        own, others = state_parts(self.states), state_parts(other.states)
        return self.rewards == other.rewards and all(np.array_equal(own[key], others[key]) for key in own)


class EpisodePlayer:
    """Plays test episodes that all take the same actions: the given ones, or else random ones.

    With `ends_at_errors`, a test episode ends before a move at which the simulator raises an exception.
    """

    def __init__(
        self, domain: Domain, env: gym.Env, actions: Sequence[Action] = (), ends_at_errors: bool = False
    ) -> None:
        self.domain, self.env, self._checks = domain, env, ValueChecks(domain, env)
        space = copy.deepcopy(env.action_space)
        space.seed(0)
        self._actions = actions or [space.sample() for _ in range(MAX_STEPS)]
        self._ends_at_errors = ends_at_errors

    def play(self, goal: Goal, seed: int, steps: int) -> TestEpisode:
        """One test episode, seeded as a recorded episode is."""
        with independent_episode(self.env, seed):
            return self._play(goal, seed, steps)

    def play_after_one_seed(self, goal: Goal, random_start: bool) -> list[TestEpisode]:
        """Several test episodes, seeded as in training: only the first reset gets a seed."""
        seeds = [0, *[None] * _UNSEEDED_EPISODES]
        with independent_episode(self.env, 0):
            return [self._play(goal, seed, _STEPS_PER_TRAINING_EPISODE, random_start) for seed in seeds]

    def _play(self, goal: Goal, seed: int | None, steps: int, random_start: bool = False) -> TestEpisode:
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
        return TestEpisode(self._checks.stacked(states), rewards, ended)


def environment_key(domain: Domain, env: gym.Env) -> tuple[object, ...]:
    """What a check's result is remembered by. It holds the classes themselves, since a notebook may redefine them."""
    return type(domain), type(env.unwrapped), domain.model_dump_json(exclude={"task", "tasks", "goals"})
