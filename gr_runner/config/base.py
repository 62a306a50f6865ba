"""Typed settings for your own classes, and building the class that a config names as its `_target_`.

The types `Integer`, `Number`, `Count`, `Seed`, `Probability`, `NonNegative`, `Positive` and `EpisodeSteps` serve as the
annotations of fields. Each refuses booleans, and those for real numbers also refuse NaN and infinity.
"""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from gr_runner.errors import ConfigError, UserError, describe, did_you_mean, shortened
from gr_runner.tools import secrets

MAX_EPISODE_STEPS = 1_000_000
SEED_LIMIT = 2**32
"""A config's seeds lie below this limit. Higher seeds are reserved for the trials of a search."""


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
    """A frozen pydantic model whose fields are config keys.

    A wrong value or an unknown key is refused before any work, with a message that names the key.

    Example:
        class Sticky(Settings):
            name: str
            probability: Probability = 0.25
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, protected_namespaces=(), defer_build=True
    )

    def model_dump(self, **options: Any) -> dict[str, Any]:
        """Like pydantic's method, but with `${oc.env:NAME}` in place of each secret, since dumps are stored."""
        return dict(secrets.unrevealed(super().model_dump(**options)))


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate(schema: type[SettingsT], values: Mapping[str, Any], prefix: str = "") -> SettingsT:
    """Check plain values against a subclass of `Settings`, as in `validate(Sticky, {"name": "sticky"}, "noise")`.

    Args:
        schema: The class to make an instance of.
        values: A value for each of its fields.
        prefix: The config key that the values stand under, for error messages.

    Returns:
        The instance.

    Raises:
        ConfigError: With a line for each of the first five mistakes.
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(schema, problem, prefix) for problem in error.errors())
        raise ConfigError("\n".join(list(problems)[:5])) from None


def build(component: Mapping[str, Any], key: str, *arguments: object, methods: Sequence[str] = ()) -> Any:
    """Make the object that a section of a config describes, with the real values of its secrets.

    Args:
        component: A `_target_`, and the keyword arguments for it. `name` is passed only if the target takes it.
        key: The config key of the section, for error messages.
        *arguments: Positional arguments for the target. A subclass of `Settings` gets none.
        methods: The methods that the object must have.

    Returns:
        What the target returns.

    Raises:
        ConfigError: If the target cannot be imported, does not take these arguments, or lacks a method.

    Example:
        noise = build({"_target_": "mine.Sticky", "name": "sticky"}, "noise", methods=["start"])
    """
    if not isinstance(component, Mapping) or "_target_" not in component:
        raise ConfigError(f"{key} has no _target_. Add the class to build, such as `_target_: my_module.MyClass`.")
    built = _call_target(component, key, arguments)
    for method in methods:
        if not callable(getattr(built, method, None)):
            raise ConfigError(f"{key}: {component['_target_']} has no method `{method}`. See docs/extending.md.")
    return built


def locate(target: str, key: str) -> Any:
    """Import a class or function, as in `locate("mine.Sticky", "noise._target_")`. This runs its module's code.

    Args:
        target: `module.Name` or `module:Name`.
        key: The config key that holds the name, for error messages.

    Returns:
        The class or function.

    Raises:
        ConfigError: If the import fails, or the object cannot be called.
    """
    from gr_runner.config.composing.hydra_internals import import_object  # Subclassing `Settings` needs no Hydra.

    try:
        found = import_object(str(target).replace(":", "."))
    except (ImportError, ValueError) as error:
        if isinstance(error.__cause__, UserError):  # The module itself says what is wrong.
            raise error.__cause__ from None
        raise ConfigError(
            f"{key}={target!r} cannot be imported ({describe(error.__cause__ or error)}). Name it as module.Class, "
            "and keep the module in the --config-dir folder or on PYTHONPATH."
        ) from None
    if not callable(found):
        raise ConfigError(f"{key}={target!r} is no class or function. Name it as module.Class.")
    return found


def _call_target(component: Mapping[str, Any], key: str, arguments: tuple[object, ...]) -> object:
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


def _explain(schema: type[Settings], problem: ErrorDetails, prefix: str) -> str:
    """One of pydantic's errors as a sentence with the dotted key and its value."""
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
    shows_value = not isinstance(problem["input"], dict) and value == shortened(value)
    return f"{key}={value}: {reason}" if shows_value else f"{key}: {reason}"


def _keys_under(schema: Any, path: list[str]) -> list[str]:
    for name in path:
        annotation = schema.model_fields[name].annotation
        options = (annotation, *typing.get_args(annotation))
        schema = next(option for option in options if inspect.isclass(option) and issubclass(option, BaseModel))
    return [field.alias or name for name, field in schema.model_fields.items()]
