"""Finding a table in a file: its separator, its header, and the columns that are wanted."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.dataset.tracks.files import SPACES, Reading, Row, UnreadableRowError, readings_of
from gr_runner.errors import UserError, shortened

AXES = ("x", "y", "z")

Column = tuple[str, ...] | int
"""The names that it may have, or its number from 0."""

_ROWS_SAMPLED = 200
_ROWS_AT_ONCE = 500  # More would live long enough to set off full garbage collections.
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
_INVISIBLE = "[\u200b\u200e\u200f\u2060]"
_LENGTH_UNIT = re.compile(r"[(\[]?([cmk]?m|met(er|re)s?|px|pixels?|cells?|ft)[)\]]?", re.IGNORECASE)
_COMMENT_MARKS = ("#", "%", "//")


@dataclass(frozen=True)
class Table:
    """The wanted columns, as trimmed text."""

    place: str
    """The file and the word for a row in it, as in `tracks.csv, line`."""
    row_word: str
    separator: str | None
    lines: np.ndarray
    columns: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, message: str) -> UserError:
        return UserError(f"{self.place} {self.lines[row]}: {message}")

    def shown(self, column: str, row: int) -> str:
        return repr(shortened(self.columns[column][row].as_py()))


def folded(text: str) -> str:
    """The same for names that differ only in letter case, in spacing, or in how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", re.sub(_INVISIBLE, "", text)).casefold().split())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _spellings(cell: str) -> set[str]:
    """A heading may have a unit after it, and NumPy puts a # before the first."""
    name = folded(cell)
    return {name, _UNIT.sub("", name.lstrip("#% "))}


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


@dataclass(frozen=True)
class Layout:
    """Where the table lies in one reading of its file."""

    path: Path
    reading: Reading
    header: list[str]
    """Empty if there is none."""
    first_line: int
    sample: list[list[str]]
    """The first rows of data."""

    def find(self, column: Column) -> list[int]:
        if isinstance(column, int):
            return [column]
        names = set(map(folded, column))
        return [index for index, cell in enumerate(self.header) if names & _spellings(cell)]

    @property
    def headings(self) -> str:
        return ", ".join(repr(shortened(cell.strip())) for cell in self.header if cell.strip())

    def read(self, indices: Mapping[str, int]) -> Table:
        reading = self.reading
        place = f"{self.path}, {f'sheet {reading.sheet!r}, ' if reading.sheet else ''}{reading.row_word}"
        rows = self._data_rows(place, indices)
        lines: list[int] = []
        pieces: dict[str, list[pa.Array]] = {name: [] for name in indices}
        while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            lines += [line for line, _ in batch]
            for name, index in indices.items():
                pieces[name].append(pa.array([cells[index] for _, cells in batch], pa.string()))
        if not lines:
            raise UserError(f"{self.path} has a header and no rows. Add them below it.")
        columns = {name: _trimmed(pa.concat_arrays(arrays)) for name, arrays in pieces.items()}
        return Table(place, reading.row_word, reading.separator, np.array(lines), columns)

    def _data_rows(self, place: str, indices: Mapping[str, int]) -> Iterator[Row]:
        """A cell too many or too few would shift the others, and so give wrong numbers."""
        model = self.header or self.sample[0]
        width, x = max(index + 1 for index, cell in enumerate(model) if cell.strip()), indices["x"]
        width = max(width, *(index + 1 for index in indices.values()))
        may_be_short = bool(self.header) and self.reading.separator != SPACES
        for line, cells in self.reading.rows():
            if line < self.first_line or not "".join(cells).strip() or cells == self.header:
                continue
            if cells[0].startswith(_COMMENT_MARKS) and not (x < len(cells) and is_number(cells[x])):
                continue
            is_long = len(cells) > width and self.reading.separator and _filled(cells[width:])
            if is_long or (len(cells) < width and not may_be_short):
                raise UserError(
                    f"{place} {line} has {len(cells)} cells, and the table has {width} columns. Fill every cell, "
                    "and put quotes around one that holds the separator, such as a number with a decimal comma."
                )
            yield line, cells + [""] * (width - len(cells)) if len(cells) < width else cells


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, _INVISIBLE, ""))


class TableFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._samples = [(reading, sample) for reading in readings_of(path) if (sample := _sample(reading))]
        if not self._samples:
            raise UserError(f"{path} is empty. Give a table with a row for each point.")

    def under_header(self, columns: Sequence[Column], least: int = 1) -> Layout | None:
        """The header is the first row that names the most of these columns, if it names at least `least`."""
        wanted = [set(map(folded, column)) for column in columns if not isinstance(column, int)]
        found: list[tuple[int, Layout]] = []
        for reading, sample in self._samples:
            spelled = [{name for cell in cells for name in _spellings(cell)} for _, cells in sample]
            counts = [sum(bool(names & row) for names in wanted) for row in spelled]
            at = counts.index(max(counts))
            (line, header), below = sample[at], [cells for _, cells in sample[at + 1 :]]
            if below and _are_units(below[0]):
                line, below = sample[at + 1][0], below[1:]
            found.append((counts[at], Layout(self.path, reading, _unmarked(header, reading), line + 1, below)))
        most = max(count for count, _ in found)
        if most < least:
            return None
        best = [layout for count, layout in found if count == most]
        if len(best) > 1 and best[0].reading.sheet is not None:
            sheets = " and ".join(repr(layout.reading.sheet) for layout in best)
            raise UserError(f"{self.path}: the sheets {sheets} all hold such a table. Save the right one by itself.")
        return best[0]

    def by_numbers(self) -> Layout:
        """With no names to go by, the table is where the numbers are. A full row of text above it is its header."""
        reading, sample = max(self._samples, key=lambda entry: _count_numbers(entry[1]))
        width = max(_filled(cells) for _, cells in sample[len(sample) // 2 :])
        at = next((at for at, (_, cells) in enumerate(sample) if _is_data(cells, width)), 0)
        above = _unmarked(sample[at - 1][1], reading) if at else []
        header = above if _filled(above) == width else []
        return Layout(self.path, reading, header, sample[at][0], [cells for _, cells in sample[at:]])


def _count_numbers(rows: Sequence[Row]) -> int:
    return sum(is_number(cell) for _, cells in rows for cell in cells)


def _sample(reading: Reading) -> list[Row]:
    sample: list[Row] = []
    try:
        for row in itertools.islice((row for row in reading.rows() if _filled(row[1])), _ROWS_SAMPLED):
            sample.append(row)
    except UnreadableRowError:  # It is raised again if this reading turns out to be the right one.
        pass
    return sample


def _unmarked(header: list[str], reading: Reading) -> list[str]:
    return header[1:] if reading.separator == SPACES and header[0] in _COMMENT_MARKS else header


def _are_units(cells: Sequence[str]) -> bool:
    """Of x and y, in a row below the header."""
    return sum(bool(_LENGTH_UNIT.fullmatch(cell.strip())) for cell in cells) >= 2 and not any(map(is_number, cells))


def _is_data(cells: Sequence[str], width: int) -> bool:
    """A title may hold a number too. A first row with one bad number must not pass for a title."""
    numbers = sum(map(is_number, cells))
    if cells[0].startswith(_COMMENT_MARKS) and numbers < 2:
        return False
    return numbers > 0 and (_filled(cells) == width or 2 * numbers >= _filled(cells))
