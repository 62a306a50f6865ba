"""Columns of text as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.table import Table
from gr_runner.errors import UserError

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = "^[-+]?\\d{1,3}([ '\u2019\u00a0\u202f]\\d{3})+([.,]\\d*)?$"
_LOST = r"(?i)^([-+]?(nan|inf|infinity)|-|--|\.)$"
_MARKS = {"point": ".", "comma": ","}
_LARGEST = 1e100  # Its square is still finite.


def _grouped(mark: str, ending: str = "") -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+{ending}$"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def is_lost(table: Table, names: Sequence[str]) -> np.ndarray:
    """For each row, whether one of these columns has no value, as where a tracker lost sight of its target."""
    return np.any([table.is_missing(name) | matches(table.columns[name], _LOST) for name in names], axis=0)


def read_numbers(table: Table, names: Sequence[str], decimal: str | None) -> np.ndarray:
    """(rows, columns). `decimal` is `data.decimal`."""
    separators = np.array([source.separator or "" for source in table.sources])[table.source_of_row]
    if len(kinds := np.unique(separators)) > 1:  # Files that different programs saved may have different marks.
        values = np.empty((len(table), len(names)))
        for kind in kinds:
            values[separators == kind] = read_numbers(table.only(separators == kind), names, decimal)
        return values
    cells = pa.concat_arrays([table.columns[name] for name in names])
    cells = _with_points(_Cells(table, names), cells, _MARKS.get(decimal or ""))
    is_number = matches(cells, _PLAIN)
    values = pc.if_else(is_number, cells, "nan").cast(pa.float64()).to_numpy()
    if not (is_usable := np.abs(values) < _LARGEST).all():
        raise _Cells(table, names).error(~is_usable, "is no number. Correct it, or remove the row.")
    return values.reshape(len(names), -1).T.copy()


def may_all_be_thousands(table: Table, names: Sequence[str]) -> bool:
    """Whether every number is like 2.100, in a file whose writer may have grouped thousands with points."""
    is_grouped = all(matches(table.columns[name], _grouped(".")).all() for name in names)
    return is_grouped and any(source.separator not in (",", None) for source in table.sources)


class _Cells:
    """Some columns, end to end."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table, self.names = table, names

    def error(self, is_wrong: np.ndarray, problem: str) -> UserError:
        row, column = np.argwhere(is_wrong.reshape(len(self.names), -1).T)[0].tolist()
        name, others = self.names[column], int(is_wrong.sum()) - 1
        likewise = f" So it is with {others} more." if others else ""
        return self.table.error(row, f"{name} = {self.table.shown(name, row)} {problem}{likewise}")


def _with_points(source: _Cells, cells: pa.Array, decimal: str | None) -> pa.Array:
    """A mark is taken to group thousands only where the user or some number shows that it does."""
    is_plain = matches(cells, _PLAIN).all()
    if is_plain and (decimal == "." or not matches(cells, _grouped(".")).any()):
        return cells
    if not is_plain:
        cells = pc.replace_substring(cells, "−", "-")
        without_spaces = pc.replace_substring_regex(cells, r"[^-+\d.,]", "")
        cells = pc.if_else(matches(cells, _SPACED_THOUSANDS), without_spaces, cells)
    if decimal := decimal or _shown_decimal_mark(source.table, cells):
        mark = "," if decimal == "." else "."
        is_grouped = matches(cells, _grouped(mark, rf"([{decimal}]\d*)?"))
        cells = pc.if_else(is_grouped, pc.replace_substring(cells, mark, ""), cells)
    with_points = pc.replace_substring(cells, ",", ".")
    is_number = matches(with_points, _PLAIN)
    has_comma, has_point = (is_number & matches(cells, mark) for mark in (",", r"\."))
    if has_comma.any() and has_point.any():
        fewer = has_comma if has_comma.sum() <= has_point.sum() else has_point
        raise source.error(
            fewer, "has another decimal mark than the other numbers. Use one, or name it as data.decimal."
        )
    for (word, mark), has_mark in zip(_MARKS.items(), (has_point, has_comma), strict=True):
        if not decimal and _may_group_thousands(source, cells, mark, has_mark):
            raise source.error(
                has_mark,
                f"may have a decimal {word}, or one for thousands. "
                "Name the decimal mark: data.decimal=point or data.decimal=comma.",
            )
    return with_points


def _shown_decimal_mark(table: Table, cells: pa.Array) -> str | None:
    """The columns are read together, so one that leaves the decimal mark open learns from another."""
    for mark, decimal in ((",", "."), (".", ",")):
        if not (is_grouped := matches(cells, _grouped(mark, rf"([{decimal}]\d+)?"))).any():
            continue
        if matches(cells, _grouped(mark, rf"([{decimal}]\d+|[{mark}]\d{{3}})")).any():
            return decimal
        if (is_grouped == matches(cells, f"[{mark}]")).all():
            coordinates = pa.concat_arrays([table.cells(axis) for axis in ("x", "y")])
            has_decimals = matches(coordinates, rf"\d[{decimal}]\d")
            if has_decimals.any() and not matches(coordinates, f"[{mark}]").any():
                return decimal  # Frame 1.025 beside the position 2,01.
    return None


def _may_group_thousands(source: _Cells, cells: pa.Array, mark: str, has_mark: np.ndarray) -> bool:
    """Every number with the mark could be a whole one, as 1.087 could, and there are whole numbers beside them."""
    if not has_mark.any() or not matches(cells, _grouped(mark))[has_mark].all():
        return False
    separator = source.table.sources[source.table.source_of_row[0]].separator
    if (mark == ",") != (separator == ";"):  # By custom, decimal commas go with semicolons.
        return bool(matches(cells, r"^[-+]?\d{1,3}$").any()) and not matches(cells, r"^[-+]?\d{4,}$").any()
    if mark == "." and separator in (",", None):
        return False
    by_column = (len(source.names), -1)
    has_hundreds = matches(cells, r"^[-+]?\d{3}$").reshape(by_column).any(axis=1)
    return bool((has_hundreds & has_mark.reshape(by_column).any(axis=1)).any())
