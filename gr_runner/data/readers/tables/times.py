"""Reads a column of times: numbers, durations, times of day, or dates. One format must fit all of its cells."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.config.schema import DataSettings
from gr_runner.data.readers.goals import folded
from gr_runner.data.readers.tables.numbers import read_numbers
from gr_runner.data.readers.tables.table import MISSING, first_record, matches, other_columns, path_of, replaced
from gr_runner.errors import UserError

_NUMBER = "^[-+−]?[\\d '\u2019\u00a0\u202f]*([.,]\\d{3})*[.,]?\\d*([eE][-+]?\\d+)?$"
_DURATION = r"^-?\d+ days?\b|^P[\dT]|^[\d.]+ ?(ns|us|ms|s|sec|min|h)$"
_CLOCK = (
    r"^(?P<before>.*?)T?(?P<hours>\d+):(?P<minutes>[0-5]?\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>\.\d+)?"
    r" ?(?P<am_pm>[AaPp]\.?[Mm]\b\.?)? ?(?P<zone>Z\b|[A-Z]{3,4}\b)? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?(?P<after>| .*)$"
)
_RESPELLINGS = {
    r"(:\d\d),(\d)": r"\1.\2",
    "[ \u00a0\u202f]+": " ",
    r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|\(.*\)|\[.*\]": "",  # A weekday, or the name of a time zone.
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r"\bSept\b": "Sep",
    r"^(\d{8})T(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"T(\d\d)$": r"T\1:00",
}
_WITH_YEAR = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%d %B %Y", "%B %d %Y", "%Y %B %d", "%d %B %y", "%B %d %y"),
)
_WITHOUT_YEAR = ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d", "")
_DASHED_CLOCK = "%H %M %S"  # As in 14-05-09, which could also be a date.
KEEP_ORDER = "To keep the rows' order, say data.columns.t=null."
_DATE = (
    r"\d:\d\d(:\d\d| ?[AaPp][Mm])|^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}( |T|$)|^\d{8}T\d{6}"
    r"|\d[ -][A-Za-z]{3,9}[ -]\d{2}|[a-z] \d\d?, \d{4}"
)
_HOUR = 3600
_CELLS_AT_A_TIME = 100_000  # Splitting a time into its parts takes many times the memory of its text.
_FIX = "State the format, as in data.time_format='%d/%m/%Y %H:%M:%S', or write times as in 2024-03-31 14:05:09."


class Times(NamedTuple):
    """Numbers stay as they are. Dates and times of day become seconds since the track's first point."""

    values: np.ndarray
    is_local: bool = False
    """Whether they come from a clock that names no time zone, and so may have been put back."""


def times_of(table: pd.DataFrame, data: DataSettings) -> Times:
    """Reads the column `t`, of which every cell is filled, together with a column `date` where that is needed."""
    try:
        return _read_times(table if data.time_format else _with_dates(table), data.time_format, data.decimal)
    except UserError as error:
        raise UserError(f"{error} {KEEP_ORDER}") from None


def _read_times(table: pd.DataFrame, time_format: str | None, decimal: str | None) -> Times:
    cells = table["t"]
    if time_format is not None:
        return _in_stated_format(table, time_format)
    if matches(cells, _NUMBER).mean() >= 0.5:
        return Times(read_numbers(table, ["t"], decimal)[:, 0])
    for pattern, spelling in _RESPELLINGS.items():
        cells = replaced(cells, pattern, spelling)
    if matches(cells, _DURATION).mean() >= 0.5:
        durations = pd.to_timedelta(cells, errors="coerce")
        _refuse(table, durations.isna(), f"is no duration like the others. {_FIX}")
        return Times(durations.dt.total_seconds().to_numpy(np.float64))
    return _in_inferred_format(table, cells)


def _with_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Joins a column `date` to the times of day, if some track goes on from one date to the next."""
    dates = next((name for heading, name in other_columns(table).items() if folded(heading) == "date"), None)
    if dates is None or not matches(table["t"], r"^\d+:").all() or not varies(table, dates):
        return table
    return table.assign(t=table[dates].str.removesuffix(" 00:00:00") + " " + table["t"])


def varies(table: pd.DataFrame, column: str) -> bool:
    return bool((table[column].mask(table[column].isin(MISSING)).groupby(table["track"]).nunique() > 1).any())


def has_rising_times(table: pd.DataFrame, times: np.ndarray) -> bool:
    return not (pd.Series(times, table.index).groupby(table["track"]).diff() < 0).any()


def check_dates_agree(table: pd.DataFrame) -> None:
    """Refuses a table without times if a column of dates speaks against the order of its rows."""
    for heading, name in other_columns(table).items():
        dated = table.assign(t=table[name])[matches(table[name], _DATE)]
        if 2 * len(dated) <= (~table[name].isin(MISSING)).sum() or not varies(table, name):
            continue
        try:
            is_in_order = has_rising_times(dated, _read_times(dated, None, None).values)
        except UserError:
            is_in_order = False
        if not is_in_order:
            raise UserError(
                f"{path_of(table)} has no column of times, and the dates under {heading!r} disagree with the rows' "
                f"order. To order the rows by them, say data.columns.t={heading!r}. {KEEP_ORDER}"
            )


def _in_stated_format(table: pd.DataFrame, time_format: str) -> Times:
    if "%" not in time_format:
        raise UserError(f"data.time_format={time_format!r} has no code such as %H. {_FIX}")
    try:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(table["t"], format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise UserError(f"data.time_format={time_format!r} is no format ({error}). Use strptime's codes.") from None
    _refuse(table, dates.isna(), f"does not fit data.time_format={time_format!r}. Correct one of the two.")
    seconds = _since_track_start(table, dates)
    if "%y" not in time_format.lower():
        _refuse_wrapping(table, seconds, has_day="%d" in time_format or "%j" in time_format)
    return Times(seconds, is_local="%z" not in time_format.lower())


def _in_inferred_format(table: pd.DataFrame, cells: pd.Series) -> Times:
    """Tries each format of dates. Those that fit every cell must all give the same times."""
    blocks = (cells.iloc[start : start + _CELLS_AT_A_TIME] for start in range(0, len(cells), _CELLS_AT_A_TIME))
    clock = pd.concat(map(_parts_of_times, blocks))
    has_clock = matches(clock["hours"], ".")
    days = _days_by_format(table, clock.pop("day"), has_clock)
    time_of_day = _time_of_day(table, clock, is_dated=set(days) != {""})
    offset = _zone_offset(table, clock)
    time_of_day -= pd.to_timedelta(offset.fillna(0), "min").dt.as_unit("s")
    seconds = {name: _since_track_start(table, dates + time_of_day) for name, dates in days.items()}

    # 31.12.24 23:59 and 01.01.25 00:00 are a minute apart in one format, and years apart in another.
    unbroken = [name for name in seconds if _gaps(table, seconds[name]).max() < 12 * _HOUR]
    chosen, *rivals = unbroken if unbroken and has_clock.any() else seconds
    for rival in rivals:
        problem = "may be a date or a time of day" if rival == _DASHED_CLOCK else "may have the day or the month first"
        _refuse(table, seconds[chosen] != seconds[rival], f"{problem}{', or the year' * ('%y' in rival)}. {_FIX}")
    if chosen not in _WITH_YEAR:
        _refuse_wrapping(table, seconds[chosen], has_day=chosen not in ("", _DASHED_CLOCK))
    hours, is_local = _integers(clock["hours"]), bool(offset.isna().all())
    if is_local and ((hours >= 1) & (hours <= 12)).all() and not matches(clock["am_pm"], ".").any():
        is_noon = (hours == 12) & (_gaps(table, seconds[chosen]) > 10 * _HOUR)
        _refuse(table, is_noon, "may come from a 12-hour clock, and lie before 1:00. Add AM and PM, or use 24 hours.")
    return Times(seconds[chosen], is_local)


def _parts_of_times(cells: pd.Series) -> pd.DataFrame:
    """A column for each part of the time of day, and the column `day` for the rest."""
    groups = pc.extract_regex(pa.array(cells), _CLOCK)  # `Series.str.extract` loops in Python.
    names = [field.name for field in groups.type]
    parts = pa.table(groups.flatten(), names).to_pandas().set_axis(cells.index).fillna("")
    day = cells.mask(matches(parts["hours"], "."), parts.pop("before") + " " + parts.pop("after"))
    return parts.assign(day=day)


def _days_by_format(table: pd.DataFrame, days: pd.Series, has_clock: np.ndarray) -> dict[str, pd.Series]:
    """For each format that fits all of the rows' dates, the time from the first row's date to each."""
    formats = [*_WITH_YEAR, *(_WITHOUT_YEAR if has_clock.all() else ())]
    if not has_clock.any() and not matches(days, "/").any():
        formats.append(_DASHED_CLOCK)
    if matches(days, r"^\s*\d{1,2}\.\d{1,2}\.").any():  # With dots, the month never comes first.
        formats = [name for name in formats if not name.startswith("%m")]
    day_of_row, distinct = days.factorize()
    distinct = distinct.str.replace(r"[-/.,_ ]+", " ", regex=True).str.strip()
    parsed = {}
    for name in formats:
        year, code = ("", "") if name in _WITH_YEAR else ("2000", "%Y")  # A leap year, so that 29 February fits.
        parsed[name] = pd.to_datetime(year + "|" + distinct, format=f"{code}|{name}", errors="coerce")
    fewest_misfits = min((dates.isna()[day_of_row] for dates in parsed.values()), key=np.sum)
    _refuse(table, fewest_misfits, f"is no time like the others. {_FIX}")
    fitting = {name: dates - dates[0] for name, dates in parsed.items() if not dates.hasnans}
    return {name: pd.Series(dates[day_of_row], table.index) for name, dates in fitting.items()}


def _time_of_day(table: pd.DataFrame, clock: pd.DataFrame, is_dated: bool) -> pd.Series:
    hours, minutes, seconds = (_integers(clock[name]) for name in ("hours", "minutes", "seconds"))
    has_clock, has_am_pm, has_seconds = (matches(clock[name], ".") for name in ("hours", "am_pm", "seconds"))
    if not is_dated:  # 09:59.5 and 59:30 are minutes and seconds.
        lacks_hours = ~has_seconds & (matches(clock["fraction"], ".") | (hours[~has_seconds] > 24).any())
        hours, minutes, seconds = np.where(lacks_hours, [0 * hours, hours, minutes], [hours, minutes, seconds])
    is_wrong = (has_clock & (has_am_pm != has_am_pm.any())) | (has_am_pm & (hours > 12)) | (is_dated & (hours > 24))
    _refuse(table, is_wrong, f"is no time like the others. {_FIX}")
    hours = np.where(has_am_pm, hours % 12 + 12 * matches(clock["am_pm"], "^[Pp]"), hours)
    nanoseconds = (
        _integers(clock["fraction"].str[1:].str.ljust(9, "0")) + ((hours * 60 + minutes) * 60 + seconds) * 10**9
    )
    durations = pd.Series(nanoseconds.astype("timedelta64[ns]"), table.index)
    return durations if (nanoseconds % 1000).any() else durations.dt.as_unit("us")  # Nanoseconds span only 292 years.


def _zone_offset(table: pd.DataFrame, clock: pd.DataFrame) -> pd.Series:
    """The minutes by which each time is ahead of UTC. All are NaN if the times name no offset."""
    zone, offset = clock["zone"], clock["offset"]
    has_offset = matches(offset, ".") | matches(zone, "^(Z|UTC|GMT)$")
    if has_offset.any():
        _refuse(table, ~has_offset, "has no time zone, and other times have one. Add it.")
    else:
        _refuse(
            table, zone != zone.iloc[0], "names another time zone than the first time. Write offsets, as in +02:00."
        )
    digits = _integers(replaced(offset, r"\D", ""))
    minutes = np.where(matches(offset, r"\d:?\d\d$"), digits // 100 * 60 + digits % 100, digits * 60)
    return pd.Series(np.where(matches(offset, "^-"), -minutes, minutes), table.index).where(has_offset)


def _integers(cells: pd.Series) -> np.ndarray:
    """An empty cell gives 0."""
    return ("0" + cells.str[:9]).astype(np.int64).to_numpy()


def _since_track_start(table: pd.DataFrame, moments: pd.Series) -> np.ndarray:
    return (moments - moments.groupby(table["track"]).transform("min")).dt.total_seconds().to_numpy(np.float64)


def _gaps(table: pd.DataFrame, seconds: np.ndarray) -> np.ndarray:
    """For each row, the seconds since the point before it in its track. A track's first point has 0."""
    in_order = pd.Series(seconds, table.index).sort_values(kind="stable")
    return in_order.groupby(table["track"]).diff().fillna(0).reindex(table.index).to_numpy()


def _refuse_wrapping(table: pd.DataFrame, seconds: np.ndarray, has_day: bool) -> None:
    """Times without a date or a year seem to have a long gap where they pass midnight or New Year."""
    lacking, end, longest = ("year", "New Year", 180 * 24) if has_day else ("date", "midnight", 12)
    is_far = _gaps(table, seconds) > longest * _HOUR
    _refuse(table, is_far, f"has no {lacking}, and its track may pass {end}. Write times as in 2024-03-31 14:05:09.")


def _refuse(table: pd.DataFrame, is_wrong: np.ndarray | pd.Series, problem: str) -> None:
    if row := first_record(table, is_wrong):
        raise row.error(f"t = {row['t']!r} {problem}")
