"""An occupancy grid: which cells are free, and which of them are connected."""

import functools

import numpy as np
from scipy import ndimage

from gr_runner.planning.paths import Lattice

Cell = tuple[int, int]
"""Column and row, from the top left."""


class OccupancyGrid:
    """`free` and `lava` are boolean arrays of (rows, columns). Lava is not free."""

    def __init__(self, free: np.ndarray, lava: np.ndarray | None = None) -> None:
        self.free, self._lava = free, lava
        self.height, self.width = free.shape
        self._lattices: dict[tuple[int, float], Lattice] = {}

    def contains(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.width and 0 <= cell[1] < self.height

    def is_free(self, cell: Cell) -> bool:
        return self.contains(cell) and bool(self.free[cell[1], cell[0]])

    def is_lava(self, cell: Cell) -> bool:
        return self._lava is not None and bool(self._lava[cell[1], cell[0]])

    def node(self, cell: Cell) -> int:
        """The cell's number in a lattice."""
        return cell[0] + cell[1] * self.width

    def lattice(self, reach: int = 1, clearance: float = 0) -> Lattice:
        """Within `clearance` cells of a wall, a move costs more than its length: up to twice at the wall itself."""
        if (reach, clearance) not in self._lattices:
            costs = None
            if clearance > 1 and not self.free.all():
                costs = 2 - np.minimum(ndimage.distance_transform_edt(self.free) / clearance, 1)
            self._lattices[reach, clearance] = Lattice(self.free, reach, costs)
        return self._lattices[reach, clearance]

    @functools.cached_property
    def regions(self) -> np.ndarray:
        """A number for each set of connected cells, and 0 for walls. No move cuts a corner, so diagonals add none."""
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
        rows, columns = ndimage.distance_transform_edt(~self.free, return_distances=False, return_indices=True)
        return np.stack([columns, rows], axis=-1)

    def nearest_free(self, points: np.ndarray) -> np.ndarray:
        """The cell of each (x, y), or else the nearest free one. Cell centres are at whole numbers."""
        cells = np.floor(points + 0.5).clip(0, (self.width - 1, self.height - 1)).astype(np.intp)
        if self.free[cells[..., 1], cells[..., 0]].all():
            return cells
        return self.nearest_free_cells[cells[..., 1], cells[..., 0]]
