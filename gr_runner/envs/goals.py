"""Reading goals as people type them."""

import re
from typing import Any

import numpy as np

from gr_runner.config.literals import parse_literal

_NUMBER = r"-?\d+(?:\.\d+)?"
_CROSSED_NUMBERS = re.compile(rf"{_NUMBER}(?:\s*[xX×]\s*{_NUMBER})+")


def read_goal_text(typed: object, key: str) -> object:
    """Goals may come as `(5,5)` or `5x5`. YAML splits `[(5,5), (7,4)]` at every comma, so lists are rejoined."""
    if not _holds_text(typed):
        return typed
    text = _CROSSED_NUMBERS.sub(lambda match: "(" + re.sub("[xX×]", ",", match[0]) + ")", _rejoined(typed)).strip()
    return parse_literal(text if text.startswith("[") else f"[{text}]", key)


def _holds_text(value: object) -> bool:
    return any(map(_holds_text, value)) if isinstance(value, list | tuple) else isinstance(value, str)


def _rejoined(value: object) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_rejoined, value)) + "]"
    return str(value).replace("'", "")


def numbers(typed: Any, size: int, example: str, whole: bool = False) -> tuple[Any, ...]:
    """Check a typed goal for `Domain.check_goal`, and return it as a tuple, or raise ValueError.

    Args:
        typed: The goal as the user gave it.
        size: How many finite numbers a goal has.
        example: A list of goals for the error message, such as "[[5,5],[7,4]]".
        whole: Whether the numbers must be whole.
    """
    fits = isinstance(typed, list | tuple) and len(typed) == size
    if not fits or not all(type(value) in (int, float) and np.isfinite(value) for value in typed):
        raise ValueError(f"has the wrong shape: a goal here is {size} numbers. Write a list of goals, as in {example}.")
    if whole and any(value != int(value) for value in typed):
        raise ValueError(f"has the wrong shape: a goal here is {size} whole numbers, as in {example}.")
    return tuple(int(value) if whole else value for value in typed)
