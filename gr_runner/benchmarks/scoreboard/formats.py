"""Renders a scoreboard's page as HTML, Markdown, LaTeX and text. Users' text stays text in each."""

import html
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gr_runner.benchmarks.scoreboard.page import Page, Section
from gr_runner.report.rendering import latex, markdown
from gr_runner.report.rendering.glossary import Glossary
from gr_runner.report.rendering.page import page_template
from gr_runner.report.rendering.table import Table
from gr_runner.tools import console

_TERMINAL_WIDTH = 120


def as_html(page: Page) -> str:
    template = page_template("scoreboard.html", Path(__file__).parent)
    return template.render(page=page, glossary=Glossary("scoreboard", page.own_terms))


def _with_terms(page: Page) -> list[Section]:
    """The sections, and after them the meanings of all the terms that the page uses."""
    text = html.escape("\n".join(_blocks(page, page.sections, str, str, _text_table)))
    terms = Glossary("scoreboard", page.own_terms).new_terms(text)
    return [*page.sections, Section("Terms", [f"{term}: {meaning}" for term, meaning in terms.items()])]


def as_markdown(page: Page) -> str:
    blocks = _blocks(page, _with_terms(page), lambda text: f"## {_markdown(text)}", _markdown, _markdown_table)
    return "\n\n".join([f"# {_markdown(page.title)}", *blocks]) + "\n"


def as_latex(page: Page) -> str:
    def paragraph(text: str) -> str:
        return rf"{{\noindent{latex.wrapping(text)}\par\smallskip}}"

    def heading(text: str) -> str:
        return rf"\medskip{{\bfseries\noindent{latex.wrapping(text)}\par}}\nopagebreak\smallskip"

    blocks = _blocks(page, _with_terms(page), heading, paragraph, lambda each: latex.tabulars(each) + r"\par\medskip")
    start = r"% Needs \usepackage{booktabs}. Give the whole file to \input, or copy single tables."
    return "\n".join([start, latex.CODE_DEFINITION, heading(page.title), *blocks]) + "\n"


def as_text(page: Page) -> str:
    def paragraph(text: str) -> str:
        return textwrap.fill(text, _TERMINAL_WIDTH, break_long_words=False, break_on_hyphens=False)

    return "\n\n".join(_blocks(page, page.summary, paragraph, paragraph, _text_table))


def _text_table(table: Table) -> str:
    """What the recognizers were given follows the scores, since one table of both would be wider than a terminal."""
    lines, labels = [table.header, *table.rows], table.label_columns
    pieces = [[[line[0], *line[labels:]] for line in lines], [line[:labels] for line in lines]]
    return "\n\n".join(console.table(header, rows) for header, *rows in pieces if len(header) > 1)


def _blocks(
    page: Page,
    sections: Sequence[Section],
    heading: Callable[[str], str],
    paragraph: Callable[[str], str],
    table: Callable[[Table], str],
) -> Iterator[str]:
    yield from map(paragraph, filter(None, [page.changes]))
    for verdict in page.verdicts:
        yield from (heading(verdict.headline), *map(paragraph, verdict.paragraphs))
    yield from map(paragraph, filter(None, [page.failures, page.key]))
    for section in sections:
        yield from (heading(section.title), *map(paragraph, section.paragraphs), *map(table, section.tables))


def _markdown(text: str) -> str:
    return markdown.escaped(text.strip())


def _markdown_table(table: Table) -> str:
    rows = [list(map(_markdown, table.header)), ["---", *["---:"] * (len(table.header) - 1)]]
    for number, (label, *cells) in enumerate(table.rows):
        marks = ["**" * ((number, title) in table.best) for title in table.header[1:]]
        rows.append([_markdown(label), *(f"{mark}{cell}{mark}" for mark, cell in zip(marks, cells, strict=True))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
