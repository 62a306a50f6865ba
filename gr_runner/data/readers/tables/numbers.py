"""Reads columns of text as numbers, with a decimal point or a decimal comma and with marks between thousands."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gr_runner.data.readers.tables.table import MISSING, Record, matches
from gr_runner.errors import UserError

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SPACED_THOUSANDS = "^[-+]?\\d{1,3}([ '\u2019\u00a0\u202f]\\d{3})+([.,]\\d*)?$"
_NO_VALUE = r"(?i)^([-+]?(nan|inf|infinity)|-|--|\.)$"
_MARKS = {"point": ".", "comma": ","}
_LARGEST = 1e100  # Its square is still finite.
NAME_THE_MARK = "Name the decimal mark: data.decimal=point or data.decimal=comma."


def _grouped_by(mark: str, ending: str = "") -> str:
    """The pattern of a number in which this mark could group thousands."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+{ending}$"


def has_no_value(cells: pd.Series) -> np.ndarray:
    """True where a cell is empty or not finite, as where a tracker lost sight of its target."""
    return np.asarray(cells.isin(MISSING)) | matches(cells, _NO_VALUE)


def may_all_be_thousands(table: pd.DataFrame) -> bool:
    """Whether every x and y is like 2.100, in a file whose writer may have grouped thousands with points."""
    are_grouped = all(matches(table[axis], _grouped_by(".")).all() for axis in ("x", "y"))
    return are_grouped and any(info.separator not in (",", None) for info in table["file_info"].unique())


def read_numbers(table: pd.DataFrame, columns: Sequence[str], decimal: str | None, fix: str = "") -> np.ndarray:
    """Returns (rows, columns). `decimal` is `data.decimal`. Where that has no say, `fix` is the advice instead."""
    values = np.empty((len(table), len(columns)))
    separators = table["file_info"].map(lambda info: info.separator or "")
    for rows in table.groupby(separators).indices.values():  # Different programs may have used different marks.
        part = table.iloc[rows]
        cells = _with_decimal_points(part, columns, _MARKS.get(decimal or ""), fix)
        numbers = cells.where(matches(cells, _PLAIN), "nan").to_numpy(object).astype(float)
        if not (is_usable := np.abs(numbers) < _LARGEST).all():
            raise _cell_error(part, columns, ~is_usable, "is no number. Correct it, or remove the row.")
        values[rows] = numbers.reshape(len(columns), -1).T
    return values


def _with_decimal_points(table: pd.DataFrame, columns: Sequence[str], decimal: str | None, fix: str) -> pd.Series:
    """The columns' cells in one Series, with decimal points and without marks between thousands.

    A mark is taken to group thousands only if `decimal` or one of the numbers shows that it does.
    """
    cells = pd.concat([table[column] for column in columns], ignore_index=True).str.replace("−", "-")
    if (is_spaced := matches(cells, _SPACED_THOUSANDS)).any():
        cells = cells.mask(is_spaced, cells.str.replace(r"[^-+\d.,]", "", regex=True))
    if decimal := decimal or _evident_decimal_mark(table, cells):
        mark = "," if decimal == "." else "."
        cells = cells.mask(matches(cells, _grouped_by(mark, rf"([{decimal}]\d*)?")), cells.str.replace(mark, ""))
    with_points = cells.str.replace(",", ".")
    is_number = matches(with_points, _PLAIN)
    has_point, has_comma = (is_number & matches(cells, f"[{mark}]") for mark in ".,")
    if has_comma.any() and has_point.any():
        problem = f"has another decimal mark than the other numbers. {fix or 'Use one, or name it as data.decimal.'}"
        raise _cell_error(table, columns, min(has_comma, has_point, key=np.sum), problem)
    word, has_mark = "comma" if has_comma.any() else "point", has_comma | has_point
    if not decimal and has_mark.any() and _may_group_thousands(table, cells, _MARKS[word], has_mark):
        problem = f"may have a decimal {word}, or one for thousands. {fix or NAME_THE_MARK}"
        raise _cell_error(table, columns, has_mark, problem)
    return with_points


def _evident_decimal_mark(table: pd.DataFrame, cells: pd.Series) -> str | None:
    """The decimal mark, if a number such as 1.234,5 or 1.234.567 shows it. For times, the positions may show it."""
    for mark, decimal in ((",", "."), (".", ",")):
        if not (is_grouped := matches(cells, _grouped_by(mark, rf"([{decimal}]\d+)?"))).any():
            continue
        if matches(cells, _grouped_by(mark, rf"([{decimal}]\d+|[{mark}]\d{{3}})")).any():
            return decimal
        if "x" in table and (is_grouped == matches(cells, f"[{mark}]")).all():
            positions = pd.concat([table["x"], table["y"]])
            if matches(positions, rf"\d[{decimal}]\d").any() and not matches(positions, f"[{mark}]").any():
                return decimal  # As for frame 1.025 beside the position 2,01.
    return None


def _may_group_thousands(table: pd.DataFrame, cells: pd.Series, mark: str, has_mark: np.ndarray) -> bool:
    """Whether every number with the mark could be a whole one, as 1.087 could, and whole numbers stand beside them."""
    separator = table["file_info"].iloc[0].separator
    if (mark == "." and separator in (",", None)) or not matches(cells, _grouped_by(mark))[has_mark].all():
        return False
    if (mark == ",") != (separator == ";"):  # By custom, decimal commas go with semicolons, so little doubt is enough.
        return bool(matches(cells, r"^[-+]?\d{1,3}$").any()) and not matches(cells, r"^[-+]?\d{4,}$").any()
    has_hundreds = matches(cells, r"^[-+]?\d{3}$").reshape(-1, len(table)).any(axis=1)
    return bool((has_hundreds & has_mark.reshape(-1, len(table)).any(axis=1)).any())


def _cell_error(table: pd.DataFrame, columns: Sequence[str], is_wrong: np.ndarray, problem: str) -> UserError:
    """Names the first wrong cell. `is_wrong` has the columns end to end."""
    at, column = np.argwhere(is_wrong.reshape(len(columns), -1).T)[0].tolist()
    row, others = Record(table, at), int(is_wrong.sum()) - 1
    likewise = f" The same holds for {others} more." if others else ""
    return row.error(f"{columns[column]} = {row[columns[column]]!r} {problem}{likewise}")
