"""Settles `train.fast_ppo` before any work, so that a record says which trainer made its PPO agents."""

import copy
import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.checks.fast_ppo import PPO_TARGETS, obstacle_in_parameters, obstacle_in_spaces
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.spec import ModelSpec, StoredModel
from gr_runner.errors import ConfigError
from gr_runner.recognition.setup import Scene, Setup
from gr_runner.tools import console
from gr_runner.types import Json, canonical

_PRINTED_CLASS = re.compile(r"<class '(.+)'>")
_SB3_POLICIES = "stable_baselines3.common.policies"


class Pinned(NamedTuple):
    values: Json
    changes_models: bool
    """Whether the specs that were planned are not those of `values`."""
    notes: list[str]


def pin_trainers(
    values: Json,
    actors: Sequence[ModelSpec],
    recognizers: Sequence[ModelSpec],
    scene: Scene,
    cache: ModelCache,
    has_finished: Callable[[Json, list[str]], bool],
) -> Pinned:
    """`has_finished` says whether `skip_finished` would skip a config with these actor's models."""
    pinned, notes = copy.deepcopy(values), []
    halves = {"train": (pinned, actors)}
    if agent := _agent_of(pinned["recognizer"]):
        halves["recognizer.agent.train"] = (agent, recognizers)
    open_keys = [key for key, (learning, _) in halves.items() if learning["train"]["fast_ppo"] is None]
    for key, (learning, specs) in halves.items():
        if specs or key != "train":
            notes += _pin(learning, key, specs, scene, cache)
        elif key in open_keys:  # With data.path, it is how the stored episodes were made.
            learning["train"]["fast_ppo"] = False

    if free := [halves[key][0]["train"] for key in open_keys if halves[key][0]["train"]["fast_ppo"]]:
        # A finished job may have outlived its models.
        as_fast = has_finished(pinned, _keys(actors, pinned["train"]["fast_ppo"], cache))
        _set(free, fast=False)
        if as_fast or not has_finished(pinned, _keys(actors, pinned["train"]["fast_ppo"], cache)):
            _set(free, fast=True)

    changed = any(_goes_stock(learning, specs) for learning, specs in halves.values())
    return Pinned(pinned, changed, notes)


def with_pinned_trainer(setup: Setup) -> Setup:
    """For a recognizer that is prepared outside a run."""
    if not isinstance(setup.recognizer, dict) or not (
        agent := _agent_of(recognizer := copy.deepcopy(setup.recognizer))
    ):
        return setup
    is_ppo = agent["algorithm"]["_target_"] in PPO_TARGETS
    can_plan = is_ppo and len(canonical(setup.candidates.goals)) > 1
    specs = setup.consult(setup.build(), setup.context()) if can_plan else []
    for note in _pin(agent, "recognizer.agent.train", specs, setup.scene, setup.cache):
        console.warn(note)
    return dataclasses.replace(setup, recognizer=recognizer)


def _agent_of(recognizer: Json) -> Json | None:
    """The settings of its own agents, unless they are from before the key."""
    agent = recognizer.get("agent")
    return agent if isinstance(agent, dict) and "fast_ppo" in agent.get("train", {}) else None


def _pin(learning: Json, key: str, specs: Sequence[ModelSpec], scene: Scene, cache: ModelCache) -> list[str]:
    """One trainer for all of `specs`. Returns what the user should be told."""
    train = learning["train"]
    is_open = train["fast_ppo"] is None
    if not specs:  # A recognizer need not announce its agents.
        train["fast_ppo"] = train["fast_ppo"] is not False and learning["algorithm"]["_target_"] in PPO_TARGETS
        return []
    train["fast_ppo"] = all(spec.is_fast_ppo for spec in specs) and _is_covered(specs[0], scene)
    if is_open and train["fast_ppo"] and any(_only_stock_is_stored(spec, cache) for spec in specs):
        train["fast_ppo"] = False
        return [
            f"The cache holds PPO agents of this job that stock SB3 trained, so it goes on with {key}.fast_ppo=false. "
            f"To train new ones with the fast trainer, set {key}.fast_ppo=true."
        ]
    return []


def _is_covered(spec: ModelSpec, scene: Scene) -> bool:
    """By what a spec does not hold: the spaces, and a parent's network."""
    if scene.action_space is None or obstacle_in_spaces(scene.observation_space, scene.action_space):
        return False
    try:
        return spec.parent is None or obstacle_in_parameters(_network_of(spec.parent)) is None
    except ConfigError:  # It names a class that these libraries lack.
        return False


def _network_of(parent: StoredModel) -> Json:
    """As parameters. SB3 prints each class beside its pickle, which so need not be read."""
    data = Archive(Path(parent.path), trusted=False).data
    arguments = {
        name: found[1] if (found := _PRINTED_CLASS.fullmatch(str(value))) else value
        for name, value in (data.get("policy_kwargs") or {}).items()
    }
    module = data["policy_class"].get("__module__")
    return {"policy": None if module == _SB3_POLICIES else str(module), "policy_kwargs": arguments}


def _only_stock_is_stored(spec: ModelSpec, cache: ModelCache) -> bool:
    stock = cache.settled(spec.with_stock_ppo())
    return not cache.has(spec.key) and (cache.has(stock.key) or cache.can_resume(stock.key))


def _keys(specs: Sequence[ModelSpec], fast: bool, cache: ModelCache) -> list[str]:
    return list(dict.fromkeys(spec.key if fast else cache.settled(spec.with_stock_ppo()).key for spec in specs))


def _set(sections: list[Json], fast: bool) -> None:
    for train in sections:
        train["fast_ppo"] = fast


def _goes_stock(learning: Json, specs: Sequence[ModelSpec]) -> bool:
    return not learning["train"]["fast_ppo"] and any(spec.is_fast_ppo for spec in specs)
