"""Numbers as text, and tables of them. Users' text stays text in CSV."""

import csv
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.tools.files import spreadsheet_text
from gr_runner.types import Json

_MOST_DECIMALS = 4
_NO_WIDTH = 1e-9


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """The first so many name the row."""
    best: frozenset[tuple[int, str]] = frozenset()
    """The row and the title of each cell that is the best among those it can be compared with."""
    constant: dict[str, str] = dataclasses.field(default_factory=dict)
    """Columns that were taken out, since they are the same in every row."""

    def with_columns(self, numbers: Sequence[int]) -> "Table":
        """And those that name the row."""
        kept = [*range(self.text_columns), *numbers]
        header, *rows = ([cells[number] for number in kept] for cells in (self.header, *self.rows))
        return dataclasses.replace(self, header=header, rows=rows)

    def without_constant_columns(self, kept: Sequence[str] = ()) -> "Table":
        numbers = range(self.text_columns, len(self.header))
        shown = [n for n in numbers if self.header[n] in kept or len({row[n] for row in self.rows}) > 1]
        if len(self.rows) < 2 or not shown:
            return self
        constant = {self.header[n]: self.rows[0][n] for n in numbers if n not in shown}
        return dataclasses.replace(self.with_columns(shown), constant=constant)


def number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:z,.{_decimals(value)}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """With more decimals where the usual ones would hide its width, or that it leaves out 0."""
    if math.isnan(low):
        return number(value)
    decimals = _decimals(max(abs(low), abs(high)))
    while decimals < _MOST_DECIMALS and round(low, decimals) == round(high, decimals) and high - low > _NO_WIDTH:
        decimals += 1
    decimals += any(abs(end) > _NO_WIDTH and round(end, decimals) == 0 for end in (low, high))
    return "{} [{}, {}]".format(*(f"{each:z,.{decimals}f}" for each in (value, low, high)))


def _decimals(value: float) -> int:
    return 0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2 if abs(value) >= 0.1 or value == 0 else 3


def figure_of(record: Json, name: str) -> tuple[float, float, float]:
    """A value, and the ends of its interval."""
    return record[name], record[f"{name}_low"], record[f"{name}_high"]


def write_csv(path: Path, records: Sequence[Json]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for record in records for key in record)))
        writer.writerow({name: _cell(name) for name in writer.fieldnames})
        writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
