"""What a recognizer declares that it reads, and the means of withholding everything else from it."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.types import Json, Observation

STATES, ACTIONS, TIMES, LABELLED, SIMULATOR = "states", "actions", "times", "labelled episodes", "simulator"
EVERYTHING = (STATES, ACTIONS, TIMES, LABELLED, SIMULATOR)
"""The simulator is the means to play episodes. A map, its shortest paths and a planning task are given to all."""
_IN_A_VIEW = (STATES, ACTIONS, TIMES)  # Each is also the name of a field of `Observation`.

Reads = tuple[str, ...]
"""Some of `EVERYTHING`, in its order."""


def reads_member(recognizer: object) -> Any:
    """The member `reads`, or None. A user's subclass may read more than a built-in class, so it inherits none."""
    holders = recognizer, *type(recognizer).__mro__
    owner = next((holder for holder in holders if "reads" in getattr(holder, "__dict__", ())), None)
    if isinstance(owner, type) and _is_built_in(owner) and not _is_built_in(type(recognizer)):
        return None
    return getattr(recognizer, "reads", None)


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("gr_runner.")


def is_declaration(member: object) -> bool:
    """A class may have `reads` for another purpose. A misspelt declaration counts, so that it can be refused."""
    if callable(member):
        return list(inspect.signature(member).parameters) == ["context"]
    words = member if isinstance(member, list | tuple | set | frozenset) else [member]
    return any(isinstance(word, str) and did_you_mean(word, EVERYTHING) for word in words)


def checked_reads(declared: object, place: str) -> Reads:
    """None stands for everything. `place` names the declaration in an error."""
    if declared is None:
        return EVERYTHING
    advice = f"Give a list of some of {list(EVERYTHING)}."
    if not isinstance(declared, list | tuple | set | frozenset):
        raise ConfigError(f"{place} is {shortened(repr(declared))}, which is no list. {advice}")
    for word in declared:
        if not (isinstance(word, str) and word in EVERYTHING):
            hint = did_you_mean(str(word), EVERYTHING)
            raise ConfigError(f"{place} holds the unknown entry {shortened(repr(word))}. {advice}{hint}")
    return tuple(word for word in EVERYTHING if word in declared)


def undeclared(word: str, reads: Reads) -> ConfigError:
    return ConfigError(f"The recognizer asks for {word!r}, and declares reads={list(reads)}. Add {word!r} to `reads`.")


def limited_view(view: Observation, reads: Reads) -> Observation:
    """The view with None in place of the states, actions or times that are not among `reads`."""
    withheld: Json = {name: None for name in _IN_A_VIEW if name not in reads and getattr(view, name) is not None}
    return dataclasses.replace(view, **withheld) if withheld else view


def present(reads: Reads, view: Observation, has_labelled: bool, domain: Domain) -> list[str]:
    """Those of `reads` that a problem has. `view` is any of its views."""
    is_present = {LABELLED: has_labelled, SIMULATOR: domain.has_simulator()}
    is_present |= {name: getattr(view, name) is not None for name in _IN_A_VIEW}
    return [word for word in reads if is_present[word]]


class NoSimulator:
    """Stands in for a domain, and refuses to make its simulator. The domain's own methods may still make one."""

    def __init__(self, domain: Domain, reads: Reads) -> None:
        self._domain, self._reads = domain, reads

    def __getattr__(self, name: str) -> Any:
        return self._refuse if name in ("make", "build_simulator") else getattr(self._domain, name)

    def without_goals(self) -> "NoSimulator":
        return NoSimulator(self._domain.without_goals(), self._reads)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise undeclared(SIMULATOR, self._reads)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets `isinstance` answer as it does for the domain."""
        return type(self._domain)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return NoSimulator, (self._domain, self._reads)
