"""Writing a report: one self-contained page, with CSV, LaTeX, PDF and PNG files beside it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.plotting.charts import render
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.analysis.metrics import HEADLINES
from gr_runner.report.files import PAGE_FILE, REPORT_FILES, report_files
from gr_runner.report.loading.collecting import collect
from gr_runner.report.loading.origin import origin_of
from gr_runner.report.rendering.charts import Charts
from gr_runner.report.rendering.csv_files import write_csv_files
from gr_runner.report.rendering.latex import write_latex
from gr_runner.report.rendering.names import LATEX_NAMES, Names, given_names
from gr_runner.report.rendering.page import render_page
from gr_runner.report.rendering.sentences import Notes, conclusion_of
from gr_runner.report.rendering.table import Table
from gr_runner.report.rendering.tables import Tables
from gr_runner.tools import console
from gr_runner.tools.files import slug, write_json
from gr_runner.tools.stats import Estimate

_TABLES_OF_VIEWS = ("recognition", "recognizer_differences", "differences_by_fraction")


@dataclass(frozen=True)
class Report:
    text: str
    """The main table and the verdict, for a terminal."""
    metrics: dict[str, float]
    """Each group's means and intervals, under flat names for MLflow."""
    verdict: str
    headlines: dict[str, float]
    """The few metrics that sum the report up, under flat names."""


def write_report(
    paths: Sequence[Path], out: Path, options: ReportOptions | None = None, jobs_only: bool = False
) -> Report:
    """Report on the runs in and below `paths`, into the folder `out`. With `jobs_only`, on the jobs of these sweeps."""
    return write_findings(findings_of(paths, options or ReportOptions(), jobs_only), paths, out)


def findings_of(paths: Sequence[Path], options: ReportOptions, jobs_only: bool = False) -> Findings:
    runs, excluded = collect(paths, jobs_only)
    if not runs:
        causes = [f"  {run.name}: {run.status}: {run.cause}" for run in excluded[:10]]
        raise UserError("\n".join(["None of these runs finished:", *causes]))
    return Findings(runs, excluded, options)


def write_findings(found: Findings, paths: Sequence[Path], out: Path) -> Report:
    given = given_names(found.options.names, found.groups)
    names = Names(found.groups, given)
    layout, charts = Tables(found, names), Charts(found, names).by_name()
    tables, chart_files = layout.by_name(), {name: render(chart) for name, chart in charts.items()}
    verdict, notes, metrics = conclusion_of(found.contest, names), Notes(found, names), _flat_metrics(found)
    warnings = Counter(warning for run in found.runs for warning in dict.fromkeys(run.summary.warnings))
    origin = origin_of(paths, found.runs, found.options.title)
    content = {"origin": origin, "verdict": verdict, "notes": notes, "warnings": warnings, "tables": tables}
    page = render_page(found, names, charts, chart_files=chart_files, **content)

    # An earlier report's files that this one lacks are deleted, or they would pass for part of this one.
    with report_files(out).replacing(outdated=REPORT_FILES) as scratch:
        (scratch / PAGE_FILE).write_text(page, encoding="utf-8")
        write_csv_files(found, scratch)
        _write_latex_files(found, Names(found.groups, LATEX_NAMES | given), notes, scratch)
        write_json(scratch / "metrics.json", {name: value for name, value in metrics.items() if math.isfinite(value)})
        for name, files in chart_files.items():
            (scratch / f"{name}.pdf").write_bytes(files.pdf)
            (scratch / f"{name}.png").write_bytes(files.png)
    if warning := missing_font_warning([*given.values(), *(names.label(group.values) for group in found.groups)]):
        console.warn(warning)

    closing = [str(verdict), notes.ceiling, notes.advantage, notes.failures, notes.intervals]
    closing += [notes.rejections, notes.pairs]
    if found.excluded:
        closing.append(f"{len(found.excluded)} failed, missing or repeated: see the report.")
    if warnings:
        closing.append(f"The runs gave {console.counted(len(warnings), 'warning')}: see the report.")
    text = _terminal_text(layout.brief(), tables, notes, closing)
    return Report(text, metrics, str(verdict), _headlines(found))


def _write_latex_files(found: Findings, names: Names, notes: Notes, out: Path) -> None:
    for name, table in Tables(found, names).by_name().items():
        chosen_columns = found.options.views if name in _TABLES_OF_VIEWS else found.options.metrics
        comments = [notes.people if name == "people" else notes.intervals, notes.rejections, notes.versions]
        comments += [notes.failures, notes.terms, notes.single_steps if name in _TABLES_OF_VIEWS else ""]
        if "differences" in name:
            comments.append(notes.pairs)
        if name == "recognition" and not chosen_columns:
            comments.append(f"The baselines are over {notes.baseline_views}.")
        if table.constant:
            comments.append(f"The same in every row: {'; '.join(map(' '.join, table.constant.items()))}.")
        keeps_all = bool(chosen_columns) or name in ("ranking", "recognition_details", "people")
        write_latex(out / f"{name}.tex", table, " ".join(filter(None, comments)), keeps_all)


def _terminal_text(means: Table, tables: Mapping[str, Table], notes: Notes, closing: Sequence[str]) -> str:
    paragraphs: list[Sequence[str]] = [[console.table(means.header, means.rows), notes.versions]]
    if (ranking := tables.get("ranking")) and len(ranking.rows) < len(means.rows):
        paragraphs.append([console.table(ranking.header, ranking.rows)])
    if people := tables.get("people"):
        paragraphs.append([console.table(people.header, people.rows), notes.people])
    return "\n\n".join("\n".join(filter(None, lines)) for lines in [*paragraphs, closing])


def _flat_metrics(found: Findings) -> dict[str, float]:
    means: dict[str, Estimate] = {}
    for index, group in enumerate(found.groups):
        prefix = f"{index}_{slug(group.label)[:150]}/" if len(found.groups) > 1 else ""
        means |= {prefix + metric: mean for metric, mean in found.means[group].items() if metric in found.metrics}
    return _flattened(means)


def _headlines(found: Findings) -> dict[str, float]:
    """One group's main means. Of several groups, the leader's mean and its lead over the closest rival."""
    contest = found.contest
    if len(found.groups) == 1:
        means = found.means[found.groups[0]]
        return _flattened({metric: means[metric] for metric in HEADLINES if metric in means})
    best = {f"best/{contest.metric}": contest.means[contest.leader]} if contest.leader else {}
    return _flattened(best | {f"lead/{contest.metric}": duel.lead for duel in contest.duels[:1]})


def _flattened(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {
        f"{name}/{end}": value
        for name, estimate in estimates.items()
        for end, value in zip(("mean", "low", "high"), estimate, strict=False)
    }
