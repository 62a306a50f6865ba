"""The one check that an environment passes before anything trains or acts in it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import gymnasium as gym

from gr_runner.envs.checks import contract
from gr_runner.envs.checks.leaks import revealing_entries
from gr_runner.envs.checks.probe import MOST_STEPS, Probe, Walk, memory_key
from gr_runner.envs.checks.values import far_outside, simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import global_generators_kept
from gr_runner.errors import UserError
from gr_runner.tools import console, seeding
from gr_runner.types import Goal

_GOALS = 3
_GOALS_UNDER_WRAPPERS = 16  # A wrapper may pass on a picture, which shows only the goals that are near.
_RESETS = 6  # Two starts drawn from a few may be equal by chance.
_PLAYED_IN = "_was_examined"
_KEEPS_CONTACTS = "panda_gym"
"""PyBullet carries contacts over from the last episode. Its episodes start anew and its runs repeat, so that passes."""


@dataclass(frozen=True)
class ConformanceReport:
    knows_success: bool
    warnings: tuple[str, ...]
    revealing: tuple[str, ...] | None
    """The visible entries that give the goal away; "" is a bare array. None if no two goals could be compared."""


_verdicts: dict[tuple[object, ...], ConformanceReport] = {}


def check(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> ConformanceReport:
    """Raises UserError, naming the broken rule. It plays in `env`, so record nothing there afterwards."""
    key = (*memory_key(domain, env), tuple(goals[:_GOALS_UNDER_WRAPPERS]))
    if key not in _verdicts:
        # What an earlier check left in a simulator could hide that its episodes depend on one another.
        unplayed = domain.make() if _PLAYED_IN in vars(env) else contextlib.nullcontext(env)
        vars(env)[_PLAYED_IN] = True
        with unplayed as examined, global_generators_kept(), console.silenced():
            _verdicts[key] = _examine(domain, examined, goals)
    return _verdicts[key]


def _examine(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> ConformanceReport:
    contract.check_spaces(domain, env)
    knows_success = contract.check_first_step(domain, env, goals[0])
    compared = _goals_to_compare(domain, goals)
    contract.check_goals_take(domain, env, compared)
    probe, revealing = Probe(domain, env), None
    try:
        if len(compared) > 1:
            revealing = revealing_entries(Probe(domain, env, ends_at_errors=True), compared)
        walk = probe.walk(goals[0], 0, MOST_STEPS)
        warnings = [far_outside(domain, env.observation_space, walk.states), _repetition_warning(probe, goals[0], walk)]
    except UserError:
        raise
    except Exception as error:  # It may forbid some moves, which an actor that knows the rules never makes.
        warnings = [
            f"{simulator_name(domain)} fails under random actions, so it is not known whether a seed repeats an "
            f"episode: {contract.located(error)}. Make it take every action in its space."
        ]
    return ConformanceReport(knows_success, tuple(filter(None, warnings)), revealing)


def _goals_to_compare(domain: Domain, goals: Sequence[Goal]) -> list[Goal]:
    """The run's own, filled up from the domain's pool."""
    if goals[0] is None:
        return []
    count = _GOALS_UNDER_WRAPPERS if domain.wrappers else _GOALS
    compared = list(goals[:count])
    if len(compared) < count:
        with contextlib.suppress(NotImplementedError):  # One agent for each goal needs no pool.
            pool = [goal for goal in domain.goal_pool() if goal is not None and goal not in compared]
            order = seeding.stream(0, "goals to compare").permutation(len(pool))
            compared += [pool[index] for index in order[: count - len(compared)]]
    return compared


def _repetition_warning(probe: Probe, goal: Goal, first: Walk) -> str | None:
    domain, name = probe.domain, simulator_name(probe.domain)
    starts = [probe.walk(goal, 0, 0) for _ in range(_RESETS)]
    if first.same_as(probe.walk(goal, 0, MOST_STEPS)) and all(start.same_as(starts[0]) for start in starts):
        return None
    if not all(map(Walk.same_as, _walks_from_new(domain, goal), _walks_from_new(domain, goal))):
        return (
            f"{name} does not repeat an episode from its seed, so no run on it can be reproduced. "
            "In its `reset`, call super().reset(seed=seed), and draw every random number from self.np_random."
        )
    if any(cls.__module__.startswith(_KEEPS_CONTACTS) for cls in type(probe.env.unwrapped).__mro__):
        return None
    return (
        f"An episode of {name} depends on the episodes before it, and not on its seed alone. Runs repeat, but videos "
        "may fail. Make its `reset` restore everything, and draw every random number from self.np_random."
    )


def _walks_from_new(domain: Domain, goal: Goal) -> list[Walk]:
    with contextlib.closing(domain.make()) as env:
        probe = Probe(domain, env)
        return [probe.walk(goal, 0, steps) for steps in (MOST_STEPS, *[0] * _RESETS, MOST_STEPS)]
