"""Columns of names. They stay text: 007 is not 7."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_WHOLE_AS_A_FLOAT = re.compile(r"-?\d+[.,]0+|-?\d[.,]\d+[eE][-+]\d\d")
_MOST_LISTED = 5


def read_names(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct names, and the index of each row's among them."""
    texts, text_of_row = distinct_texts(cells)
    return _without_zeros(texts), text_of_row


def distinct_texts(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    encoded = cells.dictionary_encode()
    spellings = [unicodedata.normalize("NFC", name).replace("\u00a0", " ") for name in encoded.dictionary.to_pylist()]
    indices = {name: index for index, name in enumerate(dict.fromkeys(spellings))}
    return list(indices), np.array([indices[name] for name in spellings])[encoded.indices.to_numpy()]


def _without_zeros(names: list[str]) -> list[str]:
    """NumPy and pandas save the name 7 as 7.0000000e+00 or 7.0."""
    if not all(_WHOLE_AS_A_FLOAT.fullmatch(name) for name in names if name):
        return names
    values = {name: float(name.replace(",", ".")) for name in names if name}
    if len(set(values.values())) < len(values) or not all(value.is_integer() for value in values.values()):
        return names
    return [name and str(int(values[name])) for name in names]


def natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """For sorting: walk2 comes before walk10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else part for at, part in enumerate(parts)], name


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(repr, names[:_MOST_LISTED])) + more
