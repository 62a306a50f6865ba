"""The distance between any two cells, without a field for each: hindsight replay asks for hundreds at every update.

The map is cut in two along a line of cells, and each half again, down to small boxes. A shortest path either crosses
the line or stays in one half. So it passes a cell of some line, within a box that holds both of its ends, and each
cell need only keep its distances to the lines of the boxes that it lies in.
"""

import numpy as np

from gr_runner.planning.paths import Lattice

_MAX_UNCUT_CELLS = 64

_Box = tuple[slice, slice]


class PairDistances:
    """Distances by the 8 moves. For 200 × 200 cells it takes a few seconds to build, and up to 100 MB."""

    def __init__(self, free: np.ndarray) -> None:
        self._free = free
        levels, owners, boxes = [], [], [(slice(0, free.shape[0]), slice(0, free.shape[1]))]
        while boxes:
            distances, owner, boxes = self._level(boxes)
            levels.append(distances)
            owners.append(owner)
        self._to_lines = np.concatenate(levels, axis=-1)
        """(rows, columns, cells of lines), level after level."""
        self._level_starts = np.cumsum([0, *(level.shape[-1] for level in levels[:-1])])
        self._owners = np.stack(owners, axis=-1)
        """(rows, columns, levels): the number of the box that a cell lies in."""

    def _level(self, boxes: list[_Box]) -> tuple[np.ndarray, np.ndarray, list[_Box]]:
        """Cut each box in two. Return each cell's distances to its box's line, its box's number, and the halves."""
        from scipy.sparse.csgraph import dijkstra

        owner, found, halves = np.full(self._free.shape, -1, np.int32), [], []
        for number, box in enumerate(boxes):
            free = self._free[box]
            line, its_halves = _cut(box, free)
            owner[box] = number
            halves += its_halves
            distances = dijkstra(Lattice(free).graph, indices=np.flatnonzero(line & free))
            found.append(distances.T.reshape(*free.shape, len(distances)).astype(np.float32))
        widest = max(1, *(distances.shape[-1] for distances in found))
        level = np.full((*self._free.shape, widest), np.inf, np.float32)
        for box, distances in zip(boxes, found, strict=True):
            level[box][..., : distances.shape[-1]] = distances
        return level, owner, halves

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distances between two (..., 2) arrays of cells, of which the second broadcasts. Infinite from a wall."""
        one, other = (first[..., 1], first[..., 0]), (second[..., 1], second[..., 0])
        via_lines = self._to_lines[one]
        via_lines += self._to_lines[other]  # In place: a third array of this size would cost more than the sum.
        by_level = np.minimum.reduceat(via_lines, self._level_starts, axis=-1)
        return by_level.min(axis=-1, initial=np.inf, where=self._owners[one] == self._owners[other])


def _cut(box: _Box, free: np.ndarray) -> tuple[np.ndarray, list[_Box]]:
    """The line and the two halves of a box.

    The line crosses the longer side near its middle, where the fewest cells are free. A box that is small enough is
    not cut, and all of its cells count as its line.
    """
    if free.size <= _MAX_UNCUT_CELLS:
        return np.ones(free.shape, bool), []
    axis = int(np.argmax(free.shape))
    middle = free.shape[axis] // 2
    at = min((middle, middle - 1, middle + 1), key=lambda index: free.take(index, axis).sum())
    line = np.indices(free.shape)[axis] == at
    start, stop = box[axis].start, box[axis].stop
    parts = (slice(start, start + at), slice(start + at + 1, stop))
    return line, [(part, box[1]) if axis == 0 else (box[0], part) for part in parts]
