"""Computes the metrics of a run from its recognizer's answers, and warns of views that would make them mislead."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gr_runner.config.views import STEPS_MODE, ViewKind, is_partial, metric_suffix
from gr_runner.errors import shortened
from gr_runner.evaluation.problem import OUTSIDE
from gr_runner.evaluation.query_table import QueryTable
from gr_runner.evaluation.scored_queries import ScoredQueries, rivals_with_less_doubt
from gr_runner.evaluation.scoring import ProblemAnswers
from gr_runner.evaluation.stepwise import Stepwise, commit_metrics
from gr_runner.tools import stats

_NEARLY_ALL = 0.9  # The share of single steps from which a kind of view is warned of.
_LONGEST_LIST = 120


class Evaluation:
    """A query whose true goal is not a candidate is scored, but not judged: it counts only in `open_set_auroc`.

    Attributes:
        judged, judged_by_kind: The rows of the judged queries, in all and for each mode and size that has any.
        pooled: Those of `judged` that count in `all`, and in the metrics whose names have no suffix.
        subjects: For each episode, the number of the unit that intervals are over: its task, its subject or itself.
        beliefs: How the belief develops in the episodes that are shown, by their numbers.
        commits: The `commit_metrics` at `commit_at`, and at each threshold of the curve. Empty if there are none.
    """

    def __init__(self, answers: Sequence[ProblemAnswers]) -> None:
        self.queries = queries = QueryTable(answers)
        self.candidates, self.goals = queries.candidates, queries.candidates.goals
        self.scored, self.baseline = queries.scored, queries.baseline
        self.gives_probabilities = answers[0].gives_probabilities
        self.seconds = {name: sum(each.seconds[name] for each in answers) for name in answers[0].seconds}
        self.beliefs = {number: belief for each in answers for number, belief in each.beliefs.items()}
        self.judged = np.flatnonzero(self.scored.truth != OUTSIDE)
        self.judged_by_kind = self._by_kind(self.judged)
        self.pooled = self.judged[queries.is_pooled[self.judged]]
        observe = answers[0].problem.setup.observe
        self._own_modes, self.commit_at = observe.own_modes, observe.commit_at
        thresholds = answers[0].commits if all(each.commits for each in answers) else {}
        outcomes = {at: np.concatenate([each.commits[at] for each in answers]) for at in thresholds}
        self.commits = {at: commit_metrics(rows) for at, rows in outcomes.items() if len(rows)}
        # The problem files of one task are no more independent than the episodes of one subject.
        self.subjects = stats.cluster_numbers([episode.task or episode.subject for episode in queries.observed])
        known_goals = [goal for each in answers for goal in each.problem.setup.facts.goals]
        true_goals = [episode.goals_held[-1][1] for episode in queries.observed]
        number_of = {goal: number for number, goal in enumerate(dict.fromkeys([*known_goals, *true_goals]))}
        self._goal_numbers = np.array([number_of[goal] for goal in true_goals])

    def _by_kind(self, rows: np.ndarray) -> dict[ViewKind, np.ndarray]:
        kind_numbers = self.queries.kind_numbers[rows]
        return {self.queries.kinds[number]: rows[kind_numbers == number] for number in np.unique(kind_numbers)}

    def by_suffix(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Groups rows by the ending of their metrics' names."""
        groups = {metric_suffix(kind): group for kind, group in self._by_kind(rows).items()}
        are_partial = np.array([is_partial(kind) for kind in self.queries.kinds])
        if len(partial := rows[are_partial[self.queries.kind_numbers[rows]]]):
            groups["partial"] = partial
        return {**groups, "all": rows[self.queries.is_pooled[rows]]}

    @property
    def chance(self) -> float:
        """The accuracy of answering a random candidate."""
        first_views = self.pooled[np.unique(self.queries.episodes[self.pooled], return_index=True)[1]]
        allowed = ~np.isnan(self.scored.scores[first_views])
        return 1 / len(self.goals) if allowed.all() else float(np.mean(1 / allowed.sum(axis=1)))

    def majority(self, rows: np.ndarray) -> float:
        """The accuracy of answering, among each episode's candidates, the goal that is commonest in these rows."""
        episodes, truth = self.queries.episodes[rows], self.scored.truth[rows]
        counts = np.bincount(truth, 1 / np.bincount(episodes)[episodes], minlength=len(self.goals))
        allowed = ~np.isnan(self.scored.scores[rows])
        if allowed.all():
            return float(counts.max() / counts.sum())
        return self._mean_over_episodes(ScoredQueries(np.where(allowed, counts, np.nan), truth).credit, rows)

    def accuracy(self, scored: ScoredQueries, rows: np.ndarray) -> stats.Estimate:
        """The mean credit. Its interval is over subjects if one has several episodes, and otherwise over episodes."""
        episodes, credit = self._episode_means(scored.credit[rows], rows)
        subjects = self.subjects[episodes]
        if len(np.unique(subjects)) < len(episodes):
            value = credit.mean()
        else:  # The order of a sum decides its last digit, and stored accuracies were summed in this one.
            value = credit[np.lexsort((credit, self._goal_numbers[episodes]))].mean()
        sample = stats.episode_sample(credit[:, None], subjects.tolist())
        (low,), (high,) = stats.interval(np.array([value]), [sample], stats.SHARE)
        return stats.Estimate(float(value), float(low), float(high), len(episodes))

    def _episode_means(self, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the episodes of these rows, and the mean of each episode's values."""
        episodes, position = np.unique(self.queries.episodes[rows], return_inverse=True)
        return episodes, np.bincount(position, values) / np.bincount(position)

    def _mean_over_episodes(self, values: np.ndarray, rows: np.ndarray) -> float:
        return float(self._episode_means(values, rows)[1].mean())

    def metrics(self) -> dict[str, float]:
        """Every metric under `recognition/`. docs/reports.md defines them."""
        metrics = {"chance": self.chance} | {f"seconds/{name}": value for name, value in self.seconds.items()}
        for suffix, rows in self.by_suffix(self.judged).items():
            metrics |= _with_suffix(self._view_metrics(rows), suffix)
        subjects = self.subjects[np.unique(self.queries.episodes[self.pooled])]
        if self.queries.observed[0].task:
            metrics["tasks"] = len(np.unique(subjects))
        elif len(np.unique(subjects)) < len(subjects):
            metrics["subjects"] = len(np.unique(subjects))
        if self.queries.stepwise is not None:
            metrics |= self._step_metrics(self.queries.stepwise)
        metrics |= {f"commit/{name}": value for name, value in self.commits.get(self.commit_at, {}).items()}
        if self.gives_probabilities:
            metrics["calibration_error"] = self.scored.where(self.pooled).calibration_error
        if self.queries.doubt is not None:
            metrics |= self._open_set_metrics(self.queries.doubt)
        if self.queries.failures is not None:
            reasons = Counter(self.queries.failures[self.scored.failed])
            metrics |= {"queries": len(self.queries), "failures": reasons.total()}
            metrics |= {f"failures/{reason}": count for reason, count in sorted(reasons.items())}
        return {f"recognition/{name}": float(value) for name, value in metrics.items() if np.isfinite(value)}

    def _view_metrics(self, rows: np.ndarray) -> dict[str, float]:
        scored, accuracy = self.scored.where(rows), self.accuracy(self.scored, rows)
        values = {
            "accuracy": accuracy.value,
            "accuracy_low": accuracy.low,
            "accuracy_high": accuracy.high,
            "majority": self.majority(rows),
            "top_3": self._mean_over_episodes(self.queries.top_3[rows], rows),
            "hit_rate": self._mean_over_episodes(scored.credit > 0, rows),
            "spread": self._mean_over_episodes(scored.ties, rows),
            "rank": scored.rank.mean(),
            "tie_rate": (scored.ties > 1).mean(),
            "macro_f1": scored.macro_f1,
            "steps_seen": self._mean_over_episodes(self.queries.steps_seen[rows], rows),
            "single_step": self._mean_over_episodes(self.queries.steps_seen[rows] == 1, rows),
        }
        if self.gives_probabilities:
            values["log_loss"] = self._mean_over_episodes(scored.log_loss, rows)
            values["near_hit_rate"] = self._mean_over_episodes(scored.near_hits, rows)
            values["near_spread"] = self._mean_over_episodes(scored.is_near.sum(axis=1), rows)
        if self.baseline:
            values["nearest_goal"] = self.accuracy(self.baseline, rows).value
        return values

    def _open_set_metrics(self, doubt: np.ndarray) -> dict[str, float]:
        """The AUROC is the chance that a query whose goal is no candidate gets more doubt than one whose goal is."""
        queries, is_outside = self.queries, self.scored.truth == OUTSIDE
        metrics: dict[str, float] = {"open_set_episodes": len(set(queries.episodes[is_outside & queries.is_pooled]))}
        for suffix, rows in self.by_suffix(np.arange(len(queries))).items():
            if pairs := is_outside[rows].sum() * (~is_outside[rows]).sum():
                wins = rivals_with_less_doubt(doubt[rows], is_outside[rows], self.scored.failed[rows])
                metrics[f"open_set_auroc/{suffix}"] = wins[is_outside[rows]].sum() / pairs
        return metrics

    def _step_metrics(self, stepwise: Stepwise) -> dict[str, float]:
        """Over whole episodes, and over the steps of each prefix. Views in other modes do not unfold step by step."""
        stops = stepwise.starts + [episode.judged_length for episode in self.queries.observed]
        metrics = _with_suffix(stepwise.span_metrics(stepwise.starts, stops) | stepwise.switch_metrics(), "all")
        for kind, rows in self.judged_by_kind.items():
            if kind[0] in ("prefix", STEPS_MODE) and kind[0] not in self._own_modes:
                starts = stepwise.starts[self.queries.episodes[rows]]
                stops = starts + self.queries.last_steps[rows] + 1
                metrics |= _with_suffix(stepwise.span_metrics(starts, stops), metric_suffix(kind))
        return metrics


def _with_suffix(values: dict[str, float], suffix: str) -> dict[str, float]:
    return {f"{name}/{suffix}": value for name, value in values.items()}


def view_warnings(evaluation: Evaluation, has_inferred_labels: bool, chose_fractions: bool) -> Iterator[str]:
    """Warns of views that show far less, or far more, of their episodes than their size suggests.

    Single steps are no mistake under the default fractions, or in problem files, whose lengths are given.
    """
    queries, by_kind = evaluation.queries, evaluation.judged_by_kind
    is_single = queries.steps_seen == 1
    kinds = [kind for kind, rows in by_kind.items() if is_partial(kind) and is_single[rows].mean() >= _NEARLY_ALL]
    if kinds and chose_fractions and not queries.observed[0].task:
        yield (
            f"At least {_NEARLY_ALL:.0%} of the views are a single step in "
            f"{shortened(', '.join(map(metric_suffix, kinds)), _LONGEST_LIST)}, as the episodes are short. "
            "Use greater observe.fractions, or count in steps, as in 'observe.steps=[1,2,3]'."
        )
    is_whole = queries.steps_seen == queries.episode_lengths
    whole_views = sum(is_whole[rows].sum() for (mode, _), rows in by_kind.items() if mode == STEPS_MODE)
    if has_inferred_labels and whole_views:
        yield (
            f"{whole_views:,} of the views of observe.steps show a whole track. Labels were inferred from the tracks' "
            "ends, so such a view may show its answer. To avoid that, keep observe.steps below "
            f"{queries.episode_lengths.min():,}, the length of the shortest track."
        )
