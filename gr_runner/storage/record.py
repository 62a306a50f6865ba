"""Reads `record.json`, which holds the resolved config of a run and says where that config came from."""

from pathlib import Path

from gr_runner.errors import UserError, describe
from gr_runner.storage.migrations.added_keys import without_added_defaults
from gr_runner.storage.migrations.moved_classes import with_original_targets
from gr_runner.storage.migrations.records import current_record
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import json_digest, read_versioned_json
from gr_runner.tools.secrets import mapped_texts
from gr_runner.types import Json

RECORD_FILE = "record.json"
BUNDLE_FILE = "bundle.json"
BUNDLE_VERSION = 1
BUNDLE_ROOT = "<bundle>"
"""In the records that `pack` writes, this stands for the folder into which the bundle was unpacked."""
_NO_EFFECT_ON_RESULTS = ("output_root", "dry_run", "skip_finished", "pairs", "pair", "tracking")


def read_record(directory: Path) -> Json:
    """The record in its current form, whichever release wrote it."""
    if not (directory / RECORD_FILE).is_file():
        raise UserError(f"{directory} is not a run folder: it has no {RECORD_FILE}.")
    stored = read_versioned_json(directory / RECORD_FILE, FORMAT_VERSION)
    try:
        if stored.get("bundle"):
            root = (directory / stored["bundle"]).resolve()
            read_versioned_json(root / BUNDLE_FILE, BUNDLE_VERSION)
            stored = mapped_texts(stored, "", lambda text, _: text.replace(BUNDLE_ROOT, str(root)))
        return current_record(stored, directory)
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"{directory / RECORD_FILE} is damaged ({describe(error)}). Restore it, or run the job again."
        ) from None


def config_digest(config: Json) -> str:
    """Identifies the settings that decide a run's results. Sweeps store it, so every release gives the same digest."""
    return json_digest(with_original_targets(without_added_defaults(result_keys(config))))


def result_keys(config: Json) -> Json:
    """The part of a config that can change what a run produces."""
    kept = _without_idle_fast_ppo({key: value for key, value in config.items() if key not in _NO_EFFECT_ON_RESULTS})
    if isinstance(agent := kept.get("recognizer", {}).get("agent"), dict):
        kept["recognizer"] = {**kept["recognizer"], "agent": _without_idle_fast_ppo(agent)}
    return kept


def _without_idle_fast_ppo(learning: Json) -> Json:
    """`train.fast_ppo` acts on PPO alone. Beside another algorithm it counts as false, whatever it was set to."""
    train = learning.get("train", {})
    if not train.get("fast_ppo") or str(learning["algorithm"].get("_target_")).endswith(".PPO"):
        return learning
    return {**learning, "train": {**train, "fast_ppo": False}}
