"""Shortest paths on a graph of cells, by SciPy's Dijkstra.

A field is an array that holds every node's distance to one target.
"""

import math
from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_CACHED_BYTES = 2**28

Move = tuple[int, int]
"""Columns to the right, and rows down."""


class ShortestPaths:
    """The fields of a graph whose nodes are the flat indices of an array of this `shape`."""

    def __init__(self, backward: "csr_array", shape: tuple[int, ...]) -> None:
        """`backward` has an edge from each node to those that lead to it."""
        self.graph, self.shape = backward, shape
        self._fields: OrderedDict[tuple[int, ...], np.ndarray] = OrderedDict()

    def field(self, *targets: int) -> np.ndarray:
        """Every node's distance to the nearest target; infinite where there is no path. Recent fields are cached."""
        if targets in self._fields:
            self._fields.move_to_end(targets)
            return self._fields[targets]
        from scipy.sparse.csgraph import dijkstra

        field = dijkstra(self.graph, indices=targets, min_only=True).reshape(self.shape)
        field.flags.writeable = False
        self._fields[targets] = field
        if len(self._fields) * field.nbytes > _MAX_CACHED_BYTES:
            self._fields.popitem(last=False)
        return field


def moves_within(reach: int) -> list[Move]:
    """The moves, clockwise from the right: 8, 16 or 32 for a reach of 1, 2 or 3 cells.

    A path of them is at most 8.2%, 2.7% or 1.3% longer than the straight line.
    """
    span = range(-reach, reach + 1)
    moves = [(x, y) for x in span for y in span if math.gcd(x, y) == 1]
    return sorted(moves, key=lambda move: math.atan2(move[1], move[0]) % math.tau)


class Lattice(ShortestPaths):
    """The free cells of a (rows, columns) array. A move needs every cell that it touches free, even at a corner."""

    def __init__(self, free: np.ndarray, reach: int = 1, cell_costs: np.ndarray | None = None) -> None:
        """With `cell_costs`, a field counts each move's length times the mean cost of its two ends."""
        from scipy.sparse import csr_array

        self.moves = moves_within(reach)
        self.move_lengths = [math.hypot(*move) for move in self.moves]
        self.offsets = [x + y * free.shape[1] for x, y in self.moves]
        """What each move adds to a node's number."""
        self.allowed = np.stack([_allowed(free, move).ravel() for move in self.moves], axis=1)
        """(nodes, moves): whether each move can be made from each node."""
        ends = (np.arange(free.size, dtype=np.int32)[:, None] + np.array(self.offsets, np.int32))[self.allowed]
        lengths = np.broadcast_to(self.move_lengths, self.allowed.shape)[self.allowed]
        if cell_costs is not None:
            lengths *= (cell_costs.ravel().repeat(self.allowed.sum(axis=1)) + cell_costs.ravel()[ends]) / 2
        first_edges = np.concatenate([[0], self.allowed.sum(axis=1).cumsum()]).astype(np.int32)
        super().__init__(csr_array((lengths, ends, first_edges), shape=(free.size, free.size)), free.shape)

    def lengths_by_move(self, node: int, field: np.ndarray) -> list[float]:
        """For each move, the length of the shortest path that begins with it; infinite if it is not allowed."""
        onward = field.item  # In plain Python: NumPy's calls cost more than they save on so few numbers.
        moves = zip(self.allowed[node].tolist(), self.move_lengths, self.offsets, strict=True)
        return [length + onward(node + offset) if allowed else math.inf for allowed, length, offset in moves]


def _allowed(free: np.ndarray, move: Move) -> np.ndarray:
    """(rows, columns): whether the move can be made from each cell."""
    right, down = move
    margin, (rows, columns) = max(abs(right), abs(down)), free.shape
    padded, allowed = np.pad(free, margin), free.copy()
    for x in range(min(0, right), max(0, right) + 1):
        for y in range(min(0, down), max(0, down) + 1):
            is_touched = 2 * abs(x * down - y * right) <= abs(right) + abs(down)
            if is_touched:
                allowed &= padded[margin + y : margin + y + rows, margin + x : margin + x + columns]
    return allowed


HEADINGS: tuple[Move, ...] = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""The directions that a MiniGrid agent can face, in the order of its right turns."""


def with_turns(free: np.ndarray) -> ShortestPaths:
    """A graph whose nodes are (heading, row, column). A step turns left, turns right, or goes one cell ahead."""
    from scipy.sparse import csr_array

    nodes = np.arange(len(HEADINGS) * free.size, dtype=np.int32).reshape(len(HEADINGS), *free.shape)
    sources, ends = [], []
    for heading, move in enumerate(HEADINGS):
        for turn in (-1, 1):
            sources.append(nodes[heading][free])
            ends.append(nodes[(heading + turn) % len(HEADINGS)][free])
        sources.append(nodes[heading][_allowed(free, move)])
        ends.append(sources[-1] + move[0] + move[1] * free.shape[1])
    backward = (np.concatenate(ends), np.concatenate(sources))
    return ShortestPaths(csr_array((np.ones(len(backward[0])), backward), shape=(nodes.size,) * 2), nodes.shape)
