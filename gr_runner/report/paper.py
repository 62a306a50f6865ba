"""Writing what `gr-runner report` is asked for: a paper's table, figure and comparisons, or else the full report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.plotting.fonts import missing_font_warning
from gr_runner.plotting.paper_figure import draw
from gr_runner.report.analysis.comparisons import compare_with_others
from gr_runner.report.analysis.findings import Findings, ReportOptions
from gr_runner.report.analysis.grid import Grid
from gr_runner.report.analysis.grouping import PAIR
from gr_runner.report.files import PAGE_FILE
from gr_runner.report.rendering import latex, markdown
from gr_runner.report.rendering.csv_files import as_csv
from gr_runner.report.rendering.names import LATEX_NAMES, Names, given_names
from gr_runner.report.rendering.page import page_template
from gr_runner.report.rendering.paper_text import FORMULA, PaperText, cell_rows, find_focus, without_commands
from gr_runner.report.rendering.table import BOLD, UNDERLINED, Table
from gr_runner.report.writing import findings_of, write_findings
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.ownership import WrittenFiles


@dataclass(frozen=True)
class WrittenReport:
    """What was written into `directory`. A notebook displays its tables and its figure."""

    directory: Path
    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def write_requested(paths: Sequence[Path], out: Path, options: ReportOptions) -> WrittenReport:
    """With rows or columns, write only that table and its figure. Either way, a focus adds its comparisons."""
    require_writable(out, "--out")
    found = findings_of(paths, options)
    grid = Grid(found) if options.rows or options.columns else None
    given = given_names(options.names, found.groups, [*grid.row_keys, *grid.column_keys, "view"] if grid else ())
    raw = _latex_labels(found, given) if options.latex_labels else {}
    plain = {old: without_commands(new) or old for old, new in raw.items()}
    for_latex, shown, real = (
        PaperText(found, Names(found.groups, names))
        for names in (LATEX_NAMES | given | raw, LATEX_NAMES | given | plain, {})
    )
    texts, tables, pdf, png = {}, [], b"", b""
    if grid:
        title = options.title or ""
        tables.append(shown.table(grid, plain.get(title, title)))
        formulas = [formula for name in plain.values() for formula in FORMULA.findall(name)]
        texts["table.tex"] = latex.as_float(for_latex.table(grid, title), "table", options.width, raw.values())
        texts["table.md"] = markdown.captioned(tables[0], formulas)
        texts["table.csv"] = as_csv(list(cell_rows(grid)))
        pdf, png = draw(shown.figure(grid), options.width, options.latex_labels)
        if warning := missing_font_warning(text for row in [tables[0].header, *tables[0].rows] for text in row):
            console.warn(warning)
    if options.focus:
        focus = find_focus(found, real, shown)
        rows = compare_with_others(found, focus)
        tables.append(shown.comparisons(focus, rows))
        table = for_latex.comparisons(focus, rows)
        texts["comparisons.tex"] = latex.as_float(table, "comparisons", None, raw.values())
        texts["comparisons.csv"] = as_csv([real.comparison_row(row) for row in rows])

    files = {name: text.encode() for name, text in texts.items()}
    files |= {"figure.pdf": pdf, "figure.png": png} if grid else {}
    folder = WrittenFiles(out, "report")
    folder.require_replaceable(files)
    summary = shown.cautions() if grid else f"{write_findings(found, paths, out).text}\n\nReport: {out / PAGE_FILE}"
    if files:
        with folder.replacing() as scratch:
            for name, content in files.items():
                (scratch / name).write_bytes(content)
    if not options.focus and (out / "comparisons.tex").is_file():
        console.warn(f"The comparisons in {out} are from an earlier report. Give --focus to write them anew.")
    paragraphs = [summary, *map(_as_text, tables), f"In {out}: {', '.join(files)}" * bool(files)]
    html = page_template("paper.html").render(text=summary, tables=tables, png=png, is_tex=options.latex_labels)
    return WrittenReport(out, "\n\n".join(filter(None, paragraphs)), html)


def _latex_labels(found: Findings, given: dict[str, str]) -> dict[str, str]:
    """The given names, the title, and those names of pairs that have a formula or a command."""
    pairs = [name for run in found.runs if set(name := run.text(PAIR)) & set("$\\")]
    return {text: text for text in (*pairs, found.options.title) if text} | given


def _as_text(table: Table) -> str:
    header, *rows = table.starred()
    note = table.note.replace(BOLD, "Two stars:").replace(UNDERLINED, "One star:")
    return f"{table.caption}\n{console.table(header, rows)}\n{note}"
