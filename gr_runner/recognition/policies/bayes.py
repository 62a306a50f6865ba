"""A posterior over the goals, from tempered likelihoods of what was observed.

    log P(g | view) = Σ_k β_k L_k(view, g) + constant

Each L_k is one kind of evidence (see `_evidence`). Consecutive steps are far from independent and the actor is not
our model, so each kind has an inverse temperature β_k. Those are fitted by maximum likelihood on our own simulated
episodes, with every episode scored by agents other than the one that played it: that is the situation of a real query.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit, log_softmax, logsumexp, softmax

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count, Number, Positive
from gr_runner.envs.spaces import Choices, parts_of
from gr_runner.errors import ConfigError
from gr_runner.recognition.base import (
    AgentRecognizer,
    Context,
    Steps,
    canonical,
    require_episodes,
)
from gr_runner.recognition.steps import Prefixes
from gr_runner.tools import seeding
from gr_runner.types import (
    ContinuousActions,
    DiscreteActions,
    Goal,
    Observation,
    Policy,
    States,
    state_matrix,
    state_parts,
)

_GOAL_KEYS = ("achieved_goal", "desired_goal")
_VIEWS_PER_EPISODE = 12
_RIDGE = 2e-3
_PATH_POINTS = 600
_PATH_WIDTH = 0.25  # In standard deviations of the state.
_ARRIVAL_QUANTILE = 0.95  # Of our episodes' last distances from their goals: the distance that counts as arrival.
_ARRIVAL_SOFTNESS = 0.25  # How fast belief in arrival fades beyond it, as a share of that distance.
_RECENT_START = 0.75  # Recent progress is measured from this far through a view.
_SLOWEST_ACTOR = 1.2  # The actor may take this many times as long as one of our episodes,
_DURATION_SOFTNESS = 0.1  # give or take this share of that episode's length;
_DURATION_FLOOR = 0.02  # and no delay, however long, rules a goal out.


@dataclass(frozen=True)
class _Expert:
    """One of our agents, and how it went about one goal."""

    agent: Policy
    visited: KDTree
    lengths: np.ndarray


def action_log_likelihood(
    expected: ContinuousActions | DiscreteActions,
    actions: np.ndarray,
    space: spaces.Space | None,
    outliers: float,
    tolerance: float,
) -> np.ndarray:
    """A mixture with the uniform action, so that no single step, such as one of the warm-up, can rule a goal out."""
    if isinstance(expected, DiscreteActions):
        choices = Choices.of(space or spaces.Discrete(expected.probabilities.shape[1]))
        chosen = choices.taken(expected.probabilities, actions).prod(axis=1)
        return np.log((1 - outliers) * chosen + outliers / choices.counts.prod(dtype=np.float64))
    assert isinstance(space, spaces.Box)
    width = (space.high - space.low).astype(np.float64)
    variance = expected.std**2 + (tolerance * width / 2) ** 2
    normal = -0.5 * state_matrix((actions - expected.mean) ** 2 / variance + np.log(2 * np.pi * variance)).sum(axis=1)
    return np.logaddexp(np.log1p(-outliers) + normal, np.log(outliers) - np.log(width).sum())


def _duration_evidence(elapsed: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A view may end anywhere in an episode, so a given last step is likelier in a short one, if it fits."""
    steps_to_spare = _SLOWEST_ACTOR * lengths - elapsed[:, None]
    fits = expit(steps_to_spare / (_DURATION_SOFTNESS * lengths)) + _DURATION_FLOOR
    return np.log((fits / lengths).mean(axis=1))


class Bayes(AgentRecognizer):
    agents: Annotated[Count, Field(ge=2, le=20)]
    episodes: Annotated[Count, Field(le=10_000)]
    """Simulated for each agent and goal."""
    outliers: Annotated[Number, Field(gt=0, lt=1)]
    tolerances: Annotated[list[Positive], Field(min_length=1)]
    """How far the actor's actions may stray from ours, as shares of half the action range. Fitting weighs them."""

    gives_probabilities: ClassVar = True

    _asked: list[Goal]
    _experts: list[list[_Expert]]
    _scale: np.ndarray
    _arrival_distance: float
    _weights: np.ndarray
    _gives_logits: bool = False

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")
        lacks_position = context.state_space is not None and "achieved_goal" not in parts_of(context.state_space)
        if lacks_position and not context.domain.is_placeholder:  # That has a refusal of its own.
            raise ConfigError(
                f"recognizer={self.name} follows the entry achieved_goal, and observers see none here. "
                "Leave out the entry of env.hidden, or of env.wrappers, that takes it away."
            )

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return [spec for member in range(self.agents) for spec in self.specs(context, goals, member)]

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._context, self._asked, self._goals = context, list(goals), canonical(goals)
        goals, domain = self._goals, context.domain
        teams = [context.agents(self.specs(context, goals, member)) for member in range(self.agents)]
        played = [
            context.simulate(team, goals, self.episodes, seeding.derive(self.seed, "bayes episodes", member))
            for member, team in enumerate(teams)
        ]
        pooled = [[episode for team in played for episode in team[index]] for index in range(len(goals))]
        require_episodes(pooled, goals, self.name)

        deviation = np.concatenate([_states(episode) for episodes in pooled for episode in episodes]).std(axis=0)
        self._scale = 1 / np.where(deviation > 1e-9, deviation, np.inf)
        last_distances = [
            np.linalg.norm(domain.position(_present(episode.states))[-1] - domain.goal_position(goal))
            for goal, episodes in zip(goals, pooled, strict=True)
            for episode in episodes
        ]
        self._arrival_distance = max(float(np.quantile(last_distances, _ARRIVAL_QUANTILE)), 1e-6)
        self._experts = [
            [self._expert(agent, own or anyone) for agent, own, anyone in zip(team, episodes, pooled, strict=True)]
            for team, episodes in zip(teams, played, strict=True)
        ]
        self._weights = self._fit(played)

    def _expert(self, agent: Policy, episodes: Sequence[Observation]) -> _Expert:
        points = np.unique(np.concatenate([_states(episode) for episode in episodes]), axis=0) * self._scale
        thinned = points[:: max(1, len(points) // _PATH_POINTS)]
        return _Expert(agent, KDTree(thinned), np.array([len(episode) for episode in episodes]))

    def _evidence(self, steps: Steps, teams: Sequence[Sequence[_Expert]]) -> np.ndarray:
        """(observations, goals, kinds)."""
        per_goal = []
        for index, goal in enumerate(self._goals):
            states = self._context.domain.with_goal(_present(steps.states), goal)
            opinions = [self._opinion(team[index], steps, states) for team in teams]
            per_goal.append([*(logsumexp(opinions, axis=0) - np.log(len(teams))), *self._geometry(goal, steps, states)])
        return np.transpose(per_goal, (2, 0, 1))

    def _opinion(self, expert: _Expert, steps: Steps, states: States) -> list[np.ndarray]:
        """Are the states those that this agent passes through on its way, and are the actions its actions?"""
        distances = expert.visited.query(state_matrix(states) * self._scale)[0]
        stepwise = [-np.log1p((distances / _PATH_WIDTH) ** 2)]
        if steps.actions is not None:
            expected, space = expert.agent.action_distribution(states), self._context.action_space
            stepwise += [
                action_log_likelihood(expected, steps.actions, space, self.outliers, t) for t in self.tolerances
            ]
        values = np.stack(stepwise)
        return [
            *(steps.reduce(values) / np.sqrt(steps.counts)),
            *steps.recent_mean(values),
            *values[:, steps.last],
            _duration_evidence(steps.elapsed, expert.lengths),
        ]

    def _geometry(self, goal: Goal, steps: Steps, states: States) -> list[np.ndarray]:
        """What holds for any agent, whichever route it takes: it gets nearer, arrives, and then stops."""
        domain = self._context.domain
        positions = domain.position(states)
        achieved, desired = (state_matrix(state_parts(states)[key]) for key in _GOAL_KEYS)
        distance = np.linalg.norm(positions[steps.last] - domain.goal_position(goal), axis=1) / self._arrival_distance
        has_arrived = np.exp(-((np.maximum(distance - 1, 0) / _ARRIVAL_SOFTNESS) ** 2))
        evidence = [has_arrived, -np.log1p(distance)]
        left = domain.goal_distance(achieved[steps.last], desired[steps.last])
        for earlier in (steps.at(0), steps.at(_RECENT_START)):
            gained = domain.goal_distance(achieved[earlier], desired[earlier]) - left
            moved = domain.goal_distance(achieved[earlier], achieved[steps.last])
            evidence.append(np.clip(gained / np.maximum(moved, 1e-9), -1, 1))
        if domain.knows_goal_region():
            went_on_from_it = steps.reduce(domain.reached(achieved, desired).astype(float), np.maximum.reduceat)
            evidence.append(-went_on_from_it)
        return evidence

    def _fit(self, played: list[list[list[Observation]]]) -> np.ndarray:
        evidence, answers = [], []
        for member, episodes_by_goal in enumerate(played):
            rng, views = seeding.stream(self.seed, "bayes views", member), []
            for answer, episodes in enumerate(episodes_by_goal):
                for episode in episodes * _VIEWS_PER_EPISODE:
                    views.append(self._context.random_view(episode, rng))
                    answers.append(answer)
            if views:
                evidence.append(self._evidence(Steps(views), self._experts[:member] + self._experts[member + 1 :]))
        return fit_temperatures(np.concatenate(evidence), np.array(answers))

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Steps(observations))

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Prefixes(observations))

    def as_logits(self) -> Self:
        twin = self.model_copy()
        twin._gives_logits = True
        return twin

    def _scores(self, steps: Steps) -> np.ndarray:
        logits = (self._evidence(steps, self._experts) * self._weights).sum(axis=-1)
        column_of = {goal: column for column, goal in enumerate(self._goals)}
        return (logits if self._gives_logits else softmax(logits, axis=1))[:, [column_of[goal] for goal in self._asked]]


def fit_temperatures(evidence: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The non-negative β that make the true goals most likely, with a small ridge against certainty."""
    rows = np.arange(len(answers))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_posterior = log_softmax(evidence @ weights, axis=1)
        expected = np.einsum("qg,qgk->qk", np.exp(log_posterior), evidence)
        gradient = (expected - evidence[rows, answers]).mean(axis=0) + _RIDGE * weights
        return -log_posterior[rows, answers].mean() + _RIDGE / 2 * weights @ weights, gradient

    kinds = evidence.shape[-1]
    return minimize(loss, np.full(kinds, 0.1), jac=True, method="L-BFGS-B", bounds=[(0, None)] * kinds).x


def _present(states: States | None) -> States:
    assert states is not None
    return states


def _states(observation: Observation) -> np.ndarray:
    return state_matrix(_present(observation.states)).astype(np.float64)
