"""A table of text cells, which each format then renders."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gr_runner.report.loading.runs import NO_VALUE
from gr_runner.report.rendering.equal_terms import GIVEN

FAILED = "failed queries"
"""The title of a column that tables have if some query got no answer."""
MOST_COLUMNS = 7
"""How many columns of numbers with intervals fit a window that is 780 pixels wide, as MLflow's frame is."""
BOLD, UNDERLINED = "Bold:", "Underlined:"
"""A note's words for the two marks. A format that marks in another way replaces them."""
DAGGER = "†"


class Entry(NamedTuple):
    """The parts of a cell of numbers. Any words after the value count as its interval."""

    value: str
    dagger: str
    interval: str
    is_best: bool
    is_close: bool


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    label_columns: int
    """How many columns at the start name the row."""
    best: frozenset[tuple[int, str]] = frozenset()
    """The row number and the column title of each cell that is the best of its setting."""
    constant: dict[str, str] = dataclasses.field(default_factory=dict)
    """By title, the value of each column that was taken out because it is the same in every row."""
    close: frozenset[tuple[int, str]] = frozenset()
    """Like `best`, the cells that are not surely worse than the best."""
    headings: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The parts of each title that has several, from the top down. Neighbours may share the upper ones."""
    caption: str = ""
    note: str = ""

    def entry(self, row: int, column: int) -> Entry:
        figure, _, interval = self.rows[row][column].partition(" ")
        value, dagger, _ = figure.partition(DAGGER)
        place = row, self.header[column]
        return Entry(value, dagger, interval, place in self.best, place in self.close)

    def spans(self, columns: Sequence[int]) -> list[list[tuple[str, list[int]]]]:
        """For each row of headings, each text and those of the columns that it stands above."""
        parts = {column: self.headings.get(self.header[column], [self.header[column]]) for column in columns}

        def row(level: int) -> list[tuple[str, list[int]]]:
            runs = itertools.groupby(columns, lambda column: parts[column][: level + 1])
            return [(path[-1], list(below)) for path, below in runs]

        return list(map(row, range(len(parts[columns[0]]))))

    def without_repeated_labels(self) -> "Table":
        """Labels that only repeat the start of the row above are left blank."""
        last = self.label_columns - 1
        rows = [
            ["" if row[: n + 1] == above[: n + 1] else row[n] for n in range(last)] + row[last:]
            for above, row in itertools.pairwise([[], *self.rows])
        ]
        return dataclasses.replace(self, rows=rows)

    def starred(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The header and then the rows, with Markdown's stars as marks."""
        lines = [list(map(escape, self.header))]
        for number, row in enumerate(self.rows):
            lines.append(list(map(escape, row[: self.label_columns])))
            for column in range(self.label_columns, len(row)):
                entry = self.entry(number, column)
                stars = "**" if entry.is_best else "*" * entry.is_close
                lines[-1].append(f"{stars}{entry.value}{stars}{entry.dagger} {entry.interval}".strip())
        return lines

    def with_columns(self, numbers: Sequence[int]) -> "Table":
        """The table with only its labels and these columns."""
        kept = [*range(self.label_columns), *numbers]
        header, *rows = ([cells[number] for number in kept] for cells in (self.header, *self.rows))
        return dataclasses.replace(self, header=header, rows=rows)

    def split_at(self, *starts: int) -> list["Table"]:
        """A table that begins at each of these columns."""
        return [self.with_columns(range(*ends)) for ends in itertools.pairwise([*starts, len(self.header)])]

    def in_pieces(self) -> list["Table"]:
        """The fewest tables of about equal width that have at most `MOST_COLUMNS` each."""
        count = max(1, len(self.header) - self.label_columns)
        width = math.ceil(count / math.ceil(count / MOST_COLUMNS))
        return self.split_at(*range(self.label_columns, self.label_columns + count, width))

    def with_given(self, cells: Sequence[str]) -> "Table":
        """The table with a last label that says what each row's recognizer was given, if that is known of any."""
        if set(cells) <= {NO_VALUE}:
            return self
        at = self.label_columns
        return dataclasses.replace(self.with_column(at, GIVEN, cells), label_columns=at + 1)

    def with_column(self, at: int, title: str, cells: Sequence[str]) -> "Table":
        lines = zip([self.header, *self.rows], [title, *cells], strict=True)
        header, *rows = ([*line[:at], cell, *line[at:]] for line, cell in lines)
        return dataclasses.replace(self, header=header, rows=rows)

    def without_constant_columns(self, kept_titles: Sequence[str]) -> "Table":
        numbers = range(self.label_columns, len(self.header))
        kept_titles = [*kept_titles, FAILED]
        shown = [n for n in numbers if self.header[n] in kept_titles or len({row[n] for row in self.rows}) > 1]
        if len(self.rows) < 2 or not shown:
            return self
        constant = {self.header[n]: self.rows[0][n] for n in numbers if n not in shown}
        return dataclasses.replace(self.with_columns(shown), constant=constant)


def escaped_around(kept: Collection[str], text: str, escape: Callable[[str], str]) -> str:
    """The text escaped, apart from any of the `kept` texts in it."""
    pieces = re.split(f"({'|'.join(map(re.escape, sorted(kept, key=len, reverse=True)))})", text) if kept else [text]
    return "".join(piece if number % 2 else escape(piece) for number, piece in enumerate(pieces))
