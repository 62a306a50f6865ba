"""Reads an object's constructor arguments from its attributes, and gives the object with other arguments."""

import contextlib
import inspect
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gr_runner.errors import ConfigError, describe
from gr_runner.storage.objects.fingerprint import fingerprint
from gr_runner.tools import console


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(kind).parameters
    except ValueError:  # Some classes that are built into Python have no signature.
        return {}
    return {name: each for name, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def stored_arguments(instance: object) -> dict[str, Any]:
    """The arguments that the object keeps under their own names, with or without a leading underscore."""
    names = parameters_of(type(instance))
    return {name: getattr(instance, at) for name in names for at in (f"_{name}", name) if hasattr(instance, at)}


def arguments_of(instance: object) -> dict[str, Any]:
    """The stored arguments, except those that the constructor changes, as in `self.angle = radians(angle)`."""
    stored = stored_arguments(instance)
    try:
        again = stored_arguments(construct(type(instance), stored))
    except Exception:
        return {}
    return {name: value for name, value in stored.items() if fingerprint(value) == fingerprint(again.get(name))}


def construct(make: Callable[..., object], arguments: Mapping[str, Any]) -> Any:
    """Leaves the global random generators as they were, so two calls draw the same initial weights."""
    with contextlib.ExitStack() as restore, console.silenced():
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        return make(**arguments)


def with_arguments(instance: Any, changes: Mapping[str, Any]) -> Any:
    """The object as if it had been constructed with these arguments. `instance` may be changed and returned.

    What it has gained since its construction, such as a fitted model, is kept if the arguments have no part in it.
    """
    if not changes:
        return instance
    kind, arguments = type(instance), arguments_of(instance)
    refusal = f"recognizer.{next(iter(changes))} cannot be set on this {kind.__name__}"
    try:
        before, after = construct(kind, arguments), construct(kind, {**arguments, **changes})
    except Exception as error:
        raise ConfigError(
            f"{refusal}, since its constructor failed ({describe(error)}). "
            "Check the value, and keep each argument in an attribute of the same name."
        ) from None
    if fingerprint(before) == fingerprint(instance):
        return after
    own, old, new = map(_attribute_digests, (instance, before, after))
    affected = [name for name in old | new if old.get(name) != new.get(name)]
    clashes = [name for name in affected if own.get(name) != old.get(name) or name not in new]
    if clashes or not own:  # An object with `__slots__` lists no attributes.
        raise ConfigError(
            f"{refusal}: that would discard what it holds{f' in `{clashes[0]}`' if clashes else ''}. "
            "Make an object for each value, and pass them as a list."
        )
    vars(instance).update({name: vars(after)[name] for name in affected})
    return instance


def _attribute_digests(instance: object) -> dict[str, str]:
    return {name: fingerprint(value) for name, value in getattr(instance, "__dict__", {}).items()}
