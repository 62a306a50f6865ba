"""A ball pushed through a maze: gymnasium-robotics' PointMaze."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Number
from gr_runner.envs.capabilities import MotionModel
from gr_runner.envs.domain import refuse_id
from gr_runner.envs.maps.layout import LayoutDomain
from gr_runner.envs.maps.pictures import map_frames
from gr_runner.errors import ConfigError
from gr_runner.planning import maze
from gr_runner.planning.geometry import GridGeometry
from gr_runner.types import Goal, States, Trajectory, state_parts

GOAL_RADIUS = 0.45


class PointMaze(LayoutDomain):
    start_jitter: Annotated[Number, Field(ge=0, le=0.35)]
    distance_points: Literal[1, 5] = 5
    """How many points along a cell's side `goal_distance` uses. With 1, its cost does not grow with the maze."""

    packages: ClassVar = ("gymnasium-robotics", "mujoco")
    steps_per_second: ClassVar = 100

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        if "~" in "".join(self.layout):
            raise ConfigError("env.layout: a point maze has no lava. Replace each ~ with # or a dot.")
        from gr_runner.envs.simulators.point_maze import MazeSimulator

        return MazeSimulator(self.map, self.start_jitter, GOAL_RADIUS, **self.kwargs)

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool:
        return info["success"]

    def goal_vector(self, goal: Goal) -> np.ndarray:
        """The simulator's origin is the centre, and its y points up."""
        return (np.asarray(goal) - self._centre()) * (1.0, -1.0) + 0.0  # Adding 0.0 turns -0.0 into 0.0.

    def position(self, states: States) -> np.ndarray:
        return super().position(states) * (1, -1) + self._centre()

    def states_at_positions(self, positions: np.ndarray) -> States:
        return {"achieved_goal": (positions - self._centre()) * (1, -1)}

    def _centre(self) -> np.ndarray:
        return np.array([len(self.layout[0]) - 1, len(self.layout) - 1]) / 2

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.hypot(achieved[..., 0] - desired[..., 0], achieved[..., 1] - desired[..., 1]) <= GOAL_RADIUS

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """The distance through the maze, since the straight line misleads behind a wall."""
        origins, ends = np.stack([achieved, desired]) * (1, -1) + self._centre()
        return maze.distances(self.map.grid, self.distance_points)(origins, ends)

    def motion_model(self) -> MotionModel:
        return "ball"

    def way_geometry(self) -> GridGeometry:
        return maze.geometry(self.map.grid, GOAL_RADIUS)

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        goal = self.position({"achieved_goal": state_parts(trajectory.states)["desired_goal"][:1]})[0]
        return map_frames(self.map, self.position(trajectory.states), goal, self.shown_steps(trajectory))
