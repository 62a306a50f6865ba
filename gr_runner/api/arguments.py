"""Turning the arguments that the API's functions share into a composer, a config or a gate."""

import contextlib
import copy
import dataclasses
import os
import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import EVERY_RECOGNIZER, key_of, parsed_override
from gr_runner.config.job import JobConfig
from gr_runner.errors import UserError
from gr_runner.experiments.resolving import resolve
from gr_runner.recognition.agent_recognizer import NEEDS_A_FILE, AgentRecognizer
from gr_runner.recognition.base import Recognizer
from gr_runner.storage.objects.constructing import with_arguments
from gr_runner.storage.objects.copying import pickled
from gr_runner.storage.objects.fingerprint import fingerprint
from gr_runner.storage.objects.recognizer_object import RecognizerObject
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate
from gr_runner.tools import console
from gr_runner.tools.files import slug
from gr_runner.tools.progress import one_line_in_notebook

AnyPath = str | os.PathLike[str]
Recognizers = Recognizer | Sequence[Recognizer] | Mapping[str, Recognizer]


def api_call(quiet: bool) -> contextlib.AbstractContextManager[None]:
    """Surrounds a function that does long work."""
    return console.quiet(True) if quiet else one_line_in_notebook()


def as_list(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str):
        raise UserError(f"The overrides are one string. Give a list of overrides, such as {overrides.split()!r}.")
    return list(overrides)


def default_store() -> Store:
    """The MLflow store in which run ids are looked up."""
    return Store(Path("outputs").absolute(), os.environ.get("MLFLOW_TRACKING_URI"))


def gate_of(config_dir: AnyPath | None, trust_code: bool) -> Gate:
    return Gate(Composer.of(config_dir).config_dir, trust_code)


def job_of(overrides: Sequence[str], config_dir: AnyPath | None, trust_code: bool = False) -> JobConfig:
    composer = Composer.of(config_dir, trust_code)
    return resolve(composer, composer.compose_typed(as_list(overrides)))


def composer_of(config_dir: AnyPath | None, trust_code: bool, recognizer: Recognizers | None) -> Composer:
    """A composer that has each of the user's objects as one more option of the group `recognizer`."""
    composer, objects = Composer.of(config_dir, trust_code), dict[str, RecognizerObject]()
    for name, instance in _by_name(recognizer).items():
        option = slug(name)
        if not option[0].isalpha() or not isinstance(parsed_override(f"recognizer={option}").value(), str):
            option = f"object_{len(objects) + 1}"  # Hydra would read the name as a number or the like.
        if option in (*composer.options("recognizer"), EVERY_RECOGNIZER, *objects):
            raise UserError(f"Another recognizer is called {option}. Name yours, as in recognizer={{'mine': ...}}.")
        objects[option] = RecognizerObject.of(name, instance)
        objects[option].register()
    return dataclasses.replace(composer.afresh(), objects=objects)


def with_objects(composer: Composer, overrides: Sequence[str], multirun: bool) -> list[str]:
    """The overrides with the composer's objects chosen. In a sweep, they join the recognizers that are named."""
    overrides = as_list(overrides)
    if not composer.objects:
        return overrides
    others = [each for each in overrides if key_of(each).strip() != "recognizer"]
    named = [each.partition("=")[2] for each in overrides if each not in others][-1:]
    if multirun and not named and "experiment" in map(key_of, others):
        hydra = composer.compose(composer.rewrite(others, multirun=True), RunMode.MULTIRUN).hydra
        named = [str((hydra.sweeper.params or {}).get("recognizer", hydra.runtime.choices["recognizer"]))]
    listed = [name.strip() for text in named for name in re.sub(r"^choice\((.*)\)$", r"\1", text).split(",")]
    options = list(dict.fromkeys([*(listed if listed != ["none"] else []), *composer.objects]))
    if len(options) > 1 and not multirun:
        raise UserError(f"This call takes one recognizer, and got {', '.join(options)}. Compare them with `sweep`.")
    return [*others, f"recognizer={','.join(options)}"]


def with_values(recognizer: Recognizer, values: Mapping[str, object]) -> Any:
    """A copy of the object with other constructor arguments, as `recognizer.KEY=VALUE` gives it."""
    exact = with_arguments(pickle.loads(pickled(recognizer)), values)
    with contextlib.suppress(Exception):  # Only a deep copy keeps the user's very class, for `isinstance`.
        if fingerprint(plain := with_arguments(copy.deepcopy(recognizer), values)) == fingerprint(exact):
            return plain
    return exact


def refuse_class(given: object) -> None:
    if isinstance(given, type):
        fix = NEEDS_A_FILE if issubclass(given, AgentRecognizer) else f"Write {given.__name__}()."
        raise UserError(f"recognizer= takes an object, and got a class. {fix}")


def _by_name(given: Any) -> dict[str, object]:
    """An object is named after its class. Several of one class are numbered, as in `Heading_1` and `Heading_2`."""
    if given is None:
        return {}
    is_several = isinstance(given, list | tuple | Mapping) and not hasattr(given, "score")
    objects = list(given.values() if isinstance(given, Mapping) else given) if is_several else [given]
    for each in objects or [given]:
        refuse_class(each)
        if missing := [name for name in ("learn_domain", "adapt", "score") if not callable(getattr(each, name, None))]:
            raise UserError(
                f"recognizer= got an object of the class {type(each).__name__}, which has no method `{missing[0]}`. "
                'See docs/extending.md. A built-in recognizer goes among the overrides, as in "recognizer=bayes".'
            )
    if is_several and isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    names = [type(each).__name__ for each in objects]
    return {
        f"{name}_{names[: place + 1].count(name)}" if names.count(name) > 1 else name: objects[place]
        for place, name in enumerate(names)
    }
