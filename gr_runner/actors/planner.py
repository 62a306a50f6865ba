"""The planner, an actor that follows a shortest path, or a plan in a planning task. It needs no training."""

from collections.abc import Sequence
from typing import Annotated

from gymnasium import Env
from pydantic import Field

from gr_runner.actors.controllers import CONTROLLERS
from gr_runner.actors.plan_following import PlanFollower, as_decide, required_plan
from gr_runner.actors.protocol import Briefing, Decide
from gr_runner.actors.steering import Steer, drawn_goals
from gr_runner.config.base import NonNegative, Number, Settings
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.planning.pddl.varied_plans import within_bound
from gr_runner.types import Goal


def can_plan(domain: Domain) -> bool:
    return domain.motion_model() in CONTROLLERS or domain.planning_task() is not None


class Planner(Settings):
    """Follows a shortest path. Above a temperature of 0 it is Boltzmann-rational, and sometimes errs."""

    name: str = "planner"
    temperature: NonNegative
    """A move that wastes a length w is exp(w / temperature) times less likely than the best."""
    bound: Annotated[Number, Field(ge=1)] | None = None
    """In a planning task, the most that a plan may cost, as a multiple of the optimum."""

    def start(self, briefing: Briefing) -> Decide:
        if briefing.domain.planning_task():
            return as_decide(PlanFollower(briefing).direct(self.bound))
        steer, goal = self.steering(briefing), briefing.goal
        return lambda state: steer(state, goal)

    def steering(self, briefing: Briefing) -> Steer:
        controller = CONTROLLERS[briefing.domain.motion_model()]
        return controller(briefing, 0.0 if briefing.deterministic else self.temperature)

    def waypoints(self, briefing: Briefing, count: int) -> list[Goal]:
        return drawn_goals(briefing, count)

    def check_fit(self, domain: Domain, env: Env, key: str, fix: str) -> None:
        """Refuse an environment that the planner cannot drive. The message blames `key`, and advises `fix`."""
        if not can_plan(domain):
            raise ConfigError(
                f"{key} does not fit {domain.id or f'env={domain.name}'}, where no shortest paths are known. "
                f"The planner drives maps, mazes, grids, panda_reach and planning tasks. Use {fix}."
            )
        bare = env.unwrapped
        if (env.observation_space, env.action_space) != (bare.observation_space, bare.action_space):
            raise ConfigError(
                f"{key} needs the simulator's own states and actions, and env.wrappers changes them. "
                f"Leave the wrappers out, or use {fix}."
            )

    def check_goals(self, domain: Domain, goals: Sequence[Goal]) -> None:
        """Refuse a key that has no effect in this domain, and a goal of a planning task that has no plan to follow."""
        if (task := domain.planning_task()) is None:
            if self.bound is not None:
                raise ConfigError(
                    "actor.bound is for planning tasks. Leave it out, or vary paths by actor.temperature."
                )
            return
        if self.temperature:
            raise ConfigError(
                "actor.temperature has no effect in a planning task. For random errors, use noise=epsilon."
            )
        for goal in map(str, goals):
            plan = required_plan(task, goal).operators
            if self.bound is not None:
                within_bound(task, task.initial, goal, plan, self.bound)
