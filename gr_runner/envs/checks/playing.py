"""Test episodes, which are short, have fixed actions and are never recorded; and whether a seed repeats them."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gr_runner.envs.checks.values import ValueChecks, simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import global_generators_kept, independent_episode
from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.types import Action, Goal, States, state_parts

MAX_STEPS = 24
_UNSEEDED_EPISODES, _STEPS_PER_TRAINING_EPISODE = 6, 10
_RESETS = 6  # Two starts that are drawn from a few may be equal by chance.

_needs_every_seed: dict[tuple[object, ...], bool] = {}


class TestEpisode(NamedTuple):
    states: States
    rewards: list[float]
    ended: bool
    """Whether the last state ends the episode. No observer sees such a state."""
    knows_success: bool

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
        domain, ended, success = self.domain, False, None
        states, rewards = [copy.deepcopy(domain.reset(self.env, goal, seed, random_start))], []
        self._checks.state(states[0], 0)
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
            # The conversions fail unless `info` is a dict and each flag is a single value.
            terminated, truncated, info = bool(terminated), bool(truncated), {**info}
            success = domain.is_success(info, rewards[-1], terminated, sum(rewards))
            if ended := bool(terminated or truncated or (success and goal is not None)):
                break
        return TestEpisode(self._checks.stacked(states), rewards, ended, knows_success=success is not None)


def environment_key(domain: Domain, env: gym.Env) -> tuple[object, ...]:
    """What a check's result is remembered by. It holds the classes themselves, since a notebook may redefine them."""
    return type(domain), type(env.unwrapped), domain.model_dump_json(exclude={"task", "tasks", "goals"})


def repeatability_warning(player: EpisodePlayer, goal: Goal, first: TestEpisode) -> str | None:
    """Plays seed 0 again, which gave the episode `first`. Returns a warning if the episode or its start differs."""
    starts = [player.play(goal, 0, 0) for _ in range(_RESETS)]
    if first.same_as(player.play(goal, 0, MAX_STEPS)) and all(start.same_as(starts[0]) for start in starts):
        return None
    # PyBullet carries contacts over from the last episode. That is harmless as long as whole runs repeat.
    is_panda = any(cls.__module__.startswith("panda_gym") for cls in type(player.env.unwrapped).__mro__)
    if is_panda and _repeats_if_built_anew(player.domain, lambda fresh: [fresh.play(goal, 0, MAX_STEPS)]):
        return None
    return (
        f"{simulator_name(player.domain)} does not repeat an episode from its seed alone, so videos may fail and a run "
        "may not be reproducible. In its `reset`, call super().reset(seed=seed), restore everything that an episode "
        "changes, and draw every random number from self.np_random."
    )


def needs_every_seed(domain: Domain, env: gym.Env, goal: Goal, random_start: bool) -> bool:
    """Whether `reset(seed=None)` reseeds from entropy, as panda-gym's does, and so makes a training unrepeatable.

    Only such an environment gets a seed at every reset in training. Seeding the others too would change the weights
    that are cached under their keys. `env` itself is not played in.
    """
    key = (*environment_key(domain, env), goal, random_start)
    if key not in _needs_every_seed:
        with global_generators_kept(), console.silenced():
            repeats = _repeats_if_built_anew(domain, lambda fresh: fresh.play_after_one_seed(goal, random_start))
        _needs_every_seed[key] = not repeats
    return _needs_every_seed[key]


def _repeats_if_built_anew(domain: Domain, play: Callable[[EpisodePlayer], list[TestEpisode]]) -> bool:
    """Whether two new environments play alike. They do even if the simulator remembers its earlier episodes."""
    plays = []
    for _ in range(2):
        with contextlib.closing(domain.make()) as env:
            plays.append(play(EpisodePlayer(domain, env)))
    return all(map(TestEpisode.same_as, *plays))
