"""Writing the report: one self-contained page, with CSV, LaTeX and PDF beside it."""

import base64
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from gr_runner.config.fractions import percent
from gr_runner.errors import UserError
from gr_runner.report import figures, tables
from gr_runner.report.collecting import collect
from gr_runner.report.formats import Table, figure_of, number, with_interval, write_csv, write_latex
from gr_runner.report.grouping import group, neighbours
from gr_runner.report.metrics import DETAILS, choose_metrics
from gr_runner.report.runs import Group, short_key
from gr_runner.report.tables import Record
from gr_runner.tools import console
from gr_runner.tools.files import slug

_MAX_MEDIA_BYTES = 25_000_000
_MAX_GALLERY = 24
_TABLES = ("results", "differences", "recognition", "recognition_details", "recognizer_differences")
_FILES = (
    *(f"{name}.csv" for name in (*_TABLES, "differences_by_fraction", "runs", "problems")),
    *(f"{name}.tex" for name in (*_TABLES, "interquartile_means")),
    *(f"{name}.{kind}" for name in ("learning_curves", "intervals", "accuracy") for kind in ("pdf", "png")),
)


@dataclass(frozen=True)
class Report:
    text: str
    """The main table, for a terminal."""
    metrics: dict[str, float]
    """Each group's means and intervals, under flat names."""


def write_report(
    paths: Sequence[Path], out: Path, pool: Sequence[str] = (), wanted: Sequence[str] = (), jobs_only: bool = False
) -> Report:
    runs, problems = collect(paths, jobs_only)
    if not runs:
        raise UserError(
            "None of these runs finished:\n" + "\n".join(f"  {p.name}: {p.status}: {p.cause}" for p in problems[:10])
        )
    groups = group(runs, pool, problems)
    metrics = choose_metrics(groups, wanted)
    records = {
        "results": list(tables.aggregates(groups, metrics)),
        **tables.differences(neighbours(groups)[0], metrics),
        "recognition": list(tables.recognition(groups)),
        "recognition_details": list(tables.aggregates(groups, DETAILS)),
        "runs": [
            {"group": g.label, "seed": r.seed[0], "train.seed": r.seed[1], **r.summary.metrics}
            for g in groups
            for r in g.runs
        ],
        "problems": [dataclasses.asdict(problem) for problem in problems],
    }
    out.mkdir(parents=True, exist_ok=True)
    for name in _FILES:  # What an earlier report left would pass for part of this one.
        (out / name).unlink(missing_ok=True)
    for name, rows in records.items():
        if rows:
            write_csv(out / f"{name}.csv", rows)
    shown = _tables(groups, records)
    for name, table in shown.items():
        write_latex(out / f"{name}.tex", table)

    drawn = {
        "learning_curves": figures.learning_curves(groups),
        "intervals": figures.intervals(records["results"]),
        "accuracy": figures.accuracy_curves(records["recognition"], list(groups[0].values)),
    }
    images = {}
    for name, figure in drawn.items():
        if figure is not None:
            figure.savefig(out / f"{name}.pdf")
            figure.savefig(out / f"{name}.png", dpi=100)
            images[name] = _data_uri(out / f"{name}.png")

    template = (Path(__file__).parent / "template.html").read_text(encoding="utf-8")
    counts = {
        "runs": len(records["runs"]),
        "groups": len(groups),
        "fewest": min(len(g.runs) for g in groups),
        "pooled": list(pool),
    }
    content = {"tables": shown, "images": images, "problems": problems, "gallery": _gallery(groups), **counts}
    (out / "report.html").write_text(jinja2.Template(template, autoescape=True).render(content), encoding="utf-8")
    headline = [
        name
        for name in metrics
        if name.endswith(("success_rate", "mean_return", "accuracy/all", "auroc/all", "visited", "to_90"))
    ]
    brief = _wide(groups, [r for r in records["results"] if r["metric"] in (wanted or headline)], _metric_title, _mean)
    left_out = f"\n{len(problems)} failed, missing or repeated: see the report." if problems else ""
    return Report(console.table(brief.header, brief.rows) + left_out, _flat_metrics(groups, records["results"]))


def _metric_title(record: Record) -> str:
    return str(record["metric"]).partition("/")[2].removesuffix("/all").replace("_", " ") or record["metric"]


def _mean(record: Record) -> str:
    return with_interval(*figure_of(record, "mean"))


def _wide(
    groups: Sequence[Group], records: Sequence[Record], title: Callable[[Record], str], cell: Callable[[Record], str]
) -> Table:
    """A row for each group, and a column for each title."""
    cells = {(record["group"], title(record)): record for record in records}
    titles = list(dict.fromkeys(column for _, column in cells))

    def text(each: Group, column: str) -> str:
        record = cells.get((each.label, column))
        return (
            "-" if record is None else cell(record) + (f" (n={record['n']})" if record["n"] != len(each.runs) else "")
        )

    present = [each for each in groups if any((each.label, column) in cells for column in titles)]
    rows = [
        [*each.values.values(), str(len(each.runs)), *(text(each, column) for column in titles)] for each in present
    ]
    return Table([*map(short_key, groups[0].values), "n", *titles], rows, len(groups[0].values))


def _tables(groups: Sequence[Group], records: dict[str, list[Record]]) -> dict[str, Table]:
    def view(record: Record) -> str:
        return f"{record['mode']} {percent(record['fraction'])}%" if record["fraction"] else "all views"

    overall = [record for record in records["recognition"] if not record["fraction"]]
    accuracy = [
        *overall,
        *({**r, "fixed": name} for r in overall for name in ("nearest_goal", "majority", "chance")),
        *records["recognition"],
    ]
    pairs: dict[tuple[str, str], dict[str, str]] = {}
    for record in records["differences"]:
        pairs.setdefault((record["group"], record["minus"]), {})[_metric_title(record)] = (
            f"{with_interval(*figure_of(record, 'difference'))} (n={record['n']})"
        )
    titles = list(dict.fromkeys(title for cells in pairs.values() for title in cells))
    shown = {
        "results": _wide(groups, records["results"], _metric_title, _mean),
        "interquartile_means": _wide(
            groups, records["results"], _metric_title, lambda r: with_interval(*figure_of(r, "iqm"))
        ),
        "differences": Table(
            ["group", "minus", *titles],
            [[*pair, *(cells.get(t, "-") for t in titles)] for pair, cells in pairs.items()],
            2,
        ),
        "recognition": _wide(
            groups,
            accuracy,
            lambda r: r.get("fixed") or view(r),
            lambda r: number(r[r["fixed"]]) if "fixed" in r else with_interval(*figure_of(r, "accuracy")),
        ),
        "recognition_details": _wide(groups, records["recognition_details"], _metric_title, _mean),
        "recognizer_differences": Table(
            ["group", "minus", "episodes", "accuracy"],
            [
                [r["group"], r["minus"], str(r["episodes"]), with_interval(*figure_of(r, "difference"))]
                for r in records["recognizer_differences"]
            ],
            2,
        ),
    }
    return {name: table for name, table in shown.items() if table.rows}


def _flat_metrics(groups: Sequence[Group], results: Sequence[Record]) -> dict[str, float]:
    prefixes = {
        each.label: f"{index}_{slug(each.label)[:150]}/" if len(groups) > 1 else "" for index, each in enumerate(groups)
    }
    names = {"mean": "mean", "low": "mean_low", "high": "mean_high"}
    return {f"{prefixes[r['group']]}{r['metric']}/{name}": r[column] for r in results for name, column in names.items()}


def _data_uri(path: Path) -> str:
    kind = "video/webm" if path.suffix == ".webm" else "image/png"
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _gallery(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """The first run of each group, as far as the page's size allows."""
    gallery, size, seen = [], 0, set()
    for each in groups[:: math.ceil(len(groups) / _MAX_GALLERY)]:
        run = each.runs[0]
        names = ["visits", "confusion", "belief", "calibration"] + (
            [] if run.summary.dataset_digest in seen else ["paths"]
        )
        pictures = [path for name in reversed(names) if (path := run.folder.figures / f"{name}.png").is_file()]
        videos = sorted(run.directory.glob("videos/*.webm"))[:1]
        size += sum(path.stat().st_size for path in (*pictures, *videos))
        if size > _MAX_MEDIA_BYTES:
            break
        seen.add(run.summary.dataset_digest)
        gallery.append(
            {
                "label": each.label,
                "seed": run.seed[0],
                "images": list(map(_data_uri, pictures)),
                "videos": list(map(_data_uri, videos)),
            }
        )
    return [entry for entry in gallery if entry["images"] or entry["videos"]]
