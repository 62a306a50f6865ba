"""The config keys that were added after release 0.1. Stored configs may lack them, and digests must ignore them."""

import copy

from gr_runner.config.sections import section_of
from gr_runner.types import Json

ADDED_KEYS: Json = {
    "actor": {"name": "agent"},
    "train.waves": [],
    "train.fast_ppo": False,  # So a stored PPO run keeps the trainer that made it, which was SB3's own.
    "data.path": None,
    "data.train": None,
    "data.folds": None,
    "data.judgements": None,
    "data.goals": None,
    "data.columns": {},
    "data.time_format": None,
    "data.decimal": None,
    "data.digests": {},
    "observe.outliers": 0.0,
    "observe.missing": 0.0,
    "observe.spurious": 0.0,
    "observe.swapped": 0.0,
    "observe.step_numbers": True,
    "observe.known_start": False,
    "observe.rounding": "down",
    "observe.own_modes": {},
    "observe.steps": [],
    "observe.commit_at": 0.9,
    "assume.noise": None,
    "assume.sensor_noise": None,
    "assume.outliers": None,
    "assume.missing": None,
    "assume.spurious": None,
    "assume.swapped": None,
    "assume.goals": None,
    "assume.prior": "uniform",
}
"""Each key with the value that gives the behaviour from before the key existed."""

ADDED_TRAIN_KEYS = {key.removeprefix("train."): value for key, value in ADDED_KEYS.items() if key.startswith("train.")}
ADDED_ENV_KEYS: Json = {"starts": None, "random_goals": None, "distance_points": 5}
"""Only some environments have these keys, so their classes supply the defaults."""


def with_added_keys(config: Json) -> Json:
    """A copy of the config, in which every added key has a value."""
    filled = copy.deepcopy(config)
    for key, default in ADDED_KEYS.items():
        section, name = section_of(filled, key)
        if isinstance(section, dict):  # The schema refuses anything else.
            section.setdefault(name, copy.deepcopy(default))
    return filled


def without_added_defaults(config: Json) -> Json:
    """A copy of the config without the added keys that have their default values, as release 0.1 would store it."""
    stripped = with_added_keys(config)
    for key, default in ADDED_KEYS.items():
        section, name = section_of(stripped, key)
        _remove_defaults(section, {name: default})
        if not section:
            del stripped[key.partition(".")[0]]
    for env in (stripped.get("env"), stripped.get("rollout", {}).get("env")):
        _remove_defaults(env, ADDED_ENV_KEYS)
    if isinstance(agent := stripped.get("recognizer", {}).get("agent"), dict):
        _remove_defaults(agent.get("train"), ADDED_TRAIN_KEYS)
    return stripped


def _remove_defaults(section: object, defaults: Json) -> None:
    for name, default in defaults.items():
        if isinstance(section, dict) and name in section and section[name] == default:
            del section[name]
