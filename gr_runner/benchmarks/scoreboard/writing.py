"""Writes a benchmark's scoreboard into the folder of its sweep, as HTML, Markdown, LaTeX and CSV."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gr_runner.benchmarks.record import SELECTED
from gr_runner.benchmarks.scoreboard.standings import Standings
from gr_runner.tools.files import spreadsheet_text
from gr_runner.tools.ownership import WrittenFiles

FILES = tuple(f"scoreboard.{kind}" for kind in ("csv",))
COLUMNS = ("benchmark", "part", "recognizer", "source", "metric", "value", "low", "high", "queries", "role", "note")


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


def write_scoreboard(folder: Path) -> Scoreboard:
    """The folder must hold `benchmark.json` and `sweep.json`."""
    standings = Standings(folder)
    table = pd.DataFrame(_csv_rows(standings), columns=COLUMNS).astype({"queries": "Int64"})
    with WrittenFiles(folder, "benchmark").replacing() as scratch:
        safe = {name: table[name].map(spreadsheet_text) for name in ("benchmark", "part", "recognizer", "note")}
        table.assign(**safe).to_csv(scratch / "scoreboard.csv", index=False)
    text = table[table["part"].isin(standings.shown_means)].iloc[:, 1:9].to_string(index=False)
    return Scoreboard(text, table, [folder / name for name in FILES], _headlines(standings))


def _csv_rows(standings: Standings) -> Iterator[tuple[object, ...]]:
    for scope in standings.scopes:
        start, role = (standings.index.name, scope), standings.role(scope)
        for name, scores in standings.run.get(scope, {}).items():
            for metric, score in scores.items():
                yield *start, name, "run", metric, *score[:4], role, ""
        for row, scores in standings.published(scope) if scope != SELECTED or scope in standings.run else ():
            for metric, score in scores.items():
                yield *start, row.method, "published", metric, *score[:4], role, row.citation


def _headlines(standings: Standings) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for scope in standings.shown_means:
        leader, duels = standings.contest(scope)
        scores = {"best": standings.run[scope][leader].get(standings.metric)}
        scores["lead"] = next((duel.lead for duel in duels if duel.parts == standings.scopes[scope]), None)
        for name, score in scores.items():
            ends = zip(("mean", "low", "high"), score or (), strict=False)
            metrics |= {f"{scope}/{name}/{standings.metric}/{end}": value for end, value in ends}
    return {name: value for name, value in metrics.items() if math.isfinite(value)}
