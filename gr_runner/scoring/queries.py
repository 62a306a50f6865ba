"""A dataset's views and their answers. Views are cut when they are asked for, so that they never all exist at once."""

from collections.abc import Callable, Sequence
from typing import overload

import numpy as np

from gr_runner.dataset.reader import Dataset
from gr_runner.observer.sensors import FalseReadings
from gr_runner.scoring.protocol import allowed_goals
from gr_runner.types import Goal, Observation, States, join_states, take_states

Cell = tuple[str, float]
"""A mode and a fraction."""

OUTSIDE = -1
"""In place of a column, for a true goal that is no candidate."""


class Queries:
    """One row for each view, in the order of `Dataset.queries`."""

    def __init__(self, dataset: Dataset, candidates: list[Goal]) -> None:
        self._observer = observer = dataset.observer
        self._column_of = {goal: column for column, goal in enumerate(candidates)}
        self._allowed = allowed_goals(dataset, candidates)
        self._watched: list[Observation] = []
        self._kept_steps: list[np.ndarray] = []
        self.step_truths: list[np.ndarray] = []
        """For each episode, the column of the goal held at each step."""
        self.cells: list[Cell] = []
        self.goals: list[Goal] = []
        """The goal held at each view's last step."""
        false_readings, episodes = FalseReadings(dataset), []
        for episode, trajectory in enumerate(dataset):
            self._watched.append(observer.watch(trajectory, false_readings))
            if trajectory.step_goals is None:
                self.step_truths.append(np.full(len(trajectory), self._column(episode, trajectory.goal)))
            else:
                self.step_truths.append(np.array([self._column(episode, g) for g in trajectory.step_goals[:-1]]))
            for mode, fraction, steps in observer.selections(trajectory):
                episodes.append(episode)
                self.cells.append((mode, fraction))
                self.goals.append(trajectory.goal_at(steps[-1]))
                self._kept_steps.append(steps)
        self.episodes = np.array(episodes)
        self.last_steps = np.array([steps[-1] for steps in self._kept_steps])
        self.truth = np.array([self._column(*pair) for pair in zip(episodes, self.goals, strict=True)])
        self.lengths = np.array([len(whole) for whole in self._watched])
        """Of each episode."""

    def __len__(self) -> int:
        return len(self.episodes)

    def _column(self, episode: int, goal: Goal) -> int:
        column = self._column_of.get(goal, OUTSIDE)
        return column if self._allowed is None or self._allowed[episode, column] else OUTSIDE

    def allowed(self, episodes: np.ndarray) -> np.ndarray | None:
        """(episodes, goals): the candidates of each. None if all episodes have all."""
        return None if self._allowed is None else self._allowed[episodes]

    def views(self, rows: np.ndarray) -> Sequence[Observation]:
        return _OnDemand(len(rows), lambda n: self._cut(self.episodes[rows[n]], self._kept_steps[rows[n]]))

    def prefixes(self, episodes: np.ndarray, last_steps: np.ndarray) -> Sequence[Observation]:
        return _OnDemand(len(episodes), lambda n: self._cut(episodes[n], np.arange(last_steps[n] + 1)))

    def last_states(self) -> States:
        """Of each view. The observer must see states."""
        starts = np.cumsum(self.lengths) - self.lengths
        every_state = join_states([whole.states for whole in self._watched])
        return take_states(every_state, starts[self.episodes] + self.last_steps)

    def _cut(self, episode: int, steps: np.ndarray) -> Observation:
        return self._observer.cut(self._watched[episode], steps)


class _OnDemand(Sequence[Observation]):
    def __init__(self, count: int, make: Callable[[int], Observation]) -> None:
        self._numbers, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Observation: ...
    @overload
    def __getitem__(self, index: slice) -> list[Observation]: ...
    def __getitem__(self, index: int | slice) -> Observation | list[Observation]:
        if isinstance(index, slice):
            return [self._make(number) for number in self._numbers[index]]
        return self._make(self._numbers[index])
