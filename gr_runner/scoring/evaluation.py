"""Putting a recognizer through a dataset's queries, and keeping the results."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq
from scipy.special import softmax

from gr_runner import seeding
from gr_runner.dataset.reader import Dataset
from gr_runner.errors import UserError
from gr_runner.media.video import Belief
from gr_runner.observer.views import percent
from gr_runner.recognition.base import Context, Recognizer, canonical
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.scoring.verdicts import Verdicts
from gr_runner.tools import stats
from gr_runner.tools.files import write_json
from gr_runner.types import Observation, goal_json, goal_label

FORMAT_VERSION = 1
_QUERIES_PER_CALL = 5000
_BELIEF_POINTS = 60


class Evaluation:
    def __init__(self, recognizer: Recognizer, context: Context, dataset: Dataset) -> None:
        self._recognizer, self._dataset, self.goals = recognizer, dataset, dataset.goals
        self.gives_probabilities = bool(getattr(recognizer, "gives_probabilities", False))
        self._candidates = canonical(self.goals)
        self.queries = dataset.queries()
        truth = np.array([self.goals.index(query.goal) for query in self.queries])
        observations = [query.observation for query in self.queries]

        times = [time.perf_counter()]
        for phase in (recognizer.learn_domain, recognizer.adapt):
            phase(context, list(self._candidates))
            times.append(time.perf_counter())
        self.verdicts = Verdicts(self._scores(recognizer, observations), truth)
        self.seconds = dict(
            zip(("learn_domain", "adapt", "query"), np.diff([*times, time.perf_counter()]), strict=True)
        )

        self.baseline = None
        if "states" in context.observe.channels:
            nearest = NearestGoal()
            nearest.learn_domain(context, self._candidates)
            nearest.adapt(context, self._candidates)
            self.baseline = Verdicts(self._scores(nearest, observations), truth)

    def _scores(self, recognizer: Recognizer, observations: Sequence[Observation]) -> np.ndarray:
        """The dataset is ordered by goal, so the queries are shuffled first."""
        order = seeding.stream(0, "queries").permutation(len(observations))
        scores = np.empty((len(observations), len(self.goals)))
        for rows in np.array_split(order, -(-len(order) // _QUERIES_PER_CALL)):
            given = np.asarray(recognizer.score([observations[row] for row in rows]), dtype=float)
            if given.shape != (len(rows), len(self.goals)) or np.isnan(given).any():
                raise UserError(
                    f"{type(recognizer).__name__}.score must return numbers, no NaN, of shape (observations, goals) = "
                    f"{len(rows), len(self.goals)}. It returned shape {given.shape} with {np.isnan(given).sum()} NaN."
                )
            scores[rows] = given
        return scores[:, [self._candidates.index(goal) for goal in self.goals]]

    def cells(self) -> dict[tuple[str, float], np.ndarray]:
        """The rows of each mode and fraction: one for each episode."""
        views = [(query.mode, query.fraction) for query in self.queries]
        return {view: np.array([other == view for other in views]) for view in dict.fromkeys(views)}

    def accuracy(self, verdicts: Verdicts, rows: np.ndarray) -> stats.Estimate:
        """Resamples episodes within each goal, and never the views of one episode apart."""
        episodes = np.array([query.episode for query in self.queries])[rows]
        credit = np.bincount(episodes, verdicts.credit[rows]) / np.bincount(episodes)
        goal = np.bincount(episodes, verdicts.truth[rows]) / np.bincount(episodes)
        return stats.bootstrap([credit[goal == index].tolist() for index in range(len(self.goals))])

    def metrics(self) -> dict[str, float]:
        metrics = {"chance": 1 / len(self.goals)} | {f"seconds/{name}": value for name, value in self.seconds.items()}
        places = {f"{mode}/{percent(fraction)}": rows for (mode, fraction), rows in self.cells().items()}
        for place, rows in {**places, "all": np.ones(len(self.queries), bool)}.items():
            verdicts, accuracy = self.verdicts.where(rows), self.accuracy(self.verdicts, rows)
            values = {"accuracy": accuracy.value, "accuracy_low": accuracy.low, "accuracy_high": accuracy.high}
            values |= {
                "rank": verdicts.rank.mean(),
                "tie_rate": (verdicts.ties > 1).mean(),
                "macro_f1": verdicts.macro_f1,
            }
            if self.baseline:
                values["nearest_goal"] = self.baseline.credit[rows].mean()
            metrics |= {f"{name}/{place}": value for name, value in values.items()}
        if self.gives_probabilities:
            metrics["calibration_error"] = self.verdicts.calibration_error
        return {f"recognition/{name}": float(value) for name, value in metrics.items() if np.isfinite(value)}

    def belief(self, episode: int) -> Belief:
        """As ever longer prefixes are seen. Scores that are no probabilities go through a standardised softmax."""
        length = self._dataset.episodes[episode]["length"]
        steps = np.unique(np.linspace(0, length - 1, _BELIEF_POINTS).round().astype(int))
        scores = self._scores(
            self._recognizer, [self._dataset.observation(episode, np.arange(step + 1)) for step in steps]
        )
        if not self.gives_probabilities:
            scores = np.nan_to_num(scores, neginf=-1e30, posinf=1e30)
            scores = softmax(
                2 * (scores - scores.mean(1, keepdims=True)) / (scores.std(1, keepdims=True) + 1e-12), axis=1
            )
        true_index = self.goals.index(self._dataset.trajectory(episode).goal)
        return Belief(steps, scores, [goal_label(goal) for goal in self.goals], true_index)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        verdicts, labels = self.verdicts, [goal_json(goal) for goal in self.goals]
        columns: dict[str, Any] = {
            "episode": [query.episode for query in self.queries],
            "goal": [labels[index] for index in verdicts.truth],
            "mode": [query.mode for query in self.queries],
            "fraction": [query.fraction for query in self.queries],
            "predicted": [labels[row.argmax()] if row.max() == 1 else None for row in verdicts.shares],
            "credit": verdicts.credit,
            "rank": verdicts.rank,
            "ties": verdicts.ties,
        }
        if self.baseline:
            columns["nearest_goal_credit"] = self.baseline.credit
        columns |= {f"score.{label}": verdicts.scores[:, index] for index, label in enumerate(labels)}
        pq.write_table(pa.table(columns), folder / "queries.parquet")
        pa_csv.write_csv(pa.table(columns), folder / "queries.csv")
        confusion = {
            f"{m}/{percent(f)}": verdicts.where(rows).confusion.tolist() for (m, f), rows in self.cells().items()
        }
        facts = {"goals": self.goals, "dataset_digest": self._dataset.manifest["digest"], "confusion": confusion}
        write_json(folder / "results.json", {"format_version": FORMAT_VERSION, **facts, "metrics": self.metrics()})
