"""Tables as CSV and LaTeX. Users' text stays text in both."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.tools.files import spreadsheet_text
from gr_runner.types import Json

_MOST_DECIMALS = 5
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int


def number(value: float) -> str:
    if math.isnan(value):
        return "-"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if abs(value) >= 100:
        return f"{value:.1f}"
    if abs(value) >= 0.1 or value == 0:
        return f"{value:.2f}"
    return f"{value:.3f}"


def with_interval(value: float, low: float, high: float) -> str:
    """With more decimals where the usual ones would make the interval look as if it had no width."""
    if math.isnan(low):
        return number(value)
    texts = [number(each) for each in (value, low, high)]
    for decimals in range(3, _MOST_DECIMALS + 1):
        if texts[1] == texts[2] and high - low > 10**-_MOST_DECIMALS:
            texts = [f"{each:.{decimals}f}" for each in (value, low, high)]
    return "{} [{}, {}]".format(*texts)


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


def write_latex(path: Path, table: Table) -> None:
    def line(cells: Sequence[str]) -> str:
        return " & ".join("".join(_LATEX.get(character, character) for character in cell) for cell in cells) + r" \\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    head = [
        r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals.",
        f"\\begin{{tabular}}{{{columns}}}",
        r"\toprule",
    ]
    body = [line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""]
    path.write_text("\n".join(head + body), encoding="utf-8")
