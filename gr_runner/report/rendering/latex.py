"""Tables as LaTeX that fits a paper's page, and needs only booktabs. Users' text stays text."""

# ruff: noqa: RUF001

import functools
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from gr_runner.report.rendering.table import Table

# Widths are in points. The article class at 10 pt has about the narrowest page that papers use.
_PAGE_WIDTH = 345
_COLUMN_GAP = 6
_MOST_FOR_LABELS = 170
_MOST_UNBROKEN = 50
_MOST_LINES = 48
_LETTER_WIDTHS = {
    ".,:;[]()il!|' ": 2.5,
    "0123456789": 4.4,
    "fjrst": 3.5,
    "-mw%=+&#@<>": 7.2,
    "MW": 8.8,
    "ABCDEFGHKLNOPQRTUVXYZ": 6.6,
}
_USUAL_LETTER_WIDTH, _SYMBOL_WIDTH, _CODE_WIDTH = 4.5, 8.0, 34.0
_WIDEST_TITLE = 100
_WIDTH_OF = {letter: width for letters, width in _LETTER_WIDTHS.items() for letter in letters}

RAGGED_RIGHT = r"\rightskip=0pt plus 1fil\relax "
CODE_COMMAND = r"\unicodeletter"
"""Prints a character that TeX's fonts lack as its code point. A document may define the command itself."""
CODE_DEFINITION = rf"\providecommand{{{CODE_COMMAND}}}[1]{{$\langle$#1$\rangle$}}%"


def _commands(pairs: str, form: str) -> dict[str, str]:
    """Each word of `pairs` is a character, followed by the name of its command."""
    return {word[0]: form % word[1:] for word in pairs.split()}


# Greek letters that look like Latin ones have no command.
_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu νnu ξxi πpi ρrho "
    "σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi "
    "ΨPsi ΩOmega"
)
_SYMBOLS = (
    "≥geq ≤leq ≠neq ≈approx ≡equiv ±pm ×times ÷div ·cdot ∞infty →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow "
    "↓downarrow ∈in ∩cap ∪cup ∂partial ∇nabla √surd ℓell †dagger …ldots"
)
_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": "{`}", "\n": " ", "\t": " "},
    **{"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "−": "$-$"},
    **_commands("\\textbackslash ~textasciitilde ^textasciicircum <textless >textgreater |textbar", r"\%s{}"),
    **_commands("ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi –textendash —textemdash ’textquoteright", r"\%s{}"),
    **_commands(f"{_GREEK} {_SYMBOLS}", r"$\%s$"),
}
_ACCENTS = _commands(
    "\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar \u030bH \u030cv \u0323d \u0327c", r"\%s"
)


@functools.cache
def spelled(character: str) -> str:
    """The character in ASCII that pdfLaTeX prints without a package. No two characters share a spelling."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if " " <= character <= "~":
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"{_ACCENTS[mark]}{{{letter}}}"
    return f"{CODE_COMMAND}{{{ord(character):04X}}}"


def write_latex(path: Path, table: Table, note: str, keeps_all: bool) -> None:
    """Columns that do not fit are left out, or with `keeps_all` go into further tables. Long tables are split."""
    comments, blocks = [r"Needs \usepackage{booktabs}.", note], list(_blocks(table))
    if not keeps_all and len(blocks) > 1:
        left_out = ", ".join(table.header[number] for block in blocks[1:] for number in block)
        comments.append(f"Left out to fit the page: {left_out}. Choose columns with --metric and --view.")
        table = table.with_columns(blocks[0])
    body = tabulars(table)
    lines = [f"% {line}" for line in textwrap.wrap(" ".join(comments), 110)]
    lines += [CODE_DEFINITION] * (CODE_COMMAND in body)
    path.write_text("\n".join([*lines, body, ""]), encoding="utf-8")


def tabulars(table: Table) -> str:
    """The table in as many pieces as it takes for each to fit on a page."""
    widths = _label_widths(table)
    pieces = [
        _tabular(table.with_columns(block), rows, widths) for block in _blocks(table) for rows in _pages(table, widths)
    ]
    return "{\\footnotesize\\setlength{\\tabcolsep}{3pt}%\n" + "\n\\par\\medskip\n".join(pieces) + "}"


def width_of(text: str) -> float:
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if spelled(letter).startswith(CODE_COMMAND):
        return _CODE_WIDTH
    return _WIDTH_OF.get(letter, _USUAL_LETTER_WIDTH if letter.isascii() else _SYMBOL_WIDTH)


def _natural_width(table: Table, column: int) -> float:
    return max(width_of(cells[column]) for cells in (table.header, *table.rows))


def _label_widths(table: Table) -> list[float]:
    """The width of each column of labels. Text that is wider wraps."""
    return narrowed([_natural_width(table, column) for column in range(table.label_columns)], _MOST_FOR_LABELS)


def narrowed(widths: Sequence[float], room: float) -> list[float]:
    """The widest are narrowed until all fit into the room."""
    limit = room
    while sum(min(width, limit) for width in widths) > room:
        limit -= 1
    return [min(width, limit) for width in widths]


def _blocks(table: Table) -> Iterator[list[int]]:
    """Split the columns of numbers into blocks that each fit beside the labels."""
    room = _PAGE_WIDTH - sum(width + _COLUMN_GAP for width in _label_widths(table))
    block: list[int] = []
    used = 0.0
    for column in range(table.label_columns, len(table.header)):
        title = max(map(width_of, _title_lines(table.header[column])))
        width = max(title, *(width_of(row[column]) for row in table.rows)) + _COLUMN_GAP
        if block and used + width > room:
            yield block
            block, used = [], 0.0
        block, used = [*block, column], used + width
    yield block


def _title_lines(title: str) -> list[str]:
    """Wrap a column's title to about the width of a number with its interval."""
    wrappings = (textwrap.wrap(title, n, break_on_hyphens=False) for n in range(len("0.00 [0.00, 0.00]"), 0, -1))
    return next(lines for lines in wrappings if all(width_of(line) <= _WIDEST_TITLE for line in lines)) or [""]


def _pages(table: Table, widths: Sequence[float]) -> Iterator[range]:
    """Split the rows into ranges that each fit on a page."""
    first, lines = 0, 0
    for number, row in enumerate(table.rows):
        # Wrapping leaves about a quarter of each line empty.
        spans = [width_of(text) / max(width, 1) for text, width in zip(row, widths, strict=False)]
        its_lines = max([1, *(math.ceil(span * 4 / 3) for span in spans if span > 1)])
        if lines and lines + its_lines > _MOST_LINES:
            yield range(first, number)
            first, lines = number, 0
        lines += its_lines
    yield range(first, len(table.rows))


def _tabular(table: Table, rows: range, widths: Sequence[float]) -> str:
    wraps = [width < _natural_width(table, column) for column, width in enumerate(widths)]

    def line(cells: Sequence[str], numbers: Sequence[str]) -> str:
        labels = [wrapping(text) if wrap else escaped(text) for text, wrap in zip(cells, wraps, strict=False)]
        return " & ".join([*labels, *numbers]) + r" \\"

    titles = table.header[table.label_columns :]
    body = []
    for number in rows:
        cells = zip(titles, table.rows[number][table.label_columns :], strict=True)
        body.append(line(table.rows[number], [_number(text, (number, title) in table.best) for title, text in cells]))
    columns = "".join(f"p{{{width:.0f}pt}}" if wrap else "l" for width, wrap in zip(widths, wraps, strict=True))
    head = [rf"\noindent\begin{{tabular}}{{{columns}{'r' * len(titles)}}}", r"\toprule"]
    head += [line(table.header, [_title(title) for title in titles]), r"\midrule"]
    return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}"])


def escaped(text: str) -> str:
    return "".join(map(spelled, unicodedata.normalize("NFC", text)))


def wrapping(text: str) -> str:
    return RAGGED_RIGHT + breakable(text)


def breakable(text: str) -> str:
    """Escaped text with places to break, since TeX does not hyphenate a word with a dot or an underscore."""
    pieces, unbroken, text = [], 0.0, unicodedata.normalize("NFC", text)
    for before, letter in zip(f" {text}", text, strict=False):
        unbroken = 0 if letter == " " else unbroken + width_of(letter)
        if unbroken > _MOST_UNBROKEN or (before in "._/=" and letter.isalpha()):
            pieces.append(r"\allowbreak{}")
            unbroken = width_of(letter)
        pieces.append(escaped(letter))
    return "".join(pieces)


def _title(title: str) -> str:
    lines = [escaped(line) for line in _title_lines(title)]
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r"\\".join(lines) + "}"


def _number(text: str, is_best: bool) -> str:
    value, space, interval = re.sub(r"-(?=\d)", "$-$", escaped(text)).partition(" ")
    return (rf"\textbf{{{value}}}" if is_best else value) + space + interval
