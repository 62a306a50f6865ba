"""Finding a table in a file: its separator, its header, and the columns that are wanted."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.comments import COMMENT_MARKS, without_comments
from gr_runner.data.readers.tracks.files import SPACES, Reading, Row, UnreadableRowError, readings_of
from gr_runner.data.readers.tracks.units import is_unit, unit_in_heading, without_unit
from gr_runner.errors import UserError, shortened
from gr_runner.tools.console import counted

AXES = ("x", "y", "z")
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "None", "null", "NULL", "\\N")
"""How R, pandas, spreadsheets and databases write an empty cell."""

Column = tuple[str, ...] | int
"""The names that it may have, or its number from 0."""

_ROWS_SAMPLED = 200
_ROWS_AT_ONCE = 500  # More would live long enough to set off full garbage collections.
_MOST_SUBHEADERS = 5
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_INVISIBLE = "[\u200b\u200e\u200f\u2060]"


@dataclass(frozen=True)
class Source:
    """A file that some rows of a table come from."""

    path: Path
    place: str
    """The file and the word for a row in it, as in `tracks.csv, line`."""
    separator: str | None
    units: Mapping[str, str]
    """Of each column, as its header gives it. Empty where the header gives none."""
    notes: Sequence[str]


@dataclass(frozen=True)
class Table:
    """The wanted columns of one or more files, as trimmed text."""

    sources: Sequence[Source]
    source_of_row: np.ndarray
    lines: np.ndarray
    columns: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Each of `tables` is of one file. Where a file lacks a column, its cells are empty."""
        names = dict.fromkeys(name for table in tables for name in table.columns)
        return cls(
            [table.sources[0] for table in tables],
            np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
            np.concatenate([table.lines for table in tables]),
            {name: pa.concat_arrays([table.cells(name) for table in tables]) for name in names},
        )

    def cells(self, column: str) -> pa.Array:
        return self.columns[column] if column in self.columns else pa.repeat("", len(self))

    def is_missing(self, column: str) -> np.ndarray:
        return pc.is_in(self.cells(column), pa.array(MISSING)).to_numpy(zero_copy_only=False)

    def only(self, is_kept: np.ndarray) -> "Table":
        columns = {name: cells.filter(is_kept) for name, cells in self.columns.items()}
        return Table(self.sources, self.source_of_row[is_kept], self.lines[is_kept], columns)

    def with_column(self, name: str, cells: pa.Array) -> "Table":
        return replace(self, columns={**self.columns, name: cells})

    def place(self, row: int) -> str:
        return f"{self.sources[self.source_of_row[row]].place} {self.lines[row]}"

    def place_beside(self, row: int, named: int) -> str:
        """Without the file, if a message has already named that for the row `named`."""
        is_same_file = self.source_of_row[row] == self.source_of_row[named]
        return self.place(row).rpartition(", ")[2] if is_same_file else self.place(row)

    def error(self, row: int, message: str) -> UserError:
        return UserError(f"{self.place(row)}: {message}")

    def shown(self, column: str, row: int) -> str:
        return repr(shortened(self.columns[column][row].as_py()))


def folded(text: str) -> str:
    """The same for names that differ only in letter case, in spacing, or in how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", re.sub(_INVISIBLE, "", text)).casefold().split())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


@functools.lru_cache(maxsize=1024)
def spellings(cell: str) -> frozenset[str]:
    """A heading may have a unit after it, and NumPy puts a # before the first. `Track ID` is also `trackid`."""
    name = folded(cell)
    bare = without_unit(name.lstrip("#% "))
    return frozenset({name, bare, re.sub(r"(?<=\w)[ _.-](?=\w)", "", bare)})


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - [*map(str.strip, cells)].count("")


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
    subheaders: Sequence[list[str]] = ()
    """Rows of units or of other names, between the header and the data."""

    def find(self, column: Column) -> list[int]:
        if isinstance(column, int):
            return [column]
        names = set(map(folded, column))
        return [index for index, cell in enumerate(self.header) if names & spellings(cell)]

    @property
    def headings(self) -> str:
        return ", ".join(repr(shortened(cell.strip())) for cell in self.header if cell.strip())

    def read(self, indices: Mapping[str, int]) -> Table:
        reading = self.reading
        place = f"{self.path}, {f'sheet {reading.sheet!r}, ' if reading.sheet else ''}{reading.row_word}"
        comments: list[int] = []
        rows = self._data_rows(place, indices, comments)
        lines: list[int] = []
        pieces: dict[str, list[pa.Array]] = {name: [] for name in indices}
        while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            lines += [line for line, _ in batch]
            for name, index in indices.items():
                pieces[name].append(pa.array([cells[index] for _, cells in batch], pa.string()))
        if not lines:
            raise NoRowsError(f"{self.path} has a header and no rows. Add them below it.")
        columns = {name: _trimmed(pa.concat_arrays(arrays)) for name, arrays in pieces.items()}
        notes = [f"Left out {counted(len(comments), 'row')} of {self.path.name} as commented out."] * bool(comments)
        source = Source(
            self.path, place, reading.separator, {name: self._unit(at) for name, at in indices.items()}, notes
        )
        return Table([source], np.zeros(len(lines), int), np.array(lines), columns)

    def _unit(self, index: int) -> str:
        headings = [folded(row[index]) for row in (self.header, *self.subheaders) if index < len(row)]
        return next(filter(None, map(unit_in_heading, headings)), "")

    def _data_rows(self, place: str, indices: Mapping[str, int], comments: list[int]) -> Iterator[Row]:
        """A cell too many or too few would shift the others, and so give wrong numbers."""
        model = self.header or self.sample[0]
        width = max(index + 1 for index, cell in enumerate(model) if cell.strip())
        width = max(width, *(index + 1 for index in indices.values()))
        may_be_short = bool(self.header) and self.reading.separator != SPACES
        headers = [self.header, *self.subheaders]

        def below_header() -> Iterator[Row]:
            rows = self.reading.rows()
            return (
                row for row in rows if row[0] >= self.first_line and row[1] not in headers and "".join(row[1]).strip()
            )

        for line, cells in without_comments(below_header, self.reading, place, comments):
            is_long = len(cells) > width and self.reading.separator and _filled(cells[width:])
            if is_long or (len(cells) < width and not may_be_short):
                raise UserError(
                    f"{place} {line} has {len(cells)} cells, and the table has {width} columns. Fill every cell, "
                    "and put quotes around one that holds the separator, such as a number with a decimal comma."
                )
            yield line, cells + [""] * (width - len(cells)) if len(cells) < width else cells


class NoRowsError(UserError):
    """Among several files, such a file is only left out."""


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, _INVISIBLE, ""))


class TableFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._samples = [(reading, sample) for reading in readings_of(path) if (sample := _sample(reading))]
        if not self._samples:
            raise NoRowsError(f"{path} is empty. Give a table with a row for each point.")

    def under_header(self, columns: Sequence[Column], least: int = 1) -> Layout | None:
        """The header is the first row that names the most of these columns, if it names at least `least`."""
        wanted = [set(map(folded, column)) for column in columns if not isinstance(column, int)]
        found: list[tuple[int, Layout]] = []
        for reading, sample in self._samples:
            worded = [[cell for cell in cells if len(cells) > 1 and not is_number(cell)] for _, cells in sample]
            spelled = [frozenset().union(*map(spellings, cells)) for cells in worded]
            counts = [sum(not names.isdisjoint(row) for names in wanted) for row in spelled]
            at = counts.index(max(counts))
            header, below = _unmarked(sample[at][1], reading), [cells for _, cells in sample[at + 1 :]]
            header = [""] * _has_row_names(reading, header, sample[at + 1 :]) + header
            subheaders = list(itertools.takewhile(_is_subheader, below[:_MOST_SUBHEADERS]))
            first_line = sample[at + len(subheaders)][0] + 1
            layout = Layout(self.path, reading, header, first_line, below[len(subheaders) :], subheaders)
            found.append((counts[at], layout))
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
    return header[1:] if reading.separator == SPACES and header[0] in COMMENT_MARKS else header


def _has_row_names(reading: Reading, header: Sequence[str], rows: Sequence[Row]) -> bool:
    """R's write.table starts each row with a name of its own, in quotes, and gives that column no heading."""
    is_wider = all(len(cells) == len(header) + 1 and cells[-1] and reading.is_quoted(line) for line, cells in rows)
    return is_wider and len({cells[0] for _, cells in rows}) == len(rows) > 1


def _is_subheader(cells: Sequence[str]) -> bool:
    """A row of units or of other names has words above x and y, and no number. A lost frame has empty cells there."""
    words = [cell.strip() for cell in cells if cell.strip()]
    if any(word in MISSING or word.lstrip("+-−")[:1].isdigit() for word in words):
        return False
    if len(words) > 1 and all(is_unit(folded(word)) for word in words):
        return True
    has_every_word = len(words) == len(cells) > 1 and "-" not in words and "inf" not in words
    return has_every_word or sum(bool(unit_in_heading(folded(word))) for word in words) >= 2


def _is_data(cells: Sequence[str], width: int) -> bool:
    """A title may hold a number too. A first row with one bad number must not pass for a title."""
    numbers = sum(map(is_number, cells))
    if cells[0].startswith(COMMENT_MARKS) and numbers < 2:
        return False
    return numbers > 0 and (_filled(cells) == width or 2 * numbers >= _filled(cells))
