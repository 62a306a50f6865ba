"""Who plays a run's episodes, checked before any work."""

from collections.abc import Sequence

import gymnasium as gym

from gr_runner.actors.checked import CheckedActor
from gr_runner.actors.indirect import Deceptive, Indirect, Steered
from gr_runner.actors.planner import Planner, can_plan
from gr_runner.actors.protocol import Actor
from gr_runner.agents.actor import AgentActor
from gr_runner.agents.cache import ModelCache
from gr_runner.agents.plan import AgentPlan
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.base import build
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.config.sections import AGENT_SECTIONS
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import has_goal
from gr_runner.errors import ConfigError
from gr_runner.types import Goal


class ActorPlan:
    """The player is an RL agent, the planner or a user's class. An indirect actor may steer the first two.

    `domains` are the one that an agent trains in, and the one that the episodes are played in.
    """

    def __init__(
        self,
        job: JobConfig,
        settings: RunSettings,
        domains: tuple[Domain, Domain],
        goals: Sequence[Goal],
        cache: ModelCache,
    ) -> None:
        self._settings, self._goals, self.domain = settings, goals, domains[1]
        self._name = str(settings.actor.get("name", "actor"))
        built = self._build()
        self._indirect = built if isinstance(built, Indirect) else None
        self._player = self._base_of(built) if isinstance(built, Indirect) else built
        self._player_key = "actor.base" if self._indirect else "actor"
        self.is_direct = built is None or type(built) is Planner
        """Whether the actor is an RL agent or the planner itself, and nothing steers it."""
        if isinstance(built, Planner | Indirect) and goals[0] is None:
            raise ConfigError(f"actor={self._name} needs goals. Set rollout=goal_conditioned and env.goals.")
        if isinstance(built, Deceptive) and len(goals) < 2:
            raise ConfigError(f"actor={self._name} first makes for another candidate. Give two or more goals.")
        self.agents: AgentPlan | None = None
        if self._player is not None:
            self._refuse_agent_keys(job.overrides)
        elif self.domain.planning_task():
            raise ConfigError(
                f"{self._player_key}=agent does not fit a planning task, whose episodes have no states for an RL agent "
                f"to learn from. Use {self._player_key}=planner."
            )
        else:
            self.agents = AgentPlan(settings, domains, goals, job.algorithm_named, cache)
            self.domain = self.agents.acting_domain

    @property
    def name(self) -> str:
        if self.agents is None:
            return self._name
        return f"{self._name}-{self.agents.algorithm}" if self._indirect else self.agents.algorithm

    def _build(self) -> Actor | Indirect | None:
        """Builds the `actor` section. None stands for an RL agent, which exists only once it is trained."""
        component = self._settings.actor
        if self._name == "agent" and "_target_" not in component:
            if unknown := set(component) - {"name"}:
                raise ConfigError(
                    f"Unknown key 'actor.{min(unknown)}'. actor=agent has none: see algorithm, train and model."
                )
            return None
        is_indirect = str(component.get("_target_")).startswith(Indirect.__module__)
        return build(component, "actor", methods=["start_on" if is_indirect else "start"])

    def _base_of(self, indirect: Indirect) -> Planner | None:
        if indirect.base == "planner" or (indirect.base is None and can_plan(self.domain)):
            return Planner(temperature=indirect.temperature)
        if indirect.temperature:
            raise ConfigError(
                f"actor.temperature is the planner's, and actor={self._name} steers an agent. Leave it out."
            )
        return None

    def _refuse_agent_keys(self, overrides: Sequence[str]) -> None:
        settings, typed = self._settings, [key_of(override) for override in overrides]
        unused = [key for key in typed if key.partition(".")[0] in AGENT_SECTIONS and key != "train.seed"]
        unused += ["model.path"] if settings.model.path else []
        unused += ["rollout.guidance"] if settings.rollout.guidance else []
        if unused:
            kind = "steers the planner" if self._indirect else "is no RL agent"
            raise ConfigError(
                f"{unused[0]} has no effect with actor={self._name}, which {kind}. "
                f"Leave it out, or use {self._player_key}=agent."
            )

    def check_fit(self, env: gym.Env) -> tuple[str, ...]:
        """Refuses an actor that cannot play in `env`. Returns the warnings about its training environment."""
        if isinstance(self._player, Planner):
            self._player.check_fit(self.domain, env, f"{self._player_key}=planner", f"{self._player_key}=agent")
            self._player.check_goals(self.domain, self._goals)
        elif self._indirect and not has_goal(env.observation_space):
            raise ConfigError(
                f"actor={self._name} steers an agent by its states' achieved_goal and desired_goal, and these have "
                "none. Leave out any wrapper that removes them, or use actor=agent."
            )
        elif self._indirect and self.agents and len(self._goals) < 2 and self._settings.rollout.per_goal:
            raise ConfigError(
                f"actor={self._name} needs an agent that knows more than one goal. Add rollout=goal_conditioned."
            )
        return self.agents.check_fit(env) if self.agents else ()

    def actor(self, models: dict[Goal, ModelRecord]) -> Actor:
        """Returns the actor, ready to play. `models` are those that `agents.obtain` returned."""
        if self.agents is not None:
            base: AgentActor | Planner = self.agents.actor(models)
        elif isinstance(self._player, Planner):
            base = self._player
        else:
            assert self._player is not None
            return CheckedActor(self._name, self._player)
        return Steered(self._indirect, base) if self._indirect else base
