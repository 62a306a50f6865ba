"""Where imported tracks may lie in an environment."""

from dataclasses import dataclass

import numpy as np

from gr_runner.planning.floor import Floor


@dataclass(frozen=True, kw_only=True)
class Ground:
    """A floor, placed in the units of `Domain.position`."""

    floor: Floor
    reachable: np.ndarray
    """(cells, 2): the free cells that are connected to the starts."""
    origin: tuple[float, float] = (0.0, 0.0)
    """The position of the first cell's centre."""
    side: float = 1.0
    """The side of a cell."""
    advice: str
    """What to tell a user whose points are not on the floor."""
