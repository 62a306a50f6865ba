"""Means and paired differences over runs, with their intervals. Every estimate in a report is computed here."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gr_runner.report.analysis.grouping import Strata, is_determined_by, runs_of
from gr_runner.report.analysis.metrics import CALIBRATION, SUCCESS, kind_of
from gr_runner.report.loading.queries import calibration_of, credits_of
from gr_runner.report.loading.runs import StoredRun
from gr_runner.storage.people import JUDGED_ACCURACY
from gr_runner.storage.results import CREDIT_METRICS
from gr_runner.tools import stats
from gr_runner.tools.stats import Estimate

RECOGNIZER_SEEDS = "recognizer seeds"


class Source(NamedTuple):
    """A source of variation among runs, such as the actor."""

    name: str
    units: list[Hashable]
    """The unit of each run."""
    is_main: bool
    """Whether this is the source that changes the episodes."""


class _WeightedRuns(NamedTuple):
    """The runs of a stratum, each run's weight in the estimate, and their (runs, metrics) values."""

    runs: list[StoredRun]
    weights: np.ndarray
    values: np.ndarray


def means(strata: Strata, metrics: Sequence[str]) -> dict[str, Estimate]:
    """The mean of each metric that some run has. `n` counts runs."""
    found: dict[str, Estimate] = {}
    for names in _batches(runs_of(strata), metrics):
        present = with_metric(strata, names[0])
        found |= _estimates(names, *_weighted_means(present, names), len(runs_of(present)), kind_of(names[0]).bounds)
    return {name: found[name] for name in metrics if name in found}


def differences(one: Strata, other: Strata, metrics: Sequence[str], same_data: bool) -> dict[str, Estimate]:
    """`one` − `other`, over the settings and seeds that both have. `n` counts the runs of the smaller side."""
    found: dict[str, Estimate] = {}
    for names in _batches(runs_of(one) + runs_of(other), metrics):
        if all(sides := matched(with_metric(one, names[0]), with_metric(other, names[0]), same_data=same_data)):
            (low, high), count = kind_of(names[0]).bounds, min(len(runs_of(side)) for side in sides)
            found |= _estimates(names, *_weighted_differences(sides, names), count, (low - high, high - low))
    return {name: found[name] for name in metrics if name in found}


def p_value(one: Strata, other: Strata, metric: str, same_data: bool) -> float:
    """The p-value that goes with the interval of `differences`. The two sides must share a setting and a seed."""
    sides = matched(with_metric(one, metric), with_metric(other, metric), same_data=same_data)
    (difference,), parts = _weighted_differences(sides, [metric])
    return stats.p_value(float(difference), _all_samples(parts, [metric]))


def _weighted_differences(sides: Sequence[Strata], names: Sequence[str]) -> tuple[np.ndarray, list[_WeightedRuns]]:
    (first, added), (second, subtracted) = (_weighted_means(side, names) for side in sides)
    return first - second, [*added, *(part._replace(weights=-part.weights) for part in subtracted)]


def are_balanced(sides: Iterable[Strata]) -> bool:
    """Whether all have the same settings and seeds. If not, the best mean may be the one that lacks the hard ones."""
    return len({pairing_keys(side, same_data=False) for side in sides}) <= 1


def matched(one: Strata, other: Strata, *, same_data: bool) -> tuple[Strata, Strata]:
    """Each side's runs whose setting and actor seeds the other side has too. `same_data` demands equal episodes."""
    shared = pairing_keys(one, same_data) & pairing_keys(other, same_data)
    kept = [filtered(side, lambda key, run: _pairing_key(key, run, same_data) in shared) for side in (one, other)]
    return kept[0], kept[1]


def pairing_keys(strata: Strata, same_data: bool) -> frozenset[Hashable]:
    """The settings and seeds on which these runs can be paired with others."""
    return frozenset(_pairing_key(stratum, run, same_data) for stratum, runs in strata.items() for run in runs)


def _pairing_key(stratum: Hashable, run: StoredRun, same_data: bool) -> Hashable:
    return stratum, run.actor_seeds, same_data and run.summary.dataset_digest


def mean_and_samples(strata: Strata, metric: str) -> tuple[float, list[stats.Sample]]:
    """The mean of a metric that all the runs have, and the samples that its interval is computed from."""
    (value,), parts = _weighted_means(strata, [metric])
    return float(value), _all_samples(parts, [metric])


def interquartile_mean(strata: Strata, metric: str, mean: Estimate) -> Estimate:
    """The mean of the middle half of the runs. `mean` is the plain mean of the same metric."""
    if mean.n == 1:
        return mean
    if metric == CALIBRATION:  # It is computed from all queries together, so there are no runs to trim.
        return Estimate(math.nan, math.nan, math.nan, mean.n)
    _, parts = _weighted_means(with_metric(strata, metric), [metric])
    values = np.concatenate([part.values for part in parts])
    if mean.n < 4 and math.isclose(values.mean(), mean.value):  # Nothing is trimmed, and runs weigh the same.
        return mean
    starts = np.cumsum([len(part.runs) for part in parts[:-1]], dtype=int)

    def samples_of(rows: np.ndarray) -> list[stats.Sample]:
        by_stratum = zip(parts, np.split(rows, starts), strict=True)
        equal = [_WeightedRuns(part.runs, np.full(len(block), 1 / mean.n), block) for part, block in by_stratum]
        return _all_samples(equal, [metric])

    (value,), (low,), (high,) = stats.interquartile_mean(values, samples_of, kind_of(metric).bounds)
    return Estimate(float(value), float(low), float(high), mean.n)


def has_one_dataset(runs: Sequence[StoredRun]) -> bool:
    return len({run.dataset_id for run in runs}) == 1


def sources_of(runs: Sequence[StoredRun]) -> list[Source]:
    """The sources that vary among the runs.

    A source is left out if it only subdivides the units of another, as several seeds of each actor do. The spread
    between the larger units already includes its variation.
    """
    seeds, actors = [run.config["seed"] for run in runs], [run.actor_id for run in runs]
    candidates: dict[str, Sequence[Hashable]] = {"seeds": seeds, "actors": actors}
    # The source with the larger units goes first.
    if not is_determined_by(actors, [seeds]) or len(set(actors)) < len(set(seeds)):
        candidates = {"actors": actors, "seeds": seeds}
    candidates["datasets"] = [run.dataset_id for run in runs]
    candidates[RECOGNIZER_SEEDS] = [run.config.get("recognizer.seed") for run in runs]

    # Agents that are trained from one seed in two environments have nothing in common.
    environment = runs[0].text("env.name"), runs[0].text("env.id")
    sources: list[Source] = []
    for name, levels in candidates.items():
        if len(set(levels)) > 1 and not any(is_determined_by(source.units, [levels]) for source in sources):
            is_main = not has_one_dataset(runs) and not sources
            shown = "actors" if name == "seeds" and len(set(actors)) == len(set(seeds)) and not sources else name
            sources.append(Source(shown, [(environment, name, level) for level in levels], is_main))
    return sources


def _batches(runs: Sequence[StoredRun], metrics: Sequence[str]) -> list[list[str]]:
    """Sets of metrics that the same runs have, and whose intervals can be computed in one call."""
    is_open_set = any("recognition/open_set_episodes" in run.metrics for run in runs)
    batches: dict[Hashable, list[str]] = defaultdict(list)
    for name in dict.fromkeys(metrics):
        if any(present := tuple(name in run.metrics for run in runs)):
            is_credit = name.startswith(tuple(CREDIT_METRICS))
            # The interval of such a metric depends on its own set of episodes.
            has_own_episodes = name in (CALIBRATION, JUDGED_ACCURACY) or name.endswith("/success_rate")
            stands_alone = has_own_episodes or (is_credit and is_open_set)
            batches[present, kind_of(name), is_credit, stands_alone and name].append(name)
    return list(batches.values())


def with_metric(strata: Strata, metric: str) -> Strata:
    return filtered(strata, lambda _, run: metric in run.metrics)


def filtered(strata: Strata, is_kept: Callable[[Hashable, StoredRun], bool]) -> Strata:
    kept = {stratum: [run for run in runs if is_kept(stratum, run)] for stratum, runs in strata.items()}
    return {stratum: runs for stratum, runs in kept.items() if runs}


def _weighted_means(strata: Strata, names: Sequence[str]) -> tuple[np.ndarray, list[_WeightedRuns]]:
    """The means, and the weighted strata. Actor seeds weigh the same, however many recognizer seeds each has."""
    parts, stratum_means = [], []
    for runs in strata.values():
        repeats = Counter(run.actor_seeds for run in runs)
        weights = np.array([1 / repeats[run.actor_seeds] for run in runs])
        values = np.array([[run.metrics[name] for name in names] for run in runs], dtype=float)
        stratum_means.append(np.average(values, axis=0, weights=weights))
        parts.append(_WeightedRuns(runs, weights / weights.sum() / len(strata), values))
    return _pooled_calibration(parts) if names == [CALIBRATION] else (np.mean(stratum_means, axis=0), parts)


def _pooled_calibration(parts: list[_WeightedRuns]) -> tuple[np.ndarray, list[_WeightedRuns]]:
    """The calibration error of all queries together, since a small run's own error is mostly noise.

    Each run's value is replaced by its linearized influence on that error, so the interval follows as for a mean.
    """
    sums = [calibration_of(run) for part in parts for run in part.runs]
    gaps, queries = np.sum([its_gaps for its_gaps, _ in sums], axis=0), sum(count for _, count in sums)
    error = np.abs(gaps).sum() / queries

    def influences(part: _WeightedRuns) -> np.ndarray:
        its = [np.sign(gaps) @ its_gaps - error * count for its_gaps, count in map(calibration_of, part.runs)]
        return (np.array(its) / queries / part.weights)[:, None]

    return np.array([error]), [part._replace(values=influences(part)) for part in parts]


def _estimates(
    names: Sequence[str], value: np.ndarray, parts: Sequence[_WeightedRuns], count: int, bounds: stats.Bounds
) -> dict[str, Estimate]:
    low, high = stats.interval(value, _all_samples(parts, names), bounds)
    return {name: Estimate(float(value[n]), float(low[n]), float(high[n]), count) for n, name in enumerate(names)}


def _all_samples(parts: Sequence[_WeightedRuns], names: Sequence[str]) -> list[stats.Sample]:
    """The samples of all strata, or none if one stratum has none: the estimate then gets no interval."""
    by_part = [_samples(part, names) for part in parts]
    return [sample for its in by_part for sample in its] if all(by_part) else []


def _trials(runs: Sequence[StoredRun], metric: str) -> int:
    """The fewest independent trials behind a run's success rate. It is 1 for any other metric.

    Episodes are the trials if all runs share their actor and goals. If seeds draw other goals, the goals are, since a
    goal may be out of reach. If actors differ, a run is one trial, since an agent may learn nothing.
    """
    section, _, name = metric.rpartition("/")
    if name != "success_rate" or len({run.actor_id for run in runs}) > 1:
        return 1
    goals = [{name for name in run.metrics if name.startswith("goal/") and name.endswith("/episodes")} for run in runs]
    if metric == SUCCESS and any(its != goals[0] for its in goals):
        return max(1, min(map(len, goals)))
    return int(min(run.metrics.get(f"{section}/episodes", 1) for run in runs))


def _samples(part: _WeightedRuns, names: Sequence[str]) -> list[stats.Sample]:
    """A sample for each source of variation. There are none for one dataset, unless episodes have credits."""
    outlier_distance, trials = kind_of(names[0]).outlier_distance, _trials(part.runs, names[0])
    samples = [
        stats.Sample(part.values, source.units, part.weights, outlier_distance * source.is_main, trials)
        for source in sources_of(part.runs)
    ]
    if not has_one_dataset(part.runs):
        return samples
    if not names[0].startswith(tuple(CREDIT_METRICS)):
        return []
    credits = [credits_of(run) for run in part.runs]
    if any(name not in each.by_metric for each in credits for name in names):
        return []
    by_run = [[each.by_metric[name] for name in names] for each in credits]
    credit = np.average(by_run, axis=0, weights=part.weights).T
    judged = np.flatnonzero(~np.isnan(credit).any(axis=1))
    units = [credits[0].units[episode] for episode in judged]
    return [stats.episode_sample(credit[judged], units, part.weights.sum()), *samples]
