"""Columns of text as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.dataset.tracks.table import Table
from gr_runner.errors import UserError

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = "^[-+]?\\d{1,3}([ '\u2019\u00a0\u202f]\\d{3})+([.,]\\d*)?$"
_LARGEST = 1e100  # Its square is still finite.


def _grouped(mark: str, ending: str = "") -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+{ending}$"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def read_numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    """(rows, columns). The columns are read together, so one that leaves the decimal mark open learns from another."""
    cells = pa.concat_arrays([table.columns[name] for name in names])
    if not matches(cells, _PLAIN).all():
        cells = _with_points(_Cells(table, names), cells)
    is_number = matches(cells, _PLAIN)
    values = pc.if_else(is_number, cells, "nan").cast(pa.float64()).to_numpy()
    if not (is_usable := np.abs(values) < _LARGEST).all():
        raise _Cells(table, names).error(~is_usable, "is no number. Correct it, or remove the row.")
    return values.reshape(len(names), -1).T.copy()


class _Cells:
    """Some columns, end to end."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table, self._names = table, names

    def error(self, is_wrong: np.ndarray, problem: str) -> UserError:
        row, column = np.argwhere(is_wrong.reshape(len(self._names), -1).T)[0].tolist()
        name, others = self._names[column], int(is_wrong.sum()) - 1
        likewise = f" So it is with {others} more." if others else ""
        return self.table.error(row, f"{name} = {self.table.shown(name, row)} {problem}{likewise}")


def _with_points(source: _Cells, cells: pa.Array) -> pa.Array:
    """A mark is taken to group thousands only where some number shows that it does."""
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.if_else(matches(cells, _SPACED_THOUSANDS), pc.replace_substring_regex(cells, r"[^-+\d.,]", ""), cells)
    for mark, decimal in ((",", "."), (".", ",")):
        if matches(cells, _grouped(mark, rf"[{decimal}]\d+")).any():
            is_grouped = matches(cells, _grouped(mark, rf"([{decimal}]\d*)?"))
            cells = pc.if_else(is_grouped, pc.replace_substring(cells, mark, ""), cells)
            break
    with_points = pc.replace_substring(cells, ",", ".")
    is_number = matches(with_points, _PLAIN)
    has_comma, has_point = (is_number & matches(cells, mark) for mark in (",", r"\."))
    if has_comma.any() and has_point.any():
        fewer = has_comma if has_comma.sum() <= has_point.sum() else has_point
        raise source.error(fewer, "has another decimal mark than the other numbers. Use points only, or commas only.")
    may_be_thousands = has_comma.any() and matches(cells, _grouped(","))[has_comma].all()
    if may_be_thousands and source.table.separator != ";" and (is_number & ~has_comma).any():
        raise source.error(has_comma, "may have a decimal comma, or one for thousands. Write it with a point, or none.")
    return with_points
