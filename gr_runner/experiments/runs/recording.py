"""Recording a run's episodes: an actor plays in an environment, under noise, toward each goal."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

import gymnasium as gym
import numpy as np

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.episode_checks import episode_warnings
from gr_runner.actors.noise import Noise, NoNoise
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Actor
from gr_runner.actors.statistics import GoalStatistics
from gr_runner.agents.actor import AgentActor
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.base import build
from gr_runner.config.job import JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.writer import DatasetWriter, write_preview
from gr_runner.envs.checks import conformance
from gr_runner.envs.checks.leaks import describe_leak, revealed_in_replays
from gr_runner.envs.domain import Domain, build_domain, describe_domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.envs.random_goals import random_goals
from gr_runner.envs.spaces import space_to_json
from gr_runner.errors import ConfigError, UnreachableGoalError
from gr_runner.experiments.runs.actor_plan import ActorPlan
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.tools.progress import Progress
from gr_runner.tools.versions import run_versions
from gr_runner.types import Goal, Json, Trajectory, goal_label, same_state, take_states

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
    """Making one builds and checks the simulator and the actor. `record` then plays the episodes."""

    def __init__(self, job: JobConfig, settings: RunSettings, cache: ModelCache) -> None:
        self._job, self._settings = job, settings
        self.noise: Noise = build(settings.noise, "noise", methods=["start"])
        training_domain, self.domain = domains_of(settings)
        self.goals = self._goals()
        self.actor_plan = ActorPlan(job, settings, (training_domain, self.domain), self.goals, cache)
        self.agents, self.domain = self.actor_plan.agents, self.actor_plan.domain
        self.actor_name, self.model_keys = self.actor_plan.name, self.agents.keys if self.agents else []
        # A scenario file gives each goal its own start, which would look like a leak.
        unpaired = self.domain.without_goals()
        with inspection_env(unpaired) as env:
            findings = conformance.check(unpaired, env, self.goals)
            left_out = occupancy_map.warnings() if (occupancy_map := self.domain.occupancy_map()) else []
            self._env_warnings = [*left_out, *findings.warnings]
            actor_warnings = self._check_fit(env, findings)
            self.warnings = [*self._env_warnings, *self._leak_warnings(findings.revealing), *actor_warnings]
            self.facts = EpisodeFacts(
                self.domain,
                env.observation_space,
                env.action_space,
                settings.noise,
                self.goals,
                actor_keys=frozenset(self.model_keys),
                revealing=findings.revealing,
                vocabulary=self.domain.vocabulary(),
            )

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
        """A leak of the goal is only a warning here, since the episodes may be wanted for something but scoring."""
        if not revealing or "states" not in self._settings.observe.channels:
            return []
        return [f"{describe_leak(self.domain, revealing)} No recognizer will be scored on these states."]

    def _check_fit(self, env: gym.Env, findings: conformance.ConformanceReport) -> tuple[str, ...]:
        """Checks the noise, the actor and the sign of success against `env`. Returns the actor's warnings."""
        settings, domain = self._settings, self.domain
        if domain.planning_task() and "states" in settings.observe.channels:
            raise ConfigError("The episodes of a planning task have actions alone. Set 'observe.channels=[actions]'.")
        self.noise.start(env.action_space, np.random.default_rng(0))
        warnings = self.actor_plan.check_fit(env)
        stops_at_success = self.agents and self.agents.specs and settings.train.stop_at_success is not None
        if not findings.knows_success and (settings.rollout.require_success or stops_at_success):
            key = "rollout.require_success" if settings.rollout.require_success else "train.stop_at_success"
            raise ConfigError(
                f"{key} needs a sign of success, and {domain.id} gives none in `info`. Switch it off, or give a rule: "
                "env.success.min_return=R, env.success.on_termination=true or env.success.info_key=KEY."
            )
        return warnings

    def record(
        self, actor: Actor, models: dict[Goal, ModelRecord], observer: Observer, folder: Path
    ) -> tuple[list[GoalStatistics], list[str]]:
        """Writes the dataset into `folder`. Returns the statistics of each goal, and the warnings that arose."""
        rollout, groups = self._settings.rollout, []
        warnings: dict[str, str] = {}
        to_replay: list[Trajectory] = []
        attempts = rollout.max_attempts if rollout.require_success else 1
        with (
            self.domain.make() as env,
            DatasetWriter(folder, self._manifest(models), observer) as writer,
            Progress(desc="Recording", total=len(self.goals) * rollout.episodes, unit="episode") as bar,
        ):
            loop = EpisodeLoop(
                self.domain, env, self.noise, self._settings.seed, rollout.deterministic, candidates=self.goals
            )
            noise_free_steps = _NoiseFreeSteps(loop, actor)
            for goal in self.goals:
                groups.append(GoalStatistics(goal))
                for number in range(rollout.episodes):
                    trajectory = loop.until_success(actor, goal, number, attempts, groups[-1].add_attempt)
                    if rollout.require_success and not trajectory.success:
                        raise _unreachable(groups[-1], trajectory, models.get(goal))
                    writer.add(trajectory)
                    if len(to_replay) < _REPLAYS and number < _REPLAYS / len(self.goals):
                        to_replay.append(trajectory)
                    warnings = episode_warnings(trajectory, self.domain, env) | warnings
                    groups[-1].add(trajectory, self.domain, noise_free_steps.of(trajectory))
                    bar.update()
            writer.manifest["warnings"] = [*self._env_warnings, *warnings.values()]
            # In a user's environment, whole episodes may give the goal away where the plan's random walks did not.
            may_leak = len(self.goals) > 1 and not self.domain.is_built_in() and not self.facts.revealing
            if revealing := revealed_in_replays(self.domain, env, to_replay, self.goals) if may_leak else ():
                writer.manifest["revealing_keys"] = revealing
        write_preview(folder)
        self._refuse_scoring_a_leak(revealing)
        return groups, [*warnings.values(), *self._leak_warnings(revealing)]

    def _refuse_scoring_a_leak(self, revealing: Sequence[str] | None) -> None:
        name = self._settings.recognizer["name"]
        if revealing and name != "none" and "states" in self._settings.observe.channels:
            raise ConfigError(f"recognizer={name} cannot be scored. {describe_leak(self.domain, revealing)}")

    def copy(self, dataset: Dataset, models: dict[Goal, ModelRecord], observer: Observer, folder: Path) -> None:
        """Writes what `record` would, from another job's recording, whose observer may differ."""
        findings = {key: dataset.manifest[key] for key in ("revealing_keys", "warnings")}
        self._refuse_scoring_a_leak(findings["revealing_keys"])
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
            "warnings": self._env_warnings,
            "env_option": self._job.env_option,
            "actor": settings.actor,
            "model_key": self.model_keys[0] if len(self.model_keys) == 1 else None,
            "model_keys": {goal_label(goal): record.key for goal, record in models.items()},
            "rollout": settings.rollout.model_dump(exclude={"env"}),
            "noise": settings.noise,
            "versions": run_versions(self.domain.recorded_packages()),
        }


class _NoiseFreeSteps:
    """How long an episode would have been without noise, which `rollout/suboptimality` compares it with."""

    def __init__(self, loop: EpisodeLoop, actor: Actor) -> None:
        self._loop, self._actor = dataclasses.replace(loop, noise=NoNoise(), deterministic=True), actor
        self._latest: Trajectory | None = None

    def of(self, episode: Trajectory) -> int | None:
        """The steps of a noise-free episode from the same start. None unless both episodes succeed."""
        domain, actor, latest = self._loop.domain, self._actor, self._latest
        if episode.goal is None or not episode.success:
            return None
        if isinstance(actor, Planner) and domain.is_built_in() and (occupancy_map := domain.occupancy_map()):
            return occupancy_map.fewest_steps(domain.position(episode.states)[0], domain.goal_position(episode.goal))
        # The latest one is reused if it has the same start, unless the actor draws a decoy or a waypoint.
        if not (latest and isinstance(actor, AgentActor | Planner) and _same_task(latest, episode)):
            latest = self._latest = self._loop.attempt(actor, episode.goal, episode.number, episode.attempts - 1)
        return len(latest) if latest.success else None


def _same_task(one: Trajectory, other: Trajectory) -> bool:
    return one.goal == other.goal and same_state(take_states(one.states, 0), take_states(other.states, 0))


def _unreachable(group: GoalStatistics, last: Trajectory, model: ModelRecord | None) -> UnreachableGoalError:
    successes, attempts = len(group.attempts), sum(group.attempts) + last.attempts
    lines = [
        f"The {'agent' if model else 'actor'} cannot reach the goal {goal_label(group.goal)}: "
        f"{last.attempts} attempts in a row failed.",
        f"Its success rate there is {successes / attempts:.0%} ({successes} of {attempts}).",
    ]
    other_fixes = "lower the noise, raise rollout.max_attempts, or keep failures with rollout.require_success=false."
    if model is None:
        lines.append(f"Allow more steps (env.max_steps), {other_fixes}")
    else:
        lines.append(f"Train it further ({shlex.quote(f'train.init_from={model.path}')}), {other_fixes}")
        lines.append("The model is kept. docs/training.md lists why an agent may not learn, and what helps.")
    return UnreachableGoalError("\n".join(lines))
