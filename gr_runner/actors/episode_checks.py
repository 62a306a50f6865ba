"""Checks of a finished episode. They find faults of an environment that its short conformance walks can miss."""

import sys

import gymnasium as gym
import numpy as np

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
    found = {}
    if out_of_bounds := bounds_warning(domain, env.observation_space, episode.states):
        found["bounds"] = out_of_bounds
    declares_limit = domain.max_steps or domain.kwargs.get("max_episode_steps")
    if len(episode) == DEFAULT_STEP_LIMIT and not (declares_limit or episode.terminated):
        found["limit"] = (
            f"An episode of {simulator_name(domain)} was cut at {DEFAULT_STEP_LIMIT:,} steps, the limit for an "
            "environment that declares none. Choose your own with env.max_steps."
        )
    desired = state_parts(episode.states).get("desired_goal")
    # A normalising wrapper changes `desired_goal` at every step. In the last state, the next goal may have been drawn.
    has_own_goal = episode.goal is not None and not domain.wrappers
    if has_own_goal and desired is not None and len(moves := np.argwhere(desired[:-1] != desired[0])):
        step = moves[0, 0]
        found["goal"] = (
            f"In an episode of {simulator_name(domain)} toward {goal_label(episode.goal)}, desired_goal became "
            f"{format_value(desired[step])} at step {step}. Make it keep the goal."
        )
    if _was_unstable(env):
        found["physics"] = (
            f"The physics of {simulator_name(domain)} became unstable, and MuJoCo restarted it within an episode, so "
            "the recorded states jump. Correct the environment's model."
        )
    return found


def _was_unstable(env: gym.Env) -> bool:
    """After a NaN, MuJoCo resets every body, so the states stay finite and only its warning counters show it."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return False
    kinds = (mujoco.mjtWarning.mjWARN_BADQPOS, mujoco.mjtWarning.mjWARN_BADQVEL, mujoco.mjtWarning.mjWARN_BADQACC)
    return any(data.warning[kind].number for kind in kinds)
