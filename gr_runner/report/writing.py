"""Writing the report: one self-contained page, with CSV, LaTeX and PDF beside it."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from gr_runner.errors import UserError
from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.analysis.metrics import HEADLINES
from gr_runner.report.files import PAGE_FILE, REPORT_FILES, report_files
from gr_runner.report.loading.collecting import collect
from gr_runner.report.loading.origin import about
from gr_runner.report.rendering import printing
from gr_runner.report.rendering.formats import Table, write_csv
from gr_runner.report.rendering.gallery import gallery
from gr_runner.report.rendering.latex import write_latex
from gr_runner.report.rendering.media import showings
from gr_runner.report.rendering.names import IN_PRINT, Names
from gr_runner.report.rendering.tables import Layouts
from gr_runner.tools import console
from gr_runner.tools.files import slug, write_json

_FIGURE = re.compile(r"(\S+ \[\S+, \S+\])")
_NO_WISHES = ReportOptions()
_ENDS = {"mean": "", "low": "_low", "high": "_high"}


@dataclass(frozen=True)
class Report:
    text: str
    """The main table and the verdict, for a terminal."""
    metrics: dict[str, float]
    """Each group's means and intervals, under flat names."""
    verdict: str
    headlines: dict[str, float]
    """The few figures that sum it up."""


def write_report(
    paths: Sequence[Path], out: Path, options: ReportOptions = _NO_WISHES, jobs_only: bool = False
) -> Report:
    runs, problems = collect(paths, jobs_only)
    if not runs:
        raise UserError(
            "None of these runs finished:\n" + "\n".join(f"  {p.name}: {p.status}: {p.cause}" for p in problems[:10])
        )
    found = Findings(runs, problems, options.pool, options.metrics, options)
    tables, charts = found.tables(found.names), found.charts()
    page = _template().render(
        found=found,
        tables=tables,
        charts=charts,
        about=about(paths, found.runs, found.wishes.title),
        gallery=gallery(found.groups, found.names),
        showings=showings(found.groups),
        counted=console.counted,
        around_figures=_FIGURE.split,
    )
    verdict, metrics = f"{found.verdict.headline}. {found.verdict.detail}", _flat_metrics(found)

    # A file that only an earlier report had would pass for part of this one.
    with report_files(out).replacing(outdated=REPORT_FILES) as scratch:
        for name, records in found.records.items():
            if records:
                write_csv(scratch / f"{name}.csv", records)
        _write_latex_tables(found, scratch)
        for name, chart in charts.items():
            printing.save(chart, scratch / name)
        (scratch / PAGE_FILE).write_text(page, encoding="utf-8")
        write_json(scratch / "metrics.json", {name: value for name, value in metrics.items() if math.isfinite(value)})
    if warning := missing_font_warning(text for chart in charts.values() for text in printing.texts_of(chart)):
        console.warn(warning)
    return Report(_text(found, tables, verdict), metrics, verdict, _headlines(found, metrics))


@functools.cache
def _template() -> jinja2.Template:
    text = (Path(__file__).parent / "rendering/page.html").read_text(encoding="utf-8")
    return jinja2.Template(text, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _write_latex_tables(found: Findings, out: Path) -> None:
    names = Names(found.groups, IN_PRINT | found.given_names)
    for name, table in found.tables(names).items():
        is_of_views = name in ("recognition", "recognizer_differences", "differences_by_fraction")
        chosen = found.wishes.views if is_of_views else found.wanted
        keeps_all = bool(chosen) or name in ("ranking", "recognition_details")
        notes = [found.basis, names.note, found.pairs_note * ("differences" in name)]
        if name == "recognition" and not chosen:
            notes.append(f"The baselines are over {found.baseline_views}.")
        if table.constant:
            notes.append(f"The same in every row: {'; '.join(f'{k} {v}' for k, v in table.constant.items())}.")
        write_latex(out / f"{name}.tex", table, " ".join(filter(None, notes)), keeps_all)


def _text(found: Findings, tables: Mapping[str, Table], verdict: str) -> str:
    metrics = found.wanted or [name for name in found.metrics if name in HEADLINES]
    brief = Layouts(found.groups, found.contest, found.names).means(
        found.records["results"], metrics, kept=found.wanted
    )
    parts = ["\n".join(filter(None, [console.table(brief.header, brief.rows), found.names.note]))]
    if (ranking := tables.get("ranking")) and len(ranking.rows) < len(brief.rows):
        parts.append(console.table(ranking.header, ranking.rows))
    left_out = f"{len(found.problems)} failed, missing or repeated: see the report." if found.problems else ""
    warned = f"The runs gave {console.counted(len(found.warnings), 'warning')}: see the report." * bool(found.warnings)
    return "\n\n".join([*parts, "\n".join(filter(None, [verdict, found.basis, found.pairs_note, left_out, warned]))])


def _flat_metrics(found: Findings) -> dict[str, float]:
    groups = found.groups
    prefixes = {
        each.label: f"{index}_{slug(each.label)[:150]}/" if len(groups) > 1 else "" for index, each in enumerate(groups)
    }
    return {
        f"{prefixes[record['group']]}{record['metric']}/{end}": record[f"mean{suffix}"]
        for record in found.records["results"]
        for end, suffix in _ENDS.items()
    }


def _headlines(found: Findings, flat: Mapping[str, float]) -> dict[str, float]:
    """Of one group, its main means. Of several, the leader's, and its lead over the closest rival."""
    contest = found.contest
    if len(found.groups) == 1:
        names = [name for name in HEADLINES if f"{name}/mean" in flat]
        return {f"{name}/{end}": flat[f"{name}/{end}"] for name in names for end in _ENDS}
    figures = {"best": contest.means[contest.leader]} if contest.leader else {}
    figures |= {"lead": contest.duels[0].lead} if contest.duels else {}
    return {
        f"{kind}/{contest.metric}/{end}": value
        for kind, estimate in figures.items()
        for end, value in zip(_ENDS, estimate, strict=False)
    }
