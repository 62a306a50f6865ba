"""Grid worlds on MiniGrid, with walls or lava. The state is (column, row, direction)."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from gr_runner.envs.capabilities import MotionModel
from gr_runner.envs.domain import refuse_id
from gr_runner.envs.maps.layout import LayoutDomain
from gr_runner.envs.simulators.importing import import_extra
from gr_runner.planning.geometry import TurningGeometry
from gr_runner.types import Goal, States, state_parts


class MiniGrid(LayoutDomain):
    image: bool
    """Whether to add the agent's own view, as pixels, for CNN policies."""

    packages: ClassVar = ("minigrid",)
    steps_per_second: ClassVar = 5

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        import_extra("minigrid", self.name, "minigrid")
        from gr_runner.envs.simulators.minigrid import GridSimulator

        max_steps = self.max_steps or 4 * self.map.grid.free.size
        return GridSimulator(self.map, self.image, max_steps=max_steps, render_mode="rgb_array", **self.kwargs)

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool:
        return terminated and reward > 0

    def goal_vector(self, goal: Goal) -> np.ndarray:
        return np.asarray(goal, dtype=np.int64)

    def motion_model(self) -> MotionModel:
        return "turn_and_step"

    def way_geometry(self) -> TurningGeometry:
        return self.map.turning_geometry

    def poses(self, states: States) -> np.ndarray:
        """Column, row and heading. Imported tracks have no heading."""
        parts = state_parts(states)
        return parts["observation"].astype(np.float64) if "observation" in parts else self.position(states)

    def hidden_keys(self) -> tuple[str, ...]:
        return ("desired_goal", "image")  # The agent's view can show the goal tile.
