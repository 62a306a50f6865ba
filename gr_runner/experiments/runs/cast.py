"""Who plays a run's episodes, checked before any work."""

from collections.abc import Sequence

import gymnasium as gym

from gr_runner.actors.checked import CheckedActor
from gr_runner.actors.controllers import controller_class
from gr_runner.actors.indirect import Deceptive, Indirect, Steered
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Actor
from gr_runner.agents.actor import AgentActor
from gr_runner.agents.plan import AgentPlan
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.config.base import build
from gr_runner.config.inheriting import AGENT_SECTIONS
from gr_runner.config.job import JobConfig
from gr_runner.config.overrides import key_of
from gr_runner.config.schema import RunSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import has_goal
from gr_runner.errors import ConfigError
from gr_runner.types import Goal


class Cast:
    """An agent, the planner or a user's own class; the first two perhaps steered by an indirect actor."""

    def __init__(
        self, job: JobConfig, settings: RunSettings, domains: tuple[Domain, Domain], goals: Sequence[Goal]
    ) -> None:
        self._settings, self._goals, self.domain = settings, goals, domains[1]
        self._name = str(settings.actor.get("name", "actor"))
        built = self._built()
        self._manner = built if isinstance(built, Indirect) else None
        self._player = self._base_of(built) if isinstance(built, Indirect) else built
        if isinstance(built, Planner | Indirect):
            self._check_goals()
        self.agents: AgentPlan | None = None
        if self._player is None:
            self.agents = AgentPlan(settings, domains, goals, job.algorithm_named)
            self.domain = self.agents.acting_domain
        else:
            self._refuse_agent_keys(job.overrides)

    @property
    def name(self) -> str:
        if self.agents is None:
            return self._name
        return f"{self._name}-{self.agents.algorithm}" if self._manner else self.agents.algorithm

    def _built(self) -> Actor | Indirect | None:
        """None stands for the agent."""
        component = self._settings.actor
        if self._name == "agent" and "_target_" not in component:
            if unknown := set(component) - {"name"}:
                raise ConfigError(
                    f"Unknown key 'actor.{min(unknown)}'. actor=agent has none: see algorithm, train and model."
                )
            return None
        is_indirect = str(component.get("_target_")).startswith(Indirect.__module__)
        return build(component, "actor", methods=["start_on" if is_indirect else "start"])

    def _base_of(self, manner: Indirect) -> Planner | None:
        if manner.base == "planner" or (manner.base is None and controller_class(self.domain)):
            return Planner(temperature=manner.temperature)
        if manner.temperature:
            raise ConfigError(
                f"actor.temperature is the planner's, and actor={self._name} steers an agent. Leave it out."
            )
        return None

    def _check_goals(self) -> None:
        if self._goals[0] is None:
            raise ConfigError(f"actor={self._name} needs goals. Set rollout=goal_conditioned and env.goals.")
        if isinstance(self._manner, Deceptive) and len(self._goals) < 2:
            raise ConfigError(f"actor={self._name} first makes for another candidate. Give two or more goals.")

    def _refuse_agent_keys(self, overrides: Sequence[str]) -> None:
        settings, typed = self._settings, [key_of(override) for override in overrides]
        idle = [key for key in typed if key.partition(".")[0] in AGENT_SECTIONS and key != "train.seed"]
        idle += ["model.path"] * bool(settings.model.path) + ["rollout.guidance"] * bool(settings.rollout.guidance)
        if idle:
            what, fix = (
                ("steers the planner", "actor.base=agent") if self._manner else ("is no RL agent", "actor=agent")
            )
            raise ConfigError(
                f"{idle[0]} has no effect with actor={self._name}, which {what}. Leave it out, or use {fix}."
            )

    def check_fit(self, env: gym.Env) -> tuple[str, ...]:
        """Returns the warnings about a training environment."""
        if isinstance(self._player, Planner):
            key = "actor.base" if self._manner else "actor"
            self._player.check_fit(self.domain, env, f"{key}=planner", f"{key}=agent")
        elif self._manner and not has_goal(env.observation_space):
            raise ConfigError(
                f"actor={self._name} steers an agent by its states' achieved_goal and desired_goal, and these have "
                "none. Leave out any wrapper that removes them, or use actor=agent."
            )
        elif self._manner and self.agents and len(self._goals) < 2 and self._settings.rollout.per_goal:
            raise ConfigError(
                f"actor={self._name} needs an agent that knows more than one goal. Add rollout=goal_conditioned."
            )
        return self.agents.check_fit(env) if self.agents else ()

    def actor(self, models: dict[Goal, ModelRecord]) -> Actor:
        """`models` are those that `agents` obtained."""
        if self.agents is not None:
            base: AgentActor | Planner = self.agents.actor(models)
        elif isinstance(self._player, Planner):
            base = self._player
        else:
            assert self._player is not None
            return CheckedActor(self._name, self._player)
        return Steered(self._manner, base) if self._manner else base
