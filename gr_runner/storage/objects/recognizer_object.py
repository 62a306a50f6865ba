"""Makes the user's object look like a class in a file, so that configs, plans and records need no case of their own.

Its config names a target such as `Heading_vVERSION_DIGEST.Heading`. In the process that got the object and in its
workers, that module is a stand-in which returns copies of the object. Any other process imports the saved source.
DIGEST changes with anything that the object holds or uses. VERSION is the same for objects that differ only in their
keys, which are the constructor arguments that a config can hold, provided that the constructor alone gives the object.
"""

import contextlib
import inspect
import math
import pickle
import re
import sys
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import numpy as np

from gr_runner.config.base import Settings
from gr_runner.config.sections import escape_interpolations
from gr_runner.errors import UserError, describe
from gr_runner.storage.objects.constructing import (
    arguments_of,
    construct,
    parameters_of,
    stored_arguments,
    with_arguments,
)
from gr_runner.storage.objects.copying import pickled
from gr_runner.storage.objects.fingerprint import fingerprint
from gr_runner.storage.objects.rebuilding import difference
from gr_runner.storage.objects.source import SourceWriter
from gr_runner.tools import secrets
from gr_runner.types import Json

_FUTURE = "from __future__ import annotations\n"
_RESERVED_KEYS = ("name", "agent", "files")
"""These mean something to the runner, so a constructor argument of such a name is no config key."""


@dataclass(frozen=True)
class RecognizerObject:
    """An object as it was when it was passed.

    Attributes:
        builder: The name in `source` of the class, or of a function that returns the object.
        keys: The constructor arguments that a config can hold.
        parameters: The names of all arguments that a config may set.
        warning: Why `source` cannot build the object, if so.
    """

    name: str
    module: str
    builder: str
    keys: Json
    parameters: list[str]
    source: str
    warning: str | None
    pickle: bytes = field(repr=False)

    @classmethod
    def of(cls, name: str, instance: object) -> "RecognizerObject":
        kind = type(instance)
        try:
            copy, digest = pickle.loads(pickled(instance)), fingerprint(instance)
        except Exception as error:
            raise UserError(
                f"This {kind.__name__} cannot be copied ({describe(error)}). If the object, or a variable or module "
                "of yours that it uses, holds such a thing as an open file or a lock, create that in `learn_domain`."
            ) from None
        arguments, parameters = arguments_of(copy), parameters_of(kind)
        defaults = {name: each.default for name, each in parameters_of(type(copy)).items()}
        is_as_constructed = False
        with contextlib.suppress(Exception):
            is_as_constructed = fingerprint(construct(type(copy), arguments)) == fingerprint(copy)
        known = (defaults | arguments) if is_as_constructed else arguments
        keys = {name: value for name, value in known.items() if _is_plain(value) and name not in _RESERVED_KEYS}
        # Any other argument that is not the default, such as an array, is written into the source.
        fixed = {name: value for name, value in arguments.items() if name not in keys and value is not defaults[name]}
        # Objects that differ only in their keys are one version, as a class in a file is.
        version = fingerprint((type(copy), fixed)) if is_as_constructed else digest

        writer = SourceWriter()
        # The runner passes its own keys, such as `name`, to a class that takes them. A function in between stops that.
        needs_builder = issubclass(kind, Settings) or not parameters.keys().isdisjoint(_RESERVED_KEYS)
        source, builder = writer.module(kind, {name: stored_arguments(instance)[name] for name in fixed}, needs_builder)
        obstacles = [] if is_as_constructed else ["it holds state that its constructor does not give"]
        obstacles += writer.obstacles
        # Without a known obstacle, the source is run, and what it builds is compared with the object.
        obstacle = ", and ".join(obstacles[:2]) or difference(source, builder, keys, digest)
        warning = obstacle and (
            f"This {kind.__name__} cannot be rebuilt from its saved source: {obstacle}. So `gr-runner reproduce` and a "
            "bundle cannot repeat the run; gr_runner.run with the same object can. To change that, define the class in "
            "a cell or a file, keep each constructor argument in an attribute of its name, and fit or load any model "
            "in `learn_domain`."
        )
        if warning:  # Importing the source then fails at once, but people can still read the class in it.
            refusal = f"from gr_runner import UserError\n\nraise UserError({warning!r})\n\n"
            source = refusal + source.removeprefix(_FUTURE)
        keys = {name: value.item() if isinstance(value, np.generic) else value for name, value in keys.items()}
        settable = [name for name in parameters if name not in _RESERVED_KEYS]
        stem = re.sub(r"^\d|\W", "_", kind.__name__, flags=re.ASCII)
        module = f"{stem}_v{version[:8]}_{fingerprint((digest, source))[:8]}"
        return cls(name, module, builder, keys, settable, source, warning, pickled(instance, module))

    @property
    def option(self) -> Json:
        """What a YAML file for the object would hold, in the config group `recognizer`."""
        values = {"name": self.name, "_target_": f"{self.module}.{self.builder}", **self.keys}
        return dict(secrets.concealed(escape_interpolations(values), "recognizer"))

    def register(self) -> None:
        """Puts the stand-in into `sys.modules`. Its name follows from its content, so it is never out of date."""
        sys.modules[self.module] = module = module_from_spec(ModuleSpec(self.module, None))
        setattr(module, self.builder, self)  # Hydra calls this record in place of the class.
        vars(module)["passed_object"] = self  # For `user_code.passed_object`.

    def __setstate__(self, state: Json) -> None:
        """A worker that is sent the object can then build what a config names."""
        vars(self).update(state)
        self.register()

    @property
    def __signature__(self) -> inspect.Signature:
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature([inspect.Parameter(name, keyword, default=None) for name in self.parameters])

    def __call__(self, **values: object) -> object:
        changes = {name: value for name, value in values.items() if name not in self.keys or value != self.keys[name]}
        return with_arguments(pickle.loads(self.pickle), changes)


def _is_plain(value: object) -> bool:
    """Whether a config gives this value back unchanged."""
    if type(value) is list:
        return all(_is_plain(item) and not isinstance(item, np.generic) for item in value)
    return math.isfinite(value) if isinstance(value, float) else type(value) in (type(None), bool, int, np.int64, str)
