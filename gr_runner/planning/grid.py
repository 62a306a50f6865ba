"""An occupancy grid: which cells are free, and which of them are connected."""

import functools

import numpy as np

from gr_runner.planning.paths import Lattice

Cell = tuple[int, int]
"""Column and row, from the top left."""

_MAX_CELLS_WITHOUT_SCIPY = 2_500


class OccupancyGrid:
    """`free` and `lava` are boolean arrays of (rows, columns). Lava is not free."""

    def __init__(self, free: np.ndarray, lava: np.ndarray | None = None) -> None:
        self.free, self.lava = free, np.zeros_like(free) if lava is None else lava
        self.height, self.width = free.shape
        self._lattices: dict[tuple[int, float], Lattice] = {}

    def contains(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.width and 0 <= cell[1] < self.height

    def is_free(self, cell: Cell) -> bool:
        return self.contains(cell) and bool(self.free[cell[1], cell[0]])

    def is_lava(self, cell: Cell) -> bool:
        return bool(self.lava[cell[1], cell[0]])

    def node(self, cell: Cell) -> int:
        """The cell's number in a lattice."""
        return cell[0] + cell[1] * self.width

    def lattice(self, reach: int = 1, clearance: float = 0) -> Lattice:
        """The graph of the moves that go at most `reach` cells along each axis.

        Within `clearance` cells of a wall, a move costs more than its length: up to twice at the wall itself.
        """
        if (reach, clearance) not in self._lattices:
            costs = None
            if clearance > 1 and not self.free.all():
                from scipy import ndimage

                costs = 2 - np.minimum(ndimage.distance_transform_edt(self.free) / clearance, 1)
            self._lattices[reach, clearance] = Lattice(self.free, reach, costs)
        return self._lattices[reach, clearance]

    @functools.cached_property
    def regions(self) -> np.ndarray:
        """A number for each set of connected cells, and 0 for walls. No move cuts a corner, so diagonals add none."""
        if self.free.size <= _MAX_CELLS_WITHOUT_SCIPY:  # Every dry run on a maze gets here.
            return _flood_filled(self.free)
        from scipy import ndimage

        return ndimage.label(self.free)[0]

    def region_of(self, cell: Cell) -> int:
        return int(self.regions[cell[1], cell[0]])

    def largest_region(self) -> int:
        return int(np.bincount(self.regions[self.free]).argmax())

    def cells_of(self, region: int) -> np.ndarray:
        """The region's cells as a sorted array of (cells, 2)."""
        return np.argwhere(region == self.regions.T)

    @functools.cached_property
    def nearest_free_cells(self) -> np.ndarray:
        """(rows, columns, 2): the free cell that is nearest to each cell."""
        from scipy import ndimage

        rows, columns = ndimage.distance_transform_edt(~self.free, return_distances=False, return_indices=True)
        return np.stack([columns, rows], axis=-1)

    def nearest_free(self, points: np.ndarray) -> np.ndarray:
        """The cell of each (x, y), or else the nearest free one. Cell centres are at whole numbers."""
        cells = np.floor(points + 0.5).clip(0, (self.width - 1, self.height - 1)).astype(np.intp)
        if self.free[cells[..., 1], cells[..., 0]].all():
            return cells
        return self.nearest_free_cells[cells[..., 1], cells[..., 0]]


def _flood_filled(free: np.ndarray) -> np.ndarray:
    """The same region numbers as `scipy.ndimage.label` gives."""
    regions, count = np.zeros(free.shape, np.int32), 0
    unfilled = {(row, column) for row, column in np.argwhere(free).tolist()}
    while unfilled:
        frontier, count = [min(unfilled)], count + 1
        while frontier:
            row, column = cell = frontier.pop()
            if cell in unfilled:
                unfilled.remove(cell)
                regions[cell] = count
                frontier += [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
    return regions
