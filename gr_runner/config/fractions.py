"""Reads a fraction of an episode, counts the steps that it keeps, and writes it as a percentage."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Literal

Rounding = Literal["down", "nearest", "up", "above"]

_ROUNDINGS: dict[Rounding, Callable[[Fraction], int]] = {
    "down": math.floor,
    "nearest": round,
    "up": math.ceil,
    "above": lambda steps: math.floor(steps) + 1,
}
_LARGEST_DENOMINATOR = 10_000
_LONGEST_TYPED_DECIMAL = 15


def read_fraction(value: object) -> object:
    """`30%` and `1/7` as numbers. Anything else is left to the schema."""
    if not isinstance(value, str) or not ("/" in value or value.strip().endswith("%")):
        return value
    try:
        if "/" in value:
            above, below = value.split("/")
            return int(above) / int(below)
        return float(Decimal(value.strip().removesuffix("%")) / 100)
    except (ArithmeticError, ValueError):
        raise ValueError("should be a fraction such as 0.3 or 1/7, or a percentage such as 30%") from None


@functools.lru_cache(maxsize=4096)
def _as_typed(fraction: float) -> Fraction:
    """The exact ratio that the user meant. As floats, 0.29 × 100 falls just short of 29."""
    ratio = Fraction(fraction).limit_denominator(_LARGEST_DENOMINATOR)
    return ratio if float(ratio) == fraction else Fraction(repr(fraction))


def kept_count(fraction: float, length: int, rounding: Rounding = "down") -> int:
    """How many of an episode's steps a view keeps: at least one, and at most all."""
    return max(1, min(int(length), _ROUNDINGS[rounding](_as_typed(fraction) * int(length))))


def percent(fraction: float) -> str:
    """For metric names and titles. A recurring decimal, such as that of 1/7, gets two places."""
    share = Decimal(repr(float(fraction))) * 100
    if len(share.normalize().as_tuple().digits) > _LONGEST_TYPED_DECIMAL:
        share = round(share, 2)
    return format(share.normalize(), "f")
