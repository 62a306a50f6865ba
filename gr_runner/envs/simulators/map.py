"""The simulator of `env=map`. A move into a wall, or past its corner, leaves the point where it is."""

from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.envs.domain import goal_space
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.planning.starts import draw_cell
from gr_runner.types import Action, State


class MapSimulator(gym.Env):
    """Action 0 goes along x, and each next one turns an eighth toward y. The reward is minus the move's length."""

    def __init__(self, occupancy_map: OccupancyMap) -> None:
        self._map, lattice = occupancy_map, occupancy_map.grid.lattice()
        self._allowed, self._offsets = lattice.allowed, lattice.offsets
        self._lengths = [length * occupancy_map.resolution for length in lattice.move_lengths]
        self._columns = [float(occupancy_map.centre((x, 0))[0]) for x in range(occupancy_map.grid.width)]
        self._rows = [float(occupancy_map.centre((0, y))[1]) for y in range(occupancy_map.grid.height)]
        first, last = np.array([self._columns[0], self._rows[0]]), np.array([self._columns[-1], self._rows[-1]])
        positions = gym.spaces.Box(
            first - occupancy_map.resolution / 2, last + occupancy_map.resolution / 2, dtype=np.float64
        )
        self.observation_space = goal_space(positions, positions)
        self.action_space = gym.spaces.Discrete(len(lattice.moves))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        occupancy_map, options, rng = self._map, options or {}, self.np_random
        goal = options.get("goal") or occupancy_map.centre(draw_cell(occupancy_map.goal_cells, None, rng))
        cell = occupancy_map.cell(goal)
        start = (
            occupancy_map.draw_random_start(cell, rng)
            if options.get("random_start")
            else occupancy_map.draw_start(cell, rng)
        )
        self._node, self._goal_node = occupancy_map.grid.node(start), occupancy_map.grid.node(cell)
        self._goal = np.array(occupancy_map.centre(cell), np.float64)
        return self._observation(), {"is_success": False}

    def step(self, action: Action) -> tuple[State, float, bool, bool, dict[str, Any]]:
        move, length = int(action), self._map.resolution
        if self._allowed[self._node, move]:
            self._node, length = self._node + self._offsets[move], self._lengths[move]
        success = self._node == self._goal_node
        return self._observation(), -length, success, False, {"is_success": success}

    def _observation(self) -> State:
        row, column = divmod(self._node, len(self._columns))
        position = np.array((self._columns[column], self._rows[row]))
        return {"observation": position, "achieved_goal": position.copy(), "desired_goal": self._goal.copy()}
