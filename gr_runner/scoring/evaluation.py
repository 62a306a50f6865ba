"""Putting a recognizer through a dataset's queries, and the metrics that come of it."""

import functools
import time
from collections import defaultdict

import numpy as np

from gr_runner.config.fractions import percent
from gr_runner.dataset.reader import Dataset
from gr_runner.errors import ConfigError
from gr_runner.media.belief import Belief, TrueGoal
from gr_runner.recognition.candidates import Candidates
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.scoring.protocol import allowed_goals
from gr_runner.scoring.verdicts import Verdicts, auroc
from gr_runner.tools import stats
from gr_runner.types import goal_json

Cell = tuple[str, float]
"""A mode and a fraction."""

OUTSIDE = -1
"""In place of a column, for a true goal that is no candidate."""

_BELIEF_POINTS = 60


class Evaluation:
    """A query whose true goal is no candidate is scored, but not judged: it counts only in `open_set_auroc`."""

    def __init__(self, recognizer: PreparedRecognizer, candidates: Candidates, dataset: Dataset) -> None:
        self._recognizer, self.candidates, self.dataset = recognizer, candidates, dataset
        self.goals, self.gives_probabilities = candidates.goals, recognizer.gives_probabilities
        self.queries = dataset.queries()
        self._episodes = np.array([query.episode for query in self.queries])
        self._column_of = {goal: column for column, goal in enumerate(self.goals)}
        truth = np.array([self._column_of.get(query.goal, OUTSIDE) for query in self.queries])
        self._allowed = allowed_goals(dataset, self.goals)
        allowed = None if self._allowed is None else self._allowed[self._episodes]
        if allowed is not None:
            truth[~allowed[np.arange(len(truth)), truth]] = OUTSIDE
        self.judged = np.flatnonzero(truth != OUTSIDE)
        """Rows of `queries`."""
        if not len(self.judged):
            raise ConfigError("No view's goal is among the candidates, so there is no accuracy. Widen assume.goals.")
        observations = [query.observation for query in self.queries]

        started = time.perf_counter()
        self.verdicts = Verdicts(recognizer.scores(observations, allowed), truth)
        self.seconds = {**recognizer.seconds, "query": time.perf_counter() - started}
        is_open_set = len(self.judged) < len(self.queries)
        self.doubt = recognizer.doubt(observations, self.verdicts.scores) if is_open_set else None

        self.baseline = None
        if NearestGoal.fits(recognizer.context, self.goals):
            scores = PreparedRecognizer(NearestGoal(), recognizer.context, self.goals).scores(observations, allowed)
            self.baseline = Verdicts(scores, truth)

    @functools.cached_property
    def _all_cells(self) -> dict[Cell, np.ndarray]:
        rows: dict[Cell, list[int]] = defaultdict(list)
        for row, query in enumerate(self.queries):
            rows[query.mode, query.fraction].append(row)
        return {cell: np.array(its_rows) for cell, its_rows in rows.items()}

    @functools.cached_property
    def cells(self) -> dict[Cell, np.ndarray]:
        """The judged rows of each mode and fraction that has any."""
        judged = {cell: rows[self.verdicts.truth[rows] != OUTSIDE] for cell, rows in self._all_cells.items()}
        return {cell: rows for cell, rows in judged.items() if len(rows)}

    @property
    def chance(self) -> float:
        if self._allowed is None:
            return 1 / len(self.goals)
        return float(np.mean(1 / self._allowed[np.unique(self._episodes[self.judged])].sum(axis=1)))

    def accuracy(self, verdicts: Verdicts, rows: np.ndarray) -> stats.Estimate:
        """Every episode weighs the same. They are resampled within each goal, and never the views of one apart."""
        episodes, position = np.unique(self._episodes[rows], return_inverse=True)
        credit = np.bincount(position, verdicts.where(rows).credit) / np.bincount(position)
        strata: dict[str, list[float]] = {goal_json(goal): [] for goal in self.dataset.goals}
        for episode, its_credit in zip(episodes, credit, strict=True):
            strata[self.dataset.episodes[episode]["goal"]].append(its_credit)
        return stats.bootstrap([credits for credits in strata.values() if credits])

    def metrics(self) -> dict[str, float]:
        metrics = {"chance": self.chance} | {f"seconds/{name}": value for name, value in self.seconds.items()}
        for place, rows in _by_place(self.cells, self.judged).items():
            verdicts, accuracy = self.verdicts.where(rows), self.accuracy(self.verdicts, rows)
            values = {
                "accuracy": accuracy.value,
                "accuracy_low": accuracy.low,
                "accuracy_high": accuracy.high,
                "rank": verdicts.rank.mean(),
                "tie_rate": (verdicts.ties > 1).mean(),
                "macro_f1": verdicts.macro_f1,
            }
            if self.baseline:
                values["nearest_goal"] = self.accuracy(self.baseline, rows).value
            metrics |= {f"{name}/{place}": value for name, value in values.items()}
        if self.gives_probabilities:
            metrics["calibration_error"] = self.verdicts.where(self.judged).calibration_error
        if self.doubt is not None:
            is_outside = self.verdicts.truth == OUTSIDE
            metrics["open_set_episodes"] = len(np.unique(self._episodes[is_outside]))
            for place, rows in _by_place(self._all_cells, np.arange(len(self.queries))).items():
                metrics[f"open_set_auroc/{place}"] = auroc(self.doubt[rows], is_outside[rows])
        return {f"recognition/{name}": float(value) for name, value in metrics.items() if np.isfinite(value)}

    def belief(self, episode: int) -> Belief:
        """As ever longer prefixes are seen."""
        whole, trajectory = self.dataset.watched(episode), self.dataset.trajectory(episode)
        steps = np.unique(np.linspace(0, len(whole) - 1, _BELIEF_POINTS).round().astype(int))
        prefixes = [self.dataset.observer.cut(whole, np.arange(step + 1)) for step in steps]
        allowed = None if self._allowed is None else self._allowed[[episode] * len(steps)]
        labels = [self.candidates.label(candidate) for candidate in self.goals]
        weights = self._recognizer.beliefs(prefixes, allowed)
        held = [trajectory.goal_at(step) for step in range(len(whole))]
        truths = [
            TrueGoal(step, self._column_of.get(goal), self.candidates.label(goal))
            for step, goal in enumerate(held)
            if step == 0 or goal != held[step - 1]
        ]
        return Belief(steps, weights, labels, truths)


def place_of(cell: Cell) -> str:
    """As it ends a metric's name."""
    return f"{cell[0]}/{percent(cell[1])}"


def _by_place(cells: dict[Cell, np.ndarray], every_row: np.ndarray) -> dict[str, np.ndarray]:
    return {**{place_of(cell): rows for cell, rows in cells.items()}, "all": every_row}
