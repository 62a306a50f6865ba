"""The planner, an actor that follows a shortest path and needs no training."""

from gymnasium import Env

from gr_runner.actors.controllers import controller_class
from gr_runner.actors.protocol import Briefing, Decide
from gr_runner.actors.steering import Steer, drawn_goals
from gr_runner.config.base import NonNegative, Settings
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.types import Goal


class Planner(Settings):
    """Follows a shortest path. Above a temperature of 0 it is Boltzmann-rational, and sometimes errs."""

    name: str = "planner"
    temperature: NonNegative
    """A move that wastes a length w is exp(w / temperature) times less likely than the best."""

    def start(self, briefing: Briefing) -> Decide:
        steer, goal = self.steering(briefing), briefing.goal
        return lambda state: steer(state, goal)

    def steering(self, briefing: Briefing) -> Steer:
        controller = controller_class(briefing.domain)
        assert controller is not None, "`check_fit` refuses any other domain"
        return controller(briefing, 0.0 if briefing.deterministic else self.temperature)

    def waypoints(self, briefing: Briefing, count: int) -> list[Goal]:
        return drawn_goals(briefing, count)

    def check_fit(self, domain: Domain, env: Env, key: str, fix: str) -> None:
        """Refuse an environment that the planner cannot drive. The message blames `key`, and advises `fix`."""
        if controller_class(domain) is None:
            raise ConfigError(
                f"{key} does not fit {domain.id or f'env={domain.name}'}, where no shortest paths are known. "
                f"The planner drives maps, mazes, grids and panda_reach. Use {fix}."
            )
        bare = env.unwrapped
        if (env.observation_space, env.action_space) != (bare.observation_space, bare.action_space):
            raise ConfigError(
                f"{key} needs the simulator's own states and actions, and env.wrappers changes them. "
                f"Leave the wrappers out, or use {fix}."
            )
