"""Compares a recognizer with people, and people with each other, on the queries that people judged."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.problem import OUTSIDE
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.recognition.prepared import beliefs_of_answers
from gr_runner.storage import people as names
from gr_runner.tools import stats
from gr_runner.types import goal_json

if TYPE_CHECKING:  # That module imports pandas, which a job without judgements does not need.
    from gr_runner.evaluation.outside.answer_table import Responses

_LEAST_RANGE = 1e-12  # Probabilities that differ by less are equal but for rounding.


class PeopleComparison:
    """A query whose true goal is no candidate counts in the correlations, and not in the accuracies.

    Attributes:
        metrics, warnings: For the run's summary.
        columns: For the table of queries. They have NaN for a query that people did not judge.
    """

    def __init__(self, evaluation: Evaluation, judged: Sequence["Responses"]) -> None:
        """`judged` is what `Judgements.of` gave. A judgement is one person's probabilities for one query."""
        self._evaluation, queries, scored = evaluation, evaluation.queries, evaluation.scored
        self.metrics: dict[str, float] = {}
        self.warnings: list[str] = []
        rows = np.concatenate([own[each.rows] for each, own in zip(judged, queries.rows_by_problem, strict=True)])
        people = np.concatenate([each.people for each in judged])
        probabilities = queries.stacked([each.scores for each in judged])
        probabilities[np.isnan(scored.scores[rows])] = np.nan
        credit = ScoredQueries(probabilities, scored.truth[rows]).credit

        counts, totals = np.bincount(rows, minlength=len(queries)), np.zeros(scored.scores.shape)
        np.add.at(totals, rows, probabilities)
        means, has_truth = totals / _or_nan(counts)[:, None], scored.truth != OUTSIDE
        self.columns = {
            "human_credit": np.bincount(rows, credit, len(queries)) / _or_nan(counts * has_truth),
            "judged_credit": np.where(counts * has_truth, scored.credit, np.nan),
        }
        for goal, column in zip(evaluation.goals, means.T, strict=True):
            self.columns[names.MEAN_COLUMN + goal_json(goal)] = column

        is_pooled = queries.is_pooled[rows]
        if not is_pooled.all():
            self.warnings.append("Judgements of the views of observe.steps are in queries.parquet, and in no metric.")
        if not is_pooled.any():
            return
        asked, everyone = np.unique(rows[is_pooled]), set(people[is_pooled])
        self.metrics[names.JUDGED_QUERIES] = len(asked)
        if everyone != {""}:
            self.metrics[names.PEOPLE] = len(everyone)
        beliefs = compared_beliefs(scored.where(asked), evaluation.gives_probabilities, means[asked])
        self._add_correlation(names.CORRELATION, beliefs, means[asked])
        if len(everyone) > 1:
            means_of_others = (totals[rows] - probabilities) / _or_nan(counts[rows] - 1)[:, None]
            self._add_correlation(names.AGREEMENT, probabilities[is_pooled], means_of_others[is_pooled])
        if (counted := is_pooled & has_truth[rows]).any():
            self._add_estimate(names.ACCURACY, self._accuracy(rows[counted], people[counted], credit[counted]))
            self._add_estimate(names.JUDGED_ACCURACY, evaluation.accuracy(scored, np.unique(rows[counted])))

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

    def _add_correlation(self, metric: str, probabilities: np.ndarray, means: np.ndarray) -> None:
        points = np.array([probabilities, means])[:, ~np.isnan(means)]
        if not points.size:
            self.warnings.append(f"{metric} is left out, as no query was judged by two people.")
        elif np.ptp(points, axis=1).min() < _LEAST_RANGE:
            self.warnings.append(f"{metric} is left out, as one of its two sides gives all goals the same probability.")
        else:
            self.metrics[metric] = float(np.corrcoef(points)[0, 1])


def compared_beliefs(scored: ScoredQueries, are_probabilities: bool, means: np.ndarray) -> np.ndarray:
    """The recognizer's probabilities that are correlated with people's `means`, for queries that people judged."""
    beliefs = beliefs_of_answers(scored.scores, are_probabilities)
    # An even guess would reward failing, so a failed query puts probability 1 on the goal that people rated lowest.
    beliefs[scored.failed] = np.arange(means.shape[1]) == np.nanargmin(means, axis=1)[scored.failed, None]
    return beliefs


def _or_nan(counts: np.ndarray) -> np.ndarray:
    """A divisor that gives NaN, without a warning, where there is nothing to average."""
    return np.where(counts, counts, np.nan)
