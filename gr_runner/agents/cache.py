"""The model cache, which gives the stored model for a spec and trains it first if it is missing."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from filelock import Timeout

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.model_store import Curve, ModelRecord, ModelStore
from gr_runner.storage.provenance.named_files import NamedFiles
from gr_runner.storage.provenance.opened_files import as_they_are_now, files_read_by
from gr_runner.tools import console
from gr_runner.types import Json

CurveListener = Callable[[ModelSpec, Curve], None]
"""Gets the whole curve so far, after each evaluation."""


class ModelCache(ModelStore):
    def __init__(self, output_root: Path, reproduced_keys: Collection[str] = ()) -> None:
        """`reproduced_keys` are those of the models that a stored run used, if that run is being reproduced."""
        super().__init__(output_root)
        self._reproduced_keys = reproduced_keys

    def with_final_key(self, spec: ModelSpec) -> ModelSpec:
        """The spec, with a new key if the training of its cached model read a file that has been edited since.

        A key covers the files that the user's code reads before training. Files that are first read during training,
        for example by a callback, are known only from the manifest of an earlier training.
        """
        if spec.parent and spec.parent.keyed_params:  # A stored run keeps the child that it used, under its older key.
            older = dataclasses.replace(spec, parent=dataclasses.replace(spec.parent, keyed_params={}))
            if older.key in self._reproduced_keys and self.has(older.key):
                return older
        while read := self.files_read(spec.key):
            if (now := as_they_are_now(read, spec.own_sources)) == read:
                break
            spec = dataclasses.replace(spec, edited_files=(*spec.edited_files, now))
        return spec

    def files_read(self, key: str) -> dict[str, str]:
        """The digests of the files that the environment or the user's code read while this model was trained."""
        return dict((self.manifest(key) or {}).get("files_read", {}))

    def obtain(self, specs: Sequence[ModelSpec], listener: CurveListener | None = None) -> list[ModelRecord]:
        """Trains the missing models, and then waits for any that another process is training."""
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
        def build(folder: Path, checkpoint: Path) -> Json:
            from gr_runner.agents.training.loop import train

            named = NamedFiles([spec.domain.kwargs, spec.domain.wrappers], spec.own_sources)
            facts = train(spec, folder, checkpoint, lambda curve: listener(spec, curve) if listener else None)
            read = named.digests() | files_read_by(spec.own_sources, ["training"])
            return {**facts, "files_read": read} if read else facts

        return self.obtain_entry(spec.key, build, wait)
