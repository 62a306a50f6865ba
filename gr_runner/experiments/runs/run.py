"""The steps of a run: a dataset is made or opened, and then drawn, scored and filmed."""

import contextlib
import functools
import shutil
import time
from collections.abc import Iterator

import numpy as np

from gr_runner.actors.statistics import GoalStatistics, rollout_metrics
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.data.dataset import Dataset
from gr_runner.data.location import write_link
from gr_runner.envs.domain import describe_domain
from gr_runner.errors import describe
from gr_runner.evaluation.evaluation import Evaluation, view_warnings
from gr_runner.evaluation.figures import draw_results, shown_in_beliefs
from gr_runner.evaluation.files import write_results
from gr_runner.evaluation.measures.metrics import problem_metrics
from gr_runner.evaluation.outside.base import answer_from_outside
from gr_runner.evaluation.outside.people import PeopleComparison
from gr_runner.evaluation.scoring import answer_problems
from gr_runner.evaluation.stepwise import LONGEST_RESCORED_EPISODE
from gr_runner.experiments.runs.models import as_json, obtain_models, report_warnings
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.runs.recording import Recording
from gr_runner.experiments.runs.sharing import RecordedEpisodes, SharedRecordings
from gr_runner.plotting import figures, fonts, video
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.migrations.added_keys import without_added_defaults
from gr_runner.storage.results import describe_failures
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.types import Goal

_PATHS_FIGURE = "paths.png"


class Run:
    """Does the work of a plan. It writes into `folder`, and enters its results in `summary`."""

    def __init__(
        self, plan: Plan, folder: RunFolder, summary: Summary, tracker: Tracker, shared: SharedRecordings | None
    ) -> None:
        self.plan, self.folder, self.summary, self.tracker, self._shared = plan, folder, summary, tracker, shared
        self._models: dict[Goal, ModelRecord] = {}

    def execute(self, started: float) -> None:
        """`started` is when the planning began, by `time.perf_counter`."""
        plan = self.plan
        self._phase, self._clocks = "start", (started, 0.0, plan.cache.seconds)
        self.summary.warn(*plan.warnings)
        try:
            if plan.agents is not None:
                self._begin("train")
                self._models = obtain_models(plan.agents, plan.cache, self.tracker, self.summary, self.folder.path)
            self._begin("rollout")
            if isinstance(plan.episodes, Recording):
                dataset = self._new_dataset(plan.episodes).seen_by(plan.observer)
            else:
                dataset = self._link_dataset(plan.episodes.dataset).seen_by(plan.observer)
            self.summary.dataset_digest = dataset.digest
            self._draw_views(dataset)
            evaluation = None if plan.recognition is None else self._recognize(plan.recognition, dataset)
            self._begin("rollout")
            self._measure_problem(dataset)  # Any earlier, and the recognizer's times would leave out shared searches.
            self._begin("video")
            self._record_videos(dataset, evaluation)
        finally:
            self._count_seconds()

    def _begin(self, phase: str) -> None:
        self._count_seconds()
        self._phase = phase
        self.summary.write(self.folder.path)

    def _count_seconds(self) -> None:
        """Tracking and training may happen in the middle of any phase, and are counted apart from it."""
        clocks = (time.perf_counter(), self.tracker.seconds, self.plan.cache.seconds)
        passed, tracked, trained = (now - earlier for now, earlier in zip(clocks, self._clocks, strict=True))
        self.summary.seconds[self._phase] += passed - tracked - trained
        self.summary.seconds["train"] += trained
        self._clocks = clocks

    # The episodes

    def _new_dataset(self, recording: Recording) -> Dataset:
        plan, folder = self.plan, self.folder
        if self._shared and (recorded := self._shared.find(plan)):
            console.say(f"Episodes: the same as in {recorded.folder.path}")
            recording.copy(recorded.dataset, self._models, plan.observer, folder.dataset)
            if (paths := recorded.folder.figures / _PATHS_FIGURE).is_file():
                folder.figures.mkdir(exist_ok=True)
                shutil.copy(paths, folder.figures)
        else:
            actor = recording.actor_plan.actor(self._models)
            groups, warnings = recording.record(actor, self._models, plan.observer, folder.dataset)
            recorded = RecordedEpisodes(folder, Dataset(folder.dataset), rollout_metrics(groups), warnings)
            self._draw_paths(recorded.dataset, groups)
            if self._shared:
                self._shared.offer(plan, recorded)
        self.summary.metrics |= recorded.metrics
        self.summary.warn(*recorded.warnings)
        return Dataset(folder.dataset)

    def _link_dataset(self, dataset: Dataset) -> Dataset:
        console.say(f"Episodes: {len(dataset)} from {dataset.folder}")
        write_link(self.folder.path, dataset.folder, dataset.digest, self.plan.observer)
        # The same facts are another goal in another task, so problem files have no statistics by goal.
        groups = {goal: GoalStatistics(goal) for goal in ([None] if dataset.tasks else dataset.goals)}
        for trajectory in dataset:
            groups[None if dataset.tasks else trajectory.goal].add(trajectory, self.plan.domain)
        self.summary.metrics |= rollout_metrics(list(groups.values()))
        self._draw_paths(dataset, list(groups.values()))
        return dataset

    def _measure_problem(self, dataset: Dataset) -> None:
        recognition, domain = self.plan.recognition, self.plan.domain
        goals = recognition.setup.candidates.goals if recognition and not dataset.tasks else dataset.goals
        measure = functools.partial(problem_metrics, dataset, domain, goals)
        try:
            inputs = [dataset.digest, describe_domain(domain), goals]
            self.summary.metrics |= self._shared.measured_once(inputs, measure) if self._shared else measure()
        except Exception as error:  # The measures are an extra, and must not cost a run its results.
            self.summary.warn(f"The problem's measures could not be computed: {describe(error)}. All else is complete.")

    # The recognizer

    def _recognize(self, recognition: RecognizerPlan, dataset: Dataset) -> Evaluation:
        in_figure = shown_in_beliefs(_first_of_each_goal(dataset, 1))
        self._begin("recognition")
        evaluation = self._score(recognition, dataset, [*in_figure, *self._filmed(dataset)])
        with self._drawing("The recognition figures"):
            beliefs = [evaluation.beliefs[episode] for episode in in_figure if episode in evaluation.beliefs]
            draw_results(evaluation, recognition.name, beliefs, self.folder.figures)
        return evaluation

    def _score(self, recognition: RecognizerPlan, dataset: Dataset, shown: list[int]) -> Evaluation:
        problems = self.plan.problems or self.plan.problems_in(dataset)
        judgements = self.plan.judgements
        # Judgements are matched to the queries first, so that a wrong file is refused before the recognizer's work.
        judged = judgements.of(problems) if judgements else []
        if method := self.plan.outside_method:
            answers = answer_from_outside(method, recognition, problems, self.folder.results)
        else:
            answers = answer_problems(recognition, problems, shown, self._prepare)
        evaluation = Evaluation(answers)
        if evaluation.queries.stepwise is None and not method and not self.plan.settings.observe.is_given:
            self.summary.warn(
                "ranked_first, convergence, switch_delay and commit/* are left out: on episodes of over "
                f"{LONGEST_RESCORED_EPISODE} steps, scoring each prefix anew would take too long. "
                f"To get them, give recognizer={recognition.name} a method score_steps."
            )
        metrics, columns = evaluation.metrics(), {}
        if judgements:
            people = PeopleComparison(evaluation, judged)
            metrics, columns = metrics | people.metrics, people.columns
            self.summary.warn(*judgements.warnings(judged), *people.warnings)
        write_results(evaluation, metrics, dataset.digest, self.folder.results, **columns)
        self.summary.metrics |= metrics
        warnings = [describe_failures(metrics), *(warning for each in answers for warning in each.warnings)]
        chose_fractions = "observe.fractions" in self.plan.job.stated.explicit
        warnings += view_warnings(evaluation, bool(dataset.manifest.get("inferred_labels")), chose_fractions)
        self.summary.warn(*dict.fromkeys(warnings))
        self.summary.recognizer_reads = answers[0].given
        models = {key: model for each in answers for key, model in each.models.items()}
        self.summary.recognizer_models = [as_json(model) for model in models.values()]
        report_warnings(models.values(), self.summary, "In the recognizer's training: ")
        if self.plan.recognizer_specs:  # The cache's times, so that all jobs which share these agents report the same.
            manifests = filter(None, map(self.plan.cache.manifest, sorted(set(self.plan.recognizer_keys))))
            self.summary.metrics["recognition/seconds/agents"] = sum(each.get("seconds", 0) for each in manifests)
        return evaluation

    def _prepare(self, recognition: RecognizerPlan) -> PreparedRecognizer:
        if not self.plan.is_oracle:
            return self._shared.prepared_once(self.plan, recognition) if self._shared else recognition.prepare()
        from gr_runner.evaluation.oracle.plan import prepare_oracle  # It imports SciPy.

        if assumed := without_added_defaults(self.plan.job.values).get("assume"):
            keys = ", ".join(f"assume.{key}" for key in assumed)
            self.summary.warn(f"The oracle is told the truth, so these keys do not change its answers: {keys}.")
        recording = self.plan.episodes
        assert isinstance(recording, Recording)
        return prepare_oracle(recording.actor_plan.actor(self._models), recording.noise, recognition)

    # Pictures

    def _draw_paths(self, dataset: Dataset, groups: list[GoalStatistics]) -> None:
        with self._drawing("The paths"):
            figures.draw_paths(self.plan.domain, groups, dataset.goal_names, self.folder.figures / _PATHS_FIGURE)

    def _draw_views(self, dataset: Dataset) -> None:
        with self._drawing("The figures"):
            candidates = self.plan.recognition.setup.candidates.names if self.plan.recognition else {}
            self.summary.warn(fonts.missing_font_warning([*dataset.goal_names.values(), *candidates.values()]))
            folder, domain, first = self.folder.figures, self.plan.domain, dataset.trajectory(0)
            figures.draw_views(domain, first, dataset.readings(0).states, dataset.selections(0), folder / "views.png")
            if self.plan.agents and (visits := self._models[first.goal].path / entry.VISITS_FILE).is_file():
                figures.draw_visits(self.plan.agents.training_domain, np.load(visits), folder / "visits.png")

    def _filmed(self, dataset: Dataset) -> list[int]:
        has_states = dataset.trajectory(0).has_states
        return _first_of_each_goal(dataset, self.plan.settings.video.episodes) if has_states else []

    def _record_videos(self, dataset: Dataset, evaluation: Evaluation | None) -> None:
        clips = []
        for episode in self._filmed(dataset):
            trajectory = dataset.trajectory(episode)
            belief = evaluation.beliefs.get(episode) if evaluation else None
            clips.append((trajectory, self.folder.video(episode, trajectory.goal), belief))
        if problem := video.record(self.plan.domain, clips):
            self.summary.warn(f"Video failed: {problem}. The data are complete; video.episodes=0 switches video off.")

    @contextlib.contextmanager
    def _drawing(self, what: str) -> Iterator[None]:
        """A figure that fails is only a warning."""
        self._begin("figures")
        try:
            yield
        except Exception as error:
            self.summary.warn(f"{what} could not be drawn: {describe(error)}. The data are complete.")


def _first_of_each_goal(dataset: Dataset, count: int) -> list[int]:
    return [row["episode"] for row in dataset.episodes if row["number"] < count]
