"""What a run's recognizer answered to each view, read from its results. No recognizer is built."""

from typing import NamedTuple

import numpy as np

from gr_runner.recognition.prepared import beliefs_of
from gr_runner.report.loading.queries import floats_of
from gr_runner.report.loading.runs import View
from gr_runner.storage.layout import QUERIES_FILE, RunFolder
from gr_runner.storage.results import read_queries
from gr_runner.storage.summary import Summary
from gr_runner.types import Goal, goal_from_json

_SCORE = "score."


class Answer(NamedTuple):
    episode: int
    view: View
    truth: Goal
    belief: np.ndarray
    """In each candidate."""
    best: list[Goal]
    """Several for a tie."""

    @property
    def confidence(self) -> float:
        return float(self.belief.max())


class Answers:
    def __init__(self, folder: RunFolder, summary: Summary) -> None:
        table = read_queries(folder)
        columns = [name for name in table.column_names if name.startswith(_SCORE)]
        self.candidates = [goal_from_json(name.removeprefix(_SCORE)) for name in columns]
        self.are_probabilities = "recognition/calibration_error" in summary.metrics
        self._scores = np.column_stack([floats_of(table[name]) for name in columns])
        self._beliefs = beliefs_of(self._scores, self.are_probabilities)
        self._episodes, self._credit = np.array(table["episode"].to_pylist()), floats_of(table["credit"])
        self._views = list(zip(table["mode"].to_pylist(), table["fraction"].to_pylist(), strict=True))
        self._truths, self._ties = table["goal"].to_pylist(), table["ties"].to_pylist()

    @classmethod
    def if_any(cls, folder: RunFolder) -> "Answers | None":
        has_scores = (folder.results / QUERIES_FILE).is_file()
        return cls(folder, Summary.read(folder.path)) if has_scores else None

    def of_episode(self, episode: int) -> list[Answer]:
        return [self._answer(row) for row in np.flatnonzero(self._episodes == episode).tolist()]

    def mistakes(self, most: int, episode: int | None = None) -> list[Answer]:
        """The most confident first, and one for each true goal and answer: episodes to one goal are much alike."""
        is_wrong = (self._credit == 0) & (True if episode is None else self._episodes == episode)
        rows = np.flatnonzero(is_wrong)
        chosen: dict[tuple[str, int], Answer] = {}
        for row in rows[np.argsort(-self._beliefs[rows].max(axis=1), kind="stable")]:
            if len(chosen) == most:
                break
            if (confusion := (self._truths[row], int(self._beliefs[row].argmax()))) not in chosen:
                chosen[confusion] = self._answer(row)
        return list(chosen.values())

    def _answer(self, row: int) -> Answer:
        best = [self.candidates[column] for column in np.argsort(-self._scores[row], kind="stable")[: self._ties[row]]]
        truth = goal_from_json(self._truths[row])
        return Answer(int(self._episodes[row]), self._views[row], truth, self._beliefs[row], best)
