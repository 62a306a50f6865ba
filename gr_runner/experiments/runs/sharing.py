"""Work that the jobs of a sweep do only once.

Jobs that differ only in their observer or recognizer record and measure their episodes once. Successive jobs in one
process that tell a recognizer exactly the same prepare it once.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gr_runner.config.base import locate
from gr_runner.data.dataset import Dataset
from gr_runner.errors import UserError
from gr_runner.experiments.runs.plan import Plan
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.record import result_keys
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json

_SECTIONS_AFTER_RECORDING = ("observe", "assume", "recognizer", "data", "video")

_latest_recognizer: dict[tuple[Path, str], PreparedRecognizer] = {}
"""At most one, under its sweep's folder and its `preparation_key`."""


class RecordedEpisodes(NamedTuple):
    """A job's dataset, with the metrics and warnings of its recording."""

    folder: RunFolder
    dataset: Dataset
    metrics: dict[str, float]
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class SharedRecordings:
    """A folder that one sweep has while it lasts. Its JSON notes say where each dataset lies, and what it measures."""

    folder: Path

    def find(self, plan: Plan) -> RecordedEpisodes | None:
        with contextlib.suppress(UserError):
            note = self._read(_recording_key(plan))
            folder = RunFolder(Path(note["directory"]))
            if (dataset := Dataset(folder.dataset)).digest == note["digest"]:
                plan.identity.add_reads(note["opened"])
                return RecordedEpisodes(folder, dataset, note["metrics"], note["warnings"])
        return None

    def offer(self, plan: Plan, recorded: RecordedEpisodes) -> None:
        place = {"directory": str(recorded.folder.path), "digest": recorded.dataset.digest}
        found = {"metrics": recorded.metrics, "warnings": recorded.warnings, "opened": plan.identity.opened()}
        self._write(_recording_key(plan), {**place, **found})

    def measured_once(self, inputs: object, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        """The metrics that an earlier job noted for these `inputs`, or else those of `measure`."""
        name = f"measures-{json_digest(inputs)}"
        with contextlib.suppress(UserError):
            return dict(self._read(name)["metrics"])
        metrics = measure()
        self._write(name, {"metrics": metrics})
        return metrics

    def prepared_once(self, job: Plan, plan: RecognizerPlan) -> PreparedRecognizer:
        """A shared recognizer keeps the times of its preparation."""
        key = preparation_key(job, plan)
        if key and (prepared := _latest_recognizer.get((self.folder, key))):
            console.say("Recognizer: prepared by an earlier job of this sweep.")
            models = prepared.context.used_models
            models |= {name: dataclasses.replace(model, source="cache") for name, model in models.items()}
            return prepared
        _latest_recognizer.clear()
        prepared = plan.prepare()
        if key:
            _latest_recognizer[self.folder, key] = prepared
        return prepared

    def _read(self, name: str) -> Json:
        return read_versioned_json(self.folder / f"{name}.json", FORMAT_VERSION)

    def _write(self, name: str, note: Json) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / f"{name}.json", {"format_version": FORMAT_VERSION, **note})


def _recording_key(plan: Plan) -> str:
    config = result_keys(plan.job.values)
    return json_digest([{key: config[key] for key in config if key not in _SECTIONS_AFTER_RECORDING}, plan.actor_keys])


def preparation_key(job: Plan, plan: RecognizerPlan) -> str | None:
    """A digest of all that the prepared recognizer depends on, or None if it is not to be shared.

    The digest covers neither the user's code nor episodes to learn from, and only the built-in recognizers are known
    to stay unchanged while they score. Those that cannot simulate are quick to prepare.
    """
    setup, target = plan.setup, job.settings.recognizer["_target_"]
    has_examples = setup.training is not None or setup.other_folds is not None
    if has_examples or job.own_sources or not (target.startswith("gr_runner.") and setup.facts.domain.is_built_in()):
        return None
    if not issubclass(locate(target, "recognizer._target_"), AgentRecognizer):
        return None
    told = copy.deepcopy(plan.as_json())
    del told["recognizer"]["agent"]["train"]["seed"]  # It follows the actor's, and `recognizer.seed` replaces it.
    return json_digest([told, plan.max_attempts, job.recognizer_keys, str(plan.cache.folder)])
