"""A recognizer for a notebook or a robot, which takes one state at a time and returns a belief."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gr_runner.data.readers.goals import folded
from gr_runner.envs.spaces import parts_of, without_keys
from gr_runner.errors import ConfigError, UserError
from gr_runner.recognition import saving
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.storage.trust.gate import Gate
from gr_runner.tools import console
from gr_runner.types import Goal, Observation, State, join_states


class OnlineRecognizer:
    """A recognizer that follows an episode step by step. `gr_runner.load_recognizer` returns one.

    Example:
        recognizer = gr_runner.load_recognizer(["env=map", "recognizer=inverse_planning"])
        recognizer.set_goals([[10, 0], [0, 10]])
        for position in [[0, 0], [1, 0], [2, 0]]:
            belief = recognizer.update(position)  # A probability for each of recognizer.goals
        recognizer.save("my_recognizer")
    """

    def __init__(self, plan: RecognizerPlan, config_dirs: Sequence[str | None]) -> None:
        self._plan, self._config_dirs = plan, config_dirs
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._state_parts = parts_of(
            without_keys(plan.setup.facts.observation_space, plan.setup.facts.domain.hidden_keys())
        )
        self._takes_actions = "actions" in plan.setup.assumed_observe.channels
        # One recognizer is prepared for steps with actions (True), and one for states alone (False), when first needed.
        self._prepared = {self._takes_actions: _prepare(plan)} if self.goals else {}
        self._number_of = {name: number for number, name in enumerate(plan.setup.vocabulary or ())}
        self._vocabulary = plan.setup.vocabulary  # It grows by the names that only `update` has been given.
        self.reset()

    @classmethod
    def load(cls, folder: Path, gate: Gate) -> "OnlineRecognizer":
        """Loads a saved recognizer. Its models are copied, so that training for new goals leaves `folder` as it is."""
        scratch = tempfile.TemporaryDirectory(prefix="gr_runner_recognizer_")
        with saving.loading(folder, gate, Path(scratch.name)) as (plan, config_dirs):
            recognizer = cls(plan, config_dirs)
        recognizer._scratch = scratch
        return recognizer

    @property
    def goals(self) -> list[Goal]:
        """The candidate goals, in the order of every belief."""
        return list(self._plan.setup.candidates.goals)

    def set_goals(
        self, goals: Sequence[ArrayLike] | np.ndarray, prior: Sequence[float] | Mapping[str, float] | None = None
    ) -> None:
        """Replaces the candidates, and trains any agents that they need. The episode so far is kept.

        Args:
            goals: The new candidates, as `env.goals` takes them, or by name.
            prior: A weight for each goal, in order or by name. By default all goals are equally likely.
        """
        keeps_training_prior = prior is None and self._plan.setup.assume.prior == "training"
        changes = {"goals": goals, "prior": "training" if keeps_training_prior else prior}
        plan = self._plan_with(assume=self._plan.setup.assume.model_copy(update=changes))
        self._plan, self._prepared = plan, {self._takes_actions: _prepare(plan)}

    def reset(self) -> None:
        """Forgets the steps so far, to begin a new episode."""
        self._states: list[State] = []
        self._actions: list[np.ndarray] = []
        self._followed_with: tuple[PreparedRecognizer, bool] | None = None
        self._follow: Callable[[Observation], np.ndarray] | None = None

    def update(
        self, state: ArrayLike | Mapping[str, ArrayLike] | None = None, action: ArrayLike | None = None
    ) -> np.ndarray:
        """Adds one step to the episode. A step that is refused with UserError is not added.

        Args:
            state: The simulator's observation, or one row of a view's states. On a map, `[x, y]` will do.
                None where actions alone are seen.
            action: The action taken in that state, or its name. From the first step without one, only states are used.

        Returns:
            A probability for each of `goals`, given the episode so far.
        """
        if not self._plan.setup.candidates.goals:
            raise UserError("This recognizer has no goals yet. Call set_goals first.")
        sees_states = "states" in self._plan.setup.assumed_observe.channels
        with_actions = self._takes_actions and action is not None and len(self._actions) >= len(self._states)
        if not (sees_states or with_actions):
            raise UserError("This recognizer sees actions alone (observe.channels). Give one as action=.")
        states = [self._checked_state(state)] if sees_states else []
        actions = [self._checked_action(action)] if with_actions else []
        prepared = self._prepared_for(with_actions)
        earlier_actions = self._actions if with_actions else []
        count = len(self._states or earlier_actions)
        if self._followed_with != (prepared, with_actions):  # After new goals, or once actions cease, replay the steps.
            self._followed_with, self._follow = (prepared, with_actions), prepared.follow()
            if self._follow:
                for step in range(count):
                    self._follow(self._view(self._states[step : step + 1], earlier_actions[step : step + 1], step))
        if self._follow:
            belief = self._follow(self._view(states, actions, count))
        else:
            belief = prepared.beliefs([self._view(self._states + states, earlier_actions + actions, 0)])[0]
        self._states += states
        self._actions = earlier_actions
        self._actions += actions
        return belief

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the settings, goals and models to `folder`, for `load_recognizer`. The episode so far is not saved."""
        models = {key: model for p in self._prepared.values() for key, model in p.context.used_models.items()}
        saving.save(Path(folder).expanduser(), self._plan, list(models.values()), self._config_dirs)

    def _plan_with(self, **changes: Any) -> RecognizerPlan:
        return dataclasses.replace(self._plan, setup=dataclasses.replace(self._plan.setup, **changes))

    def _prepared_for(self, with_actions: bool) -> PreparedRecognizer:
        usual = self._prepared[self._takes_actions]
        if "actions" not in usual.context.reads or not getattr(usual.recognizer, "reads_actions", True):
            return usual
        if with_actions not in self._prepared:
            states_only = dataclasses.replace(self._plan.setup.facts, has_actions=False)
            try:
                self._prepared[with_actions] = _prepare(self._plan_with(facts=states_only))
            except ConfigError as error:
                raise ConfigError(f"Give every update its action, as action=. Without: {error}") from None
        return self._prepared[with_actions]

    def _checked_state(self, state: ArrayLike | Mapping[str, ArrayLike] | None) -> State:
        """Keeps only the entries that an observer may see."""
        wanted = self._state_parts
        given: Mapping[str, object] = state if isinstance(state, Mapping) else {"": state}
        if "" in given and (set(wanted) == {"achieved_goal"} or self._plan.setup.facts.domain.state_is_position):
            given = dict.fromkeys(wanted, given[""])  # A bare position.
        if not set(wanted) <= set(given):
            form = "an array" if "" in wanted else f"a dict with {sorted(wanted)}"
            raise UserError(f"A state here is {form}, as one row of a view's states.")
        parts = {key: _checked_array(f"state {key}".strip(), given[key], space) for key, space in wanted.items()}
        return parts.get("", parts)

    def _checked_action(self, action: ArrayLike | None) -> np.ndarray:
        if isinstance(action, str):
            return np.array(self._number_for(action), np.int64)
        if any(name.isdecimal() for name in self._plan.setup.vocabulary or ()):  # The action "7" need not be number 7.
            raise UserError(f"Some actions here have numerals as their names. Give the name as text: '{action}'.")
        space = self._plan.setup.facts.action_space
        assert space is not None
        values = _checked_array("action", action, space)
        if not isinstance(space, spaces.Box) and not (values.dtype == space.dtype and space.contains(values)):
            raise UserError(f"The action {action!r} is not in {space}.")
        return values

    def _number_for(self, typed: str) -> int:
        """A name that differs from a known one in letter case or spacing alone is taken for that one."""
        if self._vocabulary is None or not typed.strip():
            raise UserError(f"The action {typed!r} is not in {self._plan.setup.facts.action_space}.")
        name = self._plan.setup.facts.domain.canonical_action(typed)
        if name not in self._number_of:
            alike = [known for known in self._plan.setup.vocabulary or () if folded(known) == folded(name)]
            if len(alike) == 1 and len(folded(name)) > 1:  # In an alphabet, a and A may well be two symbols.
                return self._number_of[alike[0]]
            self._number_of[name], self._vocabulary = len(self._vocabulary), (*self._vocabulary, name)
        return self._number_of[name]

    def _view(self, states: Sequence[State], actions: Sequence[np.ndarray], first_step: int) -> Observation:
        return Observation(
            states=join_states(states, np.array) if states else None,
            actions=np.array(actions) if actions else None,
            steps=np.arange(first_step, first_step + len(states or actions)),
            vocabulary=self._vocabulary,
        )


def _prepare(plan: RecognizerPlan) -> PreparedRecognizer:
    plan.check()
    for warning in plan.warnings:
        console.warn(warning)
    return plan.prepare()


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
