"""The upstream PointMaze with an exact goal and start, and a step that skips its redundant work."""

import copy
import math
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium_robotics.envs.maze import point_maze
from gymnasium_robotics.envs.maze.point import PointEnv

from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.planning.starts import draw_cell
from gr_runner.types import State

_MAX_SPEED = 5.0
_RANDOM_START_JITTER = 0.35
_MAX_COMPILED = 4

_compiled: dict[bytes, mujoco.MjModel] = {}
"""Compiled mazes by their XML, since compiling is a large share of a small job."""


class _Ball(PointEnv):
    """The upstream ball, which compiles each maze only once."""

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        xml = Path(self.fullpath).read_bytes()
        if xml not in _compiled:
            if len(_compiled) >= _MAX_COMPILED:
                del _compiled[next(iter(_compiled))]
            _compiled[xml] = super()._initialize_simulation()[0]
        model = copy.copy(_compiled[xml])
        return model, mujoco.MjData(model)


class MazeSimulator(point_maze.PointMazeEnv):
    def __init__(
        self, layout: OccupancyMap, start_jitter: float, goal_radius: float, reward_type: str = "dense"
    ) -> None:
        if reward_type not in ("dense", "sparse"):
            raise TypeError("reward_type is 'dense' or 'sparse'")
        walls = (~layout.grid.free).astype(int).tolist()
        point_maze.PointEnv = _Ball  # The upstream constructor looks it up by this name.
        try:
            super().__init__(maze_map=walls, reward_type=reward_type, continuing_task=False)
        finally:
            point_maze.PointEnv = PointEnv
        os.remove(self.tmp_xml_file_path)
        self._starts, self._start_jitter, self._goal_radius = layout.starts, start_jitter, goal_radius
        self._cells = [(x, y) for x, y in layout.starts.reachable.tolist()]
        self._physics = (self.point_env.model, self.point_env.data)
        self._qpos, self._qvel, self._ctrl = self.data.qpos, self.data.qvel, self.data.ctrl

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        gym.Env.reset(self, seed=seed)
        options, cells, starts = options or {}, self._cells, self._starts
        goal = options.get("goal")
        if goal is None or goal == starts.only:
            goal = draw_cell(starts.reachable, starts.only, self.np_random)
        if options.get("random_start"):
            index = int(self.np_random.integers(len(cells) - 1))  # The next line skips the goal in the sorted cells.
            start, jitter = cells[index + (cells[index] >= goal)], _RANDOM_START_JITTER
        else:
            start, jitter = starts.draw(goal, self.np_random), self._start_jitter
        self.goal = self.maze.cell_rowcol_to_xy(np.array(goal[::-1]))
        self._goal_xy = self.goal.tolist()
        self.update_target_site_pos()
        offset = self.np_random.uniform(-jitter, jitter, 2)
        self.point_env.init_qpos[:2] = self.maze.cell_rowcol_to_xy(np.array(start[::-1])) + offset
        return self._get_obs(self.point_env.reset()[0]), {"success": False}

    def step(self, action: np.ndarray) -> tuple[State, float, bool, bool, dict[str, Any]]:
        # MuJoCo clamps the control itself, and mj_step begins with the forward pass that upstream runs first.
        for axis, speed in enumerate(self._qvel.tolist()):
            if abs(speed) > _MAX_SPEED:
                self._qvel[axis] = math.copysign(_MAX_SPEED, speed)
        self._ctrl[:] = action
        mujoco.mj_step(*self._physics)
        position = self._qpos.copy()
        x, y = position.tolist()
        distance = math.hypot(x - self._goal_xy[0], y - self._goal_xy[1])
        success = distance <= self._goal_radius
        observation = {
            "observation": np.concatenate((position, self._qvel)),
            "achieved_goal": position,
            "desired_goal": self.goal.copy(),
        }
        reward = math.exp(-distance) if self.reward_type == "dense" else float(success)
        return observation, reward, success, False, {"success": success}
