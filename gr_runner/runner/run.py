"""The steps of a run: a dataset is made or opened, and then drawn, scored and filmed."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from gr_runner.agents.store import entry
from gr_runner.agents.store.shelf import ModelRecord
from gr_runner.dataset.location import write_link
from gr_runner.dataset.reader import Dataset
from gr_runner.errors import describe
from gr_runner.media import figures, video
from gr_runner.recognition.prepared import are_probabilities
from gr_runner.recognition.setup import Setup
from gr_runner.records.layout import RunFolder
from gr_runner.records.summary import Summary
from gr_runner.rollout.actor import Actor
from gr_runner.rollout.statistics import GoalStatistics, rollout_metrics
from gr_runner.runner.models import ModelLog, as_json
from gr_runner.runner.plan import Plan
from gr_runner.runner.recording import Recording
from gr_runner.scoring.evaluation import Evaluation
from gr_runner.scoring.figures import draw_results, shown_in_beliefs
from gr_runner.scoring.files import write_results
from gr_runner.scoring.panel import Panel
from gr_runner.scoring.protocol import refuse_overlap
from gr_runner.tools import console
from gr_runner.tracking.tracker import Tracker
from gr_runner.types import Goal, goal_slug

_LONGEST_GOAL_IN_A_FILE_NAME = 100


class Run:
    def __init__(self, plan: Plan, folder: RunFolder, summary: Summary, tracker: Tracker) -> None:
        self.plan, self.folder, self.summary, self.tracker = plan, folder, summary, tracker
        self._models: dict[Goal, ModelRecord] = {}

    def execute(self) -> None:
        for warning in self.plan.warnings:
            self.summary.warn(warning)
        episodes = self.plan.episodes
        dataset, groups = self._record(episodes) if isinstance(episodes, Recording) else self._refer(episodes.dataset)
        dataset = dataset.seen_by(self.plan.observer)
        self.summary.dataset_digest = dataset.digest
        self.summary.metrics |= rollout_metrics(groups)
        self._draw_episodes(dataset, groups)
        evaluation = None
        if self.plan.recognition is not None:
            with self._phase("recognition"):
                evaluation = self._recognize(self.plan.recognition, dataset)
        with self._phase("video"):
            self._record_videos(dataset, evaluation)

    # The left half

    def _record(self, recording: Recording) -> tuple[Dataset, list[GoalStatistics]]:
        with self._phase("train"):
            actor = self._obtain_actor(recording)
        with self._phase("rollout"):
            groups = recording.record(actor, self._models, self.plan.observer, self.folder.dataset, self.summary.warn)
        return Dataset(self.folder.dataset), groups

    def _obtain_actor(self, recording: Recording) -> Actor:
        if recording.agents is not None:
            log = ModelLog(recording.agents, self.tracker)
            self._models = recording.agents.obtain(self.plan.cache, log.on_curve)
            log.conclude(self._models, self.summary, self.folder.path)
        return recording.cast.actor(self._models)

    def _refer(self, dataset: Dataset) -> tuple[Dataset, list[GoalStatistics]]:
        console.say(f"Episodes: {len(dataset)} from {dataset.folder}")
        write_link(self.folder.path, dataset.folder, dataset.digest, self.plan.observer)
        groups = {goal: GoalStatistics(goal) for goal in dataset.goals}
        for trajectory in dataset:
            groups[trajectory.goal].add(trajectory, self.plan.domain)
        return dataset, list(groups.values())

    # The right half

    def _recognize(self, setup: Setup, dataset: Dataset) -> Evaluation:
        if setup.training is not None and self.plan.stored is None:  # Stored episodes were checked with the plan.
            refuse_overlap(dataset, setup.training)
        panel = Panel.prepared(setup, dataset, self.plan.folds, self.plan.settings.seed)
        evaluation = Evaluation(panel, setup.candidates, dataset)
        for warning in evaluation.warnings:
            self.summary.warn(warning)
        if evaluation.gives_probabilities and not are_probabilities(np.nan_to_num(evaluation.verdicts.scores)):
            self.summary.warn(
                f"recognizer={setup.name} sets gives_probabilities, but its scores do not sum to 1, "
                "so its calibration error means nothing."
            )
        metrics = evaluation.metrics()
        write_results(evaluation, metrics, self.folder.results)
        self.summary.metrics |= metrics
        models = {key: model for member in panel.members for key, model in member.context.used_models.items()}
        self.summary.recognizer_models = [as_json(model) for model in models.values()]
        with self._optional("The recognition figures"):
            beliefs = [evaluation.belief(episode) for episode in shown_in_beliefs(_first_of_each_goal(dataset, 1))]
            draw_results(evaluation, setup.name, beliefs, self.folder.figures)
        return evaluation

    # Pictures

    def _draw_episodes(self, dataset: Dataset, groups: list[GoalStatistics]) -> None:
        folder, domain, first = self.folder.figures, self.plan.domain, dataset.trajectory(0)
        with self._optional("The figures"):
            figures.draw_paths(domain, groups, dataset.goal_names, folder / "paths.png")
            figures.draw_views(domain, first, dataset.sensed_states(0), dataset.selections(0), folder / "views.png")
            if self.plan.agents and (visits := self._models[first.goal].path / entry.VISITS_FILE).is_file():
                figures.draw_visits(self.plan.agents.training_domain, np.load(visits), folder / "visits.png")

    def _record_videos(self, dataset: Dataset, evaluation: Evaluation | None) -> None:
        clips = []
        for episode in _first_of_each_goal(dataset, self.plan.settings.video.episodes):
            trajectory = dataset.trajectory(episode)
            name = f"episode-{episode}_goal-{goal_slug(trajectory.goal)[:_LONGEST_GOAL_IN_A_FILE_NAME]}.webm"
            clips.append((trajectory, self.folder.videos / name, evaluation.belief(episode) if evaluation else None))
        if problem := video.record(self.plan.domain, clips):
            self.summary.warn(f"Video failed: {problem}. The data are complete; video.episodes=0 switches video off.")

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        started, tracked = time.perf_counter(), self.tracker.seconds
        try:
            yield
        finally:
            self.summary.seconds[name] += time.perf_counter() - started - (self.tracker.seconds - tracked)
            self.summary.write(self.folder.path)

    @contextlib.contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.summary.warn(f"{what} could not be drawn: {describe(error)}. The data are complete.")


def _first_of_each_goal(dataset: Dataset, count: int) -> list[int]:
    return [row["episode"] for row in dataset.episodes if row["number"] < count]
