"""A point on an occupancy grid, with 8 moves. Positions are `origin` + `resolution` × (column, row)."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import BeforeValidator, model_validator

from gr_runner.config.base import MAX_EPISODE_STEPS, Number, Positive
from gr_runner.config.goal_limit import MAX_GOALS
from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.capabilities import FreeSpace, MotionModel
from gr_runner.envs.domain import Domain, goal_space, numbers, refuse_id
from gr_runner.envs.maps.images import is_ros_map
from gr_runner.envs.maps.layout import read_starts
from gr_runner.envs.maps.occupancy_map import OccupancyMap, Point, load_occupancy_map
from gr_runner.envs.maps.pictures import map_backdrop, map_frames
from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import Geometry
from gr_runner.planning.starts import Starts, draw_cell
from gr_runner.tools.packing import unpacked
from gr_runner.types import Action, Goal, Json, State, States, Trajectory

_STEPS_PER_CELL = 20  # The default step limit, for each cell of the map's longest path.
_MIN_STEP_LIMIT = 200
_MAX_POOL_GOALS = 2_000
_MAX_FRAMES = 40


class Map(Domain):
    map: str | None
    scenarios: str | None
    starts: Annotated[
        tuple[Point, ...] | Literal["random"] | None, BeforeValidator(lambda typed: read_starts(typed, whole=False))
    ]
    origin: tuple[Number, Number]
    resolution: Positive
    map_cells: str | None
    """What the file `map` held when the config was resolved. Without it, the map is an open plane."""
    scenario_rows: str | None
    """What the file `scenarios` held."""

    state_is_position: ClassVar = True
    position_size: ClassVar = 2

    @model_validator(mode="after")
    def _check_map(self) -> Self:
        if self.map_cells is not None:
            _ = self.loaded_map
        elif self.starts is not None:
            raise ConfigError("env.starts has no effect on an open plane. Give the map as env.map=FILE.")
        return self

    @property
    def loaded_map(self) -> OccupancyMap:
        if self.map_cells is None:
            raise ConfigError(
                "env=map without env.map is an open plane for stored tracks, and nobody can act there. "
                "Give env.map=FILE: a Moving AI .map, a text layout, an image or a ROS map's YAML file."
            )
        placement = self.origin, self.resolution, is_ros_map(self.map)
        return load_occupancy_map(self.map_cells, self.starts, self.scenario_rows, *placement)

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        return MapSimulator(self.loaded_map, **self.kwargs)

    def has_simulator(self) -> bool:
        return self.map_cells is not None

    def step_limit(self, env: gym.Env) -> int:
        generous = max(_MIN_STEP_LIMIT, _STEPS_PER_CELL * math.ceil(self.loaded_map.starts.longest_path))
        return self.max_steps or min(generous, MAX_EPISODE_STEPS)

    def has_whole_states(self) -> bool:
        return all(value == int(value) for value in (*self.origin, self.resolution))

    def identity(self) -> Json:
        """The files count by their content, and not by their paths."""
        identity = {key: value for key, value in super().identity().items() if key not in ("map", "scenarios")}
        return identity | {key: _digest(identity[key]) for key in ("map_cells", "scenario_rows")}

    # Goals

    def check_goal(self, typed: object) -> Goal:
        goal = numbers(typed, 2, "[[5,5],[7,4]]")
        if self.map_cells is not None:
            self.loaded_map.check_goal(goal)
        return goal

    def task_goals(self) -> list[Goal]:
        if self.goals is None and self.scenario_rows is not None:
            if len(self.loaded_map.goal_cells) > MAX_GOALS:
                raise ConfigError(
                    f"env.scenarios has {len(self.loaded_map.goal_cells):,} goals, and a run takes {MAX_GOALS:,}. "
                    "Draw some of them, as with env.random_goals=100."
                )
            return self.check_goals(self._centres(self.loaded_map.goal_cells), "env.scenarios")
        if self.goals is None and not self.tasks:
            raise ConfigError(
                f"The map of {self.loaded_map.grid.width} × {self.loaded_map.grid.height} cells needs goals. "
                "Give env.goals=[[X,Y],...], env.random_goals=5 or env.scenarios=FILE.scen."
            )
        goals = super().task_goals()
        if self.map_cells is not None and self.scenario_rows is None:
            self.loaded_map.require_connected(goals)
        return goals

    def goal_pool(self) -> list[Goal]:
        """Every cell that can be a goal, or an even selection of them on a large map."""
        if self.map_cells is None:
            return [None]
        cells = self.loaded_map.goal_cells
        return self._centres(cells[:: math.ceil(len(cells) / _MAX_POOL_GOALS)])

    def goal_sampler(self) -> Callable[[np.random.Generator], Goal]:
        cells, centre = self.loaded_map.open_cells, self.loaded_map.centre
        return lambda rng: centre(cells[rng.integers(len(cells))].tolist())

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        cells = self.loaded_map.goal_cells
        return self._centres(cells[rng.permutation(len(cells))[:count]])

    def _centres(self, cells: np.ndarray) -> list[Goal]:
        return [self.loaded_map.centre(cell) for cell in cells.tolist()]

    def without_goals(self) -> Self:
        """A recognizer must not know which start a scenario file gives to which goal, either."""
        unpaired: Json = {"scenarios": None, "scenario_rows": None}
        if self.scenario_rows is not None and self.starts is None:
            unpaired["starts"] = "random"
        return super().without_goals().model_copy(update=unpaired)

    def goal_vector(self, goal: Goal) -> np.ndarray:
        """The centre of the goal's cell."""
        assert isinstance(goal, tuple)
        world = self.occupancy_map()
        return np.array(world.centre(world.cell(goal)) if world else goal, np.float64)

    def goal_position(self, goal: Goal) -> np.ndarray:
        return np.array(goal, np.float64)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        cells = np.floor((np.stack([achieved, desired]) - self.origin) / self.resolution + 0.5)
        return np.all(cells[0] == cells[1], axis=-1)

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self.map_cells is None:
            return super().goal_distance(achieved, desired)
        return self.loaded_map.geometry.between(achieved, desired)

    def motion_model(self) -> MotionModel:
        return "eight_moves"

    def start_cells(self) -> Starts | None:
        return None if self.map_cells is None else self.loaded_map.starts

    def occupancy_map(self) -> OccupancyMap | None:
        return None if self.map_cells is None else self.loaded_map

    def way_geometry(self) -> Geometry:
        return Geometry() if self.map_cells is None else self.loaded_map.geometry

    # Tables of tracks

    def states_at_positions(self, positions: np.ndarray) -> States:
        return {"observation": positions, "achieved_goal": positions}

    def free_space(self) -> FreeSpace | None:
        if self.map_cells is None:
            return None
        advice = "Check that x is the column and y the row from the top, and set env.origin and env.resolution."
        return FreeSpace(
            grid=self.loaded_map.grid,
            reachable=self.loaded_map.starts.reachable,
            origin=self.origin,
            side=self.resolution,
            advice="Check that x and y are metres in the frame of the ROS map." if self.loaded_map.has_y_up else advice,
        )

    # Pictures

    def figure_backdrop(self) -> Backdrop:
        return Backdrop("x", "y", is_to_scale=True) if self.map_cells is None else map_backdrop(self.loaded_map)

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        positions = self.position(trajectory.states)
        place = positions[-1] if trajectory.goal is None else self.goal_position(trajectory.goal)
        return map_frames(self.loaded_map, positions, place, self.shown_steps(trajectory))

    def shown_steps(self, trajectory: Trajectory) -> list[int]:
        """A long episode is sped up."""
        return [*range(0, len(trajectory), math.ceil(len(trajectory) / _MAX_FRAMES)), len(trajectory)]


def _digest(content: str | None) -> str | None:
    return content and hashlib.sha256(unpacked(content).tobytes() + content.partition("/")[0].encode()).hexdigest()


class MapSimulator(gym.Env):
    """Action 0 goes along x, and each next one turns an eighth toward y. The reward is minus the move's length.

    A move into a wall, or past its corner, leaves the point where it is.
    """

    def __init__(self, occupancy_map: OccupancyMap) -> None:
        self._map, lattice = occupancy_map, occupancy_map.grid.lattice()
        self._allowed, self._offsets = lattice.allowed, lattice.offsets
        self._lengths = [length * occupancy_map.resolution for length in lattice.move_lengths]
        self._columns = [float(occupancy_map.centre((x, 0))[0]) for x in range(occupancy_map.grid.width)]
        self._rows = [float(occupancy_map.centre((0, y))[1]) for y in range(occupancy_map.grid.height)]
        first, last = np.array([self._columns[0], self._rows[0]]), np.array([self._columns[-1], self._rows[-1]])
        half_cell = occupancy_map.resolution / 2
        positions = gym.spaces.Box(first - half_cell, last + half_cell, dtype=np.float64)
        self.observation_space = goal_space(positions, positions)
        self.action_space = gym.spaces.Discrete(len(lattice.moves))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        occupancy_map, options, rng = self._map, options or {}, self.np_random
        goal = options.get("goal") or occupancy_map.centre(draw_cell(occupancy_map.goal_cells, None, rng))
        cell = occupancy_map.cell(goal)
        draw_start = occupancy_map.draw_random_start if options.get("random_start") else occupancy_map.draw_start
        self._node, self._goal_node = occupancy_map.grid.node(draw_start(cell, rng)), occupancy_map.grid.node(cell)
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
