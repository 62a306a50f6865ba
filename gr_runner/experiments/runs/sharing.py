"""Jobs of a sweep that differ only in their observer or recognizer record and measure their episodes once."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gr_runner.data.dataset import Dataset
from gr_runner.errors import UserError
from gr_runner.experiments.runs.plan import Plan
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.record import result_keys
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json

_SECTIONS_AFTER_RECORDING = ("observe", "assume", "recognizer", "data", "video")


class RecordedEpisodes(NamedTuple):
    """A job's dataset, with the metrics and warnings of its recording."""

    folder: RunFolder
    dataset: Dataset
    metrics: dict[str, float]
    warnings: list[str]


@dataclass(frozen=True)
class SharedRecordings:
    """A folder that lasts as long as the sweep. It has a JSON note for each dataset, which says where that lies."""

    folder: Path

    def find(self, plan: Plan) -> RecordedEpisodes | None:
        with contextlib.suppress(UserError):
            note = read_versioned_json(self._note(plan), FORMAT_VERSION)
            folder = RunFolder(Path(note["directory"]))
            if (dataset := Dataset(folder.dataset)).digest == note["digest"]:
                plan.identity.add_reads(note["opened"])
                return RecordedEpisodes(folder, dataset, note["metrics"], note["warnings"])
        return None

    def offer(self, plan: Plan, recorded: RecordedEpisodes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        note: Json = {"directory": str(recorded.folder.path), "digest": recorded.dataset.digest}
        note |= {"metrics": recorded.metrics, "warnings": recorded.warnings, "opened": plan.identity.opened()}
        write_json(self._note(plan), {"format_version": FORMAT_VERSION, **note})

    def measured_once(self, inputs: object, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        """The metrics that an earlier job noted for these `inputs`, or else those of `measure`."""
        path = self.folder / f"measures-{json_digest(inputs)}.json"
        with contextlib.suppress(UserError):
            return dict(read_versioned_json(path, FORMAT_VERSION)["metrics"])
        metrics = measure()
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(path, {"format_version": FORMAT_VERSION, "metrics": metrics})
        return metrics

    def _note(self, plan: Plan) -> Path:
        config = result_keys(plan.job.values)
        recording = {key: value for key, value in config.items() if key not in _SECTIONS_AFTER_RECORDING}
        return self.folder / f"{json_digest([recording, plan.actor_keys])}.json"
