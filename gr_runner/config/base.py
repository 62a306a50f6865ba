"""Typed settings, and errors in them that name the key, the value and the fix."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from gr_runner.errors import ConfigError, describe, did_you_mean, shortened
from gr_runner.tools import secrets

MAX_EPISODE_STEPS = 1_000_000
MAX_NESTING = 30
SEED_LIMIT = 2**32
"""No config gives a run this seed or a higher one. Those belong to the trials of a search."""


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Integer = Annotated[int, BeforeValidator(_no_boolean)]
Number = Annotated[float, BeforeValidator(_no_boolean), Field(allow_inf_nan=False)]
Count = Annotated[Integer, Field(ge=1)]
Seed = Annotated[Integer, Field(ge=0, lt=SEED_LIMIT)]
Probability = Annotated[Number, Field(ge=0, le=1)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
EpisodeSteps = Annotated[Integer, Field(ge=1, le=MAX_EPISODE_STEPS)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, protected_namespaces=(), defer_build=True
    )

    def model_dump(self, **options: Any) -> dict[str, Any]:
        """With a reference in place of each secret that `build` put in, since dumps are stored and hashed."""
        return dict(secrets.unrevealed(super().model_dump(**options)))


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate(schema: type[SettingsT], values: Mapping[str, Any], prefix: str = "") -> SettingsT:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(schema, problem, prefix) for problem in error.errors())
        raise ConfigError("\n".join(list(problems)[:5])) from None


def _explain(schema: type[Settings], problem: ErrorDetails, prefix: str) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key, value = ".".join(filter(None, [prefix, *names])), repr(problem["input"])
    if problem["type"] == "extra_forbidden":
        known = _keys_under(schema, names[:-1])
        stem = key.removesuffix(names[-1])
        hint = did_you_mean(names[-1], known).replace("'", f"'{stem}", 1) or f" The keys there: {', '.join(known)}."
        return f"Unknown key '{key}' (set to {shortened(value)}).{hint}"
    if problem["type"] == "missing":
        return f"{key} is missing. Give it a value."
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = reason.replace("valid integer", "whole number")
    if not names:
        return reason
    reason += "" if reason.endswith((".", "?")) else "."
    is_echoed = not isinstance(problem["input"], dict) and value == shortened(value)
    return f"{key}={value}: {reason}" if is_echoed else f"{key}: {reason}"


def _keys_under(schema: Any, path: list[str]) -> list[str]:
    for name in path:
        annotation = schema.model_fields[name].annotation
        options = (annotation, *typing.get_args(annotation))
        schema = next(option for option in options if inspect.isclass(option) and issubclass(option, BaseModel))
    return [field.alias or name for name, field in schema.model_fields.items()]


def locate(target: str, key: str) -> Any:
    """The class or function that the user's own config names."""
    from hydra._internal.utils import _locate  # The public `get_object` would also log each failure.

    try:
        found = _locate(str(target).replace(":", "."))
    except (ImportError, ValueError) as error:
        raise ConfigError(
            f"{key}={target!r} cannot be imported ({describe(error.__cause__ or error)}). Name it as module.Class, "
            "and keep the module in the --config-dir folder or on PYTHONPATH."
        ) from None
    if not callable(found):
        raise ConfigError(f"{key}={target!r} is no class or function. Name it as module.Class.")
    return found


def build(component: Mapping[str, Any], key: str, *arguments: object, methods: Sequence[str] = ()) -> Any:
    """Make the object that a `_target_` names, from the keys beside it. It must have these `methods`."""
    if not isinstance(component, Mapping) or "_target_" not in component:
        raise ConfigError(f"{key} has no _target_. Add the class to build, such as `_target_: my_module.MyClass`.")
    built = _call(component, key, arguments)
    for method in methods:
        if not callable(getattr(built, method, None)):
            raise ConfigError(f"{key}: {component['_target_']} has no method `{method}`. See docs/extending.md.")
    return built


def _call(component: Mapping[str, Any], key: str, arguments: tuple[object, ...]) -> object:
    target = locate(component["_target_"], f"{key}._target_")
    values = secrets.revealed({name: value for name, value in component.items() if name != "_target_"}, key)
    if inspect.isclass(target) and issubclass(target, Settings):
        return validate(target, values, key)
    signature = inspect.signature(target)
    if "name" not in signature.parameters:
        values.pop("name", None)
    try:
        signature.bind(*arguments, **values)
    except TypeError as error:
        unknown = next((name for name in values if name not in signature.parameters), "")
        hint = did_you_mean(unknown, signature.parameters) if unknown else ""
        raise ConfigError(f"{key}: {component['_target_']} {error}.{hint}") from None
    return target(*arguments, **values)
