"""Tables as LaTeX that fits a paper's column or page, and needs only booktabs. Widths are in points."""

import math
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from gr_runner.report.rendering import latex_text
from gr_runner.report.rendering.latex_text import breakable, escaped, width_of
from gr_runner.report.rendering.table import Entry, Table, escaped_around

CODE_DEFINITION = rf"\providecommand{{{latex_text.CODE_COMMAND}}}[1]{{$\langle$#1$\rangle$}}%"

_PAGE_WIDTH, _PAGE_LINES = 345, 48  # The article class at 10 pt has about the smallest page that papers use.
_FLOAT_WIDTHS = {"column": 229, "page": 469}  # As in a two-column `article`. Conferences' styles are a little wider.
_GAP = 6
_FONT = rf"\footnotesize\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}%"
_RAGGED_RIGHT = r"\rightskip=0pt plus 1fil\relax "
_STACKED_SCALE = 0.92  # An interval below its value is set in 7 pt, whose letters are relatively wider than at 8 pt.
_LABELS_SHARE, _LABELS_SHARE_IF_STACKED = 0.45, 0.18  # Labels wrap, but keep at least this share of the width.
_WIDEST_UNBROKEN_WORD, _MOST_UNBROKEN_LABELS = 54, 3


def write_latex(path: Path, table: Table, note: str, keeps_all: bool) -> None:
    """Columns that do not fit are left out, or with `keeps_all` go into further tables. Long tables are split."""
    comments, (first, *others) = [r"Needs \usepackage{booktabs}.", note], _Layout(table).blocks
    if others and not keeps_all:
        left_out = ", ".join(table.header[number] for block in others for number in block)
        comments.append(f"Left out to fit the page: {left_out}. Choose columns with --metric and --view.")
        table = table.with_columns(first)
    body = tabulars(table)
    lines = [f"% {line}" for line in textwrap.wrap(" ".join(comments), 110)]
    lines += [CODE_DEFINITION] * (latex_text.CODE_COMMAND in body)
    path.write_text("\n".join([*lines, body, ""]), encoding="utf-8")


def tabulars(table: Table) -> str:
    """The table in as many pieces as it takes for each to fit on a page."""
    layout = _Layout(table)
    pieces = [layout.tabular(block, rows) for block in layout.blocks for rows in layout.pages()]
    return f"{{{_FONT}\n" + "\n\\par\\medskip\n".join(pieces) + "}"


def as_float(table: Table, name: str, width: str | None, raw: Collection[str]) -> str:
    """The first layout that fits, or else the widest one, in blocks. The texts in `raw` are LaTeX already."""
    table, widths = table.without_repeated_labels(), [_FLOAT_WIDTHS[width]] if width else _FLOAT_WIDTHS.values()
    layouts = [_Layout(table, points, is_stacked, raw) for points in widths for is_stacked in (False, True)]
    unbroken = [each for each in layouts if len(each.blocks) == 1] or layouts[-1:]
    layout = next((each for each in unbroken if each.is_short_enough), unbroken[0])
    kind, command = "table*" if layout.width == _FLOAT_WIDTHS["page"] else "table", rf"\grrunner{name}"
    lines = [
        rf"% Needs \usepackage{{booktabs}}. For a caption of your own, \input this file inside \begin{{{kind}}}.",
        CODE_DEFINITION,
        rf"\def{command}{{{{\centering{_FONT}",
        *(layout.tabular(block, range(len(table.rows))) + r"\par\smallskip" for block in layout.blocks),
        rf"\raggedright {layout.spelled(table.note)}\par}}}}",
        rf"\par\ifinner{command}\else",
        rf"\begin{{{kind}}}[tp]\caption{{{layout.spelled(table.caption)}}}\label{{tab:{name}}}",
        rf"\smallskip{command}\end{{{kind}}}\fi",
    ]
    return "\n".join(lines) + "\n"


def wrapping(text: str) -> str:
    return _RAGGED_RIGHT + breakable(text)


class _Layout:
    """The widths of a table's columns. With `is_stacked`, each interval is below its value.

    Attributes:
        blocks: The columns of numbers, split so that each block fits beside the labels.
    """

    def __init__(
        self, table: Table, width: int = _PAGE_WIDTH, is_stacked: bool = False, raw: Collection[str] = ()
    ) -> None:
        self.width, self._table, self._is_stacked, self._raw = width, table, is_stacked, raw
        labels, lines = range(table.label_columns), [table.header, *table.rows]
        self._whole_widths = [max(self._text_width(line[column]) for line in lines) for column in labels]
        self._widths = {column: self._least_width(column) for column in range(len(labels), len(table.header))}
        room = width - _GAP * len(labels)
        share = _LABELS_SHARE_IF_STACKED if is_stacked else _LABELS_SHARE
        for_labels = min(
            sum(self._whole_widths), max(width * share, _WIDEST_UNBROKEN_WORD * min(len(labels), _MOST_UNBROKEN_LABELS))
        )
        self.blocks: list[list[int]] = [[]]
        for column in self._widths:
            if self.blocks[-1] and self._room_of([*self.blocks[-1], column]) > room - for_labels:
                self.blocks.append([])
            self.blocks[-1].append(column)
        # Any room that the numbers leave goes to the labels, and what those leave goes to the titles.
        room -= math.ceil(max(map(self._room_of, self.blocks)))
        self._label_widths = _narrowed(self._whole_widths, max(room, for_labels))
        spare = max(0, room - sum(self._label_widths)) / max(map(len, self.blocks))
        self._widths = {column: least + spare for column, least in self._widths.items()}

    @property
    def is_short_enough(self) -> bool:
        """Whether the rows fit into the height of a page. A stacked row takes two lines."""
        return len(self._table.rows) * (2 if self._is_stacked else 1) <= _PAGE_LINES

    def pages(self) -> Iterator[range]:
        """Split the rows into ranges that each fit on a page."""
        first, lines = 0, 0
        for number, row in enumerate(self._table.rows):
            # Wrapping leaves about a quarter of each line empty.
            spans = [width_of(text) / max(width, 1) for text, width in zip(row, self._label_widths, strict=False)]
            its_lines = max([1, *(math.ceil(span * 4 / 3) for span in spans if span > 1)])
            if lines and lines + its_lines > _PAGE_LINES:
                yield range(first, number)
                first, lines = number, 0
            lines += its_lines
        yield range(first, len(self._table.rows))

    def tabular(self, columns: list[int], rows: range) -> str:
        table, labels = self._table, self._table.label_columns
        widths = zip(self._label_widths, self._whole_widths, strict=True)
        kinds = "".join(f"p{{{width:.0f}pt}}" if width < whole else "l" for width, whole in widths)
        kinds += ("c" if self._is_stacked else "r") * len(columns)
        lines = [rf"\noindent\begin{{tabular}}{{{kinds}}}", r"\toprule"]
        *upper, lowest = table.spans(columns)
        shift = labels + 1 - columns[0]
        for spans in upper:
            lines.append(self._row([""] * labels, [self._heading(*span) for span in spans]))
            lines.append("".join(rf"\cmidrule(lr){{{below[0] + shift}-{below[-1] + shift}}}" for _, below in spans))
        lines += [self._row(table.header, [self._heading(*span) for span in lowest]), r"\midrule"]
        has_blanks = not all(row[0] for row in table.rows)
        for row in rows:
            if row != rows[0] and has_blanks and table.rows[row][0]:
                lines.append(r"\addlinespace")
            elif row != rows[0] and self._is_stacked:
                lines.append(r"\addlinespace[2pt]")
            lines.append(self._row(table.rows[row], [self._number(table.entry(row, column)) for column in columns]))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def spelled(self, text: str, escape: Callable[[str], str] = escaped) -> str:
        return escaped_around(self._raw, text, escape)

    def _row(self, cells: Sequence[str], numbers: Sequence[str]) -> str:
        labels = [
            _RAGGED_RIGHT + self.spelled(text, breakable) if width < whole else self.spelled(text)
            for text, width, whole in zip(cells, self._label_widths, self._whole_widths, strict=False)
        ]
        return " & ".join([*labels, *numbers]) + r" \\"

    def _heading(self, text: str, columns: list[int]) -> str:
        content, room = self.spelled(text), self._room_of(columns) - _GAP
        if self._text_width(text) > room:
            alignment = r"\centering" if self._is_stacked or len(columns) > 1 else r"\raggedleft"
            content = rf"\parbox[b]{{{room:.0f}pt}}{{{alignment}\strut {self.spelled(text, breakable)}}}"
        return rf"\multicolumn{{{len(columns)}}}{{c}}{{{content}}}" if len(columns) > 1 else content

    def _number(self, entry: Entry) -> str:
        value, interval = (re.sub(r"-(?=\d)", "$-$", escaped(text)) for text in (entry.value, entry.interval))
        value = rf"\textbf{{{value}}}" if entry.is_best else rf"\underline{{{value}}}" if entry.is_close else value
        value += r"$^\dagger$" * bool(entry.dagger)
        if self._is_stacked and interval:
            return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\\scriptsize {interval}\end{{tabular}}"
        return f"{value} {interval}".strip()

    def _room_of(self, columns: Sequence[int]) -> float:
        return sum(self._widths[column] + _GAP for column in columns)

    def _least_width(self, column: int) -> float:
        """The width of the widest entry, or of the title's longest word. Spaces allow for bold type and for error."""
        words = self._table.spans([column])[-1][0][0].split()
        widths = [min(self._text_width(f"{word} "), _WIDEST_UNBROKEN_WORD) for word in words]
        for entry in (self._table.entry(row, column) for row in range(len(self._table.rows))):
            value, interval = width_of(f"{entry.value}  " + " " * len(entry.dagger)), width_of(entry.interval)
            widths.append(max(value, interval * _STACKED_SCALE) if self._is_stacked else value + interval)
        return max(widths, default=0)

    def _text_width(self, text: str) -> float:
        """A LaTeX command is taken to be as wide as a letter or two."""
        is_raw = any(each in text for each in self._raw)
        return width_of(re.sub(r"[${}_^]", "", re.sub(r"\\[a-zA-Z]+", "M", text)) if is_raw else text)


def _narrowed(widths: Sequence[float], room: float) -> list[float]:
    """The widest are narrowed until all fit into the room."""
    limit = room
    while sum(min(width, limit) for width in widths) > room:
        limit -= 1
    return [min(width, limit) for width in widths]
