"""Flip bits until they match the goal: the classic test of hindsight replay, from Stable-Baselines3."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner import seeding
from gr_runner.config.base import Count
from gr_runner.envs.domain import Domain, numbers, refuse_id
from gr_runner.errors import ConfigError
from gr_runner.types import Goal, States, Trajectory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POOL_SIZE = 128
_MAX_DISCRETE_BITS = 16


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

    def check_goal(self, typed: Any) -> Goal:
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

    def goal_sampler(self) -> Any:
        return lambda rng: tuple(rng.integers(2, size=self.bits).tolist())

    def goal_vector(self, goal: Goal) -> np.ndarray:
        bits = np.asarray(goal, dtype=np.int8)
        return np.asarray(bits @ 2 ** np.arange(self.bits)) if self.discrete_observations else bits

    def position(self, states: States) -> np.ndarray:
        values = super().position(states)
        return (values.astype(int) >> np.arange(self.bits) & 1) * 1.0 if self.discrete_observations else values

    def plane(self, positions: np.ndarray) -> np.ndarray:
        return np.stack([positions[..., ::2].sum(-1), positions[..., 1::2].sum(-1)], axis=-1)

    def draw_map(self, axes: "Axes") -> None:
        axes.set(xlabel="ones among the even bits", ylabel="ones among the odd bits")

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        """The goal above, the state below."""
        assert isinstance(trajectory.states, dict)
        goal = self.position({"achieved_goal": trajectory.states["desired_goal"][:1]})[0]
        side = max(4, 480 // self.bits // 2 * 2)
        for step, bits in enumerate(self.position(trajectory.states)):
            rows = [np.where(row[:, None] > 0, on, 235) for row, on in ((goal, (60, 160, 90)), (bits, (20, 70, 160)))]
            yield step, np.stack(rows).astype(np.uint8).repeat(max(side, 60), 0).repeat(side, 1)


class _WithGoal(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        simulator: Any = self.env
        gym.Env.reset(simulator, seed=seed)
        goal = (options or {}).get("goal")
        simulator.desired_goal[:] = 1 if goal is None else goal
        observation, info = simulator.reset(seed=seed)
        while np.array_equal(simulator.state, simulator.desired_goal):
            observation, info = simulator.reset()
        return observation, info
