"""The records and protocols that every layer shares."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gr_runner.tools.files import slug

Goal: TypeAlias = int | tuple[float, ...] | None
"""A cell, a point or a parking spot. None stands for whatever the environment itself sets."""

States: TypeAlias = np.ndarray | dict[str, np.ndarray]
"""States stacked along the first axis."""

State: TypeAlias = np.ndarray | dict[str, np.ndarray]
"""What a simulator returns at one step; Gymnasium calls it an observation. In a Discrete space it is a number."""

Action: TypeAlias = np.ndarray | np.integer | int

Json: TypeAlias = dict[str, Any]
"""A section of a config or of a stored file. Its values are checked where they are used."""


def goal_json(goal: Goal) -> str:
    return json.dumps(goal)


def goal_of(parsed: Any) -> Goal:
    """From parsed JSON, where a tuple has become a list."""
    return tuple(parsed) if isinstance(parsed, list) else parsed


def goal_from_json(text: str) -> Goal:
    return goal_of(json.loads(text))


def goal_identity(goal: Goal) -> list[float] | None:
    """The same for a goal typed as [1, 0] or [1.0, -0.0]."""
    return None if goal is None else [float(value) + 0.0 for value in np.atleast_1d(goal)]


def goal_label(goal: Goal) -> str:
    return "free" if goal is None else goal_json(goal)


def goal_slug(goal: Goal) -> str:
    return slug(goal_label(goal))


def map_states(function: Callable[[np.ndarray], np.ndarray], states: States) -> States:
    if isinstance(states, dict):
        return {key: function(values) for key, values in states.items()}
    return function(states)


def take_states(states: States, index: Any) -> States:
    return map_states(lambda values: values[index], states)


def join_states(parts: Sequence[Any], join: Callable[[list[Any]], np.ndarray] = np.concatenate) -> States:
    if isinstance(parts[0], dict):
        return {key: join([part[key] for part in parts]) for key in parts[0]}
    return join(list(parts))


def same_state(observation: Any, recorded: Any) -> bool:
    if isinstance(recorded, dict):
        return all(same_state(observation[key], value) for key, value in recorded.items())
    return bool(np.array_equal(np.asarray(observation, dtype=recorded.dtype), recorded))


def count_states(states: States) -> int:
    return len(next(iter(states.values())) if isinstance(states, dict) else states)


def state_matrix(states: States) -> np.ndarray:
    """(steps, features): the `observation` entry where there is one, else every entry but the goal."""
    if not isinstance(states, dict):
        return states.reshape(len(states), -1)
    keys = ["observation"] if "observation" in states else sorted(set(states) - {"desired_goal"})
    return np.hstack([states[key].reshape(len(states[key]), -1) for key in keys])


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode of T steps: T+1 raw states, and T of everything else."""

    states: States
    policy_actions: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    truncated: bool
    success: bool | None
    goal: Goal
    reset_seed: int
    number: int = 0
    attempts: int = 1

    def __post_init__(self) -> None:
        lengths = {count_states(self.states) - 1, len(self.policy_actions), len(self.actions), len(self.rewards)}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"A trajectory needs T+1 states and T actions and rewards, T > 0; got {lengths}")

    def __len__(self) -> int:
        return len(self.actions)


@dataclass(frozen=True, eq=False)
class Observation:
    """What an observer saw of an episode. A channel that is not observed is None. The arrays are read-only."""

    states: States | None
    actions: np.ndarray | None
    steps: np.ndarray

    def __post_init__(self) -> None:
        states = list(self.states.values()) if isinstance(self.states, dict) else [self.states]
        if isinstance(self.states, dict) and "desired_goal" in self.states:
            raise ValueError("An observation must not carry desired_goal")
        for array in (*states, self.actions, self.steps):
            if array is not None:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.steps)

    def flatten(self) -> np.ndarray:
        """(steps, features): each step's state, then its action."""
        parts = [] if self.states is None else [state_matrix(self.states)]
        if self.actions is not None:
            parts.append(self.actions.reshape(len(self), -1))
        return np.hstack(parts)


class ContinuousActions(NamedTuple):
    """In the environment's units. `mean` is the action taken without sampling; `std` is that of sampled ones."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class DiscreteActions:
    probabilities: np.ndarray


class Policy(Protocol):
    """Takes raw observations, and owns whatever it does to them."""

    def reset(self) -> None:
        """Forget the episode so far."""

    def decide(self, observation: Any, rng: np.random.Generator | None) -> tuple[Any, np.ndarray | None]:
        """The action (sampled with `rng`, the mode without), and a score for each action if they are discrete."""

    def action_distribution(self, observation: Any) -> ContinuousActions | DiscreteActions:
        """For one observation or a batch."""
