"""What the cost-based recognizers share: their ways, and one pass along many views at once."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from gr_runner.config.base import Seed, Settings
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import Geometry
from gr_runner.planning.memory import require_memory_for_fields
from gr_runner.recognition.context import Context
from gr_runner.recognition.costs.distances import Ways
from gr_runner.recognition.costs.moves import Moves, moves_in
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.types import Goal, Observation, goal_label, join_states

_MOST_SCORES_AT_ONCE = 200_000


class Walks:
    """What is known so far of several views. The longest come first, so those that go on are always the first rows."""

    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> None:
        """From the first point of each, and its step number."""
        self.ways, self.last, self.last_step = ways, points.copy(), steps.copy()
        self.sees_ahead = False
        """Whether each point but the first is where an observed action led."""
        self.stepping = ways.are_steps(points, points, np.zeros(len(points)))

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        """The first rows each see one more point."""
        rows = slice(len(points))
        self.stepping[rows] &= self.ways.are_steps(self.last[rows], points, steps - self.last_step[rows])
        self.last[rows], self.last_step[rows] = points, steps

    def scores(self, rows: slice) -> np.ndarray:
        """(rows, goals)."""
        raise NotImplementedError


class CostRecognizer(Settings):
    name: str
    seed: Seed | None = None
    straight_lines: bool
    """Whether straight lines may stand in where no shortest paths are known."""

    gives_probabilities: ClassVar[bool] = True
    reads_actions: ClassVar[bool] = False
    """It is prepared alike with and without them."""
    has_body: ClassVar[bool] = False
    follows_moves: ClassVar[bool] = False
    """Whether a step is taken to end where its action leads, if that is known."""

    _context: Context
    _moves: Moves | None
    _ways: Ways

    def walks(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> Walks:
        raise NotImplementedError

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")
        domain = context.domain
        if not (domain.way_geometry().is_shortest or domain.is_placeholder or self.straight_lines):
            raise ConfigError(
                f"recognizer={self.name} needs shortest paths, and none are known in {domain.id or domain.name}. Let "
                "straight lines stand in with recognizer.straight_lines=true."
            )
        entries = parts_of(context.state_space) if context.state_space else ()
        has_positions = "achieved_goal" in entries or type(domain.way_geometry()) is Geometry
        if not has_positions or not NearestGoal.fits(context, goals):
            raise ConfigError(
                f"recognizer={self.name} measures ways, and goals such as {goal_label(goals[0])} are no points among "
                f"states in {context.state_space}. Give goals as coordinates."
            )
        require_memory_for_fields(domain.way_geometry(), len(goals), self.name)

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        self._context, self._moves = context, None
        if self.follows_moves and isinstance(context.action_space, spaces.Discrete):
            self._moves = moves_in(context.domain)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        places = np.array([context.domain.goal_position(goal) for goal in goals])
        self._ways = Ways(context.domain.way_geometry(), places, self.has_body)

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._final_scores(self._ways, observations)

    def _final_scores(self, ways: Ways, observations: Sequence[Observation]) -> np.ndarray:
        scores = np.empty((len(observations), ways.count))
        for views, counts in _longest_first(observations, ways.count):
            walks, _ = deque(self._along(ways, [observations[view] for view in views], counts), maxlen=1).pop()
            scores[views] = walks.scores(slice(None))
        return scores

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        scores = np.empty((sum(map(len, observations)), self._ways.count))
        for steps, piece in self.stream_steps(observations):
            scores[steps] = piece
        return scores

    def stream_steps(self, observations: Sequence[Observation]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All views advance together, since a step of many views costs little more than a step of one."""
        starts = np.cumsum([0, *map(len, observations)])
        for views, counts in _longest_first(observations, self._ways.count):
            along = enumerate(self._along(self._ways, [observations[view] for view in views], counts))
            rows = ((starts[views[:going]] + index, walks.scores(slice(going))) for index, (walks, going) in along)
            while piece := list(islice(rows, max(1, _MOST_SCORES_AT_ONCE // (len(views) * self._ways.count)))):
                steps, scores = zip(*piece, strict=True)
                yield np.concatenate(steps), np.concatenate(scores)

    def follow(self) -> Callable[[Observation], np.ndarray]:
        walks: Walks | None = None
        moved: list[Observation] = []
        """The steps so far, as long as each was followed to where its action led."""

        def advance(step: Observation) -> Walks:
            nonlocal walks
            if walks is None:
                walks, _ = next(self._along(self._ways, [step], np.ones(1, int)))
            else:
                assert step.states is not None
                walks.advance(*self._reached(self._context.domain.way_points(step.states), step.actions, step.steps))
            return walks

        def update(step: Observation) -> np.ndarray:
            nonlocal walks
            if self._moves is not None and step.actions is not None:
                moved.append(step)
            elif moved:  # The actions have ceased, so the episode is judged by its states alone.
                walks = None
                for earlier in moved:
                    advance(Observation(earlier.states, None, earlier.steps))
                moved.clear()
            return advance(step).scores(slice(None))[0]

        return update

    def _reached(
        self, points: np.ndarray, actions: np.ndarray | None, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The latest point that each step tells of, and its number."""
        if self._moves is None or actions is None:
            return points, steps
        return self._moves(points, actions.reshape(-1).astype(np.intp)), steps + 1

    def _along(self, ways: Ways, views: Sequence[Observation], counts: np.ndarray) -> Iterator[tuple[Walks, int]]:
        """After each row of the views: the walks, and how many of them have that row."""
        points = self._context.domain.way_points(join_states([view.states for view in views]))
        steps, starts = np.concatenate([view.steps for view in views]), np.cumsum(counts) - counts
        walks = self.walks(ways, points[starts], steps[starts])
        actions = [view.actions for view in views if view.actions is not None]
        if self._moves is not None and len(actions) == len(views):
            points, steps = self._reached(points, np.concatenate(actions), steps)
            walks.sees_ahead = True
            walks.advance(points[starts], steps[starts])
        yield walks, len(views)
        for index, going in enumerate(np.searchsorted(-counts, -np.arange(1, counts[0])).tolist(), start=1):
            walks.advance(points[starts[:going] + index], steps[starts[:going] + index])
            yield walks, going


def _longest_first(observations: Sequence[Observation], goals: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches that fit in memory: the numbers of their views, and those views' lengths."""
    counts = np.array([len(observation) for observation in observations])
    order, size = np.argsort(-counts, kind="stable"), max(1, _MOST_SCORES_AT_ONCE // goals)
    for first in range(0, len(order), size):
        yield order[first : first + size], counts[order[first : first + size]]
