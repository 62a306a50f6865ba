"""Which cells of a map are free, and which of them are joined."""

import functools

import numpy as np

from gr_runner.planning.paths import Lattice

Cell = tuple[int, int]
"""Column and row, from the top left."""

_MOST_CELLS_FILLED_BY_HAND = 2_500  # Importing SciPy takes longer than all other checks of a small job.


class Floor:
    def __init__(self, free: np.ndarray, lava: np.ndarray | None = None) -> None:
        """Both are (rows, columns). Lava is not free."""
        self.free, self._lava = free, lava
        self.height, self.width = free.shape
        self._lattices: dict[tuple[int, float], Lattice] = {}

    def holds(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.width and 0 <= cell[1] < self.height

    def is_free(self, cell: Cell) -> bool:
        return self.holds(cell) and bool(self.free[cell[1], cell[0]])

    def blocked_by(self, cell: Cell) -> str:
        return "is on lava" if self._lava is not None and self._lava[cell[1], cell[0]] else "is on a wall"

    def node(self, cell: Cell) -> int:
        return cell[0] + cell[1] * self.width

    def lattice(self, reach: int = 1, clearance: float = 0) -> Lattice:
        """Within `clearance` cells of a wall, a move costs more than its length: up to twice at the wall itself."""
        if (reach, clearance) not in self._lattices:
            from scipy import ndimage

            costs = None
            if clearance > 1 and not self.free.all():
                costs = 2 - np.minimum(ndimage.distance_transform_edt(self.free) / clearance, 1)
            self._lattices[reach, clearance] = Lattice(self.free, reach, costs)
        return self._lattices[reach, clearance]

    @functools.cached_property
    def _regions(self) -> np.ndarray:
        """A number for each set of joined cells, and 0 for walls. No move cuts a corner, so straight steps suffice."""
        if self.free.size <= _MOST_CELLS_FILLED_BY_HAND:
            return _flood_filled(self.free)
        from scipy import ndimage

        return ndimage.label(self.free)[0]

    def region_of(self, cell: Cell) -> int:
        return int(self._regions[cell[1], cell[0]])

    def largest_region(self) -> int:
        return int(np.bincount(self._regions[self.free]).argmax())

    def cells_of(self, region: int) -> np.ndarray:
        """(cells, 2), sorted."""
        return np.argwhere(region == self._regions.T)

    @functools.cached_property
    def nearest_free_cells(self) -> np.ndarray:
        """(rows, columns, 2): the free cell that is nearest to each cell."""
        from scipy import ndimage

        rows, columns = ndimage.distance_transform_edt(~self.free, return_distances=False, return_indices=True)
        return np.stack([columns, rows], axis=-1)

    def nearest_free(self, points: np.ndarray) -> np.ndarray:
        """The cell of each (x, y), or else a free one near it. Cell centres are at whole numbers."""
        cells = np.floor(points + 0.5).clip(0, (self.width - 1, self.height - 1)).astype(np.intp)
        if self.free[cells[..., 1], cells[..., 0]].all():
            return cells
        return self.nearest_free_cells[cells[..., 1], cells[..., 0]]

    def longest_way(self, cell: Cell) -> float:
        """About the longest shortest path in the region of `cell`: the longest from the cell farthest from it."""
        lattice = self.lattice()
        farthest = np.nan_to_num(lattice.field(self.node(cell)), posinf=0).argmax()
        return float(np.nan_to_num(lattice.field(int(farthest)), posinf=0).max())


def _flood_filled(free: np.ndarray) -> np.ndarray:
    """The same numbers as `scipy.ndimage.label` gives."""
    regions, count = np.zeros(free.shape, np.int32), 0
    cells = [(row, column) for row, column in np.argwhere(free).tolist()]
    unfilled = set(cells)
    for first in cells:
        count += first in unfilled
        frontier = [first]
        while frontier:
            row, column = cell = frontier.pop()
            if cell in unfilled:
                unfilled.remove(cell)
                regions[cell] = count
                frontier += [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
    return regions
