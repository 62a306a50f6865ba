"""Reading a stored run's episodes and its recognizer's answers, to draw them. No recognizer is built."""

from typing import NamedTuple

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.data.location import find_dataset, read_link
from gr_runner.data.tables import FORMAT_VERSION, MANIFEST_FILE
from gr_runner.envs.domain import Domain, build_domain
from gr_runner.envs.no_simulator import NoSimulator
from gr_runner.errors import shortened
from gr_runner.plotting.episode import ObservedEpisode
from gr_runner.recognition.prepared import beliefs_of_answers
from gr_runner.report.loading.queries import best_columns, failures_of, floats_of
from gr_runner.report.loading.runs import View
from gr_runner.storage.layout import QUERIES_FILE, RunFolder
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.results import candidate_names, describe_failures, read_queries
from gr_runner.storage.summary import Summary
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.storage.view_columns import view_kinds
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Goal, Json, goal_from_json, goal_label

_NO_MAP: Json = {"_target_": f"{NoSimulator.__module__}.{NoSimulator.__name__}", "name": "none", "id": None}
_NO_MAP |= {"kwargs": {}, "wrappers": [], "max_steps": None, "task": None, "goals": None, "tasks": {}}
_SCORE = "score."
_LONGEST_LABEL = 120  # A planning goal may list hundreds of facts.


class Answer(NamedTuple):
    """What the recognizer answered to one view of one episode."""

    episode: int
    view: View
    truth: Goal
    belief: np.ndarray
    """The belief in each candidate."""
    best: list[Goal]
    """The goals with the best score: several for a tie."""
    failure: str | None = None
    """Why an outside method gave no answer. Then no goal is best."""

    @property
    def confidence(self) -> float:
        return float(self.belief.max())


class Answers:
    """A recognizer's answers to all the queries of a run."""

    def __init__(self, folder: RunFolder, summary: Summary) -> None:
        table = read_queries(folder)
        columns = [name for name in table.column_names if name.startswith(_SCORE)]
        self.candidates = [goal_from_json(name.removeprefix(_SCORE)) for name in columns]
        self.are_probabilities = "recognition/calibration_error" in summary.metrics
        self._scores = np.column_stack([floats_of(table[name]) for name in columns])
        self._best = best_columns(self._scores, table)
        self._failures, self.failure_note = failures_of(table), describe_failures(summary.metrics)
        self._beliefs = beliefs_of_answers(self._scores, self.are_probabilities)
        self._episodes, self._credit = np.array(table["episode"].to_pylist()), floats_of(table["credit"])
        self._views = view_kinds(table)
        self._truths = table["goal"].to_pylist()

    @classmethod
    def if_any(cls, folder: RunFolder) -> "Answers | None":
        has_scores = (folder.results / QUERIES_FILE).is_file()
        return cls(folder, Summary.read(folder.path)) if has_scores else None

    def of_episode(self, episode: int) -> list[Answer]:
        return [self._answer(row) for row in np.flatnonzero(self._episodes == episode).tolist()]

    def mistakes(self, most: int, episode: int | None = None) -> list[Answer]:
        """Wrong answers, the most confident first. Each pair of true goal and answer appears once."""
        is_wrong = (self._credit == 0) & (True if episode is None else self._episodes == episode)
        rows = np.flatnonzero(is_wrong & ~np.array(self._failures, bool))
        chosen: dict[tuple[str, int], Answer] = {}
        for row in rows[np.argsort(-self._beliefs[rows].max(axis=1), kind="stable")]:
            if len(chosen) == most:
                break
            if (confusion := (self._truths[row], int(self._beliefs[row].argmax()))) not in chosen:
                chosen[confusion] = self._answer(row)
        return list(chosen.values())

    def _answer(self, row: int) -> Answer:
        best, truth = [self.candidates[column] for column in self._best[row]], goal_from_json(self._truths[row])
        return Answer(int(self._episodes[row]), self._views[row], truth, self._beliefs[row], best, self._failures[row])


class StoredEpisodes:
    """The episodes of a run or a dataset, with their map and any answers."""

    def __init__(self, folder: RunFolder, gate: Gate) -> None:
        """Raises UntrustedCodeError if drawing the episodes needs a class that the gate does not allow."""
        record = read_record(folder.path) if (folder.path / RECORD_FILE).is_file() else {}
        environment = _environment(folder, record)
        gate.admit(StoredFolder.of_run(folder.path), [{"environment": environment}, read_link(folder.path)])
        self.dataset, self.answers = Dataset(folder.path, gate=gate), Answers.if_any(folder)
        self._domain: Domain = build_domain(environment, "env")
        self._names = self.dataset.goal_names | candidate_names(folder)

    def label(self, goal: Goal) -> str:
        return shortened(self._names.get(goal) or goal_label(goal), _LONGEST_LABEL)

    def name_of(self, episode: int) -> str:
        name = self.dataset.episodes[episode].get("name")
        return f"Episode {episode}" + (f" ({name})" if name else "")

    def answer_label(self, answer: Answer) -> str:
        if answer.failure:
            return f"none ({answer.failure})"
        if len(answer.best) > 1:
            return f"a tie of {len(answer.best)}"
        return self.label(answer.best[0])

    def observed(self, episode: int, view: View) -> ObservedEpisode:
        """All that a picture of this view shows."""
        dataset, answers = self.dataset, self.answers
        of_mode = {each.size: each for each in dataset.selections(episode) if each.mode == view[0]}
        are_prefixes = all(each.steps[-1] == len(each.steps) - 1 for each in of_mode.values())
        logged = dataset.observer.logged(dataset.trajectory(episode), false_readings=None)
        given = [answer for answer in answers.of_episode(episode) if not answer.failure] if answers else []
        given = given if any(answer.view == view for answer in given) else []
        candidates = answers.candidates if answers else dataset.goals
        # A run on problem files has a column for the goals of every task. Only this problem's candidates are shown.
        own = set(logged.candidates or ()) if dataset.tasks else set(candidates)
        columns = [column for column, goal in enumerate(candidates) if goal in own]
        return ObservedEpisode(
            self._domain,
            logged,
            dataset.readings(episode).states,
            of_mode[view[1]],
            [candidates[column] for column in columns],
            self._names,
            {answer.view[1]: answer.belief[columns] for answer in given if answer.view[0] == view[0]},
            answers is not None and answers.are_probabilities,
            None if logged.has_states else dataset.full_view(episode),
            {int(each.steps[-1]): size for size, each in of_mode.items() if are_prefixes},
        )


def _environment(folder: RunFolder, record: Json) -> Json:
    """The config for `build_domain`. A dataset that names no domain class is drawn without a map."""
    manifest = read_versioned_json(find_dataset(folder.path) / MANIFEST_FILE, FORMAT_VERSION)
    configured = record and (record["config"]["rollout"]["env"] or record["config"]["env"])
    environment = {**configured, **(manifest.get("environment") or {})}
    return {"goals": None, "tasks": {}, **environment} if "_target_" in environment else _NO_MAP
