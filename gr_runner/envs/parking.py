"""A car parking between walls: highway-env's Parking. A goal is the number of a spot."""

import math
from typing import Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Integer
from gr_runner.envs.backdrop import Backdrop, Shape, rectangle
from gr_runner.envs.capabilities import FreeSpace
from gr_runner.envs.domain import Domain, refuse_id
from gr_runner.envs.simulators.importing import import_extra
from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import Geometry
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.types import Action, Goal, State, States, state_parts

_METRES_PER_UNIT = 100
_WEIGHTS = np.array([1, 0.3, 0, 0, 0.02, 0.02])  # highway-env's, over (x, y, vx, vy, cos, sin).
_SLOW = 0.4  # 2 m/s, in the state's units.
_TOLERANCE = 0.12**2  # highway-env's threshold of success, on the weighted distance.
_SPOT_WIDTH, _SPOT_LENGTH = 4, 8  # In metres, like the next two.
_WIDTH, _HEIGHT = 70, 42
_ROW_OFFSET = 14  # From the middle of the car park to that of a row.


class Parking(Domain):
    spots_per_row: Annotated[Integer, Field(ge=2, le=16, multiple_of=2)]
    parked: list[Integer]

    packages: ClassVar = ("highway-env",)
    steps_per_second: ClassVar = 5
    cell_size: ClassVar = 2
    position_size: ClassVar = 2

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        import_extra("highway_env", self.name, "parking")
        from gr_runner.envs.simulators.parking import ParkingSimulator

        if not set(self.parked) < set(range(2 * self.spots_per_row)):
            raise ConfigError(f"env.parked={self.parked}: give some of the spots 0 to {2 * self.spots_per_row - 1}.")
        simulator = ParkingSimulator(self.spots_per_row, self.parked, self.kwargs)
        steps = math.ceil(simulator.config["duration"] * simulator.config["policy_frequency"])
        if "duration" in self.kwargs and steps != self.max_steps:
            raise ConfigError(
                f"env.kwargs.duration={self.kwargs['duration']} has no effect: episodes here are limited in steps. "
                f"For that many seconds, set env.max_steps={steps}."
            )
        return simulator

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool:
        return bool(info["is_success"] and not info["crashed"])

    def check_goal(self, typed: object) -> Goal:
        if type(typed) is not int:
            raise ValueError("has the wrong shape: a goal here is the number of a spot, as in [1,11,21].")
        if not 0 <= typed < 2 * self.spots_per_row:
            raise ValueError(f"lies outside the car park, whose spots are 0 to {2 * self.spots_per_row - 1}.")
        if typed in self.parked:
            raise ValueError("is unreachable: env.parked puts a car there.")
        return typed

    def goal_pool(self) -> list[Goal]:
        return [spot for spot in range(2 * self.spots_per_row) if spot not in self.parked]

    def goal_vector(self, goal: Goal) -> np.ndarray:
        assert isinstance(goal, int)
        row, column = divmod(goal, self.spots_per_row)
        side = -1 if row else 1
        x = _SPOT_WIDTH * (column + 0.5 - self.spots_per_row / 2)
        y, heading = side * _ROW_OFFSET, side * np.pi / 2
        return np.array([x / _METRES_PER_UNIT, y / _METRES_PER_UNIT, 0, 0, np.cos(heading), np.sin(heading)])

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.abs(achieved - desired) @ _WEIGHTS < _TOLERANCE

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(achieved - desired) @ _WEIGHTS)

    def way_geometry(self) -> Geometry:
        return Geometry(is_shortest=False, goal_radius=_SPOT_WIDTH / 2, stride=_SPOT_WIDTH / 2)

    def braking_action(self, state: State) -> Action | None:
        _, _, vx, vy, cos, sin = state_parts(state)["achieved_goal"].tolist()
        ahead = vx * cos + vy * sin
        return np.array([-math.copysign(1, ahead), 0], np.float32) if abs(ahead) > _SLOW else None

    def position(self, states: States) -> np.ndarray:
        return super().position(states)[:, :2] * _METRES_PER_UNIT

    def states_at_positions(self, positions: np.ndarray) -> States:
        return {"achieved_goal": positions / _METRES_PER_UNIT}

    def goal_at_position(self, position: list[float]) -> Goal:
        """The spot that the position lies in."""
        centres = np.array([self.goal_position(spot) for spot in range(2 * self.spots_per_row)])
        spot = int(np.linalg.norm(centres - position, axis=1).argmin())
        if (np.abs(centres[spot] - position) > (_SPOT_WIDTH / 2, _SPOT_LENGTH / 2)).any():
            raise ValueError(
                f"lies in no parking spot. The nearest is at {centres[spot].round(1).tolist()}, in metres."
            )
        return self.check_goal(spot)

    def free_space(self) -> FreeSpace:
        """The whole car park, in cells of one metre."""
        grid = OccupancyGrid(np.ones((_HEIGHT, _WIDTH), bool))
        origin = ((1 - _WIDTH) / 2, (1 - _HEIGHT) / 2)
        advice = "Give x and y in metres from the middle of the car park, as the figures show them."
        return FreeSpace(grid=grid, reachable=np.argwhere(grid.free.T), origin=origin, advice=advice)

    def figure_backdrop(self) -> Backdrop:
        spots = []
        for spot in range(2 * self.spots_per_row):
            corners = rectangle(self.goal_position(spot), _SPOT_WIDTH, _SPOT_LENGTH)
            spots.append(Shape(corners, fill=0.6 if spot in self.parked else 0.97, edge=0.8))
        walls = Shape(rectangle((0, 0), _WIDTH, _HEIGHT), edge=0.3, edge_width=3)
        return Backdrop("x (m)", "y (m)", is_to_scale=True, extent=(-36, 36, 22, -22), shapes=[*spots, walls])
