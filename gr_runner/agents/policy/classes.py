"""The torch and SB3 classes that `policy_kwargs` may name, by the argument that takes them."""

from types import ModuleType

import torch
from stable_baselines3.common import torch_layers
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from gr_runner.agents.class_names import library_name
from gr_runner.config.base import locate
from gr_runner.errors import ConfigError, did_you_mean


def _classes(module: ModuleType, base: type) -> dict[str, type]:
    members = vars(module).items()
    return {name: member for name, member in members if isinstance(member, type) and issubclass(member, base)}


KNOWN_CLASSES = {
    "activation_fn": _classes(torch.nn.modules.activation, torch.nn.Module) | {"Identity": torch.nn.Identity},
    "optimizer_class": _classes(torch.optim, torch.optim.Optimizer) | {"RMSpropTFLike": RMSpropTFLike},
    "features_extractor_class": _classes(torch_layers, torch_layers.BaseFeaturesExtractor),
}


def named_class(argument: str, name: str) -> type:
    """The class that `name` stands for in this entry of `policy_kwargs`: one of the above, or the user's own."""
    key, known = f"algorithm.params.policy_kwargs.{argument}", KNOWN_CLASSES[argument]
    if (wanted := library_name(name)) is None:
        return locate(name, key)
    for known_name, known_class in known.items():
        if known_name.lower() == wanted:
            return known_class
    hint = did_you_mean(name.rpartition(".")[2], known) or " Name a class of your own as module.Class."
    raise ConfigError(f"{key}={name} is not known.{hint}")
