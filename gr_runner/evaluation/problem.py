"""A problem and its queries, which are views with their true goals. A view is cut only when needed, to bound memory."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gr_runner.config.views import ViewKind, are_pooled
from gr_runner.data.observer.observer import Selection
from gr_runner.data.view_cache import ViewCache
from gr_runner.recognition.prepared import QUERIES_PER_CALL
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation

OUTSIDE = -1
"""Takes the place of a column number, for a true goal that is not a candidate."""


class EpisodeQueries(NamedTuple):
    """What scoring knows of an episode. A recognizer is shown the views, and nothing else of this."""

    number: int
    """Its place among all episodes of the run, and its key in the cache of views."""
    length: int
    goals_held: list[tuple[int, Goal]]
    """Each goal, with the step from which it is held."""
    views: list[Selection]
    name: str | None = None
    subject: str | None = None
    task: str | None = None
    problem: str | None = None
    label_may_be_inferred: bool = False
    """Whether its dataset has tracks that were labelled with the goal nearest their last point."""

    @property
    def judged_length(self) -> int:
        """How many of its first steps the step metrics use.

        The last steps of a track would give an inferred label away, so those metrics then stop at the longest view.
        """
        if not self.label_may_be_inferred:
            return self.length
        is_pooled = are_pooled([view[:2] for view in self.views])
        return max(len(view.steps) for view in itertools.compress(self.views, is_pooled))

    def goal_at(self, step: int) -> Goal:
        return next(goal for first_step, goal in reversed(self.goals_held) if first_step <= step)


class Queries:
    """Has a row for each view of some episodes. The methods identify an episode by its index in `observed`.

    Attributes:
        episodes, kinds, last_steps: For each view, its episode, its mode and size, and the number of its last step.
        steps_seen: For each view, how many steps it keeps.
        goals, truth: For each view, the goal held at its last step, and that goal's column among the candidates.
        lengths, starts: For each episode, its length, and where it begins among the concatenated steps of all.
        step_truth: For those concatenated steps, the column of the goal held.
        judged_lengths: Each episode's `judged_length`.
        is_candidate: Marks the own candidates of each view's episode, as (views, candidates).
    """

    def __init__(
        self, observed: list[EpisodeQueries], cache: ViewCache, candidates: list[Goal], allowed: np.ndarray | None
    ) -> None:
        """`allowed` marks each episode's own candidates, as (episodes, candidates). None gives every episode all."""
        self.observed, self._cache, self._allowed = observed, cache, allowed
        self.numbers = np.array([episode.number for episode in observed])
        self.lengths = np.array([episode.length for episode in observed])
        self.judged_lengths = np.array([episode.judged_length for episode in observed])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.episodes = np.repeat(np.arange(len(observed)), [len(episode.views) for episode in observed])
        self.kinds: list[ViewKind] = [view[:2] for episode in observed for view in episode.views]
        self._kept_steps = [view.steps for episode in observed for view in episode.views]
        self.steps_seen = np.array([len(steps) for steps in self._kept_steps])
        self.last_steps = np.array([steps[-1] for steps in self._kept_steps])
        self.goals = [episode.goal_at(view.steps[-1]) for episode in observed for view in episode.views]

        every_goal = np.broadcast_to(True, (len(self), len(candidates)))
        self.is_candidate = every_goal if allowed is None else allowed[self.episodes]
        column_of = {goal: column for column, goal in enumerate(candidates)}
        self.step_truth = np.empty(self.lengths.sum(), int)
        for index, (episode, start) in enumerate(zip(observed, self.starts, strict=True)):
            for first_step, goal in episode.goals_held:
                column = column_of.get(goal, OUTSIDE)
                is_allowed = allowed is None or allowed[index, column]
                self.step_truth[start + first_step : start + episode.length] = column if is_allowed else OUTSIDE
        self.truth = self.step_truth[self.starts[self.episodes] + self.last_steps]

    def __len__(self) -> int:
        return len(self.episodes)

    def allowed(self, episodes: np.ndarray) -> np.ndarray | None:
        """Marks the candidates of each of these episodes. None if every episode has all the candidates."""
        return None if self._allowed is None else self._allowed[episodes]

    def view(self, row: int) -> Observation:
        return self._cache.view(self.numbers[self.episodes[row]], self._kept_steps[row])

    def views(self) -> Iterator[tuple[np.ndarray, Sequence[Observation]]]:
        """Yields the numbers of some rows at a time, with their views, in portions that fit in memory."""
        for rows in self.portions(self.episodes, self.steps_seen):
            steps = [self._kept_steps[row] for row in rows]
            yield rows, _LazyViews(self._cache, self.numbers[self.episodes[rows]], steps.__getitem__)

    def prefixes(self, episodes: np.ndarray, last_steps: np.ndarray) -> Sequence[Observation]:
        return _LazyViews(self._cache, self.numbers[episodes], lambda index: np.arange(last_steps[index] + 1))

    def portions(self, episodes: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """Splits the indices of views, given their episodes and their lengths, so that each portion fits in memory.

        An episode's views stay together, so it is read once. Episodes are shuffled, since a dataset lists them by goal.
        """
        most_steps = self._cache.max_bytes / self._cache.step_bytes
        steps_in_a_call = counts.mean() * min(len(counts), QUERIES_PER_CALL)
        if max(steps_in_a_call, self.lengths[np.unique(episodes)].sum()) <= most_steps:
            return [np.arange(len(episodes))]
        shuffled = seeding.stream(0, "portions").permutation(len(self.lengths))
        order = np.argsort(shuffled[episodes], kind="stable")
        is_first_view = np.diff(episodes[order], prepend=-1) != 0
        steps_so_far = np.cumsum(np.where(is_first_view, self.lengths[episodes[order]], counts[order]))
        return np.split(order, np.flatnonzero(np.diff(steps_so_far // (most_steps / 2))) + 1)


@dataclass
class _LazyViews(Sequence[Observation]):
    cache: ViewCache
    episodes: np.ndarray
    steps_of: Callable[[int], np.ndarray]

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: Any) -> Any:
        return self.cache.view(self.episodes[index], self.steps_of(index))


@dataclass(frozen=True)
class Problem:
    """A domain, its candidates and what may be learnt from, with the queries that one prepared recognizer answers.

    A run has one problem or several, and no episode is in two of them.

    Attributes:
        read_queries: Gives `queries`. It is called late, since the checks before a run need only `setup`.
        fold: The number of the fold that the queries are, under `data.folds`.
        name: The `problem` that its episodes name, if they do and the recognizer learns from episodes.
        key: The secret from which the ids of questions are hashed. It is the same for all problems of a run.
        tag: In a benchmark, what the ids of the questions begin with. Otherwise that is hashed from `key`.
    """

    setup: ProblemSetup
    read_queries: Callable[[], Queries]
    fold: int | None = None
    name: str | None = None
    key: str = ""
    tag: str = ""

    @property
    def may_hold_other_answers(self) -> bool:
        """Whether its episodes to learn from may be ones that another problem of the run asks about."""
        return self.fold is not None or self.name is not None

    @functools.cached_property
    def queries(self) -> Queries:
        return self.read_queries()
