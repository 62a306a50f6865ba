"""An environment from outside the package: a puck that slides to a point.

gr-runner --config-dir examples/extending env=puck
"""

from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.envs.domain import Domain, goal_space, numbers
from gr_runner.types import Goal


class PuckSimulator(gym.Env):
    def __init__(self, radius: float) -> None:
        self.radius = radius
        point = gym.spaces.Box(-1, 1, (2,), np.float64)
        self.observation_space = goal_space(state=point, goal=point)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        goal = (options or {}).get("goal")
        self.position = np.zeros(2)
        self.goal = self.np_random.uniform(-1, 1, 2) if goal is None else np.array(goal, float)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> Any:
        self.position = np.clip(self.position + 0.05 * action, -1, 1)
        success = bool(np.linalg.norm(self.position - self.goal) < self.radius)
        return self._observe(), float(success), success, False, {"is_success": success}

    def _observe(self) -> dict[str, np.ndarray]:
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}

    def render(self) -> np.ndarray:
        points = np.stack(np.meshgrid(np.linspace(-1, 1, 256), np.linspace(1, -1, 256)), axis=-1)
        image = np.full((256, 256, 3), 250, np.uint8)
        image[np.linalg.norm(points - self.goal, axis=-1) < self.radius] = (120, 200, 130)
        image[np.linalg.norm(points - self.position, axis=-1) < 0.04] = (20, 70, 160)
        return image


class Puck(Domain):
    radius: float  # Every field is a key under `env`.

    def build_simulator(self, render: bool) -> gym.Env:
        return PuckSimulator(self.radius)

    def check_goal(self, typed: Any) -> Goal:
        goal = numbers(typed, 2, "[[0.8,0.8]]")
        if max(map(abs, goal)) > 1:
            raise ValueError("lies off the table, which spans -1 to 1.")
        return goal

    def goal_pool(self) -> list[Goal]:
        return [(x / 10, y / 10) for x in range(-9, 10, 3) for y in range(-9, 10, 3) if x or y]

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self.goal_distance(achieved, desired) < self.radius
