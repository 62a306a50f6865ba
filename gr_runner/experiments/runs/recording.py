"""The left half of a run that makes its own episodes: an actor, in an environment, under noise."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.episode_checks import episode_warnings
from gr_runner.actors.noise import Noise
from gr_runner.actors.protocol import Actor
from gr_runner.actors.statistics import GoalStatistics
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.base import build
from gr_runner.config.job import JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.export import write_preview
from gr_runner.data.observer.observer import Observer
from gr_runner.data.writer import DatasetWriter
from gr_runner.envs.checks import conformance
from gr_runner.envs.checks.leaks import describe_leak, revealed_in_replays
from gr_runner.envs.domain import Domain, build_domain, describe_domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.envs.random_goals import random_goals
from gr_runner.envs.spaces import space_to_json
from gr_runner.errors import ConfigError, UnreachableGoalError
from gr_runner.experiments.runs.cast import Cast
from gr_runner.experiments.runs.noise_free import NoiseFreeSteps
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.tools.versions import run_versions
from gr_runner.types import Goal, Json, Trajectory, goal_label

MAX_EPISODES = 10_000_000

_REPLAYS = 6  # Episodes, spread over the goals, in which a leak is looked for.


def domains_of(settings: RunSettings) -> tuple[Domain, Domain]:
    """Where an agent trains, and where the episodes are. They differ under `rollout=transfer`."""
    rollout, domain = settings.rollout, build_domain(settings.env, "env")
    if rollout.name == "transfer" and rollout.env is None:
        raise ConfigError(
            "rollout=transfer needs the problem to act in. Give another option, as in "
            "rollout.env=point_maze_four_rooms, or the keys that differ, as in rollout.env.layout=..."
        )
    if rollout.name != "transfer" and rollout.env is not None:
        raise ConfigError(f"rollout.env has no effect with rollout={rollout.name}. Add rollout=transfer.")
    return domain, domain if rollout.env is None else build_domain(rollout.env, "rollout.env")


class Recording:
    """Refuses what cannot run when it is made, before any work."""

    def __init__(self, job: JobConfig, settings: RunSettings) -> None:
        self._job, self._settings = job, settings
        self.noise: Noise = build(settings.noise, "noise", methods=["start"])
        training_domain, self.domain = domains_of(settings)
        self.goals = self._goals()
        self.cast = Cast(job, settings, (training_domain, self.domain), self.goals)
        self.agents, self.domain = self.cast.agents, self.cast.domain
        # A scenario file gives each goal its own start, which would look like a leak.
        unpaired = self.domain.without_goals()
        with inspection_env(unpaired) as env:
            verdict = conformance.check(unpaired, env, self.goals)
            left_out = world.warnings() if (world := self.domain.occupancy_map()) else []
            self._episode_warnings = [*left_out, *verdict.warnings]
            self.warnings = [
                *self._episode_warnings,
                *self._leak_warnings(verdict.revealing),
                *self._check_fit(env, verdict),
            ]
            self.facts = EpisodeFacts(
                self.domain,
                env.observation_space,
                env.action_space,
                settings.noise,
                self.goals,
                actor_keys=frozenset(self.model_keys),
                revealing=verdict.revealing,
            )

    @property
    def model_keys(self) -> list[str]:
        return self.agents.keys if self.agents else []

    @property
    def actor_name(self) -> str:
        return self.cast.name

    def _goals(self) -> list[Goal]:
        rollout, domain = self._settings.rollout, self.domain
        if rollout.name == "free" and domain.goals is not None:
            raise ConfigError(
                "env.goals has no effect with rollout=free. Add rollout=goal_conditioned or rollout=per_goal."
            )
        if rollout.name == "free" and domain.random_goals is not None:
            raise ConfigError("env.random_goals has no effect with rollout=free. Add rollout=goal_conditioned.")
        drawn = random_goals(domain, self._settings.seed)
        goalless = rollout.name == "free" or (rollout.name == "transfer" and domain.goals is None and not domain.tasks)
        goals: list[Goal] = drawn or ([None] if goalless else domain.task_goals())
        if len(goals) * rollout.episodes > MAX_EPISODES:
            raise ConfigError(
                f"rollout.episodes={rollout.episodes} for {len(goals)} goals: the limit is {MAX_EPISODES:,}."
            )
        return goals

    def _leak_warnings(self, revealing: Sequence[str] | None) -> list[str]:
        """A recognizer is refused. Without one, the episodes may be wanted for something else."""
        if not revealing or "states" not in self._settings.observe.channels:
            return []
        return [f"{describe_leak(self.domain, revealing)} No recognizer will be scored on these states."]

    def _check_fit(self, env: gym.Env, verdict: conformance.ConformanceReport) -> tuple[str, ...]:
        """Of the noise, the agents and the need for success. Returns the warnings about a training environment."""
        settings, domain = self._settings, self.domain
        self.noise.start(env.action_space, np.random.default_rng(0))
        warnings = self.cast.check_fit(env)
        stops_at_success = self.agents and self.agents.specs and settings.train.stop_at_success is not None
        if not verdict.knows_success and (settings.rollout.require_success or stops_at_success):
            key = "rollout.require_success" if settings.rollout.require_success else "train.stop_at_success"
            raise ConfigError(
                f"{key} needs a sign of success, and {domain.id} gives none in `info`. Switch it off, or give a rule: "
                "env.success.min_return=R, env.success.on_termination=true or env.success.info_key=KEY."
            )
        return warnings

    def record(
        self, actor: Actor, models: dict[Goal, ModelRecord], observer: Observer, folder: Path
    ) -> tuple[list[GoalStatistics], list[str]]:
        """Returns the statistics of each goal, and warnings about the environment."""
        rollout, groups = self._settings.rollout, []
        doubts: dict[str, str] = {}
        to_replay: list[Trajectory] = []
        attempts = rollout.max_attempts if rollout.require_success else 1
        with (
            self.domain.make() as env,
            DatasetWriter(folder, self._manifest(models), observer) as writer,
            tqdm(total=len(self.goals) * rollout.episodes, unit="episode", leave=False, disable=None) as bar,
        ):
            loop = EpisodeLoop(
                self.domain, env, self.noise, self._settings.seed, rollout.deterministic, candidates=self.goals
            )
            noise_free_steps = NoiseFreeSteps(loop, actor)
            for goal in self.goals:
                groups.append(GoalStatistics(goal))
                for number in range(rollout.episodes):
                    trajectory = loop.until_success(actor, goal, number, attempts, groups[-1].add_attempt)
                    if rollout.require_success and not trajectory.success:
                        raise _unreachable(groups[-1], trajectory, models.get(goal))
                    writer.add(trajectory)
                    if len(to_replay) < _REPLAYS and number < _REPLAYS / len(self.goals):
                        to_replay.append(trajectory)
                    doubts = episode_warnings(trajectory, self.domain, env) | doubts
                    groups[-1].add(trajectory, self.domain, noise_free_steps.of(trajectory))
                    bar.update()
            writer.manifest["warnings"] = [*self._episode_warnings, *doubts.values()]
            if revealing := self._revealed_late(env, to_replay):
                writer.manifest["revealing_keys"] = revealing
        write_preview(folder)
        self._refuse_recognizer(revealing)
        return groups, [*doubts.values(), *self._leak_warnings(revealing)]

    def _revealed_late(self, env: gym.Env, episodes: list[Trajectory]) -> tuple[str, ...]:
        """The entries that give the goal away in these episodes, though not in the walks of the check."""
        domain = self.domain
        if len(self.goals) < 2 or domain.is_built_in() or self.facts.revealing:
            return ()
        return revealed_in_replays(domain, env, episodes, self.goals)

    def _refuse_recognizer(self, revealing: Sequence[str] | None) -> None:
        name = self._settings.recognizer["name"]
        if revealing and name != "none" and "states" in self._settings.observe.channels:
            raise ConfigError(f"recognizer={name} cannot be scored. {describe_leak(self.domain, revealing)}")

    def copy(self, dataset: Dataset, models: dict[Goal, ModelRecord], observer: Observer, folder: Path) -> None:
        """Writes what `record` would, from another job's recording, whose observer may differ."""
        findings = {key: dataset.manifest[key] for key in ("revealing_keys", "warnings")}
        self._refuse_recognizer(findings["revealing_keys"])
        with DatasetWriter(folder, self._manifest(models) | findings, observer) as writer:
            for trajectory in dataset:
                writer.add(trajectory)
        write_preview(folder)

    def _manifest(self, models: dict[Goal, ModelRecord]) -> Json:
        settings, facts = self._settings, self.facts
        assert facts.action_space is not None
        return {
            "spaces": {
                "observation": space_to_json(facts.observation_space),
                "action": space_to_json(facts.action_space),
            },
            "goals": self.goals,
            "environment": describe_domain(self.domain),
            "revealing_keys": facts.revealing,
            "warnings": self._episode_warnings,
            "env_option": self._job.env_option,
            "actor": settings.actor,
            "model_key": self.model_keys[0] if len(self.model_keys) == 1 else None,
            "model_keys": {goal_label(goal): record.key for goal, record in models.items()},
            "rollout": settings.rollout.model_dump(exclude={"env"}),
            "noise": settings.noise,
            "versions": run_versions(self.domain.recorded_packages()),
        }


def _unreachable(group: GoalStatistics, last: Trajectory, model: ModelRecord | None) -> UnreachableGoalError:
    attempts = sum(group.attempts) + last.attempts
    kept = f" The model stays cached in {model.path}." if model and model.source != "loaded" else ""
    first_fix = "Allow more steps (env.max_steps)"
    if model:
        first_fix = f"Train it further ({shlex.quote(f'train.init_from={model.path}')})"
    return UnreachableGoalError(
        f"The {'agent' if model else 'actor'} cannot reach the goal {goal_label(group.goal)}: "
        f"{last.attempts} attempts in a row failed.\n"
        f"Its success rate there is {len(group.attempts) / attempts:.0%} "
        f"({len(group.attempts)} of {attempts}).{kept}\n"
        f"{first_fix}, lower the noise, raise rollout.max_attempts, "
        "or keep failed episodes with rollout.require_success=false."
        + "\ndocs/when-an-agent-does-not-learn.md has the causes and their cures."
        * bool(model)
    )
