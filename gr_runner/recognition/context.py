"""Everything that a recognizer may know and use: the domain, its assumptions, and agents of its own."""

import dataclasses
import functools
import itertools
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
from gr_runner.config.observing import ObserveSettings
from gr_runner.data.observer.observer import Observer
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError, UnreachableGoalError
from gr_runner.recognition.reads import EVERYTHING, LABELLED, SIMULATOR, Reads, limited_view, undeclared
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, Policy, Trajectory, Vocabulary, goal_label

SIMULATION_ATTEMPTS = 10
"""How often a simulated episode is tried before it counts as failed."""
_LEAST_SUCCESS_RATE, _TRIALS = 0.5, 20


class Example(NamedTuple):
    """A whole episode to learn from, with its goal."""

    observation: Observation
    goal: Goal


@dataclass
class Context:
    """What `learn_domain` and `adapt` are given. It holds nothing about the episodes that will be scored.

    Attributes:
        domain: The environment, without its goals and tasks.
        state_space: The space of one row of a view's states.
        action_space: None if there is no simulator and the episodes hold no actions.
        vocabulary: The name of each action number, or None if actions have no names. Online, an action of another
            name gets a number beyond these.
        observe: The `observe` keys, with the assumed errors, such as `outliers`, in place of the true ones.
        noise: The assumed noise on the actor's actions.
        candidates: The candidate goals, sorted.
        training: The episodes of `data.train`, or those of the other folds under `data.folds`; otherwise None.
        training_subjects: Who made each of those episodes, or None for an episode without a subject.
        training_copies: A number for each of those episodes. Copies have the same, and must be held out together.
        training_candidates: For each of those episodes, the goals that its actor could choose from.
        reads: What the recognizer declared. Without "labelled episodes", the four members above are None. Without
            "simulator", `agents`, `simulate` and `domain.make` raise ConfigError.

    Example:
        def adapt(self, context, goals):  # In a subclass of AgentRecognizer
            agents = context.agents(self.specs(context, goals))
            episodes = context.simulate(agents, goals, episodes=20, seed=self.seed)
            rng = np.random.default_rng(self.seed)
            self.views = [[context.random_view(episode, rng) for episode in of_a_goal] for of_a_goal in episodes]
    """

    domain: Domain
    state_space: spaces.Space
    action_space: spaces.Space | None
    vocabulary: Vocabulary | None
    observe: ObserveSettings
    noise: Noise
    candidates: Sequence[Goal]
    training: Sequence[Example] | None
    training_subjects: Sequence[str | None] | None
    training_copies: Sequence[int] | None
    training_candidates: Sequence[Sequence[Goal]] | None

    actions_recorded: bool
    cache: ModelCache
    actor_keys: frozenset[str]  # The cache keys of the actor's models, which a recognizer must not use.
    versions: dict[str, str] | None  # The library versions that a saved recognizer's agents were trained with.
    max_attempts: int | None  # An agent must reach each candidate within this many attempts. None accepts any agent.
    used_models: dict[str, ModelRecord] = field(default_factory=dict)
    reads: Reads = EVERYTHING
    _competent_keys: set[str] = field(default_factory=set)
    _unlimited: dict[Observation, Observation] = field(default_factory=dict)  # Episodes as the user's modes see them.

    def limited_to(self, reads: Reads) -> "Context":
        """The context of a recognizer that declares `reads`."""
        limited = dataclasses.replace(self, reads=reads)
        if LABELLED not in reads:
            limited.training = limited.training_subjects = limited.training_copies = limited.training_candidates = None
        elif isinstance(self.training, tuple):  # The other kind, `RefusedExamples`, gives no episode.
            limited.training = tuple(Example(limited._limited_episode(seen), goal) for seen, goal in self.training)
        return limited

    def _limited_episode(self, episode: Observation) -> Observation:
        limited = limited_view(episode, self.reads)
        if self.observe.own_modes and limited is not episode:
            self._unlimited[limited] = episode
        return limited

    def require_declared(self, word: str) -> None:
        if word not in self.reads:
            raise undeclared(word, self.reads)

    def require(self, recognizer: str, *channels: str) -> None:
        """Raises ConfigError, naming `recognizer`, unless the views hold all `channels`: "states" or "actions"."""
        for channel in channels:
            if channel == "actions" and not self.actions_recorded:
                raise ConfigError(f"recognizer={recognizer} needs actions, and these episodes have states alone.")
            if channel == "states" and self.state_space.shape == (0,):
                raise ConfigError(f"recognizer={recognizer} needs states, and these episodes have actions alone.")
            if channel not in self.observe.channels:
                raise ConfigError(
                    f"recognizer={recognizer} needs {channel}, and observe.channels={self.observe.channels} hides "
                    "them. To show them, set observe.channels=[states,actions]."
                )
            self.require_declared(channel)

    def agents(self, specs: Sequence[ModelSpec]) -> list[Agent]:
        """Returns an agent for each of `specs`, and trains those that the model cache lacks.

        Raises UnreachableGoalError if an agent cannot reach a candidate that it was trained for.
        """
        from gr_runner.agents.importing.loading import load

        if specs:
            self.require_declared(SIMULATOR)
        distinct = list({spec.key: spec for spec in specs}.values())
        records = {record.key: record for record in self.cache.obtain(distinct)}
        agents = {}
        for spec in distinct:
            self.used_models.setdefault(spec.key, records[spec.key])
            found = find(records[spec.key].path, ModelChoice())
            agents[spec.key] = in_its_own_spaces(load(found, spec=spec), found.manifest)
            self._require_competence(agents[spec.key], spec)
        return [agents[spec.key] for spec in specs]

    def _require_competence(self, agent: Policy, spec: ModelSpec) -> None:
        """Stops the run if one of the recognizer's own agents cannot reach its goal, since the scores would mislead."""
        goals = [goal for goal in self.candidates if spec.goals is None or goal in spec.goals]
        if self.max_attempts is None or not goals or spec.key in self._competent_keys:
            return
        rate_in_training = (self.cache.manifest(spec.key) or {}).get("evaluation", {}).get("eval/success_rate")
        with self.domain.make() as env:
            loop = EpisodeLoop(self.domain, env, self.noise, seeding.derive(0, "competence"))
            for goal in goals:
                if evidence := _failure(loop, PolicyActor(agent), goal, self.max_attempts, rate_in_training):
                    raise UnreachableGoalError(
                        f"The recognizer's own agent has not learnt to reach the goal {goal_label(goal)}: {evidence}. "
                        "Its scores would not show what the method can do.\n"
                        "Raise recognizer.agent.train.timesteps, or choose another recognizer.agent.algorithm. In a "
                        "run that plays its own episodes, rollout.require_success=false accepts agents that fail."
                    )
        self._competent_keys.add(spec.key)

    def simulate(
        self, agents: Sequence[Policy], goals: Sequence[Goal], episodes: int, seed: int
    ) -> list[list[Observation]]:
        """Plays each agent toward the goal at the same index, under the assumed noise and sensors.

        Returns a list of `episodes` whole, successful episodes for each goal; fewer if its agent keeps failing.
        """
        self.require_declared(SIMULATOR)
        with self.domain.make() as env:
            loop = EpisodeLoop(self.domain, env, self.noise, seed)
            played = [_successes(loop, agent, goal, episodes) for agent, goal in zip(agents, goals, strict=True)]
        return self.observed(played, seed)

    def observed(self, played: Sequence[Sequence[Trajectory]], seed: int) -> list[list[Observation]]:
        """Returns lists of simulated episodes as the assumed sensors see them, each episode whole."""
        observer = Observer(self.observe, seed, self.domain.hidden_keys())
        false_readings = FalseReadings([episode for group in played for episode in group])
        return [[self._limited_episode(observer.full_view(each, false_readings)) for each in group] for group in played]

    def random_view(self, episode: Observation, rng: np.random.Generator) -> Observation:
        """Cuts a view to train on from a whole episode. `rng` draws its size, and one of the observer's modes."""
        return self.observer.cut(episode, self.observer.random_steps(self._unlimited.get(episode, episode), rng))

    @functools.cached_property
    def observer(self) -> Observer:
        """An observer for cutting views. It lacks the run's seed, which would tell where the scored views lie."""
        return Observer(self.observe, 0, self.domain.hidden_keys())


def _successes(loop: EpisodeLoop, agent: Policy, goal: Goal, episodes: int) -> list[Trajectory]:
    played = (loop.until_success(PolicyActor(agent), goal, number, SIMULATION_ATTEMPTS) for number in range(episodes))
    return list(itertools.takewhile(lambda trajectory: trajectory.success, played))


def _failure(loop: EpisodeLoop, agent: PolicyActor, goal: Goal, attempts: int, rate: float | None) -> str | None:
    """Describes how an agent fails, or returns None. `rate` is the success rate at the end of its training.

    Like an actor, it must reach the goal within `attempts`. An untrained agent may manage that by luck, so one with a
    low rate must also succeed in half of some new trials. Others are spared those, since the noise may be to blame.
    """
    if loop.until_success(agent, goal, 0, attempts).success is False:
        return f"{attempts} attempts in a row failed"
    if rate is not None and rate < _LEAST_SUCCESS_RATE:
        wins = sum(bool(loop.attempt(agent, goal, 1 + number).success) for number in range(_TRIALS))
        if wins < _LEAST_SUCCESS_RATE * _TRIALS:
            return f"its training ended at {rate:.0%} success, and {wins} of {_TRIALS} new attempts succeeded"
    return None
