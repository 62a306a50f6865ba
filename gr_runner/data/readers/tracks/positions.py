"""Brings positions into the coordinates of the goals, and onto the floor of a map.

Degrees are projected, units of length are converted, and a point that lies a little inside a wall is moved out.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from gr_runner.config.table_columns import AXES, DEGREES
from gr_runner.data.readers.goals import ReferenceFrame
from gr_runner.data.readers.tables.numbers import NAME_THE_MARK, may_all_be_thousands, read_numbers
from gr_runner.data.readers.tables.table import Record, first_record, path_of
from gr_runner.envs.capabilities import FreeSpace
from gr_runner.errors import UserError

_MICROMETRES = {"µm": 1, "mm": 10**3, "cm": 10**4, "m": 10**6, "km": 10**9, "in": 25_400, "ft": 304_800, "yd": 914_400}
_SUSPECT_RATIO = 100  # Two sizes or distances that should be alike are refused if they differ by more.
_SUSPECT_UNIT_RATIO = 30  # The same where a unit may differ. Centimetres beside metres give about 100.
_FAR_METRES = 100_000  # Tracks this far from the goals are checked for swapped longitude and latitude.
_DECIMALS = 6  # Of a metre or a degree. Beyond them, versions and builds of PROJ may differ.
# How far from a free cell's edge a point may lie, and still be moved there.
_DEPTH_IN_CELLS = 2
_DEPTH_AS_SHARE = 0.02  # Of the map's longer side, where that is more.
_MARGIN_IN_CELLS = 1  # Beyond the map's edge.


def frame_of(goals: pd.DataFrame, decimal: str | None) -> ReferenceFrame:
    """The coordinates that a table of goals sets: its unit, or for degrees the centre of the projection."""
    if "lon" not in goals:
        largest = float(np.abs(_lengths(goals, AXES[:2], unit_of(goals), decimal)).max())
        return ReferenceFrame(unit_of(goals), None, largest, may_all_be_thousands(goals))
    # The mean of the directions from the Earth's centre, which holds across the antimeridian and at the poles.
    lon, lat = np.radians(_degrees(goals)).T
    x, y, z = np.mean([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
    centre = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(_DECIMALS).tolist()
    return ReferenceFrame("m", (centre[0], centre[1]))


def unit_of(table: pd.DataFrame) -> str:
    """The first unit that a heading of x or y names. Empty if none does."""
    units = (info.units.get(axis) for info in table["file_info"].unique() for axis in AXES[:2])
    return str(next(filter(None, units), ""))


def read_positions(table: pd.DataFrame, frame: ReferenceFrame, size: int, decimal: str | None) -> np.ndarray:
    """Returns (rows, size), in the goals' frame."""
    if ("lon" in table) != (frame.centre is not None):
        tracks, goals = ("x and y", "lon and lat") if frame.centre else ("lon and lat", "x and y")
        raise UserError(
            f"{path_of(table)}: the tracks have {tracks}, and the goals have {goals}. "
            "Both must be in degrees, or neither: give data.goals the same headings as the tracks."
        )
    if frame.centre is None:
        positions = _lengths(table, AXES[:size], frame.unit or unit_of(table), decimal)
        _check_scale(table, float(np.abs(positions[:, :2]).max()), frame, decimal)
        return positions
    plane = _projected(degrees := _degrees(table), frame.centre)
    distance = np.median(np.linalg.norm(plane, axis=1))
    if distance >= _FAR_METRES and np.abs(degrees[:, 0]).max() <= 90:
        swapped = _projected(degrees[:, ::-1], frame.centre)
        if distance > _SUSPECT_RATIO * np.median(np.linalg.norm(swapped, axis=1)):
            raise UserError(
                f"The tracks in {path_of(table)} lie {distance / 1000:,.0f} km from the goals, and would lie among "
                "them with lon and lat swapped. Check the headings of both files."
            )
    return plane if size == 2 else np.hstack([plane, _lengths(table, AXES[2:], frame.unit, decimal)])


def _check_scale(table: pd.DataFrame, largest: float, frame: ReferenceFrame, decimal: str | None) -> None:
    """Where one file leaves its unit or its decimal mark open, its numbers must be of the same size as the other's."""
    if not frame.largest or not largest:
        return
    ratio = max(largest / frame.largest, frame.largest / largest)
    sizes = f"The tracks in {path_of(table)} reach {largest:g}, and the goals {frame.largest:g}"
    smaller_may_be_thousands = frame.may_be_thousands if frame.largest < largest else may_all_be_thousands(table)
    if ratio > _SUSPECT_RATIO and smaller_may_be_thousands and decimal is None:
        raise UserError(f"{sizes}: the points in one of the files may group thousands. {NAME_THE_MARK}")
    if ratio > _SUSPECT_UNIT_RATIO and bool(frame.unit) != bool(unit_of(table)):
        raise UserError(f"{sizes}, but only one of the files names its unit. Name it in both headers, as in x (m).")


def _projected(degrees: np.ndarray, centre: tuple[float, float]) -> np.ndarray:
    """Metres east and north. In the azimuthal equidistant projection, distances from the centre are exact."""
    import pyproj

    project = pyproj.Proj(proj="aeqd", lon_0=centre[0], lat_0=centre[1], ellps="WGS84")
    return np.column_stack(project(degrees[:, 0].tolist(), degrees[:, 1].tolist())).round(_DECIMALS) + 0.0


def _lengths(table: pd.DataFrame, axes: tuple[str, ...], wanted_unit: str, decimal: str | None) -> np.ndarray:
    values = read_numbers(table, axes, decimal)
    file_of_row, infos = table["file_info"].factorize()
    for file, info in enumerate(infos):
        for column, axis in enumerate(axes):
            if (unit := info.units.get(axis) or wanted_unit) == wanted_unit:
                continue
            rows = np.flatnonzero(file_of_row == file)
            if not {unit, wanted_unit} <= _MICROMETRES.keys():  # Pixels and cells have no length.
                problem = f"{axis} is in {unit}, and the goals or other points are in {wanted_unit or 'no named unit'}"
                raise Record(table, rows[0]).error(f"{problem}. Give all in one unit.")
            ratio = Fraction(_MICROMETRES[unit], _MICROMETRES[wanted_unit])
            values[rows, column] = values[rows, column] * ratio.numerator / ratio.denominator
    return values


def _degrees(table: pd.DataFrame) -> np.ndarray:
    """Degrees have no thousands, so either mark is the decimal one."""
    table = table.assign(**{role: table[role].str.replace(",", ".") for role in DEGREES})
    degrees = read_numbers(table, DEGREES, "point")
    for role, word, is_outside in zip(DEGREES, ("longitude", "latitude"), (np.abs(degrees) > (360, 90)).T, strict=True):
        if row := first_record(table, is_outside):
            fix = "Check that lon and lat are not swapped, and head columns of metres x and y."
            raise row.error(f"{role} = {row[role]!r} is no {word} in degrees. {fix}")
    return degrees


@dataclass(frozen=True)
class Placement:
    """Each array has a row for each point."""

    positions: np.ndarray
    is_moved: np.ndarray
    is_cut_off: np.ndarray
    """Whether the point is on floor from which no way leads to a goal."""
    misplaced: dict[str, np.ndarray]
    """Which points are too far from the floor to be moved, by the words for where they lie."""


def place_on_floor(free_space: FreeSpace, goals: np.ndarray, positions: np.ndarray) -> Placement:
    """A point in a wall goes to the centre of the nearest free cell. All others stay exactly as they are."""
    free, reachable = free_space.grid.free, _cells_joined_to(goals, free_space)
    size, points = np.array(free.shape[::-1]), (positions - free_space.origin) / free_space.side
    is_off = ((points < -0.5 - _MARGIN_IN_CELLS) | (points >= size - 0.5 + _MARGIN_IN_CELLS)).any(axis=1)
    unclipped = np.floor(points + 0.5)
    cells = unclipped.clip(0, size - 1).astype(np.intp)
    is_moved = ~is_off & ((cells != unclipped).any(axis=1) | ~free[cells[:, 1], cells[:, 0]])
    is_deep, depth = is_moved.copy(), max(_DEPTH_IN_CELLS, _DEPTH_AS_SHARE * size.max())
    for allowed in (reachable, free):  # A sealed pocket is the last resort.
        if len(rows := np.flatnonzero(is_deep)):
            nearest = _nearest_cells(allowed, points[rows])
            is_near = np.linalg.norm((np.abs(nearest - points[rows]) - 0.5).clip(0), axis=1) <= depth
            cells[rows[is_near]], is_deep[rows[is_near]] = nearest[is_near], False
    placed = np.where(is_moved[:, None], (cells * free_space.side + free_space.origin).round(9), positions)
    low, high = (free_space.origin + (corner - 0.5) * free_space.side for corner in (0 * size, size))
    off_the_map = f"off the map, which has x from {low[0]:g} to {high[0]:g} and y from {low[1]:g} to {high[1]:g}"
    misplaced = {off_the_map: is_off, "deep inside a wall": is_deep}
    return Placement(placed, is_moved, ~reachable[cells[:, 1], cells[:, 0]], misplaced)


def _cells_joined_to(goals: np.ndarray, free_space: FreeSpace) -> np.ndarray:
    """A mask of the free cells from which a goal can be reached. If no goal is on the floor, the starts stand in."""
    grid = free_space.grid
    cells = np.floor((goals - free_space.origin) / free_space.side + 0.5).clip(-1, max(grid.free.shape)).astype(int)
    regions = {grid.region_of((x, y)) for x, y in cells.tolist() if grid.is_free((x, y))}
    reachable = np.zeros_like(grid.free)
    for joined in [grid.cells_of(region) for region in regions] or [free_space.reachable]:
        reachable[joined[:, 1], joined[:, 0]] = True
    return reachable


def _nearest_cells(allowed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The allowed cell nearest each exact point, so that a point leaves a thin wall on the side where it entered."""
    from scipy import ndimage, spatial

    rim = np.argwhere((allowed & ~ndimage.binary_erosion(allowed)).T)
    return rim[spatial.KDTree(rim).query(points)[1]]
