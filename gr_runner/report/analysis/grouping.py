"""Grouping runs by what differs apart from the seeds, and finding the groups that differ in one key."""

import dataclasses
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gr_runner.config.sections import RECORDING_KEYS
from gr_runner.data.readers.base import TABLE_KEYS
from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.analysis.outside import known_by_name, with_shared_judgements
from gr_runner.report.analysis.repeats import RESULTS, repeat_of, with_versions_of_results, without_repeated_releases
from gr_runner.report.analysis.versions import with_software, with_versions
from gr_runner.report.loading.runs import NO_VALUE, SEEDS, ExcludedRun, StoredRun, short_key
from gr_runner.storage.provenance.identity import EPISODE_PARTS, SOFTWARE
from gr_runner.tools.files import json_digest

MOST_LEVELS = 30
"""If a key has more values than this, each value is compared only with the first."""

RECOGNIZER = "recognizer.name"
PAIR = "pair"
"""The key that holds the name of one of the user's `pairs`. Groups have it only if an option names it."""

_IRRELEVANT = ("video.", "env.tasks.", "train.checkpoint_seconds", "train.vec_env")
_NUMBER = re.compile(r"-?\d*\.?\d+(e-?\d+)?")
_ORDER = (
    *("env.name", "env.id", "env.task", "actor.name", "algorithm.name", "rollout.name"),
    *("noise.name", "curiosity.name", "recognizer.name"),
)
"""The keys that choose an option, in the order in which labels name them."""
_CHOOSE_A_RECIPE = ("algorithm.name", "rollout.name", "train.zoo_recipe")
_IN_A_RECIPE = ("train.", "algorithm.", "recipe")
_IMPORT_KEYS = tuple(f"data.{key}" for key in ("path", *TABLE_KEYS, "digests.path", "digests.goals", "import_version"))

Strata = dict[tuple[str, ...], list[StoredRun]]
"""Runs by the values of the keys that a mean averages over. Every stratum has the same weight in the mean."""


def runs_of(strata: Strata) -> list[StoredRun]:
    return [run for runs in strata.values() for run in runs]


@dataclass(frozen=True, eq=False)
class Group:
    """The runs that differ only in their seeds and in the pooled keys."""

    values: dict[str, str]
    """The values of the keys that tell the groups apart."""
    strata: Strata

    @functools.cached_property
    def runs(self) -> list[StoredRun]:
        return runs_of(self.strata)

    @property
    def is_oracle(self) -> bool:
        return self.runs[0].is_oracle

    @property
    def label(self) -> str:
        named = [f"{short_key(key)}={value}" for key, value in self.values.items() if value != NO_VALUE]
        return " ".join(named) or "all runs"


class Pair(NamedTuple):
    """Two groups that differ only in `key`."""

    one: Group
    other: Group
    key: str

    @property
    def is_of_recognizers(self) -> bool:
        return self.key.startswith("recognizer.")


def group_runs(runs: Sequence[StoredRun], pooled: Sequence[str], excluded: list[ExcludedRun]) -> list[Group]:
    """Group the runs, averaging over the `pooled` keys. Repeats and missing seeds are appended to `excluded`."""
    runs = without_repeated_releases(sorted(runs, key=lambda run: run.started), excluded)
    runs, keys = labelled_runs_and_keys(runs, pooled)

    strata: dict[tuple[str, ...], Strata] = defaultdict(lambda: defaultdict(list))
    first_runs: dict[Hashable, StoredRun] = {}
    for run in sorted(runs, key=lambda run: not run.judgements):  # Of two repeats, the one with judgements is kept.
        values, stratum = tuple(map(run.text, keys)), tuple(map(run.text, pooled))
        if (first := first_runs.setdefault((values, stratum, run.all_seeds), run)) is run:
            strata[values][stratum].append(run)
        else:
            excluded.append(repeat_of(run, first))
    ordered = sorted(strata, key=natural_order)
    groups = [Group(dict(zip(keys, values, strict=True)), dict(strata[values])) for values in ordered]

    seeds = {run.config["seed"] for run in runs}
    for group in groups:
        if missing := sorted(seeds - {run.config["seed"] for run in group.runs}):
            excluded.append(ExcludedRun(group.label, "missing", f"It lacks seeds that other groups have: {missing}."))
    return groups


def labelled_runs_and_keys(runs: Sequence[StoredRun], pooled: Sequence[str]) -> tuple[list[StoredRun], list[str]]:
    """The runs with versions in their labels, and the keys whose values tell their groups apart."""
    runs = with_versions(_without_needless_data_paths(_with_imported_tables(runs)))
    runs = with_shared_judgements(known_by_name(runs))
    texts = {key: [run.text(key) for run in runs] for key in {key for run in runs for key in run.config}}
    pooled_texts = [texts[key] for key in pooled if key != SOFTWARE]
    # A key that follows from the pooled ones is pooled with them, unless it carries a version.
    keys = [
        key
        for key in _distinguishing_keys(runs, texts)
        if not is_determined_by(texts[key], pooled_texts)
        or (key not in pooled and any(key in run.version_notes for run in runs))
    ]
    # The oracle is always named, so that no mean mixes it with a method and no table passes it off as one.
    if RECOGNIZER not in keys and any(run.is_oracle for run in runs):
        if RECOGNIZER in pooled:
            raise UserError("--pool recognizer: the oracle cannot be averaged with methods. Leave out its runs.")
        keys.append(RECOGNIZER)
    # A recognizer that ran before an upgrade can be compared with one that ran after it, but no mean mixes the two.
    if SOFTWARE not in pooled and _splits_a_group(labelled := with_software(runs), SOFTWARE, keys):
        runs, keys = labelled, [*keys, SOFTWARE]
    if _splits_a_group(labelled := with_versions_of_results(runs, keys, pooled), RESULTS, keys):
        runs, keys = labelled, [*keys, RESULTS]
    return runs, keys


def _splits_a_group(runs: Sequence[StoredRun], key: str, keys: Sequence[str]) -> bool:
    return not is_determined_by([run.text(key) for run in runs], [[run.text(other) for run in runs] for other in keys])


def full_key(typed: str, known: Collection[str], flag: str, refusal: str) -> str:
    """The config key that a flag's value means: `recognizer` stands for `recognizer.name`."""
    for key in (f"{typed}.name", typed, f"algorithm.params.{typed}"):
        if key in known:
            return key
    raise UserError(f"{flag} {typed}: {refusal}.{did_you_mean(typed, known)}")


def is_determined_by(column: Sequence[Hashable], others: Sequence[Sequence[Hashable]]) -> bool:
    """Whether rows that agree in the other columns always agree in this one."""
    return len(set(zip(column, *others, strict=True))) == max(1, len(set(zip(*others, strict=True))))


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def natural_order(values: Sequence[str]) -> list[tuple[bool, float, str]]:
    """A sort key that puts numbers in order of size, and before any text."""
    return [(False, float(value), "") if is_number(value) else (True, 0.0, value) for value in values]


def section_of(key: str) -> str:
    """The prefix of the keys that belong to an option, such as `noise.` for `noise.name`. Else the key itself."""
    return key.removesuffix("name") if key.endswith(".name") else key


def _distinguishing_keys(runs: Sequence[StoredRun], texts: dict[str, list[str]]) -> list[str]:
    """The keys that differ between runs, except those whose default follows from another, as a recipe's values do."""
    keys = {key for key in texts if key not in SEEDS and not key.startswith(_IRRELEVANT) and len(set(texts[key])) > 1}
    stated = {key for key in keys if any(run.is_stated(key) for run in runs)}

    def priority(key: str) -> tuple[bool, int, bool, str]:
        place = _ORDER.index(key) if key in _ORDER else len(_ORDER)
        return key not in stated, place, not key.startswith("env."), key

    chosen: list[str] = []
    for key in sorted(keys, key=priority):
        setters = [texts[other] for other in chosen if _may_set(other, key, other in stated)]
        values = {text for text, run in zip(texts[key], runs, strict=True) if key in run.config}
        if key.startswith("recognizer.") and key != RECOGNIZER and is_determined_by(texts[key], [texts[RECOGNIZER]]):
            values = set()  # Two methods that each have one `beta` are told apart by their names.
        is_version = any(key in run.version_notes for run in runs)
        if is_version or (key in stated and len(values) > 1) or not is_determined_by(texts[key], setters):
            chosen.append(key)
    return chosen


def _may_set(setter: str, key: str, is_stated: bool) -> bool:
    """Whether a choice of the key `setter`, which the user may have stated, can change the default of `key`."""
    section = key.partition(".")[0]
    if setter.startswith("env.") or setter == "data.path" or key.startswith(section_of(setter)):
        return True
    if key in _ORDER:
        return False
    if section in ("assume", "data", "recognizer") and not key.startswith("recognizer.agent."):
        return True  # These may refer to any other key.
    if setter in _CHOOSE_A_RECIPE and key.startswith((*_IN_A_RECIPE, "recognizer.agent.")):
        return True
    return is_stated and setter.startswith(f"{section}.")


def _with_imported_tables(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """A run that scored the episodes which another imported names that run's table, so that the two are compared."""
    importers = {run.summary.dataset_digest: run for run in runs if "data.digests.path" in run.config}

    def with_table(run: StoredRun) -> StoredRun:
        importer = importers.get(run.summary.dataset_digest)
        if importer is None or "data.digests.path" in run.config:
            return run
        config = {key: value for key, value in run.config.items() if not key.startswith(_IMPORT_KEYS)}
        config.pop("data.digests", None)  # An empty section is a key of its own, which the importer lacks.
        config |= {key: value for key, value in importer.config.items() if key.startswith(_IMPORT_KEYS)}
        return dataclasses.replace(run, config=config)

    return list(map(with_table, runs))


def _without_needless_data_paths(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Blank `data.path` if the settings and seeds of the runs that it names already tell their datasets apart."""
    stored = [run for run in runs if run.config["data.path"] is not None and "data.digests.path" not in run.config]
    keys = {key for run in stored for key in run.config if key.partition(".")[0] in (*RECORDING_KEYS, "seed")}
    known = [[run.text(key) for run in stored] for key in keys]
    known.append([json_digest([run.made_by.get(part) for part in EPISODE_PARTS]) for run in stored])
    digests = [run.summary.dataset_digest for run in stored]
    # A dataset that the user wrote has no settings. If its digest changed, the path is kept to carry a version.
    written = [run for run in stored if run.config["actor.name"] == "unknown"]
    was_edited = not is_determined_by(
        [run.summary.dataset_digest for run in written], [[run.text("data.path") for run in written]]
    )
    if not stored or (written and was_edited) or not is_determined_by(digests, known):
        return list(runs)
    needless = set(stored)
    return [run.relabelled("data.path", NO_VALUE) if run in needless else run for run in runs]


def comparable_pairs(groups: Sequence[Group]) -> tuple[list[Pair], list[str]]:
    """The pairs of groups that differ in exactly one key, and the keys that have more than `MOST_LEVELS` values.

    Groups that differ in two keys are not compared, since their difference would confound two changes. The oracle
    is no method's rival, so it is compared only with itself in another setting.
    """
    stated = {key for key in groups[0].values if any(each.runs[0].is_stated(key) for each in groups)}
    pairs, crowded = [], []
    for key in (key for key in groups[0].values if key not in ("env.name", "env.id", "data.judgements")):
        prefixes = (section_of(key), *(_IN_A_RECIPE if key in _CHOOSE_A_RECIPE else ()))
        dependent = [other for other in groups[0].values if other != key and other.startswith(prefixes)]
        alike: dict[tuple[str, ...], list[Group]] = defaultdict(list)
        for each in groups:
            others = tuple(value for name, value in each.values.items() if name not in (key, *dependent))
            alike[others].append(each)
        for members in alike.values():
            candidates: Iterable[tuple[Group, Group]] = itertools.combinations(members, 2)
            if len({each.values[key] for each in members}) > MOST_LEVELS:
                crowded.append(key)
                firsts = [each for each in members if each.values[key] == members[0].values[key]]
                candidates = itertools.product(firsts, members)
            pairs += [
                Pair(one, other, key)
                for one, other in candidates
                if one.values[key] != other.values[key]
                and one.is_oracle == other.is_oracle
                and all(_is_no_change(one, other, name, name in stated) for name in dependent)
            ]
    place = {each: number for number, each in enumerate(groups)}
    return sorted(pairs, key=lambda pair: (place[pair.one], place[pair.other])), list(dict.fromkeys(crowded))


def _is_no_change(one: Group, other: Group, key: str, is_stated_somewhere: bool) -> bool:
    """Whether a key of an option is no second difference: it is equal, one group lacks it, or both use defaults."""
    runs = one.runs[0], other.runs[0]
    if one.values[key] == other.values[key] or any(key not in run.config for run in runs):
        return True
    return is_stated_somewhere and not any(run.is_stated(key) for run in runs)
