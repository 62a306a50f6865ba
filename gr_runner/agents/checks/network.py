"""Refuses the `policy_kwargs` that SB3 would ignore or misread. SB3 refuses unknown ones itself, when it builds."""

from gr_runner.agents.class_names import CLASS_ARGUMENTS
from gr_runner.config.algorithms import AlgorithmClass
from gr_runner.config.literals import brief
from gr_runner.errors import ConfigError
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
        elif name in _COUNTS and not _is_count(value):
            raise ConfigError(f"{_KEY}.{name}={brief(value)}: should be a whole number greater than 0.")
        elif isinstance(value, str) != (name in CLASS_ARGUMENTS):
            expected = "the name of a class" if name in CLASS_ARGUMENTS else "true or false, a number or a mapping"
            raise ConfigError(f"{_KEY}.{name}={brief(value)}: should be {expected}.")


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
