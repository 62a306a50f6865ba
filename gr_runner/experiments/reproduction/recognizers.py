"""Preparing the recognizers of a finished run again, to ask them about other views than the stored ones."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gr_runner.agents.cache import ModelCache
from gr_runner.config.job import JobConfig
from gr_runner.data.dataset import Dataset
from gr_runner.errors import UserError
from gr_runner.evaluation import outside
from gr_runner.evaluation.prefixes import at_every_step
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.scoring import query_scores
from gr_runner.experiments.reproduction.job import Reproducer
from gr_runner.experiments.runs.plan import make_plan, settings_of
from gr_runner.experiments.runs.process import one_thread
from gr_runner.recognition.online.recognizer import OnlineRecognizer, checked_and_prepared
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer, beliefs_of_answers
from gr_runner.report.loading.collecting import read_job
from gr_runner.report.loading.queries import floats_of
from gr_runner.report.loading.runs import ExcludedRun
from gr_runner.storage.layout import OWN_FOLDER, root_of_run
from gr_runner.storage.results import read_queries
from gr_runner.storage.sweep_index import SWEEP_FILE, ListedJob
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.view_columns import view_kinds
from gr_runner.tools import console
from gr_runner.tools.versions import LEARNING_PACKAGES
from gr_runner.types import goal_json

if TYPE_CHECKING:
    import pandas as pd

# A network in float32 rounds differently on another processor.
_are_equal = functools.partial(np.allclose, rtol=1e-4, atol=1e-6, equal_nan=True)


class RebuiltRun:
    """A finished run, planned again from its record. It has one recognizer for each of its problems."""

    def __init__(self, folder: Path, store: Store, gate: Gate) -> None:
        if (folder / SWEEP_FILE).is_file():
            raise UserError(f"{folder} holds several runs. Give one of the folders in load_results(...).runs.folder.")
        if isinstance(run := read_job(ListedJob("", folder, None)), ExcludedRun):
            raise UserError(f"{folder} holds no finished run ({run.status}): {run.cause}")
        if (name := run.config["recognizer.name"]) == "none":
            raise UserError(f"{folder} had no recognizer. To score one on its episodes, give it as data.path.")
        if run.is_oracle or run.config["recognizer._target_"].startswith(outside.__name__):
            raise UserError(
                f"recognizer={name} in {folder} only answers the queries of its run, and cannot be asked about other "
                "views. Choose other runs. Its answers are in load_results(...).queries."
            )
        self._run, self._gate = run, gate
        self._store = Store(root_of_run(folder, store.output_root), store.given_uri)

    def recognizer(self, episode: int | None) -> OnlineRecognizer:
        """The recognizer that scored `episode`. None will do if all episodes had one recognizer and its candidates."""
        with self._own_code() as job:
            plan, problems = self._planned(job, [] if episode is None else [episode])
        if episode is None:
            problem, indices = problems[0], np.arange(len(problems[0].queries.numbers))
        else:
            problem = next(each for each in problems if episode in each.queries.numbers)
            indices = np.flatnonzero(problem.queries.numbers == episode)
        allowed = problem.queries.allowed(indices)
        allowed = None if allowed is None or allowed.all() else allowed
        if episode is None and (len(problems) > 1 or allowed is not None):
            raise UserError(
                f"The episodes of {self._run.directory} were scored by several recognizers, one for each fold or "
                "problem, or have their own candidates. Name the episode whose views you will score, as in episode=0."
            )
        plan, prepare = dataclasses.replace(plan, setup=problem.setup), functools.partial(self._prepared, problem)
        own_files = self._run.directory / OWN_FOLDER  # If it is saved, an object's class is found nowhere else.
        return OnlineRecognizer(plan, [str(own_files), job.config_dir, job.data_config_dir], prepare, allowed)

    def beliefs(self, episodes: Sequence[int] | None) -> "pd.DataFrame":
        """A row for each step of these episodes, or of all, and each of the episode's candidates."""
        import pandas as pd  # Slow to import, and a plain run does not need it.

        with self._own_code() as job:
            plan, problems = self._planned(job, episodes or ())
        pieces: list[pd.DataFrame] = []
        for problem in problems:
            numbers = problem.queries.numbers
            if len(indices := np.flatnonzero(np.isin(numbers, numbers if episodes is None else episodes))):
                prepared = self._prepared(problem, dataclasses.replace(plan, setup=problem.setup))
                pieces += map(pd.DataFrame, _belief_columns(prepared, problem, indices))
        return pd.concat(pieces).sort_values(["episode", "steps_seen"], kind="stable")

    @contextlib.contextmanager
    def _own_code(self) -> Iterator[JobConfig]:
        """Inside, the run's classes can be imported. Its saved copies must not hide the user's files any longer."""
        with contextlib.closing(self._gate), one_thread():
            job = Reproducer(self._store, self._gate, {}, self._gate.trusts_code).job_of(self._run.directory)
            settings_of(job)
            yield job

    def _planned(self, job: JobConfig, episodes: Sequence[int]) -> tuple[RecognizerPlan, list[Problem]]:
        run, dataset = self._run, Dataset(self._run.directory, gate=self._gate)
        if unknown := [episode for episode in episodes if episode not in range(len(dataset))]:
            raise UserError(
                f"{run.directory} has no episode {unknown[0]!r}. Give a number from 0 to {len(dataset) - 1}."
            )
        keys = [model["key"] for model in run.summary.recognizer_models]
        plan = make_plan(job, ModelCache(self._store.output_root, keys))
        assert plan.recognition is not None
        return plan.recognition, plan.problems or plan.problems_in(dataset.seen_by(plan.observer))

    def _prepared(self, problem: Problem, plan: RecognizerPlan) -> PreparedRecognizer:
        with self._own_code():
            # After `set_goals`, or for views without actions, the run has no stored scores to compare with.
            if plan.setup is not problem.setup:
                return checked_and_prepared(plan)
            prepared = checked_and_prepared(self._with_cached_agents(plan))
            self._require_stored_scores(prepared, problem)
            return prepared

    def _with_cached_agents(self, plan: RecognizerPlan) -> RecognizerPlan:
        """An agent's cache key holds the versions of libraries, which may have been upgraded since the run."""
        packages = {*LEARNING_PACKAGES, *plan.setup.facts.domain.packages}
        versions = {name: version for name, version in self._run.record["versions"].items() if name in packages}
        as_then = dataclasses.replace(plan, versions=versions)
        is_cached = self._run.summary.recognizer_models and all(plan.cache.has(spec.key) for spec in as_then.check())
        return as_then if is_cached else plan

    def _require_stored_scores(self, prepared: PreparedRecognizer, problem: Problem) -> None:
        """The code, a file or an agent may have changed since the run. Only the scores can show that nothing has."""
        table, queries = read_queries(self._run.folder), problem.queries
        stored_views = zip(table["episode"].to_pylist(), view_kinds(table), strict=True)
        row_of = {view: row for row, view in enumerate(stored_views)}
        asked = zip(queries.numbers[queries.episodes].tolist(), queries.kinds, strict=True)
        rows, names = list(map(row_of.get, asked)), [f"score.{goal_json(goal)}" for goal in prepared.goals]
        if None not in rows and set(names) <= set(table.column_names):
            scores, stored = query_scores(prepared, queries), table.take(rows)
            if _are_equal(scores, np.column_stack([floats_of(stored[name]) for name in names])):
                return
            if not _are_equal(scores, query_scores(prepared, queries)):
                console.warn("This recognizer's scores are random, so they differ from those that its run stored.")
                return
        raise UserError(
            f"Prepared again, the recognizer of {self._run.directory} does not give the scores that the run stored. "
            "If you have edited its class, give trust_code=True and no config_dir, to use the run's own copy. "
            "Otherwise it learns from unseeded random numbers, or a file or the software has changed: run it again."
        )


def _belief_columns(
    prepared: PreparedRecognizer, problem: Problem, indices: np.ndarray
) -> Iterator[dict[str, np.ndarray]]:
    """Yields the table of beliefs in pieces, for the episodes at these indices among the problem's."""
    queries, candidates = problem.queries, np.array(list(map(goal_json, prepared.goals)), object)
    for joined_steps, scores in at_every_step(prepared, queries, indices):
        episodes = np.searchsorted(queries.starts, joined_steps, side="right") - 1
        steps = joined_steps - queries.starts[episodes]
        goals = [goal_json(queries.observed[index].goal_at(step)) for index, step in zip(episodes, steps, strict=True)]
        rows, columns = np.nonzero(~np.isnan(scores))
        yield {
            "episode": queries.numbers[episodes][rows],
            "steps_seen": steps[rows] + 1,
            "episode_length": queries.lengths[episodes][rows],
            "goal": np.array(goals, object)[rows],
            "candidate": candidates[columns],
            "score": scores[rows, columns],
            "belief": beliefs_of_answers(scores, prepared.gives_probabilities)[rows, columns],
        }
