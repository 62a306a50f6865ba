"""The check that every environment passes before anything trains or acts in it."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.building import override_adding
from gr_runner.envs.checks.leaks import revealing_entries
from gr_runner.envs.checks.playing import MAX_STEPS, EpisodePlayer, environment_key, repeatability_warning
from gr_runner.envs.checks.values import bounds_warning, goal_not_taken, shows_goal, simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import global_generators_kept, independent_episode
from gr_runner.envs.spaces import Choices, Recordable, parts_of
from gr_runner.envs.wrappers import layers_of
from gr_runner.errors import ConfigError, SimulatorError, UserError, describe
from gr_runner.tools import console, seeding
from gr_runner.types import Action, Goal

_GOALS = 3
_GOALS_UNDER_WRAPPERS = 16  # A wrapper may pass on a picture, which shows only the goals that are near.
_WAS_CHECKED = "_was_checked"  # An attribute that is set on an environment once a check has played in it.
_API_RULE = (
    "Under the Gymnasium API, `reset(seed=..., options=...)` must return (observation, info), and `step` must return "
    "(observation, reward, terminated, truncated, info), with a dict as info."
)


@dataclass(frozen=True)
class ConformanceReport:
    """What the check learnt about an environment that passed."""

    knows_success: bool
    warnings: tuple[str, ...]
    revealing: tuple[str, ...] | None
    """The visible entries that give the goal away; "" is a bare array. None if no two goals could be compared."""


_reports: dict[tuple[object, ...], ConformanceReport] = {}


def check(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> ConformanceReport:
    """Raise a UserError that names the broken rule. The check plays in `env`, so record nothing there afterwards."""
    key = (*environment_key(domain, env), tuple(goals[:_GOALS_UNDER_WRAPPERS]))
    if key not in _reports:
        # What an earlier check left in a simulator could hide that its episodes depend on one another.
        unplayed = domain.make() if _WAS_CHECKED in vars(env) else contextlib.nullcontext(env)
        vars(env)[_WAS_CHECKED] = True
        with unplayed as examined, global_generators_kept(), console.silenced():
            _reports[key] = _examine(domain, examined, goals)
    return _reports[key]


def _examine(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> ConformanceReport:
    _check_observation_space(domain, env.observation_space)
    _check_action_space(domain, env.action_space)
    knows_success = _check_first_step(domain, env, goals[0])
    compared = _goals_to_compare(domain, goals)
    _check_goals_are_set(domain, env, compared)
    player, revealing = EpisodePlayer(domain, env), None
    try:
        if len(compared) > 1:
            revealing = revealing_entries(EpisodePlayer(domain, env, ends_at_errors=True), compared)
        played = player.play(goals[0], 0, MAX_STEPS)
        warnings = [
            bounds_warning(domain, env.observation_space, played.states),
            repeatability_warning(player, goals[0], played),
        ]
    except UserError:
        raise
    except Exception as error:  # A simulator may forbid moves that an actor who knows the rules never makes.
        warnings = [
            f"{simulator_name(domain)} fails under random actions, so it is not known whether a seed repeats an "
            f"episode: {_with_line(error)}. Make it take every action in its space."
        ]
    return ConformanceReport(knows_success, tuple(filter(None, warnings)), revealing)


def _check_observation_space(domain: Domain, space: spaces.Space) -> None:
    parts = parts_of(space)
    unfit = [key for key, part in parts.items() if not isinstance(part, Recordable)]
    if not unfit:
        return
    if "image" in parts and type(parts.get("mission")).__module__.startswith("minigrid"):
        advice = f"Add {override_adding('minigrid.wrappers.FlatObsWrapper', domain.wrappers)}."
    elif kept := [key for key in parts if key not in unfit]:
        wrapper = {"_target_": "gymnasium.wrappers.FilterObservation", "filter_keys": kept}
        advice = f"To leave it out, add {override_adding(wrapper, domain.wrappers)}."
    else:
        advice = "Put a gymnasium.ObservationWrapper into env.wrappers that turns it into an array."
    what = f"The entry '{unfit[0]}' of its observations" if unfit[0] else "Its observation space"
    raise ConfigError(
        f"{simulator_name(domain)} cannot be recorded. {what} is a {type(parts[unfit[0]]).__name__}, "
        f"which is not made of arrays. {advice}"
    )


def _check_action_space(domain: Domain, space: spaces.Space) -> None:
    name = simulator_name(domain)
    if not isinstance(space, Recordable):
        raise ConfigError(
            f"No algorithm takes the action space of {name}, {space}. Put a gymnasium.ActionWrapper into env.wrappers "
            "that offers a Box, Discrete, MultiDiscrete or MultiBinary."
        )
    if isinstance(space, spaces.Box) and not space.is_bounded():
        bounds = np.abs([space.low, space.high])
        limit = max(1.0, 2 * float(bounds[np.isfinite(bounds)].max(initial=0)))
        wrapper = {"_target_": "gr_runner.envs.wrappers.BoundedActions", "limit": limit}
        raise ConfigError(
            f"The action space of {name}, {space}, has no bounds, and both training and noise need them. "
            f"Add {override_adding(wrapper, domain.wrappers)}, with the largest sensible action as the limit."
        )


def _check_first_step(domain: Domain, env: gym.Env, goal: Goal) -> bool:
    """Play one reset and one step, and return whether the environment gives a sign of success."""
    try:
        return EpisodePlayer(domain, env, [_neutral_action(env.action_space)]).play(goal, 0, 1).knows_success
    except SimulatorError as error:  # A `reset` that returns no info looks like an observation of the wrong shape.
        raise SimulatorError(f"{error}\n{_API_RULE}") from None
    except UserError:
        raise
    except Exception as error:
        raise SimulatorError(
            f"{simulator_name(domain)} fails in its first step: {_with_line(error)}. Correct the environment.\n"
            f"{_API_RULE}"
        ) from error


def _neutral_action(space: spaces.Space) -> Action:
    if isinstance(space, spaces.Box):
        return np.asarray(space.low / 2 + space.high / 2, space.dtype)
    choices = Choices.of(space)
    return choices.value(np.zeros_like(choices.counts))


def _with_line(error: Exception) -> str:
    """The error and the line that raised it, since the user sees no traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{describe(error)} ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"


def _goals_to_compare(domain: Domain, goals: Sequence[Goal]) -> list[Goal]:
    """The run's first goals, filled up from the domain's pool."""
    if goals[0] is None:
        return []
    count = _GOALS_UNDER_WRAPPERS if domain.wrappers else _GOALS
    compared = list(goals[:count])
    if len(compared) < count:
        with contextlib.suppress(NotImplementedError):  # A domain needs no pool if it trains one agent for each goal.
            pool = [goal for goal in domain.goal_pool() if goal is not None and goal not in compared]
            order = seeding.stream(0, "goals to compare").permutation(len(pool))
            compared += [pool[index] for index in order[: count - len(compared)]]
    return compared


def _check_goals_are_set(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> None:
    """Each goal must show as `desired_goal` in some layer. Outer wrappers may rescale it, or flatten it away."""
    earlier: list[np.ndarray] = []
    for goal in goals:
        desired = _desired_goal_of_each_layer(domain, env, goal)
        matches = [shows_goal(domain, each, goal) for each in desired]
        if not desired or any(matches):
            continue
        # Where the goal and `desired_goal` differ in size, at least no two goals may be shown alike.
        if None not in matches or any(np.array_equal(desired[0], other) for other in earlier):
            raise goal_not_taken(domain, desired[0], goal)
        earlier.append(desired[0])


def _desired_goal_of_each_layer(domain: Domain, env: gym.Env, goal: Goal) -> list[np.ndarray]:
    """Reset once, and note the `desired_goal` that each layer returns, from the simulator outward."""
    observations: list[object] = []

    def watched(reset: Callable[..., Any], *arguments: Any, **keywords: Any) -> object:
        result = reset(*arguments, **keywords)
        observations.append(result[0])
        return result

    resets = [(layer, layer.reset) for layer in layers_of(env)]
    try:
        for layer, reset in resets:
            vars(layer)["reset"] = functools.partial(watched, reset)
        with independent_episode(env, 0):
            observations.append(domain.reset(env, goal, 0))
    finally:
        for layer, reset in resets:
            vars(layer)["reset"] = reset
    return [
        np.array(each["desired_goal"]) for each in observations if isinstance(each, dict) and "desired_goal" in each
    ]
