"""Writes a benchmark's scoreboard as HTML, Markdown, LaTeX and CSV, and as text. Users' text stays text in each."""

import html
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gr_runner.benchmarks.scoreboard.page import Page, Section
from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.sentences import changes, citation
from gr_runner.benchmarks.scoreboard.standings import Scope, Standings
from gr_runner.report.rendering import latex, markdown
from gr_runner.report.rendering.equal_terms import GIVEN, given_to
from gr_runner.report.rendering.glossary import Glossary
from gr_runner.report.rendering.page import page_template
from gr_runner.report.rendering.table import Table
from gr_runner.tools import console
from gr_runner.tools.files import spreadsheet_text
from gr_runner.tools.ownership import WrittenFiles

FILES = tuple(f"scoreboard.{kind}" for kind in ("html", "md", "tex", "csv"))
COLUMNS = (
    *("benchmark", "part", "recognizer", "source", "metric"),
    *("value", "low", "high", "queries", "role", "note", GIVEN),
)
_DERIVED = " This value follows from the published figures for the same parts."
_TERMINAL_WIDTH = 120


class Scoreboard(NamedTuple):
    text: str
    """Who leads, and the main tables, for a terminal."""
    table: pd.DataFrame
    """The rows of the CSV file."""
    files: list[Path]
    metrics: dict[str, float]
    """The leader's score and its lead over the runner-up, under flat names for MLflow."""


def require_replaceable_scoreboard(folder: Path) -> None:
    """Raise UserError if the scoreboard would overwrite a user's file."""
    WrittenFiles(folder, "benchmark").require_replaceable(FILES)


def remove_scoreboard(folder: Path) -> None:
    with WrittenFiles(folder, "benchmark").replacing(outdated=FILES):
        pass  # No new file takes the place of the outdated ones.


def write_scoreboard(folder: Path) -> Scoreboard:
    """The folder must hold `benchmark.json` and `sweep.json`."""
    standings = Standings(folder)
    table = pd.DataFrame(_csv_rows(standings), columns=COLUMNS).astype({"queries": "Int64"})
    page, narrow = Page(standings), Page(standings, is_narrow=True)
    texts = {name: table[name].map(spreadsheet_text) for name in ("benchmark", "part", "recognizer", "note")}
    csv = table.assign(**texts).to_csv(index=False, lineterminator="\r\n")
    template = page_template("scoreboard.html", Path(__file__).parent)
    web_page = template.render(page=page, glossary=Glossary("scoreboard", page.own_terms))
    with WrittenFiles(folder, "benchmark").replacing() as scratch:
        for name, content in zip(FILES, (web_page, _markdown_page(page), _latex_page(narrow), csv), strict=True):
            (scratch / name).write_bytes(content.encode())
    return Scoreboard(_text_page(narrow), table, [folder / name for name in FILES], _headlines(standings))


def _csv_rows(standings: Standings) -> Iterator[tuple[object, ...]]:
    notice = changes(standings)
    given = {name: ", ".join(given_to(runs) or ()) for name, runs in standings.runs.items()}
    for scope in (*standings.means, *standings.parts):
        for name, source, metric, score, note in _rows_of(standings, scope):
            notes = f"{notice} {note}".strip()
            its_given = "" if source == "published" else given.get(name, "")
            yield standings.index.name, scope.name, name, source, metric, *score[:4], scope.role, notes, its_given


def _rows_of(standings: Standings, scope: Scope) -> Iterator[tuple[str, str, str, Score, str]]:
    """The published figures are listed also for parts that did not run."""
    within_unit = f"The interval holds only for this one {standings.benchmark.unit}."
    failed = [job for job in standings.failed_jobs if job.entry.part in scope.parts]
    for name in standings.recognizers if scope.has_run else ():
        kind = "ceiling" if name in standings.oracles else "run"
        for metric, score in standings.scores_of(name, scope.parts).items():
            yield name, kind, metric, score, within_unit if score.is_within_unit else ""
        if causes := [job.cause for job in failed if job.entry.recognizer == name]:
            yield name, kind, "failed_jobs", Score(len(causes)), " ".join(dict.fromkeys(causes))
    for source, scores in standings.published(scope):
        for metric, score in scores.items():
            is_given = metric in source.values.get(scope.name, {})
            yield source.method, "published", metric, score, citation(source) + ("" if is_given else _DERIVED)


def _headlines(standings: Standings) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for scope, rows in standings.rankings.items():
        leader, *rivals = rows
        best = leader.scores[standings.metric] if leader.is_ranked else None
        lead = next((row.leaders_lead for row in rivals if row.is_ranked), None)
        for name, score in (("best", best), ("lead", lead)):
            ends = {"mean": score.value, "low": score.low, "high": score.high} if score else {}
            metrics |= {f"{scope.name}/{name}/{standings.metric}/{end}": value for end, value in ends.items()}
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _with_terms(page: Page) -> list[Section]:
    """The sections, and after them the meanings of all the terms that the page uses."""
    text = html.escape("\n".join(_blocks(page, page.sections, str, str, _text_table)))
    terms = Glossary("scoreboard", page.own_terms).new_terms(text)
    return [*page.sections, Section("Terms", [f"{term}: {meaning}" for term, meaning in terms.items()])]


def _markdown_page(page: Page) -> str:
    blocks = _blocks(page, _with_terms(page), lambda text: f"## {_markdown(text)}", _markdown, _markdown_table)
    return "\n\n".join([f"# {_markdown(page.title)}", *blocks]) + "\n"


def _latex_page(page: Page) -> str:
    def paragraph(text: str) -> str:
        return rf"{{\noindent{latex.wrapping(text)}\par\smallskip}}"

    def heading(text: str) -> str:
        return rf"\medskip{{\bfseries\noindent{latex.wrapping(text)}\par}}\nopagebreak\smallskip"

    blocks = _blocks(page, _with_terms(page), heading, paragraph, lambda each: latex.tabulars(each) + r"\par\medskip")
    start = r"% Needs \usepackage{booktabs}. Give the whole file to \input, or copy single tables."
    return "\n".join([start, latex.CODE_DEFINITION, heading(page.title), *blocks]) + "\n"


def _text_page(page: Page) -> str:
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
