"""What an RL algorithm's class is, and which parameters its constructor takes.

Reading a signature means importing Stable-Baselines3 and torch, which takes seconds. The parameters that our recipes
set are therefore listed here, and the class is imported only when a config sets another one.
"""

import functools
import inspect
import typing
from dataclasses import dataclass
from types import UnionType

from gr_runner.config.base import locate

SB3_PACKAGES = ("stable_baselines3", "sb3_contrib")

_COMMON = {"learning_rate": float, "gamma": float, "policy_kwargs": dict | None}
_REPLAY = {"buffer_size": int, "batch_size": int, "learning_starts": int, "gradient_steps": int}
_OFF_POLICY = {**_COMMON, **_REPLAY, "train_freq": int | tuple}
_EPSILON_GREEDY = {"exploration_fraction": float, "exploration_final_eps": float, "target_update_interval": int}
_ON_POLICY = {**_COMMON, "n_steps": int, "gae_lambda": float}

STOCK_ALGORITHMS: dict[str, dict[str, object]] = {
    "stable_baselines3.SAC": {**_OFF_POLICY, "tau": float, "ent_coef": str | float},
    "sb3_contrib.TQC": {**_OFF_POLICY, "tau": float, "ent_coef": str | float},
    "sb3_contrib.CrossQ": {**_OFF_POLICY, "ent_coef": str | float},
    "stable_baselines3.TD3": {**_OFF_POLICY, "tau": float, "action_noise": object | None},
    "stable_baselines3.DDPG": {**_OFF_POLICY, "tau": float, "action_noise": object | None},
    "stable_baselines3.DQN": {**_OFF_POLICY, "tau": float, **_EPSILON_GREEDY},
    "sb3_contrib.QRDQN": {**_OFF_POLICY, "tau": float, **_EPSILON_GREEDY},
    "stable_baselines3.PPO": {**_ON_POLICY, "batch_size": int, "n_epochs": int},
    "sb3_contrib.RecurrentPPO": {**_ON_POLICY, "batch_size": int | None, "n_epochs": int},
    "sb3_contrib.TRPO": {**_ON_POLICY, "batch_size": int},
    "stable_baselines3.A2C": {**_ON_POLICY},
}
"""For each algorithm in conf/algorithm, the types of the parameters that recipes set. A test holds them to SB3's."""


@dataclass(frozen=True)
class AlgorithmClass:
    target: str
    family: str | None
    """The name of the SB3 class that the algorithm is or extends, such as `SAC`. None for Q-learning."""
    is_off_policy: bool
    is_on_policy: bool

    @property
    def is_stock(self) -> bool:
        return self.target in STOCK_ALGORITHMS

    def load(self) -> type:
        return locate(self.target, "algorithm._target_")

    def parameter_types(self, name: str) -> set[type] | None:
        """The types that a parameter allows: an empty set if it states none, and None if there is no such parameter."""
        if name in STOCK_ALGORITHMS.get(self.target, {}):
            return types_in(STOCK_ALGORITHMS[self.target][name])
        if name in self.parameters:
            return types_in(self.parameters[name].annotation)
        return set() if self.takes_others else None

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The constructor's named parameters. Any `**kwargs` are assumed to be passed on to the next base class."""
        parameters: dict[str, inspect.Parameter] = {}
        for base in _lineage(self.load()):
            for name, parameter in inspect.signature(base).parameters.items():
                if not _is_sb3s(base) and typing.get_origin(parameter.annotation) in (UnionType, typing.Union):
                    # Only SB3's unions have known spellings. A value for one of the user's is passed on as written.
                    parameter = parameter.replace(annotation=parameter.empty)
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    parameters.setdefault(name, parameter)
            if not _takes_kwargs(base):
                break
        return parameters

    @property
    def takes_others(self) -> bool:
        """Whether the constructor has `**kwargs`, and so may take names that `parameters` lacks."""
        return _takes_kwargs(self.load())

    @property
    def defaults(self) -> dict[str, object]:
        return {name: None if one.default is one.empty else one.default for name, one in self.parameters.items()}


@functools.cache
def algorithm_class(target: str) -> AlgorithmClass:
    """Describes the class that `algorithm._target_` names. A stock algorithm is not imported for this."""
    if target in STOCK_ALGORITHMS:
        has_replay = "buffer_size" in STOCK_ALGORITHMS[target]
        return AlgorithmClass(target, target.partition(".")[2], is_off_policy=has_replay, is_on_policy=not has_replay)
    bases = [base.__name__ for base in _lineage(locate(target, "algorithm._target_")) if _is_sb3s(base)]
    return AlgorithmClass(target, next(iter(bases), None), "OffPolicyAlgorithm" in bases, "OnPolicyAlgorithm" in bases)


def types_in(annotation: object) -> set[type]:
    """The classes that an annotation allows: `int | tuple[int, str]` gives {int, tuple}."""
    is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
    options = [typing.get_origin(one) or one for one in (typing.get_args(annotation) if is_union else [annotation])]
    return {option for option in options if isinstance(option, type) and option is not inspect.Parameter.empty}


def _lineage(algorithm: type) -> tuple[type, ...]:
    return inspect.getmro(algorithm) if inspect.isclass(algorithm) else (algorithm,)


def _is_sb3s(base: type) -> bool:
    return str(base.__module__).partition(".")[0] in SB3_PACKAGES


def _takes_kwargs(base: type) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in inspect.signature(base).parameters.values())
