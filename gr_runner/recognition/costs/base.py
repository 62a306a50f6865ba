"""The base class of recognizers that use shortest paths. It walks along many views at once, point by point."""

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
from gr_runner.recognition.costs.distances import GoalDistances
from gr_runner.recognition.costs.moves import Moves, moves_in
from gr_runner.recognition.nearest_goal import goals_are_positions
from gr_runner.types import Goal, Observation, goal_label, join_states

_MOST_SCORES_AT_ONCE = 200_000


class PathTracker:
    """What a method remembers of several views as their points arrive, with a row for each view.

    The views are sorted from the longest down, so those that have not yet ended are always the first rows.
    """

    def __init__(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> None:
        """Starts from the first point of each view, and its step number."""
        self.distances, self.first, self.last, self.last_step = distances, points.copy(), points.copy(), steps.copy()
        self.on_grid = distances.is_grid_move(points, points, np.zeros(len(points)))
        self.follows_actions = False  # Whether each later point is where an observed action led.

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        """Adds a point to each of the first `len(points)` views."""
        rows = slice(len(points))
        self.on_grid[rows] &= self.distances.is_grid_move(self.last[rows], points, steps - self.last_step[rows])
        self.last[rows], self.last_step[rows] = points, steps

    def scores(self, rows: slice) -> np.ndarray:
        """Returns (rows, goals), for the points so far."""
        raise NotImplementedError


class CostRecognizer(Settings):
    """A recognizer that scores by the lengths of shortest paths. A subclass only has to supply its `PathTracker`."""

    name: str
    seed: Seed | None = None
    straight_lines: bool
    """Whether straight lines may stand in where no shortest paths are known."""

    gives_probabilities: ClassVar[bool] = True
    reads_actions: ClassVar[bool] = False  # It may read actions, but is prepared in the same way without them.
    keeps_off_walls: ClassVar[bool] = False  # Whether the actor is taken to keep clear of walls, as a robot does.
    follows_actions: ClassVar[bool] = False  # Whether a step counts as ending where its action leads, if that is known.

    _context: Context
    _moves: Moves | None
    _distances: GoalDistances

    @property
    def distances(self) -> GoalDistances:
        return self._distances

    def tracker(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> PathTracker:
        raise NotImplementedError

    def reads(self, context: Context) -> list[str]:
        return ["states", "actions"] if self._known_moves(context) else ["states"]

    def _known_moves(self, context: Context) -> Moves | None:
        follows = self.follows_actions and isinstance(context.action_space, spaces.Discrete)
        return moves_in(context.domain) if follows else None

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")
        domain, geometry = context.domain, context.domain.way_geometry()
        if not (geometry.is_shortest or domain.is_placeholder or self.straight_lines):
            raise ConfigError(
                f"recognizer={self.name} needs shortest paths, and none are known in {domain.id or domain.name}. Let "
                "straight lines stand in with recognizer.straight_lines=true."
            )
        has_positions = "achieved_goal" in parts_of(context.state_space) or type(geometry) is Geometry
        if not has_positions or not goals_are_positions(context, goals):
            raise ConfigError(
                f"recognizer={self.name} measures paths, and goals such as {goal_label(goals[0])} are not positions "
                f"in the space of the states, {context.state_space}. Give goals as coordinates."
            )
        require_memory_for_fields(geometry, len(goals), self.name)

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        self._context, self._moves = context, self._known_moves(context)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        places = np.array([context.domain.goal_position(goal) for goal in goals])
        self._distances = GoalDistances(context.domain.way_geometry(), places, self.keeps_off_walls)

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._final_scores(self._distances, observations)

    def _final_scores(self, distances: GoalDistances, observations: Sequence[Observation]) -> np.ndarray:
        scores = np.empty((len(observations), distances.count))
        for batch in _longest_first(observations, distances.count):
            tracker, _ = deque(self._track(distances, [observations[index] for index in batch]), maxlen=1).pop()
            scores[batch] = tracker.scores(slice(None))
        return scores

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        scores = np.empty((sum(map(len, observations)), self._distances.count))
        for steps, piece in self.stream_steps(observations):
            scores[steps] = piece
        return scores

    def stream_steps(self, observations: Sequence[Observation]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Advances all views together, since a step of many views costs little more than a step of one."""
        starts, goals = np.cumsum([0, *map(len, observations)]), self._distances.count
        for batch in _longest_first(observations, goals):
            tracked = enumerate(self._track(self._distances, [observations[index] for index in batch]))
            rows = ((starts[batch[:active]] + n, tracker.scores(slice(active))) for n, (tracker, active) in tracked)
            while piece := list(islice(rows, max(1, _MOST_SCORES_AT_ONCE // (len(batch) * goals)))):
                steps, scores = zip(*piece, strict=True)
                yield np.concatenate(steps), np.concatenate(scores)

    def follow(self) -> Callable[[Observation], np.ndarray]:
        tracker: PathTracker | None = None

        def advance(step: Observation) -> np.ndarray:
            nonlocal tracker
            if tracker is None:
                tracker, _ = next(self._track(self._distances, [step]))
            else:
                points = self._context.domain.poses(join_states([step.states]))
                tracker.advance(*self._after_actions(points, step.actions, step.steps))
            return tracker.scores(slice(None))[0]

        return advance

    def _after_actions(
        self, points: np.ndarray, actions: np.ndarray | None, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points that the actions lead to, with their step numbers; or those given, if that is unknown."""
        if self._moves is None or actions is None:
            return points, steps
        return self._moves(points, actions.reshape(-1).astype(np.intp)), steps + 1

    def _track(self, distances: GoalDistances, views: Sequence[Observation]) -> Iterator[tuple[PathTracker, int]]:
        """Feeds views, the longest first, to a tracker. After each step, yields it and how many views had that step."""
        points = self._context.domain.poses(join_states([view.states for view in views]))
        steps, counts = np.concatenate([view.steps for view in views]), np.array([len(view) for view in views])
        starts = np.cumsum(counts) - counts
        tracker = self.tracker(distances, points[starts], steps[starts])
        actions = [view.actions for view in views if view.actions is not None]
        if self._moves is not None and len(actions) == len(views):
            points, steps = self._after_actions(points, np.concatenate(actions), steps)
            tracker.follows_actions = True
            tracker.advance(points[starts], steps[starts])
        yield tracker, len(views)
        for index, active in enumerate(np.searchsorted(-counts, -np.arange(1, counts[0])).tolist(), start=1):
            tracker.advance(points[starts[:active] + index], steps[starts[:active] + index])
            yield tracker, active


def _longest_first(observations: Sequence[Observation], goals: int) -> list[np.ndarray]:
    """The indices of the views from the longest down, in batches that fit in memory."""
    order = np.argsort([-len(observation) for observation in observations], kind="stable")
    size = max(1, _MOST_SCORES_AT_ONCE // goals)
    return [order[first : first + size] for first in range(0, len(order), size)]
