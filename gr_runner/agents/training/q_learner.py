"""Tabular Q-learning, for environments whose observations are whole numbers."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.policy.table import Table, TabularAgent, state_keys, state_of
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.tabular import QLearning
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.envs.spaces import parts_of
from gr_runner.tools import seeding

if TYPE_CHECKING:
    from gr_runner.envs.simulators.minigrid import GridSimulator, Pose

TableState = tuple[int, ...]

_REWARDS_OF_THE_STATE_ALONE = ("success", "sparse", "distance")


class TabularLearner:
    """Has the methods of `Sb3Learner`, and likewise starts each interval with a seed of its own."""

    def __init__(self, spec: ModelSpec, parent: Agent | None) -> None:
        self._spec, self._env = spec, TrainingEnv(spec)
        self._steps = table_steps(spec, self._env)
        self._settings = QLearning(**spec.learning.algorithm.params)
        self._table: Table = dict(parent.table) if isinstance(parent, TabularAgent) else {}
        self._epsilon = self._settings.epsilons[0]
        self.timesteps = 0
        self.warnings: list[str] = []

    def learn(
        self, total: int, interval: int, after_interval: Callable[[], bool], on_progress: Callable[[], object]
    ) -> None:
        while True:
            self._learn_until(min(total, self.timesteps + interval), total)
            on_progress()
            if self.timesteps >= total or not after_interval():
                return

    def _learn_until(self, end: int, total: int) -> None:
        steps, table, settings = self._steps, self._table, self._settings
        actions = spaces.flatdim(self._env.action_space)
        seed: int | None = seeding.derive(self._spec.learning.train.seed, "stretch", self.timesteps)
        rng = random.Random(seed)
        while self.timesteps < end:
            self._epsilon = float(np.interp(self.timesteps, (0, total), settings.epsilons))
            values = table.setdefault(steps.reset(seed), [0.0] * actions)
            seed = None  # Only the first episode of an interval is seeded.
            ended, episode = False, []
            while not ended and self.timesteps < end:
                if rng.random() < self._epsilon:
                    action = rng.choice(range(actions))
                else:
                    best = max(values)
                    action = rng.choice([index for index, value in enumerate(values) if value == best])
                (state, reward, terminated), truncated = steps.step(action)
                following = table.setdefault(state, [0.0] * actions)
                episode.append((values, action, reward, None if terminated else following))
                values, ended = following, terminated or truncated
                self.timesteps += 1
            # Q(s, a) += α (r + γ max Q(s', ·) − Q(s, a)), last step first, to carry a reward to the start.
            for values, action, reward, after in reversed(episode):
                target = reward + (settings.gamma * max(after) if after else 0)
                values[action] += settings.learning_rate * (target - values[action])

    def _agent(self) -> TabularAgent:
        own = self._env.env  # The unwrapped action space, whose actions need not start at 0 as the columns do.
        return TabularAgent(self._table, self._settings.amplification, own.observation_space, own.action_space)

    def policies(self) -> dict[str, Agent]:
        return {"eval": self._agent()}

    def check_workers(self) -> None:
        """A table is trained without worker processes."""

    def weights(self) -> dict[str, np.ndarray]:
        return {"its Q-table": np.array(list(self._table.values()))}

    def scalars(self) -> dict[str, float]:
        return {"train/states": len(self._table), "train/exploration_rate": self._epsilon}

    def save(self, folder: Path) -> None:
        self._agent().save(folder / entry.TABLE_FILE)

    def state(self) -> dict[str, Any]:
        return {"timesteps": self.timesteps, "table": self._table}

    def restore(self, state: dict[str, Any]) -> None:
        self.timesteps, self._table = state["timesteps"], state["table"]

    def close(self) -> None:
        self._env.close()


class Transition(NamedTuple):
    state: TableState
    reward: float
    terminated: bool


class TableSteps:
    """Steps the training environment, and gives each state as the table's index."""

    def __init__(self, env: TrainingEnv) -> None:
        self._env, self._keys = env, state_keys(env.observation_space)

    def reset(self, seed: int | None) -> TableState:
        return state_of(self._env.reset(seed=seed)[0], self._keys)

    def step(self, action: int) -> tuple[Transition, bool]:
        """The transition, and whether a time limit cut the episode off there."""
        observation, reward, terminated, truncated, _ = self._env.step(action)
        return Transition(state_of(observation, self._keys), reward, terminated), truncated


class RememberedGridSteps(TableSteps):
    """In the built-in grid a move always has the same outcome, so the simulator is asked about each move only once."""

    def __init__(self, env: TrainingEnv) -> None:
        super().__init__(env)
        self._simulator = cast("GridSimulator", env.unwrapped)
        self._limit = min(env.step_limit, self._simulator.max_steps)
        self._outcomes: dict[tuple[TableState, int], Transition] = {}
        self._poses: dict[TableState, Pose] = {}

    def reset(self, seed: int | None) -> TableState:
        self._state, self._steps = super().reset(seed), 0
        self._poses[self._state] = self._simulator.pose
        return self._state

    def step(self, action: int) -> tuple[Transition, bool]:
        move = self._state, action
        if (outcome := self._outcomes.get(move)) is None:
            self._simulator.pose = self._poses[self._state]
            outcome = self._outcomes[move] = super().step(action)[0]
            self._poses[outcome.state] = self._simulator.pose
        self._state, self._steps = outcome.state, self._steps + 1
        return outcome, self._steps >= self._limit


def table_steps(spec: ModelSpec, env: TrainingEnv) -> TableSteps:
    """Remembers moves where that gives the same table, which is several times quicker."""
    domain, train = spec.domain, spec.learning.train
    is_plain_grid = domain.is_built_in() and domain.motion_model() == "turn_and_step" and not domain.kwargs
    has_image = "image" in parts_of(env.observation_space)
    is_repeatable = train.reward in _REWARDS_OF_THE_STATE_ALONE and train.action_repeat == 1
    return RememberedGridSteps(env) if is_plain_grid and not has_image and is_repeatable else TableSteps(env)
