"""Checks each decision of an actor that the user wrote, so that a mistake stops the run with a clear message."""

import copy
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from gr_runner.actors.protocol import Actor, Briefing, Decide, Decision
from gr_runner.envs.spaces import Choices, has_whole_numbers
from gr_runner.errors import UserError
from gr_runner.types import Action, Goal, State, goal_identity, goal_label

_ROUNDING = 1e-6  # How far outside its bounds a continuous action may lie.


@dataclass(frozen=True)
class CheckedActor:
    """Wraps a user's actor, and completes its decisions with any scores that noise needs."""

    name: str
    actor: Actor

    def start(self, briefing: Briefing) -> Decide:
        decide = self.actor.start(briefing)
        if not callable(decide):
            raise UserError(f"actor={self.name}: `start` must return a function from a state to an action.")
        tie_breaker = briefing.rng.spawn(1)[0]

        def checked(state: State) -> Decision:
            given = decide(copy.deepcopy(state))  # The arrays may be the simulator's own.
            decision = given if isinstance(given, Decision) else Decision(given)
            action, space, scores = self._action(decision.action, briefing), briefing.action_space, None
            if not isinstance(space, spaces.Box):
                scores = self._scores(decision.scores, Choices.of(space).one_hot(action)[0], tie_breaker)
            return Decision(action, scores, self._goal(decision.goal, briefing))

        return checked

    def _action(self, given: Action, briefing: Briefing) -> Action:
        """Refuse an action outside the space here, because noise would clip it and so hide the mistake."""
        space, values = briefing.action_space, np.asarray(given)
        if values.shape == space.shape and values.dtype.kind in "biuf":
            if isinstance(space, spaces.Box) and not has_whole_numbers(space):
                clipped = values.clip(space.low, space.high)
                if np.allclose(values, clipped, rtol=0, atol=_ROUNDING):
                    return np.asarray(clipped, space.dtype)
            elif np.isfinite(values).all():
                whole = values.astype(space.dtype)
                if np.array_equal(whole, values) and space.contains(whole):
                    return whole[()]
        raise UserError(
            f"actor={self.name} gave the action {given!r} toward {goal_label(briefing.goal)}, which is not in the "
            f"action space {space}. Return one that is: briefing.action_space has its shape and bounds."
        )

    def _scores(self, given: np.ndarray | None, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """If the actor gave no scores, rank its action (`taken`, one-hot) first and the others at random."""
        count = len(taken)
        if given is None:
            return np.maximum(rng.random(count), taken)
        if np.shape(given) != (count,):
            raise UserError(f"actor={self.name} gave {np.size(given)} scores for {count} actions. Give one for each.")
        return np.asarray(given, dtype=float)

    def _goal(self, given: Goal, briefing: Briefing) -> Goal:
        if given is None:
            return None
        for candidate in (briefing.goal, *briefing.others):
            if goal_identity(candidate) == goal_identity(given):
                return candidate
        raise UserError(f"actor={self.name} holds the goal {given}, which is no candidate. Use one of briefing.others.")
