"""What `Results` displays in a notebook: who won, the ranking, and the runs that did not finish."""

from collections.abc import Sequence
from pathlib import Path

from gr_runner.api.result_rows import ResultRow
from gr_runner.benchmarks.scoreboard import sentences
from gr_runner.benchmarks.scoreboard.page import Page
from gr_runner.benchmarks.scoreboard.standings import Standings
from gr_runner.errors import shortened
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import group_runs
from gr_runner.report.loading.runs import NO_VALUE, ExcludedRun, StoredRun
from gr_runner.report.rendering.names import Names
from gr_runner.report.rendering.notebook import NotebookOutput
from gr_runner.report.rendering.sentences import conclusion_of
from gr_runner.storage.sweep_index import BENCHMARK_FILE
from gr_runner.tools.console import counted, with_interval

_MOST_RANKS, _MOST_CAUSES, _LONGEST_CAUSE = 15, 3, 300
_INTERVALS = "Brackets hold 95% intervals."


def overview(rows: Sequence[ResultRow], directory: Path | None) -> NotebookOutput:
    finished = list({row.folder: row.run for row in rows if isinstance(row.run, StoredRun)}.values())
    unfinished = [row.run for row in rows if isinstance(row.run, ExcludedRun)]
    if not finished:
        shown = NotebookOutput("No run finished")
    elif directory and (directory / BENCHMARK_FILE).is_file():
        shown = _of_benchmark(Standings(directory))
    else:
        shown = _of_runs(finished)
    hidden = len(shown.rows) - _MOST_RANKS
    count = f"{len(finished)} of {counted(len(rows), 'run')} finished. The tables .runs and .queries have more."
    causes = [f"{run.name} ({run.status}): {shortened(run.cause, _LONGEST_CAUSE)}" for run in unfinished[:_MOST_CAUSES]]
    notes = [f"The table leaves out the last {counted(hidden, 'row')}." * (hidden > 0), *shown.notes, count, *causes]
    return shown._replace(rows=shown.rows[:_MOST_RANKS], notes=notes)


def _of_runs(runs: Sequence[StoredRun]) -> NotebookOutput:
    """The verdict and the ranking of a report."""
    groups = group_runs(runs, (), [])
    contest, names = Contest(groups, (), None), Names(groups, {})
    verdict = conclusion_of(contest, names)
    rows = [
        [
            names.label(rank.contender.values),
            with_interval(*rank.mean[:3]),
            with_interval(*rank.duel.lead[:3]) if rank.duel else NO_VALUE,
            str(rank.settings),
        ]
        for rank in contest.ranking()
    ]
    header = ["", names.metric(contest.metric), "behind the first by", "settings"]
    return NotebookOutput(verdict.headline, [verdict.detail, _INTERVALS], header, rows)


def _of_benchmark(standings: Standings) -> NotebookOutput:
    """The verdict and the main ranking of the scoreboard, which weighs the parts as the benchmark says."""
    page = Page(standings)
    if not page.verdicts:
        return NotebookOutput("No recognizer can be ranked", [page.changes])
    verdict, metric = page.verdicts[0], standings.metric
    rows = [
        [
            row.recognizer + " (not ranked)" * (not row.is_ranked),
            sentences.figure(row.scores[metric]) if metric in row.scores else NO_VALUE,
            sentences.figure(row.leaders_lead) if row.leaders_lead else NO_VALUE,
            str(len(row.parts)),
        ]
        for row in standings.rankings[verdict.scope]
    ]
    header = ["", sentences.title(metric), "behind the first by", "parts"]
    return NotebookOutput(verdict.headline, [page.changes, *verdict.paragraphs, _INTERVALS], header, rows)
