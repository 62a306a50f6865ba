"""Estimates the size of a policy's network from its `policy_kwargs`, before anything is allocated."""

import itertools

from gymnasium import spaces

from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.types import Json

MAX_MODEL_BYTES = 2 * 2**30
"""The most that a model's zip may unpack to."""

FLOAT_BYTES = 4
_LAYER_OVERHEAD = 32  # What even an empty layer costs, counted in weights.
_LSTM_GATES = 4


def network_bytes(arguments: Json, observations: spaces.Space, actions: spaces.Space) -> int:
    """A lower bound on the bytes of a policy's weights, for any of SB3's algorithms.

    The `arguments` are the `policy_kwargs`. They may come from a stranger's file, so malformed values count as absent.
    """
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[0], dict):
        layers = layers[0]
    networks: Json = {"qf": [], **layers} if isinstance(layers, dict) else {"qf": layers}
    lstm_size = _count(arguments, "lstm_hidden_size")
    weights = (_LSTM_GATES * lstm_size**2 + _LAYER_OVERHEAD) * _count(arguments, "n_lstm_layers")
    inputs = lstm_size if "lstm_hidden_size" in arguments else _features(arguments, observations)
    for role, widths in networks.items():
        hidden = [width for width in widths if _is_count(width)] if isinstance(widths, list | tuple) else []
        is_critic = role in ("qf", "vf")
        sizes = [inputs, *hidden, _count(arguments, "n_quantiles") if is_critic else spaces.flatdim(actions)]
        copies = _count(arguments, "n_critics") if is_critic else 1
        weights += copies * sum(below * above + _LAYER_OVERHEAD for below, above in itertools.pairwise(sizes))
    return FLOAT_BYTES * weights


def _features(arguments: Json, observations: spaces.Space) -> int:
    """The least number of inputs that the features extractor gives to the first layer."""
    extractor = arguments.get("features_extractor_kwargs")
    extracted = max(_count(extractor, "features_dim"), _count(extractor, "cnn_output_dim"))
    if "features_extractor_class" in arguments:
        return extracted
    return sum(extracted if is_picture(part) else spaces.flatdim(part) for part in parts_of(observations).values())


def _count(arguments: object, name: str) -> int:
    return arguments[name] if isinstance(arguments, dict) and _is_count(arguments.get(name)) else 1


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value > 0
