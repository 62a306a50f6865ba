"""A table of text cells, which each format then renders."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from gr_runner.report.loading.runs import NO_VALUE
from gr_runner.report.rendering.equal_terms import GIVEN

FAILED = "failed queries"
"""The title of a column that tables have if some query got no answer."""
MOST_COLUMNS = 7
"""How many columns of numbers with intervals fit a window that is 780 pixels wide, as MLflow's frame is."""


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
