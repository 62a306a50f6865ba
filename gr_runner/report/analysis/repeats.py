"""Runs with the same settings and seeds: repeats if their results are equal, and else versions of the results."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gr_runner.report.analysis.versions import rows_by, versions_among
from gr_runner.report.loading.runs import SEEDS, ExcludedRun, StoredRun
from gr_runner.storage.layout import QUERIES_FILE
from gr_runner.storage.provenance.identity import SOFTWARE
from gr_runner.storage.results import read_queries
from gr_runner.tools.files import json_digest

RESULTS = "results"
"""The key that labels runs which differ in nothing but their results."""

_ROUNDING = 1e-9
_ABOUT_RESULTS = (
    "Some runs gave other results than an earlier run with their settings and seeds, for a reason that was not "
    "recorded. Their results are numbered in the order of the runs."
)


def _have_equal_results(one: StoredRun, other: StoredRun) -> bool:
    """Whether episodes and scores are equal within rounding. Metrics are compared too if one release made both."""
    if one.summary.dataset_digest != other.summary.dataset_digest:
        return False
    if _release(one) == _release(other):
        first, second = one.summary.metrics, other.summary.metrics
        names = [name for name in first.keys() & second.keys() if "seconds" not in name]
        if not _are_close([first[name] for name in names], [second[name] for name in names]):
            return False
    first_scores, second_scores = _scores(one), _scores(other)
    return first_scores.keys() == second_scores.keys() and all(
        _are_close(scores, second_scores[name]) for name, scores in first_scores.items()
    )


def _release(run: StoredRun) -> str | None:
    return run.made_by[SOFTWARE].get("gr-runner")


def _scores(run: StoredRun) -> dict[str, np.ndarray]:
    if not (run.folder.results / QUERIES_FILE).is_file():
        return {}
    queries = read_queries(run.folder)
    return {name: queries[name].to_numpy() for name in queries.column_names if name.startswith(("score.", "credit"))}


def _are_close(first: ArrayLike, second: ArrayLike) -> bool:
    one, other = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    return one.shape == other.shape and np.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING, equal_nan=True)


def repeat_of(run: StoredRun, kept: StoredRun) -> ExcludedRun:
    cause = f"{run.directory} repeats {kept.directory} with equal results, and is left out."
    return ExcludedRun(run.summary.name, "repeat", cause)


def without_repeated_releases(runs: Sequence[StoredRun], excluded: list[ExcludedRun]) -> list[StoredRun]:
    """Exclude a release's runs that another release of gr_runner repeated, provided that all gave equal results."""

    def settings(run: StoredRun) -> str:
        return json_digest({key: value for key, value in run.config.items() if key not in SEEDS and value is not None})

    kept = list(runs)
    for release in dict.fromkeys(map(_release, runs)):
        own, others = [], defaultdict(list)
        for run in kept:
            if _release(run) == release:
                own.append(run)
            else:
                others[settings(run)].append(run)
        twins = {
            run: [other for other in rivals if other.all_seeds == run.all_seeds and _have_equal_results(other, run)]
            for run in own
            if others and (rivals := others.get(settings(run)))
        }
        if all(twins.values()):
            excluded += [repeat_of(run, equals[0]) for run, equals in twins.items()]
            kept = [run for run in kept if run not in twins]
    return kept


def with_versions_of_results(runs: Sequence[StoredRun], keys: list[str], pooled: Sequence[str]) -> list[StoredRun]:
    """The runs with a label for the key `results`, which differs where equal settings and seeds gave other results."""
    labelled = list(runs)
    for rows in rows_by(runs, lambda run: tuple(map(run.text, keys))):
        earlier: dict[str, list[StoredRun]] = defaultdict(list)
        outcomes = []
        for run in (runs[row] for row in rows):
            job = repr([run.all_seeds, *map(run.text, pooled)])
            first = next((other for other in earlier[job] if _have_equal_results(other, run)), run)
            earlier[job].append(run)
            outcomes.append({job: str(first.directory)})
        for row, number in zip(rows, versions_among(outcomes)[0], strict=True):
            labelled[row] = runs[row].relabelled(RESULTS, f"version {number + 1}", _ABOUT_RESULTS)
    return labelled
