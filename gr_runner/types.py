"""Episodes, views, goals and policies, as all parts of gr_runner and your own classes exchange them."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gr_runner.tools.files import json_digest, slug

_LONGEST_SLUG_OF_TEXT = 60

Goal: TypeAlias = int | tuple[float, ...] | str | None
"""A number such as a parking spot's, the coordinates of a cell or a point, or text: a name, or a planning goal's facts.

None leaves the goal to the environment.
"""

Vocabulary: TypeAlias = tuple[str, ...]
"""The name of each action number, from 0."""

States: TypeAlias = np.ndarray | dict[str, np.ndarray]
"""States stacked along the first axis."""

State: TypeAlias = np.ndarray | dict[str, np.ndarray]
"""What a simulator returns at one step; Gymnasium calls it an observation. In a Discrete space it is a number."""

Action: TypeAlias = np.ndarray | np.integer | int

Index: TypeAlias = int | slice | np.ndarray | list[int]

Json: TypeAlias = dict[str, Any]
"""A section of a config or of a stored file. Its values are checked where they are used."""


def goal_json(goal: Goal) -> str:
    """A goal as it is written in files: `(5, 5)` gives `[5, 5]`."""
    return json.dumps(goal, ensure_ascii=False)


def goal_of(parsed: Goal | list[float]) -> Goal:
    """The goal that parsed JSON or YAML stands for. Those have a list where a goal has a tuple."""
    return tuple(parsed) if isinstance(parsed, list) else parsed


def goal_from_json(text: str) -> Goal:
    """Undoes `goal_json`."""
    return goal_of(json.loads(text))


def goal_numbers(goal: Goal) -> list[float]:
    """A goal's numbers as floats. `(1, 0)` and `(1.0, -0.0)` give the same. Text and None have no numbers."""
    return [] if goal is None or isinstance(goal, str) else [float(value) + 0.0 for value in np.atleast_1d(goal)]


def goal_identity(goal: Goal) -> list[float] | str | None:
    """What stands for a goal in hashes and in the names of random streams."""
    return goal if goal is None or isinstance(goal, str) else goal_numbers(goal)


def goal_label(goal: Goal) -> str:
    """A goal as messages and figures show it: its text, its numbers in JSON, or `free` for None."""
    if isinstance(goal, str):
        return goal
    return "free" if goal is None else goal_json(goal)


def goal_slug(goal: Goal) -> str:
    """A goal's label in a form that suits file names and metric names. A digest keeps altered texts apart."""
    if not isinstance(goal, str):
        return slug(goal_label(goal))
    safe = slug(goal[:_LONGEST_SLUG_OF_TEXT])
    return safe if safe == goal else f"{safe}-{json_digest(goal)[:8]}"


def canonical(goals: Iterable[Goal]) -> list[Goal]:
    """The goals sorted by their numbers or text, so that the order in which a user listed them has no effect."""
    return sorted(goals, key=lambda goal: (goal_numbers(goal), goal if isinstance(goal, str) else ""))


def goal_changes(step_goals: Sequence[Goal]) -> list[tuple[int, Goal]]:
    """Each goal of an episode, with the step from which it is held."""
    return [(step, goal) for step, goal in enumerate(step_goals) if step == 0 or goal != step_goals[step - 1]]


def state_parts(states: States) -> dict[str, np.ndarray]:
    """The entries of a dict of states. A plain array counts as one entry, whose key is empty."""
    return states if isinstance(states, dict) else {"": states}


def map_states(function: Callable[[np.ndarray], np.ndarray], states: States) -> States:
    """Applies a function to an array of states, or to each entry of a dict of them."""
    if isinstance(states, dict):
        return {key: function(values) for key, values in states.items()}
    return function(states)


def take_states(states: States, index: Index) -> States:
    """Indexes the steps: `take_states(view.states, -1)` is a view's last state, whether or not that is a dict."""
    return map_states(lambda values: values[index], states)


def join_states(parts: Sequence[Any], join: Callable[[list[Any]], np.ndarray] = np.concatenate) -> States:
    """Concatenates batches of states, entry by entry. With `join=np.stack` it makes a batch of single states."""
    if isinstance(parts[0], dict):
        return {key: join([part[key] for part in parts]) for key in parts[0]}
    return join(list(parts))


def same_state(observation: State, recorded: State) -> bool:
    """Whether a simulator's observation equals a recorded state, in the entries and the dtypes that were recorded."""
    given = state_parts(observation)
    return all(np.array_equal(np.asarray(given[key], part.dtype), part) for key, part in state_parts(recorded).items())


def count_states(states: States) -> int:
    """The number of steps along the first axis."""
    return len(next(iter(states.values())) if isinstance(states, dict) else states)


def state_matrix(states: States) -> np.ndarray:
    """The states as one (steps, features) array: the `observation` entry, or else all but `desired_goal`."""
    if not isinstance(states, dict):
        return states.reshape(len(states), -1)
    keys = ["observation"] if "observation" in states else sorted(set(states) - {"desired_goal"})
    return np.hstack([states[key].reshape(len(states[key]), -1) for key in keys])


class TaskTexts(NamedTuple):
    """A planning task in PDDL. The problem gives the objects and the initial state, and its goal is ignored."""

    domain: str
    problem: str


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode of T steps. It needs its T+1 states or its T actions, and whatever was not recorded is None.

    Attributes:
        states: T+1 rows, or a dict of such arrays. Given None, it holds an array of T+1 rows and no columns.
        policy_actions: T rows: what the actor chose, before noise.
        actions: T rows: what the simulator got. Given names, it holds their numbers in `vocabulary`.
        rewards: T numbers.
        terminated, truncated: How the episode ended, in Gymnasium's terms.
        success: Whether it reached its goal. None where the environment has no such notion.
        goal: The goal that it ends with.
        reset_seed: The seed that the simulator was reset with.
        number: Its place among the episodes toward this goal, from 0.
        attempts: How many episodes were played to get this one.
        times: T+1 rising times, in seconds. An episode of actions alone may give T times, and they may be equal.
        name, subject: What the episode is called, and who made it.
        candidates: The goals that it chose among, if not all of the dataset's.
        step_goals: The goal held at each of the T+1 states, if that changes.
        vocabulary: The name of each action number, if actions have names.
        task: The planning task that it is in, if it was read from a problem file.
        problem: Names its problem, in a dataset of several. A recognizer learns only from episodes of the same problem.

    Example:
        >>> walk = Trajectory(np.linspace((0, 0), (8, 1), 30), goal=(8, 1), subject="ana")
        >>> len(walk)
        29
        >>> case = Trajectory(None, actions=["pour", "boil", "pour"], goal="tea")
        >>> case.has_states, case.actions, case.action_names
        (False, array([1, 0, 1]), ('pour', 'boil', 'pour'))
    """

    states: States
    policy_actions: np.ndarray | None = None
    actions: np.ndarray | None = None
    rewards: np.ndarray | None = None
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None
    goal: Goal = None
    reset_seed: int | None = None
    number: int = 0
    attempts: int = 1
    times: np.ndarray | None = None
    name: str | None = None
    subject: str | None = None
    candidates: Sequence[Goal] | None = None
    step_goals: Sequence[Goal] | None = None
    vocabulary: Vocabulary | None = field(default=None, repr=False)
    task: TaskTexts | None = field(default=None, repr=False)
    problem: str | None = None

    if TYPE_CHECKING:  # The constructor takes more than the fields hold, since `__post_init__` converts it.

        def __init__(
            self,
            states: States | None,
            policy_actions: ArrayLike | None = None,
            actions: ArrayLike | None = None,
            *fields_in_order: Any,
            goal: Goal = None,
            **fields: Any,
        ) -> None: ...

    def __post_init__(self) -> None:
        if isinstance(self.actions, str):
            raise ValueError(f"A trajectory takes a list of actions, as in actions=[{self.actions!r}]")
        if self.actions is not None and isinstance(next(iter(self.actions), None), str):
            self._number_actions(list(self.actions))
        if self.states is None:
            if self.actions is None:
                raise ValueError("A trajectory needs states, or else actions, as in actions=['boil', 'pour']")
            object.__setattr__(self, "states", np.empty((len(self.actions) + 1, 0)))
            if self.times is not None and len(self.times) == len(self.actions):
                object.__setattr__(self, "times", np.append(self.times, np.asarray(self.times)[-1:]))
        states = count_states(self.states)
        if states < 2 or any(len(part) != states for part in state_parts(self.states).values()):
            counts = sorted({len(part) for part in state_parts(self.states).values()})
            raise ValueError(f"A trajectory needs T+1 states, with T > 0, in each of its entries; got {counts}")
        for_each_step = dict.fromkeys(("policy_actions", "actions", "rewards"), states - 1)
        for name, wanted in {**for_each_step, "times": states, "step_goals": states}.items():
            values = getattr(self, name)
            if values is not None and len(values) != wanted:
                raise ValueError(f"A trajectory with T+1 states = {states} needs {wanted} {name}; got {len(values)}")

    def _number_actions(self, names: list[str]) -> None:
        if bad := [name for name in names if not isinstance(name, str) or not name.strip()]:
            raise ValueError(f"Every action of a trajectory with named actions must be a name, and one is {bad[0]!r}")
        number_of = {name: number for number, name in enumerate(sorted(set(map(str, names))))}
        object.__setattr__(self, "actions", np.array([number_of[name] for name in names], np.int64))
        object.__setattr__(self, "vocabulary", tuple(number_of))

    def __len__(self) -> int:
        return count_states(self.states) - 1

    @property
    def action_names(self) -> tuple[str, ...] | None:
        """The name of each step's action. None unless actions have names."""
        return _names_of(self.actions, self.vocabulary)

    @property
    def has_states(self) -> bool:
        """False for an episode of actions alone."""
        return any(np.size(part) for part in state_parts(self.states).values())

    @property
    def total_reward(self) -> float | None:
        """The undiscounted return. None if no rewards were recorded."""
        return None if self.rewards is None else float(self.rewards.sum())

    def goal_at(self, step: int) -> Goal:
        """The right answer to a view that ends at this step."""
        return self.goal if self.step_goals is None else self.step_goals[step]


@dataclass(frozen=True, eq=False)
class Observation:
    """A view: the steps of an episode that an observer saw. It never holds the goal, and its arrays are read-only.

    Attributes:
        states: A row for each step, or a dict of such arrays. None if states are not observed.
        actions: The action taken in each of those states. None if actions are not observed.
        steps: The number of each step in its episode. With `observe.step_numbers=false` it is just 0, 1, 2 and so on.
        times: The time of each step, if the episode has times and step numbers are observed.
        vocabulary: The name of each action number, if actions have names. `action_names` looks them up.

    Example:
        >>> view = Observation(states=np.zeros((3, 2)), actions=np.ones((3, 1)), steps=np.array([0, 4, 5]))
        >>> len(view), view.flatten().shape
        (3, (3, 3))
    """

    states: States | None
    actions: np.ndarray | None
    steps: np.ndarray
    times: np.ndarray | None = None
    vocabulary: Vocabulary | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("states", "actions", "steps", "times"):  # A user who writes a view by hand may give lists.
            if isinstance(given := getattr(self, name), list | tuple | range):
                object.__setattr__(self, name, np.array(given))
        if isinstance(self.states, dict) and any(isinstance(part, list) for part in self.states.values()):
            object.__setattr__(self, "states", {key: np.asarray(part) for key, part in self.states.items()})
        states = {} if self.states is None else state_parts(self.states)
        if "desired_goal" in states:
            raise ValueError("An observation must not carry desired_goal")
        for array in (*states.values(), self.actions, self.steps, self.times):
            if array is not None:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def action_names(self) -> tuple[str, ...] | None:
        """The name of each step's action. None unless actions are observed and have names."""
        return _names_of(self.actions, self.vocabulary)

    def flatten(self) -> np.ndarray:
        """The view as one (steps, features) array. Each row has a step's state, and then its action."""
        parts = [] if self.states is None else [state_matrix(self.states)]
        if self.actions is not None:
            parts.append(self.actions.reshape(len(self), -1))
        return np.hstack(parts)


def part_of(observation: Observation, index: Index) -> Observation:
    """The view that has only some of these steps: `part_of(view, slice(5))` keeps the first five."""
    return Observation(
        states=None if observation.states is None else take_states(observation.states, index),
        actions=None if observation.actions is None else observation.actions[index],
        steps=observation.steps[index],
        times=None if observation.times is None else observation.times[index],
        vocabulary=observation.vocabulary,
    )


def join_views(views: Sequence[Observation]) -> Observation:
    """The steps of several views, one after another. Any states, actions or times that one view lacks are left out."""
    joined: Json = {}
    for name in ("states", "actions", "steps", "times"):
        parts = [getattr(view, name) for view in views]
        joined[name] = None if any(part is None for part in parts) else join_states(parts)
    return Observation(**joined, vocabulary=views[-1].vocabulary)


def _names_of(actions: np.ndarray | None, vocabulary: Vocabulary | None) -> tuple[str, ...] | None:
    if actions is None or vocabulary is None:
        return None
    return tuple(vocabulary[number] for number in np.ravel(actions).tolist())


def renumbering(old: Sequence[str], number_of: Mapping[str, int]) -> np.ndarray:
    """The array that, indexed with action numbers of `old`, gives the numbers of the same names in `number_of`."""
    return np.array([number_of[name] for name in old], np.int64)


class ContinuousActions(NamedTuple):
    """A policy's distribution in the environment's units. `mean` is also the action that it takes without sampling."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class DiscreteActions:
    """A policy's distribution over a finite set of actions."""

    probabilities: np.ndarray
    """(..., options). For an action that is several choices, (..., choices, options), padded with zeros."""


class Policy(Protocol):
    """A trained agent. It takes the simulator's own observations, and does any normalizing or stacking itself."""

    def reset(self) -> None:
        """Forgets the episode so far."""

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        """Returns an action, sampled with `rng` or else the likeliest, and each discrete action's score or None."""

    def action_distribution(self, observation: States) -> ContinuousActions | DiscreteActions:
        """The distribution of the next action, for one observation or for a batch."""
