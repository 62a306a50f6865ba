"""The actor protocol: whoever plays is briefed when an episode starts, and then asked for each action."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from gr_runner.envs.domain import Domain
from gr_runner.types import Action, Goal, Policy, State


@dataclass(frozen=True)
class Briefing:
    domain: Domain
    action_space: spaces.Space
    goal: Goal
    others: tuple[Goal, ...]
    """The other candidates, sorted."""
    rng: np.random.Generator
    """This attempt's own. Draw from nothing else, or the data will not be reproducible."""
    deterministic: bool
    """Whether to take the best action where it would otherwise sample one."""
    executed: Sequence[Action] = ()
    """This attempt's actions so far, as the noise left them. It grows with each step."""


class Decision(NamedTuple):
    """An action, with what else the actor can say about it."""

    action: Action
    scores: np.ndarray | None = None
    """One for each discrete action, higher for a better one. Noise takes the second best from them.

    Where an action is several choices, one for each option of the first, then of the second, and so on.
    """
    goal: Goal = None
    """The candidate that it really wants now, if that is not yet the episode's goal."""


Decide = Callable[[State], Action | Decision]


class Actor(Protocol):
    def start(self, briefing: Briefing) -> Decide:
        """Called once for each attempt. Returns the function from a state to the action to take in it."""


@dataclass(frozen=True)
class PolicyActor:
    """A policy as an actor. It finds its goal in the state, or was trained on that goal alone."""

    policy: Policy

    def start(self, briefing: Briefing) -> Decide:
        self.policy.reset()
        rng = None if briefing.deterministic else briefing.rng
        note_executed = getattr(self.policy, "note_executed", None)

        def decide(state: State) -> Decision:
            if note_executed and briefing.executed:
                note_executed(briefing.executed[-1])
            return Decision(*self.policy.decide(state, rng))

        return decide
