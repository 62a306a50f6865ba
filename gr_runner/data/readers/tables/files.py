"""Splits a file into rows of text, whether it holds text, Parquet or a workbook."""

import bz2
import contextlib
import csv
import datetime
import gzip
import io
import itertools
import lzma
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gr_runner.errors import UserError
from gr_runner.tools.files import reading

SPACES = " "  # As a separator, it stands for any run of spaces and tabs.
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
# A table has too little text to tell more encodings apart.
_ENCODINGS = ["utf_8", "cp1252", "cp1251", "gbk", "cp932"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][\x40-\xff]*")
_PARQUET_START, _ZIP_START, _OLD_WORKBOOK_START = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREAD_FORMATS = {
    "GPX": r"<gpx\b",
    "KML": r"<kml\b",
    "XML": r"\A\s*<\?xml",
    "GeoJSON": r'\A\s*\{.*"(Feature|FeatureCollection|LineString)"',
    "JSON": r'\A\s*(\[\s*)?\{\s*"|\A\s*\[\s*\[',
}


class Row(NamedTuple):
    """`line` counts from 1, as an editor or a spreadsheet does. `is_quoted` is about the first cell."""

    line: int
    cells: list[str]
    is_quoted: bool = False


@dataclass(frozen=True)
class Parsing:
    """One way to split a file into rows: by one separator, or as one sheet of a workbook."""

    path: Path
    rows: Callable[[], Iterator[Row]]
    separator: str | None = None
    sheet: str | None = None
    has_comments: bool = True

    @property
    def place(self) -> str:
        """What an error puts before a row's number."""
        sheet = f"sheet {self.sheet!r}, " if self.sheet else ""
        return f"{self.path}, {sheet}{'line' if self.separator else 'row'}"


class QuotingError(UserError):
    """The quotes do not pair up under one separator. Under another separator they may."""


@contextlib.contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    with reading(path, "Check that it is whole, and that you may read it."), path.open("rb") as file:
        opener = next((opener for start, opener in _OPENERS.items() if file.peek().startswith(start)), None)
        yield opener(file) if opener else file


def parsings_of(path: Path) -> list[Parsing]:
    """The ways to split a file into rows, the likeliest first. The format is told by the content, not the name."""
    with open_decompressed(path) as file:
        content = _unzipped(path, file.read())
    if content.startswith(_PARQUET_START):
        return [Parsing(path, partial(_parquet_rows, path, content), has_comments=False)]
    if content.startswith((_ZIP_START, _OLD_WORKBOOK_START)):
        return list(_sheets(path, content))
    text = _decoded(path, content)
    if re.match(r"(?s)\s*(<\?xml.*)?<log\b", text[:2000]):
        raise UserError(f"{path} seems to be XES. Unpack it if it is an archive, and let its name end in .xes.")
    for name, pattern in _UNREAD_FORMATS.items():
        if re.search(pattern, text[:2000], re.DOTALL):
            raise UserError(
                f"{path} is {name}, a format that is not read. Convert it to CSV with a row for each point and the "
                "columns lon and lat, or x and y. GPSBabel, QGIS and GDAL's ogr2ogr convert geographic formats."
            )
    read = partial(_text_rows, path, text.encode())  # As a list of lines, a file would take several times its size.
    return [Parsing(path, partial(read, separator), separator) for separator in _SEPARATORS]


def _unzipped(path: Path, content: bytes) -> bytes:
    if not content.startswith(_ZIP_START) or not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if "[Content_Types].xml" in names or "mimetype" in names:  # A workbook is a zip archive too.
            return content
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files, and not one table. Unpack it, and give the folder.")
        return archive.read(names[0])


def _decoded(path: Path, content: bytes) -> str:
    is_wide = b"\0" in content
    # The library judges by the statistics of letters, so it gets the names without the numbers, and several times.
    words = [] if is_wide or content.isascii() else _NON_ASCII_WORD.findall(content)
    sample = content if is_wide else b"\n".join([*dict.fromkeys(words)] * 8)
    guesses = charset_normalizer.from_bytes(
        sample, threshold=math.inf, cp_isolation=_WIDE_ENCODINGS if is_wide else _ENCODINGS, preemptive_behaviour=False
    )
    # Valid UTF-8 is taken as UTF-8, although the library may rank another encoding higher for a short table.
    best = min(guesses, key=lambda guess: "utf_8" not in guess.could_be_from_charset, default=None)
    text = content.decode(best.encoding, "replace") if best else ""
    if best is None or "\0" in text or (is_wide and not re.search("[\r\n]", text)):
        raise UserError(f"{path} is no table. Give CSV or other text in UTF-8, Parquet or xlsx.")
    return text.replace("\ufeff", "").rstrip("\x1a")


def _text_rows(path: Path, utf8: bytes, separator: str) -> Iterator[Row]:
    lines, lines_again = itertools.tee(io.TextIOWrapper(io.BytesIO(utf8), "utf-8"))
    given = (line.replace("\t", " ").strip() + "\n" for line in lines) if separator == SPACES else lines
    reader, line = csv.reader(given, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            first, *further = itertools.islice(lines_again, reader.line_num - line + 1)
            if further and _has_swallowed_rows(cells, separator):
                raise csv.Error("a quote is not closed")
            yield Row(line, cells, first.lstrip().startswith('"'))
            line = reader.line_num + 1
    except csv.Error as error:
        raise QuotingError(f"{path}, line {line}: {error}. Check its quotes.") from None


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell that spans several lines holds what look like whole rows, as it does after a stray quote."""
    inner_lines = (line for cell in cells for line in cell.split("\n")[1:])
    return separator != SPACES and any(line.count(separator) >= max(2, len(cells) - 1) for line in inner_lines)


def _parquet_rows(path: Path, content: bytes) -> Iterator[Row]:
    with reading(path, "Save it again.", pa.ArrowException, form="Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        yield Row(0, file.schema_arrow.names)
        batches = file.iter_batches(use_threads=False)
        rows = (cells for batch in batches for cells in zip(*map(_column_texts, batch.columns), strict=True))
        yield from (Row(number, list(cells)) for number, cells in enumerate(rows, start=1))


def _column_texts(column: pa.Array) -> list[str]:
    """The cells as a CSV file would have them. Arrow formats the dates, since Python's end with the year 9999."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):  # The shortest text of a float32 would be read as another number.
        column = pc.if_else(pc.is_nan(column.cast(pa.float64())), None, column.cast(pa.float64()))
    if pa.types.is_floating(column.type) or pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return list(column.cast(pa.string()).fill_null("").to_pylist())
    try:
        return [_cell_text(value) for value in column.to_pylist()]
    except (OverflowError, ValueError):  # Such as a list of remote dates, which is of no use for tracks.
        return ["?"] * len(column)


def _sheets(path: Path, content: bytes) -> Iterator[Parsing]:
    from python_calamine import CalamineError, CalamineWorkbook

    with reading(path, "Unpack it, or save it as xlsx.", CalamineError, form="a workbook"):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            values = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = [Row(number, list(map(_cell_text, row))) for number, row in enumerate(values, start=1)]
            yield Parsing(path, rows.__iter__, sheet=name)


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # A spreadsheet holds the name 7 as 7.0.
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list):
        return "|".join(map(_cell_text, value)) + "|"
    return "" if value is None else str(value)
