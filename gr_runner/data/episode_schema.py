"""Checks episodes that no run recorded against one another, and against their environment if they have one."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from gymnasium import spaces

from gr_runner.config.goal_limit import check_goal_count
from gr_runner.data.tables import step_columns
from gr_runner.envs.domain import Domain, describe_domain
from gr_runner.envs.spaces import Categorical, Choices, parts_of, space_to_json, without_keys
from gr_runner.errors import UserError, did_you_mean
from gr_runner.types import Goal, Json, States, Trajectory, Vocabulary, canonical, goal_label, renumbering, state_parts

_SCALAR = spaces.Box(-np.inf, np.inf, (), np.float64)


class EpisodeSchema:
    """The fields, spaces and goals that all episodes share. The environment sets them, or else the first episode."""

    def __init__(
        self, domain: Domain, goals: Sequence[Goal] | Mapping[str, Goal] | None, has_simulator_spaces: bool = True
    ) -> None:
        """`goals` may be None for those of the episodes. Tracks hold positions alone, so they lack simulator spaces."""
        self.domain = domain
        self._has_simulator = has_simulator_spaces and not domain.is_placeholder
        self._names = _distinct_names(goals) if isinstance(goals, Mapping) else None
        listed = goals.values() if isinstance(goals, Mapping) else goals
        check_goals = domain.distinct_goals if domain.is_placeholder else domain.check_goals
        checked = [] if listed is None else check_goals([_plain(goal) for goal in listed], "goals")
        self._goals, self._goals_are_fixed = {goal: goal for goal in checked}, goals is not None
        self._counts: Counter[Goal] = Counter()
        self._columns: list[str] | None = None
        self._state_space: spaces.Space | None = None
        self._action_space: spaces.Space | None = None
        self._vocabulary: Vocabulary | None = None
        self._number_of: dict[str, int] = {}
        if self._has_simulator:
            with domain.make() as env:
                self._state_space, self._action_space = env.observation_space, env.action_space
            self._vocabulary = domain.vocabulary()
            self._number_of = {name: number for number, name in enumerate(self._vocabulary or ())}

    def collect_vocabulary(self, episodes: Sequence[Trajectory]) -> None:
        """Numbers the episodes' action names, unless a simulator does. Call it before `checked`."""
        if self._has_simulator:
            return
        # A reader gives all of its episodes one vocabulary, which is then read only once.
        distinct = {id(names): names for episode in episodes if (names := getattr(episode, "vocabulary", None))}
        sorted_names = tuple(sorted({name for names in distinct.values() for name in names}))
        self._vocabulary = next((names for names in distinct.values() if names == sorted_names), sorted_names)
        self._number_of = {name: number for number, name in enumerate(sorted_names)}
        self._action_space = spaces.Discrete(len(sorted_names))

    def checked(self, episode: int, given: Trajectory) -> Trajectory:
        """The episode in the dataset's dtypes, and with its number. Raises UserError if it does not fit."""
        if not isinstance(given, Trajectory):
            raise UserError(f"Episode {episode} is a {type(given).__name__}. Give a gr_runner.Trajectory.")
        try:
            trajectory = self._converted(given)
            labels = [name for name in ("task", "problem") if getattr(trajectory, name) is not None]
            columns = [*step_columns(0, trajectory), *labels]
            self._columns = self._columns or columns
            if columns != self._columns:
                differing = ", ".join(sorted(set(columns) ^ set(self._columns)))
                raise ValueError(f"it differs from the first in having {differing}. Give that for all or for none.")
        except ValueError as error:
            raise UserError(f"Episode {episode}{f' ({given.name})' if given.name else ''}: {error}") from None
        return trajectory

    def _converted(self, given: Trajectory) -> Trajectory:
        step_goals = None if given.step_goals is None else [self._goal(goal) for goal in given.step_goals]
        goal = step_goals[-1] if step_goals and given.goal is None else self._goal(given.goal)
        if step_goals and step_goals[-1] != goal:
            raise ValueError(f"its goal must be the last of its step_goals, which is {goal_label(step_goals[-1])}.")
        times = None if given.times is None else _cast("times", given.times, _SCALAR)
        if times is not None:
            rises = np.diff(times) > 0 if given.has_states else np.diff(times) >= 0  # Events may share a time.
            if not rises.all():
                raise ValueError(f"its times must rise, and do not at state {np.argmin(rises) + 1}.")
        if given.candidates is not None and not len(given.candidates):
            raise ValueError("its list of candidates is empty. Give None for all the goals.")
        self._counts[goal] += 1
        return dataclasses.replace(
            given,
            states=self._states(given.states),
            actions=self._actions("actions", self._renumbered(given.actions, given.vocabulary)),
            policy_actions=self._actions("policy_actions", self._renumbered(given.policy_actions, given.vocabulary)),
            vocabulary=self._vocabulary,
            rewards=None if given.rewards is None else _cast("rewards", given.rewards, _SCALAR),
            terminated=bool(given.terminated),
            truncated=bool(given.truncated),
            success=None if given.success is None else bool(given.success),
            goal=goal,
            number=self._counts[goal] - 1,
            times=times,
            name=None if given.name is None else str(given.name),
            subject=None if given.subject is None else str(given.subject),
            problem=None if given.problem is None else str(given.problem),
            candidates=None if given.candidates is None else [self._goal(other) for other in given.candidates],
            step_goals=step_goals if step_goals and len(set(step_goals)) > 1 else None,
        )

    def _goal(self, given: Goal) -> Goal:
        if given is None:
            raise ValueError("it has no goal. Give the one that it ends with.")
        try:
            goal = self.domain.check_goal(_plain(given))
        except ValueError as error:
            raise ValueError(f"the goal {given!r} {error}") from None
        if goal not in self._goals and self._goals_are_fixed:
            raise ValueError(f"the goal {goal_label(goal)} is not among `goals`. Add it there.")
        if isinstance(goal, str) != isinstance(next(iter(self._goals), goal), str):
            raise ValueError(f"its goal is {goal!r}, and another is {next(iter(self._goals))!r}. Name all, or none.")
        return self._goals.setdefault(goal, goal)

    def _states(self, given: States) -> States:
        parts = {key: np.asarray(values) for key, values in state_parts(given).items()}
        if self._state_space is None or (self._columns is None and not any(part.size for part in parts.values())):
            boxes: dict[str, spaces.Space] = {key: _box_for(values) for key, values in parts.items()}
            self._state_space = boxes[""] if "" in boxes else spaces.Dict(boxes)
        elif self._columns is None:  # What observers never see may be left out.
            self._state_space = without_keys(self._state_space, set(self.domain.hidden_keys()) - set(parts))
        wanted = parts_of(self._state_space)
        if set(parts) != set(wanted):
            forms = ["an array" if "" in keys else f"a dict of {sorted(keys)}" for keys in (wanted, parts)]
            raise ValueError(f"its states must be {forms[0]}, and are {forms[1]}.")
        fitted = {key: _cast(f"states {key}".strip(), parts[key], space) for key, space in wanted.items()}
        return fitted.get("", fitted)

    def _renumbered(self, actions: np.ndarray | None, own: Vocabulary | None) -> np.ndarray | None:
        """Takes actions from the numbers of the episode's `own` vocabulary to those of the dataset's."""
        if actions is None or own is self._vocabulary or (own is None and self._has_simulator):
            return actions
        if self._has_simulator and self._vocabulary is None:
            raise ValueError(f"its actions are names, and those of env={self.domain.name} are {self._action_space}.")
        if own is None or self._vocabulary is None:
            raise ValueError("it differs from the first in having names for its actions. Name all, or none.")
        names = [self.domain.canonical_action(name) for name in own]
        if unknown := [name for name in names if name not in self._number_of]:
            advice = did_you_mean(unknown[0], self._vocabulary)
            raise ValueError(f"env={self.domain.name} has no action {unknown[0]!r}.{advice}")
        return renumbering(names, self._number_of)[_cast("actions", actions, spaces.Discrete(len(own)))]

    def _actions(self, field: str, given: np.ndarray | None) -> np.ndarray | None:
        if given is None:
            return None
        values, space = np.asarray(given), self._action_space
        if not self._has_simulator and self._vocabulary is None:
            are_choices = values.ndim == 1 and values.dtype.kind in "iu"
            if are_choices and (space is None or isinstance(space, spaces.Discrete)):
                space = spaces.Discrete(max(int(values.max()) + 1, int(space.n) if space else 1))
            self._action_space = space = space or _box_for(values.reshape(len(values), -1))
        assert space is not None
        return _cast(field, values[:, None] if values.ndim == 1 and space.shape == (1,) else values, space)

    def describe(self) -> Json:
        """Entries for the manifest, once all episodes have been seen."""
        assert self._state_space is not None
        goals, names = list(self._goals), self._names
        if self.domain.is_placeholder and names is None and isinstance(goals[0], str):
            check_goal_count(len(goals), "The dataset")
            goals = goals if self._goals_are_fixed else canonical(goals)
            names = list(map(str, goals))
        return {
            "spaces": {
                "observation": space_to_json(self._state_space),
                "action": None if self._action_space is None else space_to_json(self._action_space),
            },
            "goals": goals,
            "goal_names": names,
            "environment": None if self.domain.is_placeholder else describe_domain(self.domain),
            "actor": {"name": "unknown"},
            "model_key": None,
            "model_keys": {},
        }


def _distinct_names(given: Iterable[object]) -> list[str]:
    names = [str(name) for name in given]
    if len({name.strip().casefold() for name in names} - {""}) < len(names):
        raise UserError("The goals' names must not be empty, and must differ in more than their letter case.")
    return names


def _plain(goal: object) -> object:
    """Turns NumPy's numbers and arrays into Python's."""
    if isinstance(goal, tuple | list):
        return [_plain(value) for value in goal]
    return goal.tolist() if isinstance(goal, np.ndarray | np.generic) else goal


def _box_for(values: np.ndarray) -> spaces.Box:
    """Whole numbers become floats, since a later episode may hold fractions. Images stay bytes."""
    if values.dtype == np.uint8:
        return spaces.Box(0, 255, values.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, values.shape[1:], np.float32 if values.dtype == np.float32 else np.float64)


def _cast(field: str, given: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Rows of values in the space's dtype. The bounds of a Box are not enforced."""
    values = np.asarray(given)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"its {field} must be numbers, and are {values.dtype}.")
    if values.shape[1:] != space.shape:
        raise ValueError(f"each of its {field} must have the shape {space.shape}, and has {values.shape[1:]}.")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(space.dtype)
    is_right = np.isfinite(cast) if cast.dtype.kind == "f" else cast == values
    if isinstance(space, Categorical):
        is_right &= Choices.of(space).known(cast).reshape(cast.shape)
    if not is_right.all():
        row = int(np.argwhere(~is_right)[0, 0])
        wanted = "finite" if cast.dtype.kind == "f" else f"in {space}"
        raise ValueError(f"its {field} must be {wanted}, and row {row} is {values[row]}.")
    return cast
