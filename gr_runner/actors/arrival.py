"""Whether an episode that is called a success has arrived at its goal."""

import gymnasium as gym

from gr_runner.envs.checks.values import format_value, simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.wrappers import layers_of
from gr_runner.errors import SimulatorError
from gr_runner.types import Trajectory, goal_label, state_parts

_SLACK = 1.25  # Times the goal's region. A position that is rounded or noisy may lie a little outside.
_PLAIN_WRAPPERS = "gymnasium.wrappers.common"  # Step limits and checks.


def keeps_positions(env: gym.Env) -> bool:
    """Whether no wrapper could have changed the units of `achieved_goal` and `desired_goal`."""
    return all(
        layer is env.unwrapped
        or isinstance(layer, gym.RewardWrapper | gym.ActionWrapper)
        or type(layer).__module__ == _PLAIN_WRAPPERS
        or getattr(layer, "keeps_positions", False)
        for layer in layers_of(env)
    )


def refuse_false_success(episode: Trajectory, domain: Domain) -> None:
    parts = state_parts(episode.states)
    has_region = type(domain).reached is not Domain.reached and domain.knows_goal_region()
    if not episode.success or episode.goal is None or not has_region:
        return
    if not {"achieved_goal", "desired_goal"} <= set(parts):
        return
    end, goal = parts["achieved_goal"][-1].reshape(1, -1), parts["desired_goal"][0].reshape(1, -1)
    if domain.reached(end, goal)[0] or (
        end.dtype.kind == "f" and domain.reached(goal + (end - goal) / _SLACK, goal)[0]
    ):
        return
    region = "env.goal_radius" if hasattr(domain, "goal_radius") else f"{type(domain).__name__}.reached"
    raise SimulatorError(
        f"In an episode of {simulator_name(domain)} toward {goal_label(episode.goal)}, success was reported at "
        f"{format_value(end[0])}, which is outside the goal's region. Make the simulator judge success by the goal "
        f"that it was given, and make {region} agree with it."
    )
