"""Checks `policy` and `policy_kwargs` before a training. Any argument but `net_arch` makes this import torch."""

import inspect
from typing import Any

from gymnasium import spaces

from gr_runner.agents.class_names import CLASS_ARGUMENTS, library_name
from gr_runner.config.algorithms import AlgorithmClass, types_in
from gr_runner.config.literals import brief
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json

_KEY = "algorithm.params.policy_kwargs"
_GIVEN_BY_THE_ALGORITHM = ("observation_space", "action_space", "lr_schedule", "use_sde")
_TYPE_IN_WORDS = {bool: "true or false", int: "a whole number greater than 0", float: "a number", dict: "a mapping"}


def has_image(space: spaces.Space) -> bool:
    return any(map(is_picture, parts_of(space).values()))


def library_class(argument: str, name: str) -> type | None:
    """The class of torch or SB3 that an entry of `policy_kwargs` names, or None if it names one of the user's."""
    from gr_runner.agents.policy.classes import KNOWN_CLASSES

    if (wanted := library_name(name)) is None:
        return None
    for known_name, known in KNOWN_CLASSES[argument].items():
        if known_name.lower() == wanted:
            return known
    hint = did_you_mean(name.rpartition(".")[2], KNOWN_CLASSES[argument]) or " Name your own class as module.Class."
    raise ConfigError(f"{_KEY}.{argument}={name} is not known.{hint}")


def check_network(algorithm: AlgorithmClass, params: Json, observations: spaces.Space) -> None:
    """An algorithm or policy class of the user's may take any arguments, so only SB3's own are checked."""
    if not algorithm.is_stock or "." in str(params.get("policy")):
        return
    _check_policy_name(str(algorithm.family), params.get("policy"), observations)
    for name, value in (params.get("policy_kwargs") or {}).items():
        if name == "net_arch":
            _check_layers(algorithm, value)
        elif name == "use_sde" and name in algorithm.parameters:
            # SAC saves a copy of its own `use_sde` here, which people paste back in.
            if algorithm.is_on_policy or value != params.get(name, False):
                raise ConfigError(f"{_KEY}.use_sde is set by the algorithm. Use algorithm.params.use_sde instead.")
        else:
            _check_argument(algorithm.load(), name, value)


def _check_policy_name(family: str, policy: object, space: spaces.Space) -> None:
    is_dict = isinstance(space, spaces.Dict)
    if family == "CrossQ" and (is_dict or (is_picture(space) and policy != "MlpPolicy")):
        raise ConfigError(f"CrossQ has no policy for the observations {space}. Use sac or tqc.")
    if is_dict:
        kinds = ["MultiInput"] if has_image(space) else ["MultiInput", "Mlp"]
    else:
        kinds = ["Cnn", "Mlp"] if len(space.shape or ()) == 3 else ["Mlp"]
    fitting = [kind + ("LstmPolicy" if family == "RecurrentPPO" else "Policy") for kind in kinds]
    if policy is not None and policy not in fitting:
        raise ConfigError(
            f"algorithm.params.policy={brief(policy)} does not fit {family} on these observations. "
            f"Use algorithm.params.policy={fitting[0]}."
        )


def _check_argument(algorithm: Any, name: str, value: object) -> None:
    policy_class = next(iter(algorithm.policy_aliases.values()))  # An algorithm's policies all take the same arguments.
    parameters = inspect.signature(policy_class).parameters
    known = [other for other in parameters if other not in _GIVEN_BY_THE_ALGORITHM]
    if name not in known:
        hint = did_you_mean(str(name), known) or f" It takes: {', '.join(known)}."
        raise ConfigError(f"Unknown key '{_KEY}.{name}': the policy has no such parameter.{hint}")
    if name in CLASS_ARGUMENTS:
        library_class(name, str(value))
        return
    types = types_in(parameters[name].annotation)
    fits = _is_count(value) if int in types else type(value) in types or (type(value) is int and float in types)
    if not fits and (expected := [words for kind, words in _TYPE_IN_WORDS.items() if kind in types]):
        raise ConfigError(f"{_KEY}.{name}={brief(value)}: should be {expected[0]}.")


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _check_layers(algorithm: AlgorithmClass, given: object) -> None:
    roles = ("pi", "vf") if algorithm.is_on_policy else () if algorithm.family in ("DQN", "QRDQN") else ("pi", "qf")
    layers = given
    if algorithm.is_on_policy and isinstance(given, list) and len(given) == 1 and isinstance(given[0], dict):
        layers = given[0]  # SB3 before 1.8 wrapped the mapping in a list.
    if isinstance(layers, dict):
        # An on-policy network that is left out has no hidden layers. SB3 would silently ignore a misspelt one.
        fits = bool(roles) and (set(layers) <= set(roles) if algorithm.is_on_policy else set(layers) == set(roles))
        networks = list(layers.values())
    else:
        fits, networks = True, [] if layers is None else [layers]
    if not fits or not all(isinstance(widths, list) and all(map(_is_count, widths)) for widths in networks):
        apart = f", or for each network, as in {{{roles[0]}: [64], {roles[1]}: [64, 64]}}" if roles else ""
        raise ConfigError(f"{_KEY}.net_arch={brief(given)}: list the layers' widths, as in [64, 64]{apart}.")
