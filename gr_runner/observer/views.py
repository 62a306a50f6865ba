"""Which steps of an episode an observer sees, and how well."""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from gr_runner import seeding
from gr_runner.config.schema import ObserveSettings
from gr_runner.types import Observation, States, Trajectory, goal_identity, map_states, take_states

View = tuple[str, float, np.ndarray]
"""Mode, fraction, and the kept values of t."""


def kept_count(fraction: float, length: int) -> int:
    """The fraction counts as the decimal that was typed: in binary, 0.29 × 100 falls just short of 29."""
    return max(1, math.floor(Decimal(repr(fraction)) * length))


def percent(fraction: float) -> str:
    return format((Decimal(repr(fraction)) * 100).normalize(), "f")


def views_of(trajectory: Trajectory, observe: ObserveSettings, seed: int) -> list[View]:
    """A view does not depend on which others are asked for, and a larger subset contains each smaller one."""
    length = len(trajectory)
    rng = seeding.stream(seed, "views", goal_identity(trajectory.goal), trajectory.number)
    window_position, order = rng.random(), rng.permutation(length)
    views: list[View] = []
    for mode in observe.modes:
        for fraction in observe.fractions:
            count = kept_count(fraction, length)
            start = int(window_position * (length - count + 1)) if mode == "window" else 0
            steps = np.sort(order[:count]) if mode == "subset" else np.arange(start, start + count)
            views.append((mode, fraction, steps))
    return views


def sensed_states(trajectory: Trajectory, hidden_keys: tuple[str, ...], std: float, seed: int) -> States:
    """The states as the observer's sensors report them: without the goal, and with noise if there is any."""
    states = trajectory.states
    if isinstance(states, dict):
        states = {key: values for key, values in states.items() if key not in hidden_keys}
    if std == 0:
        return states
    rng = seeding.stream(seed, "sensor", goal_identity(trajectory.goal), trajectory.number)
    sensed = map_states(lambda values: rng.normal(values, std), states)
    if isinstance(states, dict) and isinstance(sensed, dict) and {"achieved_goal", "observation"} <= set(states):
        # Where one repeats the other, independent noise would give the observer two readings of one position.
        position, state = states["achieved_goal"], states["observation"]
        part = (slice(None), slice(position.shape[1])) if position.ndim == state.ndim == 2 else slice(None)
        if np.array_equal(position, state[part]):
            sensed["achieved_goal"] = sensed["observation"][part]
    return sensed


def observe(sensed: States, actions: np.ndarray, steps: np.ndarray, channels: Sequence[str]) -> Observation:
    return Observation(
        states=take_states(sensed, steps) if "states" in channels else None,
        actions=actions[steps] if "actions" in channels else None,
        steps=steps.copy(),
    )
