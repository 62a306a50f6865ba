"""MiniGrid's own dynamics on a layout, observed as the true state."""

from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Goal, Lava, Wall
from minigrid.minigrid_env import MiniGridEnv

from gr_runner.envs.domain import goal_space
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.planning.grid import Cell
from gr_runner.planning.starts import draw_cell

Pose = tuple[Cell | np.ndarray, int]
"""The agent's cell and direction."""

_TILE_PIXELS = 6
_DIRECTIONS = 4


class GridSimulator(MiniGridEnv):
    def __init__(self, layout: OccupancyMap, image: bool, **kwargs: Any) -> None:
        grid = layout.grid
        mission = MissionSpace(mission_func=lambda: "get to the green goal square")
        super().__init__(mission, width=grid.width, height=grid.height, **{"highlight": False, **kwargs})
        self._starts, self._image = layout.starts, image
        self._goal: Cell = tuple(layout.open_cells[0].tolist())  # `reset` replaces it.
        corner = [grid.width - 1, grid.height - 1]
        spaces = goal_space(_integers([*corner, _DIRECTIONS - 1]), _integers(corner))
        if image:
            side = self.agent_view_size * _TILE_PIXELS
            spaces["image"] = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = spaces
        self._terrain = Grid(grid.width, grid.height)
        for y, x in np.argwhere(~grid.free).tolist():
            self._terrain.set(x, y, Lava() if grid.lava[y, x] else Wall())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        gym.Env.reset(self, seed=seed)
        options = options or {}
        self._terrain.set(*self._goal, None)
        starts, rng = self._starts, self.np_random
        self._goal = options.get("goal") or draw_cell(starts.reachable, starts.only, rng)
        if options.get("random_start"):
            self._start = (draw_cell(starts.reachable, self._goal, rng), int(rng.integers(_DIRECTIONS)))
        else:
            self._start = (starts.draw(self._goal, rng), 0)
        return super().reset()

    @property
    def pose(self) -> Pose:
        return self.agent_pos, self.agent_dir

    @pose.setter
    def pose(self, pose: Pose) -> None:
        self.agent_pos, self.agent_dir = pose

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = self._terrain
        self.put_obj(Goal(), *self._goal)
        self.agent_pos, self.agent_dir = self._start

    def gen_obs(self) -> dict[str, np.ndarray]:
        state = np.array([*self.agent_pos, self.agent_dir])
        observation = {"observation": state, "achieved_goal": state[:2].copy(), "desired_goal": np.array(self._goal)}
        if self._image:
            observation["image"] = self.get_pov_render(_TILE_PIXELS)
        return observation


def _integers(highest: list[int]) -> gym.spaces.Box:
    return gym.spaces.Box(0, np.array(highest), dtype=np.int64)
