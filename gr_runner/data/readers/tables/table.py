"""Helpers for a table of tracks or of events, which is a DataFrame of text.

Its columns are named for their role, such as `track` or `x`. A column with no known role is named `other:HEADING`.
The columns `file_info` and `line` say where each row was read, so that an error can name the place.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.errors import UserError, shortened

OTHER = "other:"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "None", "null", "NULL", "\\N")
"""How R, pandas, spreadsheets and databases write an empty cell."""

_INTEGER_AS_FLOAT = re.compile(r"-?\d+[.,]0+|-?\d[.,]\d+[eE][-+]\d\d")


@dataclass(frozen=True, eq=False)
class FileInfo:
    """Where rows were read. `place` is as in "tracks.csv, line". `units` has each column's unit of length, if any."""

    path: Path
    place: str
    separator: str | None
    units: Mapping[str, str]


def path_of(table: pd.DataFrame) -> Path:
    """The first file, for an error about the whole table."""
    return Path(table["file_info"].iloc[0].path)


class Record(dict[str, Any]):
    """One row of a table, with long cells shortened for an error message."""

    def __init__(self, table: pd.DataFrame, at: int) -> None:
        cells = table.iloc[at].items()
        super().__init__({str(key): shortened(cell) if isinstance(cell, str) else cell for key, cell in cells})
        self.place = f"{self['file_info'].place} {self['line']}"

    def error(self, message: str) -> UserError:
        return UserError(f"{self.place}: {message}")

    def place_beside(self, named: "Record") -> str:
        """The place, for a message that has already placed the row `named`. The same file is not named twice."""
        return self.place.rpartition(", ")[2] if self["file_info"] is named["file_info"] else self.place


def first_record(table: pd.DataFrame, is_wanted: np.ndarray | pd.Series) -> Record | None:
    return Record(table, int(is_wanted.argmax())) if is_wanted.any() else None


def other_columns(table: pd.DataFrame) -> dict[str, str]:
    """The name of each column with no known role, by its heading."""
    return {name.removeprefix(OTHER): name for name in table.columns if name.startswith(OTHER)}


def matches(cells: pd.Series, pattern: str) -> np.ndarray:
    """Whether each cell contains the pattern. `Series.str.contains` would warn about the patterns' groups."""
    return np.asarray(pc.match_substring_regex(pa.array(cells), pattern))


def replaced(cells: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """Most columns hold nothing to replace, and searching them is several times quicker than rewriting them."""
    return cells.str.replace(pattern, replacement, regex=True) if matches(cells, pattern).any() else cells


def clean_names(cells: pd.Series) -> pd.Series:
    """Names stay text, so 007 is not 7. Only a column of integers that was saved as floats, such as 7.0, is changed."""
    names = {text: unicodedata.normalize("NFC", text).replace("\u00a0", " ") for text in cells.unique()}
    if all(_INTEGER_AS_FLOAT.fullmatch(text) for text in names if text):
        values = {text: float(text.replace(",", ".")) for text in names if text}
        if len(set(values.values())) == len(values) and all(value.is_integer() for value in values.values()):
            names |= {text: str(int(value)) for text, value in values.items()}
    return cells if all(text == name for text, name in names.items()) else cells.map(names)


def natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A key for sorting, by which walk2 comes before walk10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else part for at, part in enumerate(parts)], name
