"""The column that orders a track's points: numbers, durations, times of day, or dates. All cells have one format."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.numbers import matches, read_numbers
from gr_runner.data.readers.tracks.table import Table
from gr_runner.errors import UserError

LIKE_A_DATE = (
    r"\d:\d\d(:\d\d| ?[AaPp][Mm])|^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}( |T|$)|^\d{8}T\d{6}"
    r"|\d[ -][A-Za-z]{3,9}[ -]\d{2}|[a-z] \d\d?, \d{4}"
)
_LIKE_A_NUMBER = "^[-+−]?[\\d '\u2019\u00a0\u202f]*([.,]\\d{3})*[.,]?\\d*([eE][-+]?\\d+)?$"
_DURATION = r"^-?\d+ days?\b|^P[\dT]|^[\d.]+ ?(ns|us|ms|s|sec|min|h)$"
_CLOCK = (
    r"^(?P<before>.*?)T?(?P<hours>\d+):(?P<minutes>[0-5]?\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>\.\d+)?"
    r" ?(?P<half>[AaPp]\.?[Mm]\b\.?)? ?(?P<zone>Z\b|[A-Z]{3,4}\b)? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?(?P<after>| .*)$"
)
_RESPELLINGS = {
    r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|\(.*\)|\[.*\]": "",  # A weekday, or the name of a time zone.
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r"\bSept\b": "Sep",
    r"^(\d{8})T(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"T(\d\d)$": r"T\1:00",
}
_WITH_A_YEAR = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *(
        date.replace("b", month)
        for month in "bB"
        for date in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
    ),
)
_WITHOUT_A_YEAR = ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d", "")
_AS_A_CLOCK = "%H %M %S"  # 14-05-09
_LEAP_YEAR = "2000"
_HOUR = 3600
_FIX = "State the format, as in data.time_format='%d/%m/%Y %H:%M:%S', or write times as in 2024-03-31 14:05:09."


@dataclass(frozen=True)
class Times:
    values: np.ndarray
    """Numbers stay as they are. Dates and times of day become seconds since the track's first point."""
    is_local: bool = False
    """Read from a clock that names no time zone, and so may have been put back."""


def read_times(table: Table, track_of_row: np.ndarray, time_format: str | None, decimal: str | None) -> Times:
    cells = table.columns["t"]
    if time_format is not None:
        return _as_stated(table, track_of_row, time_format)
    if matches(cells, _LIKE_A_NUMBER).mean() >= 0.5:
        return Times(read_numbers(table, ["t"], decimal)[:, 0])
    cells = pc.replace_substring_regex(cells, r"(:\d\d),(\d)", r"\1.\2")
    cells = pc.replace_substring_regex(cells, "[ \u00a0\u202f]+", " ")
    if matches(cells, _DURATION).mean() >= 0.5:
        durations = pd.to_timedelta(cells.to_pandas(), errors="coerce")
        _refuse(table, durations.isna(), f"is no duration like the others. {_FIX}")
        return Times(durations.dt.total_seconds().to_numpy(np.float64))
    for pattern, spelling in _RESPELLINGS.items():
        cells = pc.replace_substring_regex(cells, pattern, spelling)
    return _dates(table, cells, track_of_row)


def _as_stated(table: Table, track_of_row: np.ndarray, time_format: str) -> Times:
    if "%" not in time_format:
        raise UserError(f"data.time_format={time_format!r} has no code such as %H. {_FIX}")
    try:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(table.columns["t"].to_pandas(), format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise UserError(f"data.time_format={time_format!r} is no format ({error}). Use strptime's codes.") from None
    _refuse(table, dates.isna(), f"does not fit data.time_format={time_format!r}. Correct one of the two.")
    seconds = _since_the_start(dates, track_of_row)
    if "%y" not in time_format.lower():
        _refuse_wrapping(table, seconds, track_of_row, has_day="%d" in time_format or "%j" in time_format)
    return Times(seconds, is_local="%z" not in time_format.lower())


def _dates(table: Table, cells: pa.Array, track_of_row: np.ndarray) -> Times:
    """Each format that fits every cell is one reading of the column, and all readings must agree."""
    parts = pc.extract_regex(cells, _CLOCK)
    clock = {field.name: pc.struct_field(parts, field.name).fill_null("") for field in parts.type}
    has_clock = parts.is_valid().to_numpy(zero_copy_only=False)
    days = pc.if_else(has_clock, pc.binary_join_element_wise(clock["before"], clock["after"], " "), cells)
    readings = _readings_of_days(table, days, has_clock)
    into_day, has_zone = _time_into_day(table, clock, has_clock, is_dated=set(readings) != {""})

    seconds = {name: _since_the_start(dates + into_day, track_of_row) for name, dates in readings.items()}
    # 31.12.24 23:59 and 01.01.25 00:00 are a minute apart in one reading, and years apart in the other.
    unbroken = [name for name in seconds if _gaps(seconds[name], track_of_row).max() < 12 * _HOUR]
    chosen, *rivals = unbroken if unbroken and has_clock.any() else seconds
    for rival in rivals:
        problem = "may be a date or a time of day" if rival == _AS_A_CLOCK else "may have the day or the month first"
        problem += ", or the year" * ("%y" in rival)
        _refuse(table, seconds[chosen] != seconds[rival], f"{problem}. {_FIX}")
    if chosen not in _WITH_A_YEAR:
        _refuse_wrapping(table, seconds[chosen], track_of_row, has_day=chosen not in ("", _AS_A_CLOCK))
    hours = _integers(clock["hours"])
    if ((hours >= 1) & (hours <= 12)).all() and not has_zone and not matches(clock["half"], ".").any():
        after_noon = (hours == 12) & (_gaps(seconds[chosen], track_of_row) > 10 * _HOUR)
        _refuse(
            table, after_noon, "may come from a 12-hour clock, and lie before 1:00. Add AM and PM, or use 24 hours."
        )
    return Times(seconds[chosen], is_local=not has_zone)


def _readings_of_days(table: Table, days: pa.Array, has_clock: np.ndarray) -> dict[str, pd.Series]:
    """The rows' dates, by each format that fits all of them."""
    formats = [*_WITH_A_YEAR, *(_WITHOUT_A_YEAR if has_clock.all() else ()), *[_AS_A_CLOCK] * (not has_clock.any())]
    if matches(days, r"^\s*\d{1,2}\.\d{1,2}\.").any():  # With dots, the month never comes first.
        formats = [name for name in formats if not name.startswith("%m")]
    if matches(days, "/").any():
        formats = [name for name in formats if name != _AS_A_CLOCK]
    encoded = pc.utf8_trim_whitespace(pc.replace_substring_regex(days, r"[-/.,_ ]+", " ")).dictionary_encode()
    distinct, day_of_row = encoded.dictionary.to_pandas(), encoded.indices.to_numpy()
    parsed = {}
    for name in formats:
        year = "" if name in _WITH_A_YEAR else _LEAP_YEAR
        texts, pattern = (year + "|" + distinct, "%Y" * bool(year) + "|" + name)
        parsed[name] = pd.to_datetime(texts, format=pattern, errors="coerce")
    counts = np.bincount(day_of_row)
    likeliest = min(parsed.values(), key=lambda dates: counts[dates.isna()].sum())
    _refuse(table, likeliest.isna().to_numpy()[day_of_row], f"is no time like the others. {_FIX}")
    whole = {name: dates for name, dates in parsed.items() if dates.notna().all()}
    return {name: (dates - dates[0]).take(day_of_row).reset_index(drop=True) for name, dates in whole.items()}


def _time_into_day(
    table: Table, clock: dict[str, pa.Array], has_clock: np.ndarray, is_dated: bool
) -> tuple[pd.Series, bool]:
    """In UTC where the cells have time zones, and whether they have."""
    hours, minutes, seconds = (_integers(clock[name]) for name in ("hours", "minutes", "seconds"))
    has_half, is_short = matches(clock["half"], "."), ~matches(clock["seconds"], ".")
    if not is_dated:  # 09:59.5 and 59:30 are minutes and seconds.
        is_short &= matches(clock["fraction"], ".") | (hours[is_short] > 24).any()
        hours, minutes, seconds = np.where(is_short, [0 * hours, hours, minutes], [hours, minutes, seconds])
    is_wrong = (has_clock & (has_half != has_half.any())) | (has_half & (hours > 12)) | (is_dated & (hours > 24))
    _refuse(table, is_wrong, f"is no time like the others. {_FIX}")
    hours = np.where(has_half, hours % 12 + 12 * matches(clock["half"], "^[Pp]"), hours)

    has_offset = matches(clock["offset"], ".") | matches(clock["zone"], "^(Z|UTC|GMT)$")
    if has_offset.any():
        _refuse(table, ~has_offset, "has no time zone, and other times have one. Add it.")
    else:
        other_zone = pc.not_equal(clock["zone"], clock["zone"][0]).to_numpy(zero_copy_only=False)
        _refuse(table, other_zone, "names another time zone than the first time. Write offsets, as in +02:00.")
    digits = _integers(pc.replace_substring_regex(clock["offset"], r"\D", ""))
    offset = np.where(matches(clock["offset"], r"\d:?\d\d$"), digits // 100 * 60 + digits % 100, digits * 60)
    minutes = minutes - np.where(matches(clock["offset"], "^-"), -offset, offset)

    nanoseconds = _integers(pc.utf8_rpad(pc.utf8_slice_codeunits(clock["fraction"], 1, 10), 9, "0"))
    nanoseconds = nanoseconds + ((hours * 60 + minutes) * 60 + seconds) * 10**9
    into_day = pd.Series(nanoseconds.astype("timedelta64[ns]"))
    return into_day if (nanoseconds % 1000).any() else into_day.dt.as_unit("us"), bool(has_offset.any())


def _integers(cells: pa.Array) -> np.ndarray:
    """0 for an empty cell."""
    return pc.utf8_lpad(pc.utf8_slice_codeunits(cells, 0, 9), 1, "0").cast(pa.int64()).to_numpy()


def _since_the_start(moments: pd.Series, track_of_row: np.ndarray) -> np.ndarray:
    return (moments - moments.groupby(track_of_row).transform("min")).dt.total_seconds().to_numpy(np.float64)


def _gaps(seconds: np.ndarray, track_of_row: np.ndarray) -> np.ndarray:
    """For each row, the seconds since the point before it in its track. A track's first point has 0."""
    order, gaps = np.lexsort((seconds, track_of_row)), np.zeros(len(seconds))
    gaps[order] = np.diff(seconds[order], prepend=0).clip(0)
    return gaps


def _refuse_wrapping(table: Table, seconds: np.ndarray, track_of_row: np.ndarray, has_day: bool) -> None:
    lacking, end, longest = ("year", "New Year", 180 * 24) if has_day else ("date", "midnight", 12)
    is_far = _gaps(seconds, track_of_row) > longest * _HOUR
    _refuse(table, is_far, f"has no {lacking}, and its track may pass {end}. Write times as in 2024-03-31 14:05:09.")


def _refuse(table: Table, is_wrong: np.ndarray | pd.Series, problem: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise table.error(row, f"t = {table.shown('t', row)} {problem}")
