"""`record.json`: the config that a run was given, and where it came from."""

from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.storage.migrations.added_keys import with_added_keys
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

RECORD_FILE = "record.json"
_NO_EFFECT_ON_RESULTS = ("output_root", "dry_run", "skip_finished", "pairs", "pair", "tracking")


def read_record(directory: Path) -> Json:
    """With a value for each key that came after it was written."""
    if not (directory / RECORD_FILE).is_file():
        raise UserError(f"{directory} is not a run folder: it has no {RECORD_FILE}.")
    record = read_versioned_json(directory / RECORD_FILE, FORMAT_VERSION)
    config = with_current_targets(with_added_keys(record["config"]))
    return {"data_config_dir": None, "env_option": None, **record, "config": config}


def result_keys(config: Json) -> Json:
    """The part of a config that can change what a run produces."""
    kept = _with_acting_trainer({key: value for key, value in config.items() if key not in _NO_EFFECT_ON_RESULTS})
    if isinstance(agent := kept.get("recognizer", {}).get("agent"), dict):
        kept["recognizer"] = {**kept["recognizer"], "agent": _with_acting_trainer(agent)}
    return kept


def _with_acting_trainer(learning: Json) -> Json:
    """`train.fast_ppo` acts on PPO alone. Beside another algorithm it counts as false, whatever it was set to."""
    train = learning.get("train", {})
    if not train.get("fast_ppo") or str(learning["algorithm"].get("_target_")).endswith(".PPO"):
        return learning
    return {**learning, "train": {**train, "fast_ppo": False}}
