"""panda-gym's PandaReach with a chosen goal, and with random starts for training."""

import itertools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.types import Goal, State

_MAX_START_LIFT = 0.15
_POINTING_DOWN = (1.0, 0.0, 0.0, 0.0)  # A quaternion.
_ARM_JOINTS = 7
_GRIPPER_LINKS, _LOWER_LINKS = (8, 9, 10), (-1, 0, 1, 2, 3)  # Link -1 is the base.
_CONTACT_LINK, _CONTACT_DISTANCE = 3, 8  # Fields of a PyBullet contact point.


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


def arm_contacts(simulator: Any) -> dict[str, bool]:
    """Whether the arm is touching the table, and whether it is touching itself."""
    simulation = simulator.sim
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
