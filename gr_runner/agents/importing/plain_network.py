"""A plain MLP straight out of an SB3 zip, without torch, whose import takes longer than a small run."""

import io
import math
import pickle
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.inert_pickle import origin
from gr_runner.agents.importing.pickle_bounds import check_bounds
from gr_runner.agents.policy.numpy_network import Activation, Layer, Network, Perceptron, kind_of, suits_perceptron

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy


class _Layout(NamedTuple):
    """Where a family of policies keeps the weights that it acts with."""

    stack: str
    last: str | None
    """None where the stack includes it."""
    activation: Activation
    """SB3's default."""


_ON_POLICY = _Layout("mlp_extractor.policy_net", "action_net", "tanh")
_STOCHASTIC_ACTOR = _Layout("actor.latent_pi", "actor.mu", "relu")
_LAYOUTS = {
    "stable_baselines3.common.policies": _ON_POLICY,
    "stable_baselines3.sac.policies": _STOCHASTIC_ACTOR,
    "sb3_contrib.tqc.policies": _STOCHASTIC_ACTOR,
    "stable_baselines3.td3.policies": _Layout("actor.mu", None, "relu"),
    "stable_baselines3.dqn.policies": _Layout("q_net.q_net", None, "relu"),
}
_ACTIVATIONS: dict[tuple[str, str], Activation] = {
    ("torch.nn.modules.activation", "ReLU"): "relu",
    ("torch.nn.modules.activation", "Tanh"): "tanh",
}
_KEEP_IT_PLAIN = {
    *("net_arch", "activation_fn", "use_sde", "log_std_init", "ortho_init", "n_critics", "n_quantiles"),
    *("optimizer_class", "optimizer_kwargs", "share_features_extractor"),
}
"""Any other entry of `policy_kwargs` may change what the network computes."""


def plain_network(archive: Archive, policy: Callable[[], "BasePolicy"]) -> Network | None:
    """None for anything else, and for damage, which rebuilding the policy will name."""
    try:
        return _plain_network(archive, policy)
    except Exception:
        return None


def _plain_network(archive: Archive, policy: Callable[[], "BasePolicy"]) -> Network | None:
    module, name = origin(archive.record("policy_class"))
    layout, arguments = _LAYOUTS.get(module), archive.record("policy_kwargs") or {}
    observation_space, action_space = archive.spaces()
    if layout is None or "Cnn" in name or not suits_perceptron(observation_space, action_space):
        return None
    if archive.data.get("use_sde") or arguments.get("use_sde") or not set(arguments) <= _KEEP_IT_PLAIN:
        return None
    activation = _ACTIVATIONS[origin(arguments["activation_fn"])] if "activation_fn" in arguments else layout.activation
    weights = _read_weights(archive)

    def layer(prefix: str, activation: Activation | None = None) -> Layer:
        return Layer(np.array(weights[f"{prefix}.weight"].T, order="C"), weights[f"{prefix}.bias"], activation)

    in_stack = [name for name in weights if name.startswith(f"{layout.stack}.") and name.endswith(".weight")]
    prefixes = [f"{layout.stack}.{2 * depth}" for depth in range(len(in_stack))]  # An activation follows each layer.
    *hidden, last = [*prefixes, layout.last] if layout.last else prefixes
    layers = [*(layer(prefix, activation) for prefix in hidden), layer(last)]
    if len(layers[0].weight) != spaces.flatdim(observation_space):
        return None
    log_std = layer("actor.log_std") if layout is _STOCHASTIC_ACTOR else weights.get("log_std")
    kind = kind_of(action_space, has_critic_head=layout is _ON_POLICY, squashes=layout is not _ON_POLICY)
    return Network(observation_space, action_space, kind, Perceptron(layers, log_std), policy)


def _read_weights(archive: Archive) -> dict[str, np.ndarray]:
    """`torch.save` writes a zip: a pickle of where each tensor lies, and a file of raw numbers for each storage."""
    with zipfile.ZipFile(archive.path) as outer, zipfile.ZipFile(io.BytesIO(outer.read("policy.pth"))) as saved:
        if saved.read("archive/byteorder").decode() != sys.byteorder:
            raise ValueError("It was saved in another byte order.")
        return dict(_TensorReader(saved).load())


class _TensorReader(pickle.Unpickler):
    """Builds nothing but a dict of float32 arrays."""

    def __init__(self, saved: zipfile.ZipFile) -> None:
        check_bounds(content := saved.read("archive/data.pkl"))
        super().__init__(io.BytesIO(content))
        self._saved = saved

    def find_class(self, module: str, name: str) -> object:
        known = {
            ("collections", "OrderedDict"): lambda: OrderedDict(),
            ("torch", "FloatStorage"): "float32",
            ("torch._utils", "_rebuild_tensor_v2"): lambda *arguments: _tensor(*arguments[:4]),
        }
        return known[module, name]

    def persistent_load(self, storage: tuple[object, ...]) -> np.ndarray:
        return np.frombuffer(self._saved.read(f"archive/data/{storage[2]}"), np.float32)


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """NumPy checks that the view lies inside the storage."""
    if math.prod(shape) > len(storage):  # With strides that overlap, a few numbers could stand for billions.
        raise ValueError("A tensor is larger than its storage.")
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides]).copy()
