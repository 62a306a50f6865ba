"""Which rows belong to one track. A track is its name and its subject, and its file where files reuse names."""

import hashlib
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gr_runner.data.readers.tracks.joining import FILE
from gr_runner.data.readers.tracks.names import listed, natural_order, read_names
from gr_runner.data.readers.tracks.table import Table, folded

_LONGEST_PAUSE = 2  # Between the files that one track runs through, in units of its longest step.


def with_subjects(table: Table) -> Table:
    """With one spelling for each subject, and an empty cell where there is none."""
    if "subject" not in table.columns:
        return table
    names, name_of_row = read_names(pc.if_else(table.is_missing("subject"), "", table.columns["subject"]))
    if twins := twins_among(names):
        raise table.error(
            int((name_of_row == names.index(twins[-1])).argmax()),
            f"the subjects {listed([*map(_without_address, twins)])} are ambiguous: they differ only in letter case, "
            "spacing or the form of a character. Spell each person in one way, or give different people other names.",
        )
    return table.with_column("subject", pa.array(map(_without_address, names), pa.string()).take(name_of_row))


def _without_address(subject: str) -> str:
    """Subjects' names reach reports and servers. An e-mail address is replaced by a name that is as distinct."""
    is_address = "@" in subject[1:] and "." in subject.rpartition("@")[2]
    return f"subject-{hashlib.sha256(folded(subject).encode()).hexdigest()[:10]}" if is_address else subject


def twins_among(names: list[str]) -> list[str]:
    counts = Counter(keys := [folded(name).rstrip(".,") for name in names])
    return [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]


def track_names(table: Table) -> tuple[list[str], np.ndarray]:
    """The names in their natural order, and the index of each row's."""
    names, index_of_row = read_names(table.columns["track"])
    order = sorted(range(len(names)), key=lambda index: natural_order(names[index]))
    return [names[index] for index in order], np.argsort(order)[index_of_row]


def split_by_subject(table: Table) -> Table | None:
    """With names such as `ana/1`, if several subjects have a track of the same name. Otherwise None."""
    _, tracks = track_names(table)
    has_subject = ~table.is_missing("subject")
    subjects = table.cells("subject").dictionary_encode().indices.to_numpy()
    counts = pd.Series(subjects[has_subject]).groupby(tracks[has_subject]).nunique()
    if not (is_shared := np.isin(tracks, counts.index[counts > 1])).any():
        return None
    if (is_unknown := is_shared & ~has_subject).any():
        row = int(is_unknown.argmax())
        raise table.error(
            row,
            f"several subjects have a track {table.shown('track', row)}, and this row names none. "
            "Give the subject in every row, or give each track its own name.",
        )
    rows_of_subject = np.bincount(subjects)[subjects]
    if (is_stray := is_shared & (rows_of_subject == 1)).any():
        row = int(is_stray.argmax())
        raise table.error(
            row,
            f"track {table.shown('track', row)} has two subjects, and {table.shown('subject', row)} is in no other "
            "row. Correct it, or remove the row.",
        )
    in_full = np.isin(tracks, tracks[~has_subject], invert=True)
    return _prefixed(table, "subject", in_full)


def files_share_names(table: Table) -> bool:
    names, tracks = track_names(table)
    return _count_pieces(table, tracks) > len(names)


def run_on_through_files(table: Table, times: np.ndarray) -> bool:
    """Whether each track takes up in the next file where it left off, as in a log that is cut every hour."""
    names, tracks = track_names(table)
    order = np.lexsort((times, tracks))
    steps, goes_on = np.diff(times[order]), np.diff(tracks[order]) == 0
    crosses = goes_on & (np.diff(_file_of_row(table)[order]) != 0)
    is_brief = (steps > 0) & (steps <= _LONGEST_PAUSE * steps[goes_on & ~crosses].max(initial=0))
    return bool(crosses.sum() == _count_pieces(table, tracks) - len(names) and is_brief[crosses].all())


def split_by_file(table: Table) -> Table:
    """With names such as `day1/7`."""
    return _prefixed(table, FILE, np.ones(len(table), bool))


def _file_of_row(table: Table) -> np.ndarray:
    return table.columns[FILE].dictionary_encode().indices.to_numpy()


def _count_pieces(table: Table, track_of_row: np.ndarray) -> int:
    """The pairs of a track and a file that has rows of it."""
    return len(np.unique(track_of_row * len(table.sources) + _file_of_row(table)))


def _prefixed(table: Table, column: str, is_meant: np.ndarray) -> Table:
    names, name_of_row = read_names(table.columns["track"])
    own = pa.array(names, pa.string()).take(name_of_row)
    return table.with_column(
        "track", pc.if_else(is_meant, pc.binary_join_element_wise(table.columns[column], own, "/"), own)
    )
