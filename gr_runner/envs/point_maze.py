"""A ball pushed through a maze: gymnasium-robotics' PointMaze."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Number
from gr_runner.envs.domain import refuse_id
from gr_runner.envs.layout import LayoutDomain, parse_layout
from gr_runner.errors import ConfigError
from gr_runner.types import Goal, States, Trajectory

if TYPE_CHECKING:
    from scipy.sparse import csr_array

GOAL_RADIUS = 0.45
_POINTS_PER_CELL = 5
_WALL_COST = 20
_FRAME_SIDE = 480
_WALL_COLOUR, _FLOOR_COLOUR = (76, 82, 92), (250, 250, 247)
_GOAL_COLOUR, _PATH_COLOUR, _BALL_COLOUR = (120, 200, 130), (90, 150, 220), (20, 70, 160)


class PointMaze(LayoutDomain):
    start_jitter: Annotated[Number, Field(ge=0, le=0.35)]

    packages: ClassVar = ("gymnasium-robotics", "mujoco")
    steps_per_second: ClassVar = 100

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        if "~" in "".join(self.layout):
            raise ConfigError("env.layout: a point maze has no lava. Replace each ~ with # or a dot.")
        from gr_runner.envs.point_maze_simulator import MazeSimulator

        return MazeSimulator(self.map, self.start_jitter, GOAL_RADIUS, **self.kwargs)

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool:
        return info["success"]

    def goal_vector(self, goal: Goal) -> np.ndarray:
        """The simulator's origin is the centre, and its y points up."""
        return (np.asarray(goal) - self._centre()) * (1.0, -1.0) + 0.0  # Adding 0.0 turns -0.0 into 0.0.

    def position(self, states: States) -> np.ndarray:
        return super().position(states) * (1, -1) + self._centre()

    def _centre(self) -> np.ndarray:
        return np.array([len(self.layout[0]) - 1, len(self.layout) - 1]) / 2

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.hypot(achieved[..., 0] - desired[..., 0], achieved[..., 1] - desired[..., 1]) <= GOAL_RADIUS

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Along the maze, since the straight line misleads behind a wall."""
        points = (np.stack([achieved, desired]) * (1, -1) + self._centre() + 0.5) * _POINTS_PER_CELL
        last_point = np.array([len(self.layout[0]), len(self.layout)]) * _POINTS_PER_CELL - 1
        origins, ends = points.astype(int).clip(0, last_point)
        lengths = [
            _distances(self.layout, x, y)[origin[1], origin[0]] for origin, (x, y) in zip(origins, ends, strict=True)
        ]
        return np.array(lengths)

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        """Drawn from the recorded states, so it needs no display and no GL."""
        import cv2

        layout = self.map
        scale = max(4, _FRAME_SIDE // max(layout.width, layout.height) // 2 * 2)  # Even, for the video encoder.
        walls = np.array([[mark == "#" for mark in row] for row in self.layout]).repeat(scale, 0).repeat(scale, 1)
        board = np.where(walls[..., None], _WALL_COLOUR, _FLOOR_COLOUR).astype(np.uint8)
        assert isinstance(trajectory.states, dict)
        goal = self.position({"achieved_goal": trajectory.states["desired_goal"][:1]})[0]
        pixels = np.rint((np.vstack([self.position(trajectory.states), goal]) + 0.5) * scale).astype(np.int32)
        cv2.circle(board, pixels[-1].tolist(), int(GOAL_RADIUS * scale), _GOAL_COLOUR, cv2.FILLED, cv2.LINE_AA)
        for step in self.shown_steps(trajectory):
            frame = board.copy()
            cv2.polylines(frame, [pixels[: step + 1]], False, _PATH_COLOUR, 2, cv2.LINE_AA)
            cv2.circle(frame, pixels[step].tolist(), max(2, scale // 6), _BALL_COLOUR, cv2.FILLED, cv2.LINE_AA)
            yield step, frame


@functools.lru_cache(maxsize=4096)
def _distances(rows: tuple[str, ...], x: int, y: int) -> np.ndarray:
    """Shortest distance, in cells, from one point of a fine lattice to every other."""
    from scipy.sparse.csgraph import dijkstra

    graph, shape = _lattice(rows)
    return dijkstra(graph, directed=False, indices=y * shape[1] + x).reshape(shape).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _lattice(rows: tuple[str, ...]) -> tuple["csr_array", tuple[int, ...]]:
    from scipy.sparse import coo_array

    layout = parse_layout(rows)
    free = np.array([[mark != "#" for mark in row] for row in layout.rows])
    free = free.repeat(_POINTS_PER_CELL, 0).repeat(_POINTS_PER_CELL, 1)
    index = np.arange(free.size).reshape(free.shape)
    sources, targets, lengths = [], [], []
    for move in ((0, 1), (1, 0), (1, 1), (1, -1)):
        neighbour = np.roll(index, move, (0, 1))
        sources.append(index.ravel())
        targets.append(neighbour.ravel())
        # Walls are costly, not closed: contact lets the ball's centre come very near them.
        lengths.append(
            np.where(free & free.flat[neighbour], 1, _WALL_COST).ravel() * np.hypot(*move) / _POINTS_PER_CELL
        )
    edges = (np.concatenate(sources).astype(np.int32), np.concatenate(targets).astype(np.int32))
    return coo_array((np.concatenate(lengths), edges), shape=(free.size, free.size)).tocsr(), free.shape
