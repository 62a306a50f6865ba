"""The keys that came after the first release. Stored configs may lack them, and digests must not notice them."""

import copy

from gr_runner.types import Json

ADDED_KEYS: Json = {
    "actor": {"name": "agent"},
    "train.waves": [],
    "train.fast_ppo": False,
    "data.path": None,
    "data.train": None,
    "data.folds": None,
    "data.goals": None,
    "data.columns": {},
    "data.time_format": None,
    "data.decimal": None,
    "data.digests": {},
    "observe.outliers": 0.0,
    "observe.step_numbers": True,
    "observe.own_modes": {},
    "assume.noise": None,
    "assume.sensor_noise": None,
    "assume.outliers": None,
    "assume.goals": None,
    "assume.prior": "uniform",
}
"""Each with the value that gives the behaviour from before it existed."""

ADDED_ENV_KEYS: Json = {"starts": None, "random_goals": None, "distance_points": 5}
"""Likewise under `env`. Only some environments have them, and their classes hold these defaults."""


def with_added_keys(config: Json) -> Json:
    filled = copy.deepcopy(config)
    for key, default in ADDED_KEYS.items():
        section, _, name = key.rpartition(".")
        holder = filled.setdefault(section, {}) if section else filled
        if isinstance(holder, dict):  # Anything else is the schema's to refuse.
            holder.setdefault(name, copy.deepcopy(default))
    return filled


def without_added_defaults(config: Json) -> Json:
    """The config as the first release would have spelled it, as far as that could."""
    stripped = with_added_keys(config)
    for key, default in ADDED_KEYS.items():
        section, _, name = key.rpartition(".")
        holder = stripped[section] if section else stripped
        if holder[name] == default:
            del holder[name]
        if not holder:
            del stripped[section]
    for env in (stripped.get("env"), stripped.get("rollout", {}).get("env")):
        for key, default in ADDED_ENV_KEYS.items():
            if isinstance(env, dict) and key in env and env[key] == default:
                del env[key]
    agent = stripped.get("recognizer", {}).get("agent")
    train = agent.get("train", {}) if isinstance(agent, dict) else {}
    for name in [name for name in train if (f"train.{name}", train[name]) in ADDED_KEYS.items()]:
        del train[name]
    return stripped
