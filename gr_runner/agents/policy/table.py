"""An agent that acts from a Q-table."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.agent import Agent
from gr_runner.envs.spaces import Choices, parts_of
from gr_runner.types import Action, DiscreteActions, State, States, state_parts

Table = dict[tuple[int, ...], list[float]]

_MIN_SCALE = 1e-300  # Keeps a state whose Q-values are all zero from dividing by zero.


def state_keys(space: spaces.Space) -> list[str]:
    """The entries of an observation that index the table. An image of the state is left out."""
    parts = parts_of(space)
    if "observation" in parts:
        return [key for key in ("observation", "desired_goal") if key in parts]
    return list(parts)


def state_of(observation: State, keys: list[str]) -> tuple[int, ...]:
    """The table's index for an observation."""
    state: list[int] = []
    for key in keys:
        state += np.asarray(observation[key] if isinstance(observation, dict) else observation).ravel().tolist()
    return tuple(state)


class TabularAgent(Agent):
    """Greedy, or samples with probability ∝ exp(amplification × Q / max |Q|). An unseen state has all Q at zero."""

    def __init__(
        self, table: Table, amplification: float, observation_space: spaces.Space, action_space: spaces.Space
    ) -> None:
        super().__init__("q_learning", observation_space, action_space)
        self.table, self._amplification = table, amplification
        self._first_action = Choices.of(action_space).starts[0]
        self._keys, self._unseen = state_keys(observation_space), [0.0] * spaces.flatdim(action_space)

    def q_values(self, observation: State | States) -> np.ndarray:
        """For one observation or a batch. Noisy readings are rounded to the nearest state."""
        batch = self.is_batch(observation)
        entries = state_parts(observation)
        parts = [np.asarray(entries[key]) for key in self._keys]
        rows = np.rint(np.hstack([part.reshape(len(part) if batch else 1, -1) for part in parts])).astype(int)
        values = np.array([self.table.get(tuple(row), self._unseen) for row in rows.tolist()])
        return values if batch else values[0]

    def _logits(self, values: np.ndarray) -> np.ndarray:
        return self._amplification * values / np.maximum(np.abs(values).max(-1, keepdims=True), _MIN_SCALE)

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray]:
        values = np.array(self.table.get(state_of(observation, self._keys), self._unseen))
        if rng is None:
            return self._first_action + values.argmax(), values
        return self._first_action + (self._logits(values) + rng.gumbel(size=len(values))).argmax(), values

    def action_distribution(self, observation: State | States) -> DiscreteActions:
        from scipy.special import softmax

        return DiscreteActions(softmax(self._logits(self.q_values(observation)), axis=-1))

    def save(self, path: Path) -> None:
        states, values = np.array(list(self.table), dtype=np.int64), np.array(list(self.table.values()))
        np.savez_compressed(path, states=states, values=values, amplification=self._amplification)

    @classmethod
    def load(cls, path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> "TabularAgent":
        with np.load(path, allow_pickle=False) as arrays:
            table = dict(zip(map(tuple, arrays["states"].tolist()), arrays["values"].tolist(), strict=True))
            return cls(table, float(arrays["amplification"]), observation_space, action_space)
