"""What a stored model tells of its training: how it learned, and what was warned of."""

import json

from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import Curve, ModelRecord
from gr_runner.tools.files import read_versioned_json

PROBES_FILE = "probes.json"
PROBE_MARK = "eval/probe_episodes"
"""Only the points of probes have this scalar: how many episodes they rest on."""

LEARNED = 0.9  # The success rate behind `steps_to_90`.


def learning_curve(record: ModelRecord) -> Curve:
    """Its evaluations and its probes, in order. Entries of the first release have no probes."""
    path = record.path / PROBES_FILE
    probes = [(step, scalars) for step, scalars in json.loads(path.read_text())] if path.is_file() else []
    return sorted([*probes, *record.curve()], key=lambda point: point[0])


def steps_to_learn(curve: Curve, name: str) -> int | None:
    """The first of two points in a row at which this success rate is LEARNED, so no lucky one. Or else the last."""
    good = [(step, scalars[name] >= LEARNED) for step, scalars in curve if name in scalars]
    confirmations = [*(is_good for _, is_good in good[1:]), True]
    return next((step for (step, is_good), holds in zip(good, confirmations, strict=False) if is_good and holds), None)


def training_warnings(record: ModelRecord) -> list[str]:
    """Those about the model always, and those about the course of its training if that has just ended."""
    if not (path := record.path / entry.MANIFEST_FILE).is_file():
        return []
    manifest = read_versioned_json(path, entry.FORMAT_VERSION)
    if "warnings" not in manifest and manifest.get("spec", {}).get("parent"):  # Only release 0.1 stored no warnings.
        return [f"Release 0.1 trained {record.path} without some hyperparameters of its parent. Delete it to retrain."]
    incidents = manifest.get("incidents", []) if record.source in ("trained", "resumed") else []
    return [*manifest.get("warnings", []), *incidents]
