"""Finds the keys to which the user gave a value. Recipes and stored runs yield to those, and reports label by them."""

import re
from dataclasses import dataclass, field

from gr_runner.config.sections import flatten
from gr_runner.types import Json

_REFERENCE_TO_A_KEY = re.compile(r"\$\{[^:{}]*\}")


@dataclass
class StatedKeys:
    """Dotted keys, and the names of groups."""

    explicit: set[str] = field(default_factory=set)
    """Typed, in a pair, or in an experiment file."""
    recorded: set[str] = field(default_factory=set)
    """The explicit keys, without those that a file merely ties to another key, as with `${seed}`."""
    in_any_own_file: set[str] = field(default_factory=set)
    """The explicit keys, and those in the user's other files, such as an environment or a recipe."""


def keys_set_by(content: Json, with_references: bool = True) -> set[str]:
    """The keys in the content of a config file, and the groups that its `defaults` choose from."""
    entries = [key for entry in content.get("defaults") or () if isinstance(entry, dict) for key in entry]
    groups = {str(entry).split()[-1].partition("@")[0].lstrip("/") for entry in entries}  # As in `override /env`.
    values = flatten({key: value for key, value in content.items() if key != "defaults"})
    return groups | {
        key for key, value in values.items() if with_references or not _REFERENCE_TO_A_KEY.search(str(value))
    }
