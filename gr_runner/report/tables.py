"""The report's numbers, each table as a list of records."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from gr_runner.config.fractions import percent
from gr_runner.errors import UserError, did_you_mean
from gr_runner.records.layout import QUERIES_FILE
from gr_runner.report.runs import Group, StoredRun
from gr_runner.tools import stats

Record = dict[str, Any]
View = tuple[str, float]
ALL_VIEWS: View = ("all", 0.0)

_DEFAULT_METRICS = (
    *("rollout/success_rate", "rollout/mean_return", "rollout/mean_length", "rollout/suboptimality"),
    "rollout/length_over_optimum",
    *("rollout/path_distance", "model/steps_to_90", "model/steps_to_90_guided", "model/cells_visited"),
    *("recognition/accuracy/all", "recognition/open_set_auroc/all", "recognition/switch_delay/all"),
)
RECOGNITION_DETAILS = (
    *("recognition/rank/all", "recognition/tie_rate/all", "recognition/macro_f1/all", "recognition/calibration_error"),
    *("recognition/hit_rate/all", "recognition/spread/all", "recognition/log_loss/all"),
    *("recognition/ranked_first/all", "recognition/convergence/all"),
    *("recognition/seconds/learn_domain", "recognition/seconds/adapt", "recognition/seconds/query"),
)
_MAX_PAIRS = 300


def choose_metrics(groups: Sequence[Group], wanted: Sequence[str]) -> list[str]:
    present = {name for group in groups for run in group.runs for name in run.summary.metrics}
    if unknown := [name for name in wanted if name not in present]:
        raise UserError(f"--metric {unknown[0]}: no run has it.{did_you_mean(unknown[0], present)}")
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
def _credits(run: StoredRun, column: str) -> dict[View, pd.Series]:
    """For each view, and for all together, the credit by episode. Those toward no candidate have none."""
    path = run.folder.results / QUERIES_FILE
    if not path.is_file() or column not in pq.read_schema(path).names:
        return {}
    queries = pd.read_parquet(path, columns=["episode", "mode", "fraction", column]).dropna()
    views = {
        view: rows.set_index("episode")[column] for view, rows in queries.groupby(["mode", "fraction"], sort=False)
    }
    return {**views, ALL_VIEWS: queries.groupby("episode")[column].mean()}


@functools.lru_cache(maxsize=2048)
def _subjects(run: StoredRun) -> pd.Series | None:
    """A number for each episode, if some subject has several."""
    path = run.folder.results / QUERIES_FILE
    if "subject" not in pq.read_schema(path).names:
        return None
    table = pq.read_table(path, columns=["episode", "subject"], use_threads=False)
    names = dict(zip(table["episode"].to_pylist(), table["subject"].to_pylist(), strict=True))
    numbers = pd.Series(stats.cluster_numbers(list(names.values())), index=list(names))
    return None if numbers.is_unique else numbers


def _sample(run: StoredRun, by_episode: pd.Series) -> stats.Sample:
    subjects, digest = _subjects(run), run.summary.dataset_digest
    return stats.Sample(
        by_episode.to_numpy(),
        clusters=None if subjects is None else subjects[by_episode.index].to_numpy(),
        origin=digest and (digest, by_episode.index.tolist()),
    )


def _over_strata(group: Group, value_of: Callable[[StoredRun], float]) -> float:
    """The mean, with every stratum weighing the same."""
    return float(np.mean([np.mean([value_of(run) for run in runs]) for runs in group.strata.values()]))


def recognition(groups: Sequence[Group]) -> Iterator[Record]:
    for group in groups:
        for view in _credits(group.runs[0], "credit"):
            if all(view in _credits(run, "credit") for run in group.runs):
                yield _accuracy(group, view)


def _accuracy(group: Group, view: View) -> Record:
    def baseline(run: StoredRun) -> float:
        return float(np.mean(_credits(run, "nearest_goal_credit").get(view, np.nan)))

    def majority(run: StoredRun) -> float:
        place = "all" if view == ALL_VIEWS else f"{view[0]}/{percent(view[1])}"
        return run.summary.metrics.get(f"recognition/majority/{place}", np.nan)

    strata = [[_sample(run, _credits(run, "credit")[view]) for run in runs] for runs in group.strata.values()]
    accuracy = stats.nested_bootstrap(strata)
    return {
        "group": group.label,
        **group.values,
        "mode": view[0],
        "fraction": view[1] or None,
        "n": len(group.runs),
        "episodes": accuracy.n,
        **_bounds("accuracy", accuracy),
        "nearest_goal": _over_strata(group, baseline),
        "chance": _over_strata(group, lambda run: run.summary.metrics["recognition/chance"]),
        "majority": _over_strata(group, majority),
    }


def recognizer_differences(groups: Sequence[Group]) -> Iterator[Record]:
    """Episode by episode, and only where both were scored on identical data."""
    compared = [(one, other) for one, other, key in _neighbours(groups) if key.startswith("recognizer.")]
    for one, other in compared[:_MAX_PAIRS]:
        strata = [[_sample(a, gaps) for a, b in pairs if len(gaps := _gaps(a, b))] for pairs in _matched(one, other)]
        if strata := [runs for runs in strata if runs]:
            estimate = stats.nested_bootstrap(strata)
            yield {"group": one.label, "minus": other.label, "episodes": estimate.n, **_bounds("difference", estimate)}


def _gaps(one: StoredRun, other: StoredRun) -> pd.Series:
    first, second = _credits(one, "credit"), _credits(other, "credit")
    if one.summary.dataset_digest != other.summary.dataset_digest or not first or not second:
        return pd.Series()
    return (first[ALL_VIEWS] - second[ALL_VIEWS]).dropna()
