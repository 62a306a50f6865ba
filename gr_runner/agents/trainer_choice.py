"""Chooses between the fast trainer and stock SB3, as far as the settings decide that.

The two trainers round differently and so end with different weights. For PPO the choice is part of the cache key, which
must be known without importing torch. An "obstacle" is the feature that rules the fast trainer out, in a few words.
"""

from gymnasium import spaces

from gr_runner.agents.class_names import library_name
from gr_runner.config.algorithms import SB3_PACKAGES
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.types import Json

PPO_TARGETS = ("stable_baselines3.PPO", "stable_baselines3.ppo.PPO", "stable_baselines3.ppo.ppo.PPO")
_SWITCH_OF_FAST_TRAINER = {"SAC": "fast", "TD3": "fast", "DDPG": "fast", "TQC": "fast", "PPO": "fast_ppo"}


def obstacle_in_parameters(params: Json) -> str | None:
    """Why a PPO with these parameters needs stock SB3, or None."""
    arguments = params.get("policy_kwargs") or {}

    def is_default_or(argument: str, *covered: str) -> bool:
        return argument not in arguments or library_name(str(arguments[argument])) in covered

    if params.get("use_sde"):
        return "gSDE"
    has_plain_extractor = is_default_or("features_extractor_class", "flattenextractor", "combinedextractor")
    if params.get("policy") not in (None, "MlpPolicy", "MultiInputPolicy") or not has_plain_extractor:
        return "a CNN, or a custom policy class or features extractor"
    if not is_default_or("activation_fn", "relu", "tanh"):
        return "activations other than ReLU and Tanh"
    if not is_default_or("optimizer_class", "adam") or not _is_plain_adam(arguments.get("optimizer_kwargs") or {}):
        return "optimisers other than plain Adam"
    if params.get("rollout_buffer_class") is not None:
        return "a custom rollout buffer"
    return None


def _is_plain_adam(options: object) -> bool:
    return isinstance(options, dict) and all(name in ("eps", "betas") or not value for name, value in options.items())


def obstacle_in_spaces(observations: spaces.Space, actions: spaces.Space) -> str | None:
    """Why a PPO on these spaces needs stock SB3, or None."""
    parts = parts_of(observations).values()
    if not all(isinstance(part, spaces.Box | spaces.MultiBinary) and not is_picture(part) for part in parts):
        return "images or discrete observations"
    if not isinstance(actions, spaces.Box | spaces.Discrete):
        return "several choices at once"
    return None


def leave_callbacks_to_stock_sb3(values: Json) -> None:
    """In a resolved config, switches the fast trainer off for each training that has callbacks.

    A callback can change any part of the model, which the fast trainer would not notice. The switch is part of the
    run's record and of the cache key, so both name the trainer that really ran.
    """
    trainings = [values] if values["data"]["path"] is None else []
    if isinstance(agent := values["recognizer"].get("agent"), dict):
        trainings.append(agent)
    for training in trainings:
        target = str(training["algorithm"].get("_target_"))
        switch = _SWITCH_OF_FAST_TRAINER.get(target.rpartition(".")[2])
        if switch and target.partition(".")[0] in SB3_PACKAGES and training["train"].get("callbacks"):
            training["train"][switch] = False
