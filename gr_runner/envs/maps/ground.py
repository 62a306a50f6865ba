"""Where imported tracks may lie in an environment."""

from dataclasses import dataclass

import numpy as np

from gr_runner.planning.floor import Floor


@dataclass(frozen=True, kw_only=True)
class Ground:
    floor: Floor
    reachable: np.ndarray
    """(cells, 2): the free cells that are joined to the goals."""
    origin: tuple[float, float] = (0.0, 0.0)
    """The position of the first cell's centre."""
    side: float = 1.0
    advice: str
    """For a user whose points are not on it."""
