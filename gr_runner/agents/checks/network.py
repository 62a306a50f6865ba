"""Refuses the `policy_kwargs` that SB3 would ignore, misread, or refuse only once the training starts."""

import inspect
from collections.abc import Collection, Iterable
from typing import Any

from gr_runner.agents.class_names import CLASS_ARGUMENTS, library_name
from gr_runner.agents.network_size import is_count
from gr_runner.agents.spec import ModelSpec
from gr_runner.config.algorithms import AlgorithmClass
from gr_runner.config.literals import brief
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json

_KEY = "algorithm.params.policy_kwargs"
_COUNTS = ("n_critics", "n_quantiles", "lstm_hidden_size", "n_lstm_layers")


def check_network(algorithm: AlgorithmClass, params: Json) -> None:
    """An algorithm or policy class of the user's may take any arguments, so only SB3's own are checked."""
    if not algorithm.is_stock or "." in str(params.get("policy")):
        return
    for name, value in (params.get("policy_kwargs") or {}).items():
        if name == "net_arch":
            _check_layers(algorithm, value)
        elif name == "use_sde" and value != params.get(name, False):  # SAC saves an equal copy, which people paste.
            raise ConfigError(f"{_KEY}.use_sde is set by the algorithm. Use algorithm.params.use_sde instead.")
        elif name in _COUNTS and not is_count(value):
            raise ConfigError(f"{_KEY}.{name}={brief(value)}: should be a whole number greater than 0.")
        elif isinstance(value, str) != (name in CLASS_ARGUMENTS):
            expected = "the name of a class" if name in CLASS_ARGUMENTS else "true or false, a number or a mapping"
            raise ConfigError(f"{_KEY}.{name}={brief(value)}: should be {expected}.")


def check_names(spec: ModelSpec) -> None:
    """Refuses an unknown policy, argument or class. This imports torch, unless the names are those of our recipes."""
    algorithm, policy, arguments = spec.algorithm, spec.params.get("policy"), spec.params.get("policy_kwargs") or {}
    usual = {"net_arch", "log_std_init"} if algorithm.is_on_policy else {"net_arch"}
    if library_name(str(arguments.get("activation_fn"))) in ("relu", "tanh"):
        usual.add("activation_fn")
    has_stock_policy = algorithm.is_stock and spec.parent is None and "." not in str(policy)
    if not has_stock_policy or (policy is None and set(arguments) <= usual):
        return
    from gr_runner.agents.policy.classes import named_class

    algorithm_type: Any = algorithm.load()
    policies = algorithm_type.policy_aliases
    _require_known("algorithm.params.policy", [policy] if policy else [], policies)
    _require_known(_KEY, arguments, inspect.signature(next(iter(policies.values()))).parameters)
    for name in set(CLASS_ARGUMENTS) & set(arguments):
        named_class(name, arguments[name])


def _require_known(key: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known) or f" It takes: {', '.join(known)}."
            raise ConfigError(f"{key}: SB3 does not know {brief(name)}.{hint}")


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
    if not fits or not all(isinstance(widths, list) and all(map(is_count, widths)) for widths in networks):
        apart = f", or for each network, as in {{{roles[0]}: [64], {roles[1]}: [64, 64]}}" if roles else ""
        raise ConfigError(f"{_KEY}.net_arch={brief(given)}: list the layers' widths, as in [64, 64]{apart}.")
