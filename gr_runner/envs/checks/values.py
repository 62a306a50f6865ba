"""The checks that run in every episode: states fit their space, numbers are finite, and the goal was set."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import Categorical, Choices, has_whole_numbers, parts_of
from gr_runner.errors import SimulatorError
from gr_runner.types import Goal, State, States, goal_label, state_parts

_squared_length: Callable[[Any, Any], float] = np.vdot  # Finite only if all values are, and faster than isfinite.
_NUMPY_VALUES = (np.ndarray, np.generic)
_NUMBER_KINDS = "biuf"
_FLOAT32_ROUNDING = 1e-5
_MAX_NUMBERS_SHOWN = 8


def simulator_name(domain: Domain) -> str:
    """What messages call the environment."""
    return domain.id or f"env={domain.name}"


def format_value(value: object) -> str:
    """The value in brief, for a message."""
    if isinstance(value, np.ndarray | np.generic):
        return np.array2string(np.asarray(value), precision=4, threshold=_MAX_NUMBERS_SHOWN, separator=", ")
    return reprlib.repr(value)


class ValueChecks:
    """Raises SimulatorError for a bad value, with the number of its step. Step 0 is the reset.

    A training checks each state with `state`, and a rollout checks a whole episode at once with `stacked`.
    """

    def __init__(self, domain: Domain, env: gym.Env, when: str = "") -> None:
        """`when` follows the step's number in messages."""
        self._domain, self._when, self._space = domain, when, env.observation_space
        self._parts = parts_of(self._space)
        self._forms = [(key, part.shape, part.dtype, has_whole_numbers(part)) for key, part in self._parts.items()]
        self._categories = {key: Choices.of(part) for key, part in self._parts.items() if isinstance(part, Categorical)}
        # A wrapper may rescale the goal. The conformance check looks beneath the wrappers.
        self._can_check_goal = "desired_goal" in self._parts and env is env.unwrapped

    def reward(self, given: SupportsFloat, step: int) -> float:
        """Return the reward as a float. An array of one number is accepted."""
        try:
            reward = float(given.item() if isinstance(given, np.ndarray) else given)
        except (TypeError, ValueError):
            raise self._fault(f"the reward {format_value(given)}", step, "A reward must be one number") from None
        if not math.isfinite(reward):
            raise self._fault(f"the reward {reward}", step, "A reward must be finite")
        return reward

    def state(self, observation: State, step: int) -> None:
        if not self._is_plainly_right(observation):
            self._checked_parts(observation, step)

    def _is_plainly_right(self, observation: State) -> bool:
        """A quick test for the usual case, since training calls it at every step. False means only "look closer"."""
        parts = state_parts(observation)
        for key, shape, dtype, whole in self._forms:
            values: Any = parts.get(key)
            if isinstance(values, _NUMPY_VALUES):
                if values.shape != shape or values.dtype != dtype:
                    return False
                if not (whole or math.isfinite(_squared_length(values, values))):
                    return False
            elif type(values) is not int or shape != ():
                return False
        return True

    def categories(self, observation: State, step: int) -> None:
        """Refuse a category outside the declared space, since a network has no input for it."""
        for key, choices in self._categories.items():
            if not choices.known(values := state_parts(observation)[key]).all():
                rule = f"A network can only take what lies in the declared space, {choices.space}"
                raise self._fault(f"{_entry(key)} {format_value(values)}", step, rule)

    def stacked(self, states: Sequence[State]) -> States:
        """Stack the states in the space's dtypes. The cast may lose nothing but the last digits of a float."""
        try:
            rows = [state_parts(state) for state in states]
            parts = {key: _cast([row[key] for row in rows], part) for key, part in self._parts.items()}
        except (KeyError, TypeError, ValueError):  # Go through the states one by one, to name the step.
            checked = [self._checked_parts(state, step) for step, state in enumerate(states)]
            parts = {key: np.concatenate([row[key] for row in checked]) for key in self._parts}
        return parts.get("", parts)

    def _checked_parts(self, observation: State, step: int) -> dict[str, np.ndarray]:
        """Check one state, and return each of its entries as a batch of one."""
        given = observation if isinstance(observation, Mapping) else {"": observation}
        if not set(self._parts) <= set(given):
            form = f"a dict of {sorted(map(str, given))}" if "" not in given else format_value(observation)
            raise self._fault(f"as its observation {form}", step, f"Its observation_space is {self._space}")
        checked = {}
        for key, part in self._parts.items():
            try:
                checked[key] = _cast([given[key]], part)
            except (TypeError, ValueError) as error:
                raise self._fault(f"{_entry(key)} {format_value(given[key])}", step, str(error)) from None
        return checked

    def goal(self, observation: State, goal: Goal) -> None:
        """Check that the first state of an episode shows the goal that was set."""
        if goal is not None and self._can_check_goal:
            desired = state_parts(observation).get("desired_goal")
            if desired is not None and shows_goal(self._domain, desired, goal) is False:
                raise goal_not_taken(self._domain, desired, goal)

    def _fault(self, what: str, step: int, rule: str) -> SimulatorError:
        return SimulatorError(
            f"{simulator_name(self._domain)} gave {what} at step {step}{self._when}. {rule}. Correct the environment."
        )


def _entry(key: str) -> str:
    return f"in '{key}' the observation" if key else "the observation"


def _cast(rows: list[np.ndarray], space: spaces.Space) -> np.ndarray:
    """The rows in the space's shape and dtype, or a ValueError with the broken rule. Axes of length 1 may differ."""
    values, shape = np.array(rows), space.shape or ()
    if values.dtype.kind not in _NUMBER_KINDS:
        raise ValueError(f"Its space, {space}, holds numbers")
    if values.shape[1:] != shape:
        if [size for size in values.shape[1:] if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(f"That has the shape {values.shape[1:]}, and its space, {space}, has the shape {shape}")
        values = values.reshape(len(rows), *shape)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(space.dtype, copy=False)
    if not has_whole_numbers(space):
        if not np.isfinite(cast).all():
            raise ValueError(f"An observation must be finite, as {space.dtype}")
    elif cast is not values and not np.array_equal(cast, values):
        raise ValueError(f"Its space, {space}, would store it as {format_value(cast[0])}: declare a Box of floats")
    return cast


def bounds_warning(domain: Domain, space: spaces.Space, states: States) -> str | None:
    """Warn of a state far outside its space. Many simulators overstep a little, so a Box gets its width as slack."""
    for key, part in parts_of(space).items():
        values = state_parts(states)[key]
        if isinstance(part, spaces.Box):
            low, high = part.low.astype(np.float64), part.high.astype(np.float64)
            with np.errstate(over="ignore", invalid="ignore"):
                slack = np.where(high > low, high - low, np.inf)
                outside = ((values < low - slack) | (values > high + slack)).reshape(len(values), -1)
        else:
            outside = ~Choices.of(part).known(values)
        if outside.any():
            step = int(outside.any(axis=1).argmax())
            return (
                f"{simulator_name(domain)} gave {_entry(key)} {format_value(values[step])} at step {step}, "
                f"well outside its space, {part}. It is stored as it is. Declare bounds that hold."
            )
    return None


def shows_goal(domain: Domain, desired: np.ndarray, goal: Goal) -> bool | None:
    """Whether `desired` is this goal. None if their sizes differ, as where a goal is the number of a place."""
    given, wanted = np.ravel(desired), np.ravel(domain.goal_vector(goal))
    if given.shape != wanted.shape:
        return None
    if given.tolist() == wanted.tolist() or np.allclose(given, wanted, _FLOAT32_ROUNDING, _FLOAT32_ROUNDING):
        return True
    # Some simulators add jitter to the goal, so anywhere in its region will do.
    return domain.knows_goal_region() and bool(domain.reached(given[None], wanted[None])[0])


def goal_not_taken(domain: Domain, desired: np.ndarray, goal: Goal) -> SimulatorError:
    """The error for a simulator whose `desired_goal` is not the goal that it was given."""
    return SimulatorError(
        f"{simulator_name(domain)} did not take the goal {goal_label(goal)}: its desired_goal is "
        f'{format_value(desired)}, so episodes would carry the wrong label. Make its `reset` use options["goal"]. '
        f"If it does, and shows goals in other units, define {type(domain).__name__}.goal_vector."
    )
