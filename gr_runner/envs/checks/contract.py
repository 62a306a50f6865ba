"""The rules that one reset and one step can show an environment to break: its spaces, its API and its goal."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.building import override_adding
from gr_runner.envs.checks.values import ValueChecks, goal_not_taken, shown, shows_goal, simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode
from gr_runner.envs.spaces import Choices, Recordable, parts_of
from gr_runner.envs.wrappers import BoundedActions, layers_of, takes
from gr_runner.errors import ConfigError, SimulatorError, UserError, describe
from gr_runner.types import Action, Goal

_RESET_RULE = "`reset(seed=..., options=...)` must return (observation, info), with a dict as info"
_STEP_RULE = "`step` must return (observation, reward, terminated, truncated, info), with a dict as info"


def check_spaces(domain: Domain, env: gym.Env) -> None:
    name, space, parts = simulator_name(domain), env.action_space, parts_of(env.observation_space)
    if unfit := [key for key, part in parts.items() if not isinstance(part, Recordable)]:
        what = f"The entry '{unfit[0]}' of its observations" if unfit[0] else "Its observation space"
        raise ConfigError(
            f"{name} cannot be recorded. {what} is a {type(parts[unfit[0]]).__name__}, which is not made of arrays. "
            f"{_observation_advice(domain, parts, unfit)}"
        )
    if not isinstance(space, Recordable):
        raise ConfigError(
            f"No algorithm takes the action space of {name}, {space}. Put a gymnasium.ActionWrapper into env.wrappers "
            "that offers a Box, Discrete, MultiDiscrete or MultiBinary."
        )
    if isinstance(space, spaces.Box) and not space.is_bounded():
        edges = np.abs([space.low, space.high])
        limit = max(1.0, 2 * float(edges[np.isfinite(edges)].max(initial=0)))
        wrapper = {"_target_": f"{BoundedActions.__module__}.{BoundedActions.__name__}", "limit": limit}
        raise ConfigError(
            f"The action space of {name}, {space}, has no bounds, and both training and noise need them. "
            f"Add {override_adding(wrapper, domain.wrappers)}, with the largest sensible action as the limit."
        )


def _observation_advice(domain: Domain, parts: Mapping[str, spaces.Space], unfit: Sequence[str]) -> str:
    if "image" in parts and type(parts.get("mission")).__module__.startswith("minigrid"):
        return f"Add {override_adding('minigrid.wrappers.FlatObsWrapper', domain.wrappers)}."
    if kept := [key for key in parts if key not in unfit]:
        wrapper = {"_target_": "gymnasium.wrappers.FilterObservation", "filter_keys": kept}
        return f"To leave it out, add {override_adding(wrapper, domain.wrappers)}."
    return "Put a gymnasium.ObservationWrapper into env.wrappers that turns it into an array."


def check_first_step(domain: Domain, env: gym.Env, goal: Goal) -> bool:
    """Returns whether the environment gives a sign of success."""
    name, checks = simulator_name(domain), ValueChecks(domain, env)
    if not takes(env.unwrapped, "seed"):
        raise _broken(name, "its `reset` takes no seed", _RESET_RULE)

    def check_reset(result: Any) -> None:
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise _broken(name, f"`reset` returned {shown(result)}", _RESET_RULE)

    def check_step(result: Any) -> None:
        if not (isinstance(result, tuple | list) and len(result) == 5):
            count = f"{len(result)} values" if isinstance(result, tuple | list) else shown(result)
            raise _broken(name, f"`step` returned {count}", _STEP_RULE)
        if not isinstance(result[4], Mapping):
            raise _broken(name, f"`step` returned the info {shown(result[4])}", _STEP_RULE)
        if np.size(result[2]) != 1 or np.size(result[3]) != 1:
            raise _broken(name, f"`step` returned the flags {shown(result[2:4])}", "Each must be one boolean")

    try:
        with _watching(env, "reset", check_reset), _watching(env, "step", check_step), independent_episode(env, 0):
            checks.state(domain.reset(env, goal, 0), 0)
            observation, reward, terminated, _, info = env.step(_neutral(env.action_space))
            checks.state(observation, 1)
            reward = checks.reward(reward, 1)
            return domain.is_success(info, reward, terminated, reward) is not None
    except UserError:
        raise
    except Exception as error:
        raise SimulatorError(f"{name} fails in its first step: {located(error)}. Correct that line.") from error


def _broken(name: str, seen: str, rule: str) -> SimulatorError:
    return SimulatorError(f"{name} does not follow the Gymnasium API: {seen}. {rule}. Correct the environment.")


def _neutral(space: spaces.Space) -> Action:
    if isinstance(space, spaces.Box):
        return np.asarray(space.low / 2 + space.high / 2, space.dtype)
    choices = Choices.of(space)
    return choices.value(np.zeros_like(choices.counts))


def located(error: Exception) -> str:
    """With the line that raised it, since the user sees no traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{describe(error)} ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"


def check_goals_take(domain: Domain, env: gym.Env, goals: Sequence[Goal]) -> None:
    """As seen in any layer: a wrapper may rescale `desired_goal`, or fold it into an array."""
    earlier: list[np.ndarray] = []
    for goal in goals:
        desired = _desired_goals(domain, env, goal)
        verdicts = [shows_goal(domain, each, goal) for each in desired]
        if not desired or any(verdicts):
            continue
        # Where goal and desired_goal are of different sizes, at least no two goals may be shown alike.
        if None not in verdicts or any(np.array_equal(desired[0], other) for other in earlier):
            raise goal_not_taken(domain, desired[0], goal)
        earlier.append(desired[0])


def _desired_goals(domain: Domain, env: gym.Env, goal: Goal) -> list[np.ndarray]:
    """After a reset, from the simulator outward."""
    observations: list[object] = []
    with _watching(env, "reset", lambda result: observations.append(result[0])), independent_episode(env, 0):
        observations.append(domain.reset(env, goal, 0))
    return [
        np.array(each["desired_goal"]) for each in observations if isinstance(each, dict) and "desired_goal" in each
    ]


@contextlib.contextmanager
def _watching(env: gym.Env, method: str, look: Callable[[Any], None]) -> Iterator[None]:
    """`look` gets what each layer returns, before the layer around it can stumble over that or hide it."""

    def watched(call: Callable[..., object]) -> Callable[..., object]:
        def call_and_look(*arguments: object, **keywords: object) -> object:
            look(result := call(*arguments, **keywords))
            return result

        return call_and_look

    layers = [layer for layer in layers_of(env) if method not in vars(layer)]
    for layer in layers:
        setattr(layer, method, watched(getattr(layer, method)))
    try:
        yield
    finally:
        for layer in layers:
            delattr(layer, method)
