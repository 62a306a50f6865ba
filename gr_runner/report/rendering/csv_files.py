"""The report's numbers, each table as a list of records."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import Pair
from gr_runner.report.analysis.levels import Trend
from gr_runner.report.analysis.metrics import ACCURACIES, CALIBRATION
from gr_runner.report.loading.queries import credits_of
from gr_runner.report.loading.runs import ALL_VIEWS, Group, StoredRun, View, accuracy_of, metric_suffix
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY
from gr_runner.tools.stats import Estimate

Record = dict[str, Any]
_NONE = Estimate(math.nan, math.nan, math.nan, 0)


def bounds(name: str, estimate: Estimate) -> Record:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def aggregates(groups: Sequence[Group], metrics: Sequence[str]) -> Iterator[Record]:
    for group in groups:
        for name, mean in estimates.means(group.strata, metrics).items():
            yield {
                "group": group.label,
                **group.values,
                "metric": name,
                "n": mean.n,
                **bounds("mean", mean),
                **bounds("iqm", estimates.interquartile_mean(group.strata, name, mean)),
            }


def recognition(groups: Sequence[Group]) -> Iterator[Record]:
    for group in groups:
        views = _shared_views(group.runs)
        baselines = {
            view: {
                "nearest_goal": f"recognition/nearest_goal/{metric_suffix(view)}",
                "chance": "recognition/chance",
                "majority": f"recognition/majority/{metric_suffix(view)}",
            }
            for view in views
        }
        wanted = [name for view in views for name in (accuracy_of(view), *baselines[view].values())]
        means = estimates.means(group.strata, wanted)
        of_all_runs = {name: mean.value for name, mean in means.items() if mean.n == len(group.runs)}
        for view in views:
            yield {
                "group": group.label,
                **group.values,
                **_view_columns(view),
                "n": len(group.runs),
                "episodes": _episodes(group.runs, view),
                **bounds("accuracy", means[accuracy_of(view)]),
                **{name: of_all_runs.get(metric, math.nan) for name, metric in baselines[view].items()},
            }


def differences(pairs: Sequence[Pair], metrics: Sequence[str]) -> dict[str, list[Record]]:
    """The three tables of them. Recognizers are compared only where both were scored on identical data."""
    tables: dict[str, list[Record]] = {"differences": [], "recognizer_differences": [], "differences_by_fraction": []}
    for one, other, key in pairs:
        views, of_recognizers = _shared_views([*one.runs, *other.runs]), key.startswith("recognizer.")
        its_metrics = [] if key == "recognizer.name" else metrics
        wanted = [*its_metrics, *map(accuracy_of, views)]
        found = estimates.differences(one.strata, other.strata, wanted, same_data=of_recognizers)
        names = {"group": one.label, "minus": other.label}
        tables["differences"] += [
            {**names, "metric": name, "n": found[name].n, **bounds("difference", found[name])}
            for name in its_metrics
            if name in found
        ]
        tables["differences_by_fraction"] += [
            {**names, **_view_columns(view), "n": gap.n, **bounds("difference", gap)}
            for view in views
            if (gap := found.get(accuracy_of(view)))
        ]
        if of_recognizers and (gap := found.get(OVERALL_ACCURACY)):
            sides = estimates.matched(one.strata, other.strata, same_data=True)
            episodes = min(_episodes([run for runs in side.values() for run in runs], ALL_VIEWS) for side in sides)
            partial = bounds("partial_difference", found.get(PARTIAL_ACCURACY, _NONE))
            record = {**names, "episodes": episodes, **partial, **bounds("difference", gap), "n": gap.n}
            tables["recognizer_differences"].append(record)
    return tables


def ranking(contest: Contest) -> Iterator[Record]:
    """The leader first. Where settings differ, a rival's mean is over those that it shares with the leader."""
    if contest.leader is None or not contest.duels:
        return
    for each, duel in [(contest.leader, None), *((duel.rival, duel) for duel in contest.duels)]:
        error = estimates.means(each.strata, [CALIBRATION]).get(CALIBRATION) if contest.metric in ACCURACIES else None
        mean = contest.means[each] if duel is None or contest.is_even else duel.rivals
        yield {
            **each.values,
            "metric": contest.metric,
            "settings": duel.settings if duel else len(each.strata),
            "n": mean.n,
            **bounds("mean", mean),
            **bounds("leader", duel.leaders if duel else _NONE),
            **bounds("lead", duel.lead if duel else _NONE),
            **bounds("calibration_error", error or _NONE),
        }


def levels(trends: Sequence[Trend], metric: str) -> Iterator[Record]:
    for trend in trends:
        for values, by_level in trend.lines:
            for level, mean in by_level.items():
                place = {"key": trend.key, "level": level, **trend.place, **values}
                yield {**place, "metric": metric, "n": mean.n, **bounds("mean", mean)}


def view_of(record: Record) -> View:
    return record["mode"], record["fraction"] or 0.0


def _view_columns(view: View) -> Record:
    return {"mode": view[0], "fraction": view[1] or None}


def _shared_views(runs: Sequence[StoredRun]) -> list[View]:
    shared = set(runs[0].views).intersection(*(run.views for run in runs))
    return [view for view in runs[0].views if view in shared]


def _episodes(runs: Sequence[StoredRun], view: View) -> int:
    """That were judged, once for each run."""
    return sum(credits_of(run).judged.get(accuracy_of(view), 0) for run in runs)
