"""Reads Python-like text in a config, such as the RL Zoo writes, as plain values. The text is never evaluated."""

import ast
import re
import sys
import warnings
from typing import Any, TypeGuard

from gr_runner.errors import ConfigError, shortened


def brief(value: object) -> str:
    """A value as an error message shows it."""
    return shortened(repr(value))


def parse_literal(text: str, key: str) -> Any:
    """Read Python-like text such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`. Names become strings."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes in strings.
            return _literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ConfigError(
            f"{key}={brief(text)} cannot be read. It may hold numbers, strings, names, lists and dict(...) with each "
            "key once, but no code: nothing in a config is executed."
        ) from None


def _literal(node: ast.expr) -> object:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(item.arg for item in keywords):
            return _mapping([(keyword.arg, _literal(keyword.value)) for keyword in keywords])
        case ast.Dict(keys=keys, values=values) if all(keys):
            return _mapping([(_literal(name), _literal(item)) for name, item in zip(keys, values, strict=True) if name])
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return {"true": True, "false": False, "null": None}.get(name, name)
    value = ast.literal_eval(node)
    if not (value is None or isinstance(value, str | float | bool) or is_number(value)):
        raise ValueError("no value that a config can hold")
    return value


def _mapping(pairs: list[tuple[object, object]]) -> dict[object, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


def is_number(value: object) -> TypeGuard[int | float]:
    """Whether the value is an int or float that is finite as a float. Booleans do not count."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max
