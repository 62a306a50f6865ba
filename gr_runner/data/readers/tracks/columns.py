"""Which column of a table of tracks holds what."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gr_runner.data.readers.track_tables import COLUMN_NAMES, Columns
from gr_runner.data.readers.tracks.table import AXES, MISSING, Column, Layout, TableFile, folded, is_number, spellings
from gr_runner.errors import UserError, did_you_mean

DEGREES = ("lon", "lat")
OTHER = "other:"
"""Starts the key of a column that has no meaning yet, but may prove to hold the labels or the times."""


def _numbered(nouns: str) -> str:
    """Each noun alone, and as in `subject_id` or `frame_no`."""
    endings = ("", "id", "code", "number", "num", "nr", "no", "index", "idx")
    return " ".join(noun + ending for noun in nouns.split() for ending in endings)


_USUAL_HEADINGS = {
    "track": _numbered("track trajectory traj trip trial episode particle") + " trackname individuallocalidentifier",
    "x": "posx xpos positionx xposition",
    "y": "posy ypos positiony yposition",
    "z": "posz zpos positionz zposition",
    "lon": "long locationlong gpslon gpslong gpslongitude decimallongitude",
    "lat": "locationlat gpslat gpslatitude decimallatitude",
    "t": "timestamp datetime trackedat recordedat ts stamp unixtime gpstime elapsed elapsedtime seconds millis "
    f"timestampns timens positiont {_numbered('frame')} timestep step",
    "goal": "destination dest target label goalname goalid truegoal intent intention",
    "subject": _numbered("subject subj participant person user volunteer player driver patient")
    + " pid workerid animalid",
}
"""Without their spaces and underscores, the likeliest first. They count where no column has a name of our own."""
_WORDS_FOR_DEGREES = {
    name: rf"{word}|(?<![a-z])({short})[\W_]*(deg|dec|dd|wgs|$)"
    for name, word, short in (("lon", "longitude", "lon|long|lng"), ("lat", "latitude", "lat"))
}
"""Not `long_pos` or `lat (m)`, which a driving simulator writes for the way along and across the road."""


def spellings_of(name: str) -> tuple[str, ...]:
    return (*COLUMN_NAMES[name], *_USUAL_HEADINGS.get(name, "").split())


def track_layout(path: Path, given: Columns) -> Layout:
    file = TableFile(path)
    numbered = {name for name, column in given.items() if isinstance(column, int)}
    if numbered >= {"track", "x", "y"} or numbered >= {"track", *DEGREES}:
        return file.by_numbers()
    wanted = [_column(given[name]) if name in given else spellings_of(name) for name in COLUMN_NAMES]
    return file.under_header(wanted) or file.by_numbers()


def track_indices(layout: Layout, given: Columns, size: int, prefers_degrees: bool) -> dict[str, int]:
    """`size` is the number of coordinates that the environment has. The column `track` may be missing."""
    indices = _indices(layout, given, ("track", "t", "subject", "goal", "candidates"))
    indices |= position_indices(layout, given, prefers_degrees)
    for name in (*(DEGREES if indices.keys() & DEGREES else AXES[:2]), *AXES[2:size]):
        if name not in indices:
            raise missing_column(layout, name, name)
        if twins := [other for other, index in indices.items() if other != name and index == indices[name]]:
            raise UserError(f"data.columns gives one column to both {name} and {twins[0]}. Give each its own.")
    # Under another heading than our own, the cells must show that a column holds the labels or the times.
    unproved = [name for name in ("t", "goal") if name not in given and not layout.find(COLUMN_NAMES[name])]
    indices = {name: index for name, index in indices.items() if name not in unproved}
    for index, heading in enumerate(layout.header):
        if index in indices.values() or not heading.strip():
            continue
        cells = [row[index] for row in layout.sample if index < len(row) and row[index].strip() not in MISSING]
        may_be_labels = "goal" in unproved and 2 * len(set(cells)) <= len(cells) + 1
        is_usual = any(usual_rank(heading, name) is not None for name in unproved)
        if is_usual or may_be_labels or (unproved and not all(map(is_number, cells))) or folded(heading) == "date":
            indices.setdefault(OTHER + heading.strip(), index)
    return indices


def position_indices(layout: Layout, given: Columns, prefers_degrees: bool) -> dict[str, int]:
    """Has x and y, or else lon and lat, as far as the table has them; and z."""
    found = _indices(layout, given, AXES)
    named = {name: column for name, column in given.items() if name not in AXES}
    # A column that is headed as degrees holds degrees, also where data.columns gives it as x or y.
    headings = {found[axis]: folded(layout.header[found[axis]]) for axis in AXES[:2] if axis in found and layout.header}
    as_axes = {
        name: index
        for name, words in _WORDS_FOR_DEGREES.items()
        for index, heading in headings.items()
        if re.search(words, heading)
    }
    are_degrees = len(set(as_axes.values())) == len(DEGREES)
    has_axes = "x" in found and "y" in found
    if has_axes and not (are_degrees or given.keys() & DEGREES or (prefers_degrees and "x" not in given)):
        return found
    degrees = as_axes if are_degrees and not given.keys() & DEGREES else _indices(layout, named, DEGREES)
    if not degrees or (has_axes and len(degrees) < len(DEGREES)):
        return found
    return degrees | {axis: found[axis] for axis in AXES[2:] if axis in found}


def usual_rank(heading: str, name: str) -> int | None:
    """The place of a heading among the usual ones for the column `name`, from 0. None if it is not one of them."""
    return next((rank for rank, usual in enumerate(spellings_of(name)) if usual in spellings(heading)), None)


def other_columns(columns: Mapping[str, object]) -> dict[str, str]:
    """The key of each column that has no meaning yet, by its heading."""
    return {key.removeprefix(OTHER): key for key in columns if key.startswith(OTHER)}


def _column(given: str | int | None) -> Column:
    return () if given is None else given if isinstance(given, int) else (given,)


def _indices(layout: Layout, given: Columns, names: Iterable[str]) -> dict[str, int]:
    """A column that the user gave to one name is not taken for another by its heading."""
    width = len(layout.header or layout.sample[0])
    taken = {index for column in given.values() for index in layout.find(_column(column))}
    indices: dict[str, int] = {}
    for name in names:
        if name in given:
            found = layout.find(_column(given[name]))
            exact = [index for index, cell in enumerate(layout.header) if folded(cell) == folded(str(given[name]))]
            found = exact if exact and isinstance(given[name], str) else found
        else:
            choices = (COLUMN_NAMES[name], *((usual,) for usual in spellings_of(name)))
            free = ([index for index in layout.find(choice) if index not in taken] for choice in choices)
            found = next(filter(None, free), [])
            found = [index for index in found if "_" not in layout.header[index]] or found  # x comes before x_px.
        if len(found) > 1:
            options = " and ".join(f"{layout.header[index].strip()!r} (column {index})" for index in found)
            raise UserError(
                f"{layout.path}: the column {name} is ambiguous: there are {options}. "
                f"Choose one, as in data.columns.{name}={found[0]}."
            )
        if not found and given.get(name) is not None:
            raise missing_column(layout, name, str(given[name]))
        if found and found[0] >= width:
            raise UserError(f"data.columns.{name}={given[name]}, but {layout.path} has the columns 0 to {width - 1}.")
        if found:
            indices[name] = found[0]
    return indices


def missing_column(layout: Layout, name: str, heading: str) -> UserError:
    if not layout.header:
        return UserError(
            f"{layout.path} has no header that names the column {heading!r}. Add one, or give the columns' numbers "
            "from 0, as in data.columns.track=0 data.columns.x=1 data.columns.y=2."
        )
    return UserError(
        f"{layout.path} has no column {heading!r}.{did_you_mean(heading, layout.header)} "
        f"Its columns: {layout.headings}. Say which one holds it with data.columns.{name}=NAME."
    )
