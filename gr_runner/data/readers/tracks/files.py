"""A file as rows of text, whatever its format."""

import bz2
import csv
import datetime
import functools
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gr_runner.errors import UserError

Row = tuple[int, list[str]]
"""Its number from 1, as an editor or a spreadsheet shows it, and its cells."""

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
WINDOWS_ENCODINGS = ("cp1252", "cp1251", "gbk", "cp932")
"""Western, Cyrillic, Chinese and Japanese. The few names in a table are too little text to choose among more."""
_WIDE_ENCODINGS = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")
_NON_ASCII_RUN = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][\x40-\xff]*")
_SAMPLE_REPEATS = 8
_PARQUET_START, _ZIP_START, _OLD_WORKBOOK_START = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_SPELLED_BY_ARROW = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp, pa.types.is_date)
_OTHER_FORMATS = {
    "GPX": r"<gpx\b",
    "KML": r"<kml\b",
    "XML": r"\A\s*<\?xml",
    "GeoJSON": r'\A\s*\{.*"(Feature|FeatureCollection|LineString)"',
    "JSON": r'\A\s*(\[\s*)?\{\s*"|\A\s*\[\s*\[',
}


class Reading(Protocol):
    """One way to take a file as rows: with one separator, or one sheet of a workbook."""

    separator: str | None
    sheet: str | None
    row_word: str
    has_comments: bool

    def rows(self) -> Iterator[Row]: ...

    def is_quoted(self, line: int) -> bool:
        """Whether the first cell of that row stands in quotes."""


def readings_of(path: Path) -> list[Reading]:
    """The likeliest first. The content decides, since a name's ending may be anything."""
    try:
        content = _unpacked(path, path.read_bytes())
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read ({cause}). Check that it is whole, and that you may read it.") from None
    if content.startswith(_PARQUET_START):
        return [_Parquet(path, content)]
    if content.startswith((_ZIP_START, _OLD_WORKBOOK_START)):
        return list(_sheets(path, content))
    text = _decoded(path, content)
    for name, sign in _OTHER_FORMATS.items():
        if re.search(sign, text[:2000], re.DOTALL):
            raise UserError(
                f"{path} is {name}, a format that is not read. Convert it to CSV with a row for each point and the "
                "columns lon and lat, or x and y. GPSBabel, QGIS and GDAL's ogr2ogr convert geographic formats."
            )
    return [_Text(path, text, separator) for separator in _SEPARATORS]


def _unpacked(path: Path, content: bytes) -> bytes:
    for start, decompress in _DECOMPRESSORS.items():
        if content.startswith(start):
            return decompress(content)
    if not content.startswith(_ZIP_START) or not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if _WORKBOOK_MEMBERS.intersection(names):
            return content
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files, and not one table. Unpack it, and give the folder.")
        return archive.read(names[0])


def _decoded(path: Path, content: bytes) -> str:
    is_wide = b"\0" in content
    encodings = _WIDE_ENCODINGS if is_wide else ("utf_8", *WINDOWS_ENCODINGS)
    # The library judges by the statistics of letters, so it is given the names without the numbers, and enough of them.
    sample = content if is_wide else b"\n".join([*dict.fromkeys(_NON_ASCII_RUN.findall(content))] * _SAMPLE_REPEATS)
    matches = charset_normalizer.from_bytes(
        sample, threshold=math.inf, cp_isolation=list(encodings), preemptive_behaviour=False
    )
    # Valid UTF-8 is UTF-8, although the library may rank another reading of a short table higher.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    text = content.decode(best.encoding, "replace") if best else ""
    if best is None or "\0" in text or (is_wide and not re.search("[\r\n]", text)):
        raise UserError(f"{path} is no table. Give CSV or other text in UTF-8, Parquet or xlsx.")
    return text.replace("\ufeff", "").rstrip("\x1a")


class _Text:
    sheet: str | None = None
    row_word = "line"
    has_comments = True

    def __init__(self, path: Path, text: str, separator: str) -> None:
        self._path, self._text = path, text
        self.separator: str | None = separator

    def is_quoted(self, line: int) -> bool:
        return line in self._quoted_lines

    @functools.cached_property
    def _quoted_lines(self) -> set[int]:
        return {number for number, line in enumerate(self._lines(), start=1) if line.lstrip().startswith('"')}

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._text.encode()), encoding="utf-8")

    def rows(self) -> Iterator[Row]:
        lines = self._lines()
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
    has_comments = False

    def __init__(self, path: Path, content: bytes) -> None:
        self._path, self._content = path, content

    def is_quoted(self, line: int) -> bool:
        return False

    def rows(self) -> Iterator[Row]:
        try:
            with pq.ParquetFile(pa.BufferReader(self._content)) as file:
                yield 0, file.schema_arrow.names
                number = 0
                for batch in file.iter_batches(use_threads=False):
                    for cells in zip(*map(_texts, batch.columns), strict=True):
                        number += 1
                        yield number, list(cells)
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{self._path} cannot be read as Parquet ({error}). Save it again.") from None


def _texts(column: pa.Array) -> list[str]:
    """As in the same table saved as CSV. Arrow spells dates, since Python's own end with the year 9999."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())  # The shortest spelling of a float32 would be another number.
        column = pc.if_else(pc.is_nan(column), None, column)
    if any(is_kind(column.type) for is_kind in _SPELLED_BY_ARROW):
        return list(column.cast(pa.string()).fill_null("").to_pylist())
    try:
        return [_text(value) for value in column.to_pylist()]
    except (OverflowError, ValueError):  # Such as a list of remote dates, which cannot be one of our columns.
        return ["?"] * len(column)


class _Sheet:
    separator: str | None = None
    row_word = "row"
    has_comments = True

    def __init__(self, name: str, values: list[list[object]]) -> None:
        self.sheet: str | None = name
        self._values = values

    def is_quoted(self, line: int) -> bool:
        return False

    def rows(self) -> Iterator[Row]:
        return ((number, [_text(value) for value in row]) for number, row in enumerate(self._values, start=1))


def _sheets(path: Path, content: bytes) -> Iterator[_Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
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
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list):
        return "|".join(map(_text, value)) + "|"
    return "" if value is None else str(value)
