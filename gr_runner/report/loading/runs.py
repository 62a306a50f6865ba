"""A finished run as a report sees it, and a group of runs that differ only in their seeds."""

import dataclasses
import functools
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gr_runner.config.fractions import percent
from gr_runner.envs.maps.resolving import CONTENT_KEYS
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.migrations.results import current_metrics
from gr_runner.storage.provenance.identity import Digests
from gr_runner.storage.summary import Summary
from gr_runner.tools.files import json_digest
from gr_runner.types import Json

View = tuple[str, float]
"""A mode and a fraction."""
ALL_VIEWS: View = ("all", 0.0)
PARTIAL_VIEWS: View = ("partial", 0.0)
NO_VALUE = "-"
SEEDS = ("seed", "train.seed", "recognizer.seed", "recognizer.agent.train.seed")

_PHASES = ("learn_domain", "adapt", "query", "steps")
KEPT_RETURN = "rollout/mean_return"
ATTEMPT_RETURN = "rollout/mean_attempt_return"
REJECTED_ATTEMPTS = "rollout/rejected_attempts"


@dataclass(frozen=True, eq=False)
class StoredRun:
    directory: Path
    summary: Summary
    record: Json
    config: Json
    """Flat."""
    stated: frozenset[str]
    """The keys that the user gave a value, as opposed to those that came with an option."""
    made_by: Digests
    shown: Mapping[str, str] = field(default_factory=dict)
    """Texts that take the place of values in `config`, because they also say which version this run had."""
    version_notes: Mapping[str, str] = field(default_factory=dict)
    """For each key that has a version in its text, a sentence on what is new in that version."""

    @property
    def started(self) -> str:
        """The time, in ISO format. Empty if it is not recorded."""
        return str(self.record["started"] or "")

    @property
    def folder(self) -> RunFolder:
        return RunFolder.found(self.directory)

    @functools.cached_property
    def seed(self) -> tuple[int, int]:
        return self.config["seed"], self.config["train.seed"]

    @functools.cached_property
    def actor(self) -> Hashable:
        """The same for runs of one setting that share a trained actor. None if the actor is not a trained one."""
        if not self.record["model_keys"] and "agent" not in (self.config["actor.name"], self.config.get("actor.base")):
            return None
        return self.config["train.seed"] if self.config["model.path"] is None else self.text("model.path")

    @functools.cached_property
    def episodes(self) -> Hashable:
        """The same for runs of one setting that were scored on the very same episodes."""
        return (self.config["seed"], self.actor) if self.config["data.path"] is None else self.summary.dataset_digest

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        metrics = dict(self.summary.metrics)
        if KEPT_RETURN in metrics and not metrics.get(REJECTED_ATTEMPTS):
            metrics[ATTEMPT_RETURN] = metrics[KEPT_RETURN]
        if "recognition/seconds/query" in metrics:
            # The phase's own time would be short in a job that took a recognizer as another had prepared it.
            metrics["seconds/recognition"] = sum(metrics.get(f"recognition/seconds/{part}", 0) for part in _PHASES)
        return current_metrics(metrics, self.summary, self.folder)

    @functools.cached_property
    def views(self) -> list[View]:
        """Those that have an accuracy."""
        modes, fractions = self.config["observe.modes"], self.config["observe.fractions"]
        views = [*((mode, float(fraction)) for mode in modes for fraction in fractions), PARTIAL_VIEWS, ALL_VIEWS]
        return [view for view in views if accuracy_of(view) in self.metrics]

    def text(self, key: str) -> str:
        if key in self.shown:
            return self.shown[key]
        value = self.config.get(key)
        if value and key.rpartition(".")[2] in CONTENT_KEYS:
            return json_digest(value)
        return NO_VALUE if value is None else value if isinstance(value, str) else json.dumps(value)

    def states(self, key: str) -> bool:
        return key in self.stated or key.removesuffix(".name") in self.stated or key in self.version_notes

    def showing(self, key: str, text: str, version_note: str | None = None) -> "StoredRun":
        notes = self.version_notes if version_note is None else {**self.version_notes, key: version_note}
        return dataclasses.replace(self, shown={**self.shown, key: text}, version_notes=notes)


Strata = dict[tuple[str, ...], list[StoredRun]]
"""Runs by their setting. In a mean, every setting weighs the same."""


@dataclass(frozen=True)
class ExcludedRun:
    name: str
    status: str
    cause: str


@dataclass(frozen=True, eq=False)
class Group:
    values: dict[str, str]
    """Of the keys that tell the groups apart."""
    strata: Strata
    """By the values of the pooled keys."""

    @functools.cached_property
    def runs(self) -> list[StoredRun]:
        return [run for runs in self.strata.values() for run in runs]

    @functools.cached_property
    def label(self) -> str:
        named = [f"{short_key(key)}={value}" for key, value in self.values.items() if value != NO_VALUE]
        return " ".join(named) or "all runs"


def short_key(key: str) -> str:
    return key.removesuffix(".name").removeprefix("algorithm.params.")


@functools.lru_cache(maxsize=4096)
def metric_suffix(view: View) -> str:
    """As it ends a metric's name."""
    return view[0] if view in (ALL_VIEWS, PARTIAL_VIEWS) else f"{view[0]}/{percent(view[1])}"


def accuracy_of(view: View) -> str:
    return f"recognition/accuracy/{metric_suffix(view)}"
