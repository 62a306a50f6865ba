"""All that a recognizer may know and use: the domain, what it is told to assume, and agents of its own."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import Noise
from gr_runner.actors.protocol import PolicyActor
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.policy.translated import in_its_own_spaces
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.schema import ObserveSettings
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.recognition.competence import require_competence
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, Policy, Trajectory

_SIMULATION_ATTEMPTS = 10


class Example(NamedTuple):
    """A whole episode that a recognizer may learn from."""

    observation: Observation
    goal: Goal


@dataclass
class Context:
    domain: Domain
    """Without its goals and tasks."""
    action_space: spaces.Space | None
    """None where no simulator is known and the data hold no actions."""
    observe: ObserveSettings
    """With the assumed sensor noise and outliers."""
    noise: Noise
    """The assumed noise."""
    cache: ModelCache
    actor_keys: frozenset[str] = frozenset()
    """Of the models that it must not use."""
    used_models: dict[str, ModelRecord] = field(default_factory=dict)
    state_space: spaces.Space | None = None
    """Of one row of a view's states."""
    training: Sequence[Example] | None = None
    """The episodes of `data.train`, or under `data.folds` those of the other folds."""
    actions_recorded: bool = True
    versions: dict[str, str] | None = None
    """Of the libraries that a saved recognizer's agents were trained with."""
    training_subjects: Sequence[str | None] | None = None
    """Who made each episode of `training`, for a recognizer that holds some out."""
    training_copies: Sequence[int] | None = None
    """A number for each episode of `training`. Those with the same are copies, and must be held out together."""
    candidates: Sequence[Goal] = ()
    """In their canonical order, as the phases are given them."""
    max_attempts: int | None = None
    """Within so many, its agents must reach each candidate that they were trained for. None accepts any agent."""
    _competent: set[str] = field(default_factory=set)
    """The keys of the agents that have done so."""

    def require(self, recognizer: str, *channels: str) -> None:
        """Raises ConfigError unless the views hold these of "states" and "actions"."""
        for channel in channels:
            if channel == "actions" and not self.actions_recorded:
                raise ConfigError(f"recognizer={recognizer} needs actions, and these episodes have states alone.")
            if channel == "states" and self.state_space is not None and self.state_space.shape == (0,):
                raise ConfigError(f"recognizer={recognizer} needs states, and these episodes have actions alone.")
            if channel not in self.observe.channels:
                raise ConfigError(
                    f"recognizer={recognizer} needs {channel}, and observe.channels={self.observe.channels} hides "
                    "them. To show them, set observe.channels=[states,actions]."
                )

    def agents(self, specs: Sequence[ModelSpec]) -> list[Agent]:
        """Trained through the model cache. Raises UnreachableGoalError for one that cannot reach its candidates."""
        from gr_runner.agents.importing.loading import load

        distinct = list({spec.key: spec for spec in specs}.values())
        records = self.cache.obtain(distinct)
        for record in records:
            self.used_models.setdefault(record.key, record)
        found, loaded = {record.key: find(record.path, ModelChoice()) for record in records}, {}
        for spec in distinct:
            loaded[spec.key] = in_its_own_spaces(load(found[spec.key], spec=spec), found[spec.key].manifest)
            self._require_competence(loaded[spec.key], spec)
        return [loaded[spec.key] for spec in specs]

    def _require_competence(self, agent: Policy, spec: ModelSpec) -> None:
        goals = [goal for goal in self.candidates if spec.goals is None or goal in spec.goals]
        if self.max_attempts is not None and goals and spec.key not in self._competent:
            rate_in_training = (self.cache.manifest(spec.key) or {}).get("evaluation", {}).get("eval/success_rate")
            with self.domain.make() as env:
                loop = EpisodeLoop(self.domain, env, self.noise, seeding.derive(0, "competence"))
                for goal in goals:
                    require_competence(loop, PolicyActor(agent), goal, self.max_attempts, rate_in_training)
            self._competent.add(spec.key)

    def simulate(
        self, agents: Sequence[Policy], goals: Sequence[Goal], episodes: int, seed: int
    ) -> list[list[Observation]]:
        """For each agent and its goal, whole observations of successful episodes, under the assumptions."""
        with self.domain.make() as env:
            loop = EpisodeLoop(self.domain, env, self.noise, seed)
            played = [_successes(loop, agent, goal, episodes) for agent, goal in zip(agents, goals, strict=True)]
        return self.watched(played, seed)

    def watched(self, played: Sequence[Sequence[Trajectory]], seed: int) -> list[list[Observation]]:
        """Groups of simulated episodes, whole, through the assumed sensors."""
        observer = Observer(self.observe, seed, self.domain.hidden_keys())
        false_readings = FalseReadings([episode for group in played for episode in group])
        return [[observer.full_view(episode, false_readings) for episode in group] for group in played]

    def random_view(self, episode: Observation, rng: np.random.Generator) -> Observation:
        """A view of a whole observation to train on: of any size, in one of the observer's modes."""
        return self.observer.cut(episode, self.observer.random_steps(episode, rng))

    @functools.cached_property
    def observer(self) -> Observer:
        """For cutting views. Its seed is not the run's, which would tell where the scored views lie."""
        return Observer(self.observe, 0, self.domain.hidden_keys())


def _successes(loop: EpisodeLoop, agent: Policy, goal: Goal, episodes: int) -> list[Trajectory]:
    """Fewer than asked for if the agent fails once too often."""
    trajectories = []
    for number in range(episodes):
        trajectory = loop.until_success(PolicyActor(agent), goal, number, _SIMULATION_ATTEMPTS)
        if not trajectory.success:
            break
        trajectories.append(trajectory)
    return trajectories
