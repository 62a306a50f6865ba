"""Brings tracks into the coordinates of their goals: degrees are projected, and units of length are converted."""

import numpy as np
import pandas as pd

from gr_runner.data.readers.goals import Frame
from gr_runner.data.readers.tracks.headings import unit_ratio
from gr_runner.data.readers.tracks.numbers import NAME_THE_MARK, may_all_be_thousands, read_numbers
from gr_runner.data.readers.tracks.table import AXES, DEGREES, first_record, path_of, record, row_error
from gr_runner.errors import UserError

_SUSPECT_RATIO = 100  # Between two sizes or two distances that should be alike.
_SUSPECT_UNIT_RATIO = 30  # The same where a unit may differ. Centimetres beside metres give about 100.
_FAR_METRES = 100_000
_DECIMALS = 6  # Of a metre or a degree. Beyond them, versions and builds of PROJ may differ.


def frame_of(goals: pd.DataFrame, decimal: str | None) -> Frame:
    if "lon" not in goals:
        largest = float(np.abs(_lengths(goals, AXES[:2], unit_of(goals), decimal)).max())
        return Frame(unit_of(goals), None, largest, may_all_be_thousands(goals))
    # The mean of the directions from the Earth's centre, which holds across the antimeridian and at the poles.
    lon, lat = np.radians(_degrees(goals)).T
    x, y, z = np.mean([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
    centre = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(_DECIMALS).tolist()
    return Frame("m", (centre[0], centre[1]))


def unit_of(table: pd.DataFrame) -> str:
    """The first unit that a heading of x or y names. Empty if none does."""
    units = (info.units.get(axis) for info in table["file_info"].unique() for axis in AXES[:2])
    return str(next(filter(None, units), ""))


def read_positions(table: pd.DataFrame, frame: Frame, size: int, decimal: str | None) -> np.ndarray:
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


def _check_scale(table: pd.DataFrame, largest: float, frame: Frame, decimal: str | None) -> None:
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
            if (ratio := unit_ratio(unit, wanted_unit)) is None:
                problem = f"{axis} is in {unit}, and the goals or other points are in {wanted_unit or 'no named unit'}"
                raise row_error(record(table, rows[0]), f"{problem}. Give all in one unit.")
            values[rows, column] = values[rows, column] * ratio.numerator / ratio.denominator
    return values


def _degrees(table: pd.DataFrame) -> np.ndarray:
    """Degrees have no thousands, so either mark is the decimal one."""
    table = table.assign(**{role: table[role].str.replace(",", ".") for role in DEGREES})
    degrees = read_numbers(table, DEGREES, "point")
    for role, word, is_outside in zip(DEGREES, ("longitude", "latitude"), (np.abs(degrees) > (360, 90)).T, strict=True):
        if row := first_record(table, is_outside):
            fix = "Check that lon and lat are not swapped, and head columns of metres x and y."
            raise row_error(row, f"{role} = {row[role]!r} is no {word} in degrees. {fix}")
    return degrees
