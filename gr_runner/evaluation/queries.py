"""A dataset's views and their answers. Views are cut when they are asked for, so that they never all exist at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import overload

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.data.view_cache import ViewCache
from gr_runner.evaluation.checks import allowed_goals
from gr_runner.recognition.prepared import QUERIES_PER_CALL, PreparedRecognizer
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, States, join_states, take_states

Cell = tuple[str, float]
"""A mode and a fraction."""

OUTSIDE = -1
"""In place of a column, for a true goal that is no candidate."""


class Queries:
    """One row for each view, in the order of `Dataset.queries`."""

    def __init__(self, dataset: Dataset, candidates: list[Goal]) -> None:
        observer = dataset.observer
        self._column_of = {goal: column for column, goal in enumerate(candidates)}
        self._allowed = allowed_goals(dataset, candidates)
        self._cache = ViewCache(observer, dataset.full_view)
        self._kept_steps: list[np.ndarray] = []
        self.step_truths: list[np.ndarray] = []
        """For each episode, the column of the goal held at each step."""
        self.cells: list[Cell] = []
        self.goals: list[Goal] = []
        """The goal held at each view's last step."""
        episodes = []
        for episode, trajectory in enumerate(dataset):
            self._cache.full_view(episode)  # Cached while its part of the file is at hand.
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
        self._counts = np.array([len(steps) for steps in self._kept_steps])
        self.truth = np.array([self._column(*pair) for pair in zip(episodes, self.goals, strict=True)])
        self.lengths = np.array([len(truths) for truths in self.step_truths])
        """Of each episode."""

    def __len__(self) -> int:
        return len(self.episodes)

    def _column(self, episode: int, goal: Goal) -> int:
        column = self._column_of.get(goal, OUTSIDE)
        return column if self._allowed is None or self._allowed[episode, column] else OUTSIDE

    def allowed(self, episodes: np.ndarray) -> np.ndarray | None:
        """(episodes, goals): the candidates of each. None if all episodes have all."""
        return None if self._allowed is None else self._allowed[episodes]

    def views(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Sequence[Observation]]]:
        """In portions that fit into memory: some of these rows, and their views."""
        for places in self.portions(self.episodes[rows], self._counts[rows]):
            yield rows[places], _OnDemand(rows[places], self._view)

    def prefixes(self, episodes: np.ndarray, last_steps: np.ndarray) -> Sequence[Observation]:
        return _OnDemand(range(len(episodes)), lambda n: self._cache.view(episodes[n], np.arange(last_steps[n] + 1)))

    def prefix_scores(self, recognizer: PreparedRecognizer, episodes: np.ndarray, last_steps: np.ndarray) -> np.ndarray:
        scores = np.empty((len(episodes), len(recognizer.goals)))
        for places in self.portions(episodes, last_steps + 1):
            prefixes = self.prefixes(episodes[places], last_steps[places])
            scores[places] = recognizer.scores(prefixes, self.allowed(episodes[places]))
        return scores

    def of_last_states(self, measure: Callable[[States], np.ndarray]) -> np.ndarray:
        """What `measure` gives for the last state of each view. The observer must see states."""
        rows, measured = [], []
        for episodes in map(np.sort, self.portions(np.arange(len(self.lengths)), self.lengths)):
            states = join_states([self._cache.full_view(episode).states for episode in episodes])
            starts = np.cumsum(self.lengths[episodes]) - self.lengths[episodes]
            rows.append(np.flatnonzero(np.isin(self.episodes, episodes)))
            last = starts[np.searchsorted(episodes, self.episodes[rows[-1]])] + self.last_steps[rows[-1]]
            measured.append(measure(take_states(states, last)))
        return np.concatenate(measured)[np.argsort(np.concatenate(rows))]

    def portions(self, episodes: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """Splits views, of these episodes and with this many steps, so that each portion fits into memory.

        An episode's views stay together, so it is read once. Episodes are shuffled, as a dataset lists them by goal.
        """
        room = self._cache.max_bytes / self._cache.step_bytes
        steps_in_a_call = counts.mean() * min(len(counts), QUERIES_PER_CALL)
        if max(steps_in_a_call, self.lengths[np.unique(episodes)].sum()) <= room:
            return [np.arange(len(episodes))]
        turn_of = seeding.stream(0, "portions").permutation(len(self.lengths))
        order = np.argsort(turn_of[episodes], kind="stable")
        is_first_view = np.diff(episodes[order], prepend=-1) != 0
        steps_so_far = np.cumsum(np.where(is_first_view, self.lengths[episodes[order]], counts[order]))
        return np.split(order, np.flatnonzero(np.diff(steps_so_far // (room / 2))) + 1)

    def _view(self, row: int) -> Observation:
        return self._cache.view(self.episodes[row], self._kept_steps[row])


class _OnDemand(Sequence[Observation]):
    def __init__(self, numbers: range | np.ndarray, make: Callable[[int], Observation]) -> None:
        self._numbers, self._make = numbers, make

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
