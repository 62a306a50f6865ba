"""A recognizer for a notebook or a robot: one state in, a belief out."""

import dataclasses
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from gr_runner.envs.spaces import parts_of, without_keys
from gr_runner.errors import ConfigError, UserError
from gr_runner.recognition import saving
from gr_runner.recognition.base import Follows
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer, checked_answer, has_shortcut
from gr_runner.storage.trust.gate import Gate
from gr_runner.tools import console
from gr_runner.types import Goal, Observation, State, join_states


class OnlineRecognizer:
    """What `gr_runner.load_recognizer` returns."""

    def __init__(self, setup: RecognizerPlan, config_dirs: Sequence[str | None]) -> None:
        self._setup, self._config_dirs = setup, config_dirs
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._prepared: dict[bool, PreparedRecognizer] = {}
        """By whether it is given actions."""
        self._state_parts = parts_of(without_keys(setup.facts.observation_space, setup.facts.domain.hidden_keys()))
        self.reset()
        if self.goals:
            self._prepared = {self._takes_actions: _prepare(setup)}

    @classmethod
    def load(cls, folder: Path, gate: Gate) -> "OnlineRecognizer":
        """Works on a copy of its models, so that new goals can train agents without changing the folder."""
        scratch = tempfile.TemporaryDirectory(prefix="gr_runner_recognizer_")
        with saving.loading(folder, gate, Path(scratch.name)) as (setup, config_dirs):
            recognizer = cls(setup, config_dirs)
        recognizer._scratch = scratch
        return recognizer

    @property
    def goals(self) -> list[Goal]:
        """The candidates, in the order of every belief."""
        return list(self._setup.candidates.goals)

    def set_goals(
        self, goals: Sequence[ArrayLike] | np.ndarray, prior: Sequence[float] | Mapping[str, float] | None = None
    ) -> None:
        """At any time: the episode so far is kept. It may train agents. Without a `prior`, all are equally likely."""
        keeps_rule = prior is None and self._setup.assume.prior == "training"
        changes = {"goals": goals, "prior": "training" if keeps_rule else prior}
        setup = dataclasses.replace(self._setup, assume=self._setup.assume.model_copy(update=changes))
        self._setup, self._prepared = setup, {self._takes_actions: _prepare(setup)}

    def reset(self) -> None:
        """A new episode."""
        self._states: list[State] = []
        self._actions: list[np.ndarray] = []
        self._follower: _Follower | None = None

    def update(self, state: ArrayLike | Mapping[str, ArrayLike] | None, action: ArrayLike | None = None) -> np.ndarray:
        """Takes a state, and the action taken in it. Returns a probability for each goal, given the episode so far.

        From the first step without an action, the episode is judged by its states alone.
        """
        if not self._setup.candidates.goals:
            raise UserError("This recognizer has no goals yet. Call set_goals first.")
        sees_states = "states" in self._setup.assumed_observe.channels
        has_every_action = action is not None and len(self._actions) >= len(self._states)
        with_actions = self._takes_actions and has_every_action
        if not (sees_states or with_actions):
            raise UserError("This recognizer sees actions alone (observe.channels). Give one as action=.")
        new_states = [self._checked_state(state)] if sees_states else []
        new_actions = [self._checked_action(action)] if with_actions else []
        prepared = self._for(with_actions)
        earlier_actions = self._actions if with_actions else []
        if has_shortcut(prepared.recognizer, "follow"):
            if self._follower is None or self._follower.prepared is not prepared:
                self._follower = _Follower(prepared, self._states, earlier_actions)
            belief = self._follower.update(new_states, new_actions)
        else:
            belief = prepared.beliefs([_view(self._states + new_states, earlier_actions + new_actions, 0)])[0]
        self._states += new_states  # Only now, so that a refused step leaves no trace.
        self._actions = earlier_actions
        self._actions += new_actions
        return belief

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Its settings, goals and models, as JSON and plain weights. The episode so far is not saved."""
        models = {key: model for p in self._prepared.values() for key, model in p.context.used_models.items()}
        saving.save(Path(folder).expanduser(), self._setup, list(models.values()), self._config_dirs)

    @property
    def _takes_actions(self) -> bool:
        return "actions" in self._setup.assumed_observe.channels

    def _for(self, with_actions: bool) -> PreparedRecognizer:
        ready = self._prepared[self._takes_actions]
        if not getattr(ready.recognizer, "reads_actions", True):
            return ready
        if with_actions not in self._prepared:
            try:
                self._prepared[with_actions] = _prepare(self._setup.states_only())
            except ConfigError as error:
                raise ConfigError(f"Give every update its action, as action=. Without: {error}") from None
        return self._prepared[with_actions]

    def _checked_state(self, state: ArrayLike | Mapping[str, ArrayLike] | None) -> State:
        """A simulator's own observation will do: what gives the goal away is dropped."""
        facts, wanted = self._setup.facts, self._state_parts
        given: Mapping[str, object] = state if isinstance(state, Mapping) else {"": state}
        if "" in given and (set(wanted) == {"achieved_goal"} or facts.domain.state_is_position):
            given = dict.fromkeys(wanted, given[""])  # A bare position.
        if not set(wanted) <= set(given):
            form = "an array" if "" in wanted else f"a dict with {sorted(wanted)}"
            raise UserError(f"A state here is {form}, as one row of a view's states.")
        parts = {key: _array(f"state {key}".strip(), given[key], space) for key, space in wanted.items()}
        return parts.get("", parts)

    def _checked_action(self, action: ArrayLike | None) -> np.ndarray:
        space = self._setup.facts.action_space
        assert space is not None
        values = _array("action", action, space)
        if not isinstance(space, spaces.Box) and not (values.dtype == space.dtype and space.contains(values)):
            raise UserError(f"The action {action!r} is not in {space}.")
        return values


class _Follower:
    """Feeds a recognizer one step at a time. A new one, as after `set_goals`, first catches up with the episode."""

    def __init__(self, prepared: PreparedRecognizer, states: Sequence[State], actions: Sequence[np.ndarray]) -> None:
        self.prepared, self._scorer = prepared, prepared.scorer()
        assert isinstance(self._scorer, Follows)
        self._follow = self._scorer.follow()
        self._steps = max(len(states), len(actions))
        for step in range(self._steps):
            self._follow(_view(states[step : step + 1], actions[step : step + 1], step))

    def update(self, states: Sequence[State], actions: Sequence[np.ndarray]) -> np.ndarray:
        prepared = self.prepared
        answer = self._follow(_view(states, actions, self._steps))
        self._steps += 1
        scores = checked_answer(prepared.recognizer, "follow", np.asarray(answer)[None], (1, len(prepared.goals)))
        return prepared.as_beliefs(prepared.arranged(scores, scorer=self._scorer))[0]


def _view(states: Sequence[State], actions: Sequence[np.ndarray], first_step: int) -> Observation:
    return Observation(
        states=join_states(states, np.array) if states else None,
        actions=np.array(actions) if actions else None,
        steps=np.arange(first_step, first_step + len(states or actions)),
    )


def _prepare(setup: RecognizerPlan) -> PreparedRecognizer:
    setup.check()
    for warning in setup.warnings:
        console.warn(warning)
    return setup.prepare()


def _array(what: str, given: object, space: spaces.Space) -> np.ndarray:
    """A copy, in the space's own type where that loses nothing: a noisy reading of a grid cell stays fractional."""
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != space.shape or not np.isfinite(values).all():
        raise UserError(f"The {what} must be finite numbers of shape {space.shape}, and is {given!r}.")
    cast = values.astype(space.dtype)
    return cast if np.array_equal(cast, values) else values
