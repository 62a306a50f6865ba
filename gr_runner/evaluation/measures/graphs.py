"""A domain as a graph of its own moves, with the exact costs to each candidate: of cells, or of a task's states."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gr_runner.envs.capabilities import FreeSpace
from gr_runner.envs.domain import Domain
from gr_runner.planning.geometry import GridGeometry, TurningGeometry
from gr_runner.planning.memory import has_memory_for_fields
from gr_runner.planning.paths import HEADINGS
from gr_runner.planning.pddl.task import Task
from gr_runner.recognition.costs.distances import GoalDistances
from gr_runner.types import Goal, Trajectory

if TYPE_CHECKING:
    from gr_runner.planning.pddl.state_space import StateSpace

# Past these limits, the measures would add over half a minute, or most of a gigabyte, to a run on tracks.
_MOST_NODES = 2**20
_MOST_NODES_TIMES_GOALS = 2**24


class Course(NamedTuple):
    """An episode in a graph."""

    start: int
    gains: Callable[[np.ndarray], np.ndarray] | None
    """From step numbers to (steps, goals): how much nearer each goal is than at the start, or minus infinity if it
    cannot be reached. None if the episode's states cannot be worked out."""


class CellGraph:
    """A map or a maze, with 8 moves between its cells; or a grid, whose nodes are a cell and a heading."""

    def __init__(self, domain: Domain, space: FreeSpace, goals: Sequence[Goal]) -> None:
        self._domain, self._space, self.unit = domain, space, space.side
        geometry, places = domain.way_geometry(), np.array([domain.goal_position(goal) for goal in goals])
        if isinstance(geometry, TurningGeometry):
            paths, fields = geometry.paths, [geometry.field(place) for place in places]
        else:
            paths = space.grid.lattice()
            fields = [paths.field(self._node(place)) for place in places]
        self.forward, self.fields = paths.graph.T.tocsr(), np.stack([field.ravel() for field in fields])
        self._distances = GoalDistances(geometry, places, is_lazy=True)

    def _node(self, pose: np.ndarray) -> int:
        """A track on a grid has no heading, and gets the first one, with which the simulator starts too."""
        grid, heading = self._space.grid, round(pose[2]) % len(HEADINGS) if len(pose) > 2 else 0
        cell = grid.nearest_free((pose[:2] - self._space.origin) / self._space.side)
        return grid.node(cell.tolist()) + heading * grid.free.size

    def course(self, episode: Trajectory) -> Course:
        """The gains are those of `cost_difference`, which measures at any angle once a path leaves the cells' moves."""
        distances, points = self._distances, self._domain.poses(episode.states)
        previous = np.concatenate([points[:1], points[:-1]])
        on_grid = np.logical_and.accumulate(distances.is_grid_move(previous, points, np.ones(len(points))))

        def gains(steps: np.ndarray) -> np.ndarray:
            _, gained, remaining = distances.of_moves(points[np.zeros_like(steps)], points[steps], on_grid[steps])
            return np.where(distances.is_possible(remaining), gained / distances.geometry.cell, -np.inf)

        return Course(self._node(points[0]), gains)


class TaskGraph:
    """The states of a planning task, with the costs that its PDDL states."""

    unit = 1.0

    def __init__(self, domain: Domain, task: Task, space: "StateSpace", goals: Sequence[Goal]) -> None:
        self._domain, self._task, self._space = domain, task, space
        self.forward = space.graph(task.costs[space.operators])
        self.fields = np.full((len(goals), len(space)), np.inf)
        for field, goal in zip(self.fields, goals, strict=True):
            if (facts := task.goal_facts(str(goal))) is not None:
                field[:] = space.costs_to_go(facts, self.forward)

    def course(self, episode: Trajectory) -> Course:
        # A problem file lists only the actions that were observed.
        states = [] if episode.task or not episode.action_names else self._states(episode.action_names)

        def gains(steps: np.ndarray) -> np.ndarray:
            remaining = self.fields.T[np.array(states)[steps]]
            return np.nan_to_num(self.fields[:, 0], posinf=0) - remaining

        return Course(0, gains if states else None)

    def _states(self, names: Sequence[str]) -> list[int]:
        """Empty unless the actions can be taken in turn. The last may fail, as it does when an agent errs."""
        space, states = self._space, [0]
        for action in self._task.action_numbers(map(self._domain.canonical_action, names)):
            leaving = space.leaving(states[-1])
            costs = np.where(space.actions[leaving] == action, self._task.costs[space.operators[leaving]], np.inf)
            if np.isinf(costs).all():
                return [*states, states[-1]] if len(states) == len(names) else []
            states.append(int(space.targets[leaving][costs.argmin()]))
        return states


def graph_of(domain: Domain, goals: Sequence[Goal], has_positions: bool) -> CellGraph | TaskGraph | None:
    """None where the domain's shortest paths are unknown, or are too many to search."""
    if domain.wrappers:  # They may change the moves.
        return None
    if task := domain.planning_task():
        from gr_runner.planning.pddl.state_space import state_space  # It imports SciPy.

        states = state_space(task)
        return TaskGraph(domain, task, states, goals) if states and _fits(len(states), len(goals)) else None
    if not has_positions or (space := domain.free_space()) is None:
        return None
    geometry = domain.way_geometry()
    if not (isinstance(geometry, GridGeometry | TurningGeometry) and geometry.is_shortest):
        return None
    nodes = geometry.grid.free.size * (len(HEADINGS) if isinstance(geometry, TurningGeometry) else 1)
    fits = _fits(nodes, len(goals)) and has_memory_for_fields(geometry, len(goals))
    return CellGraph(domain, space, goals) if fits else None


def _fits(nodes: int, goals: int) -> bool:
    return nodes <= _MOST_NODES and nodes * goals <= _MOST_NODES_TIMES_GOALS
