"""The records and protocols that every layer shares."""

import json
from collections.abc import Callable, Iterable, Sequence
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

Index: TypeAlias = int | slice | np.ndarray | list[int]

Json: TypeAlias = dict[str, Any]
"""A section of a config or of a stored file. Its values are checked where they are used."""


def goal_json(goal: Goal) -> str:
    return json.dumps(goal)


def goal_of(parsed: Goal | list[float]) -> Goal:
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


def canonical(goals: Iterable[Goal]) -> list[Goal]:
    """An order that says nothing about how the user listed them."""
    return sorted(goals, key=lambda goal: goal_identity(goal) or [])


def state_parts(states: States) -> dict[str, np.ndarray]:
    """A dict's entries; an array under the empty key."""
    return states if isinstance(states, dict) else {"": states}


def map_states(function: Callable[[np.ndarray], np.ndarray], states: States) -> States:
    if isinstance(states, dict):
        return {key: function(values) for key, values in states.items()}
    return function(states)


def take_states(states: States, index: Index) -> States:
    if isinstance(states, dict):
        return {key: _rows(values, index) for key, values in states.items()}
    return _rows(states, index)


def _rows(values: np.ndarray, index: Index) -> np.ndarray:
    """`take` is several times quicker than indexing with an array, which tells over many views."""
    if isinstance(index, np.ndarray) and index.dtype.kind == "i" and isinstance(values, np.ndarray):
        return values.take(index, axis=0)
    return values[index]


def join_states(parts: Sequence[Any], join: Callable[[list[Any]], np.ndarray] = np.concatenate) -> States:
    if isinstance(parts[0], dict):
        return {key: join([part[key] for part in parts]) for key in parts[0]}
    return join(list(parts))


def same_state(observation: State, recorded: State) -> bool:
    given = state_parts(observation)
    return all(np.array_equal(np.asarray(given[key], part.dtype), part) for key, part in state_parts(recorded).items())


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
    """One episode of T steps. It needs only its T+1 states, or its T actions; what was not recorded is None."""

    states: States
    """Give None for an episode of actions alone. It then holds an array of T+1 rows and no columns."""
    policy_actions: np.ndarray | None = None
    """(T, ...): what the actor chose, before noise."""
    actions: np.ndarray | None = None
    """(T, ...): what the simulator got."""
    rewards: np.ndarray | None = None
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None
    goal: Goal = None
    """The goal that it ends with."""
    reset_seed: int | None = None
    number: int = 0
    """Among the episodes toward this goal."""
    attempts: int = 1
    times: np.ndarray | None = None
    """(T+1,): when each state was seen, in seconds."""
    name: str | None = None
    subject: str | None = None
    """Who made it."""
    candidates: Sequence[Goal] | None = None
    """The goals that it chose among, if not all of the dataset's."""
    step_goals: Sequence[Goal] | None = None
    """The goal held at each of the T+1 states, if it changes."""

    def __post_init__(self) -> None:
        if self.states is None:
            if self.actions is None:
                raise ValueError("A trajectory needs states, or else actions, as in Trajectory(None, actions=[0, 2])")
            object.__setattr__(self, "states", np.empty((len(self.actions) + 1, 0)))
        states = count_states(self.states)
        if states < 2 or any(len(part) != states for part in state_parts(self.states).values()):
            counts = sorted({len(part) for part in state_parts(self.states).values()})
            raise ValueError(f"A trajectory needs T+1 states, with T > 0, in each of its entries; got {counts}")
        for_each_step = dict.fromkeys(("policy_actions", "actions", "rewards"), states - 1)
        for field, wanted in {**for_each_step, "times": states, "step_goals": states}.items():
            values = getattr(self, field)
            if values is not None and len(values) != wanted:
                raise ValueError(f"A trajectory with T+1 states = {states} needs {wanted} {field}; got {len(values)}")

    def __len__(self) -> int:
        return count_states(self.states) - 1

    @property
    def has_states(self) -> bool:
        return any(np.size(part) for part in state_parts(self.states).values())

    @property
    def total_reward(self) -> float | None:
        return None if self.rewards is None else float(self.rewards.sum())

    def goal_at(self, step: int) -> Goal:
        """The right answer to a view that ends at this step."""
        return self.goal if self.step_goals is None else self.step_goals[step]


@dataclass(frozen=True, eq=False)
class Observation:
    """A view: what an observer saw of an episode. What is not observed is None. The arrays are read-only."""

    states: States | None
    actions: np.ndarray | None
    steps: np.ndarray
    """The number of each kept step in its episode."""
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        states = {} if self.states is None else state_parts(self.states)
        if "desired_goal" in states:
            raise ValueError("An observation must not carry desired_goal")
        for array in (*states.values(), self.actions, self.steps, self.times):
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


def part_of(observation: Observation, index: Index) -> Observation:
    """Some of its rows."""
    return Observation(
        states=None if observation.states is None else take_states(observation.states, index),
        actions=None if observation.actions is None else observation.actions[index],
        steps=observation.steps[index],
        times=None if observation.times is None else observation.times[index],
    )


class ContinuousActions(NamedTuple):
    """In the environment's units. `mean` is the action taken without sampling; `std` is that of sampled ones."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class DiscreteActions:
    probabilities: np.ndarray
    """(..., options). For an action that is several choices, (..., choices, options), padded with zeros."""


class Policy(Protocol):
    """Takes raw observations, and owns whatever it does to them."""

    def reset(self) -> None:
        """Forget the episode so far."""

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        """The action (sampled with `rng`, the mode without), and a score for each action if they are discrete."""

    def action_distribution(self, observation: States) -> ContinuousActions | DiscreteActions:
        """For one observation or a batch."""
