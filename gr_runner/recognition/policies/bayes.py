"""`bayes`: a posterior over the goals, from the recognizer's own agents and the episodes that they play.

    log P(g | view) = Σ_k β_k L_k(view, g) + constant

Each L_k is one kind of evidence for the goal g: a log likelihood under g's agents (`_agent_evidence`), or a measure of
progress toward g (`_progress_evidence`). Consecutive steps are far from independent, and the actor is not one of these
agents, so plain likelihoods would be overconfident. Each kind therefore has an inverse temperature β_k.

The β_k are fitted by maximum likelihood on views of the simulated episodes. Several agents are trained for each goal,
so that each episode can be scored by agents that did not play it, as a real query is.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from pydantic import Field
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit, log_softmax, logsumexp

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count, Number, Positive
from gr_runner.envs.spaces import Choices, parts_of
from gr_runner.errors import ConfigError
from gr_runner.recognition.agent_recognizer import require_episodes
from gr_runner.recognition.candidates import sorted_positions
from gr_runner.recognition.context import Context
from gr_runner.recognition.policies.base import PolicyRecognizer, Steps
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.tools import seeding
from gr_runner.types import (
    ContinuousActions,
    DiscreteActions,
    Goal,
    Observation,
    Policy,
    States,
    canonical,
    join_states,
    state_matrix,
    state_parts,
)

_VIEWS_PER_EPISODE = 12
_RIDGE = 2e-3  # The weight of the penalty on the squares of the β_k.
_PATH_POINTS = 600  # About this many of the states that an agent visited are kept.
_PATH_WIDTH = 0.25  # The scale of a distance from those states, in standard deviations of the state.
_ARRIVAL_QUANTILE = 0.95  # This share of the simulated episodes ends within the arrival distance of its goal.
_ARRIVAL_SOFTNESS = 0.25  # How gradually the evidence of arrival fades beyond that distance, as a share of it.
_RECENT_START = 0.75  # Recent progress is measured from this far through a view.
_SLOWEST_ACTOR = 1.2  # The actor may take this many times as long as a simulated episode.
_DURATION_SOFTNESS = 0.1  # The width of that limit, as a share of the episode's length.
_DURATION_FLOOR = 0.02  # Keeps even a very long delay from ruling a goal out.


class _GoalModel(NamedTuple):
    """One agent, with the states that it visited and the lengths of its episodes on the way to one goal."""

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
    """log((1 − outliers) π(a|s) + outliers × uniform(a)) for each step, so that no single step can rule a goal out.

    A continuous π is a normal distribution, widened by `tolerance` times half the range of the actions.
    """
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
    """The log likelihood that a view ends after `elapsed` steps, if it may end at any step of episodes of `lengths`."""
    steps_to_spare = _SLOWEST_ACTOR * lengths - elapsed[:, None]
    fits = expit(steps_to_spare / (_DURATION_SOFTNESS * lengths)) + _DURATION_FLOOR
    return np.log((fits / lengths).mean(axis=1))


class Bayes(SoftmaxScores, PolicyRecognizer):
    agents: Annotated[Count, Field(ge=2, le=20)]
    episodes: Annotated[Count, Field(le=10_000)]
    """Simulated for each agent and goal."""
    outliers: Annotated[Number, Field(gt=0, lt=1)]
    tolerances: Annotated[list[Positive], Field(min_length=1)]
    """Each is a `tolerance` of `action_log_likelihood`, and gives kinds of evidence of its own."""

    gives_probabilities: ClassVar = True

    _columns: list[int]
    _teams: list[list[_GoalModel]]  # Each team has one training seed, and a model for each goal.
    _scale: np.ndarray
    _arrival_distance: float
    _weights: np.ndarray

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")
        lacks_position = "achieved_goal" not in parts_of(context.state_space)
        if lacks_position and not context.domain.is_placeholder:  # Without a simulator, its agents are refused.
            raise ConfigError(
                f"recognizer={self.name} follows the entry achieved_goal, and observers see none here. "
                "Leave out the entry of env.hidden, or of env.wrappers, that takes it away."
            )

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return [spec for member in range(self.agents) for spec in self.specs(context, goals, member)]

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._context, self._columns, self._goals = context, sorted_positions(goals), canonical(goals)
        goals, domain = self._goals, context.domain
        teams = [context.agents(self.specs(context, goals, member)) for member in range(self.agents)]
        played = [
            context.simulate(team, goals, self.episodes, seeding.derive(self.seed, "bayes episodes", member))
            for member, team in enumerate(teams)
        ]
        by_goal = [[episode for of_a_team in played for episode in of_a_team[index]] for index in range(len(goals))]
        require_episodes(by_goal, goals, self.name)

        deviation = _state_rows([episode for episodes in by_goal for episode in episodes]).std(axis=0)
        self._scale = 1 / np.where(deviation > 1e-9, deviation, np.inf)
        last_distances = [
            np.linalg.norm(domain.position(join_states([episode.states]))[-1] - domain.goal_position(goal))
            for goal, episodes in zip(goals, by_goal, strict=True)
            for episode in episodes
        ]
        self._arrival_distance = max(float(np.quantile(last_distances, _ARRIVAL_QUANTILE)), 1e-6)
        # An agent that never reached a goal borrows the other agents' episodes toward it.
        self._teams = [
            [self._goal_model(agent, own or others) for agent, own, others in zip(team, episodes, by_goal, strict=True)]
            for team, episodes in zip(teams, played, strict=True)
        ]
        self._weights = self._fit(played)

    def _goal_model(self, agent: Policy, episodes: Sequence[Observation]) -> _GoalModel:
        points = np.unique(_state_rows(episodes), axis=0) * self._scale
        thinned = points[:: max(1, len(points) // _PATH_POINTS)]
        return _GoalModel(agent, KDTree(thinned), np.array([len(episode) for episode in episodes]))

    def _evidence(self, steps: Steps, teams: Sequence[Sequence[_GoalModel]]) -> np.ndarray:
        """Every L_k, as (views, goals, kinds). The likelihoods under the teams' agents are averaged."""
        per_goal = []
        for index, states in enumerate(self._states_by_goal(steps)):
            per_agent = [self._agent_evidence(team[index], steps, states) for team in teams]
            averaged = logsumexp(per_agent, axis=0) - np.log(len(teams))
            per_goal.append([*averaged, *self._progress_evidence(self._goals[index], steps, states)])
        return np.transpose(per_goal, (2, 0, 1))

    def _agent_evidence(self, model: _GoalModel, steps: Steps, states: States) -> list[np.ndarray]:
        """How near each state is to those that the agent visits, and how likely each action is under its policy.

        Each counts three times: summed over the view and divided by √length, averaged over the view's last quarter,
        and at its last step. The last kind is whether the time that has passed fits the agent's episodes.
        """
        distances = model.visited.query(state_matrix(states) * self._scale)[0]
        per_step = [-np.log1p((distances / _PATH_WIDTH) ** 2)]
        if steps.actions is not None:
            policy, space = model.agent.action_distribution(states), self._context.action_space
            per_step += [action_log_likelihood(policy, steps.actions, space, self.outliers, t) for t in self.tolerances]
        values = np.stack(per_step)
        return [
            *(steps.reduce(values) / np.sqrt(steps.counts)),
            *steps.recent_mean(values),
            *values[:, steps.last],
            _duration_evidence(steps.elapsed, model.lengths),
        ]

    def _progress_evidence(self, goal: Goal, steps: Steps, states: States) -> list[np.ndarray]:
        """Evidence that holds on any route to the goal.

        The kinds are: whether the view ends at the goal; how far away it ends; the share of its movement that led
        nearer, overall and recently; and whether it has been inside the goal, where the episode would have ended.
        """
        domain = self._context.domain
        positions = domain.position(states)
        achieved, desired = (state_matrix(state_parts(states)[key]) for key in ("achieved_goal", "desired_goal"))
        distance = np.linalg.norm(positions[steps.last] - domain.goal_position(goal), axis=1) / self._arrival_distance
        has_arrived = np.exp(-((np.maximum(distance - 1, 0) / _ARRIVAL_SOFTNESS) ** 2))
        evidence = [has_arrived, -np.log1p(distance)]
        remaining = domain.goal_distance(achieved[steps.last], desired[steps.last])
        for earlier in (steps.at(0), steps.at(_RECENT_START)):
            gained = domain.goal_distance(achieved[earlier], desired[earlier]) - remaining
            moved = domain.goal_distance(achieved[earlier], achieved[steps.last])
            evidence.append(np.clip(gained / np.maximum(moved, 1e-9), -1, 1))
        if domain.knows_goal_region():
            evidence.append(-steps.reduce(domain.reached(achieved, desired).astype(float), np.maximum))
        return evidence

    def _fit(self, played: list[list[list[Observation]]]) -> np.ndarray:
        """Fits the β_k to episodes indexed by team and goal. Each team's views are scored by the other teams."""
        evidence, answers = [], []
        for member, episodes_by_goal in enumerate(played):
            rng, views = seeding.stream(self.seed, "bayes views", member), []
            for answer, episodes in enumerate(episodes_by_goal):
                for episode in episodes * _VIEWS_PER_EPISODE:
                    views.append(self._context.random_view(episode, rng))
                    answers.append(answer)
            if views:
                evidence.append(self._evidence(Steps(views), self._teams[:member] + self._teams[member + 1 :]))
        return fit_temperatures(np.concatenate(evidence), np.array(answers))

    def _scores(self, steps: Steps) -> np.ndarray:
        logits = (self._evidence(steps, self._teams) * self._weights).sum(axis=-1)
        return self._softmax(logits)[:, self._columns]


def fit_temperatures(evidence: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Returns the β ≥ 0 that make the true goals most likely. A small ridge penalty keeps them finite."""
    rows = np.arange(len(answers))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_posterior = log_softmax(evidence @ weights, axis=1)
        expected = np.einsum("qg,qgk->qk", np.exp(log_posterior), evidence)
        gradient = (expected - evidence[rows, answers]).mean(axis=0) + _RIDGE * weights
        return -log_posterior[rows, answers].mean() + _RIDGE / 2 * weights @ weights, gradient

    kinds = evidence.shape[-1]
    return minimize(loss, np.full(kinds, 0.1), jac=True, method="L-BFGS-B", bounds=[(0, None)] * kinds).x


def _state_rows(episodes: Sequence[Observation]) -> np.ndarray:
    return state_matrix(join_states([episode.states for episode in episodes])).astype(np.float64)
