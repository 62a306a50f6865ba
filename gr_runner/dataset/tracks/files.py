"""A file as rows of text, whatever its format."""

import csv
import datetime
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.errors import UserError

Row = tuple[int, list[str]]
"""Its number from 1, as an editor or a spreadsheet shows it, and its cells."""

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_EXCELS_ENCODING = "cp1252"
_PARQUET_START, _WORKBOOK_STARTS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Reading(Protocol):
    """One way to take a file as rows: with one separator, or one sheet of a workbook."""

    separator: str | None
    sheet: str | None
    row_word: str

    def rows(self) -> Iterator[Row]: ...


def readings_of(path: Path) -> list[Reading]:
    """The likeliest first. The content decides, since a name's ending may be anything."""
    try:
        with path.open("rb") as file:
            start = file.read(len(_PARQUET_START))
        if start == _PARQUET_START:
            return [_Parquet(path)]
        if start in _WORKBOOK_STARTS:
            return list(_sheets(path))
        text = _decoded(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror or error}). Check that you may read it.") from None
    return [_Text(path, text, separator) for separator in _SEPARATORS]


def _decoded(path: Path) -> str:
    """By rule, since a library that guesses takes some short UTF-8 files for others, and garbles their names."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode(_EXCELS_ENCODING, errors="backslashreplace")
    if "\0" in text:
        raise UserError(f"{path} is no table. Give CSV or other text in UTF-8, Parquet or xlsx.")
    return text.replace("\ufeff", "").rstrip("\x1a")


class _Text:
    sheet: str | None = None
    row_word = "line"

    def __init__(self, path: Path, text: str, separator: str) -> None:
        self._path, self._text = path, text
        self.separator: str | None = separator

    def rows(self) -> Iterator[Row]:
        lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(self._text.encode()), encoding="utf-8")
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=str(self.separator), skipinitialspace=True)
        first_line = 1
        try:
            for cells in reader:
                if reader.line_num > first_line and _holds_rows(cells, str(self.separator)):
                    raise csv.Error("a quote is not closed")
                yield first_line, cells
                first_line = reader.line_num + 1
        except csv.Error as error:
            raise UnreadableRowError(f"{self._path}, line {first_line}: {error}. Check its quotes.") from None


class UnreadableRowError(UserError):
    """With another separator, the same text may be fine."""


def _holds_rows(cells: list[str], separator: str) -> bool:
    """A cell may span lines. After a stray quote it would swallow the rows that follow."""
    inner_lines = (line for cell in cells for line in cell.split("\n")[1:])
    return separator != SPACES and any(line.count(separator) >= max(2, len(cells) - 1) for line in inner_lines)


class _Parquet:
    separator: str | None = None
    sheet: str | None = None
    row_word = "row"

    def __init__(self, path: Path) -> None:
        self._path = path

    def rows(self) -> Iterator[Row]:
        try:
            with pq.ParquetFile(self._path) as file:
                yield 0, file.schema_arrow.names
                number = 0
                for batch in file.iter_batches(use_threads=False):
                    for cells in zip(*map(_texts, batch.columns), strict=True):
                        number += 1
                        yield number, list(cells)
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{self._path} cannot be read as Parquet ({error}). Save it again.") from None


def _texts(column: pa.Array) -> list[str]:
    if pa.types.is_float32(column.type):
        column = column.cast(pa.float64())  # Its shortest spelling would be another number.
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_timestamp(column.type):
        return list(column.cast(pa.string()).fill_null("").to_pylist())
    return [_text(value) for value in column.to_pylist()]


class _Sheet:
    separator: str | None = None
    row_word = "row"

    def __init__(self, name: str, values: list[list[object]]) -> None:
        self.sheet: str | None = name
        self._values = values

    def rows(self) -> Iterator[Row]:
        return ((number, [_text(value) for value in row]) for number, row in enumerate(self._values, start=1))


def _sheets(path: Path) -> Iterator[_Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in workbook.sheet_names:
                rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
                yield _Sheet(name, [list(row) for row in rows])
    except CalamineError as error:
        raise UserError(f"{path} cannot be read as a workbook ({error}). Unpack it, or save it as xlsx.") from None


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # A spreadsheet holds the name 7 as 7.0.
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    if isinstance(value, list):
        return "|".join(map(_text, value)) + "|"
    return "" if value is None else str(value)
