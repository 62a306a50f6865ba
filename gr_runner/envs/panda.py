"""A robot arm reaching for a point: panda-gym's PandaReach."""

import itertools
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Number, Positive
from gr_runner.envs.backdrop import Backdrop, Shape, disc, rectangle
from gr_runner.envs.capabilities import MotionModel
from gr_runner.envs.domain import Domain, numbers
from gr_runner.envs.simulators.importing import import_extra
from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import Geometry
from gr_runner.types import Goal, State

GOAL_RADIUS = 0.05
METRES_PER_ACTION = 0.05
_BASE = np.array([-0.6, 0.0])
_REACH = (0.2, 0.83)  # The least and most horizontal distance from the base to the downward-pointing gripper.
_POOL_POINTS = (7, 7, 2)  # Along x, y and z.
_MAX_START_LIFT = 0.15
_POINTING_DOWN = (1.0, 0.0, 0.0, 0.0)  # The gripper's orientation, as a quaternion.
_ARM_JOINTS = 7
_GRIPPER_LINKS, _LOWER_LINKS = (8, 9, 10), (-1, 0, 1, 2, 3)  # Link -1 is the base.
_CONTACT_LINK, _CONTACT_DISTANCE = 3, 8  # Fields of a PyBullet contact point.
Point3D = tuple[Number, Number, Number]


class PandaReach(Domain):
    action_limit: Annotated[Positive, Field(le=1)]
    goal_low: Point3D
    goal_high: Point3D

    packages: ClassVar = ("panda-gym", "pybullet")
    steps_per_second: ClassVar = 12
    cell_size: ClassVar = 0.05
    position_size: ClassVar = 3

    def build_simulator(self, render: bool) -> gym.Env:
        import_extra("panda_gym", self.name, "panda")
        if not str(self.id).startswith("PandaReach"):
            raise ConfigError(f"env.id={self.id} is not a PandaReach environment. Add env=gym to use that id.")
        if (limit := self.kwargs.get("max_episode_steps", self.max_steps)) != self.max_steps:
            raise ConfigError(f"env.kwargs.max_episode_steps has no effect on its own here. Set env.max_steps={limit}.")
        view = {"render_width": 480, "render_height": 320, "render_target_position": np.array([-0.2, -0.1, 0.1])}
        simulator = gym.make(str(self.id), **{**view, **self.kwargs}).unwrapped
        return ReachSimulator(simulator, self.action_limit, self.goal_sampler())

    def check_goal(self, typed: object) -> Goal:
        goal = numbers(typed, 3, "[[0.1,-0.1,0.1],[0.2,0.2,0.1]]")
        if not _in_reach(goal):
            raise ValueError(
                f"is unreachable: the arm works between {_REACH[0]} and {_REACH[1]} m from its base at (-0.6, 0), "
                "above the table (z ≥ 0)."
            )
        if np.any(np.less(goal, self.goal_low) | np.greater(goal, self.goal_high)):
            raise ValueError(
                f"lies outside the goal space {list(self.goal_low)} to {list(self.goal_high)}. "
                "Move it, or widen env.goal_low and env.goal_high."
            )
        return goal

    def goal_pool(self) -> list[Goal]:
        spans = zip(self.goal_low, self.goal_high, _POOL_POINTS, strict=True)
        axes = [np.unique(np.linspace(low, high, count).round(3)) for low, high, count in spans]
        return [goal for goal in itertools.product(*(axis.tolist() for axis in axes)) if _in_reach(goal)]

    def goal_sampler(self) -> Callable[[np.random.Generator], Goal]:
        if not self.goal_pool():
            raise ConfigError("env.goal_low and env.goal_high enclose no point that the arm can reach. Widen them.")

        def sample(rng: np.random.Generator) -> Goal:
            while True:
                goal = tuple(rng.uniform(self.goal_low, self.goal_high).tolist())
                if _in_reach(goal):
                    return goal

        return sample

    def goal_vector(self, goal: Goal) -> np.ndarray:
        return np.asarray(goal, dtype=np.float32)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self.goal_distance(achieved, desired) < GOAL_RADIUS

    def motion_model(self) -> MotionModel | None:
        return None if "Joints" in str(self.id) else "gripper"

    def way_geometry(self) -> Geometry:
        return Geometry(
            goal_radius=GOAL_RADIUS, cell=self.cell_size, stride=METRES_PER_ACTION * self.action_limit * np.sqrt(3)
        )

    def contacts(self, env: gym.Env) -> dict[str, bool]:
        """Whether the arm is touching the table, and whether it is touching itself."""
        simulation = env.get_wrapper_attr("sim")
        arm, table = simulation._bodies_idx["panda"], simulation._bodies_idx["table"]
        physics = simulation.physics_client
        # Contacts of the base do not count.
        on_table = (point for point in physics.getContactPoints(arm, table) if point[_CONTACT_LINK] >= 0)
        # The arm is loaded without self-collision, so its gripper is tested against its lower links by distance.
        gripper_on_links = itertools.product(_GRIPPER_LINKS, _LOWER_LINKS)
        return {
            "table": any(point[_CONTACT_DISTANCE] <= 0 for point in on_table),
            "self": any(physics.getClosestPoints(arm, arm, 0.0, gripper, link) for gripper, link in gripper_on_links),
        }

    def figure_backdrop(self) -> Backdrop:
        table, base = Shape(rectangle((-0.3, 0), 1.1, 0.7), fill=0.94), Shape(disc(_BASE, 0.08), fill=0.45)
        return Backdrop("x (m)", "y (m)", is_to_scale=True, extent=(-0.75, 0.35, -0.62, 0.42), shapes=[table, base])


def _in_reach(goal: tuple[float, ...]) -> bool:
    return bool(_REACH[0] <= np.linalg.norm(goal[:2] - _BASE) <= _REACH[1] and goal[2] >= 0)


class ReachSimulator(gym.Wrapper):
    def __init__(self, simulator: Any, limit: float, sample_goal: Callable[[np.random.Generator], Goal]) -> None:
        simulator.action_space = gym.spaces.Box(-limit, limit, simulator.action_space.shape, np.float32)
        simulator.robot.action_space = simulator.action_space
        super().__init__(simulator)
        self._simulator, self._sample_goal = simulator, sample_goal
        self._fresh = simulator.sim.save_state()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        simulator, options = self._simulator, options or {}
        gym.Env.reset(simulator, seed=seed)
        goal = options.get("goal") or self._sample_goal(simulator.np_random)
        # The task moves its marker to whatever this returns, so the picture agrees with the reward.
        simulator.task._sample_goal = lambda: np.asarray(goal, dtype=np.float32)
        simulator.sim.restore_state(self._fresh)  # Contacts of the last episode would carry over.
        observation, info = simulator.reset()
        if options.get("random_start"):
            self._move_to_random_start()
            observation = simulator._get_obs()
        return observation, info

    def _move_to_random_start(self) -> None:
        robot, rng = self._simulator.robot, self._simulator.np_random
        start = np.array(self._sample_goal(rng), dtype=np.float64)
        start[2] += rng.uniform(0, _MAX_START_LIFT)
        for _ in range(3):  # The solver is iterative, and starts from the current pose.
            angles = robot.inverse_kinematics(robot.ee_link, start, np.array(_POINTING_DOWN))
            robot.set_joint_angles(angles[:_ARM_JOINTS])
