"""A table for a paper, as LaTeX that fits a column or a page, and as Markdown and plain text."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from gr_runner.report.analysis.grid import BEST, NOT_SURELY_WORSE
from gr_runner.report.rendering import latex, markdown
from gr_runner.tools import console

BOLD, UNDERLINED = "Bold:", "Underlined:"
"""The note's words for the two marks. A format that marks in another way replaces them."""
DAGGER = "†"

_POINTS = {"column": 229.0, "page": 469.0}  # As in a two-column `article`. Conferences' styles are a little wider.
_GAP = 6
_STACKED_SCALE = 0.92  # An interval below its value is set in 7 pt, whose letters are relatively wider than at 8 pt.
_LABELS_SHARE, _LABELS_SHARE_IF_STACKED = 0.4, 0.18  # Labels wrap, but keep at least this share of the width.
_WIDEST_UNBROKEN_WORD = 54


class Entry(NamedTuple):
    value: str
    interval: str = ""
    mark: str = ""
    is_incomplete: bool = False


class PaperTable(NamedTuple):
    title: str
    corner: list[str]
    """The titles of the columns of labels."""
    headings: list[list[str]]
    """For each column of numbers, its headings from the top down."""
    labels: list[list[str]]
    entries: list[list[Entry]]
    note: str

    def spans(self, columns: Sequence[int]) -> list[list[tuple[str, int]]]:
        """For each row of headings, each text and the number of these columns that it stands above."""
        levels = range(1, len(self.headings[0]) + 1)
        paths = ([self.headings[column][:level] for column in columns] for level in levels)
        return [[(path[-1], len(list(same))) for path, same in itertools.groupby(row)] for row in paths]

    def sparse_labels(self) -> list[list[str]]:
        """The labels, without those that only repeat the start of the row above."""
        return [
            ["" if row[: n + 1] == above[: n + 1] else text for n, text in enumerate(row[:-1])] + row[-1:]
            for above, row in itertools.pairwise([[], *self.labels])
        ]


def as_markdown(table: PaperTable, formulas: Collection[str]) -> str:
    def text(label: str) -> str:
        return _escaped_around(formulas, label, markdown.escaped)

    header, *rows = _starred_cells(table, text)
    alignments = ["---"] * len(table.corner) + ["---:"] * len(table.headings)
    body = "\n".join(f"| {' | '.join(line)} |" for line in (header, alignments, *rows))
    return f"{text(table.title)}\n\n{body}\n\n{text(table.note.replace(UNDERLINED, 'Italic:'))}\n"


def as_text(table: PaperTable) -> str:
    header, *rows = _starred_cells(table, str)
    note = table.note.replace(BOLD, "Two stars:").replace(UNDERLINED, "One star:")
    return f"{table.title}\n{console.table(header, rows)}\n{note}"


def _starred_cells(table: PaperTable, escape: Callable[[str], str]) -> list[list[str]]:
    """One row of headings and then the other rows, with Markdown's stars as marks."""

    def cell(entry: Entry) -> str:
        stars = {BEST: "**", NOT_SURELY_WORSE: "*"}.get(entry.mark, "")
        return f"{stars}{entry.value}{stars}{DAGGER * entry.is_incomplete} {entry.interval}".strip()

    header = [*table.corner, *(" ".join(filter(None, headings)) for headings in table.headings)]
    rows = zip([header, *table.labels], [[], *table.entries], strict=True)
    return [[*map(escape, labels), *map(cell, entries)] for labels, entries in rows]


def as_latex(table: PaperTable, name: str, width: str | None, raw: Collection[str]) -> str:
    """The first layout that fits, or else the widest one, split into pieces. The texts in `raw` are LaTeX already."""
    widths = [width] if width else list(_POINTS)
    layouts = [_Layout(table, each, is_stacked, raw) for each in widths for is_stacked in (False, True)]
    layout = next((each for each in layouts if len(each.blocks) == 1), layouts[-1])
    kind, command = "table*" if layout.width == "page" else "table", rf"\grrunner{name}"
    lines = [
        rf"% Needs \usepackage{{booktabs}}. For a caption of your own, \input this file inside \begin{{{kind}}}.",
        latex.CODE_DEFINITION,
        rf"\def{command}{{{{\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}%",
        *(line for block in layout.blocks for line in layout.tabular(block)),
        rf"\raggedright {_escaped_around(raw, table.note, latex.escaped)}\par}}}}",
        rf"\par\ifinner{command}\else",
        rf"\begin{{{kind}}}[tp]\caption{{{_escaped_around(raw, table.title, latex.escaped)}}}\label{{tab:{name}}}",
        rf"\smallskip{command}\end{{{kind}}}\fi",
    ]
    return "\n".join(lines) + "\n"


class _Layout:
    """The widths of a table's columns, in points. With `is_stacked`, each interval is below its value."""

    def __init__(self, table: PaperTable, width: str, is_stacked: bool, raw: Collection[str]) -> None:
        self.width, self._table, self._is_stacked, self._raw = width, table, is_stacked, raw
        natural = [max(map(self._text_width, texts)) for texts in zip(table.corner, *table.labels, strict=True)]
        words = [word for headings in table.headings for word in headings[-1].split()]
        longest_word = min(max(map(self._text_width, words), default=0), _WIDEST_UNBROKEN_WORD)
        least = max(longest_word, *(self._entry_width(entry) for row in table.entries for entry in row))
        count, room = len(table.headings), _POINTS[width] - _GAP * len(natural)
        labels_share = _LABELS_SHARE_IF_STACKED if is_stacked else _LABELS_SHARE
        for_labels = min(sum(natural), max(room * labels_share, _WIDEST_UNBROKEN_WORD * len(natural)))
        pieces = math.ceil(count / max(1, (room - for_labels) // (least + _GAP)))
        size = math.ceil(count / pieces)
        self.blocks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        narrowed = latex.narrowed(natural, max(for_labels, room - size * (least + _GAP)))
        self._label_widths = [its if its < whole else None for its, whole in zip(narrowed, natural, strict=True)]
        room -= sum(narrowed)
        longest_heading = max(self._text_width(headings[-1]) for headings in table.headings)
        self._column_width = max(least, min(longest_heading, room / size - _GAP))

    def tabular(self, columns: range) -> Iterator[str]:
        table, first = self._table, len(self._table.corner) + 1
        kinds = "".join("l" if each is None else f"p{{{each:.0f}pt}}" for each in self._label_widths)
        yield rf"\begin{{tabular}}{{{kinds}{'c' * len(columns)}}}\toprule"
        *upper, lowest = table.spans(columns)
        for spans in upper:
            yield _row([*[""] * len(table.corner), *(self._heading(*span) for span in spans)])
            ends = itertools.accumulate((count for _, count in spans), initial=first)
            yield "".join(rf"\cmidrule(lr){{{start}-{end - 1}}}" for start, end in itertools.pairwise(ends))
        yield _row([*self._labels(table.corner), *(self._heading(*span) for span in lowest)]) + r" \midrule"
        for number, (labels, entries) in enumerate(zip(table.sparse_labels(), table.entries, strict=True)):
            if number and len(labels) > 1 and labels[0]:
                yield r"\addlinespace"
            elif number and self._is_stacked:
                yield r"\addlinespace[2pt]"
            yield _row([*self._labels(labels), *(self._entry(entries[column]) for column in columns)])
        yield r"\bottomrule\end{tabular}\par\smallskip"

    def _labels(self, texts: Sequence[str]) -> Iterator[str]:
        for text, width in zip(texts, self._label_widths, strict=True):
            yield self._spelled(text) if width is None else latex.RAGGED_RIGHT + self._spelled(text, latex.breakable)

    def _spelled(self, text: str, escape: Callable[[str], str] = latex.escaped) -> str:
        return _escaped_around(self._raw, text, escape)

    def _heading(self, text: str, count: int) -> str:
        content, room = self._spelled(text), count * (self._column_width + _GAP) - _GAP
        if self._text_width(text) > room:
            content = rf"\parbox[b]{{{room:.0f}pt}}{{\centering\strut {self._spelled(text, latex.breakable)}}}"
        return rf"\multicolumn{{{count}}}{{c}}{{{content}}}" if count > 1 else content

    def _entry(self, entry: Entry) -> str:
        value, interval = latex.escaped(entry.value).replace("-", "$-$"), entry.interval.replace("-", "$-$")
        value = {BEST: r"\textbf{%s}", NOT_SURELY_WORSE: r"\underline{%s}"}.get(entry.mark, "%s") % value
        value += r"$^\dagger$" * entry.is_incomplete
        if self._is_stacked and interval:
            return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\\scriptsize {interval}\end{{tabular}}"
        return f"{value} {interval}".strip()

    def _entry_width(self, entry: Entry) -> float:
        value, interval = latex.width_of(entry.value + " " * (2 + entry.is_incomplete)), latex.width_of(entry.interval)
        return max(value, interval * _STACKED_SCALE) if self._is_stacked else value + interval

    def _text_width(self, text: str) -> float:
        """A LaTeX command is taken to be as wide as a letter or two."""
        is_raw = any(each in text for each in self._raw)
        return latex.width_of(re.sub(r"[${}_^]", "", re.sub(r"\\[a-zA-Z]+", "M", text)) if is_raw else text)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped_around(kept: Collection[str], text: str, escape: Callable[[str], str]) -> str:
    """The text escaped, apart from any of the `kept` texts in it."""
    pieces = re.split(f"({'|'.join(map(re.escape, sorted(kept, key=len, reverse=True)))})", text) if kept else [text]
    return "".join(piece if number % 2 else escape(piece) for number, piece in enumerate(pieces))
