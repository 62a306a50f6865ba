"""Whether a state gives its goal away.

The same seed and actions are played toward two goals, and what an observer sees must come out the same. The actions
are random ones before a run, and those of recorded episodes after it.
"""

import contextlib
from collections.abc import Callable, Sequence

import gymnasium as gym
import numpy as np

from gr_runner.envs.checks.playing import EpisodePlayer
from gr_runner.envs.checks.values import simulator_name
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import visible_shapes
from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.types import Goal, Trajectory, count_states, state_parts

_STEPS = 6
_MAX_REPLAYED_STEPS = 1_000
_ROUNDING = 1e-6
_ABOVE_NOISE = 3  # A leak must be this many times as large as the difference between two episodes toward one goal.
_SEEDS = 24  # A leak must show under every seed, since a simulator may redraw a start that fell on the goal.


def revealing_entries(player: EpisodePlayer, goals: Sequence[Goal]) -> tuple[str, ...]:
    """The visible entries that differ between the first goal and another. A bare array is the entry ""."""
    shapes = visible_shapes(player.env.observation_space, player.domain.hidden_keys())
    entry_of_column = np.repeat(list(shapes), [int(np.prod(shape)) for shape in shapes.values()])
    if not shapes:
        return ()

    def seen(goal: Goal, seed: int) -> np.ndarray:
        """All that an observer sees of one test episode, as (states, columns)."""
        played = player.play(goal, seed, _STEPS)
        parts = state_parts(played.states)
        rows = np.hstack([parts[key].reshape(len(parts[key]), -1) for key in shapes], dtype=np.float64)
        return rows[:-1] if played.ended else rows

    for other in goals[1:]:
        columns = _revealing_columns(seen, goals[0], other, is_position=entry_of_column == "achieved_goal")
        if columns.any():
            return tuple(dict.fromkeys(entry_of_column[columns].tolist()))
    return ()


def _revealing_columns(
    seen: Callable[[Goal, int], np.ndarray], goal: Goal, other: Goal, is_position: np.ndarray
) -> np.ndarray:
    """For each column of what is seen, whether it differs between the two goals under every seed."""
    suspects, starts = np.ones(len(is_position), bool), []
    for seed in range(_SEEDS):
        own, others = seen(goal, seed), seen(other, seed)
        difference = _difference(own, others)
        # An environment that does not repeat differs from itself too, toward one and the same goal.
        suspects &= difference > (_ABOVE_NOISE * _difference(own, seen(goal, seed)) if difference.any() else 0)
        if not suspects.any():
            return suspects
        starts.append((own[0], others[0]))
    own_starts, other_starts = map(np.array, zip(*starts, strict=True))
    if _starts_avoid_the_goal(own_starts, other_starts, is_position):
        # Episodes from different starts differ anyway. Only a column that is fixed at the start by the goal is a leak.
        suspects &= (own_starts == own_starts[0]).all(axis=0) & (own_starts[0] != other_starts[0])
    return suspects


def _starts_avoid_the_goal(own: np.ndarray, others: np.ndarray, is_position: np.ndarray) -> bool:
    """Whether the starts seem to be drawn from all places but the goal, which tells an observer next to nothing."""
    differs = own != others
    if not differs.any(axis=1).all():
        return False
    shared = {row.tobytes() for row in own} & {row.tobytes() for row in others}
    return bool(shared or differs[:, is_position].any())


def _difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean difference in each column, over the steps that both test episodes have."""
    return np.abs(one[: len(other)] - other[: len(one)]).mean(axis=0)


def revealed_in_replays(
    domain: Domain, env: gym.Env, episodes: Sequence[Trajectory], goals: Sequence[Goal]
) -> tuple[str, ...]:
    """The visible entries that differ when recorded episodes are replayed toward other goals.

    An actor gets to places that random actions do not, so this finds an entry that shows the goal only later.
    """
    keys = list(visible_shapes(env.observation_space, domain.hidden_keys()))
    findings = []
    for episode in episodes:
        other = goals[(goals.index(episode.goal) + 1) % len(goals)]
        with contextlib.suppress(UserError), console.silenced():  # These actions were not meant for the other goal.
            differing = _differing_in_replay(domain, env, episode, other, keys)
            if differing:  # An environment that does not repeat differs toward the episode's own goal too.
                differing -= _differing_in_replay(domain, env, episode, episode.goal, keys) or set()
            if differing is not None:
                findings.append(differing)
    return tuple(key for key in keys if sum(key in differing for differing in findings) > len(findings) / 2)


def _differing_in_replay(
    domain: Domain, env: gym.Env, episode: Trajectory, goal: Goal, keys: Sequence[str]
) -> set[str] | None:
    """The entries that differ while the replay is at the same position as the episode. None if it starts elsewhere."""
    assert episode.actions is not None and episode.reset_seed is not None, "only recorded episodes replay"
    player = EpisodePlayer(domain, env, list(episode.actions), ends_at_errors=True)
    played = player.play(goal, episode.reset_seed, min(len(episode) - 1, _MAX_REPLAYED_STEPS))
    count = count_states(played.states) - played.ended
    recorded, replayed = state_parts(episode.states), state_parts(played.states)
    is_same = {
        key: np.isclose(recorded[key][:count], replayed[key][:count], atol=_ROUNDING).reshape(count, -1).all(axis=1)
        for key in keys
    }
    if not all(same[0] for same in is_same.values()):
        return None
    is_in_step = np.logical_and.accumulate(is_same.get("achieved_goal", np.ones(count, bool)))
    return {key for key in keys if not is_same[key][is_in_step].all()}


def describe_leak(domain: Domain, entries: Sequence[str]) -> str:
    """A message with the cause of the leak and the fixes that apply."""
    what = "its state" if "" in entries else f"the entry {', '.join(map(repr, entries))}"
    fixes = ["leave out the wrapper that copies the goal there (env.wrappers)"] * bool(domain.wrappers)
    if "" not in entries:
        fixes.append(domain.how_to_hide(entries))
    fixes.append("show the actions alone with 'observe.channels=[actions]'")
    return (
        f"{simulator_name(domain)} gives the goal away: under the same seed and actions, {what} differs from one goal "
        f"to another, and observers see it. To prevent that, {', or '.join(fixes)}."
    )
