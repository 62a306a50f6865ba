"""Reads what a stored model tells of its training: when it had learned its task, and what was warned of."""

from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import Curve, ModelRecord
from gr_runner.tools.files import read_versioned_json

_LEARNED = 0.9  # The success rate behind `steps_to_90`.


def steps_to_learn(curve: Curve, name: str) -> int | None:
    """The first step at which the success rate `name` reaches 90%, and does so again at the next evaluation, if any."""
    good = [(step, scalars[name] >= _LEARNED) for step, scalars in curve if name in scalars]
    next_is_good = [*(is_good for _, is_good in good[1:]), True]
    return next((step for (step, is_good), holds in zip(good, next_is_good, strict=False) if is_good and holds), None)


def training_warnings(record: ModelRecord) -> list[str]:
    """The warnings that every run which uses this model repeats."""
    if not (path := record.path / entry.MANIFEST_FILE).is_file():
        return []
    manifest = read_versioned_json(path, entry.FORMAT_VERSION)
    if "warnings" not in manifest and manifest.get("spec", {}).get("parent"):  # Only release 0.1 stored no warnings.
        return [f"Release 0.1 trained {record.path} without some hyperparameters of its parent. Delete it to retrain."]
    return list(manifest.get("warnings", []))
