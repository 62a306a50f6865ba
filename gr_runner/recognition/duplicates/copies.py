"""Groups the episodes that are copies of one recording.

A copy may have another name, subject or times, so paths are compared. But honest episodes can be alike too: a grid has
few short paths, and a simulator without noise repeats itself. So a likeness counts only if chance cannot explain it:

- Simulated episodes with different reset seeds are never copies. With the same seed, they are copies if they share
  their path, or a start that no other seed has.
- Other episodes are copies if they share a stretch of measured motion, even rounded, thinned or reversed (`stretches`).
- They are copies if one is the other, moved or with a little noise added (`versions`).
- They are copies if their whole paths are equal, unless that is a plain or common path on a grid or a network.

The cases of an event log have no paths, and `cases` compares them.
"""

import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.recognition.duplicates.cases import copy_keys, is_log, shared_cases
from gr_runner.recognition.duplicates.stretches import shared_stretches
from gr_runner.recognition.duplicates.versions import versions_of_recordings
from gr_runner.tools.files import json_digest
from gr_runner.types import Goal, Trajectory, state_matrix

_COMPARED_COLUMNS = 3
_COMMON_PATH_COUNT = 5  # On a grid, a path that this many episodes take is a habit, and not a copy.
_PATTERN_MOVES, _IRREGULAR_PATTERNS = 4, 12  # A path is irregular if it has 12 different runs of 4 moves.
_MOVE_DECIMALS = 6
_MANY_PATHS, _NEARLY_ALL = 8, 0.75  # A whole set is a copy if this many paths, and this share of them, are repeated.

Pair = tuple[int, int]
_Found = TypeVar("_Found", np.ndarray, dict[int, int])


class PathSummary(NamedTuple):
    """The parts of an episode that are compared."""

    points: np.ndarray  # The few columns of its states that vary most.
    whole: bytes  # A digest of all its states. The next three are digests of parts of them.
    start: bytes
    first_half: bytes
    second_half: bytes
    goal: Goal | None
    reset_seed: int | None
    name: tuple[str, str | None] | None  # With its subject. Equal paths that share both are copies, even on a grid.


def read_paths(*datasets: Dataset) -> list[PathSummary]:
    """Summarises every episode of the datasets, in order."""
    spread = state_matrix(datasets[0].trajectory(0).states).std(axis=0)
    columns = np.sort(np.argsort(-spread, kind="stable")[:_COMPARED_COLUMNS])
    return [_summary(trajectory, columns) for dataset in datasets for trajectory in dataset]


def _summary(trajectory: Trajectory, columns: np.ndarray) -> PathSummary:
    states = state_matrix(trajectory.states)
    points = states[:, columns].astype(np.float64)
    if not trajectory.has_states and trajectory.actions is not None:
        states = state_matrix(trajectory.actions)  # Their running sum stands in for a path.
        points = states[:, :_COMPARED_COLUMNS].astype(np.float64).cumsum(axis=0)
    states, middle = states.astype(np.float32) + 0.0, len(states) // 2  # Adding 0.0 gives -0.0 the bytes of 0.0.
    whole, start, first_half, second_half = (
        hashlib.sha256(rows.tobytes()).digest() for rows in (states, states[:1], states[: middle + 1], states[middle:])
    )
    name = None if trajectory.name is None else (trajectory.name, trajectory.subject)
    return PathSummary(points, whole, start, first_half, second_half, trajectory.goal, trajectory.reset_seed, name)


def copy_groups(paths: Sequence[PathSummary]) -> np.ndarray:
    """Returns a number for each episode, which it shares with its copies, and with the copies of those."""
    pairs = _copies_by_seed(paths) + _pairs_with_equal(path.name and (path.name, path.whole) for path in paths)
    seeds = [path.reset_seed for path in paths]
    if None in seeds or len(set(seeds)) < len(seeds):
        pairs += _copies_by_path(paths)
    pairs = [(a, b) for a, b in pairs if None in (seeds[a], seeds[b]) or seeds[a] == seeds[b]]
    return _connected_groups(len(paths), pairs)


def _remembered(search: Callable[..., _Found]) -> Callable[..., _Found]:
    """Searches datasets of the same content only once. That takes seconds, and every job of a sweep asks for it."""
    found: dict[str, _Found] = {}

    @functools.wraps(search)
    def remembering(*datasets: Dataset) -> _Found:
        # The problems of a dataset share its digest, and differ in their lists of episodes.
        key = json_digest([[dataset.digest, dataset.episodes] for dataset in datasets])
        if key not in found:
            found[key] = search(*datasets)
        return found[key].copy()

    return remembering


@_remembered
def copy_groups_in(dataset: Dataset) -> np.ndarray:
    """Like `copy_groups`, but skips reading the states if every episode has a reset seed of its own."""
    if len({row.get("reset_seed") for row in dataset.episodes} - {None}) == len(dataset):
        return np.arange(len(dataset))
    if is_log(dataset):
        return _connected_groups(len(dataset), _pairs_with_equal(copy_keys(dataset)))
    return copy_groups(read_paths(dataset))


@_remembered
def copies_across(scored: Dataset, training: Dataset) -> dict[int, int]:
    """For each episode to score that has a copy in `training`, the number of that copy."""
    if is_log(scored) and is_log(training):
        return shared_cases(scored, training)
    to_score, to_learn = np.split(_groups_across(read_paths(scored, training), len(scored)), [len(scored)])
    first_in = {group: episode for episode, group in reversed(list(enumerate(to_learn.tolist())))}
    return {episode: first_in[group] for episode, group in enumerate(to_score.tolist()) if group in first_in}


def _groups_across(paths: Sequence[PathSummary], first_count: int) -> np.ndarray:
    """Like `copy_groups`, for two sets of which the first has `first_count` paths.

    If one set holds every path of the other, chance cannot explain that even on a grid, so equal paths are copies.
    """
    if any(path.reset_seed is None for path in paths):
        for keys in _roundings(paths):
            first, second = Counter(keys[:first_count]), Counter(keys[first_count:])
            smaller, larger = sorted((first, second), key=Counter.total)
            if first == second or (smaller <= larger and list(smaller.values()).count(1) >= _MANY_PATHS):
                return _connected_groups(len(paths), _pairs_with_equal(keys))
    return copy_groups(paths)


def _roundings(paths: Sequence[PathSummary]) -> Iterator[list[bytes]]:
    """Yields lists with a key for each path: first exact, and then at each rounding that only some paths have had."""
    yield [path.whole for path in paths]
    for decimals in (2, 1, 0):
        rounded = [path.points.round(decimals) + 0.0 for path in paths]
        if len({np.array_equal(path.points, points) for path, points in zip(paths, rounded, strict=True)}) == 2:
            yield [points.tobytes() for points in rounded]


def fold_groups(subjects: Sequence[str | None], copies: Sequence[int]) -> np.ndarray:
    """Returns a number for each episode, which it shares with the episodes of its subject and with its copies."""
    by_subject = _pairs_with_equal(subject or None for subject in subjects)
    return _connected_groups(len(subjects), by_subject + _pairs_with_equal(copies))


def _connected_groups(count: int, pairs: Sequence[Pair]) -> np.ndarray:
    """Numbers the groups that these pairs join, from 0 in the order of appearance."""
    if not pairs:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph  # Slow to import.

    graph = coo_array((np.ones(len(pairs)), np.transpose(pairs).tolist()), shape=(count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def _pairs_with_equal(keys: Iterable[Hashable | None]) -> list[Pair]:
    """Pairs each episode with the first one that has the same key. A key of None matches nothing."""
    first_with: dict[Hashable, int] = {}
    pairs = [(first_with.setdefault(key, episode), episode) for episode, key in enumerate(keys) if key is not None]
    return [(first, episode) for first, episode in pairs if first != episode]


def _copies_by_seed(paths: Sequence[PathSummary]) -> list[Pair]:
    """Simulated episodes with one reset seed are copies if their paths are equal, or if they share a random start.

    A learner could tell the goal from such a start, even where another actor played the episode.
    """
    seeds_at = defaultdict(set)
    for path in paths:
        seeds_at[path.start].add(path.reset_seed)
    is_random = {start: len(seeds) == 1 and len(seeds_at) > 1 for start, seeds in seeds_at.items()}
    return _pairs_with_equal(
        None if path.reset_seed is None else (path.reset_seed, path.start if is_random[path.start] else path.whole)
        for path in paths
    )


def _copies_by_path(paths: Sequence[PathSummary]) -> list[Pair]:
    distinct = list({path.whole: episode for episode, path in enumerate(paths)}.values())
    points, goals = [paths[episode].points for episode in distinct], [paths[episode].goal for episode in distinct]
    stretches = shared_stretches(points)
    versions = [] if stretches.is_network else versions_of_recordings(points, goals)
    pairs = [(distinct[one], distinct[other]) for one, other in (*stretches.copies, *versions)]
    copied = {paths[episode].whole for pair in pairs for episode in pair}
    copied |= _repeated_beyond_chance(paths, stretches.is_network)
    return pairs + _pairs_with_equal(path.whole if path.whole in copied else None for path in paths)


def _repeated_beyond_chance(paths: Sequence[PathSummary], is_network: bool) -> set[bytes]:
    """The digests of the whole paths that occur more often than honest episodes would take them."""
    counts, distinct = Counter(path.whole for path in paths), {path.whole: path for path in paths}
    paths_to = Counter(goal for goal, _ in {(path.goal, path.whole) for path in paths})
    # An actor without noise takes one path to each goal, every time.
    only_paths = {path.whole for path in paths if paths_to[path.goal] == 1 and counts[path.whole] > 2}
    repeated = {whole for whole, count in counts.items() if count > 1} - only_paths
    # Chance repeats some paths more than others. If nearly all occur equally often, the whole set was stored again.
    ((usual_count, paths_with_it),) = Counter(counts.values()).most_common(1)
    if not repeated or (usual_count > 1 and paths_with_it >= max(_MANY_PATHS, _NEARLY_ALL * len(distinct))):
        return repeated
    moves = {
        whole: list(map(bytes, np.diff(path.points, axis=0).round(_MOVE_DECIMALS) + 0.0))
        for whole, path in distinct.items()
    }
    paths_with_move = Counter(move for its_moves in moves.values() for move in set(its_moves))
    paths_with_half = Counter(half for path in distinct.values() for half in {path.first_half, path.second_half})

    def is_by_chance(path: PathSummary) -> bool:
        """Whether the path follows a network's routes, or is a common or a regular path on a grid."""
        its_moves = moves[path.whole]
        shared_moves = sum(paths_with_move[move] > 1 for move in its_moves)
        if is_network and shared_moves > len(its_moves) / 4:
            return True
        is_on_a_grid = (path.points == path.points.round()).all() or shared_moves == len(its_moves)
        patterns = {tuple(its_moves[n : n + _PATTERN_MOVES]) for n in range(len(its_moves) - _PATTERN_MOVES + 1)}
        has_branches = max(paths_with_half[path.first_half], paths_with_half[path.second_half]) > 1
        is_common = has_branches or counts[path.whole] >= _COMMON_PATH_COUNT
        return bool(is_on_a_grid and (is_common or len(patterns) < _IRREGULAR_PATTERNS))

    return {whole for whole in repeated if not is_by_chance(distinct[whole])}
