"""The environment as an agent trains on it: drawn goals, random starts, held actions and a training reward."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.schema import TrainSettings
from gr_runner.envs.domain import Domain
from gr_runner.types import Action, Goal, State, state_parts


def goal_reward(domain: Domain, train: TrainSettings, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """For each row, at the goal and elsewhere: 0 and -1 (`sparse`), 1 and 0 (`success`), 0 and minus the distance."""
    reached = domain.reached(achieved, desired)
    if train.reward == "sparse":
        return reached - np.float32(1)
    if train.reward == "success":
        return np.asarray(reached, np.float32)
    return np.where(reached, 0, -domain.goal_distance(achieved, desired)).astype(np.float32)


def _goal_sampler(spec: ModelSpec) -> Callable[[np.random.Generator], Goal]:
    if not spec.goals:
        return spec.domain.goal_sampler()
    goals = sorted(spec.goals, key=str)
    return lambda rng: goals[rng.integers(len(goals))]


class TrainingEnv(gym.Wrapper):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec.domain.make())
        self._domain, self._train = spec.domain, spec.learning.train
        self._limit = spec.episode_steps(self.env)
        self._reports_contacts = spec.learning.curiosity.name != "none"
        # A goal that ends the episode would punish an agent that is rewarded for exploring alone.
        self._ends_at_goal = not self._reports_contacts or spec.learning.curiosity.task_weight != 0
        self._draw_goal = _goal_sampler(spec)
        self._rng = np.random.default_rng(0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])
        self._goal = self._draw_goal(self._rng)
        random_start = self._rng.random() < self._train.random_starts
        observation = self._domain.reset(self.env, self._goal, seed, random_start)
        self._steps, self._total = 0, 0.0
        self._distance = self._distance_of(state_parts(observation)) if self._train.reward == "progress" else 0.0
        return observation, {}

    def step(self, action: Action) -> tuple[State, float, bool, bool, dict[str, Any]]:
        train, total_before = self._train, self._total
        for _ in range(train.action_repeat):
            observation, own_reward, terminated, truncated, info = self.env.step(action)
            self._total += float(own_reward)
            success = self._domain.is_success(info, float(own_reward), terminated, self._total)
            if success and self._goal is not None:
                terminated = self._ends_at_goal
            if terminated or truncated:
                break
        self._steps += 1
        if terminated and not success and train.failure_reward is not None:
            reward = train.failure_reward
        elif train.reward == "simulator":
            reward = self._total - total_before
        elif train.reward == "progress":
            distance = self._distance_of(observation)
            reward = self._distance - distance + (1 if success else 0)
            self._distance = distance
        else:
            reward = float(goal_reward(self._domain, train, *_goal_rows(observation))[0])
        info = dict(info) if success is None else {**info, "is_success": success}
        if self._reports_contacts:
            info["contacts"] = self._domain.contacts(self.env)
        return observation, reward, terminated, truncated or self._steps >= self._limit, info

    def _distance_of(self, observation: dict[str, np.ndarray]) -> float:
        return float(self._domain.goal_distance(*_goal_rows(observation))[0])


def _goal_rows(observation: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    achieved, desired = np.asarray(observation["achieved_goal"]), np.asarray(observation["desired_goal"])
    return achieved.reshape(1, -1), desired.reshape(1, -1)
