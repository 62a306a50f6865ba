"""The torch and SB3 classes that `policy_kwargs` may name, by the argument that takes them."""

from types import ModuleType

import torch
from stable_baselines3.common import torch_layers
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike


def _classes(module: ModuleType, base: type) -> dict[str, type]:
    members = vars(module).items()
    return {name: member for name, member in members if isinstance(member, type) and issubclass(member, base)}


KNOWN_CLASSES = {
    "activation_fn": _classes(torch.nn.modules.activation, torch.nn.Module) | {"Identity": torch.nn.Identity},
    "optimizer_class": _classes(torch.optim, torch.optim.Optimizer) | {"RMSpropTFLike": RMSpropTFLike},
    "features_extractor_class": _classes(torch_layers, torch_layers.BaseFeaturesExtractor),
}
