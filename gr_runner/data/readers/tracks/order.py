"""The order of each track's points: which column gives it, and whether sorting by that column can be trusted."""

import numpy as np
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.columns import DEGREES, other_columns, usual_rank
from gr_runner.data.readers.tracks.numbers import matches
from gr_runner.data.readers.tracks.table import AXES, Table, folded
from gr_runner.data.readers.tracks.times import LIKE_A_DATE, Times, read_times
from gr_runner.errors import UserError

KEEP_ORDER = "To keep the rows' order, say data.columns.t=null."

_SHUFFLED_SHARE = 0.35  # Of the steps that go against the others in time. In shuffled rows it is about a half.
_ORDERED_SHARE = 0.25  # At most this share goes against the others in a track that consists of blocks in order.
_LEAST_BLOCK = 3  # A row that sorting moves by fewer places was only logged late.
_LEAST_BLOCK_OF_A_NAME = 3  # Rows in a run, on average. Shorter runs are tracks that were logged in turn.
_MOST_MISSING = 0.25  # Of the cells of a column that is taken for the times unasked.
_WRAP = 10  # A jump back by this many usual steps is no late row, however few rows it moves.
_MOST_LENGTHENING = 1.2


def usual_time_column(table: Table, track_of_row: np.ndarray) -> str | None:
    """The key of the column with the likeliest heading, such as `timestamp`, that is filled and changes in a track."""
    ranks = {key: usual_rank(heading, "t") for heading, key in other_columns(table.columns).items()}
    usual = sorted((rank, key) for key, rank in ranks.items() if rank is not None)
    filled = (key for _, key in usual if table.is_missing(key).mean() <= _MOST_MISSING)
    return next((key for key in filled if _varies(table, key, track_of_row)), None)


def with_dates(table: Table, track_of_row: np.ndarray) -> Table:
    """Joins a column `date` to the times of day, if some track goes on from one date to the next."""
    key = next((key for heading, key in other_columns(table.columns).items() if folded(heading) == "date"), None)
    if key is None or not matches(table.columns["t"], r"^\d+:").all() or not _varies(table, key, track_of_row):
        return table
    days = pc.replace_substring_regex(table.columns[key], " 00:00:00$", "")
    return table.with_column("t", pc.binary_join_element_wise(days, table.columns["t"], " "))


def _varies(table: Table, key: str, track_of_row: np.ndarray) -> bool:
    is_given = ~table.is_missing(key)
    texts, tracks = table.columns[key].dictionary_encode().indices.to_numpy()[is_given], track_of_row[is_given]
    return len(np.unique(tracks * len(table) + texts)) > len(np.unique(tracks))


def steps_of(values: np.ndarray, track_of_row: np.ndarray) -> np.ndarray:
    """The change from each row to the next row of the same track, as the rows stand."""
    order = np.argsort(track_of_row, kind="stable")
    return np.diff(values[order])[np.diff(track_of_row[order]) == 0]


def moves_within_an_instant(table: Table, times: np.ndarray, track_of_row: np.ndarray) -> bool:
    """Whether a track has two positions at one time."""
    places = [table.cells(axis).dictionary_encode().indices.to_numpy() for axis in (*AXES, *DEGREES)]
    has_moved = np.any([steps_of(place, track_of_row) != 0 for place in places], axis=0)
    return bool((has_moved & (steps_of(times, track_of_row) == 0)).any())


def require_rows_in_order(table: Table, track_of_row: np.ndarray) -> None:
    """For a table without times. Refuses it where another column or its layout speaks against the rows' order."""
    for heading, key in other_columns(table.columns).items():
        is_date = matches(table.columns[key], LIKE_A_DATE)
        if is_date.sum() <= (~table.is_missing(key)).sum() / 2 or not _varies(table, key, track_of_row):
            continue
        try:
            times = read_times(
                table.with_column("t", table.columns[key]).only(is_date), track_of_row[is_date], None, None
            )
            is_in_order = bool((steps_of(times.values, track_of_row[is_date]) >= 0).all())
        except UserError:
            is_in_order = False
        if not is_in_order:
            raise UserError(
                f"{table.sources[0].path} has no column of times, and the dates under {heading!r} "
                f"do not bear out the rows' order. To order the points by them, say data.columns.t={heading!r}. "
                f"{KEEP_ORDER}"
            )
    starts = np.flatnonzero(np.diff(track_of_row, prepend=-1))
    is_return = np.ones(len(starts), bool)
    is_return[np.unique(track_of_row[starts], return_index=True)[1]] = False
    if is_return.any() and len(table) >= _LEAST_BLOCK_OF_A_NAME * len(starts):
        row = int(starts[is_return.argmax()])
        raise table.error(
            row,
            f"the track {table.shown('track', row)} comes back after other tracks, and no times show that it is the "
            f"same one. Give each track its own name, or name the column of people as data.columns.subject. "
            f"{KEEP_ORDER}",
        )


def refuse_scrambling(table: Table, heading: str, positions: np.ndarray, tracks: list[np.ndarray]) -> None:
    """For a column that was taken for the times by its heading alone: `step` may also be the length of a step."""
    before = sum(_step_lengths(positions, np.sort(rows)).sum() for rows in tracks)
    if sum(_step_lengths(positions, rows).sum() for rows in tracks) > _MOST_LENGTHENING * before:
        raise UserError(
            f"{table.sources[0].path}: the column {heading!r} seems to hold times, but sorting by it would scramble "
            f"the tracks. Name the column of times as data.columns.t. {KEEP_ORDER}"
        )


def _step_lengths(positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(positions[rows], axis=0), axis=1)


def refuse_moved_blocks(table: Table, times: Times, positions: np.ndarray, tracks: list[np.ndarray]) -> None:
    """Refuses times that wrap round or are put back. `tracks` has the rows of each track, sorted by time.

    Sorting shuffled rows or misplaced blocks shortens a path. Sorting by a clock that jumped back moves a block of rows
    that was in its place, and so makes the path longer. A path that returns to its start is as long either way, so
    there the sign is that the track goes on across the jump with an ordinary step.
    """
    signs = [np.sign(np.diff(times.values[np.sort(rows)])) for rows in tracks]
    falls = np.concatenate(signs) < 0
    if not falls.any() or _SHUFFLED_SHARE < falls.mean() < 1 - _SHUFFLED_SHARE:
        return
    for rows, sign in zip(tracks, signs, strict=True):
        is_against = sign != (1 if sign.sum() >= 0 else -1)
        if not is_against.any():
            continue
        written = np.sort(rows)
        places = np.searchsorted(written, rows)[:: 1 if sign.sum() >= 0 else -1]
        is_block = np.abs(places - np.arange(len(rows))).max() >= _LEAST_BLOCK and is_against.mean() <= _ORDERED_SHARE
        before, after = _step_lengths(positions, written), _step_lengths(positions, rows)
        steps = np.abs(np.diff(times.values[written]))
        is_far_back = steps[is_against][0] > _WRAP * np.median(steps)
        is_one_jump = is_against.sum() == 1 and (times.is_local or is_far_back)
        noise = 0 if is_one_jump or times.is_local else before.mean()
        jump = int(is_against.argmax())
        beside = [before[at] for at in (jump - 1, jump + 1) if 0 <= at < len(before)]
        goes_on = is_one_jump and is_far_back and is_block and before[jump] < 2 * max(beside)
        if goes_on or ((is_block or is_one_jump) and after.sum() > before.sum() + noise):
            earlier, row = written[jump : jump + 2].tolist()
            raise table.error(
                row,
                f"the time jumps from {table.shown('t', earlier)} to {table.shown('t', row)}, while the track goes on. "
                "Sorting by time would move rows that seem to be in order: the clock may have wrapped round or been "
                f"put back. Write whole dates with their time zone, or sort the rows by time. {KEEP_ORDER}",
            )
