"""The tables and the figure of the robustness benchmark."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from robustness_design import BASE, KINDS, OPEN_SET, OURS, RECOGNIZERS, SIZES, WORLDS

from gr_runner.tools import console, stats
from gr_runner.types import Json

EVERYWHERE, MEAN = "everywhere", "mean"
_CELL = ["seed", "family", "kind", "level"]


def write_report(results: list[Json], out: Path) -> str:
    failures = ["{seed} {env}: ".format(**each["problem"]) + text for each in results for text in each["failures"]]
    parts = ["\n".join(["These failed, and their cells are in no comparison:", *failures])] if failures else []
    cells = pd.DataFrame([each["problem"] | cell for each in results for cell in each["cells"]])
    if len(cells):
        scopes = dict(scopes_of(cells))
        table = pd.DataFrame([row for name, scope in scopes.items() for row in estimates(name, scope)])
        levels = pd.DataFrame([row for name, scope in scopes.items() for row in by_level(name, scope)])
        cells.drop(columns="excess_confidence", errors="ignore").to_csv(out / "cells.csv", index=False)
        table.to_csv(out / "results.csv", index=False)
        levels.to_csv(out / "levels.csv", index=False)
        figure = draw(levels[levels.scope.isin(WORLDS)])
        for suffix in ("png", "pdf"):
            figure.savefig(out / f"mismatch.{suffix}", dpi=130)
        parts = [*described(table), *parts]
    minutes = sum(each["cpu_seconds"] for each in results) / 60
    text = "\n\n".join([*parts, f"The {len(results)} problems took {minutes:.1f} CPU minutes."])
    (out / "results.txt").write_text(text + "\n", encoding="utf-8")
    return text


def scopes_of(cells: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Sets of problems, each with the recognizers that run in all its families, on the cells that they all have."""
    chosen = {EVERYWHERE: cells} | {f"{size} candidates": cells[cells.candidates == size] for size in SIZES}
    for name, scope in (chosen | {family: cells[cells.family == family] for family in WORLDS}).items():
        scope = scope[scope.groupby("recognizer").family.transform("nunique") == scope.family.nunique()]
        scope = scope[scope.groupby(_CELL).recognizer.transform("size") == scope.recognizer.nunique()]
        if len(scope):
            yield name, scope


def by_seed(cells: pd.DataFrame, column: str = "accuracy") -> pd.DataFrame:
    """(seeds, recognizers). The levels of a kind weigh the same, and so do the kinds."""
    of_kinds = cells.groupby(["recognizer", "seed", "kind"])[column].mean()
    return of_kinds.groupby(["seed", "recognizer"]).mean().unstack()


def estimate(name: str, values: pd.Series, bounds: stats.Bounds = stats.SHARE) -> dict[str, float]:
    """The mean over seeds, with its 95% interval."""
    sample = stats.Sample(values.to_numpy()[:, None], list(values.index), np.full(len(values), 1 / len(values)))
    (low,), (high,) = stats.interval(np.array([values.mean()]), [sample], bounds)
    return {name: values.mean(), f"{name}_low": low, f"{name}_high": high}


def calibration_error(cells: pd.DataFrame) -> float:
    """Of all their queries together."""
    if cells.excess_confidence.isna().any():
        return math.nan
    return float(np.abs(np.sum(cells.excess_confidence.tolist(), axis=0)).sum() / cells.queries.sum())


def estimates(name: str, scope: pd.DataFrame) -> Iterator[Json]:
    """`lead` is the accuracy of `inverse_planning` minus this recognizer's, paired by seed."""
    scope = scope.reindex(columns=list({*scope.columns, "excess_confidence", "open_set_auroc"}))
    # Where outside goals are added, the episodes that can be judged are those of the base. They count once.
    areas, closed = by_seed(scope[scope.kind == OPEN_SET.name], "open_set_auroc"), scope[scope.kind != OPEN_SET.name]
    kinds = {kind.name: closed[closed.kind == kind.name] for kind in KINDS} | {MEAN: closed}
    for kind, cells in ((kind, cells) for kind, cells in kinds.items() if len(cells)):
        accuracy = by_seed(cells)
        for recognizer in (each for each in RECOGNIZERS if each in accuracy):
            row = {"scope": name, "condition": kind, "recognizer": recognizer, "seeds": len(accuracy)}
            row |= estimate("accuracy", accuracy[recognizer])
            if recognizer != OURS and OURS in accuracy:
                row |= estimate("lead", accuracy[OURS] - accuracy[recognizer], (-1, 1))
            if kind == MEAN and recognizer in areas:
                row |= estimate("open_set_auroc", areas[recognizer])
            yield row | {"calibration_error": calibration_error(cells[cells.recognizer == recognizer])}


def by_level(name: str, scope: pd.DataFrame) -> Iterator[Json]:
    for kind in (kind for kind in KINDS if kind.key):
        at = {level: scope[(scope.kind == kind.name) & (scope.level == level)] for level in kind.levels}
        for level, cells in ({kind.at_base: scope[scope.kind == BASE.name]} | at).items():
            for recognizer, values in by_seed(cells).items() if len(cells) else ():
                place = {"scope": name, "condition": kind.name, "key": kind.key, "level": level}
                yield place | {"recognizer": recognizer} | estimate("accuracy", values)


def shown(row: pd.Series, name: str, form: str = ".3f") -> str:
    value, low, high = (row.get(key, math.nan) for key in (name, f"{name}_low", f"{name}_high"))
    if math.isnan(value):
        return "-"
    return f"{value:{form}}" + ("" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]")


def described(table: pd.DataFrame) -> Iterator[str]:
    everywhere = table[table.scope == EVERYWHERE]
    rows = [
        [kind, *(shown(row, "accuracy", ".2f") for _, row in its.iterrows()), shown(its.iloc[0], "calibration_error")]
        for kind, its in everywhere.groupby("condition", sort=False)
    ]
    if rows:
        names = list(everywhere.recognizer.unique())
        seeds = console.counted(int(everywhere.seeds.max()), "seed")
        title = f"Mean accuracy, with 95% intervals over {seeds}; and the calibration error of {names[0]}"
        yield f"{title}\n{console.table(['condition', *names, 'calibration'], rows)}"

    columns = {"accuracy": ".3f", "lead": "+.3f", "calibration_error": ".3f", "open_set_auroc": ".2f"}
    header = ["recognizer", "mean accuracy", f"lead of {OURS}", "calibration error", "open-set AUROC"]
    for name, its in table[table.condition == MEAN].groupby("scope", sort=False):
        ranked = its.sort_values("accuracy", ascending=False).iterrows()
        rows = [[row.recognizer, *(shown(row, *column) for column in columns.items())] for _, row in ranked]
        yield f"{name.capitalize()}\n{console.table(header, rows)}"

    if "lead" in table:
        behind = table[table.scope.isin(WORLDS) & (table.lead < 0)]
        worst = behind.loc[behind.groupby(["scope", "condition"], sort=False).lead.idxmin()]
        rows = [[row.scope, row.condition, row.recognizer, shown(row, "lead", "+.3f")] for _, row in worst.iterrows()]
        losses = console.table(["family", "condition", "best", header[2]], rows)
        yield f"Where {OURS} is not the best\n{losses}" if rows else f"No recognizer beats {OURS} under any condition."


def draw(levels: pd.DataFrame) -> Figure:
    """A row for each family, and a column for each kind of mismatch."""
    families, kinds = list(levels.scope.unique()), [kind for kind in KINDS if kind.key]
    figure = Figure(figsize=(2 * len(kinds), 2.5 * len(families) + 1), layout="constrained")
    panels = figure.subplots(len(families), len(kinds), sharex="col", sharey="row", squeeze=False)
    lines = {}
    for family, row in zip(families, panels, strict=True):
        row[0].set_ylabel(f"Accuracy, {family}")
        for kind, panel in zip(kinds, row, strict=True):
            for name, its in levels[(levels.scope == family) & (levels.condition == kind.name)].groupby("recognizer"):
                style = {"color": f"C{RECOGNIZERS.index(name) - 1}", "linewidth": 1.1}
                if name == OURS:
                    style = {"color": "black", "linewidth": 2.2, "zorder": 3}
                    panel.fill_between(its.level, its.accuracy_low, its.accuracy_high, color="black", alpha=0.1, lw=0)
                (lines[name],) = panel.plot(its.level, its.accuracy, marker="o", markersize=3, label=name, **style)
            panel.set_xticks([kind.at_base, *kind.levels])
            panel.spines[["top", "right"]].set_visible(False)
    for kind, top, bottom in zip(kinds, panels[0], panels[-1], strict=True):
        top.set_title(kind.name.capitalize())
        bottom.set_xlabel(kind.key)
    handles, title = [lines[name] for name in RECOGNIZERS if name in lines], f"The band is the 95% interval of {OURS}"
    figure.legend(handles=handles, title=title, loc="outside lower center", ncols=6, frameon=False)
    return figure
