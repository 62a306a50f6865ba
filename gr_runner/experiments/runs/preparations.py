"""Jobs of a sweep that tell a built-in recognizer the same, and differ only in their episodes, prepare it once."""

import contextlib
import dataclasses
import io
import pickle
from pathlib import Path
from typing import cast

from gr_runner.agents.cache import ModelCache
from gr_runner.envs.domain import describe_domain
from gr_runner.envs.spaces import space_to_json
from gr_runner.experiments.runs.plan import Plan
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, replacing

WORTH_KEEPING_SECONDS = 0.3

_MOST_BYTES = 2**26
_THE_CACHE = "the model cache"


def can_share(plan: Plan) -> bool:
    """A user's code may draw on anything. Ours is known to depend on nothing but what `_key` holds."""
    is_built_in = plan.settings.recognizer["_target_"].startswith("gr_runner.")
    return is_built_in and not plan.own_sources and plan.training is None and plan.folds is None


def prepared_once(setup: RecognizerPlan, folder: Path) -> PreparedRecognizer:
    """`folder` is new for each sweep, so all that is unpickled from it was written by this sweep's jobs."""
    path = folder / f"{_key(setup)}.pickle"
    if path.is_file():
        console.say("Recognizer: as another job of this sweep prepared it.")
        return _loaded(path, setup)
    prepared = setup.prepare()
    if sum(prepared.seconds.values()) >= WORTH_KEEPING_SECONDS:
        # Where it cannot be kept, as with the distance fields of a map, each job prepares its own.
        with contextlib.suppress(OSError, pickle.PicklingError, AttributeError, TypeError):
            _keep(prepared, path)
    return prepared


def _key(setup: RecognizerPlan) -> str:
    context, candidates = setup.context(), setup.candidates
    spaces = [None if space is None else space_to_json(space) for space in (context.state_space, context.action_space)]
    told = [setup.assumed_noise, context.observe.model_dump(), context.actions_recorded, context.versions]
    told.append(context.max_attempts)
    prior = None if candidates.prior is None else candidates.prior.tolist()
    return json_digest([setup.recognizer, describe_domain(context.domain), spaces, told, candidates.goals, prior])


def _keep(prepared: PreparedRecognizer, path: Path) -> None:
    _Pickler(content := io.BytesIO()).dump(prepared)
    if content.tell() <= _MOST_BYTES:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(content.getbuffer())


def _loaded(path: Path, setup: RecognizerPlan) -> PreparedRecognizer:
    with path.open("rb") as file:
        prepared = cast(PreparedRecognizer, _Unpickler(file, setup.cache).load())
    context = prepared.context
    context.actor_keys = setup.facts.actor_keys
    context.used_models = {key: dataclasses.replace(used, source="cache") for key, used in context.used_models.items()}
    return prepared


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return _THE_CACHE if isinstance(value, ModelCache) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, cache: ModelCache) -> None:
        super().__init__(file)
        self._cache = cache

    def persistent_load(self, name: object) -> ModelCache:
        return self._cache
