"""The unit of length that a heading names, as in `x (mm)` or `x_mm`."""

import re
from fractions import Fraction

_NAMES = {
    "µm": "μm|um|microns?|micromet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "km": "km|kilomet(?:er|re)s?",
    "in": "in|inch(?:es)?",
    "ft": "ft|f(?:ee|oo)t",
    "yd": "yd|yards?",
    "px": "px|pixels?",
    "cells": "cells?",
}
METRES = {
    unit: Fraction(length)
    for unit, length in zip(_NAMES, ("1e-6", "0.001", "0.01", "1", "1000", "0.0254", "0.3048", "0.9144"), strict=False)
}
"""The length of each unit that has one. Pixels and cells have none."""

_UNIT = re.compile(rf"(?:^|[(\[_/ ])(?:in )?({'|'.join(_NAMES.values())})[)\]]?$")
_SUFFIX = re.compile(
    rf"\s*[(\[].*[)\]]$|(?: in |[_/ ]+)(?:{'|'.join(_NAMES.values())}|ms|s|sec|seconds|deg|degrees|utc)$"
)


def unit_in_heading(heading: str) -> str:
    """Empty if there is none. `heading` is in lower case, and may be a unit alone."""
    found = _UNIT.search(heading)
    return next(unit for unit, names in _NAMES.items() if re.fullmatch(names, found[1])) if found else ""


def is_unit(cell: str) -> bool:
    """Of anything. A dash says that a column has none."""
    return cell in ("-", "°") or not without_unit(f" {cell}").strip()


def without_unit(heading: str) -> str:
    return _SUFFIX.sub("", heading)
