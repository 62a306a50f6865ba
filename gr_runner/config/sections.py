"""The sections of a config, and helpers for configs in the form of plain nested dicts."""

import re
from collections.abc import Iterable
from typing import Any, cast

from omegaconf import Container, OmegaConf

from gr_runner.types import Json

AGENT_SECTIONS = ("algorithm", "recipe", "train", "model", "curiosity", "dynamics", "guidance")
RECORDING_KEYS = ("env", "actor", "rollout", "noise", *AGENT_SECTIONS, "device", "threads")
"""The top-level keys that decide which episodes are recorded."""


def plain(config: Container, resolve: bool = True) -> Json:
    return cast(Json, OmegaConf.to_container(config, resolve=resolve))


def escape_interpolations(value: Any) -> Any:
    """Escapes each `${...}`, so that values which are already resolved stay as they are in a DictConfig."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escape_interpolations(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", value)
    return value


def merged(base: Json, changes: Json) -> Json:
    """Merges as Hydra does: a change inside a mapping keeps that mapping's other keys."""
    return plain(OmegaConf.merge(escape_interpolations(base), escape_interpolations(changes)))


def flatten(config: Json, prefix: str = "") -> Json:
    """The values by their dotted keys. An empty mapping counts as a value."""
    flat: Json = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def is_under(key: str, sections: Iterable[str]) -> bool:
    """Whether a dotted key is one of these keys, or lies below one."""
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def section_of(values: Json, key: str) -> tuple[Json, str]:
    """The dict that holds a dotted key, made if need be, and the key's last part."""
    *path, name = key.split(".")
    for part in path:
        values = values.setdefault(part, {})
    return values, name
