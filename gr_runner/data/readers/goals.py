"""The goals that imported episodes choose among, and how a name in a user's file is matched to one of them."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gr_runner.errors import did_you_mean
from gr_runner.types import Goal, goal_label

INVISIBLE = "[\u200b\u200e\u200f\u2060]"
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MOST_LISTED = 5


@dataclass(frozen=True)
class ReferenceFrame:
    """The coordinates of a table of goals. Tracks are converted to them, so `data.path` and `data.train` agree."""

    unit: str = ""
    """Empty where the header names none."""
    centre: tuple[float, float] | None = None
    """For goals in degrees, the longitude and the latitude that become the origin."""
    largest: float | None = None
    """The largest coordinate of a goal."""
    may_be_thousands: bool = False
    """Whether all coordinates were written like 2.100, which might also mean 2100."""


@dataclass(frozen=True)
class Goals:
    """`names` has all of the goals or none. `notes` say what was changed or assumed in reading them."""

    goals: list[Goal]
    names: Mapping[Goal, str]
    notes: list[str] = field(default_factory=list)
    frame: ReferenceFrame = ReferenceFrame()

    def label(self, goal: Goal) -> str:
        return self.names.get(goal) or goal_label(goal)

    def by_name(self) -> dict[str, Goal] | list[Goal]:
        """As `EpisodeSchema` takes them: a list, if they have no names."""
        return {self.names[goal]: goal for goal in self.goals} if self.names else self.goals

    def find(self, text: str) -> Goal:
        """The goal of this name, or None. A goal without a name goes by its label, such as [5, 5]."""
        if not self.names:
            return self._by_text.get(_bare(f"{_value(text):g}" if is_number(text) else text))
        if folded(text) in self._by_text or not is_number(text):
            return self._by_text.get(folded(text))
        # A spreadsheet saves the room 2.10 as 2.1, and pandas saves 7 as 7.0. But 007 is not 7.
        equal = [goal for goal in self._by_value.get(_value(text), ()) if not (text + self.names[goal]).isdigit()]
        return equal[0] if len(equal) == 1 else None

    def describe_unknown(self, text: str) -> str:
        if not self.names:
            return f"no goal is named {text!r}: the goals have no names. Give data.goals with the header goal,x,y."
        names = [self.names[goal] for goal in self.goals]
        advice = "" if text.isascii() else " If a name is garbled, save both files as UTF-8."
        return f"no goal is named {text!r}.{did_you_mean(text, names)} The goals: {listed(names)}.{advice}"

    @functools.cached_property
    def _by_text(self) -> dict[str, Goal]:
        return {folded(self.names[goal]) if self.names else _bare(goal_label(goal)): goal for goal in self.goals}

    @functools.cached_property
    def _by_value(self) -> dict[float, list[Goal]]:
        numbered: dict[float, list[Goal]] = {}
        for goal, name in self.names.items():
            if is_number(name):
                numbered.setdefault(_value(name), []).append(goal)
        return numbered


def folded(text: str) -> str:
    """A key for comparing names, which ignores letter case, spacing, and how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", re.sub(INVISIBLE, "", text)).casefold().split())


def spelling_key(name: str) -> str:
    """Names in an event log that share this key are spellings of one name, unless they are codes."""
    return folded(name).removesuffix(".")


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more


def _value(number: str) -> float:
    return float(number.replace(",", ".").replace("−", "-"))


def _bare(label: str) -> str:
    return "".join(label.strip("[]()").split())
