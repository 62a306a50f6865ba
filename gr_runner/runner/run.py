"""The run object: agents, episodes, recognition, pictures, record."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.agents.importing.loading import load
from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store import entry
from gr_runner.agents.store.shelf import Curve, ModelRecord
from gr_runner.dataset.export import write_preview
from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.writer import DatasetWriter
from gr_runner.envs.spaces import space_to_json
from gr_runner.errors import UnreachableGoalError, describe
from gr_runner.media import figures, video
from gr_runner.observer.views import views_of
from gr_runner.records.summary import Summary
from gr_runner.rollout.episode import EpisodeLoop
from gr_runner.rollout.statistics import GoalStatistics, rollout_metrics
from gr_runner.runner.plan import Plan
from gr_runner.scoring.evaluation import Evaluation
from gr_runner.scoring.figures import draw_results
from gr_runner.tools import console
from gr_runner.tools.files import write_json
from gr_runner.tools.versions import run_versions
from gr_runner.tracking.tracker import Tracker
from gr_runner.types import Goal, Policy, Trajectory, goal_label, goal_slug


class Run:
    def __init__(self, plan: Plan, directory: Path, summary: Summary, tracker: Tracker) -> None:
        self.plan, self.directory, self.summary, self.tracker = plan, directory, summary, tracker
        self.settings, self.domain = plan.settings, plan.domain
        self._models: dict[Goal, ModelRecord] = {}
        self._logged_steps: dict[str, int] = {}
        self._first_episodes: list[Trajectory] = []

    def execute(self) -> None:
        with self._phase("train"):
            policies = self._obtain_agents()
        with self._phase("rollout"):
            groups = self._record_episodes(policies)
        self._draw_episodes(groups)
        evaluation = None
        if self.plan.recognizer is not None:
            with self._phase("recognition"):
                evaluation = self._recognize()
        with self._phase("video"):
            self._record_videos(evaluation)

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        started, tracked = time.perf_counter(), self.tracker.seconds
        try:
            yield
        finally:
            self.summary.seconds[name] += time.perf_counter() - started - (self.tracker.seconds - tracked)
            self.summary.write(self.directory)

    # Agents

    def _obtain_agents(self) -> dict[Goal, Policy]:
        plan = self.plan
        plan.describe_training()
        specs = {spec.key: spec for spec in plan.specs.values()}
        records = {record.key: record for record in plan.cache.obtain(list(specs.values()), self._log_curve)}
        self._models = {goal: records[spec.key] for goal, spec in plan.specs.items()}
        for key, record in records.items():
            self._log_curve(specs[key], record.curve(), at_close=True)
        if cached := sum(record.source == "cache" for record in records.values()):
            console.say(f"Using {console.counted(cached, 'cached model')}.")
        for goal, files in plan.loaded.items():
            path = files.weights.parent if files.manifest else files.weights
            self._models[goal] = ModelRecord(files.key, path, files.timesteps(), "loaded")
        self._describe_models()

        with self.domain.make() as env:
            agents = {record.key: self._load(goal, env) for record, goal in self._distinct_models().items()}
        return {goal: agents[record.key] for goal, record in self._models.items()}

    def _distinct_models(self) -> dict[ModelRecord, Goal]:
        """Each with one of the goals that it serves."""
        return {record: goal for goal, record in self._models.items()}

    def _load(self, goal: Goal, env: gym.Env) -> Policy:
        """Always from the files, so that a model just trained acts exactly as it will from the cache."""
        record = self._models[goal]
        files = self.plan.loaded.get(goal) or find(record.path, ModelChoice())
        agent = load(files, self.settings.model.trust_pickle, env)
        return self._guided(agent, record) if self.settings.rollout.guidance else agent

    def _guided(self, agent: Policy, record: ModelRecord) -> Policy:
        from gr_runner.agents.curiosity.dynamics import Guide, GuidedPolicy, load_dynamics

        space: Any = self.plan.action_space
        return GuidedPolicy(
            agent, Guide(*load_dynamics(record.path, "rollout.guidance"), space), self.settings.rollout.guidance
        )

    def _log_curve(self, spec: ModelSpec, curve: Curve, at_close: bool = False) -> None:
        suffix = f"/{goal_slug(spec.goals[0])}" if spec.goals and len(self.plan.actor_keys) > 1 else ""
        for step, scalars in curve:
            if step > self._logged_steps.get(spec.key, -1):
                self._logged_steps[spec.key] = step
                self.tracker.log_scalars({name + suffix: value for name, value in scalars.items()}, step, at_close)

    def _describe_models(self) -> None:
        records = self._distinct_models()
        self.summary.models = [
            {**_as_json(record), "goal": goal if len(records) > 1 else None} for record, goal in records.items()
        ]
        curves = {record.key: curve for record in records if (curve := record.curve())}
        write_json(self.directory / "curves.json", curves)
        self.summary.metrics |= {
            "model/timesteps": sum(record.timesteps for record in records),
            **_training_metrics(list(curves.values())),
        }

    # Episodes

    def _record_episodes(self, policies: dict[Goal, Policy]) -> list[GoalStatistics]:
        settings, rollout, groups = self.settings, self.settings.rollout, []
        with (
            self.domain.make() as env,
            DatasetWriter(self.directory / "dataset", self._manifest(), settings.observe) as writer,
            tqdm(total=len(policies) * rollout.episodes, unit="episode", leave=False, disable=None) as bar,
        ):
            loop = EpisodeLoop(self.domain, env, self.plan.noise, settings.seed, rollout.deterministic)
            for goal, policy in policies.items():
                groups.append(GoalStatistics(goal))
                noise_free = None
                for number in range(rollout.episodes):
                    trajectory = loop.until_success(
                        policy, goal, number, rollout.max_attempts if rollout.require_success else 1
                    )
                    if rollout.require_success and not trajectory.success:
                        raise self._unreachable(groups[-1], trajectory)
                    writer.add(trajectory)
                    if goal is not None and trajectory.success:
                        noise_free = loop.without_noise(policy, trajectory, noise_free)
                    groups[-1].add(trajectory, self.domain, noise_free)
                    if number < max(1, settings.video.episodes):
                        self._first_episodes.append(trajectory)
                    bar.update()
        write_preview(self.directory / "dataset")
        self.summary.dataset_digest = writer.digest
        self.summary.metrics |= rollout_metrics(groups)
        return groups

    def _unreachable(self, group: GoalStatistics, last: Trajectory) -> UnreachableGoalError:
        attempts, record = sum(group.attempts) + last.attempts, self._models[group.goal]
        kept = "" if record.source == "loaded" else f" The model stays cached in {record.path}."
        return UnreachableGoalError(
            f"The agent cannot reach the goal {goal_label(group.goal)}: {last.attempts} attempts in a row failed.\n"
            f"Its success rate there is {len(group.attempts) / attempts:.0%} "
            f"({len(group.attempts)} of {attempts}).{kept}\n"
            "Train for longer (train.timesteps), lower the noise, raise rollout.max_attempts, "
            "or keep failed episodes with rollout.require_success=false."
        )

    def _manifest(self) -> dict[str, Any]:
        plan, settings = self.plan, self.settings
        return {
            "spaces": {
                "observation": space_to_json(plan.observation_space),
                "action": space_to_json(plan.action_space),
            },
            "goals": plan.goals,
            "environment": self.domain.model_dump(mode="json", exclude={"tasks", "goals"}),
            "model_key": plan.actor_keys[0] if len(plan.actor_keys) == 1 else None,
            "model_keys": {goal_label(goal): record.key for goal, record in self._models.items()},
            "seed": settings.seed,
            "rollout": settings.rollout.model_dump(exclude={"env"}),
            "noise": settings.noise,
            "observe": settings.observe.model_dump(),
            "hidden_keys": list(self.domain.hidden_keys()),
            "versions": run_versions(self.domain.packages),
        }

    # Recognition and pictures

    def _recognize(self) -> Evaluation:
        plan, context = self.plan, self.plan.recognition_context()
        assert plan.recognizer is not None
        evaluation = Evaluation(plan.recognizer, context, Dataset(self.directory))
        evaluation.write(self.directory / "recognition")
        self.summary.metrics |= evaluation.metrics()
        self.summary.recognizer_models = [_as_json(record) for record in context.used_models.values()]
        with self._optional("The recognition figures"):
            beliefs = [evaluation.belief(self._episode_of(t)) for t in self._first_episodes if t.number == 0]
            draw_results(evaluation, self.settings.recognizer["name"], beliefs, self.directory / "figures")
        return evaluation

    def _episode_of(self, trajectory: Trajectory) -> int:
        return self.plan.goals.index(trajectory.goal) * self.settings.rollout.episodes + trajectory.number

    def _draw_episodes(self, groups: list[GoalStatistics]) -> None:
        folder, first = self.directory / "figures", self._first_episodes[0]
        with self._optional("The figures"):
            figures.draw_paths(self.domain, groups, folder / "paths.png")
            views = views_of(first, self.settings.observe, self.settings.seed)
            figures.draw_views(self.domain, first.goal, groups[0].paths[0], views, folder / "views.png")
            if (visits := self._models[first.goal].path / entry.VISITS_FILE).is_file():
                figures.draw_visits(self.plan.training_domain, np.load(visits), folder / "visits.png")

    def _record_videos(self, evaluation: Evaluation | None) -> None:
        clips = []
        for trajectory in self._first_episodes if self.settings.video.episodes else ():
            episode = self._episode_of(trajectory)
            path = self.directory / "videos" / f"episode-{episode}_goal-{goal_slug(trajectory.goal)[:100]}.webm"
            clips.append((trajectory, path, evaluation.belief(episode) if evaluation else None))
        if problem := video.record(self.domain, clips):
            self.summary.warn(f"Video failed: {problem}. The data are complete; video.episodes=0 switches video off.")

    @contextlib.contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.summary.warn(f"{what} could not be drawn: {describe(error)}. The data are complete.")


def _as_json(record: ModelRecord) -> dict[str, Any]:
    return {**dataclasses.asdict(record), "path": str(record.path)}


def _training_metrics(curves: list[Curve]) -> dict[str, float]:
    """Averaged over a run's models, where all of them have the figure."""
    columns: dict[str, list[float]] = {}
    for curve in curves:
        figures = {
            f"model/{name.partition('/')[2]}": value
            for name, value in curve[-1][1].items()
            if name.startswith("curiosity/")
        }
        for prefix, name in (("eval", "model/steps_to_90"), ("eval_guided", "model/steps_to_90_guided")):
            if reached := [step for step, scalars in curve if scalars.get(f"{prefix}/success_rate", 0) >= 0.9]:
                figures[name] = reached[0]
        for name, value in figures.items():
            columns.setdefault(name, []).append(value)
    return {name: float(np.mean(values)) for name, values in columns.items() if len(values) == len(curves)}
