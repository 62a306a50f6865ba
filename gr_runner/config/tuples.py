"""Carries tuples among a simulator's arguments. YAML and JSON have only lists, so `(3,4)` is kept as [_tuple_,3,4]."""

import ast
import re
from typing import Annotated, TypeVar, cast

from pydantic import AfterValidator, WrapSerializer

from gr_runner.types import Json

MARK = "_tuple_"
_KEYS_WITH_TUPLES = re.compile(r"(rollout\.)?env\.(kwargs|wrappers|reset_options)(\..+)?")

Value = TypeVar("Value")


class _TupleMarker(ast.NodeTransformer):
    found = False

    def visit_Tuple(self, node: ast.Tuple) -> ast.List:
        self.found = True
        return ast.List([ast.Constant(MARK), *map(self.visit, node.elts)], ast.Load())


def marked_text(key: str, typed: str) -> str | None:
    """The typed value with its tuples as marked lists. None if it has none, or the key takes none."""
    if not (_KEYS_WITH_TUPLES.fullmatch(key) and typed.startswith(("(", "[", "{", "dict(")) and "(" in typed):
        return None
    marker = _TupleMarker()
    try:
        text = ast.unparse(marker.visit(ast.parse(typed, mode="eval")))
    except (SyntaxError, ValueError, RecursionError):
        return None
    return text if marker.found else None


def with_tuples(value: Value) -> Value:
    """Turns the marked lists back into tuples."""
    if isinstance(value, dict):
        return cast(Value, {key: with_tuples(item) for key, item in value.items()})
    if isinstance(value, list):
        items = [with_tuples(item) for item in value]
        return cast(Value, tuple(items[1:]) if items[:1] == [MARK] else items)
    return value


def _with_marks(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_marks(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [MARK] * isinstance(value, tuple) + [_with_marks(item) for item in value]
    return value


Arguments = Annotated[
    Json, AfterValidator(with_tuples), WrapSerializer(lambda value, serialize: serialize(_with_marks(value)))
]
"""Keyword arguments that hold real tuples, and are stored with marked lists."""
