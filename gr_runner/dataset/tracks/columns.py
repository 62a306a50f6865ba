"""Which column of a table of tracks holds what."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gr_runner.config.track_tables import COLUMN_NAMES, Columns
from gr_runner.dataset.tracks.table import AXES, Column, Layout, Table, TableFile
from gr_runner.errors import UserError, did_you_mean


def read_track_table(path: Path, given: Columns, size: int) -> Table:
    """`size` is the number of coordinates that the environment has."""
    needed = ("track", *AXES[:size])
    wanted: dict[str, Column] = {name: COLUMN_NAMES[name] for name in COLUMN_NAMES}
    wanted |= {name: column if isinstance(column, int) else (column,) for name, column in given.items()}
    file = TableFile(path)
    by_number = all(isinstance(wanted[name], int) for name in needed)
    layout = (None if by_number else file.under_header(list(wanted.values()))) or file.by_numbers()
    return layout.read(_indices(layout, wanted, given, needed))


def _indices(layout: Layout, wanted: Mapping[str, Column], given: Columns, needed: Sequence[str]) -> dict[str, int]:
    """A column that the user gave to one name is not taken for another by its heading."""
    width = len(layout.header or layout.sample[0])
    taken = {index for name in given for index in layout.find(wanted[name])}
    indices: dict[str, int] = {}
    for name, column in wanted.items():
        found = [index for index in layout.find(column) if name in given or index not in taken]
        if len(found) > 1:
            options = " and ".join(f"{layout.header[index].strip()!r} (column {index})" for index in found)
            raise UserError(
                f"{layout.path}: the column {name} is ambiguous: there are {options}. "
                f"Choose one, as in data.columns.{name}={found[0]}."
            )
        if not found and (name in needed or name in given):
            raise _missing(layout, name, str(given.get(name, name)))
        if found and found[0] >= width:
            raise UserError(f"data.columns.{name}={column}, but {layout.path} has the columns 0 to {width - 1}.")
        if found:
            indices[name] = found[0]
    for axis in AXES:
        if twins := [name for name, index in indices.items() if name != axis and index == indices.get(axis)]:
            raise UserError(f"data.columns gives one column to both {axis} and {twins[0]}. Give each its own.")
    return indices


def _missing(layout: Layout, name: str, heading: str) -> UserError:
    if not layout.header:
        return UserError(
            f"{layout.path} has no header that names the column {heading!r}. Add one, or give the columns' numbers "
            "from 0, as in data.columns.track=0 data.columns.x=1 data.columns.y=2."
        )
    return UserError(
        f"{layout.path} has no column {heading!r}.{did_you_mean(heading, layout.header)} "
        f"Its columns: {layout.headings}. Say which one holds it with data.columns.{name}=NAME."
    )
