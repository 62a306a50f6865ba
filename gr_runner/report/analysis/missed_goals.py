"""Finding the goals that a recognizer nearly always misses, which a good mean accuracy can hide."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gr_runner.errors import UserError
from gr_runner.report.analysis.grouping import Group
from gr_runner.report.loading.queries import credits_of, rows_by_view
from gr_runner.report.loading.runs import StoredRun, View, accuracy_of
from gr_runner.storage.results import candidate_names, read_queries
from gr_runner.tools import stats
from gr_runner.types import goal_from_json, goal_label

# A few unlucky episodes must not single out a goal, so its interval must also show that it is mostly missed.
_HIGHEST_ACCURACY, _HIGHEST_UPPER_END, _FEWEST_EPISODES = 0.2, 0.5, 10
_COLUMNS = ("episode", "goal", "credit", "predicted", "mode")
_Case = tuple[str, str | None]


class MissedGoal(NamedTuple):
    group: Group
    pooled_values: tuple[str, ...]
    goal: str
    mode: str | None
    """The mode of the views in which the goal is missed. None if it is missed over all modes together."""
    accuracy: stats.Estimate
    """Its `n` is the number of episodes."""
    taken_for: str | None
    """The commonest wrong answer, which `share_taken` of the goal's queries got. None stands for a tie or no answer."""
    share_taken: float


def missed_goals(groups: Sequence[Group], view: View) -> list[MissedGoal]:
    """The worst come first. Pooled settings are judged apart, since equal goals of two maps have nothing in common."""
    missed = [each for group in groups for stratum in group.strata for each in _missed_in(group, stratum, view)]
    return sorted(missed, key=lambda each: (each.accuracy.value, each.accuracy.high))


def _missed_in(group: Group, stratum: tuple[str, ...], view: View) -> Iterator[MissedGoal]:
    # By goal and mode. An episode counts once, however many views it has and however many runs scored it.
    credits: dict[_Case, dict[tuple[Hashable, Hashable], list[float]]] = defaultdict(lambda: defaultdict(list))
    wrong_answers: dict[_Case, Counter[str | None]] = defaultdict(Counter)
    runs = [run for run in group.strata[stratum] if accuracy_of(view) in credits_of(run).by_metric]
    for run in runs:
        table = read_queries(run.folder)
        queries = table.select([name for name in _COLUMNS if name in table.column_names]).to_pylist()
        units = dict(zip(sorted({query["episode"] for query in queries}), credits_of(run).units, strict=True))
        for query in (queries[row] for row in rows_by_view(table)[view] if queries[row]["credit"] is not None):
            episode = units[query["episode"]], (run.summary.dataset_digest, query["episode"])
            for mode in (None, query["mode"]):
                credits[query["goal"], mode][episode].append(query["credit"])
                wrong_answers[query["goal"], mode][query.get("predicted")] += query["credit"] < 1

    missed = {case: accuracy for case, by_episode in credits.items() if (accuracy := _if_surely_low(by_episode))}
    for (goal, mode), accuracy in missed.items():
        if mode is None or (goal, None) not in missed:
            ((answer, count),) = wrong_answers[goal, mode].most_common(1)
            share = count / sum(map(len, credits[goal, mode].values()))
            yield MissedGoal(group, stratum, _label(goal, runs), mode, accuracy, answer and _label(answer, runs), share)


def _if_surely_low(credits: Mapping[tuple[Hashable, Hashable], Sequence[float]]) -> stats.Estimate | None:
    """The accuracy of these credits, which are listed by independent unit and episode."""
    means = np.array([[fmean(of_views)] for of_views in credits.values()])
    if len(means) < _FEWEST_EPISODES or means.mean() > _HIGHEST_ACCURACY:
        return None
    sample = stats.episode_sample(means, [unit for unit, _ in credits])
    (low,), (high,) = stats.interval(means.mean(axis=0), [sample], stats.SHARE)
    return stats.Estimate(means.mean(), low, high, len(means)) if high < _HIGHEST_UPPER_END else None


def _label(stored_goal: str, runs: Sequence[StoredRun]) -> str:
    goal, names = goal_from_json(stored_goal), {}
    with contextlib.suppress(UserError):  # A report can do without the file that has the goals' names.
        names = candidate_names(runs[0].folder)
    return names.get(goal) or goal_label(goal)
