"""Grouping runs by what differs apart from the seed."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.config.inheriting import LEFT_HALF
from gr_runner.config.maps import CONTENT_KEYS
from gr_runner.errors import UserError, did_you_mean
from gr_runner.records.layout import RunFolder
from gr_runner.records.summary import Summary
from gr_runner.tools.files import json_digest
from gr_runner.types import Json

_SEEDS = ("seed", "train.seed", "recognizer.seed", "recognizer.agent.train.seed")
_IRRELEVANT = ("video.", "env.tasks.", "train.checkpoint_seconds", "train.vec_env")
_NUMBER = re.compile(r"-?\d*\.?\d+(e-?\d+)?")
_ORDER = (
    "env.name",
    "env.id",
    "env.task",
    "actor.name",
    "algorithm.name",
    "rollout.name",
    "noise.name",
    "curiosity.name",
    "recognizer.name",
)


@dataclass(frozen=True, eq=False)
class StoredRun:
    directory: Path
    summary: Summary
    config: Json
    """Flat."""
    typed: frozenset[str]

    @property
    def folder(self) -> RunFolder:
        return RunFolder.found(self.directory)

    @property
    def seed(self) -> tuple[int, ...]:
        return tuple(self.config[key] for key in _SEEDS[:2])

    def text(self, key: str) -> str:
        value = self.config.get(key)
        if value and key.rpartition(".")[2] in CONTENT_KEYS:
            return json_digest(value)
        return "-" if value is None else value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Problem:
    name: str
    status: str
    cause: str


@dataclass(frozen=True, eq=False)
class Group:
    values: dict[str, str]
    """Of the keys that tell the groups apart."""
    strata: dict[tuple[str, ...], list[StoredRun]]
    """By the values of the pooled keys."""

    @functools.cached_property
    def runs(self) -> list[StoredRun]:
        return [run for runs in self.strata.values() for run in runs]

    @property
    def label(self) -> str:
        return " ".join(f"{short_key(key)}={value}" for key, value in self.values.items() if value != "-") or "all runs"


def short_key(key: str) -> str:
    return key.removesuffix(".name").removeprefix("algorithm.params.")


def _needs_data_path(runs: Sequence[StoredRun]) -> bool:
    """A stored run's settings and seed tell it from others, so its path is needed only for datasets that lack them."""
    digests: dict[str, set[str | None]] = defaultdict(set)
    for run in (run for run in runs if run.config["data.path"] is not None):
        settings = {key: value for key, value in run.config.items() if key.partition(".")[0] in (*LEFT_HALF, "seed")}
        digests[json.dumps(settings, sort_keys=True)].add(run.summary.dataset_digest)
    return any(len(found) > 1 for found in digests.values())


def _telling_keys(runs: Sequence[StoredRun]) -> list[str]:
    """Few keys that still separate every two different configs: `algorithm`, not each value that its recipe sets."""
    keys = {key for run in runs for key in run.config if key not in _SEEDS and not key.startswith(_IRRELEVANT)}
    if not _needs_data_path(runs):
        keys.discard("data.path")
    typed = {key for run in runs for key in run.typed}

    def priority(key: str) -> tuple[bool, int, str]:
        return (
            short_key(key) not in typed and key not in typed,
            _ORDER.index(key) if key in _ORDER else len(_ORDER),
            key,
        )

    chosen: list[str] = []
    partition: list[tuple[str, ...]] = [()] * len(runs)
    for key in sorted(keys, key=priority):
        finer = [(*cell, run.text(key)) for cell, run in zip(partition, runs, strict=True)]
        if len(set(finer)) > len(set(partition)):
            chosen, partition = [*chosen, key], finer
    return chosen


def _natural(values: Sequence[str]) -> list[tuple[bool, float, str]]:
    """For sorting: numbers by their size, and before any text."""
    return [(False, float(value), "") if _NUMBER.fullmatch(value) else (True, 0.0, value) for value in values]


def group(runs: Sequence[StoredRun], pool: Sequence[str], problems: list[Problem]) -> list[Group]:
    """A seed that was run twice counts once, since a repeat is no new evidence."""
    known = {key for run in runs for key in run.config}
    pooled = [key if key in known else f"{key}.name" for key in pool]
    for typed, key in zip(pool, pooled, strict=True):
        if key not in known:
            raise UserError(f"--pool {typed}: these runs have no such key.{did_you_mean(typed, known)}")
    keys = [key for key in _telling_keys(runs) if key not in pooled]
    cells: dict[tuple[str, ...], dict[tuple[str, ...], dict[object, StoredRun]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for run in runs:
        by_seed = cells[tuple(map(run.text, keys))][tuple(map(run.text, pooled))]
        first = by_seed.setdefault((run.seed, run.config.get("recognizer.seed")), run)
        if first is not run:
            problems.append(
                Problem(run.summary.name, "repeat", f"{run.directory} repeats {first.directory}, and is left out.")
            )
    groups = [
        Group(
            dict(zip(keys, values, strict=True)),
            {stratum: list(seeds.values()) for stratum, seeds in cells[values].items()},
        )
        for values in sorted(cells, key=_natural)
    ]
    seeds = {run.seed[0] for run in runs}
    for each in groups:
        if missing := sorted(seeds - {run.seed[0] for run in each.runs}):
            problems.append(Problem(each.label, "missing", f"It lacks seeds that other groups have: {missing}."))
    return groups
