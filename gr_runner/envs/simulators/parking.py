"""highway-env's Parking with a chosen spot. It gives the same numbers, and skips work that slows training."""

from typing import Any

import numpy as np
from highway_env.envs.common.graphics import EnvViewer
from highway_env.envs.common.observation import KinematicsGoalObservation
from highway_env.envs.parking_env import ParkingEnv
from highway_env.vehicle.graphics import VehicleGraphics
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark, Obstacle, RoadObject

from gr_runner.types import Json, State

_WALLS = (34.5, 20.5)  # The x and y of the walls' inner faces.
_START_AREA = ((-28, -7), (28, 7))  # Random starts lie in the aisle between the rows.
_SPOT_MIDDLE = (4, 0)  # Along and across the lane that a spot is made of.
_FIXED_SETTINGS = (
    "observation",
    "action",
    "reward_weights",
    "success_goal_reward",
    "controlled_vehicles",
    "vehicles_count",
)
_IGNORED_SETTINGS = ("steering_range", "other_vehicles_type", "neighbour_vehicles_connected_lanes")


class _Car(Vehicle):
    def on_state_update(self) -> None:
        """Upstream looks up the nearest lane here, which parking never uses."""

    def handle_collisions(self, other: RoadObject, dt: float = 0) -> None:
        """Skip the costly polygon test for the goal's marker, and for walls that are too far away to be hit."""
        if isinstance(other, Landmark):
            return
        if isinstance(other, Obstacle):
            axis = 0 if other.position[0] else 1  # A wall's middle lies on the axis that it crosses.
            side = 1 if other.position[axis] > 0 else -1
            clearance = _WALLS[axis] - side * self.position[axis]
            if clearance > self.diagonal / 2 + abs(self.speed) * dt:
                return
        super().handle_collisions(other, dt)


class _Observation(KinematicsGoalObservation):
    """Upstream builds the same numbers through a pandas table at every step."""

    def observe(self) -> dict[str, np.ndarray]:
        car = self.env.vehicle
        cos, sin = np.cos(car.heading), np.sin(car.heading)
        state = np.array([*car.position, car.speed * cos, car.speed * sin, cos, sin]) / self.scales
        goal = np.array([*car.goal.position, 0, 0, np.cos(car.goal.heading), np.sin(car.goal.heading)])
        return {"observation": state, "achieved_goal": state.copy(), "desired_goal": goal / self.scales}


class ParkingSimulator(ParkingEnv):
    observation_type: Any
    viewer: EnvViewer | None

    def __init__(self, spots_per_row: int, parked: list[int], config: Json) -> None:
        if refused := sorted(set(config) - (set(self.default_config()) - {*_FIXED_SETTINGS, *_IGNORED_SETTINGS})):
            raise TypeError(f"{refused[0]} is not a highway-env setting that this domain can change. Leave it out.")
        self._spots_per_row, self._parked = spots_per_row, parked
        self._options: dict[str, Any] = {}
        self._walls: list[Obstacle] | None = None
        super().__init__(
            {"offscreen_rendering": True, "screen_width": 520, "screen_height": 320, **config}, "rgb_array"
        )

    def define_spaces(self) -> None:
        """Upstream rebuilds the spaces twice at every reset."""
        if not isinstance(self.observation_type, _Observation):
            super().define_spaces()
            if self.controlled_vehicles:
                self.observation_type = _Observation(self, **self.config["observation"])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        self._options = options or {}
        return super().reset(seed=seed)

    def _reset(self) -> None:
        if self._walls is None:
            self._create_road(self._spots_per_row)
            self._create_vehicles()
            self._walls = [item for item in self.road.objects if isinstance(item, Obstacle)]
        lanes, rng = self.road.network.lanes_list(), self.np_random
        spot = self._options.get("goal")
        if spot is None:
            spot = rng.choice([spot for spot in range(len(lanes)) if spot not in self._parked])
        position, heading = [0.0, 0.0], np.pi
        if self._options.get("random_start"):
            position, heading = rng.uniform(*_START_AREA).tolist(), rng.uniform(-np.pi, np.pi)
        car = _Car(None, position, heading, 0.0)
        car.color = VehicleGraphics.EGO_COLOR
        car.goal = Landmark(None, lanes[spot].position(*_SPOT_MIDDLE), heading=lanes[spot].heading)
        others = [_Car(None, lanes[taken].position(*_SPOT_MIDDLE), lanes[taken].heading, 0.0) for taken in self._parked]
        self.controlled_vehicles, self.road.vehicles = [car], [car, *others]
        self.road.objects = [*self._walls, car.goal]

    def step(self, action: np.ndarray) -> tuple[State, float, bool, bool, dict[str, Any]]:
        self.time += 1 / self.config["policy_frequency"]
        self._simulate(action)
        observation, crashed = self.observation_type.observe(), self.vehicle.crashed
        reward = float(self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {}))
        success = reward > -self.config["success_goal_reward"]
        info = {"is_success": success, "crashed": crashed}
        return observation, reward + self.config["collision_reward"] * crashed, crashed or success, False, info

    def _info(self, obs: State, action: np.ndarray | None = None) -> dict[str, bool]:
        return {"is_success": False, "crashed": False}

    def render(self) -> np.ndarray:
        if self.viewer is None:
            self.viewer = EnvViewer(self)
            self.viewer.observer_vehicle = Landmark(None, [0.0, 0.0])  # A still camera over the whole car park.
        image = super().render()
        self.enable_auto_render = False
        return image
