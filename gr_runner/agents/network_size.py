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


def network_bytes(arguments: Json, observations: spaces.Space, actions: spaces.Space) -> tuple[int, int]:
    """Lower bounds on the bytes of an actor's weights and of its critics', for any of SB3's algorithms.

    The `arguments` are the `policy_kwargs`. They may come from a stranger's file, so malformed values count as absent.
    """
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[0], dict):
        layers = layers[0]
    networks = {"qf": [], **layers} if isinstance(layers, dict) else {"pi": layers, "qf": layers}
    lstm_size, quantiles = _count(arguments, "lstm_hidden_size"), _count(arguments, "n_quantiles")
    lstm = (_LSTM_GATES * lstm_size**2 + _LAYER_OVERHEAD) * _count(arguments, "n_lstm_layers")
    inputs = lstm_size if "lstm_hidden_size" in arguments else _features(arguments, observations)
    actor = mlp_weights(inputs, networks.get("pi"), spaces.flatdim(actions))
    critic = sum(mlp_weights(inputs, networks[role], quantiles) for role in ("qf", "vf") if role in networks)
    return FLOAT_BYTES * (lstm + actor), FLOAT_BYTES * critic * _count(arguments, "n_critics")


def mlp_weights(inputs: int, widths: object, outputs: int) -> int:
    hidden = [width for width in widths if is_count(width)] if isinstance(widths, list | tuple) else []
    return sum(below * above + _LAYER_OVERHEAD for below, above in itertools.pairwise([inputs, *hidden, outputs]))


def _features(arguments: Json, observations: spaces.Space) -> int:
    """The least number of inputs that the features extractor gives to the first layer."""
    extractor = arguments.get("features_extractor_kwargs")
    extracted = max(_count(extractor, "features_dim"), _count(extractor, "cnn_output_dim"))
    if "features_extractor_class" in arguments:
        return extracted
    return sum(extracted if is_picture(part) else spaces.flatdim(part) for part in parts_of(observations).values())


def _count(arguments: object, name: str) -> int:
    return arguments[name] if isinstance(arguments, dict) and is_count(arguments.get(name)) else 1


def is_count(value: object) -> bool:
    return type(value) is int and value > 0
