"""What a training with `train.init_from` (the child) inherits from the saved model (the parent)."""

import math
import re

from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.hyperparameters import SavedHyperparameters
from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.spec import FIXED_BY_PARENT, StoredModel
from gr_runner.agents.store import entry
from gr_runner.agents.trainer_choice import PPO_TARGETS, obstacle_in_parameters
from gr_runner.agents.zoo import values as zoo
from gr_runner.config.algorithms import algorithm_class
from gr_runner.config.literals import brief
from gr_runner.config.params import clean_params
from gr_runner.config.schema import LearningSettings
from gr_runner.errors import ConfigError, ModelError
from gr_runner.storage.migrations.model_keys import changed_since_0_1, params_in_0_1
from gr_runner.types import Json

_PRINTED_CLASS = re.compile(r"<class '(.+)'>")


def as_parent(files: ModelFiles, child: LearningSettings, trusted: bool) -> StoredModel:
    """Describe the model as the parent of `child`, with the hyperparameters that the child inherits."""
    if files.weights.name == entry.TABLE_FILE:
        return StoredModel(files.key, str(files.weights), trusted)
    archive, algorithm = Archive(files.weights, trusted), child.algorithm
    constructor, saved = algorithm_class(algorithm.target), SavedHyperparameters(files, archive)
    inherited = {
        name: value
        for name, value in saved.values.items()
        if name in constructor.parameters and (name in FIXED_BY_PARENT or name not in algorithm.params)
    }
    try:
        inherited = clean_params(algorithm.name, algorithm.target, inherited)
    except ConfigError as error:
        raise ModelError(f"train.init_from: in {files.weights}, {error} Set that key yourself.") from None
    old = params_in_0_1(constructor, archive.data, saved.written_learning_rate(), saved.values.get("learning_rate"))
    keyed = changed_since_0_1(inherited, old, child, math.prod(archive.spaces()[1].shape or ()))
    obstacle = _obstacle_in_network(archive.data) if algorithm.target in PPO_TARGETS else None
    return StoredModel(files.key, str(files.weights), trusted, inherited, keyed, obstacle)


def _obstacle_in_network(saved: Json) -> str | None:
    """What keeps a child of this PPO from the fast trainer. SB3 saves each class's name, so no pickle is read."""
    arguments = {
        name: found[1] if (found := _PRINTED_CLASS.fullmatch(str(value))) else value
        for name, value in (saved.get("policy_kwargs") or {}).items()
    }
    module = saved["policy_class"].get("__module__")
    policy = None if module == "stable_baselines3.common.policies" else str(module)
    return obstacle_in_parameters({"policy": policy, "policy_kwargs": arguments})


def differences_from_parent(files: ModelFiles, child: LearningSettings, trusted: bool, typed: set[str]) -> list[str]:
    """Warnings of how the child's training differs from its parent's, apart from the keys that the user `typed`."""
    if files.weights.name == entry.TABLE_FILE:
        return []
    archive, params = Archive(files.weights, trusted), child.algorithm.params
    saved, notes = SavedHyperparameters(files, archive), []
    for name, value in params.items():
        key, parent_value = f"algorithm.params.{name}", saved.values.get(name, value)
        is_typed = any(f"{other}.".startswith(f"{key}.") for other in typed)
        if parent_value != value and not is_typed and name not in (*FIXED_BY_PARENT, "learning_starts"):
            notes.append(f"{key} is {brief(value)} here, and was {brief(parent_value)}. To inherit it, add '~{key}'.")
    notes += [
        f"The parent's {name} is saved as code, and cannot be inherited. Set algorithm.params.{name}."
        for name in saved.unreadable
        if name not in params
    ]
    hindsight, scaled_rewards = _used_hindsight_and_scaled_rewards(files, archive)
    if hindsight and not child.train.her.strategy and "train.her.strategy" not in typed:
        notes.append("The parent was trained with HER, which is off here. To keep it, add train.her.strategy=future.")
    if scaled_rewards and not child.train.normalize.rewards and "train.normalize.rewards" not in typed:
        notes.append("The parent's rewards were normalised. To keep that, add train.normalize.rewards=true.")
    return notes


def _used_hindsight_and_scaled_rewards(files: ModelFiles, archive: Archive) -> tuple[bool, bool]:
    if files.manifest is not None:
        train = files.manifest["spec"]["train"]
        return train["her"]["strategy"] is not None, train["normalize"]["rewards"]
    hindsight = "n_sampled_goal" in (archive.data.get("replay_buffer_kwargs") or {})
    return hindsight, zoo.normalization(files.zoo_config.get("normalize"))["norm_reward"]
