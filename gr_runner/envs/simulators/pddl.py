"""The simulator of `env=pddl`. Its observations are empty, because every state follows from the actions before it."""

from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.envs.spaces import ApplicableActions
from gr_runner.planning.pddl.task import Task
from gr_runner.types import Action, State


class PddlSimulator(gym.Env):
    """An action is a place in the task's vocabulary, and the reward is minus its cost.

    An episode fails at an action that is not applicable, and in a state where no action is.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._state = task, task.initial
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (0,), np.float64)
        self.action_space = gym.spaces.Discrete(len(task.vocabulary))
        self.applicable_actions = ApplicableActions(len(task.vocabulary), self._applicable)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        goal = (options or {}).get("goal")
        self._state, self._goal_facts = self._task.initial, self._task.goal_facts(goal) if goal else None
        return np.empty(0), {"is_success": False}

    def step(self, action: Action) -> tuple[State, float, bool, bool, dict[str, Any]]:
        operator = self._task.operator_for(self._state, int(action))
        if operator is None:
            return np.empty(0), 0.0, True, False, {"is_success": False}
        self._state = self._task.state_after(self._state, [operator])
        success = self._goal_facts is not None and bool(self._state[self._goal_facts].all())
        has_ended = success or not len(self._applicable())
        return np.empty(0), float(-self._task.costs[operator]), has_ended, False, {"is_success": success}

    def _applicable(self) -> np.ndarray:
        return np.unique(self._task.action_of[self._task.applicable_operators(self._state)])
