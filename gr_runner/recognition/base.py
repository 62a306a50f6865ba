"""The recognizer protocol, and what a recognizer may use: the domain and agents of its own, never the actor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from gr_runner import seeding
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.spec import ModelSpec, StoredModel
from gr_runner.agents.store.shelf import ModelRecord
from gr_runner.config.base import Seed, Settings
from gr_runner.config.schema import LearningSettings, ObserveSettings
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.observer.views import kept_count, observe, sensed_states
from gr_runner.rollout.episode import EpisodeLoop
from gr_runner.rollout.noise import Noise
from gr_runner.types import Goal, Observation, States, goal_identity, goal_label, join_states, state_matrix, take_states

_SIMULATION_ATTEMPTS = 10


@dataclass
class Context:
    domain: Domain
    action_space: spaces.Space
    observe: ObserveSettings
    noise: Noise
    cache: ModelCache
    actor_keys: frozenset[str] = frozenset()
    used_models: dict[str, ModelRecord] = field(default_factory=dict)

    def require(self, recognizer: str, *channels: str) -> None:
        if missing := [channel for channel in channels if channel not in self.observe.channels]:
            raise ConfigError(
                f"recognizer={recognizer} needs {missing[0]}, and observe.channels={self.observe.channels} hides them. "
                "Observe them, or use bayes (states) or graml (either)."
            )

    def agents(self, specs: Sequence[ModelSpec]) -> list[Any]:
        """Trained through the model cache."""
        from gr_runner.agents.importing.loading import load_stored

        distinct = list({spec.key: spec for spec in specs}.values())
        records = self.cache.obtain(distinct)
        for record in records:
            self.used_models.setdefault(record.key, record)
        loaded = {record.key: load_stored(StoredModel(record.key, str(record.path))) for record in records}
        return [loaded[spec.key] for spec in specs]

    def simulate(
        self, agents: Sequence[Any], goals: Sequence[Goal], episodes: int, seed: int
    ) -> list[list[Observation]]:
        """Whole observations of each agent's successful episodes toward its goal, under the run's noise and sensors."""
        with self.domain.make() as env:
            loop = EpisodeLoop(self.domain, env, self.noise, seed)
            played = [self._simulate(loop, agent, goal, episodes) for agent, goal in zip(agents, goals, strict=True)]
        return played

    def _simulate(self, loop: EpisodeLoop, agent: Any, goal: Goal, episodes: int) -> list[Observation]:
        observations = []
        for number in range(episodes):
            trajectory = loop.until_success(agent, goal, number, _SIMULATION_ATTEMPTS)
            if not trajectory.success:
                break
            sensed = sensed_states(trajectory, self.domain.hidden_keys(), self.observe.sensor_noise, loop.seed)
            observations.append(observe(sensed, trajectory.actions, np.arange(len(trajectory)), self.observe.channels))
        return observations


class Recognizer(Protocol):
    """The three phases are timed apart.

    Two more methods are optional. `models(context, goals)` is called before any training: it raises ConfigError if
    the recognizer does not fit, and returns the specs of the agents that it will ask for. And a recognizer whose
    scores are probabilities says so with `gives_probabilities = True`.
    """

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        """`goals` are only for holding out: learn nothing about them here."""

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None: ...

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        """(observations, goals), in the order given to `adapt`. Higher is more likely."""


class AgentSettings(LearningSettings):
    per_goal: bool


class AgentRecognizer(Settings):
    """A recognizer with agents of its own. Their training seeds are derived, and so differ from the actor's."""

    name: str
    seed: Seed
    agent: AgentSettings

    _context: Context
    _goals: list[Goal]

    def spec(self, context: Context, goals: Sequence[Goal] | None, member: int = 0) -> ModelSpec:
        seed = seeding.derive(self.seed, "recognizer agent", member)
        learning = self.agent.model_copy(update={"train": self.agent.train.model_copy(update={"seed": seed})})
        spec = ModelSpec(context.domain, learning, None if goals is None else tuple(goals))
        if spec.key in context.actor_keys:
            raise ConfigError(f"recognizer={self.name} would use the actor's own model. Change recognizer.seed.")
        if learning.train.time_feature or learning.train.frame_stack > 1 or learning.algorithm.name == "recurrent_ppo":
            raise ConfigError(f"recognizer={self.name} sees steps out of context, so its agents cannot have a memory.")
        return spec

    def specs(self, context: Context, goals: Sequence[Goal], member: int = 0) -> list[ModelSpec]:
        """One for each goal; the same one throughout if the agent is goal-conditioned."""
        if self.agent.per_goal:
            return [self.spec(context, [goal], member) for goal in goals]
        return [self.spec(context, None, member)] * len(goals)

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        if not self.agent.per_goal:
            context.agents(self.models(context, goals))

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        raise NotImplementedError


def canonical(goals: Sequence[Goal]) -> list[Goal]:
    """An order that says nothing about how the user listed them."""
    return sorted(goals, key=lambda goal: goal_identity(goal) or [])


def require_episodes(simulated: Sequence[Sequence[Observation]], goals: Sequence[Goal], recognizer: str) -> None:
    for episodes, goal in zip(simulated, goals, strict=True):
        if not episodes:
            raise ConfigError(
                f"recognizer={recognizer}: its own agent never reached the goal {goal_label(goal)}. "
                "Raise recognizer.agent.train.timesteps, or choose another recognizer.agent.algorithm."
            )


def part_of(observation: Observation, index: Any) -> Observation:
    states = None if observation.states is None else take_states(observation.states, index)
    return Observation(
        states, None if observation.actions is None else observation.actions[index], observation.steps[index]
    )


def random_view(length: int, modes: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """For training and fitting. The fraction is drawn from a continuum, so that a view's size does not betray T."""
    count = kept_count(min(1.0, rng.uniform(0.2, 1.2)), length)
    mode = modes[int(rng.integers(len(modes)))]
    if mode == "subset":
        return np.sort(rng.permutation(length)[:count])
    return np.arange(count) + (rng.integers(length - count + 1) if mode == "window" else 0)


class Steps:
    """The distinct steps of a batch of observations, in an order that does not depend on the batch's.

    Views of one episode share most of their steps, so a policy is asked about each once, in one call.
    """

    def __init__(self, observations: Sequence[Observation]) -> None:
        states = join_states([observation.states for observation in observations])
        has_actions = observations[0].actions is not None
        actions = np.concatenate([o.actions for o in observations if o.actions is not None]) if has_actions else None
        parts = [state_matrix(part) for part in (states.values() if isinstance(states, dict) else [states])]
        rows = np.hstack([*parts, *([] if actions is None else [state_matrix(actions)])], dtype=np.float64)
        as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
        _, first, self.index = np.unique(as_bytes, return_index=True, return_inverse=True)
        self.states: States = take_states(states, first)
        self.actions: Any = None if actions is None else actions[first]
        self.counts = np.array([len(observation) for observation in observations])
        self.starts = np.cumsum(self.counts) - self.counts
        self.times = np.concatenate([observation.steps for observation in observations])
        self.last = self.at(1)

    def at(self, share: float) -> np.ndarray:
        """For each observation, the distinct step that lies this share of the way through it."""
        return self.index[self.starts + (share * (self.counts - 1)).astype(int)]

    def reduce(self, values: np.ndarray, operation: Callable[..., Any] = np.add.reduceat) -> np.ndarray:
        """From (..., distinct steps) to (..., observations)."""
        return operation(values[..., self.index], self.starts, axis=-1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(values) / self.counts

    def recent_mean(self, values: np.ndarray) -> np.ndarray:
        """Over the last quarter of each observation."""
        kept = -(-self.counts // 4)
        recent = np.arange(len(self.index)) >= np.repeat(self.starts + self.counts - kept, self.counts)
        return np.add.reduceat(values[..., self.index] * recent, self.starts, axis=-1) / kept
