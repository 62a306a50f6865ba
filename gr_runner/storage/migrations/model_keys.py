"""Keeps the models that release 0.1 trained wrongly from being served to a new run.

A child is a model that is trained further from a parent. Release 0.1 dropped or misread some of the hyperparameters
that a child inherits. Exactly those are part of a child's cache key, so a child of 0.1 is reused only if the same
config would still give its weights.
"""

import math

from gr_runner.config.algorithms import AlgorithmClass
from gr_runner.config.params import is_episodic, linear_start
from gr_runner.config.schema import LearningSettings
from gr_runner.types import Json

_INHERITED_IN_0_1 = (
    *("gamma", "tau", "batch_size", "buffer_size", "learning_starts", "gradient_steps", "target_update_interval"),
    *("policy_delay", "target_policy_noise", "target_noise_clip", "top_quantiles_to_drop_per_net"),
    *("n_steps", "n_epochs", "gae_lambda", "ent_coef", "vf_coef", "use_sde", "sde_sample_freq"),
    *("exploration_fraction", "exploration_final_eps"),
)


def params_in_0_1(algorithm: AlgorithmClass, saved: Json, written_rate: object, rate: object) -> Json:
    """The parameters that release 0.1 gave a child, where its config left them open.

    `saved` is the JSON in the parent's zip. `rate` is the parent's learning rate, and `written_rate` is that rate if
    the parent's files hold it as text.
    """
    if algorithm.takes_others:
        return algorithm.defaults
    inherited = {name: saved[name] for name in _INHERITED_IN_0_1 if isinstance(saved.get(name), int | float | str)}
    # Without a written rate, 0.1 took the optimiser's last one, which is right only if the rate was constant.
    constant_rate = rate if linear_start(rate) is None else None
    return {**algorithm.defaults, **inherited, "learning_rate": written_rate or constant_rate}


def changed_since_0_1(inherited: Json, old: Json, child: LearningSettings, action_size: int) -> Json:
    """Those of a child's `inherited` parameters that give other weights than the `old` ones, from `params_in_0_1`."""
    train_freq = {**inherited, **child.algorithm.params}.get("train_freq", 1)

    def acts_the_same(name: str, value: object) -> bool:
        if value == old[name]:
            return True
        if name == "target_entropy":
            return old[name] == "auto" and value == -action_size
        if name == "use_rms_prop":  # The optimiser was inherited with the policy's arguments.
            return bool(value)
        if name == "buffer_size":  # The size of a buffer that never fills has no effect.
            return old[name] >= _most_steps(child, train_freq)
        return linear_start(value) is not None and linear_start(value) == linear_start(old[name])

    return {name: value for name, value in inherited.items() if not acts_the_same(name, value)}


def _most_steps(child: LearningSettings, train_freq: int | list[int]) -> float:
    """An upper bound on the steps of the training, whose last rollout runs past `train.timesteps`."""
    if is_episodic(train_freq):
        return math.inf
    rollout = train_freq[0] if isinstance(train_freq, list) else train_freq
    return child.train.timesteps + (rollout + 1) * child.train.n_envs
