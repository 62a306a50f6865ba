"""Checks of a finished episode. They find faults of an environment that its short conformance walks can miss."""

import sys

import gymnasium as gym

from gr_runner.envs.checks.values import bounds_warning, format_value, simulator_name
from gr_runner.envs.domain import DEFAULT_STEP_LIMIT, Domain
from gr_runner.envs.wrappers import layers_of
from gr_runner.errors import SimulatorError
from gr_runner.types import Trajectory, goal_label, state_parts

_REGION_TOLERANCE = 1.25  # A rounded or noisy position may lie this many times the goal's radius from the goal.
_HARMLESS_WRAPPERS = "gymnasium.wrappers.common"  # The module of step limits and API checks.


def keeps_positions(env: gym.Env) -> bool:
    """Whether no wrapper could have changed the units of `achieved_goal` and `desired_goal`."""
    return all(
        layer is env.unwrapped
        or isinstance(layer, gym.RewardWrapper | gym.ActionWrapper)
        or type(layer).__module__ == _HARMLESS_WRAPPERS
        or getattr(layer, "keeps_positions", False)
        for layer in layers_of(env)
    )


def refuse_false_success(episode: Trajectory, domain: Domain) -> None:
    """Raise SimulatorError if the simulator reported success outside the goal's region."""
    parts = state_parts(episode.states)
    has_region = type(domain).reached is not Domain.reached and domain.knows_goal_region()
    has_positions = {"achieved_goal", "desired_goal"} <= set(parts)
    if not (episode.success and episode.goal is not None and has_region and has_positions):
        return
    end, goal = parts["achieved_goal"][-1].reshape(1, -1), parts["desired_goal"][0].reshape(1, -1)
    if domain.reached(end, goal)[0]:
        return
    if end.dtype.kind == "f" and domain.reached(goal + (end - goal) / _REGION_TOLERANCE, goal)[0]:
        return
    region = "env.goal_radius" if hasattr(domain, "goal_radius") else f"{type(domain).__name__}.reached"
    raise SimulatorError(
        f"In an episode of {simulator_name(domain)} toward {goal_label(episode.goal)}, success was reported at "
        f"{format_value(end[0])}, which is outside the goal's region. Make the simulator judge success by the goal "
        f"that it was given, and make {region} agree with it."
    )


def episode_warnings(episode: Trajectory, domain: Domain, env: gym.Env) -> dict[str, str]:
    """Warnings about an episode that has just ended in `env`, keyed by kind so that a run shows each kind once."""
    found = {
        "bounds": bounds_warning(domain, env.observation_space, episode.states),
        "limit": _cut_at_default_limit(episode, domain),
        "goal": _goal_moved(episode, domain),
        "physics": _unstable_physics(domain, env),
    }
    return {kind: warning for kind, warning in found.items() if warning}


def _cut_at_default_limit(episode: Trajectory, domain: Domain) -> str | None:
    declared = domain.max_steps or domain.kwargs.get("max_episode_steps")
    if declared or episode.terminated or len(episode) != DEFAULT_STEP_LIMIT:
        return None
    return (
        f"An episode of {simulator_name(domain)} was cut at {DEFAULT_STEP_LIMIT:,} steps, the limit for an environment "
        "that declares none. Choose your own with env.max_steps."
    )


def _unstable_physics(domain: Domain, env: gym.Env) -> str | None:
    """After a NaN, MuJoCo resets every body, so the states stay finite and only its warning counters show it."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return None
    kinds = (mujoco.mjtWarning.mjWARN_BADQPOS, mujoco.mjtWarning.mjWARN_BADQVEL, mujoco.mjtWarning.mjWARN_BADQACC)
    if not any(data.warning[kind].number for kind in kinds):
        return None
    return (
        f"The physics of {simulator_name(domain)} became unstable, and MuJoCo restarted it within an episode, so the "
        "recorded states jump. Correct the environment's model."
    )


def _goal_moved(episode: Trajectory, domain: Domain) -> str | None:
    """Wrapped environments are skipped, because a normalising wrapper changes `desired_goal` at every step."""
    desired = state_parts(episode.states).get("desired_goal")
    if episode.goal is None or domain.wrappers or desired is None:
        return None
    # The last state is left out, since the simulator may have drawn its next goal by then.
    is_moved = (desired[:-1] != desired[0]).reshape(len(episode), -1).any(axis=1)
    if not is_moved.any():
        return None
    step = int(is_moved.argmax())
    return (
        f"In an episode of {simulator_name(domain)} toward {goal_label(episode.goal)}, desired_goal became "
        f"{format_value(desired[step])} at step {step}. Make it keep the goal."
    )
