"""Scores all of a dataset's queries with a recognizer, and computes the metrics of the run."""

import time
from collections.abc import Sequence

import numpy as np

from gr_runner.config.fractions import percent
from gr_runner.data.dataset import Dataset
from gr_runner.data.tables import goals_held
from gr_runner.errors import ConfigError
from gr_runner.evaluation import prefixes
from gr_runner.evaluation.fold_recognizers import FoldRecognizers
from gr_runner.evaluation.prefix_check import check_prefixes
from gr_runner.evaluation.queries import OUTSIDE, Queries, ViewKind
from gr_runner.evaluation.scored_queries import ScoredQueries, auroc
from gr_runner.evaluation.stepwise import Stepwise
from gr_runner.plotting.belief import Belief, TrueGoal
from gr_runner.recognition.candidates import Candidates
from gr_runner.recognition.nearest_goal import NearestGoal, goals_are_positions
from gr_runner.recognition.prepared import PreparedRecognizer, beliefs_of
from gr_runner.tools import stats
from gr_runner.types import goal_json

_BELIEF_POINTS = 60


class Evaluation:
    """A query whose true goal is not a candidate is scored, but not judged: it counts only in `open_set_auroc`.

    Attributes:
        scored, baseline: The answers of the recognizer, and of `nearest_goal` if that fits these episodes.
        judged, judged_by_kind: The rows of the judged queries, in all and for each mode and fraction that has any.
    """

    def __init__(self, recognizers: FoldRecognizers, candidates: Candidates, dataset: Dataset) -> None:
        self.recognizers, self.candidates, self.dataset = recognizers, candidates, dataset
        self.goals, self.gives_probabilities = candidates.goals, recognizers.members[0].gives_probabilities
        self.queries = queries = Queries(dataset, self.goals)
        self.judged = np.flatnonzero(queries.truth != OUTSIDE)
        if not len(self.judged):
            raise ConfigError("No view's goal is among the candidates, so there is no accuracy. Widen assume.goals.")
        self.judged_by_kind = self._by_kind(self.judged)
        self._subjects = stats.cluster_numbers([row.get("subject") for row in dataset.episodes])
        number_of = {goal_json(goal): number for number, goal in enumerate(dataset.goals)}
        self._goal_numbers = np.array([number_of[row["goal"]] for row in dataset.episodes])

        started = time.perf_counter()
        self.scored = ScoredQueries(recognizers.scores(queries), queries.truth)
        self.seconds = {**recognizers.seconds, "query": time.perf_counter() - started}
        is_open_set = len(self.judged) < len(queries)
        self.doubt = recognizers.doubt(queries, self.scored.scores) if is_open_set else None

        started = time.perf_counter()
        for member, episodes in recognizers.split(np.arange(len(dataset))):
            check_prefixes(member, queries, episodes)
        self.stepwise = Stepwise.of(recognizers, queries)
        self.seconds["steps"] = time.perf_counter() - started

        self.baseline: ScoredQueries | None = None
        if goals_are_positions(context := recognizers.members[0].context, self.goals):
            nearest_goal = FoldRecognizers([PreparedRecognizer(NearestGoal(), context, self.goals)])
            self.baseline = ScoredQueries(nearest_goal.scores(queries), queries.truth)

    def _by_kind(self, rows: np.ndarray) -> dict[ViewKind, np.ndarray]:
        groups: dict[ViewKind, list[int]] = {kind: [] for kind in self.queries.kinds}
        for row in rows:
            groups[self.queries.kinds[row]].append(row)
        return {kind: np.array(group) for kind, group in groups.items() if group}

    def by_suffix(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Groups rows by the ending of their metrics' names. A view is partial if its fraction is below 1."""
        groups = {metric_suffix(kind): group for kind, group in self._by_kind(rows).items()}
        if partial := [row for row in rows if self.queries.kinds[row][1] < 1]:
            groups["partial"] = np.array(partial)
        return {**groups, "all": rows}

    @property
    def chance(self) -> float:
        """The accuracy of answering a random candidate."""
        allowed = self.queries.allowed(np.unique(self.queries.episodes[self.judged]))
        return 1 / len(self.goals) if allowed is None else float(np.mean(1 / allowed.sum(axis=1)))

    def majority(self, rows: np.ndarray) -> float:
        """The accuracy of answering, among each episode's candidates, the goal that is commonest in these rows."""
        episodes, truth = self.queries.episodes[rows], self.queries.truth[rows]
        counts = np.bincount(truth, 1 / np.bincount(episodes)[episodes], minlength=len(self.goals))
        allowed = self.queries.allowed(episodes)
        if allowed is None:
            return float(counts.max() / counts.sum())
        return self._mean_over_episodes(ScoredQueries(np.where(allowed, counts, np.nan), truth).credit, rows)

    def accuracy(self, scored: ScoredQueries, rows: np.ndarray) -> stats.Estimate:
        """The mean credit. Its interval is over subjects if one has several episodes, and otherwise over episodes."""
        episodes, credit = self._episode_means(scored.credit[rows], rows)
        subjects = self._subjects[episodes]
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
        subjects = self._subjects[np.unique(self.queries.episodes[self.judged])]
        if len(np.unique(subjects)) < len(subjects):
            metrics["subjects"] = len(np.unique(subjects))
        if self.stepwise is not None:
            metrics |= self._step_metrics(self.stepwise)
        if self.gives_probabilities:
            metrics["calibration_error"] = self.scored.where(self.judged).calibration_error
        if self.doubt is not None:
            is_outside = self.queries.truth == OUTSIDE
            metrics["open_set_episodes"] = len(np.unique(self.queries.episodes[is_outside]))
            for suffix, rows in self.by_suffix(np.arange(len(self.queries))).items():
                metrics[f"open_set_auroc/{suffix}"] = auroc(self.doubt[rows], is_outside[rows])
        return {f"recognition/{name}": float(value) for name, value in metrics.items() if np.isfinite(value)}

    def _view_metrics(self, rows: np.ndarray) -> dict[str, float]:
        scored, accuracy = self.scored.where(rows), self.accuracy(self.scored, rows)
        values = {
            "accuracy": accuracy.value,
            "accuracy_low": accuracy.low,
            "accuracy_high": accuracy.high,
            "majority": self.majority(rows),
            "hit_rate": self._mean_over_episodes(scored.credit > 0, rows),
            "spread": self._mean_over_episodes(scored.ties, rows),
            "rank": scored.rank.mean(),
            "tie_rate": (scored.ties > 1).mean(),
            "macro_f1": scored.macro_f1,
        }
        if self.gives_probabilities:
            values["log_loss"] = self._mean_over_episodes(scored.log_loss, rows)
        if self.baseline:
            values["nearest_goal"] = self.accuracy(self.baseline, rows).value
        return values

    def _step_metrics(self, stepwise: Stepwise) -> dict[str, float]:
        """Over whole episodes, and over the steps of each prefix. Views in other modes do not unfold step by step."""
        metrics = _with_suffix(
            stepwise.span_metrics(stepwise.starts, stepwise.stops) | stepwise.switch_metrics(), "all"
        )
        for kind, rows in self.judged_by_kind.items():
            if kind[0] == "prefix" and "prefix" not in self.dataset.observer.settings.own_modes:
                starts = stepwise.starts[self.queries.episodes[rows]]
                stops = starts + self.queries.last_steps[rows] + 1
                metrics |= _with_suffix(stepwise.span_metrics(starts, stops), metric_suffix(kind))
        return metrics

    def beliefs(self, episodes: Sequence[int]) -> list[Belief]:
        """For figures and videos: how the belief develops over each of these distinct episodes."""
        lengths = self.queries.lengths[list(episodes)]
        steps = [np.unique(np.linspace(0, length - 1, _BELIEF_POINTS).round().astype(int)) for length in lengths]
        owners, ends = np.repeat(episodes, [len(each) for each in steps]), np.concatenate(steps)
        scores = np.empty((len(ends), len(self.goals)))
        for member, rows in self.recognizers.split(owners):
            score = prefixes.by_score_steps if member.scores_steps else prefixes.by_score
            scores[rows] = score(member, self.queries, owners[rows], ends[rows])
        weights = beliefs_of(scores, self.gives_probabilities)
        labels = [self.candidates.label(goal) for goal in self.goals]
        return [
            Belief(ends[owners == episode], weights[owners == episode], labels, self._true_goals(episode), self.goals)
            for episode in episodes
        ]

    def _true_goals(self, episode: int) -> list[TrueGoal]:
        columns = self.queries.step_truth[self.queries.starts[episode] :]
        return [
            TrueGoal(step, None if columns[step] == OUTSIDE else int(columns[step]), self.candidates.label(goal))
            for step, goal in goals_held(self.dataset.episodes[episode])
            if step < self.queries.lengths[episode]
        ]


def metric_suffix(kind: ViewKind) -> str:
    """The ending of the names of the metrics over such views, as in `prefix/30`."""
    return f"{kind[0]}/{percent(kind[1])}"


def _with_suffix(values: dict[str, float], suffix: str) -> dict[str, float]:
    return {f"{name}/{suffix}": value for name, value in values.items()}
