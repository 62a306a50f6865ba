"""A finished run as a report sees it, and the names of the views that it was scored on."""

import dataclasses
import functools
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gr_runner.config import views
from gr_runner.config.base import validate
from gr_runner.config.env_files import CONTENT_KEYS
from gr_runner.config.observing import ObserveSettings
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.migrations.results import current_metrics
from gr_runner.storage.people import JUDGEMENTS_KEY
from gr_runner.storage.provenance.identity import Digests
from gr_runner.storage.results import is_oracle
from gr_runner.storage.summary import Summary
from gr_runner.tools.files import json_digest
from gr_runner.types import Json

View = tuple[str, float]
"""A mode and its size, which is a fraction or a number of steps.

The size 0 stands for several sizes together, as in the two constants below and in what `whole_mode` returns.
"""
ALL_VIEWS: View = ("all", 0.0)
PARTIAL_VIEWS: View = ("partial", 0.0)

NO_VALUE = "-"
SEEDS = ("seed", "train.seed", "recognizer.seed", "recognizer.agent.train.seed")
KEPT_RETURN = "rollout/mean_return"
ATTEMPT_RETURN = "rollout/mean_attempt_return"
REJECTED_ATTEMPTS = "rollout/rejected_attempts"

_RECOGNITION_PHASES = ("learn_domain", "adapt", "query", "steps")
_SECTIONS_OF_QUERIES = ("actor.", "noise.", "observe.", "assume.")


@dataclass(frozen=True, eq=False)
class StoredRun:
    directory: Path
    summary: Summary
    record: Json
    config: Json
    """The settings that bear on results, by their dotted keys."""
    stated: frozenset[str]
    """The keys that the user gave a value, as opposed to those that took an option's default."""
    made_by: Digests
    labels: Mapping[str, str] = field(default_factory=dict)
    """Texts that replace values of `config` in the report, such as `mine (version 2)`."""
    version_notes: Mapping[str, str] = field(default_factory=dict)
    """For each key whose label has a version, a sentence on what changed in that version."""

    @property
    def started(self) -> str:
        """The time in ISO format, or empty if it was not recorded."""
        return str(self.record["started"] or "")

    @property
    def folder(self) -> RunFolder:
        return RunFolder.found(self.directory)

    @property
    def actor_seeds(self) -> tuple[int, int]:
        """The seeds of the episodes and of the actor's training. Differences are paired on these."""
        return self.config["seed"], self.config["train.seed"]

    @property
    def all_seeds(self) -> Hashable:
        return self.actor_seeds, self.config.get("recognizer.seed")

    @property
    def judgements(self) -> str | None:
        """The digest of people's answers, if the run was compared with any."""
        return self.made_by.get(JUDGEMENTS_KEY, {}).get("its content")

    @functools.cached_property
    def actor_id(self) -> Hashable:
        """Equal for runs of one setting that share a trained actor. None if the actor was not trained."""
        if not self.record["model_keys"] and "agent" not in (self.config["actor.name"], self.config.get("actor.base")):
            return None
        return self.config["train.seed"] if self.config["model.path"] is None else self.text("model.path")

    @property
    def dataset_id(self) -> Hashable:
        """Equal for runs of one setting that were scored on the same episodes."""
        return (self.config["seed"], self.actor_id) if self.config["data.path"] is None else self.summary.dataset_digest

    @property
    def is_oracle(self) -> bool:
        return is_oracle(self.record["config"])

    @functools.cached_property
    def queries_id(self) -> Hashable:
        """Equal for runs that were asked about the same views of the same episodes, under the same assumptions."""
        settings = frozenset((key, self.text(key)) for key in self.settings_in(_SECTIONS_OF_QUERIES))
        return self.summary.dataset_digest, self.actor_seeds, settings

    def settings_in(self, sections: tuple[str, ...]) -> Json:
        """The part of `config` in these sections, without `observe.commit_at`, which changes no query or answer."""
        return {key: self.config[key] for key in self.config if key.startswith(sections) and key != "observe.commit_at"}

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The stored metrics, with two that follow from them."""
        metrics = dict(self.summary.metrics)
        if KEPT_RETURN in metrics and not metrics.get(REJECTED_ATTEMPTS):
            metrics[ATTEMPT_RETURN] = metrics[KEPT_RETURN]
        if "recognition/seconds/query" in metrics:
            # The run's own timing of the phase is too short if it took a recognizer that another job had prepared.
            phases = (metrics.get(f"recognition/seconds/{phase}", 0) for phase in _RECOGNITION_PHASES)
            metrics["seconds/recognition"] = sum(phases)
        return current_metrics(metrics, self.summary, self.folder)

    @functools.cached_property
    def views(self) -> list[View]:
        """The views that the run has an accuracy for."""
        # Only the keys that name views are read, so that no rule on the other keys can keep a stored run out.
        naming = {key: self.record["config"]["observe"][key] for key in ("modes", "own_modes", "fractions", "steps")}
        kinds = validate(ObserveSettings, {**naming, "channels": ["states"], "sensor_noise": 0}, "observe").view_kinds
        modes = dict.fromkeys(map(whole_mode, kinds))
        return [view for view in (*kinds, *modes, PARTIAL_VIEWS, ALL_VIEWS) if accuracy_of(view) in self.metrics]

    def text(self, key: str) -> str:
        """The key's value as the report compares and shows it. The content of a file is shown as a digest."""
        if key in self.labels:
            return self.labels[key]
        value = self.config.get(key)
        if value and key.rpartition(".")[2] in CONTENT_KEYS:
            return json_digest(value)
        return NO_VALUE if value is None else value if isinstance(value, str) else json.dumps(value)

    def is_stated(self, key: str) -> bool:
        return key in self.stated or key.removesuffix(".name") in self.stated or key in self.version_notes

    def relabelled(self, key: str, label: str, version_note: str | None = None) -> "StoredRun":
        notes = self.version_notes if version_note is None else {**self.version_notes, key: version_note}
        return dataclasses.replace(self, labels={**self.labels, key: label}, version_notes=notes)


class ExcludedRun(NamedTuple):
    """A run that failed, is missing or repeats another, and so counts in no mean."""

    name: str
    status: str
    cause: str


def short_key(key: str) -> str:
    return key.removesuffix(".name").removeprefix("algorithm.params.")


def metric_suffix(view: View) -> str:
    """How a metric's name ends for this view, such as `prefix/50` or `all`."""
    return views.metric_suffix(view) if view[1] else views.mode_name(view[0])


def whole_mode(view: View) -> View:
    """Stands for all the views of this view's mode together, apart from that of the whole episode."""
    return view[0], 0.0


def is_fraction(view: View) -> bool:
    return view[1] > 0 and view[0] != views.STEPS_MODE


def accuracy_of(view: View) -> str:
    return f"recognition/accuracy/{metric_suffix(view)}"
