"""The model cache: the stored model of a spec, trained first if it is missing."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from filelock import Timeout

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.claims import claim, may_adopt
from gr_runner.agents.store.shelf import Curve, ModelRecord, Shelf
from gr_runner.tools import console
from gr_runner.types import Json


class CurveListener(Protocol):
    def __call__(self, spec: ModelSpec, curve: Curve) -> None:
        """Gets the whole curve so far, after each evaluation."""


class ModelCache(Shelf):
    def settled(self, spec: ModelSpec) -> ModelSpec:
        """The spec, under the key of the first release if an entry there may serve the user's code as it is now."""
        if spec.own_sources and not self.has(spec.key):
            return dataclasses.replace(spec, adopts=may_adopt(self.folder / spec.key_without_code, spec.own_sources))
        return spec

    def can_resume(self, key: str) -> bool:
        return (self.folder / f".{key}.partial" / "checkpoint.pt").is_file()

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        """Train what is missing. Models that another process is training are waited for last."""
        records: dict[str, ModelRecord] = {}
        for spec in specs:
            with contextlib.suppress(Timeout):
                records[spec.key] = self._obtain_model(spec, listener, wait=False)
        for spec in specs:
            if spec.key not in records:
                console.say(f"Waiting for another process, which is training {spec.label}.")
                records[spec.key] = self._obtain_model(spec, listener, wait=True)
        return [records[spec.key] for spec in specs]

    def _obtain_model(self, spec: ModelSpec, listener: CurveListener | None, wait: bool) -> ModelRecord:
        def on_curve(curve: Curve) -> None:
            if listener:
                listener(spec, curve)

        def build(folder: Path, checkpoint: Path) -> Json:
            from gr_runner.agents.training.loop import train

            return train(spec, folder, checkpoint, on_curve)

        record = self.obtain_entry(spec.key, build, wait)
        if spec.adopts:
            claim(record, spec.own_sources)
        return record
