"""Prepares a recognizer for each problem in turn, and collects its answers."""

import dataclasses
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.views import are_pooled
from gr_runner.errors import ConfigError
from gr_runner.evaluation import prefixes
from gr_runner.evaluation.oracle.recognizer import Oracle
from gr_runner.evaluation.prefixes import check_prefixes
from gr_runner.evaluation.problem import OUTSIDE, Problem, Queries
from gr_runner.evaluation.stepwise import LONGEST_RESCORED_EPISODE, judge_every_step
from gr_runner.plotting.belief import Belief, TrueGoal
from gr_runner.recognition.context import Context
from gr_runner.recognition.nearest_goal import NearestGoal, goals_are_positions
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer, beliefs_of
from gr_runner.recognition.reads import EVERYTHING, Reads, present

_BELIEF_POINTS = 60


@dataclass(frozen=True)
class ProblemAnswers:
    """A recognizer's answers to one problem. Rows are the problem's queries, and columns are its candidates.

    Attributes:
        baseline: The scores of `nearest_goal`, if that fits the problem.
        doubt: For each query, if the run has any query whose true goal is no candidate.
        step_credit: The credit at each step of each episode, unless the views are `given` or it would take too long.
        commits: As `judge_every_step` gives them. Empty without `step_credit` or without probabilities.
        beliefs: How the belief develops in the episodes that are shown, by their numbers.
        models: The agents that the recognizer used, by their cache keys.
        failures: For an outside method, why each query failed, or None where it was answered.
        shares, top_3, warnings: As in the `Replies` of an outside method.
        reads: What the recognizer declared.
    """

    problem: Problem
    scores: np.ndarray
    gives_probabilities: bool
    baseline: np.ndarray | None
    doubt: np.ndarray | None
    seconds: dict[str, float]
    step_credit: np.ndarray | None = None
    commits: dict[float, np.ndarray] = field(default_factory=dict)
    beliefs: dict[int, Belief] = field(default_factory=dict)
    models: dict[str, ModelRecord] = field(default_factory=dict)
    failures: np.ndarray | None = None
    shares: np.ndarray | None = None
    top_3: np.ndarray | None = None
    warnings: Sequence[str] = ()
    reads: Reads = EVERYTHING

    @property
    def given(self) -> list[str]:
        """What the recognizer declared, as far as the problem has it."""
        setup = self.problem.setup
        return present(self.reads, self.problem.queries.view(0), setup.labelled is not None, setup.facts.domain)


def answer_problems(
    plan: RecognizerPlan,
    problems: Sequence[Problem],
    shown: Collection[int] = (),
    prepare: Callable[[RecognizerPlan], PreparedRecognizer] = RecognizerPlan.prepare,
) -> list[ProblemAnswers]:
    """`shown` has the numbers of the episodes for figures and videos. Only one prepared recognizer exists at a time."""
    is_open_set = has_unlisted_true_goals(problems)
    lengths = np.concatenate([problem.queries.lengths for problem in problems])
    are_short = bool(np.average(lengths, weights=lengths) <= LONGEST_RESCORED_EPISODE)
    return [
        _answer(prepare(dataclasses.replace(plan, setup=problem.setup)), problem, set(shown), is_open_set, are_short)
        for problem in problems
    ]


def has_unlisted_true_goals(problems: Sequence[Problem]) -> bool:
    """Whether some query's true goal is no candidate. Raises ConfigError if that holds for every query."""
    is_outside = np.concatenate([problem.queries.truth == OUTSIDE for problem in problems])
    if is_outside[are_pooled([kind for problem in problems for kind in problem.queries.kinds])].all():
        raise ConfigError("No view's goal is among the candidates, so there is no accuracy. Widen assume.goals.")
    return bool(is_outside.any())


def baseline_scores(context: Context, problem: Problem) -> np.ndarray | None:
    """The scores of `nearest_goal`, if that fits the problem."""
    goals = problem.setup.candidates.goals
    if not goals_are_positions(context, goals):
        return None
    context = dataclasses.replace(context, reads=NearestGoal.reads)  # The method beside it may read no states.
    return query_scores(PreparedRecognizer(NearestGoal(), context, goals), problem.queries)


def _answer(
    recognizer: PreparedRecognizer, problem: Problem, shown: set[int], is_open_set: bool, are_short: bool
) -> ProblemAnswers:
    """`are_short` says whether the run's episodes are short enough to score each of their prefixes anew."""
    queries, started = problem.queries, time.perf_counter()
    scores = query_scores(recognizer, queries)
    seconds = {**recognizer.seconds, "query": time.perf_counter() - started}
    doubt = _doubt(recognizer, queries, scores) if is_open_set else None

    started = time.perf_counter()
    step_credit, has_prefixes = None, not problem.setup.observe.is_given
    commits: dict[float, np.ndarray] = {}
    if has_prefixes:
        check_prefixes(recognizer, queries)
    if has_prefixes and (recognizer.scores_steps or are_short):
        step_credit, commits = judge_every_step(recognizer, queries, problem.setup.observe.commit_at)
    seconds["steps"] = time.perf_counter() - started

    beliefs = {
        episode.number: _belief(recognizer, problem, index)
        for index, episode in enumerate(queries.observed)
        if has_prefixes and episode.number in shown
    }
    return ProblemAnswers(
        problem=problem,
        scores=scores,
        gives_probabilities=recognizer.gives_probabilities,
        baseline=baseline_scores(recognizer.context, problem),
        doubt=doubt,
        step_credit=step_credit,
        commits=commits,
        beliefs=beliefs,
        seconds=seconds,
        models=recognizer.context.used_models,
        reads=recognizer.context.reads,
    )


def query_scores(recognizer: PreparedRecognizer, queries: Queries) -> np.ndarray:
    if isinstance(recognizer.recognizer, Oracle):
        return recognizer.recognizer.answer(queries, recognizer.goals)
    scores = np.empty((len(queries), len(recognizer.goals)))
    for rows, views in queries.views():
        scores[rows] = recognizer.scores(views, queries.allowed(queries.episodes[rows]))
    return scores


def _doubt(recognizer: PreparedRecognizer, queries: Queries, scores: np.ndarray) -> np.ndarray:
    doubt = np.empty(len(queries))
    for rows, views in queries.views():
        doubt[rows] = recognizer.doubt(views, scores[rows])
    return doubt


def _belief(recognizer: PreparedRecognizer, problem: Problem, index: int) -> Belief:
    """The belief at evenly spaced steps of the episode at this index among the problem's."""
    queries, candidates = problem.queries, problem.setup.candidates
    episode = queries.observed[index]
    steps = np.unique(np.linspace(0, episode.length - 1, _BELIEF_POINTS).round().astype(int))
    score = prefixes.by_score_steps if recognizer.scores_steps else prefixes.by_score
    weights = beliefs_of(score(recognizer, queries, np.full(len(steps), index), steps), recognizer.gives_probabilities)
    columns = queries.step_truth[queries.starts[index] :]
    true_goals = [
        TrueGoal(step, None if columns[step] == OUTSIDE else int(columns[step]), candidates.label(goal))
        for step, goal in episode.goals_held
        if step < episode.length
    ]
    return Belief(steps, weights, [candidates.label(goal) for goal in candidates.goals], true_goals, candidates.goals)
