"""The report's CSV files. They keep the real names of keys, values and metrics, and every digit."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gr_runner.config.views import STEPS_MODE, mode_name
from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.findings import Findings
from gr_runner.report.analysis.grouping import Pair
from gr_runner.report.analysis.metrics import DETAILS
from gr_runner.report.loading.queries import count_failures, credits_of
from gr_runner.report.loading.runs import ALL_VIEWS, PARTIAL_VIEWS, StoredRun, View, accuracy_of
from gr_runner.report.rendering.equal_terms import GIVEN, given_text, given_to
from gr_runner.storage import people
from gr_runner.tools.files import spreadsheet_text
from gr_runner.tools.stats import Estimate
from gr_runner.types import Json


def write_csv_files(found: Findings, folder: Path) -> None:
    """Write each file that has at least one row."""
    files = {
        "results": _means(found, found.metrics),
        "recognition": _accuracies(found),
        "recognition_details": _means(found, DETAILS),
        "differences": (
            {**_pair_columns(found, pair), "metric": metric, "n": gap.n, **_columns("difference", gap)}
            for pair, gaps in found.differences.items()
            for metric, gap in gaps.items()
        ),
        "differences_by_fraction": (
            {**_pair_columns(found, pair, view), **_view_columns(view), "n": gap.n, **_columns("difference", gap)}
            for pair, gaps in found.accuracy_differences.items()
            for view, gap in gaps.items()
        ),
        "recognizer_differences": _recognizer_differences(found),
        "ranking": _ranking(found),
        "people": _people(found),
        "levels": _levels(found),
        "runs": (
            {"group": group.label, "seed": run.config["seed"], "train.seed": run.config["train.seed"]}
            | run.summary.metrics
            for group in found.groups
            for run in group.runs
        ),
        "problems": (run._asdict() for run in found.excluded),
    }
    for name, generated in files.items():
        if rows := list(generated):
            (folder / f"{name}.csv").write_bytes(as_csv(rows).encode())


def as_csv(rows: Sequence[Json]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writerow({title: _cell(title) for title in writer.fieldnames})
    writer.writerows({title: _cell(value) for title, value in row.items()} for row in rows)
    return text.getvalue()


def _means(found: Findings, metrics: Sequence[str]) -> Iterator[Json]:
    for group, means in found.means.items():
        for metric in filter(means.__contains__, metrics):
            row = {"group": group.label, **group.values, "metric": metric, "n": means[metric].n}
            row |= _failures(found, group.runs)
            row |= _columns("mean", means[metric]) | _columns("iqm", found.interquartile_means[group].get(metric))
            yield row | _recognizer_columns(group.runs)


def _accuracies(found: Findings) -> Iterator[Json]:
    for group, accuracies in found.accuracies.items():
        for view, accuracy in accuracies.items():
            row = {"group": group.label, **group.values, **_view_columns(view), "n": len(group.runs)}
            row |= {"episodes": _scored_episodes(group.runs, view), **_columns("accuracy", accuracy)}
            row |= _failures(found, group.runs, view)
            row |= {name: found.baselines[group][view].get(name) for name in ("nearest_goal", "chance", "majority")}
            yield row | found.step_counts[group][view] | _recognizer_columns(group.runs)


def _recognizer_differences(found: Findings) -> Iterator[Json]:
    for pair, gaps in found.accuracy_differences.items():
        if pair.is_of_recognizers and (gap := gaps.get(ALL_VIEWS)):
            sides = estimates.matched(pair.one.strata, pair.other.strata, same_data=True)
            episodes = min(sum(_scored_episodes(runs, ALL_VIEWS) for runs in side.values()) for side in sides)
            partial = _columns("partial_difference", gaps.get(PARTIAL_VIEWS))
            row = {**_pair_columns(found, pair), "episodes": episodes}
            yield {**row, **partial, **_columns("difference", gap), "n": gap.n}


def _ranking(found: Findings) -> Iterator[Json]:
    for contender, mean, settings, duel in found.contest.ranking():
        ceiling = found.ceilings.get(contender)
        yield {
            **contender.values,
            "metric": found.contest.metric,
            "settings": settings,
            "n": mean.n,
            **_columns("mean", mean),
            **_columns("leader", duel.leader_mean if duel else None),
            **_columns("lead", duel.lead if duel else None),
            **_columns("calibration_error", found.calibration_errors.get(contender)),
            **_failures(found, contender.runs),
            **(_columns("share_of_ceiling", ceiling.share) if ceiling else {}),
            **_recognizer_columns(contender.runs),
        }


def _people(found: Findings) -> Iterator[Json]:
    """A row for each method, with the figures of the people whom it is compared with."""
    for study in found.studies:
        metrics = study.run.metrics
        accuracy = Estimate(*people.value_and_ends(metrics, people.ACCURACY), n=1)
        for group, means in study.methods.items():
            yield {
                "group": group.label,
                **group.values,
                "n": len(group.runs),
                "judged_queries": int(metrics[people.JUDGED_QUERIES]),
                **_columns("judged_accuracy", means.get(people.JUDGED_ACCURACY)),
                **_columns("human_correlation", means.get(people.CORRELATION)),
                **_failures(found, group.runs),
                "people": int(metrics[people.PEOPLE]) if people.PEOPLE in metrics else None,
                **_columns("human_accuracy", accuracy),
                "human_agreement": metrics.get(people.AGREEMENT),
            }


def _levels(found: Findings) -> Iterator[Json]:
    for trend in found.trends:
        for values, by_level in trend.lines:
            for level, mean in by_level.items():
                row = {"key": trend.key, "level": level, **trend.panel_values, **values}
                row |= _failures(found, found.runs_with({trend.key: level, **trend.panel_values, **values}))
                yield {**row, "metric": found.contest.metric, "n": mean.n, **_columns("mean", mean)}


def _scored_episodes(runs: Sequence[StoredRun], view: View) -> int:
    """The number of episodes whose goal was a candidate, summed over the runs."""
    return sum(int(np.isfinite(credits_of(run).by_metric.get(accuracy_of(view), ())).sum()) for run in runs)


def _columns(name: str, estimate: Estimate | None) -> Json:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None, None, None), strict=False))


def _failures(found: Findings, runs: Sequence[StoredRun], view: View | None = None) -> Json:
    return {"failed_queries": count_failures(runs, view)} if found.has_failures else {}


def _recognizer_columns(runs: Sequence[StoredRun]) -> Json:
    given = {} if given_to(runs) is None else {GIVEN: given_text(runs)}
    return given | ({"is_ceiling": True} if runs[0].is_oracle else {})


def _pair_columns(found: Findings, pair: Pair, view: View | None = None) -> Json:
    subtracted = {f"minus_{name}": count for name, count in _failures(found, pair.other.runs, view).items()}
    return {"group": pair.one.label, "minus": pair.other.label, **_failures(found, pair.one.runs, view), **subtracted}


def _view_columns(view: View) -> Json:
    if view[0] == STEPS_MODE:
        return {"mode": mode_name(STEPS_MODE), "fraction": None, "step_limit": view[1] or None}
    return {"mode": view[0], "fraction": view[1] or None}


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
