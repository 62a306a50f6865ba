"""Tabular Q-learning, for environments whose observations are whole numbers."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from gr_runner import seeding
from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.envs.spaces import parts_of
from gr_runner.types import DiscreteActions

Table = dict[tuple[int, ...], list[float]]


class QLearning:
    """The parameters of `algorithm=q_learning`. Exploration falls linearly over the training."""

    def __init__(
        self,
        learning_rate: float,
        gamma: float,
        exploration_initial_eps: float,
        exploration_final_eps: float,
        amplification: float,
    ) -> None:
        self.learning_rate, self.gamma, self.amplification = learning_rate, gamma, amplification
        self.epsilons = (exploration_initial_eps, exploration_final_eps)


def _state_keys(space: spaces.Space) -> list[str]:
    """The entries that name a state: the simulator's state and the goal, and never a picture of them."""
    parts = parts_of(space)
    return [key for key in ("observation", "desired_goal") if key in parts] if "observation" in parts else list(parts)


def _state(observation: Any, keys: list[str]) -> tuple[int, ...]:
    state: list[int] = []
    for key in keys:
        state += np.asarray(observation[key] if key else observation).ravel().tolist()
    return tuple(state)


class TabularAgent(Agent):
    """Greedy, or samples with probability ∝ exp(amplification × Q / max |Q|). An unseen state has all Q at zero."""

    def __init__(self, table: Table, amplification: float, observation_space: spaces.Space, action_space: Any) -> None:
        super().__init__("q_learning", observation_space, action_space)
        self.table, self._amplification = table, amplification
        self._keys, self._unseen = _state_keys(observation_space), [0.0] * int(action_space.n)

    def q_values(self, observation: Any) -> np.ndarray:
        """For one observation or a batch. Noisy readings are rounded to the nearest state."""
        batch = self.is_batch(observation)
        parts = [np.asarray(observation[key] if key else observation) for key in self._keys]
        rows = np.rint(np.hstack([part.reshape(len(part) if batch else 1, -1) for part in parts])).astype(int)
        values = np.array([self.table.get(tuple(row), self._unseen) for row in rows.tolist()])
        return values if batch else values[0]

    def _logits(self, values: np.ndarray) -> np.ndarray:
        return self._amplification * values / np.maximum(np.abs(values).max(-1, keepdims=True), 1e-300)

    def decide(self, observation: Any, rng: np.random.Generator | None) -> tuple[Any, np.ndarray]:
        values = np.array(self.table.get(_state(observation, self._keys), self._unseen))
        return (values if rng is None else self._logits(values) + rng.gumbel(size=len(values))).argmax(), values

    def action_distribution(self, observation: Any) -> DiscreteActions:
        return DiscreteActions(softmax(self._logits(self.q_values(observation)), axis=-1))

    def save(self, path: Path) -> None:
        states, values = np.array(list(self.table), dtype=np.int64), np.array(list(self.table.values()))
        np.savez_compressed(path, states=states, values=values, amplification=self._amplification)

    @classmethod
    def load(cls, path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> "TabularAgent":
        with np.load(path, allow_pickle=False) as arrays:
            table = dict(zip(map(tuple, arrays["states"].tolist()), arrays["values"].tolist(), strict=True))
            return cls(table, float(arrays["amplification"]), observation_space, action_space)


class TabularLearner:
    def __init__(self, spec: ModelSpec, parent: Agent | None) -> None:
        self._spec, self._env = spec, TrainingEnv(spec)
        self._settings = QLearning(**spec.learning.algorithm.params)
        self._table: Table = dict(parent.table) if isinstance(parent, TabularAgent) else {}
        self._epsilon = self._settings.epsilons[0]
        self.timesteps = 0

    def learn(self, total: int, every: int, at_boundary: Callable[[], bool], on_progress: Callable[[], object]) -> None:
        while True:
            self._stretch(min(total, self.timesteps + every), total)
            on_progress()
            if self.timesteps >= total or not at_boundary():
                return

    def _stretch(self, end: int, total: int) -> None:
        env, table, settings = self._env, self._table, self._settings
        keys, actions = _state_keys(env.observation_space), int(env.action_space.n)  # type: ignore[attr-defined]
        seed: int | None = seeding.derive(self._spec.learning.train.seed, "stretch", self.timesteps)
        rng = random.Random(seed)
        while self.timesteps < end:
            self._epsilon = float(np.interp(self.timesteps, (0, total), settings.epsilons))
            values = table.setdefault(_state(env.reset(seed=seed)[0], keys), [0.0] * actions)
            seed, ended, episode = None, False, []
            while not ended and self.timesteps < end:
                best = max(values)
                choices = (
                    range(actions) if rng.random() < self._epsilon else [a for a, q in enumerate(values) if q == best]
                )
                action = rng.choice(choices)
                observation, reward, terminated, truncated, _ = env.step(action)
                following = table.setdefault(_state(observation, keys), [0.0] * actions)
                episode.append((values, action, reward, None if terminated else following))
                values, ended = following, terminated or truncated
                self.timesteps += 1
            # Q(s, a) += α (r + γ max Q(s', ·) − Q(s, a)), last step first, to carry a reward to the start.
            for values, action, reward, after in reversed(episode):
                target = reward + (settings.gamma * max(after) if after else 0)
                values[action] += settings.learning_rate * (target - values[action])

    def _agent(self) -> TabularAgent:
        return TabularAgent(
            self._table, self._settings.amplification, self._env.observation_space, self._env.action_space
        )

    def policies(self) -> dict[str, Any]:
        return {"eval": self._agent()}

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
