"""Bringing tracks and goals into one plane: degrees are projected, and units of length are converted."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.columns import DEGREES
from gr_runner.data.readers.tracks.numbers import may_all_be_thousands, read_numbers
from gr_runner.data.readers.tracks.table import AXES, Table
from gr_runner.data.readers.tracks.units import METRES
from gr_runner.errors import UserError

_OTHER_SCALE = 100  # A ratio of sizes that is no chance.
_OTHER_UNIT = 30  # Centimetres beside metres give about 100.
_FAR = 100_000  # In metres.
_DECIMALS = 6  # Of a metre or a degree. Beyond them, versions and builds of PROJ may differ.


@dataclass(frozen=True)
class Frame:
    """The goals decide it, so that `data.path` and `data.train` share it."""

    unit: str = ""
    """Empty where the goals' header names none."""
    centre: tuple[float, float] | None = None
    """The longitude and latitude of the origin, for goals in degrees."""
    largest: float | None = None
    """The goals' largest coordinate."""
    may_be_thousands: bool = False
    """Whether all the goals' coordinates were written like 2.100."""

    @classmethod
    def of_goals(cls, table: Table, decimal: str | None) -> "Frame":
        if "lon" not in table.columns:
            largest = float(np.abs(cls()._lengths(table, AXES[:2], decimal)).max())
            return cls(_first_unit(table), None, largest, may_all_be_thousands(table, AXES[:2]))
        # The mean of directions from the Earth's centre, which holds across the antimeridian and at the poles.
        lon, lat = np.radians(_degrees(table)).T
        x, y, z = np.mean([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
        centre = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(_DECIMALS).tolist()
        return cls("m", (centre[0], centre[1]))

    def unit_of(self, table: Table) -> str:
        """Of the positions that this frame gives for a table. Empty if no heading names one."""
        return self.unit or _first_unit(table)

    def positions(self, table: Table, size: int, decimal: str | None) -> np.ndarray:
        """(rows, size), in this frame."""
        if ("lon" in table.columns) != (self.centre is not None):
            tracks, goals = ("x and y", "lon and lat") if self.centre else ("lon and lat", "x and y")
            raise table.error(
                0,
                f"the tracks have {tracks}, and the goals have {goals}. Both must be in degrees, or neither: "
                "give data.goals the same headings as the tracks.",
            )
        if self.centre is None:
            lengths = self._lengths(table, AXES[:size], decimal)
            if decimal is None:
                self._refuse_lost_thousands(table, float(np.abs(lengths).max()))
            self._refuse_unnamed_unit(table, float(np.abs(lengths[:, :2]).max()))
            return lengths
        plane = self._projected(degrees := _degrees(table))
        self._refuse_swapped(table, degrees, plane)
        return plane if size == len(DEGREES) else np.hstack([plane, self._lengths(table, AXES[2:], decimal)])

    def _refuse_lost_thousands(self, table: Table, largest: float) -> None:
        """A file in which every number is like 2.100 leaves its decimal mark open, and only the other file can tell."""
        if self.largest is None:
            return
        are_goals_small = self.may_be_thousands and largest > _OTHER_SCALE * self.largest
        if are_goals_small or (self.largest > _OTHER_SCALE * largest and may_all_be_thousands(table, AXES[:2])):
            raise UserError(
                f"The tracks in {table.sources[0].path} reach {largest:g}, and the goals {self.largest:g}: "
                "the points in one of the files may group thousands. "
                "Name the decimal mark: data.decimal=point or data.decimal=comma."
            )

    def _refuse_unnamed_unit(self, table: Table, largest: float) -> None:
        """Where only one of the two files names its unit, the other must at least have numbers of the same size."""
        if not self.largest or not largest or bool(self.unit) == bool(_first_unit(table)):
            return
        if max(largest / self.largest, self.largest / largest) > _OTHER_UNIT:
            raise UserError(
                f"The tracks in {table.sources[0].path} reach {largest:g}, and the goals {self.largest:g}, but only "
                "one of the files names its unit. Name it in the headings of both, as in x (m) or x (mm)."
            )

    def _refuse_swapped(self, table: Table, degrees: np.ndarray, plane: np.ndarray) -> None:
        distance = np.median(np.linalg.norm(plane, axis=1))
        if distance < _FAR or np.abs(degrees[:, 0]).max() > 90:
            return
        if _OTHER_SCALE * np.median(np.linalg.norm(self._projected(degrees[:, ::-1]), axis=1)) < distance:
            raise UserError(
                f"The tracks in {table.sources[0].path} lie {distance / 1000:,.0f} km from the goals, and would lie "
                "among them with lon and lat swapped. Check the headings of both files."
            )

    def _projected(self, degrees: np.ndarray) -> np.ndarray:
        """Metres east and north. In the azimuthal equidistant projection, distances from the centre are exact."""
        import pyproj

        assert self.centre is not None
        project = pyproj.Proj(proj="aeqd", lon_0=self.centre[0], lat_0=self.centre[1], ellps="WGS84")
        east, north = project(degrees[:, 0].tolist(), degrees[:, 1].tolist())
        return np.column_stack([east, north]).round(_DECIMALS) + 0.0

    def _lengths(self, table: Table, axes: tuple[str, ...], decimal: str | None) -> np.ndarray:
        values, wanted = read_numbers(table, axes, decimal), self.unit_of(table)
        for column, axis in enumerate(axes):
            units = np.array([source.units.get(axis) or wanted for source in table.sources])[table.source_of_row]
            for unit in sorted(set(np.unique(units).tolist()) - {wanted}):
                if unit not in METRES or wanted not in METRES:
                    raise table.error(
                        int((units == unit).argmax()),
                        f"{axis} is in {unit}, and the goals or other points are in {wanted}. Give all in one unit.",
                    )
                ratio = METRES[unit] / METRES[wanted]
                values[units == unit, column] = values[units == unit, column] * ratio.numerator / ratio.denominator
        return values


def _first_unit(table: Table) -> str:
    return next((unit for source in table.sources for axis in AXES[:2] if (unit := source.units.get(axis))), "")


def _degrees(table: Table) -> np.ndarray:
    """They have no thousands, so either mark is the decimal one."""
    for name in DEGREES:
        table = table.with_column(name, pc.replace_substring(table.columns[name], ",", "."))
    degrees = read_numbers(table, DEGREES, "point")
    if (is_outside := np.abs(degrees) > (360, 90)).any():
        row, column = np.argwhere(is_outside)[0].tolist()
        name = DEGREES[column]
        raise table.error(
            row,
            f"{name} = {table.shown(name, row)} is no {('longitude', 'latitude')[column]} in degrees. "
            "Check that lon and lat are not swapped, and head columns of metres x and y.",
        )
    return degrees
