"""The planner's controllers, which turn a shortest path into the actions of each kind of simulator.

A controller lasts for one attempt. It is called with a state and a target, and returns the next action.
"""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from gr_runner.actors.protocol import Briefing, Decision
from gr_runner.actors.steering import Steer
from gr_runner.envs import panda
from gr_runner.planning import maze
from gr_runner.planning.geometry import TurningGeometry
from gr_runner.planning.paths import HEADINGS
from gr_runner.types import Goal, State, state_parts

EQUALLY_SHORT = 1e-6  # Lengths that differ by less are tied.


def _choose_move(lengths: list[float], briefing: Briefing, temperature: float) -> Decision:
    """`lengths` has the shortest path's length for each first action. Ties are drawn, so that the paths vary."""
    shortest = min(lengths)
    if shortest == math.inf:
        return Decision(0, np.zeros(len(lengths)))
    scores = np.array([shortest - length for length in lengths])
    if temperature:
        return Decision(int((scores + temperature * briefing.rng.gumbel(size=len(scores))).argmax()), scores)
    best = [action for action, length in enumerate(lengths) if length < shortest + EQUALLY_SHORT]
    action = best[0] if len(best) == 1 or briefing.deterministic else best[int(briefing.rng.random() * len(best))]
    scores[action] = EQUALLY_SHORT  # Break the tie in the scores too, so that noise slips to another action.
    return Decision(action, scores)


class MapController:
    """Takes one of the eight moves on an occupancy map."""

    def __init__(self, briefing: Briefing, temperature: float) -> None:
        occupancy_map = briefing.domain.occupancy_map()
        assert occupancy_map is not None
        self._briefing, self._temperature, self._map = briefing, temperature, occupancy_map
        self._lattice = self._map.grid.lattice()
        self._distance_fields: dict[Goal, np.ndarray] = {}

    def __call__(self, state: State, target: Goal) -> Decision:
        return _choose_move(self.lengths(state, target), self._briefing, self._temperature)

    def lengths(self, state: State, target: Goal) -> list[float]:
        if target not in self._distance_fields:
            self._distance_fields = {target: self._map.geometry.field(np.array(target))}
        node = self._map.grid.node(self._map.cell(state_parts(state)["achieved_goal"].tolist()))
        return self._lattice.lengths_by_move(node, self._distance_fields[target])


class GridController:
    """Turns left, turns right or steps forward in MiniGrid."""

    _IDLE_ACTIONS = (1e9,) * 4  # Pick up, drop, toggle and done: worse than any path, and better than lava.

    def __init__(self, briefing: Briefing, temperature: float) -> None:
        geometry = briefing.domain.way_geometry()
        assert isinstance(geometry, TurningGeometry)
        self._briefing, self._temperature, self._geometry = briefing, temperature, geometry

    def __call__(self, state: State, target: Goal) -> Decision:
        return _choose_move(self.lengths(state, target), self._briefing, self._temperature)

    def lengths(self, state: State, target: Goal) -> list[float]:
        x, y, heading = state_parts(state)["observation"].tolist()
        field, (right, down) = self._geometry.field(np.array(target)), HEADINGS[heading]
        left_turn, right_turn = (field[(heading + turn) % len(HEADINGS), y, x] for turn in (-1, 1))
        return [left_turn, right_turn, field[heading, y + down, x + right], *self._IDLE_ACTIONS]


class _BallController:
    """Aims a maze's ball at a point just ahead on the path, and pushes it toward the velocity that leads there."""

    _SPEED = 4.0  # Cells a second.
    _LOOK_AHEAD = 0.7  # Cells.
    _STEPS_PER_ERROR = 25  # A heading error lasts for about the length of a cell.

    def __init__(self, briefing: Briefing, temperature: float) -> None:
        free_space = briefing.domain.free_space()
        assert free_space is not None
        self._domain, self._rng, self._temperature = briefing.domain, briefing.rng, temperature
        self._geometry = maze.geometry(free_space.grid, briefing.domain.way_geometry().goal_radius, keep_clear=True)
        self._step, self._error = 0, 0.0
        self._aims: dict[tuple[Goal, int], np.ndarray] = {}

    def __call__(self, state: State, target: Goal) -> Decision:
        observed = state_parts(state)["observation"]
        position, velocity = self._domain.position({"achieved_goal": observed[None, :2]})[0], observed[2:]
        right, down = self._aim(position, target) - position
        # A heading error θ wastes a length of 1 − cos θ for each cell, so its Boltzmann distribution is von Mises.
        if self._temperature and self._step % self._STEPS_PER_ERROR == 0:
            self._error = self._rng.vonmises(0, 1 / self._temperature)
        self._step += 1
        heading = math.atan2(-down, right) + self._error  # The simulator's y points up.
        push = self._SPEED * np.array([math.cos(heading), math.sin(heading)]) - velocity
        return Decision((push / max(1, *np.abs(push))).astype(np.float32))

    def _aim(self, position: np.ndarray, target: Goal) -> np.ndarray:
        """The point that lies `_LOOK_AHEAD` further along the shortest path."""
        geometry = self._geometry
        start = geometry.grid.node(geometry.cells(position).tolist())
        if (target, start) not in self._aims:
            lattice, field, node = geometry.lattice, geometry.field(np.array(target)), start
            length_from_aim = max(0, field.item(start) - self._LOOK_AHEAD / geometry.spacing)
            while field.item(node) > length_from_aim:
                lengths = lattice.lengths_by_move(node, field)
                node += lattice.offsets[lengths.index(min(lengths))]
            row, column = divmod(node, geometry.grid.width)
            self._aims[target, start] = np.array([column, row]) * geometry.spacing + geometry.origin
        return self._aims[target, start]


class _ArmController:
    """Moves the gripper in a straight line. At a temperature, each step's direction is drawn around that line."""

    def __init__(self, briefing: Briefing, temperature: float) -> None:
        assert isinstance(briefing.action_space, spaces.Box)
        self._limit, self._rng, self._temperature = float(briefing.action_space.high[0]), briefing.rng, temperature

    def __call__(self, state: State, target: Goal) -> Decision:
        action = (np.array(target) - state_parts(state)["achieved_goal"]) / panda.METRES_PER_ACTION
        if self._temperature and (size := np.linalg.norm(action)):
            from scipy.stats import vonmises_fisher

            action = size * vonmises_fisher(action / size, 1 / self._temperature).rvs(random_state=self._rng).ravel()
        return Decision((action / max(1, *np.abs(action) / self._limit)).astype(np.float32))


CONTROLLERS: dict[str | None, Callable[[Briefing, float], Steer]] = {
    "eight_moves": MapController,
    "turn_and_step": GridController,
    "ball": _BallController,
    "gripper": _ArmController,
}
"""By the domain's `motion_model`. Each is built from a briefing and a temperature."""
