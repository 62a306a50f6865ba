"""The actor protocol: an actor is briefed when an episode starts, and is then asked for an action in each state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from gr_runner.envs.domain import Domain
from gr_runner.types import Action, Goal, Policy, State


@dataclass(frozen=True)
class Briefing:
    """What an actor is told at the start of an attempt at an episode.

    Attributes:
        domain: The environment. `domain.goal_vector(goal)` gives a goal in the coordinates of `achieved_goal`.
        action_space: The space that every action must lie in. In a planning task, its `numbers()` are the actions that
            are applicable at present.
        goal: The goal to reach, or None in an environment without goals.
        others: The other candidate goals, sorted.
        rng: This attempt's generator. Draw from no other, or the data will not be reproducible.
        deterministic: Whether to take the best action instead of sampling one.
        executed: The actions executed so far, after noise. The episode loop appends to it at each step.
    """

    domain: Domain
    action_space: spaces.Space
    goal: Goal
    others: tuple[Goal, ...]
    rng: np.random.Generator
    deterministic: bool
    executed: Sequence[Action] = ()


class DeadEndError(Exception):
    """Raised in place of a decision, after the first step, by an actor that sees no way on. The attempt has failed."""


class Decision(NamedTuple):
    """An action, with optional details. An actor may return it in place of a bare action.

    Attributes:
        action: The action that the actor intends. Noise may replace it.
        scores: A score for each discrete action, higher for a better one, so that noise can slip to the second best.
            In a MultiDiscrete space, the scores of the first component's options come first, then the second's.
        goal: The candidate that the actor wants at this step, if it has yet to change its mind to the episode's goal.
            A view that ends at this step has this goal as its answer.

    Example:
        return Decision(action=2, scores=np.array([0.1, 0.3, 0.6]))
    """

    action: Action
    scores: np.ndarray | None = None
    goal: Goal = None


Decide = Callable[[State], Action | Decision]
"""A function from the current state to the next action. It lasts for one attempt, so it may keep a memory."""


class Actor(Protocol):
    """Whoever plays the episodes. A class needs only the method `start`, and need not inherit from this one.

    Example:
        class Straight:
            def start(self, briefing):
                target = briefing.domain.goal_vector(briefing.goal)
                return lambda state: (target - state["achieved_goal"]).clip(-1, 1)
    """

    def start(self, briefing: Briefing) -> Decide:
        """Begin one attempt. Returns the function that the episode loop calls with each state."""


@dataclass(frozen=True)
class PolicyActor:
    """An RL policy as an actor. The policy reads its goal from the state, or was trained on that goal alone."""

    policy: Policy

    def start(self, briefing: Briefing) -> Decide:
        self.policy.reset()
        rng = None if briefing.deterministic else briefing.rng
        # A policy whose input holds its earlier actions must see the ones that were executed, after noise.
        note_executed = getattr(self.policy, "note_executed", None)

        def decide(state: State) -> Decision:
            if note_executed and briefing.executed:
                note_executed(briefing.executed[-1])
            return Decision(*self.policy.decide(state, rng))

        return decide
