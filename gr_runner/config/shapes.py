"""Checks the sections and types that resolving a config relies on. The schema checks the rest afterwards."""

import errno
import os
from types import NoneType

from gr_runner.config.composing.overrides import GROUPS, PATH_KEYS
from gr_runner.errors import ConfigError, shortened
from gr_runner.types import Json

_SECTIONS = (
    *(group for group in GROUPS if group != "experiment"),
    *("train", "model", "guidance", "tracking", "data", "data.columns"),
    *("observe", "observe.own_modes", "assume", "pairs"),
)
_SECTIONS_IF_PRESENT = ("recognizer.agent.train", "recognizer.agent.params")
_TYPES: dict[str, tuple[type, ...]] = {
    "output_root": (str, int),
    "seed": (object,),  # `object` asks only that the key exists.
    "env.name": (str, int),
    "env.goals": (object,),
    "env.task": (object,),
    "rollout.env": (dict, str, NoneType),
    "recognizer.name": (str, int),
    "observe.modes": (list, str),
    "assume.noise": (dict, str, NoneType),
    "tracking.uri": (str, NoneType),
}
_ABSENT = object()


def check_shapes(values: Json) -> None:
    for key in (*_SECTIONS, *_SECTIONS_IF_PRESENT):
        value = _get(values, key)
        if not isinstance(value, dict) and not (value is _ABSENT and key in _SECTIONS_IF_PRESENT):
            shown = None if value is _ABSENT else value
            fix = f"`defaults: [override /{key}: {shortened(str(shown))}]`" if key in GROUPS else f"{key}.KEY=VALUE"
            raise ConfigError(f"{key}={shortened(repr(shown))}: {key} is a section of keys. Write {fix}.")
    for key, types in _TYPES.items():
        if (value := _get(values, key)) is _ABSENT:
            raise ConfigError(f"{key} is missing. Give it a value.")
        if not isinstance(value, types):
            raise ConfigError(
                f"{key}={shortened(repr(value))}: this is the wrong type of value. See docs/configuration.md."
            )
    for key in PATH_KEYS:
        _check_path(key, _get(values, key))


def _get(values: object, key: str) -> object:
    for part in key.split("."):
        values = values.get(part, _ABSENT) if isinstance(values, dict) else _ABSENT
    return values


def _check_path(key: str, value: object) -> None:
    if value is None or value is _ABSENT:
        return
    try:
        os.stat(str(value))
    except (OSError, ValueError) as error:
        if isinstance(value, dict | list) or getattr(error, "errno", errno.ENAMETOOLONG) == errno.ENAMETOOLONG:
            raise ConfigError(f"{key}={shortened(repr(value))} cannot be the name of a file. Give a path.") from None
