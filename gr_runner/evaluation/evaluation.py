"""Putting a recognizer through a dataset's queries, and the metrics that come of it."""

import functools
import time
from collections import defaultdict

import numpy as np

from gr_runner.config.fractions import percent
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError
from gr_runner.evaluation.fold_recognizers import FoldRecognizers
from gr_runner.evaluation.prefix_check import check_prefixes
from gr_runner.evaluation.queries import OUTSIDE, Cell, Queries
from gr_runner.evaluation.scored_queries import ScoredQueries, auroc
from gr_runner.evaluation.stepwise import Stepwise
from gr_runner.plotting.belief import Belief, TrueGoal
from gr_runner.recognition.candidates import Candidates
from gr_runner.recognition.context import Context
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import stats
from gr_runner.types import goal_json

_BELIEF_POINTS = 60


class Evaluation:
    """A query whose true goal is no candidate is scored, but not judged: it counts only in `open_set_auroc`."""

    def __init__(self, recognizers: FoldRecognizers, candidates: Candidates, dataset: Dataset) -> None:
        self.recognizers, self.candidates, self.dataset = recognizers, candidates, dataset
        self.goals, self.gives_probabilities = candidates.goals, recognizers.members[0].gives_probabilities
        self.queries = queries = Queries(dataset, self.goals)
        self.judged = np.flatnonzero(queries.truth != OUTSIDE)
        """Rows of `queries`."""
        if not len(self.judged):
            raise ConfigError("No view's goal is among the candidates, so there is no accuracy. Widen assume.goals.")

        started = time.perf_counter()
        self.verdicts = ScoredQueries(recognizers.scores(queries), queries.truth)
        self.seconds = {**recognizers.seconds, "query": time.perf_counter() - started}
        is_open_set = len(self.judged) < len(queries)
        self.doubt = recognizers.doubt(queries, self.verdicts.scores) if is_open_set else None

        started = time.perf_counter()
        check_prefixes(recognizers, queries)
        self.stepwise = Stepwise.of(recognizers, queries)
        self.seconds["steps"] = time.perf_counter() - started

        self.baseline = self._nearest_goal(recognizers.members[0].context)

    def _nearest_goal(self, context: Context) -> ScoredQueries | None:
        """From the views' last states, which spares cutting them all again."""
        if not NearestGoal.fits(context, self.goals):
            return None
        nearest = NearestGoal()
        prepared = PreparedRecognizer(nearest, context, self.goals)
        scores = self.queries.of_last_states(nearest.nearness)
        return ScoredQueries(prepared.arranged(scores, self.queries.allowed(self.queries.episodes)), self.queries.truth)

    @functools.cached_property
    def _all_cells(self) -> dict[Cell, np.ndarray]:
        rows: dict[Cell, list[int]] = defaultdict(list)
        for row, cell in enumerate(self.queries.cells):
            rows[cell].append(row)
        return {cell: np.array(its_rows) for cell, its_rows in rows.items()}

    @functools.cached_property
    def cells(self) -> dict[Cell, np.ndarray]:
        """The judged rows of each mode and fraction that has any."""
        judged = {cell: rows[self.verdicts.truth[rows] != OUTSIDE] for cell, rows in self._all_cells.items()}
        return {cell: rows for cell, rows in judged.items() if len(rows)}

    @property
    def chance(self) -> float:
        allowed = self.queries.allowed(np.unique(self.queries.episodes[self.judged]))
        return 1 / len(self.goals) if allowed is None else float(np.mean(1 / allowed.sum(axis=1)))

    def majority(self, rows: np.ndarray) -> float:
        """The accuracy of answering the goal that is commonest in these rows, of each episode's candidates."""
        episodes, truth = self.queries.episodes[rows], self.queries.truth[rows]
        counts = np.bincount(truth, 1 / np.bincount(episodes)[episodes], minlength=len(self.goals))
        allowed = self.queries.allowed(episodes)
        if allowed is None:
            return float(counts.max() / counts.sum())
        return self._mean(ScoredQueries(np.where(allowed, counts, np.nan), truth).credit, rows)

    def accuracy(self, verdicts: ScoredQueries, rows: np.ndarray) -> stats.Estimate:
        """The interval is over subjects where one has several episodes, and else over episodes. Never over views."""
        episodes, credit = self._by_episode(verdicts.credit[rows], rows)
        subjects = self._subjects[episodes]
        if len(np.unique(subjects)) < len(episodes):
            value = credit.mean()
        else:  # The order of a sum decides its last digit, and stored accuracies were summed in this one.
            value = credit[np.lexsort((credit, self._goal_numbers[episodes]))].mean()
        sample = stats.episode_sample(credit[:, None], subjects.tolist())
        (low,), (high,) = stats.interval(np.array([value]), [sample], stats.SHARE)
        return stats.Estimate(float(value), float(low), float(high), len(episodes))

    @functools.cached_property
    def _goal_numbers(self) -> np.ndarray:
        number_of = {goal_json(goal): number for number, goal in enumerate(self.dataset.goals)}
        return np.array([number_of[row["goal"]] for row in self.dataset.episodes])

    @functools.cached_property
    def _subjects(self) -> np.ndarray:
        return stats.cluster_numbers([row.get("subject") for row in self.dataset.episodes])

    def _by_episode(self, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The episodes of these rows, and the mean of each one's values."""
        episodes, position = np.unique(self.queries.episodes[rows], return_inverse=True)
        return episodes, np.bincount(position, values) / np.bincount(position)

    def _mean(self, values: np.ndarray, rows: np.ndarray) -> float:
        """Every episode weighs the same."""
        return float(self._by_episode(values, rows)[1].mean())

    def metrics(self) -> dict[str, float]:
        metrics = {"chance": self.chance} | {f"seconds/{name}": value for name, value in self.seconds.items()}
        for place, rows in _by_place(self.cells, self.judged).items():
            metrics |= _at(place, self._view_metrics(rows))
        subjects = self._subjects[np.unique(self.queries.episodes[self.judged])]
        if len(np.unique(subjects)) < len(subjects):
            metrics["subjects"] = len(np.unique(subjects))
        if self.stepwise is not None:
            metrics |= self._step_metrics(self.stepwise)
        if self.gives_probabilities:
            metrics["calibration_error"] = self.verdicts.where(self.judged).calibration_error
        if self.doubt is not None:
            is_outside = self.verdicts.truth == OUTSIDE
            metrics["open_set_episodes"] = len(np.unique(self.queries.episodes[is_outside]))
            for place, rows in _by_place(self._all_cells, np.arange(len(self.queries))).items():
                metrics[f"open_set_auroc/{place}"] = auroc(self.doubt[rows], is_outside[rows])
        return {f"recognition/{name}": float(value) for name, value in metrics.items() if np.isfinite(value)}

    def _view_metrics(self, rows: np.ndarray) -> dict[str, float]:
        verdicts, accuracy = self.verdicts.where(rows), self.accuracy(self.verdicts, rows)
        values = {
            "accuracy": accuracy.value,
            "accuracy_low": accuracy.low,
            "accuracy_high": accuracy.high,
            "majority": self.majority(rows),
            "hit_rate": self._mean(verdicts.credit > 0, rows),
            "spread": self._mean(verdicts.ties, rows),
            "rank": verdicts.rank.mean(),
            "tie_rate": (verdicts.ties > 1).mean(),
            "macro_f1": verdicts.macro_f1,
        }
        if self.gives_probabilities:
            values["log_loss"] = self._mean(verdicts.log_loss, rows)
        if self.baseline:
            values["nearest_goal"] = self.accuracy(self.baseline, rows).value
        return values

    def _step_metrics(self, stepwise: Stepwise) -> dict[str, float]:
        """Of whole episodes, and of the steps within each prefix. Other modes do not unfold step by step."""
        metrics = _at("all", stepwise.over(stepwise.starts, stepwise.stops) | stepwise.switches())
        for cell, rows in self.cells.items():
            if cell[0] == "prefix" and "prefix" not in self.dataset.observer.settings.own_modes:
                starts = stepwise.starts[self.queries.episodes[rows]]
                metrics |= _at(place_of(cell), stepwise.over(starts, starts + self.queries.last_steps[rows] + 1))
        return metrics

    def belief(self, episode: int) -> Belief:
        """As ever longer prefixes are seen."""
        length, trajectory = self.queries.lengths[episode], self.dataset.trajectory(episode)
        recognizer = self.recognizers.member_for(episode)
        if self.stepwise is not None and episode in self.stepwise.courses:
            steps, scores = self.stepwise.courses[episode]
        else:
            steps = np.unique(np.linspace(0, length - 1, _BELIEF_POINTS).round().astype(int))
            scores = self.queries.prefix_scores(recognizer, np.full(len(steps), episode), steps)
        weights = recognizer.as_beliefs(scores)
        held, columns = [trajectory.goal_at(step) for step in range(length)], self.queries.step_truths[episode].tolist()
        truths = [
            TrueGoal(step, None if columns[step] == OUTSIDE else columns[step], self.candidates.label(goal))
            for step, goal in enumerate(held)
            if step == 0 or goal != held[step - 1]
        ]
        return Belief(steps, weights, [self.candidates.label(goal) for goal in self.goals], truths, self.goals)


def place_of(cell: Cell) -> str:
    """As it ends a metric's name."""
    return f"{cell[0]}/{percent(cell[1])}"


def _at(place: str, values: dict[str, float]) -> dict[str, float]:
    return {f"{name}/{place}": value for name, value in values.items()}


def _by_place(cells: dict[Cell, np.ndarray], every_row: np.ndarray) -> dict[str, np.ndarray]:
    """The rows behind each ending of a metric's name. A view is partial if its fraction is below 1."""
    places = {place_of(cell): rows for cell, rows in cells.items()}
    if partial := [rows for (_, fraction), rows in cells.items() if fraction < 1]:
        places["partial"] = np.sort(np.concatenate(partial))
    return {**places, "all": every_row}
