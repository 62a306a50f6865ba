"""A robot arm reaching for a point: panda-gym's PandaReach."""

import itertools
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Number, Positive
from gr_runner.envs.domain import Domain, import_simulator, numbers
from gr_runner.errors import ConfigError
from gr_runner.types import Goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GOAL_RADIUS = 0.05
_BASE = np.array([-0.6, 0.0])
_REACH = (0.2, 0.83)  # Of the downward-pointing gripper, measured flat from the base.
Point = tuple[Number, Number, Number]


class PandaReach(Domain):
    action_limit: Annotated[Positive, Field(le=1)]
    goal_low: Point
    goal_high: Point

    packages: ClassVar = ("panda-gym", "pybullet")
    steps_per_second: ClassVar = 12
    cell_size: ClassVar = 0.05

    def build_simulator(self, render: bool) -> gym.Env:
        import_simulator("panda_gym", self.name, "panda")
        if not str(self.id).startswith("PandaReach"):
            raise ConfigError(f"env.id={self.id} is not a PandaReach environment. Add env=gym to use that id.")
        view = {"render_width": 480, "render_height": 320, "render_target_position": np.array([-0.2, -0.1, 0.1])}
        return _Reach(gym.make(str(self.id), **{**view, **self.kwargs}).unwrapped, self)

    def check_goal(self, typed: Any) -> Goal:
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
        axes = [
            np.unique(np.linspace(*span).round(3))
            for span in zip(self.goal_low, self.goal_high, (7, 7, 2), strict=True)
        ]
        return [goal for goal in itertools.product(*(axis.tolist() for axis in axes)) if _in_reach(goal)]

    def goal_sampler(self) -> Any:
        if not self.goal_pool():
            raise ConfigError("env.goal_low and env.goal_high enclose no point that the arm can reach. Widen them.")

        def sample(rng: np.random.Generator) -> Goal:
            while not _in_reach(goal := tuple(rng.uniform(self.goal_low, self.goal_high).tolist())):
                pass
            return goal

        return sample

    def goal_vector(self, goal: Goal) -> np.ndarray:
        return np.asarray(goal, dtype=np.float32)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self.goal_distance(achieved, desired) < GOAL_RADIUS

    def contacts(self, env: gym.Env) -> dict[str, bool]:
        simulation = env.unwrapped.sim  # type: ignore[attr-defined]
        arm, table = simulation._bodies_idx["panda"], simulation._bodies_idx["table"]
        physics = simulation.physics_client
        # The arm is loaded without self-collision, so its gripper is tested against its lower links by distance.
        gripper_on_links = itertools.product((8, 9, 10), (-1, 0, 1, 2, 3))
        return {
            "table": any(point[3] >= 0 and point[8] <= 0 for point in physics.getContactPoints(arm, table)),
            "self": any(physics.getClosestPoints(arm, arm, 0.0, a, b) for a, b in gripper_on_links),
        }

    def draw_map(self, axes: "Axes") -> None:
        from matplotlib.patches import Circle, Rectangle

        axes.add_patch(Rectangle((-0.85, -0.35), 1.1, 0.7, color="0.94", zorder=0))
        axes.add_patch(Circle((_BASE[0], _BASE[1]), 0.08, color="0.45", zorder=0))
        axes.set(xlim=(-0.75, 0.35), ylim=(-0.62, 0.42), aspect="equal", xlabel="x (m)", ylabel="y (m)")


def _in_reach(goal: tuple[float, ...]) -> bool:
    return bool(_REACH[0] <= np.linalg.norm(goal[:2] - _BASE) <= _REACH[1] and goal[2] >= 0)


class _Reach(gym.Wrapper):
    def __init__(self, simulator: Any, domain: PandaReach) -> None:
        limit = domain.action_limit
        simulator.action_space = gym.spaces.Box(-limit, limit, simulator.action_space.shape, np.float32)
        simulator.robot.action_space = simulator.action_space
        super().__init__(simulator)
        self._simulator, self._sample_goal = simulator, domain.goal_sampler()
        self._fresh = simulator.sim.save_state()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        simulator = self._simulator
        gym.Env.reset(simulator, seed=seed)
        goal = (options or {}).get("goal") or self._sample_goal(simulator.np_random)
        # The task moves its marker to whatever this returns, so the picture agrees with the reward.
        simulator.task._sample_goal = lambda: np.asarray(goal, dtype=np.float32)
        simulator.sim.restore_state(self._fresh)  # Contacts of the last episode would carry over.
        observation, info = simulator.reset()
        if (options or {}).get("random_start"):
            start = np.add(self._sample_goal(simulator.np_random), (0, 0, simulator.np_random.uniform(0, 0.15)))
            for _ in range(3):  # The solver is iterative, and starts from the current pose.
                angles = simulator.robot.inverse_kinematics(simulator.robot.ee_link, start, np.array([1.0, 0, 0, 0]))
                simulator.robot.set_joint_angles(angles[:7])
            observation = simulator._get_obs()
        return observation, info
