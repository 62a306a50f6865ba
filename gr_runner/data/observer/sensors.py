"""What an observer gets wrong: noise on the states, outliers, and events that are missing, swapped or spurious."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from gr_runner.config.observing import ObserveSettings
from gr_runner.types import States, Trajectory, map_states, state_parts

_ACTIONS = None
"""The key under which the actions are kept beside the entries of the states."""


def with_noise(states: States, std: float, rng: np.random.Generator) -> States:
    return _one_position(states, map_states(lambda values: rng.normal(values, std), states))


def _one_position(true: States, read: States) -> States:
    """Where `achieved_goal` repeats the start of `observation`, the observer must not get two readings of it."""
    if not (isinstance(true, dict) and isinstance(read, dict) and {"achieved_goal", "observation"} <= set(true)):
        return read
    position, state = true["achieved_goal"], true["observation"]
    repeated = np.s_[:, : position.shape[1]] if position.ndim == state.ndim == 2 else np.s_[:]
    if np.array_equal(position, state[repeated]):
        return {**read, "achieved_goal": read["observation"][repeated]}
    return read


class FalseReadings:
    """Draws outliers uniformly from each component's range over all episodes, as one episode's range shows its goal."""

    def __init__(self, episodes: Iterable[Trajectory]) -> None:
        self._episodes = episodes

    @functools.cached_property
    def _ranges(self) -> dict[str | None, tuple[np.ndarray, np.ndarray]]:
        ranges: dict[str | None, tuple[np.ndarray, np.ndarray]] = {}
        for episode in self._episodes:
            for key, values in (*state_parts(episode.states).items(), (_ACTIONS, episode.actions)):
                if values is not None:
                    low, high = ranges.get(key, (values[0], values[0]))
                    ranges[key] = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
        return ranges

    def in_states(self, states: States, is_false: np.ndarray, rng: np.random.Generator) -> States:
        parts = {key: self._replaced(key, values, is_false, rng) for key, values in state_parts(states).items()}
        return _one_position(states, parts if isinstance(states, dict) else parts[""])

    def in_actions(self, actions: np.ndarray, is_false: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._replaced(_ACTIONS, actions, is_false[: len(actions)], rng)

    def _replaced(
        self, key: str | None, values: np.ndarray, is_false: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Every step gets a draw, so that a false reading stays the same as the share of them grows."""
        low, high = self._ranges[key]
        drawn: np.ndarray
        if values.dtype.kind == "f":
            drawn = rng.uniform(low, high, values.shape)
        else:
            drawn = rng.integers(low.astype(np.int64), high.astype(np.int64), values.shape, endpoint=True)
        replaced = values.copy()
        replaced[is_false] = drawn[is_false]
        return replaced


def with_event_noise(
    episode: Trajectory, settings: ObserveSettings, false_readings: FalseReadings | None, rng: np.random.Generator
) -> Trajectory:
    """Returns an episode of actions alone, with at least one event. Times still rise, so they betray no mistake."""
    assert episode.actions is not None
    # Every true event gets all three draws, so that a mistake stays in its place as any of the shares grows.
    to_miss, to_swap, to_insert = rng.random((3, len(episode)))
    kept = np.flatnonzero(to_miss >= min(settings.missing, to_miss.max()))
    reordered = _swapped(kept, to_swap[kept] < settings.swapped)

    # A spurious event comes before a kept one. `slots` has, for each logged event, the index of that kept one.
    slots = np.repeat(np.arange(len(kept)), 1 + (to_insert[kept] < settings.spurious))
    is_spurious = np.append(slots[:-1] == slots[1:], False)
    actions = episode.actions[reordered[slots]]
    if false_readings is not None:
        drawn = false_readings.in_actions(episode.actions, np.ones(len(episode), bool), rng)
        actions[is_spurious] = drawn[kept[slots[is_spurious]]]

    steps, times = np.append(kept[slots], len(episode)), episode.times
    if times is not None:  # A spurious event lies halfway between two true ones.
        times = np.interp(steps - np.append(is_spurious, False) / 2, np.arange(len(times)), times)
    return dataclasses.replace(
        episode,
        states=np.empty((len(steps), 0)),
        actions=actions,
        policy_actions=None,
        rewards=None,
        times=times,
        step_goals=None if episode.step_goals is None else [episode.step_goals[step] for step in steps],
    )


def _swapped(steps: np.ndarray, wants_swap: np.ndarray) -> np.ndarray:
    """Exchanges the marked steps with the next ones, from the first on. No step takes part in two exchanges."""
    order = steps.copy()
    for index in np.flatnonzero(wants_swap[:-1]):
        if order[index] == steps[index]:
            order[index], order[index + 1] = steps[index + 1], steps[index]
    return order
