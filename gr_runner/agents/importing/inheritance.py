"""What `train.init_from` lends to a training, worked out before it starts."""

import math

from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.hyperparameters import Hyperparameters
from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.spec import FIXED_BY_PARENT, StoredModel
from gr_runner.agents.store import entry
from gr_runner.agents.zoo.values import zoo_normalization
from gr_runner.config.algorithms import AlgorithmClass, algorithm_class
from gr_runner.config.literals import brief
from gr_runner.config.params import clean_params, is_episodic, linear_start
from gr_runner.config.schema import LearningSettings, TrainSettings
from gr_runner.errors import ConfigError, ModelError
from gr_runner.types import Json

_LENT_BY_FIRST_RELEASE = (
    *("gamma", "tau", "batch_size", "buffer_size", "learning_starts", "gradient_steps", "target_update_interval"),
    *("policy_delay", "target_policy_noise", "target_noise_clip", "top_quantiles_to_drop_per_net"),
    *("n_steps", "n_epochs", "gae_lambda", "ent_coef", "vf_coef", "use_sde", "sde_sample_freq"),
    *("exploration_fraction", "exploration_final_eps"),
)


def as_parent(files: ModelFiles, child: LearningSettings, trusted: bool) -> StoredModel:
    if files.weights.name == entry.TABLE_FILE:
        return StoredModel(files.key, str(files.weights), trusted)
    archive, algorithm = Archive(files.weights, trusted), child.algorithm
    constructor, saved = algorithm_class(algorithm.target), Hyperparameters(files, archive)
    lent = {
        name: value
        for name, value in saved.values.items()
        if name in constructor.parameters and (name in FIXED_BY_PARENT or name not in algorithm.params)
    }
    try:
        lent = clean_params(algorithm.name, algorithm.target, lent)
    except ConfigError as error:
        raise ModelError(f"train.init_from: in {files.weights}, {error} Set that key yourself.") from None
    before = _as_first_released(archive, saved, constructor)
    corrections = {name: value for name, value in lent.items() if not _equivalent(name, value, before, archive)}
    if "buffer_size" in corrections and not _fills(before["buffer_size"], child.train, {**lent, **algorithm.params}):
        del corrections["buffer_size"]
    return StoredModel(files.key, str(files.weights), trusted, lent, corrections)


def _as_first_released(archive: Archive, saved: Hyperparameters, constructor: AlgorithmClass) -> Json:
    """The values that a child of this model got in the first release, where its config left them open."""
    if constructor.takes_others:
        return constructor.defaults
    data = archive.data
    plain = {name: data[name] for name in _LENT_BY_FIRST_RELEASE if isinstance(data.get(name), int | float | str)}
    # For want of a stated rate it took the optimiser's last, which is right for a constant one.
    rate = saved.values.get("learning_rate")
    stated = saved.stated_learning_rate() or (rate if linear_start(rate) is None else None)
    return {**constructor.defaults, **plain, "learning_rate": stated}


def _equivalent(name: str, value: object, before: Json, archive: Archive) -> bool:
    if name == "target_entropy" and before[name] == "auto":
        return value in ("auto", -math.prod(archive.spaces()[1].shape or ()))
    if name == "use_rms_prop" and value:  # The optimiser comes with the policy's arguments.
        return True
    return value == before[name] or (linear_start(value) or math.nan) == linear_start(before[name])


def _fills(buffer_size: int, train: TrainSettings, params: Json) -> bool:
    """The size of a buffer that never fills has no effect on the weights."""
    train_freq = params.get("train_freq", 1)
    if is_episodic(train_freq):
        return True  # Perhaps: the last rollout may be of any length.
    steps = train_freq[0] if isinstance(train_freq, list) else train_freq
    return bool(buffer_size < train.timesteps + (steps + 1) * train.n_envs)


def differences_from_parent(files: ModelFiles, child: LearningSettings, trusted: bool, typed: set[str]) -> list[str]:
    """How the child's training will differ from its parent's, other than by the keys that the user `typed`."""
    if files.weights.name == entry.TABLE_FILE:
        return []
    archive, params = Archive(files.weights, trusted), child.algorithm.params
    saved, notes = Hyperparameters(files, archive), []
    for name, value in params.items():
        key, own = f"algorithm.params.{name}", saved.values.get(name, value)
        is_typed = any(f"{other}.".startswith(f"{key}.") for other in typed)
        if own != value and not is_typed and name not in (*FIXED_BY_PARENT, "learning_starts"):
            notes.append(f"{key} is {brief(value)} here, and was {brief(own)}. To inherit it, add '~{key}'.")
    notes += [
        f"Its {name} is saved as code, and cannot be inherited. Set algorithm.params.{name}."
        for name in saved.unreadable
        if name not in params
    ]
    hindsight, scaled_rewards = _used_hindsight_and_scaled_rewards(files, archive)
    if hindsight and not child.train.her.strategy and "train.her.strategy" not in typed:
        notes.append("It was trained with HER, which is off here. To keep it, add train.her.strategy=future.")
    if scaled_rewards and not child.train.normalize.rewards and "train.normalize.rewards" not in typed:
        notes.append(
            "Its rewards were normalised, and here they are raw. To keep that, add train.normalize.rewards=true."
        )
    return notes


def _used_hindsight_and_scaled_rewards(files: ModelFiles, archive: Archive) -> tuple[bool, bool]:
    if files.manifest is not None:
        train = files.manifest["spec"]["train"]
        return train["her"]["strategy"] is not None, train["normalize"]["rewards"]
    hindsight = "n_sampled_goal" in (archive.data.get("replay_buffer_kwargs") or {})
    return hindsight, zoo_normalization(files.zoo_config.get("normalize"))["norm_reward"]
