"""What a column's heading means: the role that it usually has, and the unit that it names, as in `x (mm)`."""

import functools
import re
from fractions import Fraction

from gr_runner.config.table_columns import COLUMN_NAMES
from gr_runner.data.readers.goals import folded


def _with_suffixes(nouns: str) -> str:
    """Each noun alone, and as in `subject_id` or `frame_no`."""
    suffixes = ("", "id", "code", "number", "num", "nr", "no", "index", "idx")
    return " ".join(noun + suffix for noun in nouns.split() for suffix in suffixes)


_USUAL_HEADINGS = {
    "track": _with_suffixes("track trajectory traj trip trial episode particle")
    + " trackname individuallocalidentifier",
    "x": "posx xpos positionx xposition",
    "y": "posy ypos positiony yposition",
    "z": "posz zpos positionz zposition",
    "lon": "long locationlong gpslon gpslong gpslongitude decimallongitude",
    "lat": "locationlat gpslat gpslatitude decimallatitude",
    "t": "timestamp datetime trackedat recordedat ts stamp unixtime gpstime elapsed elapsedtime seconds millis "
    f"timestampns timens positiont {_with_suffixes('frame')} timestep step",
    "goal": "destination dest target label goalname goalid truegoal intent intention",
    "subject": _with_suffixes("subject subj participant person user volunteer player driver patient")
    + " pid workerid animalid",
}
"""Written without spaces and underscores, the likeliest first. They count where no column has the role's own name."""

_UNIT_NAMES = {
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
_MICROMETRES = {"µm": 1, "mm": 10**3, "cm": 10**4, "m": 10**6, "km": 10**9, "in": 25_400, "ft": 304_800, "yd": 914_400}
_ANY_UNIT = "|".join(_UNIT_NAMES.values())
_UNIT = re.compile(rf"(?:^|[(\[_/ ])(?:in )?({_ANY_UNIT})[)\]]?$")
_UNIT_SUFFIX = re.compile(rf"\s*[(\[].*[)\]]$|(?: in |[_/ ]+)(?:{_ANY_UNIT}|ms|s|sec|seconds|deg|degrees|utc)$")


@functools.lru_cache(maxsize=1024)
def spellings(heading: str) -> frozenset[str]:
    """The heading as it is, without its unit or NumPy's leading #, and run together: `Track ID` is also `trackid`."""
    bare = _UNIT_SUFFIX.sub("", folded(heading).lstrip("#% "))
    return frozenset({folded(heading), bare, re.sub(r"(?<=\w)[ _.-](?=\w)", "", bare)})


def headings_for(role: str) -> tuple[str, ...]:
    return (*COLUMN_NAMES[role], *_USUAL_HEADINGS.get(role, "").split())


def usual_rank(heading: str, role: str) -> int | None:
    """The place of a heading among those for a role, from 0 for the likeliest. None if it is not among them."""
    return next((rank for rank, usual in enumerate(headings_for(role)) if usual in spellings(heading)), None)


def length_unit(heading: str) -> str:
    """The unit of length that a heading names, or that it consists of. Empty if there is none."""
    found = _UNIT.search(folded(heading))
    return next(unit for unit, names in _UNIT_NAMES.items() if re.fullmatch(names, found[1])) if found else ""


def is_unit(cell: str) -> bool:
    """Whether a cell is a unit of any quantity. A dash says that the column has none."""
    return cell in ("-", "°") or not _UNIT_SUFFIX.sub("", f" {folded(cell)}").strip()


def unit_ratio(unit: str, other: str) -> Fraction | None:
    """How many of `other` make one `unit`. None for pixels and cells, which have no length."""
    return Fraction(_MICROMETRES[unit], _MICROMETRES[other]) if {unit, other} <= _MICROMETRES.keys() else None
