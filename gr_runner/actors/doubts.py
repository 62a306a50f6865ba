"""What whole episodes show to be doubtful about an environment, and the short walks of its check may not."""

import sys

import gymnasium as gym

from gr_runner.envs.checks.values import bounds_warning, format_value, simulator_name
from gr_runner.envs.domain import DEFAULT_STEP_LIMIT, Domain
from gr_runner.types import Trajectory, goal_label, state_parts


def doubts_about(episode: Trajectory, domain: Domain, env: gym.Env) -> dict[str, str]:
    """Warnings by their kind, so that each kind can be told once."""
    found = {
        "bounds": bounds_warning(domain, env.observation_space, episode.states),
        "limit": _cut_short(episode, domain),
        "goal": _goal_moved(episode, domain),
        "physics": _unstable_physics(domain, env),
    }
    return {kind: warning for kind, warning in found.items() if warning}


def _cut_short(episode: Trajectory, domain: Domain) -> str | None:
    declared = domain.max_steps or domain.kwargs.get("max_episode_steps")
    if declared or episode.terminated or len(episode) != DEFAULT_STEP_LIMIT:
        return None
    return (
        f"An episode of {simulator_name(domain)} was cut at {DEFAULT_STEP_LIMIT:,} steps, the limit for an environment "
        "that declares none. Choose your own with env.max_steps."
    )


def _unstable_physics(domain: Domain, env: gym.Env) -> str | None:
    """MuJoCo answers a NaN by putting every body back to its start, so all states stay finite."""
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
    """The simulator shows the goal at the start, and then another. Wrappers may rescale it as they go."""
    desired = state_parts(episode.states).get("desired_goal")
    if episode.goal is None or domain.wrappers or desired is None:
        return None
    # In its last state, the simulator may have drawn its next goal.
    is_moved = (desired[:-1] != desired[0]).reshape(len(episode), -1).any(axis=1)
    if not is_moved.any():
        return None
    step = int(is_moved.argmax())
    return (
        f"In an episode of {simulator_name(domain)} toward {goal_label(episode.goal)}, desired_goal became "
        f"{format_value(desired[step])} at step {step}. Make it keep the goal."
    )
