"""The optional parts of a `Domain`: positions, motion and drawing.

Every method here has a default. A default of None means that the domain lacks the capability, and code that needs a
capability asks for it here, never for a domain's class.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import gymnasium as gym
import numpy as np

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.planning.geometry import Geometry
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.pddl.task import Task
from gr_runner.planning.starts import Starts
from gr_runner.types import Action, State, States, Trajectory, state_matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MotionModel = Literal["eight_moves", "turn_and_step", "ball", "gripper"]


@dataclass(frozen=True, kw_only=True)
class FreeSpace:
    """Where an agent can be: an occupancy grid, placed in the units of `Domain.position`."""

    grid: OccupancyGrid
    reachable: np.ndarray
    """(cells, 2): the free cells that are connected to the starts."""
    origin: tuple[float, float] = (0.0, 0.0)
    """The position of the first cell's centre."""
    side: float = 1.0
    """The side of a cell."""
    advice: str
    """What to tell a user whose tracks leave the free space."""


class Positions:
    """Where the agent is, and how far it has to go. Figures, tables of tracks and several recognizers use this."""

    cell_size: ClassVar[float] = 1
    """The side of the squares in which a curiosity run counts visits, in the units of `position`."""
    position_size: ClassVar[int | None] = None
    """How many coordinates a position has. None leaves that to the table of goals."""
    state_is_position: ClassVar[bool] = False
    """Whether every visible entry of a state is the position itself."""

    def position(self, states: States) -> np.ndarray:
        """The agent's coordinates, as (steps, 2 or more). The default is `achieved_goal`, or else the whole state."""
        if isinstance(states, dict) and "achieved_goal" in states:
            return state_matrix(states["achieved_goal"]).astype(np.float64)
        return state_matrix(states).astype(np.float64)

    def states_at_positions(self, positions: np.ndarray) -> States:
        """The inverse of `position`, which turns the points of a table of tracks into states."""
        return {"achieved_goal": positions}

    def way_geometry(self) -> Geometry:
        """How the lengths of paths are measured. By default, straight lines stand in for shortest paths."""
        return Geometry(is_shortest=False)

    def poses(self, states: States) -> np.ndarray:
        """The states as `way_geometry` takes them: positions, followed by the heading if turning takes a step."""
        return self.position(states)

    def free_space(self) -> FreeSpace | None:
        """Where the agent, and any imported track, must stay. None if they may be anywhere."""
        return None

    def start_cells(self) -> Starts | None:
        """The cells in which episodes begin, and their grid. None if the world is not made of cells."""
        return None

    def occupancy_map(self) -> OccupancyMap | None:
        """The map, if the agent moves from cell to cell on one."""
        return None


class Motion:
    """What is known about how the agent moves."""

    def motion_model(self) -> MotionModel | None:
        """What the actions do, which selects the planner's controller. None if the planner cannot act here."""
        return None

    def planning_task(self) -> Task | None:
        """The ground facts and operators, if the environment is a planning task. Its goals are then lists of facts."""
        return None

    def pddl_texts(self) -> tuple[str, str] | None:
        """The PDDL domain and problem from which `planning_task` is grounded."""
        return None

    def applicable_actions(self, env: gym.Env) -> gym.Space:
        """The space that actors and noise choose from: an `ApplicableActions` if that depends on the state."""
        return env.action_space

    def has_whole_states(self) -> bool:
        """Whether states are whole numbers although their space is one of floats, so that a Q-table can hold them."""
        return False

    def braking_action(self, state: State) -> Action | None:
        """The action that slows an agent down before it turns to another goal. None once it is slow enough."""
        return None

    def contacts(self, env: gym.Env) -> dict[str, bool]:
        """Whether the agent is touching each named thing. Curiosity runs log how often it does."""
        return {}


class Drawing:
    """How figures and videos show the domain."""

    steps_per_second: ClassVar[float] = 10
    """The speed at which videos play."""

    def plane(self, positions: np.ndarray) -> np.ndarray:
        """Positions as the two coordinates that figures show."""
        return positions[..., :2] if positions.shape[-1] > 1 else np.concatenate([positions, 0 * positions], -1)

    def figure_backdrop(self) -> Backdrop:
        """What lies under the paths in a figure."""
        return Backdrop()

    def draw_map(self, axes: "Axes") -> None:
        """Draw what lies under the paths on matplotlib axes. Override this where a `Backdrop` is not enough."""
        self.figure_backdrop().draw(axes)

    def shown_steps(self, trajectory: Trajectory) -> list[int]:
        """The steps that get a video frame."""
        return [*range(0, len(trajectory), frame_stride(self)), len(trajectory)]


def frame_stride(domain: Drawing) -> int:
    """The steps from one video frame to the next, for about 25 frames a second at most."""
    return max(1, int(domain.steps_per_second // 25))
