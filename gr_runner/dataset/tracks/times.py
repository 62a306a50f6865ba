"""The column that orders a track's points: numbers, times of day, or dates."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.dataset.tracks.numbers import matches, read_numbers
from gr_runner.dataset.tracks.table import Table

_LIKE_A_NUMBER = "^[-+−]?[\\d '\u2019\u00a0\u202f]*([.,]\\d{3})*[.,]?\\d*([eE][-+]?\\d+)?$"
_CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d)?([.,]\d+)?\s*([ap]m)?$"
_MINUTES_AND_SECONDS = r"^(\d{1,2}:\d\d[.,]\d+)$"
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d\d)\b,?"
_DAY_FIRST_BY_CUSTOM = r"^\d{1,2}\.\d{1,2}\."
_ZONE = r":\d\d(\.\d+)?\s*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
_WHOLE_DATE = r"^\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|[A-Za-z]{3}.*\d"
_HALF_A_DAY = 12 * 3600
_ANY_DAY = "2000-01-01 "
_FIX = "Write times as numbers, or as in 2024-03-31 14:05:09."


def read_times(table: Table, track_of_row: np.ndarray) -> np.ndarray:
    """Numbers stay as they are. Dates and times of day become seconds since the track's first point."""
    cells = table.columns["t"]
    if matches(cells, _LIKE_A_NUMBER).mean() >= 0.5:
        return read_numbers(table, ["t"])[:, 0]
    cells = pc.replace_substring_regex(cells, r"(:\d\d),(\d)", r"\1.\2")
    cells = pc.replace_substring_regex(cells, "[ \u00a0\u202f]+", " ")
    if matches(cells, _CLOCK).mean() >= 0.5:
        return _times_of_day(table, cells, track_of_row)
    has_zone = matches(cells, _ZONE)
    readings = [_seconds(spelled, track_of_row) for spelled in _with_the_year_first(cells)]
    whole = [seconds for seconds in readings if not np.isnan(seconds).any()]
    if not whole:
        _refuse_unread(table, min(readings, key=lambda seconds: int(np.isnan(seconds).sum())))
    if has_zone.any() and not has_zone.all():
        row = int(has_zone.argmin())
        raise table.error(row, f"t = {table.shown('t', row)} has no time zone, and other times have one. Add it.")
    if (differs := whole[0] != whole[-1]).any():
        row = int(differs.argmax())
        raise table.error(row, f"t = {table.shown('t', row)} may have the day or the month first. {_FIX}")
    return whole[0]


def _times_of_day(table: Table, cells: pa.Array, track_of_row: np.ndarray) -> np.ndarray:
    cells = pc.replace_substring_regex(cells, _MINUTES_AND_SECONDS, r"0:\1")
    dated = pc.if_else(matches(cells, _CLOCK), pc.binary_join_element_wise(_ANY_DAY, cells, ""), "")
    seconds = _seconds(dated, track_of_row)
    _refuse_unread(table, seconds)
    if seconds.max() > _HALF_A_DAY:
        row = int(seconds.argmax())
        raise table.error(row, f"t = {table.shown('t', row)} has no date, and its track may pass midnight. {_FIX}")
    return seconds


def _refuse_unread(table: Table, seconds: np.ndarray) -> None:
    if np.isnan(seconds).any():
        row = int(np.isnan(seconds).argmax())
        raise table.error(row, f"t = {table.shown('t', row)} is no time like the others. {_FIX}")


def _with_the_year_first(cells: pa.Array) -> list[pa.Array]:
    """Each way to read dates such as 03/04/2024. A parser would choose for each cell by itself."""
    if not matches(cells, _DAY_AND_MONTH).any():
        return [cells]
    orders = [r"\3-\2-\1"] if matches(cells, _DAY_FIRST_BY_CUSTOM).any() else [r"\3-\2-\1", r"\3-\1-\2"]
    spelled = [pc.replace_substring_regex(cells, _DAY_AND_MONTH, order) for order in orders]
    spelled = [pc.replace_substring_regex(dates, r"^(\d\d-\d{1,2}-\d{1,2})\b", r"20\1") for dates in spelled]
    return [pc.replace_substring_regex(dates, r"^\d{4}-(1[3-9]|[2-9]\d)-.*", "") for dates in spelled]


def _seconds(cells: pa.Array, track_of_row: np.ndarray) -> np.ndarray:
    """NaN where a cell is no date."""
    texts = pc.if_else(matches(cells, _WHOLE_DATE), cells, "").to_pandas()
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if dates.isna().any():
            dates = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return (dates - dates.groupby(track_of_row).transform("min")).dt.total_seconds().to_numpy(np.float64)
