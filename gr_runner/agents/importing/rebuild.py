"""Builds the torch policy of a zip that any version of Stable-Baselines3 saved."""

import importlib
import inspect
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from gr_runner.agents.importing.archive import Archive, needs_trust
from gr_runner.agents.importing.inert_pickle import is_inert, origin
from gr_runner.agents.network_size import MAX_MODEL_BYTES, network_bytes
from gr_runner.agents.policy.classes import KNOWN_CLASSES
from gr_runner.config.base import locate
from gr_runner.errors import ModelError

_TRUSTED_PACKAGES = ("torch", "stable_baselines3", "sb3_contrib")


def rebuild_policy(archive: Archive, own_classes: dict[str, str]) -> tuple[BasePolicy, dict[str, Any]]:
    """Returns the policy with its weights, and the `policy_kwargs` that build it with the installed SB3.

    `own_classes` are the user's network classes that the config names. They replace the pickled ones.
    """
    spaces = archive.spaces()
    named = {name: locate(target, name) for name, target in own_classes.items()}
    policy_class = named.pop("policy", None) or _policy_class(archive)
    try:
        saved = dict(archive.value("policy_kwargs") or {}) | named
        arguments = {name: _real_argument(name, value) for name, value in saved.items() if name != "device"}
    except (ValueError, AttributeError, TypeError) as error:
        raise needs_trust(archive.path, str(error)) from None
    weights = dict(archive.tensors("policy.pth"))
    if "policy" not in own_classes:  # The user's own policy may lay out its layers in any way.
        _unshare_layers(arguments, weights)
    if sum(network_bytes(arguments, *spaces)) > MAX_MODEL_BYTES:
        raise ModelError(f"{archive.path}: its settings describe a network far larger than its weights. It is damaged.")
    given = dict(arguments)
    # All base classes are searched, since a subclass may pass `lr_schedule` on through **kwargs.
    if any("lr_schedule" in inspect.signature(base.__init__).parameters for base in policy_class.__mro__):
        given["lr_schedule"] = lambda progress: 0.0
    if archive.data.get("use_sde"):
        given["use_sde"] = True
    try:
        with torch.random.fork_rng(devices=[]):  # Initial weights would draw from the caller's generator.
            policy = policy_class(*spaces, **given)
        _share_extractor(policy, weights)
        policy.load_state_dict(weights)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise ModelError(f"{archive.path}: its weights do not fit its own settings ({str(error)[:400]}).") from None
    arguments.pop("use_sde", None)
    return policy, arguments


def _policy_class(archive: Archive) -> Any:
    saved = archive.value("policy_class")
    if not is_inert(saved):
        return saved
    _ = archive.algorithm  # Refuses every module but SB3's own, before any import.
    module, name = origin(saved)
    found = getattr(importlib.import_module(module), name, None)
    if not (isinstance(found, type) and issubclass(found, torch.nn.Module)):
        raise needs_trust(archive.path, f"its policy class {name} is not one of SB3's")
    return found


def _real_argument(name: str, value: object) -> object:
    """Replace the inert records of torch's and SB3's classes by those classes. Raises ValueError for any other."""
    if isinstance(value, dict):
        return {key: _real_argument(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_real_argument(name, item) for item in value)
    if name in KNOWN_CLASSES and isinstance(value, str):
        raise ValueError(f"policy_kwargs.{name} names {value}")
    if not is_inert(value):
        return value.item() if isinstance(value, np.generic) else value
    module, class_name = origin(value)
    known = KNOWN_CLASSES.get(name, {})
    if isinstance(value, type) and module.partition(".")[0] in _TRUSTED_PACKAGES and class_name in known:
        return known[class_name]
    raise ValueError(f"policy_kwargs.{name} is {module}.{class_name}")


def _unshare_layers(arguments: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
    """SB3 before 1.8 could share layers between actor and critic. Copying them into both gives the same function."""
    if arguments.get("sde_net_arch") is None:
        arguments.pop("sde_net_arch", None)
    if not any(name.startswith("mlp_extractor.") for name in weights):
        return

    def layers(network: str) -> list[dict[str, torch.Tensor]]:
        """Remove a network's layers from `weights`, where they are named like `mlp_extractor.policy_net.2.weight`."""
        names = [name for name in weights if name.startswith(f"mlp_extractor.{network}.") and name.endswith(".weight")]
        names.sort(key=lambda name: int(name.split(".")[2]))
        prefixes = [name.removesuffix("weight") for name in names]
        return [{kind: weights.pop(prefix + kind) for kind in ("weight", "bias")} for prefix in prefixes]

    shared = layers("shared_net")
    arguments["net_arch"] = {}
    for role, network in (("pi", "policy_net"), ("vf", "value_net")):
        stack = shared + layers(network)
        arguments["net_arch"][role] = [len(layer["bias"]) for layer in stack]
        for depth, layer in enumerate(stack):
            index = 2 * depth  # An activation follows each layer.
            weights.update({f"mlp_extractor.{network}.{index}.{kind}": value for kind, value in layer.items()})


def _share_extractor(policy: BasePolicy, weights: dict[str, torch.Tensor]) -> None:
    """SB3 before 1.7 saved a shared features extractor under one name, where later versions have three."""
    for name in policy.state_dict():
        role, _, shared_name = name.partition("_")
        if role in ("pi", "vf") and shared_name.startswith("features_extractor.") and shared_name in weights:
            weights.setdefault(name, weights[shared_name])
