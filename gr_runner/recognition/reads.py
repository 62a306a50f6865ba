"""What a recognizer declares that it reads, and the means of withholding everything else from it."""

import dataclasses
import functools
import inspect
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


def guarded_domain(domain: Domain, reads: Reads, recognizer: object) -> Domain:
    """For a user's recognizer that does not declare the simulator, a copy of the domain whose `make` raises an error.

    A built-in recognizer gets the domain itself, whose other methods may need a simulator of their own.
    """
    if SIMULATOR in reads or _is_built_in(type(recognizer)):
        return domain
    return domain.model_copy(update={"make": functools.partial(_refuse_to_make, reads)})


def _refuse_to_make(reads: Reads, render: bool = False) -> NoReturn:
    raise undeclared(SIMULATOR, reads)
