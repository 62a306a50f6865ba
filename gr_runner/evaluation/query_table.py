"""Joins the answers to a run's problems into one table, which has a row for each query."""

from collections.abc import Sequence

import numpy as np

from gr_runner.config.views import are_pooled
from gr_runner.evaluation.problem import OUTSIDE
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.evaluation.scoring import ProblemAnswers
from gr_runner.evaluation.stepwise import Stepwise
from gr_runner.recognition.candidates import Candidates


class QueryTable:
    """The rows are in the order of the episodes. The columns of scores are the candidates of all problems together.

    Attributes:
        observed, folds: For each episode, what is known of it, and its fold if the run has folds.
        episodes, goals, last_steps: For each query, its index in `observed`, its true goal, and its last step.
        rows_by_problem: For each problem, the rows that its queries have here.
        kinds, kind_numbers: The distinct pairs of mode and size, and each query's index into `kinds`.
        steps_seen, episode_lengths: For each query, the number of steps in its view and in its episode.
        is_pooled: For each query, whether it counts in `all`.
        scored, baseline: The answers of the recognizer, and of `nearest_goal` if that fits every problem.
        top_3: Each query's credit for the best three. Where several people answered, it is the mean of theirs.
        doubt: How likely each query's goal is to be no candidate. None unless the run has such goals.
        stepwise: Whether the answer is right at each step of each episode. None unless all problems scored that.
        failures: For an outside method, why each query failed, or None where it was answered.
    """

    def __init__(self, answers: Sequence[ProblemAnswers]) -> None:
        parts = [each.problem.queries for each in answers]
        own_candidates = [each.problem.setup.candidates for each in answers]
        self.candidates = Candidates(
            goals=list(dict.fromkeys(goal for each in own_candidates for goal in each.goals)),
            names={goal: name for each in own_candidates for goal, name in each.names.items()},
        )
        column_of = {goal: column for column, goal in enumerate(self.candidates.goals)}
        self._columns = [np.array([column_of[goal] for goal in each.goals]) for each in own_candidates]

        numbers = np.concatenate([queries.numbers for queries in parts])
        self.observed = sorted((each for queries in parts for each in queries.observed), key=lambda each: each.number)
        folds = np.repeat(np.array([each.problem.fold for each in answers]), [len(each.numbers) for each in parts])
        self.folds = None if folds[0] is None else folds[np.argsort(numbers)]

        number_of_row = np.concatenate([queries.numbers[queries.episodes] for queries in parts])
        self._order = np.argsort(number_of_row, kind="stable")
        self.rows_by_problem = np.split(np.argsort(self._order), np.cumsum([len(queries) for queries in parts])[:-1])
        self.episodes = np.searchsorted(np.sort(numbers), number_of_row[self._order])
        self.last_steps = self._joined([queries.last_steps for queries in parts])
        self.steps_seen = self._joined([queries.steps_seen for queries in parts])
        self.episode_lengths = np.array([episode.length for episode in self.observed])[self.episodes]
        goals, kinds = [goal for each in parts for goal in each.goals], [kind for each in parts for kind in each.kinds]
        self.goals = [goals[row] for row in self._order.tolist()]
        number_of_kind = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self.kinds = list(number_of_kind)
        self.kind_numbers = np.array([number_of_kind[kind] for kind in kinds])[self._order]
        self.is_pooled = np.array(are_pooled(self.kinds))[self.kind_numbers]

        by_problem = zip(parts, self._columns, strict=True)
        truth = self._joined([np.where(each.truth == OUTSIDE, OUTSIDE, own[each.truth]) for each, own in by_problem])
        self.doubt = self._joined_if_given([each.doubt for each in answers])
        self.failures = self._joined_if_given([each.failures for each in answers])
        failed = None if self.failures is None else self.failures.astype(bool)
        shares = self._joined_if_given([each.shares for each in answers])
        self.scored = ScoredQueries(self._joined([each.scores for each in answers]), truth, failed, shares)
        top_3 = self._joined_if_given([each.top_3 for each in answers])
        self.top_3 = self.scored.top_3 if top_3 is None else top_3
        baseline = self._joined_if_given([each.baseline for each in answers])
        self.baseline = None if baseline is None else ScoredQueries(baseline, truth)
        self.stepwise = None
        if len(credits := [each.step_credit for each in answers if each.step_credit is not None]) == len(answers):
            lengths = np.concatenate([queries.lengths for queries in parts])
            order = np.argsort(np.repeat(numbers, lengths), kind="stable")
            # Each problem's own columns will do, since `Stepwise` only compares the goals of one episode.
            step_truth = np.concatenate([queries.step_truth for queries in parts])
            self.stepwise = Stepwise(np.concatenate(credits)[order], step_truth[order], lengths[np.argsort(numbers)])

    def __len__(self) -> int:
        return len(self.episodes)

    def stacked(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Stacks an array for each problem, whose columns are its candidates. The other goals get NaN."""
        stops = np.cumsum([len(part) for part in parts])
        stacked = np.full((stops[-1], len(self.candidates.goals)), np.nan)
        for part, stop, columns in zip(parts, stops, self._columns, strict=True):
            stacked[stop - len(part) : stop, columns] = part
        return stacked

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Each problem gives a value, or a row of scores, for each of its queries."""
        return (self.stacked(parts) if parts[0].ndim == 2 else np.concatenate(parts))[self._order]

    def _joined_if_given(self, parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
        given = [part for part in parts if part is not None]
        return self._joined(given) if len(given) == len(parts) else None
