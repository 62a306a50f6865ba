"""The report's numbers, each table as a list of records."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.runs import Group, StoredRun
from gr_runner.tools import stats

Record = dict[str, Any]
View = tuple[str, float]
ALL_VIEWS: View = ("all", 0.0)

_DEFAULT_METRICS = (
    *("rollout/success_rate", "rollout/mean_return", "rollout/mean_length", "rollout/suboptimality"),
    *("rollout/path_distance", "model/steps_to_90", "model/steps_to_90_guided", "model/cells_visited"),
    "recognition/accuracy/all",
)
RECOGNITION_DETAILS = (
    *("recognition/rank/all", "recognition/tie_rate/all", "recognition/macro_f1/all", "recognition/calibration_error"),
    *("recognition/seconds/learn_domain", "recognition/seconds/adapt", "recognition/seconds/query"),
)
_MAX_PAIRS = 300


def choose_metrics(groups: Sequence[Group], wanted: Sequence[str]) -> list[str]:
    present = {name for group in groups for run in group.runs for name in run.summary.metrics}
    for name in (name for name in wanted if name not in present):
        raise UserError(f"--metric {name}: no run has it.{did_you_mean(name, present)}")
    return list(wanted) or [name for name in _DEFAULT_METRICS if name in present]


def _bounds(prefix: str, estimate: stats.Estimate) -> Record:
    return {prefix: estimate.value, f"{prefix}_low": estimate.low, f"{prefix}_high": estimate.high}


def aggregates(groups: Sequence[Group], metrics: Sequence[str]) -> Iterator[Record]:
    for group, name in itertools.product(groups, metrics):
        strata = [
            [run.summary.metrics[name] for run in runs if name in run.summary.metrics] for runs in group.strata.values()
        ]
        if strata := [values for values in strata if values]:
            mean, iqm = stats.bootstrap(strata), stats.bootstrap(strata, stats.interquartile_mean)
            yield {
                "group": group.label,
                **group.values,
                "metric": name,
                "n": mean.n,
                **_bounds("mean", mean),
                **_bounds("iqm", iqm),
            }


def _neighbours(groups: Sequence[Group]) -> list[tuple[Group, Group, str]]:
    """Pairs of groups that differ in one key, with that key. Other pairs confound two changes."""
    pairs = []
    for one, other in itertools.combinations(groups, 2):
        differing = [key for key in one.values if one.values[key] != other.values[key]]
        if len(differing) == 1:
            pairs.append((one, other, differing[0]))
    return pairs


def _matched(one: Group, other: Group) -> list[list[tuple[StoredRun, StoredRun]]]:
    """For each stratum, the runs of the two groups that share a seed."""
    strata = [
        [(a, b) for a in runs for b in other.strata.get(stratum, []) if a.seed == b.seed]
        for stratum, runs in one.strata.items()
    ]
    return [pairs for pairs in strata if pairs]


def differences(groups: Sequence[Group], metrics: Sequence[str]) -> Iterator[Record]:
    pairs = [pair for pair in _neighbours(groups) if pair[2] not in ("env.name", "env.id", "recognizer.name")]
    for (one, other, _), name in itertools.product(pairs[:_MAX_PAIRS], metrics):
        strata = [
            [
                a.summary.metrics[name] - b.summary.metrics[name]
                for a, b in pairs
                if name in a.summary.metrics.keys() & b.summary.metrics
            ]
            for pairs in _matched(one, other)
        ]
        if strata := [values for values in strata if values]:
            estimate = stats.bootstrap(strata)
            yield {
                "group": one.label,
                "minus": other.label,
                "metric": name,
                "n": estimate.n,
                **_bounds("difference", estimate),
            }


@functools.lru_cache(maxsize=2048)
def _credits(run: StoredRun, column: str) -> dict[View, np.ndarray]:
    """For each view, and for all together, the credit of each episode."""
    path: Path = run.directory / "recognition" / "queries.parquet"
    if not path.is_file() or column not in pq.read_schema(path).names:
        return {}
    table = pq.read_table(path, columns=["mode", "fraction", column]).to_pydict()
    views: dict[View, list[float]] = {}
    for mode, fraction, credit in zip(table["mode"], table["fraction"], table[column], strict=True):
        views.setdefault((mode, fraction), []).append(credit)
    return {
        **{view: np.array(credits) for view, credits in views.items()},
        ALL_VIEWS: np.mean(list(views.values()), axis=0),
    }


def recognition(groups: Sequence[Group]) -> Iterator[Record]:
    for group in (group for group in groups if all(_credits(run, "credit") for run in group.runs)):
        chance = np.mean(
            [np.mean([run.summary.metrics["recognition/chance"] for run in runs]) for runs in group.strata.values()]
        )
        for view in (
            view
            for view in _credits(group.runs[0], "credit")
            if all(view in _credits(run, "credit") for run in group.runs)
        ):
            accuracy = stats.nested_bootstrap(
                [[_credits(run, "credit")[view] for run in runs] for runs in group.strata.values()]
            )
            baseline = [
                np.mean([np.mean(_credits(run, "nearest_goal_credit").get(view, np.nan)) for run in runs])
                for runs in group.strata.values()
            ]
            place = {"group": group.label, **group.values, "mode": view[0], "fraction": view[1] or None}
            counts = {"n": len(group.runs), "episodes": accuracy.n}
            yield {
                **place,
                **counts,
                **_bounds("accuracy", accuracy),
                "nearest_goal": float(np.mean(baseline)),
                "chance": float(chance),
            }


def recognizer_differences(groups: Sequence[Group]) -> Iterator[Record]:
    """Episode by episode, and only where both were scored on identical data."""
    for one, other, _ in [pair for pair in _neighbours(groups) if pair[2].startswith("recognizer.")][:_MAX_PAIRS]:
        strata = [
            [
                _credits(a, "credit")[ALL_VIEWS] - _credits(b, "credit")[ALL_VIEWS]
                for a, b in pairs
                if a.summary.dataset_digest == b.summary.dataset_digest
                and _credits(a, "credit")
                and _credits(b, "credit")
            ]
            for pairs in _matched(one, other)
        ]
        if strata := [runs for runs in strata if runs]:
            estimate = stats.nested_bootstrap(strata)
            yield {"group": one.label, "minus": other.label, "episodes": estimate.n, **_bounds("difference", estimate)}
