"""`policy` and `policy_kwargs`, checked against the source of the class that will take them."""

import functools
from pathlib import Path

from gymnasium import spaces

from gr_runner.agents.checks.observations import has_image
from gr_runner.config.algorithms import Constructor, classes_in_source, constructor_in_source, sb3_constructor
from gr_runner.config.params import brief, check_kind
from gr_runner.envs.spaces import is_picture
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json

_KEY = "algorithm.params.policy_kwargs"
_POLICY_CLASSES = {
    **{family: f"{family}Policy" for family in ("SAC", "TD3", "DQN", "TQC", "CrossQ", "QRDQN")},
    **dict.fromkeys(("PPO", "A2C", "TRPO"), "ActorCriticPolicy"),
    "DDPG": "TD3Policy",
    "RecurrentPPO": "RecurrentActorCriticPolicy",
}
_GIVEN_BY_THE_ALGORITHM = ("observation_space", "action_space", "lr_schedule", "use_sde")
_COUNTS = ("n_critics", "n_quantiles", "lstm_hidden_size", "n_lstm_layers")
_CLASS_SOURCES = {
    "activation_fn": [("torch", "nn/modules/activation.py")],
    "optimizer_class": [("torch", "optim/*.py"), ("stable_baselines3", "common/sb2_compat/*.py")],
    "features_extractor_class": [("stable_baselines3", "common/torch_layers.py")],
}
_OTHER_KINDS_OF_CLASS = ("lr_scheduler.py", "swa_utils.py", "optimizer.py", "MlpExtractor")  # Files, or names.
_LIBRARY_PREFIXES = ("", "nn", "th", "torch", "stable_baselines3")
_GIVEN_TO_AN_OPTIMIZER = ("params", "lr")


@functools.cache
def library_classes(argument: str) -> dict[str, Path | None]:
    """The classes that this entry of `policy_kwargs` may name without a module, and where they are defined."""
    found: dict[str, Path | None] = {
        name: path
        for source in _CLASS_SOURCES[argument]
        for name, path in classes_in_source(*source).items()
        if name not in _OTHER_KINDS_OF_CLASS and path.name not in _OTHER_KINDS_OF_CLASS
    }
    return found | ({"Identity": None} if argument == "activation_fn" else {})


def library_class(argument: str, name: str) -> str | None:
    """`relu`, `ReLU` and `nn.ReLU` are all `ReLU`. None for any other dotted name, which is the user's own class."""
    module, _, short = name.rpartition(".")
    if module.partition(".")[0] not in _LIBRARY_PREFIXES:
        return None
    for known in library_classes(argument):
        if known.lower() == short.lower():
            return known
    hint = did_you_mean(short, library_classes(argument)) or " Name a class of your own as module.Class."
    raise ConfigError(f"{_KEY}.{argument}={name} is not known.{hint}")


def own_classes(params: Json) -> dict[str, str]:
    """The user's classes that these parameters name, under `policy` or their key in `policy_kwargs`."""
    named = {"policy": params["policy"]} if "." in str(params.get("policy")) else {}
    for argument, name in (params.get("policy_kwargs") or {}).items():
        if argument in _CLASS_SOURCES and isinstance(name, str) and library_class(argument, name) is None:
            named[argument] = name
    return named


def check_network(algorithm: Constructor, params: Json, observation_space: spaces.Space) -> None:
    """For one of SB3's own algorithms. A policy class of the user's may take anything."""
    policy = params.get("policy")
    if algorithm.family not in _POLICY_CLASSES or "." in str(policy):
        return
    _check_policy_name(algorithm.family, policy, observation_space)
    constructor = sb3_constructor(_POLICY_CLASSES[algorithm.family])
    assert constructor is not None
    arguments = params.get("policy_kwargs") or {}
    for name, value in arguments.items():
        if name == "use_sde" and algorithm.family in ("SAC", "TQC", "CrossQ") and value == params.get(name, False):
            continue  # SB3 saves this copy, so people paste it back in.
        if name == "use_sde" and name in algorithm.parameters:
            raise ConfigError(f"{_KEY}.use_sde is set by the algorithm. Use algorithm.params.use_sde instead.")
        _check_name(name, constructor, _GIVEN_BY_THE_ALGORITHM, _KEY, "its policy")
        _check_value(algorithm, name, value, constructor.parameters[name].annotation)
    _check_optimizer_arguments(algorithm.family, arguments)


def _check_policy_name(family: str, policy: object, space: spaces.Space) -> None:
    is_dict = isinstance(space, spaces.Dict)
    if family == "CrossQ" and (is_dict or (policy is None and is_picture(space))):
        raise ConfigError(f"CrossQ has no policy for the observations {space}. Use sac or tqc.")
    kinds = ["Mlp"] if family == "CrossQ" else ["Mlp", "Cnn", "MultiInput"]
    ending = "LstmPolicy" if family == "RecurrentPPO" else "Policy"
    if is_dict:
        fitting = ["MultiInput"] if has_image(space) else ["MultiInput", "Mlp"]
    else:
        fitting = ["Cnn", "Mlp"] if len(space.shape or ()) == 3 else ["Mlp"]
    names = [kind + ending for kind in fitting if kind in kinds]
    if policy is not None and policy not in names:
        raise ConfigError(
            f"algorithm.params.policy={brief(policy)} does not fit {family} on these observations. "
            f"Use algorithm.params.policy={names[0]}."
        )


def _check_name(name: str, constructor: Constructor, reserved: tuple[str, ...], key: str, owner: str) -> None:
    known = [other for other in constructor.parameters if other not in reserved]
    if name not in known:
        hint = did_you_mean(str(name), known) or f" It takes: {', '.join(known)}."
        raise ConfigError(f"Unknown key '{key}.{name}': {owner} has no such parameter.{hint}")


def _check_value(algorithm: Constructor, name: str, value: object, annotation: str) -> None:
    key = f"{_KEY}.{name}"
    if name == "net_arch":
        _check_layers(algorithm, value)
    elif name in _CLASS_SOURCES:
        if not isinstance(value, str):
            raise ConfigError(f"{key}={brief(value)}: should be the name of a class.")
        library_class(name, value)
    elif name in _COUNTS and not _is_count(value):
        raise ConfigError(f"{key}={brief(value)}: should be a whole number greater than 0.")
    else:
        check_kind(key, value, annotation)


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _check_layers(algorithm: Constructor, layers: object) -> None:
    roles = ("pi", "vf") if algorithm.is_on_policy else () if algorithm.family in ("DQN", "QRDQN") else ("pi", "qf")
    given = layers
    if algorithm.is_on_policy and isinstance(layers, list) and len(layers) == 1 and isinstance(layers[0], dict):
        layers = layers[0]  # As SB3 before 1.8 had it.
    if isinstance(layers, dict):
        # An on-policy network that is left out has no hidden layers; one under another name would be ignored.
        fits = bool(roles) and (set(layers) <= set(roles) if algorithm.is_on_policy else set(layers) == set(roles))
        networks = list(layers.values())
    else:
        fits, networks = True, [] if layers is None else [layers]
    if not fits or not all(isinstance(widths, list) and all(map(_is_count, widths)) for widths in networks):
        apart = f", or for each network, as in {{{roles[0]}: [64], {roles[1]}: [64, 64]}}" if roles else ""
        raise ConfigError(f"{_KEY}.net_arch={brief(given)}: list the layers' widths, as in [64, 64]{apart}.")


def _check_optimizer_arguments(family: str, arguments: Json) -> None:
    if family in ("A2C", "QRDQN") and "optimizer_class" not in arguments:
        return  # They bring an optimiser of their own, with its arguments.
    name = library_class("optimizer_class", arguments.get("optimizer_class", "Adam"))
    path = library_classes("optimizer_class")[name] if name else None
    if name and path and (constructor := constructor_in_source(path, name)):
        for argument in arguments.get("optimizer_kwargs") or {}:
            _check_name(argument, constructor, _GIVEN_TO_AN_OPTIMIZER, f"{_KEY}.optimizer_kwargs", name)
