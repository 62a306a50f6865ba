"""Reads the weights of a plain MLP from one of our own zips without torch.

Importing torch and SB3 takes as long as the whole default job does once its model is cached.
"""

import contextlib
import io
import math
import zipfile
from typing import Any

import numpy as np

from gr_runner.agents.importing import inert_pickle
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.policy.numpy_network import Activation, Layer, Mlp, Network, distribution_kind, suits_mlp
from gr_runner.types import Json

_ACTOR_CRITIC = "stable_baselines3.common.policies"
_LAYOUTS = {  # By the policy's module: the name of its stack of layers, and of its output layer if that is separate.
    _ACTOR_CRITIC: ("mlp_extractor.policy_net", ["action_net"]),
    "stable_baselines3.sac.policies": ("actor.latent_pi", ["actor.mu"]),
    "sb3_contrib.tqc.policies": ("actor.latent_pi", ["actor.mu"]),
    "stable_baselines3.td3.policies": ("actor.mu", []),
    "stable_baselines3.dqn.policies": ("q_net.q_net", []),
}
_ACTIVATIONS: dict[tuple[str, str], Activation] = {
    ("torch.nn.modules.activation", "ReLU"): "relu",
    ("torch.nn.modules.activation", "Tanh"): "tanh",
}
_KNOWN_ARGUMENTS = {
    *("net_arch", "activation_fn", "use_sde", "log_std_init", "ortho_init", "n_critics", "n_quantiles"),
    *("optimizer_class", "optimizer_kwargs", "share_features_extractor"),
}
"""Any other entry of `policy_kwargs` may change what the network computes."""


def plain_network(archive: Archive) -> Network | None:
    """Returns None for any other network. It does so for a damaged file too, since `rebuild_policy` explains that."""
    with contextlib.suppress(Exception):
        module, name = inert_pickle.origin(archive.record("policy_class"))
        arguments, (observations, actions) = archive.record("policy_kwargs") or {}, archive.spaces()
        uses_sde = archive.data.get("use_sde") or arguments.get("use_sde")
        is_plain = module in _LAYOUTS and "Cnn" not in name and set(arguments) <= _KNOWN_ARGUMENTS and not uses_sde
        if is_plain and suits_mlp(observations, actions):
            kind = distribution_kind(actions, is_actor_critic=module == _ACTOR_CRITIC, squashes=module != _ACTOR_CRITIC)
            return Network(observations, actions, kind, _mlp(_read_weights(archive), module, arguments))
    return None


def _mlp(weights: dict[str, np.ndarray], module: str, arguments: Json) -> Mlp:
    def layer(name: str, activation: Activation | None = None) -> Layer:
        return Layer(np.array(weights[f"{name}.weight"].T, order="C"), weights[f"{name}.bias"], activation)

    activation: Activation = "tanh" if module == _ACTOR_CRITIC else "relu"  # SB3's defaults.
    if "activation_fn" in arguments:
        activation = _ACTIVATIONS[inert_pickle.origin(arguments["activation_fn"])]
    stack, output = _LAYOUTS[module]
    depth = sum(name.startswith(f"{stack}.") and name.endswith(".weight") for name in weights)
    *hidden, last = [f"{stack}.{2 * index}" for index in range(depth)] + output  # Activations have the odd numbers.
    layers = [*(layer(name, activation) for name in hidden), layer(last)]
    return Mlp(layers, layer("actor.log_std") if "actor.log_std.weight" in weights else weights.get("log_std"))


def _read_weights(archive: Archive) -> dict[str, np.ndarray]:
    """`torch.save` writes a zip with a file of raw numbers for each storage, and a pickle that places each tensor."""
    with zipfile.ZipFile(archive.path) as outer, zipfile.ZipFile(io.BytesIO(outer.read("policy.pth"))) as saved:
        tensors = inert_pickle.read(saved.read("archive/data.pkl"))
        return {name: _array(saved, *tensor.arguments[:4]) for name, tensor in tensors.items()}


def _array(saved: zipfile.ZipFile, storage: Any, offset: int, shape: list[int], strides: list[int]) -> np.ndarray:
    _, storage_class, file_name, *_ = storage
    if storage_class.name != "FloatStorage" or saved.read("archive/byteorder") != b"little":
        raise ValueError("The tensor does not hold little-endian float32 numbers.")
    numbers = np.frombuffer(saved.read(f"archive/data/{file_name}"), "<f4")
    if math.prod(shape) > len(numbers):  # With overlapping strides, a few numbers could stand for billions.
        raise ValueError("The tensor is larger than its storage.")
    size = numbers.itemsize
    return np.ndarray(shape, numbers.dtype, numbers, offset * size, [stride * size for stride in strides]).copy()
