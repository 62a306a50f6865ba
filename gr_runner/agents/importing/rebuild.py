"""From an SB3 zip of any age to a policy network, and the hyperparameters to train it further."""

import contextlib
import importlib
import inspect
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from gr_runner.agents.importing.archive import Archive, needs_trust
from gr_runner.agents.importing.inert_pickle import is_inert, origin, rebuild_space
from gr_runner.agents.policy.classes import KNOWN_CLASSES
from gr_runner.errors import ModelError
from gr_runner.types import Json

_PLAIN_HYPERPARAMETERS = (
    *("gamma", "tau", "batch_size", "buffer_size", "learning_starts", "gradient_steps", "target_update_interval"),
    *("policy_delay", "target_policy_noise", "target_noise_clip", "top_quantiles_to_drop_per_net"),
    *("n_steps", "n_epochs", "gae_lambda", "ent_coef", "vf_coef", "use_sde", "sde_sample_freq"),
    *("exploration_fraction", "exploration_final_eps"),
)
_TRUSTED_PACKAGES = ("torch", "stable_baselines3", "sb3_contrib")


def rebuild_policy(archive: Archive) -> tuple[BasePolicy, dict[str, Any]]:
    """The network with its weights, and the `policy_kwargs` that build it today."""
    try:
        spaces = [rebuild_space(archive.value(name)) for name in ("observation_space", "action_space")]
        saved = dict(archive.value("policy_kwargs") or {})
        arguments = {name: _plain(name, value) for name, value in saved.items() if name != "device"}
    except (ValueError, AttributeError, TypeError) as error:
        raise needs_trust(archive.path, str(error)) from None
    policy_class = _policy_class(archive)
    weights = dict(archive.tensors("policy.pth"))
    _modernize(arguments, weights)
    given = dict(arguments)
    if "lr_schedule" in inspect.signature(policy_class).parameters:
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


def _plain(name: str, value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_plain(name, item) for item in value)
    if name in KNOWN_CLASSES and isinstance(value, str):
        raise ValueError(f"policy_kwargs.{name} names {value}")
    if not is_inert(value):
        return value.item() if isinstance(value, np.generic) else value
    module, class_name = origin(value)
    known = KNOWN_CLASSES.get(name, {})
    if isinstance(value, type) and module.partition(".")[0] in _TRUSTED_PACKAGES and class_name in known:
        return known[class_name]
    raise ValueError(f"policy_kwargs.{name} is {module}.{class_name}")


def _modernize(arguments: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
    """SB3 before 1.8 could share layers between actor and critic. Copying them into both gives the same function."""
    if arguments.get("sde_net_arch") is None:
        arguments.pop("sde_net_arch", None)
    if not any(name.startswith("mlp_extractor.") for name in weights):
        return

    def layers(network: str) -> list[dict[str, torch.Tensor]]:
        """Taken out of `weights`, where they are named like `mlp_extractor.policy_net.2.weight`."""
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
    """SB3 before 1.7 saved a shared features extractor under one name, where it now has three."""
    for name in policy.state_dict():
        role, _, shared_name = name.partition("_")
        if role in ("pi", "vf") and shared_name.startswith("features_extractor.") and shared_name in weights:
            weights.setdefault(name, weights[shared_name])


def hyperparameters(archive: Archive, zoo_config: Json) -> Json:
    data = archive.data
    plain = {name: data[name] for name in _PLAIN_HYPERPARAMETERS if isinstance(data.get(name), int | float | str)}
    if str(plain.get("ent_coef")).startswith("auto"):  # Starting again from 1 would undo what the agent has learned.
        with contextlib.suppress(ModelError, KeyError, AttributeError):
            learned = archive.tensors("pytorch_variables.pth")["log_ent_coef"].exp().item()
            plain["ent_coef"] = f"auto_{learned:.6g}"
    rate = _learning_rate(archive, zoo_config)
    return plain if rate is None else {**plain, "learning_rate": rate}


def _learning_rate(archive: Archive, zoo_config: Json) -> float | str | None:
    """A schedule is a pickled function, so look for the number in the places that hold it as data."""
    saved = archive.data.get("learning_rate")
    if isinstance(saved, dict):
        saved = f"lin_{saved['start']}" if "LinearSchedule" in saved.get(":type:", "") and "start" in saved else None
    for rate in (saved, zoo_config.get("learning_rate")):
        if isinstance(rate, str) and rate.startswith("lin_"):
            return rate
        if isinstance(rate, int | float | str) and float(rate) > 0:
            return float(rate)
    for member in ("policy.optimizer.pth", "actor.optimizer.pth"):
        try:
            return float(archive.tensors(member)["param_groups"][0]["lr"]) or None
        except ModelError:
            continue
    return None
