"""Finds paths that share a stretch of one recording.

A path's *wobble* is its second difference, the change from one move to the next. Measurement noise makes the wobble of
each recording unique. A move is *oblique* if it is far from every axis and diagonal, so that no grid has it.

A few points of each path are looked up among those of all paths. Where three in a row match, the two paths are
aligned. They share a recording in either of two cases:

- They agree over a stretch whose wobble is many times the precision of the comparison.
- They agree wherever they overlap, and that includes oblique moves. This finds the copies of smooth paths.

Neither proves anything on a network, such as roads or rails, where journeys pass through the very same points. A
network is known by its forks: journeys share a stretch and then part, which copies of one recording do not.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CONVINCING_BITS = 32  # Chance gives a stretch with this much evidence about once in 2**32 tries.
_MOST_BITS_OF_A_POINT = 6  # A cap, since honest robots that start alike share a few sharp changes of speed.
_CONVINCING_MOVES = 4  # This many shared oblique moves prove a copy.
_OFF_THE_GRID = 20  # An oblique move is this many precisions away from every axis and diagonal.
_LOOKUPS = 16  # The points looked up along each path. A shared stretch is found if it holds one of them.
_MATCHES = 8  # How many of the nearest points are tried in each lookup.
_MOST_MOVES_OF_A_GRID = 26  # A cell in three dimensions has this many neighbours.
_COMMON_MOVE_COUNT = 4  # On a grid, each move occurs in at least this many paths on average.
_LEAST_SHARE_AT_JUNCTIONS = 0.05  # In a network, more than this share of the paths fork from two or more others.

# Two points match if no coordinate differs by more than the largest of these:
_ROUNDING = 0.55  # Of the last decimal place that the path has.
_WOBBLE = 0.04  # Of the path's median wobble.
_FLOAT32 = 2e-7  # Of its largest coordinate.
_MOST_DECIMALS = 6
_MOST_ERROR_OF_DOUBLES = 1e-5

_MUCH_COARSER = 5  # A path with so many times another's precision may be that path, rounded.
_MEDIAN_WOBBLE_OF_NOISE = 1.65  # In standard deviations of independent normal errors: 0.6745 × √6.


class SharedStretches(NamedTuple):
    copies: list[tuple[int, int]]
    is_network: bool


class _Motion:
    def __init__(self, points: np.ndarray) -> None:
        wobbles = np.abs(np.diff(points, 2, axis=0))
        usual_wobble = float(np.median(wobbles)) if wobbles.size else 0.0
        self.points = points
        self.precision = max(rounding_error(points), _WOBBLE * usual_wobble)  # How far matching points may differ.
        self.noise = usual_wobble / _MEDIAN_WOBBLE_OF_NOISE  # The deviation of errors that would explain the wobble.

        # How unlikely a match of each point is by chance, in bits: log₂ of its wobble in units of the path's least
        # wobble. On a grid that unit is a whole cell.
        unit = max(2 * self.precision, wobbles[wobbles > self.precision / 2].min(initial=np.inf))
        self.evidence = np.pad(np.log2(np.maximum(wobbles / unit, 1)).sum(axis=1).clip(max=_MOST_BITS_OF_A_POINT), 1)

        # Whether the move to each point is oblique. The first and the last point never count.
        sizes = np.abs(np.diff(points[:-1], axis=0))
        off_the_grid = np.minimum(sizes, sizes.max(axis=1, keepdims=True, initial=0) - sizes).max(axis=1, initial=0)
        self.is_oblique = np.pad(off_the_grid > _OFF_THE_GRID * self.precision, 1)

    def steps_to_look_up(self, finest_precision: float) -> list[int]:
        """Picks points that carry evidence; none if a match with this path could prove nothing."""
        if self.evidence.sum() >= _CONVINCING_BITS or self.is_oblique.sum() >= _CONVINCING_MOVES:
            steps = np.flatnonzero((self.evidence > 0) | self.is_oblique)
        elif self.precision > _MUCH_COARSER * finest_precision:  # It may be a finer path, rounded.
            steps = np.arange(1, len(self.points) - 1)
        else:
            return []
        return list(steps[np.linspace(0, len(steps) - 1, min(len(steps), _LOOKUPS)).astype(int)])

    def is_copy_of(self, other: "_Motion", step: int, other_step: int, stride: int) -> bool:
        """Tests the alignment in which `step` matches `other_step`, and one step here is `stride` steps there."""
        steps_there = other_step + stride * (np.arange(len(self.points)) - step)
        overlaps = (steps_there >= 0) & (steps_there < len(other.points))
        gaps = np.abs(self.points - other.points.take(steps_there, axis=0, mode="clip")).max(axis=1)
        agrees = overlaps & (gaps <= self.precision)
        breaks = np.cumsum(~agrees)
        in_stretch = agrees & (breaks == breaks[step])
        bits = self.evidence[in_stretch].sum()
        if self.precision > _MUCH_COARSER * other.precision and other.noise:
            chance_of_a_match = math.erf(self.precision / (2 * other.noise))  # Of one coordinate.
            bits = max(bits, -math.log2(chance_of_a_match) * self.points[in_stretch].size)
        # A smooth path may honestly be walked back. The last state is in no view, and may be padding.
        agrees_throughout = stride > 0 and agrees[overlaps][:-1].all()
        return bool(
            bits >= _CONVINCING_BITS or (agrees_throughout and self.is_oblique[agrees].sum() >= _CONVINCING_MOVES)
        )

    def forks_from(self, other: "_Motion", step: int, stride: int) -> bool:
        """Whether the two share an exact move at this step, though they begin or end away from each other's path."""
        if not self.is_oblique[step]:
            return False
        ends = (0, -1) if stride > 0 else (-1, 0)
        return any(
            self._is_far_from(other.points[other_end]) and other._is_far_from(self.points[end])
            for end, other_end in zip((0, -1), ends, strict=True)
        )

    def _is_far_from(self, point: np.ndarray) -> bool:
        usual_move = np.linalg.norm(np.diff(self.points, axis=0), axis=1).mean()
        return bool(np.linalg.norm(self.points - point, axis=1).min() > usual_move)


def shared_stretches(paths: Sequence[np.ndarray]) -> SharedStretches:
    """Finds the pairs of copies among arrays (points, coordinates). One of a pair may be thinned or reversed."""
    if _lie_on_a_grid(paths):
        return SharedStretches([], False)
    motions = [_Motion(path) for path in paths]
    precisions = np.array([motion.precision for motion in motions])
    finest = precisions.min()
    lookups = [(own, step) for own, motion in enumerate(motions) for step in motion.steps_to_look_up(finest)]
    if not lookups:
        return SharedStretches([], False)
    copies: set[tuple[int, int]] = set()
    forks: set[tuple[int, int]] = set()
    for own, step, other, other_step, stride in _alignments(paths, precisions, *np.transpose(lookups)):
        pair = (min(own, other), max(own, other))
        if pair not in copies and motions[own].is_copy_of(motions[other], step, other_step, stride):
            copies.add(pair)
        if pair not in forks and motions[own].forks_from(motions[other], step, stride):
            forks.add(pair)
    at_junctions = sum(count > 1 for count in Counter(path for pair in forks for path in pair).values())
    is_network = at_junctions > _LEAST_SHARE_AT_JUNCTIONS * len(paths)
    return SharedStretches([] if is_network else sorted(copies), is_network)


def _lie_on_a_grid(paths: Sequence[np.ndarray]) -> bool:
    """Whether all the paths are made of the same few moves, as on a grid of any shape and slant."""
    moves = [np.diff(path, axis=0)[:: max(1, len(path) // _LOOKUPS)] for path in paths]
    sizes = np.abs(np.concatenate(moves)).max(axis=1, initial=0)
    unit = np.median(sizes[sizes > 0]) if sizes.any() else 1
    kinds = [set(map(tuple, (its_moves / unit).round(3).tolist())) for its_moves in moves]
    return len(set().union(*kinds)) <= min(_MOST_MOVES_OF_A_GRID, sum(map(len, kinds)) / _COMMON_MOVE_COUNT)


def rounding_error(path: np.ndarray) -> float:
    """The largest error of a coordinate, from the decimals that the path has, or else from its floats."""
    least = _FLOAT32 * np.abs(path).max(initial=0)
    if not np.array_equal(path, path.astype(np.float32)):  # For doubles, as in UTM, float32's error is metres.
        least = min(least, _MOST_ERROR_OF_DOUBLES)
    places = 10.0 ** -np.arange(_MOST_DECIMALS + 1)[:, None]
    is_rounded_to = np.abs(path.ravel() - (path.ravel() / places).round() * places).max(axis=1, initial=0) <= least
    return float(max(least, _ROUNDING * places[is_rounded_to].max(initial=0)))


def _alignments(
    paths: Sequence[np.ndarray], precisions: np.ndarray, owners: np.ndarray, steps: np.ndarray
) -> list[list[int]]:
    """Looks up `steps` of the paths `owners`. Returns rows (path, step, other path, its step, its stride)."""
    from scipy.spatial import KDTree  # Slow to import.

    points, lengths = np.concatenate(paths), [len(path) for path in paths]
    starts, path_of = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(paths)), lengths)
    tree, asked, precision = KDTree(points), starts[owners] + steps, precisions[owners]

    def matches(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nearest points, and the path of each, which is -1 if the point does not match."""
        gaps, nearest = tree.query(points[places], k=range(1, min(_MATCHES, len(points)) + 1), p=np.inf)
        is_match = (gaps <= precision[:, None]) & (path_of[nearest] != owners[:, None])
        return nearest, np.where(is_match, path_of[nearest], -1)

    # The point and its successor must match in one other path, which gives the stride. Its predecessor confirms it.
    (here, others), (after, others_after) = matches(asked), matches(asked + 1)
    lookup, first, second = np.nonzero((others[:, :, None] == others_after[:, None]) & (others[:, :, None] >= 0))
    other, place = others[lookup, first], here[lookup, first]
    stride = after[lookup, second] - place
    before = (place - stride).clip(0, len(points) - 1)
    is_aligned = (stride != 0) & (np.abs(points[before] - points[asked[lookup] - 1]).max(axis=1) <= precision[lookup])
    rows = np.column_stack([owners[lookup], steps[lookup], other, place - starts[other], stride])
    return list(rows[is_aligned].tolist())
