"""Whether the distances from every cell of a map to every goal fit in memory."""

import psutil

from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import Geometry, GridGeometry

_BYTES_PER_CELL_AND_GOAL = 8  # A float32 for the map's own moves, and one for moves at any angle.
_MAX_CELLS_TIMES_GOALS = 10**9  # That is 8 GB, and already several minutes of searching.
_BYTES_PER_FREE_CELL = 300  # In the two graphs: 24 moves, each with its end and its length.


def has_memory_for_fields(geometry: Geometry, goals: int) -> bool:
    return not isinstance(geometry, GridGeometry) or goals <= _most_goals(geometry)


def require_memory_for_fields(geometry: Geometry, goals: int, recognizer: str) -> None:
    """Refuse a cost-based recognizer before it starts to compute distances that it cannot hold."""
    if isinstance(geometry, GridGeometry) and goals > (most := _most_goals(geometry)):
        cells = geometry.grid.free.size
        gibibytes = (_graph_bytes(geometry) + cells * goals * _BYTES_PER_CELL_AND_GOAL) / 2**30
        fewer = f"at most {most:,} candidates, " if most > 1 else ""
        raise ConfigError(
            f"recognizer={recognizer} keeps the distance from every cell to every goal. For {cells:,} cells × "
            f"{goals:,} goals that takes {gibibytes:.1f} GiB, which is more than it can have here. "
            f"Use {fewer}a coarser map or recognizer=nearest_goal."
        )


def _graph_bytes(geometry: GridGeometry) -> int:
    return _BYTES_PER_FREE_CELL * int(geometry.grid.free.sum())


def _most_goals(geometry: GridGeometry) -> int:
    room = (available_memory() - _graph_bytes(geometry)) // _BYTES_PER_CELL_AND_GOAL
    return min(_MAX_CELLS_TIMES_GOALS, room) // geometry.grid.free.size


def available_memory() -> int:
    """The bytes that the machine has, or what `ulimit -v` leaves to this process."""
    process, memory = psutil.Process(), int(psutil.virtual_memory().total)
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        memory = min(memory, limit - process.memory_info().vms)
    return memory
