"""Checks the states and actions that a user gives a loaded recognizer, and puts them in the form of a run's views."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gr_runner.data.readers.goals import spelling_key
from gr_runner.envs.spaces import parts_of, without_keys
from gr_runner.errors import UserError
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.types import Observation, State, join_states, join_views, state_parts, take_states

_GivenState = ArrayLike | Mapping[str, ArrayLike] | None


class StepReader:
    """Its vocabulary grows by each unknown action name that it is given."""

    def __init__(self, setup: ProblemSetup) -> None:
        self._setup, self._vocabulary = setup, setup.vocabulary
        self._state_parts = parts_of(without_keys(setup.facts.observation_space, setup.facts.domain.hidden_keys()))
        self._number_of = {name: number for number, name in enumerate(setup.vocabulary or ())}

    def step(self, state: _GivenState, action: ArrayLike | None, number: int) -> Observation:
        """A view of one row. The state is left out where states are not observed."""
        sees_states = "states" in self._setup.assumed_observe.channels
        if not sees_states and action is None:
            raise UserError("This recognizer sees actions alone (observe.channels). Give one as action=.")
        states = join_states([self._state(state)], np.array) if sees_states else None
        actions = None if action is None else self._action(action)[None]
        return Observation(states, actions, np.array([number]), vocabulary=self._vocabulary)

    def whole_view(self, given: Observation) -> Observation:
        """The view with only the channels that are observed, and with its actions numbered as the recognizer's are."""
        observe, steps = self._setup.assumed_observe, []
        _check_form(given)
        states = given.states if "states" in observe.channels else None
        actions = (given.action_names or given.actions) if "actions" in observe.channels else None
        if states is None and "states" in observe.channels:
            raise UserError("This recognizer sees states (observe.channels), and the view has none.")
        if states is None and actions is None:
            raise UserError("This recognizer sees actions alone (observe.channels), and the view has none.")
        for row in range(len(given)):
            state = None if states is None else take_states(states, row)
            steps.append(self.step(state, None if actions is None else actions[row], row))
        view = join_views(steps)
        return dataclasses.replace(view, steps=given.steps, times=given.times) if observe.step_numbers else view

    def _state(self, state: _GivenState) -> State:
        """Keeps only the entries that an observer may see."""
        wanted = self._state_parts
        given: Mapping[str, object] = state if isinstance(state, Mapping) else {"": state}
        if "" in given and (set(wanted) == {"achieved_goal"} or self._setup.facts.domain.state_is_position):
            given = dict.fromkeys(wanted, given[""])  # A bare position.
        if not set(wanted) <= set(given):
            form = "an array" if "" in wanted else f"a dict with {sorted(wanted)}"
            raise UserError(f"A state here is {form}, as one row of a view's states.")
        parts = {key: _checked_array(f"state {key}".strip(), given[key], space) for key, space in wanted.items()}
        return parts.get("", parts)

    def _action(self, action: ArrayLike) -> np.ndarray:
        if isinstance(action, str):
            return np.array(self._number_for(action), np.int64)
        if any(name.isdecimal() for name in self._setup.vocabulary or ()):  # The action "7" need not be number 7.
            raise UserError(f"Some actions here have numerals as their names. Give the name as text: '{action}'.")
        space = self._setup.facts.action_space
        assert space is not None
        values = _checked_array("action", action, space)
        if not isinstance(space, spaces.Box) and not (values.dtype == space.dtype and space.contains(values)):
            raise UserError(f"The action {action!r} is not in {space}.")
        return values

    def _number_for(self, typed: str) -> int:
        """A name that differs from a known one only in letter case, spacing or a final dot is taken for that one."""
        if self._vocabulary is None or not typed.strip():
            raise UserError(f"The action {typed!r} is not in {self._setup.facts.action_space}.")
        name = self._setup.facts.domain.canonical_action(typed)
        if name not in self._number_of:
            alike = [known for known in self._setup.vocabulary or () if spelling_key(known) == spelling_key(name)]
            if len(alike) == 1 and len(spelling_key(name)) > 1:  # In an alphabet, a and A may well be two symbols.
                return self._number_of[alike[0]]
            self._number_of[name], self._vocabulary = len(self._vocabulary), (*self._vocabulary, name)
        return self._number_of[name]


def _check_form(view: object) -> None:
    if not isinstance(view, Observation):
        raise UserError(
            f"A view is a gr_runner.Observation, such as a query's `observation`, and no {type(view).__name__}."
        )
    steps = view.steps
    are_whole_numbers = steps.ndim == 1 and len(steps) > 0 and steps.dtype.kind in "iu"
    if not are_whole_numbers or steps[0] < 0 or (steps[1:] <= steps[:-1]).any():
        raise UserError(f"A view's steps are one or more whole numbers from 0 up, in rising order. These are {steps}.")
    arrays = [*(() if view.states is None else state_parts(view.states).values()), view.actions, view.times]
    if any(array is not None and array.shape[:1] != steps.shape for array in arrays):
        raise UserError(f"This view has {len(steps)} steps. Give its states, actions and times a row for each.")


def _checked_array(what: str, given: object, space: spaces.Space) -> np.ndarray:
    """Copies `given`, in the space's dtype if that loses nothing. A noisy reading of a grid cell stays fractional."""
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != space.shape or not np.isfinite(values).all():
        raise UserError(f"The {what} must be finite numbers of shape {space.shape}, and is {given!r}.")
    cast = values.astype(space.dtype)
    return cast if np.array_equal(cast, values) else values
