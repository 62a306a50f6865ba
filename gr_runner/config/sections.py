"""Configs as plain nested dicts."""

import re
from typing import Any, cast

from omegaconf import Container, Node, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.types import Json


def plain(config: Container, resolve: bool = True) -> Json:
    return cast(Json, _plain(config, resolve))


def _plain(node: Node, resolve: bool) -> object:
    """As `OmegaConf.to_container`, which is several times slower."""
    content = node._value()
    if isinstance(content, dict):
        return {key: _plain(child, resolve) for key, child in content.items()}
    if isinstance(content, list):
        return [_plain(child, resolve) for child in content]
    if not (resolve and isinstance(content, str) and "${" in content):
        return content
    try:
        resolved = node._maybe_dereference_node(throw_on_resolution_failure=True)
    except OmegaConfBaseException:
        OmegaConf.to_container(node._get_parent(), resolve=True)  # Raises it again, naming the key.
        raise
    assert resolved is not None
    return _plain(resolved, resolve) if isinstance(resolved, Container) else resolved._value()


def inert(value: Any) -> Any:
    """Values that were resolved once, made safe to put into a DictConfig: their `${...}` is now mere text."""
    if isinstance(value, dict):
        return {key: inert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [inert(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", value)
    return value


def merged(base: Json, changes: Json) -> Json:
    """As Hydra merges: a change inside a mapping keeps that mapping's other keys."""
    return plain(OmegaConf.merge(inert(base), inert(changes)))


def flatten(config: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def section_of(values: Json, key: str) -> tuple[Json, str]:
    """The dict that holds a dotted key, made if need be, and the key's last part."""
    *path, name = key.split(".")
    for part in path:
        values = values.setdefault(part, {})
    return values, name
