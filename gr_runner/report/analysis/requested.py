"""What runs gain when a report's options ask for it: the name of their pair, and the accuracy over a whole mode."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gr_runner.errors import UserError
from gr_runner.report.analysis.grouping import PAIR, Group, full_key, is_determined_by
from gr_runner.report.loading.queries import credits_of
from gr_runner.report.loading.runs import NO_VALUE, SEEDS, StoredRun, accuracy_of, metric_suffix, short_key, whole_mode
from gr_runner.storage.provenance.identity import SOFTWARE


def with_modes(runs: Sequence[StoredRun], wanted_views: Sequence[str]) -> list[StoredRun]:
    """Add the accuracy of each wanted mode. Each episode counts once, with the mean credit of its views."""

    def extended(run: StoredRun) -> StoredRun:
        modes = {whole_mode(view) for view in run.views if view[1]}
        names = [accuracy_of(mode) for mode in modes if metric_suffix(mode) in wanted_views]
        added = {name: float(np.nanmean(its[name])) for name in names if name in (its := credits_of(run).by_metric)}
        return replace(run, summary=replace(run.summary, metrics=run.summary.metrics | added)) if added else run

    return list(map(extended, runs))


def with_pair_names(runs: Sequence[StoredRun]) -> list[StoredRun]:
    names = [run.record["config"].get(PAIR) for run in runs]
    return [run if name is None else run.relabelled(PAIR, str(name)) for run, name in zip(runs, names, strict=True)]


def groups_with_pairs(groups: Sequence[Group]) -> list[Group]:
    """A group has several pairs if they differ only in pooled keys, and is then named after them all."""
    _runs_of_pairs([run for group in groups for run in group.runs])  # This refuses runs that have no pairs.
    names = [" + ".join(sorted({run.text(PAIR) for run in group.runs})) for group in groups]
    return [replace(group, values={PAIR: name, **group.values}) for group, name in zip(groups, names, strict=True)]


def pooled_keys(runs: Sequence[StoredRun], pool: Sequence[str], shown: Sequence[str], has_focus: bool) -> list[str]:
    """The keys to average over, never one that is `shown`. `pair` stands for the keys in which the pairs differ."""
    known = {SOFTWARE, *(key for run in runs for key in run.config)}
    keys = [full_key(key, known, "--pool", "these runs have no such key") for key in pool if key != PAIR]
    if PAIR in pool and PAIR not in shown:
        paired = _runs_of_pairs(runs)
        names = [run.text(PAIR) for run in paired]
        keeps_recognizers = has_focus or "recognizer" in map(short_key, shown)
        for key in sorted({key for run in paired for key in run.config if run.is_stated(key)}):
            texts, is_kept = [run.text(key) for run in paired], keeps_recognizers and key.startswith("recognizer.")
            if len(set(texts)) > 1 and is_determined_by(texts, [names]) and not is_kept:
                keys.append(key)
    # Seeds are always averaged over. As pooled keys they would count as fixed, and the intervals would be too narrow.
    return [key for key in keys if key not in SEEDS and short_key(key) not in map(short_key, shown)]


def _runs_of_pairs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    if not (paired := [run for run in runs if run.text(PAIR) != NO_VALUE]):
        raise UserError("pair: none of these runs was made from one of an experiment's `pairs`. Name a key instead.")
    return paired
