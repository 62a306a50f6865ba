"""Compares a recognizer with people, and people with each other, on the queries that people judged."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.queries import OUTSIDE
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.evaluation.scoring import ProblemAnswers
from gr_runner.recognition.prepared import beliefs_of_answers
from gr_runner.storage import people as names
from gr_runner.tools import stats
from gr_runner.types import goal_json

if TYPE_CHECKING:  # That module imports pandas, which a job without judgements does not need.
    from gr_runner.evaluation.outside.judgements import Judged

_LEAST_RANGE = 1e-12  # Probabilities that differ by less are equal but for rounding.


class PeopleComparison:
    """A query whose true goal is no candidate counts in the correlations, and not in the accuracies.

    Attributes:
        metrics, warnings: For the run's summary.
        columns: For the table of queries. They have NaN for a query that people did not judge.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        answers: Sequence[ProblemAnswers],
        judged: Sequence["Judged"],
        has_person_column: bool,
    ) -> None:
        self._evaluation = evaluation
        self.metrics: dict[str, float] = {}
        self.warnings: list[str] = []
        rows, _, credit = self._joined(judged, answers)
        has_truth = evaluation.scored.truth[rows] != OUTSIDE
        counts = np.bincount(rows[has_truth], minlength=len(evaluation.queries))
        self.columns = {
            "human_credit": np.bincount(rows, credit, len(counts)) / np.where(counts, counts, np.nan),
            "judged_credit": np.where(counts, evaluation.scored.credit, np.nan),
        }
        means = evaluation.queries.joined_scores([_people_means(*pair) for pair in zip(judged, answers, strict=True)])
        for goal, column in zip(evaluation.goals, means.T, strict=True):
            self.columns[names.MEAN_COLUMN + goal_json(goal)] = column

        is_pooled = evaluation.queries.is_pooled
        if not is_pooled[rows].all():
            self.warnings.append("Judgements of the views of observe.steps are in queries.parquet, and in no metric.")
        if is_pooled[rows].any():
            pairs = zip(judged, evaluation.queries.rows_by_problem, strict=True)
            pooled = [each.where(is_pooled[table_rows[each.rows]]) for each, table_rows in pairs]
            self._add_metrics(pooled, answers, has_person_column)

    def _joined(
        self, judged: Sequence["Judged"], answers: Sequence[ProblemAnswers]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each judgement of any problem: its row in the table of queries, its person and its credit."""
        rows_by_problem = zip(judged, self._evaluation.queries.rows_by_problem, strict=True)
        rows = np.concatenate([table_rows[judgements.rows] for judgements, table_rows in rows_by_problem])
        credit = np.concatenate([_credit(*pair) for pair in zip(judged, answers, strict=True) if len(pair[0].rows)])
        return rows, np.concatenate([each.people for each in judged if len(each.rows)]), credit

    def _add_metrics(
        self, judged: Sequence["Judged"], answers: Sequence[ProblemAnswers], has_person_column: bool
    ) -> None:
        evaluation, (rows, people, credit) = self._evaluation, self._joined(judged, answers)
        by_problem = [pair for pair in zip(judged, answers, strict=True) if len(pair[0].rows)]
        self.metrics[names.JUDGED_QUERIES] = len(np.unique(rows))
        if has_person_column:
            self.metrics[names.PEOPLE] = len(np.unique(people))
        self._add_correlation(names.CORRELATION, [_with_recognizer(*pair) for pair in by_problem])
        if len(np.unique(people)) > 1:
            self._add_correlation(names.AGREEMENT, [_with_others(*pair) for pair in by_problem])

        has_truth = evaluation.scored.truth[rows] != OUTSIDE
        rows, people, credit = rows[has_truth], people[has_truth], credit[has_truth]
        if len(rows):
            self._add_estimate(names.ACCURACY, self._accuracy(rows, people, credit))
            self._add_estimate(names.JUDGED_ACCURACY, evaluation.accuracy(evaluation.scored, np.unique(rows)))

    def _accuracy(self, rows: np.ndarray, people: np.ndarray, credit: np.ndarray) -> stats.Estimate:
        """Averages over each query's people, then over each episode's queries, and then over the episodes.

        The variance between people is added to that between episodes. Both include the noise of single judgements, so
        the interval errs on the wide side.
        """
        episode_of = self._evaluation.queries.episodes
        queries_in_episode = np.bincount(episode_of[np.unique(rows)])
        weights = 1 / np.bincount(rows)[rows] / queries_in_episode[episode_of[rows]]
        value, weights = np.average(credit, weights=weights), weights / weights.sum()
        subjects = self._evaluation.subjects[episode_of[rows]].tolist()
        samples = [stats.Sample(credit[:, None], subjects, weights, outlier_distance=1.0)]
        if len(np.unique(people)) > 1:
            samples.append(stats.Sample(credit[:, None], [("person", each) for each in people.tolist()], weights))
        (low,), (high,) = stats.interval(np.array([value]), samples, stats.SHARE)
        return stats.Estimate(float(value), float(low), float(high), len(np.unique(episode_of[rows])))

    def _add_estimate(self, metric: str, estimate: stats.Estimate) -> None:
        values = zip(names.with_ends(metric), estimate, strict=False)
        self.metrics |= {name: value for name, value in values if np.isfinite(value)}

    def _add_correlation(self, metric: str, pairs: Sequence[np.ndarray]) -> None:
        """Each of `pairs` has the shape (2, points)."""
        points = np.hstack(pairs)
        if not points.size:
            self.warnings.append(f"{metric} is left out, as no query was judged by two people.")
        elif np.ptp(points, axis=1).min() < _LEAST_RANGE:
            self.warnings.append(f"{metric} is left out, as one of its two sides gives all goals the same probability.")
        else:
            self.metrics[metric] = float(np.corrcoef(points)[0, 1])


def _credit(judged: "Judged", answers: ProblemAnswers) -> np.ndarray:
    return ScoredQueries(judged.probabilities, answers.problem.queries.truth[judged.rows]).credit


def _totals(judged: "Judged") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows, the place of each judgement among them, and each row's sum of probabilities."""
    rows, places = np.unique(judged.rows, return_inverse=True)
    totals = np.zeros((len(rows), judged.probabilities.shape[1]))
    np.add.at(totals, places, judged.probabilities)
    return rows, places, totals


def _people_means(judged: "Judged", answers: ProblemAnswers) -> np.ndarray:
    """People's mean probabilities, as (queries, goals). NaN marks a query that nobody judged, or no candidate."""
    rows, places, totals = _totals(judged)
    means = np.full(answers.scores.shape, np.nan)
    means[rows] = totals / np.bincount(places)[:, None]
    return np.where(np.isnan(answers.scores), np.nan, means)


def compared_beliefs(scores: np.ndarray, are_probabilities: bool, failed: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The recognizer's probabilities that are correlated with people's `means`, for queries that people judged."""
    beliefs = beliefs_of_answers(scores, are_probabilities)
    # An even guess would reward failing, so a failed query puts probability 1 on the goal that people rated lowest.
    beliefs[failed] = np.arange(means.shape[1]) == np.nanargmin(means, axis=1)[failed, None]
    return beliefs


def _with_recognizer(judged: "Judged", answers: ProblemAnswers) -> np.ndarray:
    """The recognizer's probability and people's mean one, for each judged query and each of its own candidates."""
    rows = np.unique(judged.rows)
    means = _people_means(judged, answers)[rows]
    failed = np.zeros(len(rows), bool) if answers.failures is None else answers.failures[rows].astype(bool)
    beliefs = compared_beliefs(answers.scores[rows], answers.gives_probabilities, failed, means)
    return np.array([beliefs, means])[:, ~np.isnan(means)]


def _with_others(judged: "Judged", answers: ProblemAnswers) -> np.ndarray:
    """A person's probability and the mean of the other people's, for each judgement of a query that several judged."""
    _, places, totals = _totals(judged)
    others = np.bincount(places)[places, None] - 1
    means = (totals[places] - judged.probabilities) / np.maximum(others, 1)
    is_included = ~np.isnan(answers.scores[judged.rows]) & (others > 0)
    return np.array([judged.probabilities[is_included], means[is_included]])
