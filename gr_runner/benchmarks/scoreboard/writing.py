"""Writes a benchmark's scoreboard into the folder of its sweep, as HTML, Markdown, LaTeX and CSV."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gr_runner.benchmarks.scoreboard.formats import as_html, as_latex, as_markdown, as_text
from gr_runner.benchmarks.scoreboard.page import Page
from gr_runner.benchmarks.scoreboard.scores import Score
from gr_runner.benchmarks.scoreboard.sentences import changes, citation
from gr_runner.benchmarks.scoreboard.standings import Scope, Standings
from gr_runner.report.rendering.equal_terms import GIVEN, given_to
from gr_runner.tools.files import spreadsheet_text
from gr_runner.tools.ownership import WrittenFiles

FILES = tuple(f"scoreboard.{kind}" for kind in ("html", "md", "tex", "csv"))
COLUMNS = (
    *("benchmark", "part", "recognizer", "source", "metric"),
    *("value", "low", "high", "queries", "role", "note", GIVEN),
)
_DERIVED = " This value follows from the published figures for the same parts."


@dataclass(frozen=True)
class Scoreboard:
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
    with WrittenFiles(folder, "benchmark").replacing() as scratch:
        for name, content in zip(FILES, (as_html(page), as_markdown(page), as_latex(narrow), csv), strict=True):
            (scratch / name).write_bytes(content.encode())
    return Scoreboard(as_text(narrow), table, [folder / name for name in FILES], _headlines(standings))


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
