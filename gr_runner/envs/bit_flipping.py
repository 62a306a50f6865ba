"""Flip bits until they match the goal: the classic test of hindsight replay, from Stable-Baselines3."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import Count
from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.domain import Domain, numbers, refuse_id
from gr_runner.errors import ConfigError
from gr_runner.tools import seeding
from gr_runner.types import Goal, State, States, Trajectory

_POOL_SIZE = 128
_MAX_DISCRETE_BITS = 16
_FRAME_WIDTH, _MIN_ROW_HEIGHT = 480, 60
_GREEN, _BLUE, _GREY = (60, 160, 90), (20, 70, 160), (235, 235, 235)


class BitFlipping(Domain):
    bits: Annotated[Count, Field(ge=2, le=256)]
    continuous: bool
    discrete_observations: bool

    steps_per_second: ClassVar = 3

    def build_simulator(self, render: bool) -> gym.Env:
        refuse_id(self)
        if self.discrete_observations and self.bits > _MAX_DISCRETE_BITS:
            raise ConfigError(f"env.discrete_observations allows env.bits up to {_MAX_DISCRETE_BITS}, not {self.bits}.")
        from stable_baselines3.common.envs import BitFlippingEnv

        arguments = (self.bits, self.continuous, self.max_steps, self.discrete_observations)
        return _WithGoal(BitFlippingEnv(*arguments, **self.kwargs))

    def check_goal(self, typed: object) -> Goal:
        goal = numbers(typed, self.bits, str([[1] * self.bits]).replace(" ", ""), whole=True)
        if set(goal) - {0, 1}:
            raise ValueError("is not made of zeros and ones.")
        return goal

    def task_goals(self) -> list[Goal]:
        """A task lists patterns, which repeat to fill any number of bits."""
        tasks = {name: [np.resize(goal, self.bits).tolist() for goal in goals] for name, goals in self.tasks.items()}
        return Domain.task_goals(self.model_copy(update={"tasks": tasks}))

    def goal_pool(self) -> list[Goal]:
        patterns = seeding.stream(0, "bit patterns").integers(2, size=(_POOL_SIZE, self.bits))
        return list(dict.fromkeys(tuple(pattern) for pattern in patterns.tolist()))

    def goal_sampler(self) -> Callable[[np.random.Generator], Goal]:
        return lambda rng: tuple(rng.integers(2, size=self.bits).tolist())

    def goal_vector(self, goal: Goal) -> np.ndarray:
        bits = np.asarray(goal, dtype=np.int8)
        return np.asarray(bits @ 2 ** np.arange(self.bits)) if self.discrete_observations else bits

    def position(self, states: States) -> np.ndarray:
        values = super().position(states)
        if not self.discrete_observations:
            return values
        bits = (values.astype(int) >> np.arange(self.bits)) & 1  # One number holds them all, the lowest first.
        return bits.astype(np.float64)

    def plane(self, positions: np.ndarray) -> np.ndarray:
        return np.stack([positions[..., ::2].sum(-1), positions[..., 1::2].sum(-1)], axis=-1)

    def figure_backdrop(self) -> Backdrop:
        return Backdrop("ones among the even bits", "ones among the odd bits", counts_cells=True)

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        """Draw the goal's bits in a row above the state's."""
        assert isinstance(trajectory.states, dict)
        goal = self.position({"achieved_goal": trajectory.states["desired_goal"][:1]})[0]
        width = max(4, _FRAME_WIDTH // self.bits // 2 * 2)  # Even, for the video encoder.
        height = max(width, _MIN_ROW_HEIGHT)
        goal_row = np.where(goal[:, None] > 0, _GREEN, _GREY)
        for step, bits in enumerate(self.position(trajectory.states)):
            state_row = np.where(bits[:, None] > 0, _BLUE, _GREY)
            yield step, np.stack([goal_row, state_row]).astype(np.uint8).repeat(height, 0).repeat(width, 1)


class _WithGoal(gym.Wrapper):
    """Sets the goal, which is always all ones upstream, and draws another start if the first one is the goal."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        simulator: Any = self.env
        gym.Env.reset(simulator, seed=seed)
        goal = (options or {}).get("goal")
        simulator.desired_goal[:] = 1 if goal is None else goal
        observation, info = simulator.reset(seed=seed)
        while np.array_equal(simulator.state, simulator.desired_goal):
            observation, info = simulator.reset()
        return observation, info
